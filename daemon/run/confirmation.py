"""Ends a run with interleaved repeats of the best setting and the start, and judges the gain."""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace

from shotloop.daemon.core.enums import Basis, ShotStatus, Source, Verdict
from shotloop.daemon.core.formatting import sentence
from shotloop.daemon.core.goal import RunGoal, clearly_crossed, outside
from shotloop.daemon.core.records import ConfirmationBegun, Measures, Shot, Values
from shotloop.daemon.core.results import Best, Comparison, Objective, Repeats
from shotloop.daemon.run.repeats import FREEDOM_OF_THE_RUN, confidence_of, mean_readings, student_95

BEST, START = Source.CONFIRM_BEST, Source.CONFIRM_START
LARGEST_SHARE = 0.2
# Fewer repeats than this say little of their own scatter, so the whole run's noise is pooled
# with it.
ENOUGH_REPEATS = 5
REPEATS_TO_DOUBT = 3


def affordable_repeats(wanted: int, budget: float, steps_apart: int) -> tuple[int, int]:
    """How many repeats of each setting fit in a fifth of the budget, and the shots they take."""
    for repeats in range(wanted, 1, -1):
        shots = 2 * repeats + (steps_apart - 1) * (repeats + 1)
        if shots <= LARGEST_SHARE * budget:
            return repeats, shots
    return 0, 0


class Confirmation:
    """The repeats so far. The best setting was chosen from the shots up to `chosen_after`."""

    def __init__(self, plan: ConfirmationBegun, chosen_after: int, goal: RunGoal) -> None:
        self.reason, self.repeats, self.chosen_after = plan.reason, plan.repeats, chosen_after
        self.settings = {BEST: plan.best, START: plan.start}
        self.start_is_allowed, self._noise = True, plan.noise
        self.start_breach = ""
        """What the start crossed, of the limits on every shot. It is then fired no more."""
        self.start_is_known = True
        """With limits on every shot, whether one has found the start to be within them."""
        self._plan, self._goal = plan, goal
        self._crossings_on_the_way = 0
        self._shots: dict[str, list[Shot]] = {BEST: [], START: []}
        self._means: dict[str, Measures] = {BEST: {}, START: {}}

    @property
    def breach(self) -> str:
        """The limits that the best setting's repeats so far are beyond."""
        return self._beyond(BEST)

    @property
    def is_in_doubt(self) -> bool:
        """Enough repeats are beyond a limit for the shots left to be better spent on another."""
        is_enough = len(self._shots[BEST]) >= min(self.repeats, REPEATS_TO_DOUBT)
        return bool(self._crossed(BEST) or (is_enough and self.breach))

    @property
    def is_narrow_miss(self) -> bool:
        """The best setting is beyond a limit, but by no more than one shot's noise may be."""
        limits, noise = self._goal.all_limits, self._plan.reading_noise
        return bool(self.breach) and not clearly_crossed(limits, self._means[BEST], noise)

    @property
    def _may_visit_start(self) -> bool:
        return self.start_is_known and not (self.start_breach or self._crossings_on_the_way)

    def next_source(self, promised: Iterable[str]) -> Source | None:
        """Best, start, start, best: a steady drift cancels, and the knobs travel half as much.

        The last is the best, since knobs that the user's own code moves stay at the last shot.
        """
        sources = list(promised)
        best, start = (len(self._shots[side]) + sources.count(side) for side in (BEST, START))
        if self._crossed(BEST) or self._crossings_on_the_way > 1:
            return None
        if not (self.start_is_allowed and self._may_visit_start):
            return BEST if best < self.repeats else None
        if min(best, start) >= self.repeats:
            return None
        if best == start:
            return START if (self.repeats - best) % 2 else BEST
        return BEST if best < start else START

    def add(self, shot: Shot) -> None:
        goal = self._goal
        if shot.source in self._shots:
            numbers = goal.quoted(shot.readings) | shot.measures
            self._shots[shot.source].append(replace(shot, readings=numbers))
            self._means[shot.source] = mean_readings(self._shots[shot.source])
        if shot.values == self.settings[START]:
            self.start_breach = self.start_breach or shot.crossed
        elif shot.source == Source.APPROACH:
            self._crossings_on_the_way += bool(shot.crossed)

    def restrict(self, counts: Callable[[Shot], bool], allows: Callable[[Values], bool]) -> None:
        """Steering has discarded shots, or narrowed the limits."""
        self._shots = {side: list(filter(counts, shots)) for side, shots in self._shots.items()}
        self._means = {side: mean_readings(shots) for side, shots in self._shots.items()}
        self.start_is_allowed = allows(self.settings[START])

    def comparison(self) -> Comparison | None:
        """None unless the best setting was repeated often enough to say anything."""
        best, start = self._side(BEST), self._side(START)
        if best.repeats + best.bad < 2 and not self.breach:
            return None
        return Comparison(best, start, *self._verdict(best, start))

    def kept(self, comparison: Comparison, *, in_vain: bool = False) -> Best | None:
        """The setting that the comparison leaves as the best, unless it had no good repeat.

        A search that was `in_vain` leaves the start.
        """
        keeps_start = (in_vain or comparison.verdict is Verdict.WORSE) and self.start_is_allowed
        source, side = (START, comparison.start) if keeps_start else (BEST, comparison.best)
        breach = self._beyond(source)
        if not (side.repeats or breach):
            return None
        goal, shots = self._goal, self._shots[source]
        repeats = [shot.measures for shot in shots if shot.status is ShotStatus.OK]
        plan = replace(self._plan, confidence=None) if keeps_start or breach else self._plan
        # The setting is the last repeat's, and is for that shot's context.
        readings = side.readings | goal.context_in(shots[-1].readings)
        best = goal.best(side.values, side.cost, side.uncertainty, Basis.CONFIRMED, readings)
        confidence = confidence_of(goal.all_limits, repeats, plan)
        return replace(best, confidence=confidence, unmet=breach and outside(breach))

    def _crossed(self, source: Source) -> str:
        return next((shot.crossed for shot in self._shots[source] if shot.crossed), "")

    def _beyond(self, source: Source) -> str:
        """By their mean, or clearly at one of them. No model's opinion overrules that."""
        goal = self._goal
        return goal.breaches(goal.all_limits, self._means[source]) or self._crossed(source)

    def _verdict(self, best: Repeats, start: Repeats) -> tuple[Verdict, str]:
        """Meeting the limits comes before any cost."""
        goal = self._goal
        start_breach = self.start_breach or self._beyond(START)
        if breach := self._beyond(BEST):
            if start_breach or not start.repeats or not self.start_is_allowed:
                return Verdict.UNKNOWN, sentence(outside(breach))
            return Verdict.WORSE, f"At the best setting {breach}, so the start is kept as the best."
        if best.values == start.values:
            return Verdict.WITHIN_NOISE, "No setting was found that is better than the start."
        if start_breach:
            if best.repeats < 2:
                return Verdict.UNKNOWN, f"The best setting had {best.bad} bad shots."
            return (
                Verdict.BETTER,
                f"The best setting meets the limits; at the start {start_breach}.",
            )
        if start.repeats < 2 and not self._may_visit_start:
            why = "it, or the way there, is not known to be within the limits"
            return Verdict.UNKNOWN, f"The start was not repeated, as {why}."
        freedoms = self._freedom(best.repeats), self._freedom(start.repeats)
        gained = [o.name for o in goal.objectives[1:] if _is_better(o, best, start)]
        return _judge(best, start, freedoms, goal.objectives[0], gained)

    def _side(self, source: Source) -> Repeats:
        shots = self._shots[source]
        costs = [shot.cost for shot in shots if shot.status is ShotStatus.OK]
        return Repeats(
            shots[-1].values if shots and self._goal.context else self.settings[source],
            statistics.mean(costs) if costs else None,
            self._standard_error(costs) if len(costs) > 1 else None,
            repeats=len(costs),
            bad=len(shots) - len(costs),
            readings=self._goal.quoted(self._means[source]),
        )

    def _freedom(self, repeats: int) -> int:
        borrows = self._noise is not None and repeats < ENOUGH_REPEATS
        return repeats - 1 + FREEDOM_OF_THE_RUN * borrows

    def _standard_error(self, costs: list[float]) -> float:
        own, freedom = len(costs) - 1, self._freedom(len(costs))
        squares = own * statistics.variance(costs) + (freedom - own) * (self._noise or 0) ** 2
        return math.sqrt(squares / freedom / len(costs))


def _is_better(objective: Objective, one: Repeats, other: Repeats) -> bool:
    costs = [objective.value(side.readings.get(objective.name, math.nan)) for side in (one, other)]
    return costs[0] < costs[1]


def _judge(
    best: Repeats, start: Repeats, freedoms: tuple[int, int], of: Objective, gained: list[str]
) -> tuple[Verdict, str]:
    """`gained` are the further objectives of a trade-off in which the best setting is better."""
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
    spread = f"± {error:.2g} {of.units}".rstrip()
    if abs(gain) <= student_95(1 / (shares or 1)) * error:
        message = f"The gain over the start, {gain:.4g} {spread}, is within noise."
        return Verdict.WITHIN_NOISE, message
    by = f"in {of.name} by {abs(gain):.4g} {spread}"
    if gain > 0:
        return Verdict.BETTER, f"The best setting beats the start {by}."
    if gained:
        return (
            Verdict.UNKNOWN,
            f"The start is better {by}, but worse in {', '.join(gained)}.",
        )
    return Verdict.WORSE, f"The start is better {by}, so the start is kept as the best."
