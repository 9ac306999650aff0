"""What a run came to, in brief: kept as JSON beside its log, or read from the log itself."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from shotloop.daemon.core.codec import as_json
from shotloop.daemon.core.enums import Basis, EndCause
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.files import write_durably
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.observation import known
from shotloop.daemon.core.records import Header
from shotloop.daemon.core.results import Best, Comparison, FinalState, RunResult, Values

if TYPE_CHECKING:
    from shotloop.daemon.log.reader import Log

SUFFIX = ".result.json"


@dataclass(frozen=True)
class RunSummary:
    """The content of a result file. A run that has not ended has no `cause`."""

    name: str
    log: str
    created: float
    objective: dict[str, str]
    units: dict[str, str]
    shots: int
    best: Best | None
    cause: EndCause | None = None
    reason: str = ""
    start: Values | None = None
    confirmation: Comparison | None = None
    parked: FinalState | None = None
    front: list[Best] = field(default_factory=list)
    unmet: str = ""
    stage: str = ""

    @classmethod
    def of(cls, log: Path, header: Header, result: RunResult) -> "RunSummary":
        return cls(*_about(log, header), **vars(result), stage=header.stage)

    def save(self) -> Path:
        write_durably(path := Path(self.log).with_suffix(SUFFIX), as_json(self, for_people=True))
        return path


def summary_of(log: Path) -> RunSummary:
    """Raises InputError if the log cannot be read and has no result file."""
    # The result file only saves opening the log, so one that is missing or spoilt is no loss.
    with suppress(OSError, msgspec.DecodeError):
        saved = msgspec.json.decode(log.with_suffix(SUFFIX).read_bytes(), type=RunSummary)
        if Path(saved.log).name == log.name and log.exists():
            return replace(saved, log=str(log))
    from shotloop.daemon.log.columns import naming_damage
    from shotloop.daemon.log.reader import open_log

    with open_log(log) as opened, naming_damage(log, "its result"):
        if result := result_of(opened):
            # A log of format 1 does not say in its result what the cost stands for.
            objective = RunGoal.of(opened.header).objectives[0]
            best = result.best and replace(result.best, objective=objective)
            return RunSummary.of(log, opened.header, replace(result, best=best))
        about, stage = _about(log, opened.header), opened.header.stage
        return RunSummary(*about, len(opened), _best_so_far(opened), stage=stage)


def result_of(log: "Log") -> RunResult | None:
    """None for a run that has not ended. Raises LogError if the result is not whole."""
    from shotloop.daemon.log.columns import naming_damage

    with naming_damage(log.path, "its result"):
        return msgspec.convert(log.result, RunResult) if log.result else None


def drop_summary(log: Path) -> None:
    """For a log that has been replaced, since its result file tells of the earlier one."""
    if log.suffix == ".h5":
        log.with_suffix(SUFFIX).unlink(missing_ok=True)


def summaries_in(folder: Path) -> tuple[list[RunSummary], list[str]]:
    """Its runs, oldest first, and what is wrong with each log that is passed over."""
    summaries, problems = [], []
    for log in sorted(folder.glob("*.h5")):
        try:
            summaries.append(summary_of(log))
        except InputError as error:
            problems.append(str(error))
    # A recomputed log has its run's time, but no end.
    return sorted(summaries, key=lambda run: (run.created, run.cause is not None)), problems


def _about(log: Path, header: Header) -> tuple[str, str, float, dict[str, str], dict[str, str]]:
    units = {name: keys.get("units", "") for name, keys in header.parameters.items()}
    return header.name, str(log), header.created, header.objective, units


def paused_best(log: "Log") -> Best | None:
    """The daemon's word at a pause, if the run has stood still since it gave it."""
    for event in reversed(log.events):
        if event.kind in ("resumed", "discarded", "steered"):
            break
        if event.kind in ("paused", "suspended") and event.data.get("best"):
            if not (log.shots["finished"][log.informative] > event.time).any():
                return msgspec.convert(event.data["best"], Best)
            break
    return None


def _best_so_far(log: "Log") -> Best | None:
    """The daemon's word if there is one, or else the lowest shot within the limits."""

    if best := paused_best(log):
        return best
    costs = np.where(log.informative & np.isfinite(log.cost), log.cost, np.inf)
    goal = RunGoal.of(log.header)
    for row, shot in enumerate(chain.from_iterable(log.whole_rows()) if goal.limits else ()):
        measures = goal.measures(shot.values, {"cost": shot.cost} | shot.readings)
        if not all(limit.excess(measures.get(limit.name)) <= 0 for limit in goal.all_limits):
            costs[row] = np.inf
    if not np.isfinite(costs).any():
        return None
    shot = log.rows(row := int(costs.argmin()), row + 1)[0]
    return goal.best(shot.values, shot.cost, known(shot.uncertainty), Basis.MEASURED, shot.readings)
