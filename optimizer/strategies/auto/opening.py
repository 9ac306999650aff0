"""The first shots, which find how far each knob can be turned. They need no model.

All knobs step together, less far each time that the steps overshoot. If that happened, the bounds
say little, and one narrow knob may have held the others back: each then steps alone, further each
time, until it too changes the cost.
"""

from __future__ import annotations

import math

import numpy as np

from ...data import Shots
from ...models.waveform_modes import WaveformModes
from ...space import Array, UnitCube
from ...tuning import TUNING

_LONGEST = 64  # shots
_SMALLEST = 1e-4  # share of the first step
_FOREIGN = 2.5  # first steps; a shot so far away was not made by an opening
_MOST_SWEPT = 16  # parameters
_WIDEST = 0.3  # step of one knob, as a share of its range


class Opening:
    """Its state is a function of the shots, so it is built anew for each proposal."""

    def __init__(self, cube: UnitCube, shots: Shots, waiting: Array, first_step: float) -> None:
        self._cube, self._columns = cube, max(int(cube.free.sum()), 1)
        self._needed = math.ceil(TUNING.probes + TUNING.probes_per_root * math.sqrt(self._columns))
        self._first = np.minimum(first_step, cube.max_step / 2)
        self._shots, self._waiting = shots[:_LONGEST], waiting
        self._tried = np.vstack([self._shots.x, waiting])
        self._centre = self._tried[0] if len(self._tried) else cube.start
        self._lowest, self._share = math.nan, 1.0
        self._losses: list[float] = []  # of the steps of the present size
        for x, cost in zip(self._shots.x, self._shots.cost.tolist(), strict=True):
            if len(self._losses) < self._needed and not math.isnan(self._lowest):
                self._take(x, cost)
            if cost < self._lowest or (math.isnan(self._lowest) and not math.isnan(cost)):
                self._centre, self._lowest = x, cost

    @classmethod
    def suggest(
        cls,
        cube: UnitCube,
        shots: Shots,
        waiting: Array,
        first_step: float,
        rng: np.random.Generator,
    ) -> Array | None:
        """The next shot, or None if the opening is over."""
        if len(shots) >= _LONGEST or not cube.free.any():
            return None
        opening = cls(cube, shots, waiting, first_step)
        step = opening._joint_step(rng) if opening._is_unsettled() else opening._single_step(rng)
        if step is None:
            return None
        centre = np.clip(opening._centre, cube.low, cube.high)
        # A step out of the box is mirrored, so that a start in a corner is still left.
        outside = (centre + step < cube.low) | (centre + step > cube.high)
        return cube.repair(centre + np.where(outside, -step, step))

    def _distance(self, x: Array) -> float:
        """In first steps, as a root mean square. A step of a grid or a choice is nearly none."""
        gaps = np.maximum(np.abs(x - self._centre) - self._cube.spacing, 0) * self._cube.numeric
        gaps /= self._first
        return math.sqrt(gaps @ gaps / self._columns) + 1e-12 * bool((x != self._centre).any())

    def _take(self, x: Array, cost: float) -> None:
        distance = self._distance(x)
        if 0 < distance < 2.2 * self._share:
            self._losses.append(cost - self._lowest)
            if self._overshoots(cost) and self._share > _SMALLEST:
                self._share, self._losses = self._share / TUNING.shrink, []
        elif distance > _FOREIGN:
            self._losses.append(0.0)

    def _overshoots(self, cost: float) -> bool:
        """Whether a step lost nearly all of a signal, or the last few all lost about as much."""
        lowest, losses = self._lowest, np.array(self._losses[-3:])
        if any(loss < 0 for loss in self._losses):  # a step of this size has gained
            return False
        if abs(cost) < -TUNING.lost_signal * lowest or cost > TUNING.lost_ratio * lowest > 0:
            return True
        if len(losses) >= 2 and np.isnan(losses[-2:]).all():
            return True
        good = losses[~np.isnan(losses)]
        return bool(len(losses) == 3 and good.min() > TUNING.plateau * max(good.max(), 0))

    def _is_unsettled(self) -> bool:
        awaited = sum(0 < self._distance(x) < 2.2 * self._share for x in self._waiting)
        return len(self._losses) + awaited < self._needed or len(self._losses) < 2

    def _joint_step(self, rng: np.random.Generator) -> Array:
        """First inwards, then at random but unlike the latest steps."""
        cube, begun, size = self._cube, len(self._tried), self._share * self._first
        direction = (0.5 - self._centre) * cube.numeric * cube.free
        if begun != 1 or direction @ direction <= size**2 @ cube.free / 4:
            direction = self._smooth_direction(rng)
        if begun > 1 and self._columns > 1:
            latest = (self._tried[1:] - self._tried[0])[1 - self._columns :] * cube.free
            basis = np.linalg.qr((latest / self._first).T)[0]
            direction -= basis @ (basis.T @ direction)
        direction *= np.sqrt(self._columns / (direction @ direction + 1e-30))
        return np.asarray(np.maximum(size, 0.7 * cube.spacing) * direction)

    def _smooth_direction(self, rng: np.random.Generator) -> Array:
        smoothing = WaveformModes(self._cube.space).smoothing(TUNING.step_smoothness)
        return np.asarray(smoothing @ rng.standard_normal(self._cube.dim) * self._cube.free)

    def _single_step(self, rng: np.random.Generator) -> Array | None:
        """A step of the least tried parameter that has not yet changed the cost as all did."""
        cube = self._cube
        masks = np.zeros((len(cube.space.spans), cube.dim), dtype=bool)
        for mask, span in zip(masks, cube.space.spans.values(), strict=True):
            mask[span] = (cube.free & cube.numeric)[span]
        masks = masks[masks.any(axis=1)]
        if self._share > TUNING.sweep_below or not 1 < len(masks) <= _MOST_SWEPT:
            return None
        usual = np.max(np.abs(np.nan_to_num(self._losses)))
        probes = [self._probes_of(mask) for mask in masks]
        felt = [bool(p) and not abs(p[-1]) < TUNING.sweep_felt * usual for p in probes]
        answered = [p for p in probes if p and p[0] != math.inf]
        if len(answered) >= TUNING.sweep_alike and not any(
            abs(p[0]) < TUNING.sweep_felt * usual for p in answered
        ):
            return None  # the knobs seem to be alike
        options = []
        for mask, past, done in zip(masks, probes, felt, strict=True):
            size = self._share * self._first * math.sqrt(len(masks)) * TUNING.sweep_first
            size = np.maximum(size, cube.spacing) * TUNING.sweep_growth ** len(past)
            widest = np.minimum(_WIDEST, cube.max_step)
            if not done and (size < 2 * widest)[mask].all():
                options.append((len(past), np.minimum(size, widest) * mask))
        if not options:
            return None
        size = min(options, key=lambda option: option[0])[1]
        return np.asarray(size * rng.choice([-1, 1]))

    def _probes_of(self, mask: Array) -> list[float]:
        """The change in cost at each shot that moved only these columns; infinite if awaited."""
        costs, changes = self._shots.cost, []
        others = self._tried[:, ~mask]
        alike = np.abs(others[:, None] - others).max(axis=2) < 1e-9
        for row in np.flatnonzero(np.tril(alike, -1).any(axis=1)):
            bases = np.flatnonzero(alike[row, : min(row, len(costs))])
            moved = np.abs(self._tried[bases] - self._tried[row]).max(axis=1) > 1e-9
            if len(bases) and moved.all():
                lowest = np.nan_to_num(costs[bases], nan=math.inf).min()
                changes.append(float(costs[row] - lowest) if row < len(costs) else math.inf)
        return changes
