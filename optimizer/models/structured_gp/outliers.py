"""Costs so extreme that they would wreck a fit before the fit could call them outliers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...data import Shots, repeats
from ...space import Array

_FEWEST = 10
_LONE = 4  # a record's lead, in gaps from the runner-up to the median
_CAP = 30  # above the upper quartile, in gaps from there to the record


def screened(good: Shots, wary: bool) -> tuple[Shots, Shots]:
    """The shots to fit, and records that are too good to believe until repeated.

    Such a record is left out if a repeat denies it or, when `wary`, until one confirms it. Wildly
    poor costs, such as a penalty of 1e9, are capped.
    """
    order = np.argsort(good.cost)
    median, suspects = good.cost[order[len(order) // 2]], 0
    for rank in range(min(len(good) // _FEWEST, 20)):
        cost, runner_up = good.cost[order[rank : rank + 2]]
        if runner_up - cost > _LONE * (median - runner_up):
            suspects = rank + 1
    kept, doubted = np.ones(len(good), dtype=bool), []
    for row in order[:suspects]:
        twins = good.cost[repeats(good.x, good.x[row])]
        if len(twins) > 1:
            kept[row] = np.sort(twins)[1] < (good.cost[row] + median) / 2
        elif wary:
            kept[row] = False
            doubted.append(row)
    unconfirmed = good[np.array(doubted, dtype=int)]
    good = good if kept.all() else good[kept]
    capped = np.minimum(good.cost, _ceiling(good.cost, _CAP))
    return replace(good, cost=capped, denoised=capped), unconfirmed


def tame(shots: Shots) -> Shots:
    """Those well below the cap. A fit would take the others for a huge noise."""
    return shots[shots.cost <= _ceiling(shots.cost, _CAP / 1.5)]


def _ceiling(costs: Array, gaps: float) -> float:
    low, upper = np.quantile(costs, [0, 0.75], method="lower")
    return float(upper + gaps * (upper - low)) if len(costs) >= 4 and upper > low else np.inf
