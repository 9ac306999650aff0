"""The shot at which a run that began with no signal first found one."""

from __future__ import annotations

import numpy as np

from ...data import Shots, repeats
from ...models.replicates import Replicates
from ...tuning import TUNING

_FEWEST = 4  # shots that make a floor


def since_first_hit(shots: Shots) -> tuple[Shots, bool]:
    """The shots without the floor before the first hit, and whether there was such a hit.

    A floor would teach a model that all is noise. Bad shots stay, as they mark where not to go.
    """
    good = shots.good()
    if len(good) <= _FEWEST:
        return shots, False
    cost, count = good.cost - good.cost[0], np.arange(1, len(good) + 1)
    mean = np.cumsum(cost) / count
    deviation = np.sqrt(
        np.maximum(np.cumsum(cost**2) - count * mean**2, 0) / np.maximum(count - 1, 1)
    )
    leads = mean[:-1] - cost[1:] > TUNING.first_hit * deviation[:-1] * (1 + 1 / count[:-1])
    for k in 1 + np.flatnonzero(leads & (count[:-1] >= _FEWEST)):
        again = cost[repeats(good.x, good.x[k])]
        lead = mean[k - 1] - np.mean(np.sort(again)[1:] if len(again) > 1 else again)
        if lead <= max(1.5 * deviation[k - 1], (mean[k - 1] - cost[k]) / 4):
            continue  # a repeat denied it
        floor = Replicates(good[:k])
        if not floor.are_flat or floor.rise_outwards:
            break
        return shots[shots.bad | (shots.row >= good.row[k])], True
    return shots, False
