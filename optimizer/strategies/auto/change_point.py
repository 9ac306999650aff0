"""Notices that the apparatus has jumped, as after a knock. It is read from the shots alone.

A model follows drift, but takes a jump for outliers, and would go on reporting the old cost.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...data import Estimate, History, Observation, Shots, repeats
from ...models.replicates import MAD, resolution
from ...space import Array
from ...tuning import TUNING
from ..base import Suggestion

_WINDOW, _FEWEST, _CLUSTER = 60, 20, 12  # good shots
_PROOF = 2  # repeats
_WAIT = 5  # shots; time for two repeats, if each is proposed a shot ahead
_RARE = 0.1  # as a share of the shots
_RECHECKS = (12, 25, 55)  # shots after a jump, at which it may prove to have been an outage


@dataclass
class _Baseline:
    """The cluster of shots round the best ones, just before the shot in `row`."""

    row: int
    setting: Array  # its most central good one
    scales: Array  # in which its radius is 1
    usual: float
    poor: float  # costs above this do not belong there
    reliable: bool  # bad shots were so rare that a series of them is no chance
    failures: int = 0  # in a row
    poor_shots: int = 0  # since the first failure, in the cluster or not
    failed_repeats: int = 0
    unanswered: int = 0  # repeats that were asked for, but which a limit moved elsewhere

    @classmethod
    def of(cls, row: int, before: Shots, first_cost: float) -> _Baseline:
        reliable, before = bool(before.bad.mean() <= _RARE), before.good()
        best = before.x[np.argsort(before.cost)[:_CLUSTER]]
        scales = best.std(axis=0) + 1e-9
        setting = best[np.linalg.norm((best - best.mean(axis=0)) / scales, axis=1).argmin()]
        distances = np.linalg.norm((before.x - setting) / scales, axis=1)
        # Of equals the latest, or a drift over the window would pass for a jump.
        cluster = np.lexsort((-before.row, distances))[:_CLUSTER]
        usual = float(np.median(before.cost[cluster]))
        scatter = MAD * float(np.median(np.abs(before.cost[cluster] - usual)))
        scatter = max(scatter, resolution(before.cost) / 2)
        faded = usual - float(np.median(np.sort(before.cost)[:_CLUSTER]))
        loss = max(TUNING.jump_loss * (first_cost - usual), TUNING.jump_scatter * scatter, faded)
        scales *= 2 * distances[cluster[-1]] + 1e-6
        return cls(row, setting, scales, usual, usual + loss, reliable)

    def holds(self, x: Array) -> bool:
        return bool(np.linalg.norm((x - self.setting) / self.scales) <= 1)

    def is_repeat(self, x: Array) -> bool:
        return bool(len(repeats(x[None], self.setting)))


@dataclass
class _Jump:
    """It may yet prove to be an outage, so the old setting is repeated now and then."""

    baseline: _Baseline
    level: float  # the cost since the jump, as of the last clear gain; inf while all are bad
    clear_gain: float  # it doubles each time, as a search after a true jump gains all the way
    wait: int = 0  # shots from the first good one until the old shots are given up
    recheck: bool = False

    def is_undone_by(self, row: int, x: Array, cost: float) -> bool:
        baseline, since = self.baseline, row - self.baseline.row
        repeat = baseline.is_repeat(x)
        if repeat and 2 * cost < baseline.usual + baseline.poor:
            return True
        if gained := cost < self.level - self.clear_gain:
            self.level, self.clear_gain = cost, 2 * self.clear_gain
        due = gained or since in _RECHECKS or since % _RECHECKS[-1] == 0
        if self.wait and self.level < math.inf:
            self.wait -= 1
        self.recheck = due or (self.recheck and not repeat) or 0 < self.wait < _WAIT
        return False


class ChangePoints:
    """A jump is a series of poor shots where shots were good, which repeats then bear out."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._read = 0
        self._outdated: list[range] = []
        self._suspected: _Baseline | None = None
        self._jump: _Jump | None = None

    def outdated(self) -> tuple[range, ...]:
        """The rows that describe the apparatus as it no longer is."""
        shots = self._history.shots
        for row in range(max(self._read, len(shots) - TUNING.most_held), len(shots)):
            # A context has jumps of its own, which the model explains.
            if not shots.context.size:
                self._take(shots, row)
        self._read = len(shots)
        return tuple(self._outdated)

    def current(self, shots: Shots) -> Shots:
        for rows in self._outdated:
            shots = shots[(shots.row < rows.start) | (shots.row >= rows.stop)]
        return shots

    def lost(self) -> Shots | None:
        """The shots since a jump to bad shots, while the old ones are still the best guide."""
        jump = self._jump
        return self._history.shots[jump.baseline.row :] if jump and jump.wait else None

    def old_best(self) -> Estimate | None:
        """The setting to keep while a jump is in doubt, as a model would bend to explain it."""
        doubted, count = self._suspected, len(self._history)
        if not (doubted and doubted.failures >= _PROOF and count < doubted.row + _RECHECKS[0]):
            doubted = self._jump.baseline if self._jump and self._jump.wait else None
        return Estimate(doubted.setting, doubted.usual, math.inf) if doubted else None

    def check(self, repeat: Callable[[Array], Suggestion | None]) -> Suggestion | None:
        """The repeat that would settle whether there has been a jump, if one is due."""
        doubted = self._suspected
        if not (doubted and doubted.poor_shots >= TUNING.jump_shots):
            doubted = self._jump.baseline if self._jump and self._jump.recheck else None
        if doubted and doubted.unanswered < _PROOF and (suggestion := repeat(doubted.setting)):
            doubted.unanswered += 1
            return suggestion
        return None

    def _take(self, shots: Shots, row: int) -> None:
        x, cost = shots.x[row], float(shots.cost[row])
        for each in (self._suspected, self._jump and self._jump.baseline):
            if each and each.is_repeat(x):
                each.unanswered = 0
        if jump := self._jump:
            self._follow(jump, row, x, cost)
            if jump.wait:
                return
        baseline = self._suspected
        if baseline is None or row > baseline.row + _WINDOW:
            before = self.current(shots[max(row - _WINDOW, 0) : row])
            if len(before.good()) < _FEWEST:
                self._suspected = None
                return
            baseline = _Baseline.of(row, before, shots.cost[np.isfinite(shots.cost).argmax()])
        if math.isnan(cost) and not baseline.reliable:
            return
        if baseline.holds(x):
            baseline.failures = 0 if cost <= baseline.poor else baseline.failures + 1
        baseline.poor_shots += not cost <= baseline.poor
        self._suspected = baseline if baseline.failures else None
        if baseline.failures > TUNING.jump_shots:
            baseline.failed_repeats += baseline.is_repeat(x)
        if baseline.failed_repeats == _PROOF:
            level, wait = (math.inf, _WAIT) if math.isnan(cost) else (cost, 0)
            self._jump = _Jump(baseline, level, baseline.poor - baseline.usual, wait)
            self._suspected = None
            if not wait:
                self._outdated.append(range(baseline.row))

    def _follow(self, jump: _Jump, row: int, x: Array, cost: float) -> None:
        start, waited = jump.baseline.row, bool(jump.wait)
        if jump.is_undone_by(row, x, cost):
            if not waited:
                self._outdated.pop()  # the shots before the jump, which are valid after all
            self._outdated.append(range(start, row))
            self._jump = self._suspected = None
        elif waited and not jump.wait:
            self._outdated.append(range(start))
        elif not waited and row > start + 2 * _RECHECKS[-1]:
            self._jump = None


def outdated_shots(x: Array, costs: Array) -> Array:
    """Which shots of a run of `auto` came before a jump, or during an outage."""
    history, outdated = History(x.shape[1]), np.zeros(len(x), bool)
    for point, cost in zip(x, costs, strict=True):
        history.append(Observation(point, cost))
    for rows in ChangePoints(history).outdated():
        outdated[rows.start : rows.stop] = True
    return outdated
