"""Where the search now is, and on what scale: read from the shots, and not from the bounds."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...data import Shots
from ...space import Array, UnitCube
from ...tuning import TUNING
from .context import ContextKernel

_FINEST = 1e-7  # share of a range


def responsive(good: Shots) -> Shots:
    """One shot of each setting, without those on the floor: that gives no scale, however wide."""
    distinct = good[np.sort(good.settings()[0])]
    floor = np.quantile(distinct.cost, 0.9)
    above = distinct.cost <= floor - TUNING.floor * (floor - distinct.cost.min())
    return distinct[above | (distinct.cost <= np.sort(distinct.cost)[:3][-1])]


def local_shots(good: Shots, around: Array, metric: Array, noise: float) -> Shots:
    """Those within a few typical distances of a point, and those that led there.

    Shots far out on a floor or up a wall would set the scale of the costs, and hide the detail.
    """
    fewest = 3 + int(math.sqrt(len(around)))
    if len(good) <= fewest:
        return good
    # A long run lets go of its first shots, which would hold weak knobs near the start.
    good = good[min(max(len(good) - TUNING.most_fitted, 0), int(TUNING.forgotten * len(good))) :]
    distances = np.linalg.norm((good.x - around) @ metric, axis=1)
    useful = np.linalg.norm((responsive(good).x - around) @ metric, axis=1)
    recent = useful[-max(2 * fewest, len(useful) // 3) :]
    typical = max(min(np.median(useful), np.median(recent)), np.sort(useful)[:fewest][-1])
    near = distances <= TUNING.window * typical
    on_the_way = min(good.cost[0], good.cost.min() + TUNING.window_noise * noise)
    return good[near | (good.cost <= max(on_the_way, np.quantile(good.cost[near], 0.1)))]


def first_metric(good: Shots, around: Array) -> Array:
    """Before any fit: one over how far each column has been moved without doing harm."""
    useful = responsive(good)
    gaps = np.abs(useful.x - around)
    harmless = gaps[useful.cost <= np.quantile(useful.cost, 0.75)].max(axis=0)
    reach = np.maximum(harmless, np.median(gaps, axis=0))
    return np.diag(1 / np.where(reach > _FINEST, reach, max(reach.max(), _FINEST)))


@dataclass(frozen=True)
class Frame:
    """The origin and the scale to which the hyperpriors refer."""

    centre: Array
    anchor: Array  # where the bottom is expected
    zoom: Array  # for each column, ln(range / the part of it that is in use)
    inward: Array  # the way from the first shot to the middle of the box
    memory: float  # the drift's time scale, in shot periods
    context: ContextKernel

    @classmethod
    def of(cls, cube: UnitCube, shots: Shots, metric: Array, count: int) -> Frame:
        """For the local shots of a run of `count`."""
        lead = np.maximum(np.median(shots.cost) - shots.cost, 0)
        weights = (lead / (lead.max() or 1) + 1e-6) ** TUNING.centre_power
        weights *= np.arange(1, len(shots) + 1)
        centre = weights @ shots.x / weights.sum()
        zoom = _zoom(cube, responsive(shots).x - centre, metric)
        # Anchoring the bowl partly at the first shot keeps noise from walking weak knobs away.
        back = shots.x[0] - centre
        far = np.sqrt(np.mean((back * np.exp(zoom)) ** 2)) / TUNING.length
        anchor = centre + TUNING.anchor * back / max(far, 1)
        # Bounds are usually put round the optimum, unless they are far wider than need be.
        inward = (0.5 - shots.x[0]) * cube.numeric * np.exp(-np.maximum(zoom, 0))
        return cls(
            centre,
            anchor,
            zoom,
            inward,
            float(np.clip(count, 60, 400)),
            ContextKernel.of(shots.context),
        )


def _zoom(cube: UnitCube, gaps: Array, metric: Array) -> Array:
    """From how widely the shots are spread in each column."""
    distances = np.linalg.norm(gaps @ metric, axis=1) + 1e-300
    gaps = gaps * np.minimum(2 * np.median(distances) / distances, 1)[:, None]
    squares = np.mean(gaps**2, axis=0)
    moved = cube.numeric & (np.ptp(gaps, axis=0) > 0) & (squares > _FINEST**2)
    if not moved.any():
        return np.zeros(cube.dim)
    for item in cube.space.waveforms:
        if moved[span := cube.space.spans[item.name]].any():
            squares[span] = squares[span][moved[span]].mean()
    logs = np.log(TUNING.spread / np.maximum(np.sqrt(squares), np.maximum(cube.spacing, _FINEST)))
    common = np.median(logs[moved])
    trust = TUNING.zoom_column * len(gaps) / (len(gaps) + 5)
    own = (logs - common) * moved
    zoom = TUNING.zoom * common + own - (1 - trust) * np.clip(own, -1, 1)
    return np.asarray(np.maximum(zoom, -TUNING.zoom_out) * cube.numeric)
