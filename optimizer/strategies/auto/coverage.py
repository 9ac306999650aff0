"""Space-filling shots, for when there is no signal to follow."""

from __future__ import annotations

import numpy as np

from ...models.distances import squared_distances
from ...space import Array, Box, UnitCube
from ...tuning import TUNING

_TARGETS = 256
_MARGIN = 0.08  # of the box on each side, where an optimum is not looked for


def covering_shot(
    cube: UnitCube,
    box: Box,
    tried: Array,
    rng: np.random.Generator,
    bases: Array | None = None,
) -> Array:
    """The point that is near the most places which no shot has been near.

    The places lie round the first shot, a few times as far out as the shots do, and in the end
    fill the box. With `bases`, the point is a short step from one of those.
    """
    low, high = box
    margin = (high - low) * _MARGIN * cube.continuous
    places = cube.sample(rng, _TARGETS, (low + margin, high - margin))
    origin, columns = np.clip(tried[0], low, high), max(cube.free.sum(), 1)
    explored = np.sqrt(np.max(((tried - origin) ** 2) @ cube.numeric) / columns)
    share = np.clip(TUNING.search_growth * explored / 0.3, 1e-4, 1)
    if share == 1 and len(tried) % 5 == 0:  # in wide bounds, a narrow peak may be close by
        share = 10 ** rng.uniform(-2, -0.5)
    places = np.where(cube.continuous, origin + share * (places - origin), places)
    points = places
    if bases is not None:
        nearest = bases[squared_distances(places, bases).argmin(axis=1)]
        reach = np.minimum(cube.max_step, np.maximum(TUNING.creep, cube.spacing))
        reach = np.where(cube.numeric, reach, 1)
        points = np.clip(places, nearest - reach, nearest + reach)
    points = cube.feasible(points)
    apart = squared_distances(places, tried)
    width = 0.5 * np.median(apart.min(axis=1)) + 1e-300
    unseen = np.prod(1 - np.exp(-apart / width), axis=1)
    return np.asarray(
        points[(np.exp(-squared_distances(points, places) / width) @ unseen).argmax()]
    )
