"""Notices that the apparatus has jumped, as after a knock. It is read from the shots alone.

A model follows drift, but takes a jump for outliers, and would go on reporting the old cost.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...data import History, Shots, repeats
from ...models.replicates import MAD
from ...space import Array
from ...tuning import TUNING

_WINDOW, _FEWEST, _CLUSTER = 60, 20, 12  # good shots
_PROOF = 2  # repeats
_RECHECKS = (12, 25, 55)  # shots after a jump, at which it may prove to have been an outage


@dataclass
class _Baseline:
    """The cluster of shots round the best ones, just before the shot in `row`."""

    row: int
    setting: Array  # its most central good one
    scales: Array  # in which its radius is 1
    usual: float
    poor: float  # costs above this do not belong there
    failures: int = 0  # in a row
    failed_repeats: int = 0

    @classmethod
    def of(cls, row: int, before: Shots, first_cost: float) -> _Baseline:
        best = before.x[np.argsort(before.cost)[:_CLUSTER]]
        scales = best.std(axis=0) + 1e-9
        setting = best[np.linalg.norm((best - best.mean(axis=0)) / scales, axis=1).argmin()]
        distances = np.linalg.norm((before.x - setting) / scales, axis=1)
        cluster = np.argsort(distances)[:_CLUSTER]
        usual = float(np.median(before.cost[cluster]))
        scatter = MAD * float(np.median(np.abs(before.cost[cluster] - usual)))
        loss = max(TUNING.jump_loss * (first_cost - usual), TUNING.jump_scatter * scatter)
        return cls(row, setting, scales * (2 * distances[cluster[-1]] + 1e-6), usual, usual + loss)

    def holds(self, x: Array) -> bool:
        return bool(np.linalg.norm((x - self.setting) / self.scales) <= 1)


class ChangePoints:
    """A jump is a series of poor shots where shots were good, which repeats then bear out."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._read = 0
        self._outdated: list[range] = []
        self._suspected: _Baseline | None = None
        self._jumped: _Baseline | None = None

    def outdated(self) -> tuple[range, ...]:
        """The rows that describe the apparatus as it no longer is."""
        shots = self._history.shots
        for row in range(max(self._read, len(shots) - TUNING.most_held), len(shots)):
            # A context has jumps of its own, which the model explains.
            if not (shots.context.size or np.isnan(shots.cost[row])):
                self._take(shots, row)
        self._read = len(shots)
        return tuple(self._outdated)

    def current(self, shots: Shots) -> Shots:
        for rows in self._outdated:
            shots = shots[(shots.row < rows.start) | (shots.row >= rows.stop)]
        return shots

    def doubted(self) -> Array | None:
        """The setting whose repeat would settle whether there has been a jump."""
        if self._suspected and self._suspected.failures >= TUNING.jump_shots:
            return self._suspected.setting
        if jumped := self._jumped:
            since = self._history.shots.x[jumped.row :]
            due = sum(len(since) > shots for shots in _RECHECKS)
            if len(repeats(since, jumped.setting)) < _PROOF + due:
                return jumped.setting
        return None

    def _take(self, shots: Shots, row: int) -> None:
        x, cost, jumped = shots.x[row : row + 1], shots.cost[row], self._jumped
        if jumped and row > jumped.row + 2 * _RECHECKS[-1]:
            self._jumped = None
        elif jumped and len(repeats(x, jumped.setting)) and 2 * cost < jumped.usual + jumped.poor:
            self._outdated[-1], self._jumped, self._suspected = range(jumped.row, row), None, None
            return
        baseline = self._suspected
        if baseline is None or row > baseline.row + _WINDOW:
            before = self.current(shots[max(row - _WINDOW, 0) : row]).good()
            if len(before) < _FEWEST:
                self._suspected = None
                return
            baseline = _Baseline.of(row, before, shots.cost[np.isfinite(shots.cost).argmax()])
        if baseline.holds(x[0]):
            baseline.failures = (baseline.failures + 1) * (cost > baseline.poor)
        self._suspected = baseline if baseline.failures else None
        if baseline.failures > TUNING.jump_shots:
            baseline.failed_repeats += len(repeats(x, baseline.setting))
        if baseline.failed_repeats == _PROOF:
            self._outdated.append(range(baseline.row))
            self._jumped, self._suspected = baseline, None
