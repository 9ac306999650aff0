"""Ends a run with interleaved repeats of the best setting and the start, and judges the gain."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace

from shotloop.daemon.core.enums import ShotStatus, Source, Verdict
from shotloop.daemon.core.records import ConfirmationBegun, Shot, Values
from shotloop.daemon.core.results import Comparison, Repeats

BEST, START = Source.CONFIRM_BEST, Source.CONFIRM_START
LARGEST_SHARE = 0.2
# Fewer repeats than this say little of their own scatter, so the whole run's noise is pooled
# with it, at the weight of so many degrees of freedom.
ENOUGH_REPEATS, FREEDOM_OF_THE_RUN = 5, 8


def affordable_repeats(wanted: int, budget: float, steps_apart: int) -> tuple[int, int]:
    """How many repeats of each setting fit in a fifth of the budget, and the shots they take."""
    for repeats in range(wanted, 1, -1):
        shots = 2 * repeats + (steps_apart - 1) * (repeats + 1)
        if shots <= LARGEST_SHARE * budget:
            return repeats, shots
    return 0, 0


class Confirmation:
    """The repeats so far. The best setting was chosen from the shots up to `chosen_after`."""

    def __init__(self, plan: ConfirmationBegun, chosen_after: int) -> None:
        self.reason, self.repeats, self.chosen_after = plan.reason, plan.repeats, chosen_after
        self.settings = {BEST: plan.best, START: plan.start}
        self.start_is_allowed, self._noise = True, plan.noise
        self._shots: dict[str, list[Shot]] = {BEST: [], START: []}

    def next_source(self, promised: Iterable[str]) -> Source | None:
        """Best, start, start, best: a steady drift cancels, and the knobs travel half as much."""
        sources = list(promised)
        best, start = (len(self._shots[side]) + sources.count(side) for side in (BEST, START))
        if not self.start_is_allowed:
            return BEST if best < self.repeats else None
        if min(best, start) >= self.repeats:
            return None
        if best == start:
            return START if best % 2 else BEST
        return BEST if best < start else START

    def add(self, shot: Shot) -> None:
        if shot.source in self._shots:
            self._shots[shot.source].append(replace(shot, readings={}))

    def restrict(self, counts: Callable[[Shot], bool], allows: Callable[[Values], bool]) -> None:
        """Steering has discarded shots, or narrowed the limits."""
        self._shots = {side: list(filter(counts, shots)) for side, shots in self._shots.items()}
        self.start_is_allowed = allows(self.settings[START])

    def comparison(self) -> Comparison | None:
        """None unless the best setting was repeated often enough to say anything."""
        best, start = self._side(BEST), self._side(START)
        if best.repeats + best.bad < 2:
            return None
        if best.values == start.values:
            message = "No setting was found that is better than the start."
            return Comparison(best, start, Verdict.WITHIN_NOISE, message)
        freedoms = self._freedom(best.repeats), self._freedom(start.repeats)
        return Comparison(best, start, *_judge(best, start, freedoms))

    def _side(self, source: Source) -> Repeats:
        shots = self._shots[source]
        costs = [shot.cost for shot in shots if shot.status is ShotStatus.OK]
        return Repeats(
            self.settings[source],
            statistics.mean(costs) if costs else None,
            self._standard_error(costs) if len(costs) > 1 else None,
            repeats=len(costs),
            bad=len(shots) - len(costs),
        )

    def _freedom(self, repeats: int) -> int:
        borrows = self._noise is not None and repeats < ENOUGH_REPEATS
        return repeats - 1 + FREEDOM_OF_THE_RUN * borrows

    def _standard_error(self, costs: list[float]) -> float:
        own, freedom = len(costs) - 1, self._freedom(len(costs))
        squares = own * statistics.variance(costs) + (freedom - own) * (self._noise or 0) ** 2
        return math.sqrt(squares / freedom / len(costs))


def _judge(best: Repeats, start: Repeats, freedoms: tuple[int, int]) -> tuple[Verdict, str]:
    if best.uncertainty is None or start.uncertainty is None:
        counts = f"{best.bad} bad shots at the best setting and {start.bad} at the start"
        if best.bad >= 2 and start.repeats >= 2:
            return Verdict.WORSE, f"The best setting did not hold up: there were {counts}."
        if start.bad >= 2 and best.repeats >= 2:
            return Verdict.BETTER, f"The best setting works where the start does not: {counts}."
        return Verdict.UNKNOWN, f"Too few repeats were good to compare the two, with {counts}."
    assert start.cost is not None and best.cost is not None
    gain, error = start.cost - best.cost, math.hypot(best.uncertainty, start.uncertainty)
    # Welch's degrees of freedom, since noise usually grows with the signal.
    sides = zip((best.uncertainty, start.uncertainty), freedoms, strict=True)
    shares = sum((own / (error or 1)) ** 4 / freedom for own, freedom in sides)
    if abs(gain) <= _student_95(1 / (shares or 1)) * error:
        message = f"The gain over the start, {gain:.4g} ± {error:.2g}, is within noise."
        return Verdict.WITHIN_NOISE, message
    figures = f"{abs(gain):.4g} ± {error:.2g}"
    if gain > 0:
        return Verdict.BETTER, f"The best setting's cost is lower than the start's by {figures}."
    message = f"The start's cost is lower by {figures}, so the start is kept as the best."
    return Verdict.WORSE, message


def _student_95(freedom: float) -> float:
    """Student's two-sided 95% point, to 1%. scipy would take the daemon half a second to load."""
    return 1.96 + 2.4 / freedom + 2.4 / freedom**2 + 3 / freedom**3 + 2.95 / freedom**4
