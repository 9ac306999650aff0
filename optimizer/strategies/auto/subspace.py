"""With many knobs, the first shots keep to a few random directions, and more are added in turn.

A few combinations of the knobs usually matter most. Any handful of directions can set those right,
and its curvatures take far fewer shots to learn than the whole space's.
"""

from __future__ import annotations

import numpy as np

from ...space import Array, UnitCube
from ...tuning import TUNING


def open_directions(cube: UnitCube, shots: int, seed: int) -> Array | None:
    """Orthonormal columns that span where a step may go after so many shots; None is anywhere.

    Waveforms need none of this, as their slow modes come first anyway.
    """
    moving = cube.free & cube.continuous
    count = int(TUNING.first_directions + (shots / TUNING.direction_shots) ** 2)
    if cube.space.waveforms or moving.sum() < TUNING.subspace_from or count >= moving.sum():
        return None
    directions = np.random.default_rng(seed).standard_normal((count, cube.dim))
    if (inward := (0.5 - cube.start) * moving).any():
        directions[0] = inward
    discrete = np.eye(cube.dim)[:, cube.free & cube.numeric & ~moving]
    return np.hstack([np.linalg.qr((directions * moving).T)[0], discrete])
