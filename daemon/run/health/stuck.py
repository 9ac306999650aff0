"""Notices a cost that no longer responds to the setting."""

import math
from collections import Counter, deque
from typing import NamedTuple

import numpy as np

from shotloop.daemon.run.health.finding import Finding, Sample

SHORTEST_STREAK = 5
SHORTEST_STREAK_ALONE = 8
LONGEST_PATIENCE = 500  # shots, on a plateau that reference shots have shown to be real
FORGIVEN_PATIENCE = 50
CHANCE = 1e-6  # a streak is suspect once it is this unlikely
MEMORY = 256
FEWEST_OTHERS = 8  # shots with other costs, without which nothing shows that the cost can vary
REFERENCES = 3
SPREAD = 0.1  # in the unit cube: how far apart settings must be to expect different costs


class _Streak(NamedTuple):
    first: Sample
    length: int


class StuckCheck:
    """Equal costs also come from a plateau, a saturated or coarse reading, or a converged run.

    So a streak of them only raises a `suspicion`, which shots at settings that used to give other
    costs settle. With `alone` there are no reference shots, and the history must rule those out.
    """

    def __init__(self, *, alone: bool) -> None:
        self._alone = alone
        self._history: deque[_Streak] = deque(maxlen=MEMORY)
        self._plateaus: Counter[float] = Counter()
        self._first: Sample | None = None
        self._length = 0
        self._moves = 0
        self._due: float = math.inf
        self._references: list[Sample] = []
        self.suspicion: Finding | None = None
        self.confirmed = False

    @property
    def wanted(self) -> Sample | None:
        return self._references[-1] if self._references else None

    def at_floor(self) -> bool:
        """Whether no earlier cost was worse than the repeated one."""
        first = self._first
        return first is not None and all(s.first.cost <= first.cost for s in self._history)

    def forgive(self) -> None:
        self._drop_suspicion()
        if self._length >= SHORTEST_STREAK:
            self._due = self._length + FORGIVEN_PATIENCE

    def see(self, shot: Sample) -> Finding | None:
        """Take a shot. A bad one neither lengthens a streak nor breaks it."""
        first = self._first
        if math.isinf(shot.cost):
            return None
        if first is None or shot.cost != first.cost:
            self._begin_streak(shot)
            return None
        self._length += 1
        self._moves += bool(np.linalg.norm(shot.point - first.point) > SPREAD)
        if self._length == SHORTEST_STREAK:
            self._due = self._unlikely_length(first.cost)
        if self._length < self._due:
            return None
        if self._alone:
            return self._judge_alone(first)
        self._due = math.inf
        self._suspect(first)
        return None

    def see_reference(self, shot: Sample) -> Finding | None:
        """Take a reference shot, while there is a suspicion."""
        first = self._first
        if first is None or not self._references:
            return None
        if shot.cost != first.cost:
            self._drop_suspicion()
            if len(self._plateaus) < MEMORY:
                self._plateaus[first.cost] += 1
            self._due = self._length + self._patience(first.cost)
            return None
        earlier = self._references.pop()
        if self._references:
            return None
        self.suspicion, self.confirmed = None, True
        return self._finding(
            first, f"even at the setting of shot {earlier.number}, which gave {earlier.cost:.6g}"
        )

    def _begin_streak(self, shot: Sample) -> None:
        if self._first is not None:
            self._history.append(_Streak(self._first, self._length))
        self._first, self._length, self._moves, self._due = shot, 1, 0, math.inf
        self._drop_suspicion()

    def _drop_suspicion(self) -> None:
        self.suspicion, self.confirmed = None, False
        self._references = []

    def _others(self, cost: float) -> list[Sample]:
        return [streak.first for streak in self._history if streak.first.cost != cost]

    def _unlikely_length(self, cost: float) -> float:
        """How long a streak must be to be suspect, given how often this cost came up before."""
        if len(self._others(cost)) < FEWEST_OTHERS:
            return math.inf
        shots = sum(streak.length for streak in self._history)
        matches = sum(streak.length for streak in self._history if streak.first.cost == cost)
        if not matches:
            return self._patience(cost)
        by_chance = math.log(CHANCE) / math.log((matches + 1) / (shots + 2))
        return max(by_chance, self._patience(cost))

    def _patience(self, cost: float) -> int:
        """Grows each time that this cost, or yet another, proves to be a plateau."""
        growth: int = 3 ** min(self._plateaus[cost], 5) * max(1, len(self._plateaus))
        return min(SHORTEST_STREAK * growth, LONGEST_PATIENCE)

    def _suspect(self, first: Sample) -> None:
        # Several settings, since any one of them may have given its cost by a fluke.
        others = sorted(self._others(first.cost), key=lambda shot: -abs(shot.cost - first.cost))
        self._references = others[:: len(others) // (2 * REFERENCES)][:REFERENCES]
        self.suspicion = self._finding(first, "though it used to vary")

    def _judge_alone(self, first: Sample) -> Finding | None:
        if self._length < SHORTEST_STREAK_ALONE or self._moves < SHORTEST_STREAK_ALONE // 2:
            return None
        self._due = math.inf
        costs = [streak.first.cost for streak in self._history]
        shots = sum(streak.length for streak in self._history)
        # Floors and ceilings lie at the ends of the range, and a coarse reading repeats itself.
        better, worse = sum(c < first.cost for c in costs), sum(c > first.cost for c in costs)
        if not (better and worse) or len(costs) < 0.9 * shots or len(set(costs)) < 0.5 * shots:
            return None
        self.confirmed = True
        return self._finding(first, "though the settings differ and it used to vary")

    def _finding(self, first: Sample, contrast: str) -> Finding:
        return Finding(
            "stuck",
            f"The cost has been stuck at exactly {first.cost:.10g} since shot {first.number}, "
            f"{contrast}.",
            first.number,
        )
