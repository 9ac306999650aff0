"""Running totals of a run's shots, in constant memory, and the stop rules that read them."""

import math
from collections import Counter, deque

from shotloop.daemon.config.experiment import StopSpec
from shotloop.daemon.core.records import PAUSE_SOURCES, Attempt, Shot


class Tally:
    def __init__(self) -> None:
        self.rows = 0
        self.spent = 0
        """Shots that count against the budget."""
        self.statuses: Counter[str] = Counter()
        self.fallbacks = 0
        self.faults: Counter[str] = Counter()
        self.last_fault: dict[str, str] = {}
        self.lowest: Shot | None = None
        self.since_lowest = 0
        self.failed_in_a_row = 0
        self._finishes: deque[float] = deque(maxlen=50)

    def count(self, shot: Shot, *, teaches: bool) -> None:
        self.rows += 1
        self.statuses[shot.status] += 1
        self.failed_in_a_row = self.failed_in_a_row + 1 if shot.status == "failed" else 0
        if shot.source in PAUSE_SOURCES:
            return
        self.spent += 1
        self.since_lowest += 1
        self.fallbacks += shot.source == "fallback"
        self._finishes.append(shot.finished)
        if teaches and shot.cost < (self.lowest.cost if self.lowest else math.inf):
            self.lowest = Shot(shot.number, shot.values, shot.cost, shot.uncertainty)
            self.since_lowest = 0

    def count_attempt(self, attempt: Attempt) -> None:
        if attempt.instrument:
            self.faults[attempt.instrument] += 1
            self.last_fault[attempt.instrument] = attempt.message

    def restart(self) -> None:
        """After a pause, neither the pace nor the failures before it say anything."""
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

    def seconds_left(self, rules: StopSpec, elapsed: float) -> float | None:
        limits = [rules.duration - elapsed] if rules.duration else []
        if rules.shots and self.seconds_per_shot is not None:
            limits.append((rules.shots - self.spent) * self.seconds_per_shot)
        return max(0.0, min(limits)) if limits else None
