"""Steps closer to a good setting that stands alone on a floor, where noise misled the opening."""

from __future__ import annotations

import numpy as np

from ...data import Shots, repeats
from ...models.replicates import Replicates
from ...space import Array, UnitCube
from ...tuning import TUNING

_NEIGHBOURS = 4
_FEWEST = 5  # settings that make a floor
_SMALLEST = 1e-5  # share of each range


def closer_shot(cube: UnitCube, replicates: Replicates, rng: np.random.Generator) -> Array | None:
    """None unless repeats bear out the lowest setting, and its neighbours lose its lead."""
    peak, moving = replicates.lowest, cube.free & cube.continuous
    if len(replicates.x) < _FEWEST or replicates.counts[peak] < 2 or not moving.any():
        return None
    if replicates.lead_of(peak) < TUNING.stands_out or replicates.rise_outwards:
        return None
    distances = np.linalg.norm(replicates.x - replicates.x[peak], axis=1)
    nearest = np.argsort(distances)[1 : _NEIGHBOURS + 1]
    leads = np.median(replicates.means) - replicates.means
    length = np.median(distances[nearest]) / TUNING.shrink
    if leads[nearest].mean() > TUNING.lone_peak * leads[peak] or length < _SMALLEST:
        return None
    direction = rng.standard_normal(cube.dim) * moving
    return cube.repair(replicates.x[peak] + length * direction / np.linalg.norm(direction))


def without_far_floor(shots: Shots) -> Shots:
    """If the start is such a setting, the floor far from it would keep a model from zooming in."""
    good = shots.good()
    if len(good) <= _FEWEST or len(at_start := repeats(good.x, good.x[0])) < 3:
        return shots
    distances = np.linalg.norm(good.x - good.x[0], axis=1)
    outwards = np.argsort(distances, kind="stable")[len(at_start) :]
    if len(outwards) <= _FEWEST:
        return shots
    floor = np.median(good.cost[outwards[-2 * _FEWEST :]])
    leads, lead = floor - good.cost[outwards], floor - good.cost[at_start].mean()
    kept_lead = np.cumsum(leads - TUNING.lone_peak * lead)
    radius = TUNING.lone_window * distances[outwards[max(int(kept_lead.argmax()), 1)]]
    far = leads[distances[outwards] > radius]
    if len(far) < _FEWEST or far.std() > lead / 2 or far.max() > 1.5 * lead:
        return shots
    return shots[shots.bad | (np.linalg.norm(shots.x - good.x[0], axis=1) <= radius)]
