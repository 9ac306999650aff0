"""A run's first shots, at its start, and whether they show it to be as good as it was."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from shotloop.daemon.core.enums import Basis, ShotStatus, Source
from shotloop.daemon.core.goal import RunGoal, without_traces
from shotloop.daemon.core.records import RunSettings, Shot
from shotloop.daemon.core.results import Best
from shotloop.daemon.run.confirmation import mean_readings

AS_GOOD = "the start is as good as it was"
# Student's t, one-sided, by the number of shots. At 97.5% each, as there are several looks.
_STUDENT = {3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36}


@dataclass
class StartCheck:
    """Repeats the start until its cost is surely good enough, or does not look it."""

    _shots: list[Shot] = field(default_factory=list)
    _is_over: bool = False

    def add(self, shot: Shot, *, acceptable: bool) -> None:
        """`acceptable` says that it counts, and that its readings are within their limits."""
        if self._is_over or shot.status is ShotStatus.FAILED:
            return
        if shot.source in (Source.START, Source.REPEAT) and len(self._shots) < max(_STUDENT):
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
        count = len(self._shots) + pending
        if self._is_over or (settings.good_enough is None and count):
            return False
        if settings.good_enough is None:
            return bool(settings.warm_start or settings.history)
        looks_good = len(self._shots) < 2 or self._mean <= settings.good_enough
        return looks_good and count < max(_STUDENT)

    def passed(self, settings: RunSettings, goal: RunGoal) -> Best | None:
        """The start, if it is good enough and nothing else has been tried."""
        count = len(self._shots)
        if settings.good_enough is None or self._is_over or count < min(_STUDENT):
            return None
        error = statistics.stdev(shot.cost for shot in self._shots) / math.sqrt(count)
        if self._mean + _STUDENT[count] * error > settings.good_enough:
            return None
        readings = mean_readings(
            [replace(s, readings=goal.quoted(s.readings) | s.measures) for s in self._shots]
        )
        return goal.best(self._shots[0].values, self._mean, error, Basis.CONFIRMED, readings)

    @property
    def _mean(self) -> float:
        return statistics.fmean(shot.cost for shot in self._shots)
