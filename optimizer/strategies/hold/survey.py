"""The first shots of a hold: the noise at rest, and the smallest step that shows above it."""

from __future__ import annotations

import math
from collections import deque

import numpy as np

from ...space import Array
from .backlog import TimedShot

WIDEST = 0.15  # of a range; the longest step that is made only to measure
QUIETEST = 2e-4  # of the cost; the least noise that is assumed
_RESTS = 7  # shots at one setting
_KEPT = 400  # earlier shots
_FIRST_STEP, _GROWTH = 5e-5, 2.5  # as a share of each range; a factor a shot
_MOST_STEPS, _MOST_ASIDE = 40, 20


def same(x: Array, other: Array) -> bool:
    return bool(np.abs(x - other).max(initial=0) < 1e-9)


class Survey:
    """Reads shots until it has seen a rest and then growing steps. Any others are `earlier`."""

    def __init__(self, spacing: Array) -> None:
        self._spacing = spacing  # of each column's grid; 0 if it has none
        self.earlier: deque[TimedShot] = deque(maxlen=_KEPT)
        self.shots: deque[TimedShot] = deque(maxlen=_KEPT)
        self._run = 0
        self._runs: deque[int] = deque(maxlen=_KEPT)  # of the earlier shots
        self.begin()

    def new_run(self) -> None:
        self.begin()
        self._run += 1

    def earlier_runs(self) -> list[list[TimedShot]]:
        """The earlier shots of each run, the latest run first."""
        runs: dict[int, list[TimedShot]] = {}
        for run, shot in zip(self._runs, self.earlier, strict=True):
            runs.setdefault(run, []).append(shot)
        return list(reversed(runs.values()))

    def begin(self) -> None:
        """Start again, with the shots so far as earlier ones."""
        good = [shot for shot in self.shots if not math.isnan(shot.cost)]
        self.earlier.extend(good)
        self._runs.extend([self._run] * len(good))
        self.shots.clear()
        self._aside: list[TimedShot] = []
        self.calm: list[
            TimedShot
        ] = []  # the shots at rest, and the first steps that changed nothing
        self.level = self.noise = math.nan
        self._unsteady = False  # whether the level has moved by itself
        self.reach = 0.0  # the longest step that changed nothing
        self.hits: list[tuple[float, float]] = []  # the steps that did, and by how much
        self._steps, self._failed, self._checked = 0, False, False

    @property
    def rested(self) -> bool:
        return len(self.calm) >= _RESTS

    @property
    def done(self) -> bool:
        return (
            (len(self.hits) >= 2 and self._checked)
            or self.reach >= 0.99 * WIDEST
            or self._steps >= _MOST_STEPS
        )

    @property
    def bright(self) -> bool:
        """Whether the cost is the negative of a signal that stands out of its noise."""
        return -self.level > 2.5 * self.noise

    @property
    def clear(self) -> float:
        """The least change that is not taken for noise."""
        most = max(-0.4 * self.level, 2 * self.noise) if self.bright else math.inf
        # A few shots may be quiet by luck.
        return min((3 + 12 / len(self.calm)) * self.noise, most)

    def add(self, shot: TimedShot) -> None:
        if self.calm and self._foreign(shot):
            # A few shots of another's may fall among the survey's own, and are set aside.
            self._aside.append(shot)
            stays = len(self._aside) >= 3 and all(same(s.x, shot.x) for s in self._aside[-3:])
            if len(self.calm) > 1 and len(self._aside) < _MOST_ASIDE and not stays:
                return
            self.shots.extend(self._aside[:-1])
            self.begin()
        self._aside = []
        self.shots.append(shot)
        if not self.rested:
            if not math.isnan(shot.cost):
                self._note_calm(shot)
            return
        step, change = self.distance(shot.x), abs(shot.cost - self.level)
        if step < 1e-9:
            if self.hits and not math.isnan(change):
                self._check(shot.cost)
            return
        self._steps += 1
        if math.isnan(change):
            self.hits += [(step, self.clear)] * self._failed
        elif change > self.clear:
            self.hits.append((step, change))
        else:
            self.reach = max(self.reach, step)
            self.hits = [hit for hit in self.hits if 1.2 * hit[0] > step]
            self._checked &= bool(self.hits)
            if len(self.calm) < 2 * _RESTS - 1 and not self._unsteady:
                self._note_calm(shot)
        self._failed = math.isnan(change)

    def _check(self, cost: float) -> None:
        """A shot at rest after a change: if it has changed too, the step was not the cause."""
        (step, change), self._checked = self.hits[-1], True
        if abs(cost - self.level) > max(change / 2, 0.75 * self.clear):
            self._unsteady = True
            self.noise = max(self.noise, change / 3)
            self.level, self.reach, self.hits, self._checked = cost, step, [], False

    def distance(self, x: Array) -> float:
        return float(np.abs(x - self.calm[0].x).max())

    def step(self, pending: float) -> float:
        """How far each knob is to move next, given the longest pending step; 0 to wait for it."""
        if self.hits:
            step = self.hits[-1][0]
            return (
                0.0
                if pending or not self._checked
                else step * (1.5 if self.reach > 0.99 * step else 1.0)
            )
        step = max(_FIRST_STEP, _GROWTH * self.reach)
        return min(step * _GROWTH ** (pending > 0), WIDEST) if pending < 1.5 * step else 0.0

    def _foreign(self, shot: TimedShot) -> bool:
        """Whether this shot is none that a survey would have made."""
        if not self.rested:
            return not same(shot.x, self.calm[0].x)
        longest = max(_FIRST_STEP, self.reach, *(step for step, _ in self.hits))
        allowed = 3 * _GROWTH**2 * longest + 1.5 * self._spacing
        return bool((np.abs(shot.x - self.calm[0].x) > allowed).any())

    def _note_calm(self, shot: TimedShot) -> None:
        self.calm.append(shot)
        costs = np.array([calm.cost for calm in self.calm])
        self.level = float(np.median(costs))
        apart = np.sort(np.abs(costs - self.level))
        usual = apart[apart <= 6 * apart[len(apart) * 2 // 3]]
        spread = math.sqrt(usual @ usual / max(len(usual) - 1, 1))
        stated = float(np.median([calm.deviation for calm in self.calm]))
        self.noise = max(spread, stated, QUIETEST * abs(self.level), 1e-40)
