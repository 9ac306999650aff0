"""Which shots a trade-off's models hold."""

from __future__ import annotations

import numpy as np

from ...data import Shots
from ...models.distances import squared_distances
from ...models.structured_gp.frame import responsive
from ...space import Array
from .pareto import non_dominated, representatives
from .tuning import TRADE_OFF

_LATEST, _OLDER = 150, 200  # shots
_BLOCK = 100  # shots that grow old at once, as each change of the window needs a new fit


def windowed(tables: list[Shots]) -> list[Shots]:
    """A bounded number of the shots, of which at least one is good."""
    kept = _affordable(tables)
    tables = [shots[kept] for shots in tables]
    kept = _near(tables)
    return [shots[kept] for shots in tables]


def _good_costs(tables: list[Shots]) -> Array:
    return np.column_stack([shots.good().cost for shots in tables])


def _affordable(tables: list[Shots]) -> Array:
    """The latest shots, and those older ones that lie nearest to the older ones' front."""
    count = len(tables[0])
    cut = max(count - _LATEST, 0) // _BLOCK * _BLOCK
    older = [shots[:cut] for shots in tables]
    if older[0].bad.all():
        return np.arange(cut, count)
    leaders = representatives(_good_costs(older), TRADE_OFF.points * len(tables))
    distances = squared_distances(older[0].x, older[0].good().x[leaders]).min(axis=1)
    nearest = np.lexsort([older[0].bad, distances.round(12)])[:_OLDER]
    return np.asarray(np.r_[np.sort(nearest), np.arange(cut, count)])


def _near(tables: list[Shots]) -> Array:
    """All but dominated shots far out on a floor or up a wall, which would hide the detail."""
    shots = tables[0]
    useful = np.isin(shots.row, np.concatenate([responsive(each.good()).row for each in tables]))
    distances = np.linalg.norm(shots.x - np.median(shots.x[useful], axis=0), axis=1)
    typical = np.quantile(distances[useful], 0.6)
    near = shots.bad | (distances <= TRADE_OFF.window * typical) | (typical == 0)
    near[np.flatnonzero(~shots.bad)[non_dominated(_good_costs(tables))]] = True
    return np.asarray(near)
