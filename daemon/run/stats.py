"""Running totals of a run's shots, in constant memory, and the stop rules that read them."""

import bisect
from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from shotloop.daemon.config.search import StopSpec
from shotloop.daemon.core.enums import PAUSE_SOURCES, ShotStatus, Source
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.goal import without_traces
from shotloop.daemon.core.records import Attempt, Shot
from shotloop.daemon.run.start_check import StartCheck

# So many of the lowest shots, and of the record lows, are kept to succeed one that is discarded.
RUNNERS_UP = 200


class Ranked(NamedTuple):
    cost: float
    row: int
    shot: Shot


class RunStats:
    """Counts, pace and the lowest shot."""

    def __init__(self, spent: int = 0) -> None:
        """`spent` is of the run's earlier logs."""
        self.rows = 0
        self.spent = spent
        """Shots that count against the budget."""
        self.statuses: Counter[ShotStatus] = Counter()
        self.fallbacks = 0
        self.faults: Counter[str] = Counter()
        self.last_fault: dict[str, str] = {}
        self.lowest: Ranked | None = None
        self.since_lowest = 0
        self.failed_in_a_row = 0
        self.start_check = StartCheck()
        self._finishes: deque[float] = deque(maxlen=50)
        self._lowest_few: list[Ranked] = []
        self._record_lows: deque[Ranked] = deque(maxlen=RUNNERS_UP)

    def count(self, shot: Shot, finished: float, *, trains: bool) -> None:
        """`finished` is in seconds of the run."""
        self.rows += 1
        self.statuses[shot.status] += 1
        self.failed_in_a_row = self.failed_in_a_row + 1 if shot.status is ShotStatus.FAILED else 0
        if shot.source in PAUSE_SOURCES:
            return
        self.start_check.add(shot, acceptable=trains)
        self.spent += 1
        self.since_lowest += 1
        self.fallbacks += shot.source == Source.FALLBACK
        self._finishes.append(finished)
        if trains and shot.status is ShotStatus.OK:
            self._rank(shot)

    def _rank(self, shot: Shot) -> None:
        few = self._lowest_few
        is_lowest = self.lowest is None or shot.cost < self.lowest.cost
        if is_lowest or len(few) < RUNNERS_UP or shot.cost < few[-1].cost:
            light = replace(shot, readings=without_traces(shot.readings))
            ranked = Ranked(shot.cost, self.rows - 1, light)
            bisect.insort(few, ranked)
            del few[RUNNERS_UP:]
            if is_lowest:
                self.lowest, self.since_lowest = ranked, 0
                self._record_lows.append(ranked)

    def choose_lowest(self, is_eligible: Callable[[Shot], bool]) -> None:
        """Steering has changed which shots may be the answer."""
        self.start_check.restrict(is_eligible)
        kept = sorted([*self._lowest_few, *self._record_lows], key=lambda ranked: ranked[:2])
        lowest = next((ranked for ranked in kept if is_eligible(ranked.shot)), None)
        if lowest is not self.lowest:
            self.lowest, self.since_lowest = lowest, 0

    def count_attempt(self, attempt: Attempt) -> None:
        if attempt.instrument:
            self.faults[attempt.instrument] += 1
            self.last_fault[attempt.instrument] = attempt.message

    def restart(self) -> None:
        """Forget the pace and the failures from before a pause."""
        self._finishes.clear()
        self.failed_in_a_row = 0

    @property
    def seconds_per_shot(self) -> float | None:
        times = self._finishes
        return (times[-1] - times[0]) / (len(times) - 1) if len(times) > 1 else None

    def stop_reason(self, rules: StopSpec, promised: int, elapsed: float, reserve: int) -> str:
        """Why it is time to stop searching, with `reserve` shots kept for the confirmation."""
        if rules.shots and self.spent + promised + reserve >= rules.shots:
            return f"the budget of {rules.shots} shots is spent"
        if rules.duration and elapsed + reserve * (self.seconds_per_shot or 0) >= rules.duration:
            return f"the {rules.duration:g} s are up"
        if rules.target_cost is not None and self.lowest and self.lowest.cost <= rules.target_cost:
            return f"the target cost of {rules.target_cost:g} was reached"
        if (patience := rules.shots_without_improvement) and self.since_lowest >= patience:
            return f"{patience} shots brought no improvement"
        return ""

    def check_extension(self, rules: Mapping[str, Any], elapsed: float) -> None:
        """New rules are totals, so one that is already used up was surely meant as an addition."""
        for key, used, units in (("shots", self.spent, "shots"), ("duration", elapsed, "s")):
            if (total := rules.get(key)) is not None and total < used:
                raise Refused(
                    "bad_argument",
                    f"{key} is the run's total, and {used:.0f} {units} are spent already; give "
                    f"{used + total:.0f} for {total:g} more, or `stop` to end the run",
                )

    def seconds_left(self, rules: StopSpec, elapsed: float) -> float | None:
        limits = [rules.duration - elapsed] if rules.duration else []
        if rules.shots and self.seconds_per_shot is not None:
            limits.append((rules.shots - self.spent) * self.seconds_per_shot)
        return max(0.0, min(limits)) if limits else None
