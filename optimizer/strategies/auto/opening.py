"""The first shots, which find how far each knob can be turned. They need no model.

All knobs step together, less far each time that the steps overshoot. If that happened twice, the
bounds say little, and one narrow knob may have held the others back: each then steps alone, further
each time, until it too changes the cost.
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
_OWN = 2.2  # steps; a shot within so many counts as one of the present size
_FOREIGN = 2.5  # first steps; a shot so far away was not made by an opening
_MOST_SWEPT = 16  # parameters
_SWEEP_SHOTS = 2.5  # at most, for each parameter
_WIDEST = 0.3  # step of one knob, as a share of its range


def opening_shot(
    cube: UnitCube,
    shots: Shots,
    waiting: Array,
    first_step: float,
    rng: np.random.Generator,
    directions: Array | None,
) -> Array | None:
    """The next shot, or None if the opening is over. Joint steps keep to `directions`, if given."""
    if len(shots) >= _LONGEST or not cube.free.any():
        return None
    return _Opening(cube, shots, waiting, first_step).next_shot(rng, directions)


class _Opening:
    """The state that the shots so far have led to. It is built anew for each proposal."""

    def __init__(self, cube: UnitCube, shots: Shots, waiting: Array, first_step: float) -> None:
        self._cube, self._shots, self._waiting = cube, shots, waiting
        self._columns, self._moving = int(cube.free.sum()), cube.free & cube.numeric
        self._needed = math.ceil(TUNING.probes + TUNING.probes_per_root * math.sqrt(self._columns))
        self._first = np.minimum(first_step, cube.max_step / 2)
        self._tried = np.vstack([shots.x, waiting])
        self._centre = self._tried[0] if len(self._tried) else cube.start
        self._lowest, self._share = math.nan, 1.0  # of the first step
        self._losses: list[float] = []  # of the joint steps of the present size
        self._joint = 0  # shots up to the last joint step
        for count, (x, cost) in enumerate(zip(shots.x, shots.cost.tolist(), strict=True), 1):
            if len(self._losses) < self._needed and not math.isnan(self._lowest):
                self._take(x, cost)
                self._joint = count
            if cost < self._lowest or (math.isnan(self._lowest) and not math.isnan(cost)):
                self._centre, self._lowest = x, cost

    def next_shot(self, rng: np.random.Generator, directions: Array | None) -> Array | None:
        cube = self._cube
        awaited = sum(0 < self._distance(x) < _OWN * self._share for x in self._waiting)
        unsettled = len(self._losses) + awaited < self._needed or len(self._losses) < 2
        if unsettled and not self._moving.any():
            return cube.draw(rng) if len(self._tried) <= self._needed else None
        step = self._joint_step(rng, directions) if unsettled else self._single_step(rng)
        if step is None:
            return None
        centre = np.clip(self._centre, cube.low, cube.high)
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
        if 0 < distance < _OWN * self._share:
            self._losses.append(cost - self._lowest)
            finer = (self._share * self._first > self._cube.spacing)[self._moving].any()
            if finer and self._share > _SMALLEST and self._overshoots(cost):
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

    def _joint_step(self, rng: np.random.Generator, directions: Array | None) -> Array:
        """First inwards, then at random but unlike the latest steps."""
        cube, begun, size = self._cube, len(self._tried), self._share * self._first
        count = int(self._moving.sum())
        direction = (0.5 - self._centre) * self._moving
        if begun != 1 or direction @ direction <= size**2 @ self._moving / 4:
            smoothing = WaveformModes(cube.space).smoothing(TUNING.step_smoothness)
            direction = smoothing @ rng.standard_normal(cube.dim) * self._moving
        room = count
        if directions is not None:
            direction, room = directions @ (direction @ directions), directions.shape[1]
        if begun > 1 and room > 1:
            latest = (self._tried[1:] - self._tried[0])[1 - room :] * self._moving
            basis = np.linalg.qr((latest / self._first).T)[0]
            direction = (direction - basis @ (basis.T @ direction)) * self._moving
        direction *= np.sqrt(count / (direction @ direction + 1e-30))
        return np.asarray(np.maximum(size, 0.7 * cube.spacing) * direction)

    def _single_step(self, rng: np.random.Generator) -> Array | None:
        """A step of the least tried parameter that has not yet changed the cost as all did."""
        cube = self._cube
        masks = np.zeros((len(cube.space.spans), cube.dim), dtype=bool)
        for mask, span in zip(masks, cube.space.spans.values(), strict=True):
            mask[span] = self._moving[span]
        masks = masks[masks.any(axis=1)]
        spent = len(self._tried) - self._joint >= _SWEEP_SHOTS * len(masks)
        if spent or self._share > TUNING.sweep_below or not 1 < len(masks) <= _MOST_SWEPT:
            return None
        slight = TUNING.sweep_felt * np.max(np.abs(np.nan_to_num(self._losses)))
        probes = [self._probes_of(mask) for mask in masks]
        firsts = [changes[0] for changes in probes if changes and changes[0] != math.inf]
        if len(firsts) >= TUNING.sweep_alike and not any(abs(first) < slight for first in firsts):
            return None  # the knobs seem to be alike
        first = self._share * self._first * math.sqrt(len(masks)) * TUNING.sweep_first
        widest = np.minimum(_WIDEST, cube.max_step)
        for mask, changes in sorted(zip(masks, probes, strict=True), key=lambda pair: len(pair[1])):
            size = np.maximum(first, cube.spacing) * TUNING.sweep_growth ** len(changes)
            if (not changes or abs(changes[-1]) < slight) and (size < 2 * widest)[mask].all():
                return np.asarray(np.minimum(size, widest) * mask * rng.choice([-1, 1]))
        return None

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
