"""Pairs of knobs whose best values depend on each other."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from shotloop.daemon.views.analysis.explored import Explored
from shotloop.daemon.views.analysis.landscape import Slice
from shotloop.daemon.views.analysis.significance import discoveries, p_value, regress
from shotloop.daemon.views.analysis.validation import CrossValidation
from shotloop.daemon.views.common.theme import Array

CANDIDATES = 12  # of the most important knobs
MOST_TESTED = 12
MOST_SHOWN = 6
WEAKEST = 0.25
FEWEST_SHOTS = 20
_MAP_POINTS = 41


@dataclass(frozen=True)
class Coupling:
    """The model's cost over two columns, with the rest at their best."""

    columns: tuple[int, int]
    x: Array
    y: Array
    cost: Array
    strength: float
    """0 if each can be tuned alone, and near 1 for a narrow valley."""
    together: bool
    """Whether, along the valley, one rises as the other does."""


def couplings_of(
    explored: Explored, validation: CrossValidation, slices: Iterable[Slice]
) -> list[Coupling]:
    """The pairs that the model finds coupled and the shots bear out, the strongest first."""
    steps = dict([(cut.column, cut.pair_step) for cut in slices if cut.pair_step][:CANDIDATES])
    if len(validation) < FEWEST_SHOTS:
        return []
    twists = {pair: _twist(explored, pair, steps) for pair in combinations(sorted(steps), 2)}
    ranked = sorted(twists, key=lambda pair: -abs(twists[pair]))
    strong = [pair for pair in ranked[:MOST_TESTED] if abs(twists[pair]) >= WEAKEST]
    p_values = [_p_value(explored.centre, validation, pair) for pair in strong]
    passed = discoveries(p_values + [1.0] * (len(ranked) - len(strong)))
    found = [pair for pair, real in zip(strong, passed, strict=False) if real]
    return [_mapped(explored, pair, steps, twists[pair]) for pair in found[:MOST_SHOWN]]


def _around(explored: Explored, column: int, reach: float, points: int) -> Array:
    ends = explored.centre[column] + np.array([-reach, reach])
    low, high = ends.clip(explored.low[column], explored.high[column])
    return np.asarray(np.linspace(low, high, points))


def _grid(explored: Explored, reaches: dict[int, float], points: int) -> Array:
    """The first column runs fastest."""
    axes = np.meshgrid(*(_around(explored, c, reach, points) for c, reach in reaches.items()))
    return explored.moved({c: axis.ravel() for c, axis in zip(reaches, axes, strict=True)})


def _twist(explored: Explored, pair: tuple[int, int], steps: dict[int, float]) -> float:
    """For a bowl, the correlation of the two in its matrix of curvatures."""
    grid = _grid(explored, {column: steps[column] for column in pair}, 3)
    cost = explored.model.mean(grid).reshape(3, 3)
    mixed = (cost[0, 0] - cost[0, 2] - cost[2, 0] + cost[2, 2]) / 4
    bends = cost[1] @ [1, -2, 1], cost[:, 1] @ [1, -2, 1]
    if min(bends) <= 0:  # then there is no valley to follow
        return 0.0
    return float(np.clip(mixed / np.sqrt(bends[0]) / np.sqrt(bends[1]), -1, 1))


def _p_value(centre: Array, validation: CrossValidation, pair: tuple[int, int]) -> float:
    """Tests whether unseen shots follow the part of the model that is odd in both knobs.

    Each knob's own slope and curvature are fitted beside it, so that neither can pass for it.
    """
    offsets, twist = validation.points[:, pair] - centre[list(pair)], validation.predicted / 4
    for signs in ((1, -1), (-1, 1), (-1, -1)):
        mirrored = validation.points.copy()
        mirrored[:, pair] = centre[list(pair)] + offsets * signs
        twist += np.prod(signs) * validation.predict(mirrored) / 4
    rest = validation.predicted - twist
    features = np.c_[twist, rest - rest.mean(), offsets, offsets**2, np.ones(len(rest))]
    fitted, covariance = regress(features, validation.measured - rest)
    return p_value(fitted[0], np.sqrt(covariance[0, 0]), len(rest) - features.shape[1])


def _mapped(
    explored: Explored, pair: tuple[int, int], steps: dict[int, float], twist: float
) -> Coupling:
    grid = _grid(explored, {column: 3 * steps[column] for column in pair}, _MAP_POINTS)
    usable = explored.allowed(grid) & ~explored.is_bad(grid) & ~explored.may_cross(grid)
    cost = np.where(usable, explored.model.mean(grid), np.nan).reshape(_MAP_POINTS, -1)
    real = explored.space.from_unit(grid)
    x, y = real[:_MAP_POINTS, pair[0]], real[::_MAP_POINTS, pair[1]]
    return Coupling(pair, x, y, cost, abs(twist), twist < 0)
