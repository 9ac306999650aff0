"""Which earlier runs a search recalls, and which of their shots."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ...data import History, Shots, repeats
from ...models.structured_gp.template import RECALL
from ...space import Array, UnitCube
from .first_hit import since_first_hit
from .lone_peak import without_far_floor

_FEWEST = 3  # good shots


def recalled_runs(earlier: Iterable[History], cube: UnitCube) -> list[tuple[Shots, Array | None]]:
    """The latest runs, thinned until one model can hold them, each with the next run's start.

    That start is None if it is the run's own again, or if the space has choices.
    """
    runs: list[tuple[Shots, Array | None]] = []
    share = RECALL.long_run(cube.dim)
    room, following, has_long_run = RECALL.most_shots, cube.start, False
    for history in reversed(list(earlier)):
        start, shots = history.shots.x[:1], without_far_floor(since_first_hit(history.shots)[0])
        claim = following if cube.numeric.all() and not len(repeats(start, following)) else None
        following, count = start[0], len(shots.good())
        fits = not runs or (room >= min(count, share) and len(runs) < RECALL.most_runs)
        if has_long_run and not fits:
            break
        # Short re-tunes show the moves but not the shape, so one long run is always among them.
        if count >= _FEWEST and (fits or count >= share):
            runs.insert(0, (shots, claim))
            room, has_long_run = room - min(count, share), has_long_run or count >= share
    sizes = np.arange(1, RECALL.most_shots + 1)
    totals = np.minimum(sizes[:, None], [len(shots) for shots, _ in runs]).sum(axis=1)
    size = sizes[totals <= RECALL.most_shots][-1]
    thinned = [(shots.thinned(size), claim) for shots, claim in runs]
    return [run for run in thinned if len(run[0].good()) >= _FEWEST]
