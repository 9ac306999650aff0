"""How well the apparatus behaved: its duty cycle, its retries, and why shots gave no cost."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shotloop.daemon.views.analysis.run import Analysis
from shotloop.daemon.views.common.theme import Array


class Reason(NamedTuple):
    """What the log says of some bad or failed shots."""

    status: str
    note: str
    shots: int


class Retries(NamedTuple):
    culprit: str
    attempts: int
    latest: str


class Duty(NamedTuple):
    share: float
    seconds: float
    seconds_per_shot: float


@dataclass(frozen=True)
class Diagnostics:
    duty: Duty | None
    retries: list[Retries]
    reasons: list[Reason]
    """The commonest first."""


def diagnostics_of(run: Analysis) -> Diagnostics:
    rows = run.shots.status != "ok"
    notes = Counter(zip(run.shots.status[rows].tolist(), run.notes[rows].tolist(), strict=True))
    reasons = [Reason(status, note, shots) for (status, note), shots in notes.most_common() if note]
    return Diagnostics(_duty(run.started, run.finished), _retries(run), reasons)


def _duty(started: Array, finished: Array) -> Duty | None:
    """The share of the time in which at least one shot was under way."""
    timed = np.flatnonzero((finished >= started) & np.isfinite([started, finished]).all(axis=0))
    if len(timed) < 2:
        return None
    order = timed[np.argsort(started[timed])]
    starts, ends = started[order], np.maximum.accumulate(finished[order])
    if not (seconds := float(ends[-1] - starts[0])):
        return None
    idle = np.maximum(starts[1:] - ends[:-1], 0).sum()
    return Duty(float(1 - idle / seconds), seconds, seconds / len(timed))


def _retries(run: Analysis) -> list[Retries]:
    counts, latest = Counter(dict.fromkeys(run.header.instruments, 0)), {}
    for attempt in run.attempts:
        culprit = attempt.instrument or f"({attempt.stage.replace('_', ' ')})"
        counts[culprit] += 1
        latest[culprit] = attempt.message
    return [Retries(name, total, latest.get(name, "")) for name, total in counts.most_common()]
