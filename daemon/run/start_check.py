"""Compares a run with the last tuning: whether its start is as good, or its signal has gone."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from shotloop.daemon.core.enums import Basis, ShotStatus, Source, Verdict
from shotloop.daemon.core.goal import RunGoal, without_traces
from shotloop.daemon.core.records import RunSettings, Shot
from shotloop.daemon.core.results import Best, Comparison
from shotloop.daemon.run.repeats import mean_readings, student_95

AS_GOOD = "the start is as good as it was"
_FEWEST, _MOST = 3, 8  # repeats of the start
# A start that beats the last tuning by more than this share shows that it was of a poor day.
_OUTDONE = 0.1
_GONE = 0.1
_CLEAR = 8  # standard errors of a gain that is real, however small beside the last tuning
GONE = "the signal is under a tenth of the last tuning's"


def signal_is_gone(settings: RunSettings, comparison: Comparison | None) -> bool:
    """The search has then followed noise, as when the laser is off, and found nothing."""
    tuned = settings.last_tuned
    if not (tuned and tuned < 0 and comparison and comparison.start.cost is not None):
        return False
    start, best = comparison.start.cost / tuned, (comparison.best.cost or 0) / tuned
    # Noise alone passes the test now and then, but then there is no signal to speak of.
    errors = (each.uncertainty or 0 for each in (comparison.start, comparison.best))
    is_clear = (start - best) * tuned > _CLEAR * math.hypot(*errors)
    has_gained = comparison.verdict is Verdict.BETTER and (best > _GONE**2 or is_clear)
    return max(abs(start), abs(best)) < _GONE and not has_gained


def _good_enough(settings: RunSettings) -> tuple[float, float] | None:
    """The costs between which the start needs no search."""
    tuned, share = settings.last_tuned, settings.stop.get("start_within")
    if tuned is None or not share:
        return None
    return tuned - max(_OUTDONE, share) * abs(tuned), tuned + share * abs(tuned)


@dataclass
class StartCheck:
    """Repeats the start until its cost is surely good enough, or does not look it."""

    _shots: list[Shot] = field(default_factory=list)
    _is_over: bool = False

    def add(self, shot: Shot, *, acceptable: bool) -> None:
        """`acceptable` says that it counts, and that its readings are within their limits."""
        if self._is_over or shot.status is ShotStatus.FAILED:
            return
        if shot.source in (Source.START, Source.REPEAT) and len(self._shots) < _MOST:
            self._shots.append(replace(shot, readings=without_traces(shot.readings)))
            if not acceptable or shot.status is ShotStatus.BAD:
                self._is_over = True
        elif shot.source != Source.APPROACH:
            self._is_over = True

    def restrict(self, is_eligible: Callable[[Shot], bool]) -> None:
        """Steering may have discarded its shots, or ruled out the start."""
        self._is_over |= not all(map(is_eligible, self._shots))

    def is_due(self, settings: RunSettings, pending: int) -> bool:
        """Whether the next shot is the start. With earlier logs to read, the trainer is late."""
        count, good = len(self._shots) + pending, _good_enough(settings)
        if self._is_over or (good is None and count):
            return False
        if good is None:
            return bool(settings.warm_start or settings.history)
        looks_good = len(self._shots) < 2 or good[0] <= self._mean <= good[1]
        return looks_good and count < _MOST

    def passed(self, settings: RunSettings, goal: RunGoal) -> Best | None:
        """The start, if it is good enough and nothing else has been tried."""
        count, good = len(self._shots), _good_enough(settings)
        if good is None or self._is_over or count < _FEWEST:
            return None
        error = statistics.stdev(shot.cost for shot in self._shots) / math.sqrt(count)
        # One-sided at 97.5%, as there are several looks.
        if not good[0] <= self._mean <= good[1] - student_95(count - 1) * error:
            return None
        readings = mean_readings(
            [replace(s, readings=goal.quoted(s.readings) | s.measures) for s in self._shots]
        )
        return goal.best(self._shots[0].values, self._mean, error, Basis.CONFIRMED, readings)

    @property
    def _mean(self) -> float:
        return statistics.fmean(shot.cost for shot in self._shots)
