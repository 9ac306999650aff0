"""The minimum of a convex quadratic within a cube's bounds and constraints."""

from __future__ import annotations

import numpy as np
from scipy.optimize import nnls

from ...space import Array, UnitCube


def constrained_minimum(
    cube: UnitCube, knobs: Array, hessian: Array, peak: Array, start: Array, free: Array
) -> tuple[Array, Array]:
    """The best point that differs from a feasible start only in the free ones of the knobs.

    Also each active constraint's share of the gradient there, as rows.
    """
    point, columns, walls = start.copy(), knobs[free], np.zeros((0, len(knobs)))
    if not len(columns):
        return point, walls
    root = np.linalg.inv(np.linalg.cholesky(hessian[np.ix_(free, free)]))
    point[columns] += root.T @ root @ (hessian @ (peak - start[knobs]))[free]
    normals, room = _inequalities(cube, start, columns)
    excess = normals @ (point - start)[columns] - room
    if (excess <= 0).all():
        return point, walls
    # Least distance programming (Lawson and Hanson), in units where the Hessian is the identity.
    rows = normals @ root.T
    lengths = np.maximum(np.linalg.norm(rows, axis=1), 1e-300)
    size = np.max(excess / lengths)
    system = np.vstack([rows.T / lengths, np.maximum(excess / lengths / size, -1e6)])
    weights, residual = nnls(system, np.eye(len(system))[-1], maxiter=30 * len(rows))
    if residual < 1e-7:  # rounding has left no room at all
        return start.copy(), walls
    shares = (weights * size / residual**2 / lengths)[:, None] * normals
    point[columns] -= root.T @ root @ shares.sum(axis=0)
    walls = np.zeros((np.count_nonzero(weights), len(knobs)))
    walls[:, free] = shares[weights > 0]
    return point, walls


def _inequalities(cube: UnitCube, start: Array, columns: Array) -> tuple[Array, Array]:
    """Normals and room, for steps from the start. A logarithmic column is linearised there."""
    unit, space, region = np.eye(len(columns)), cube.space, cube.region
    normals, room = [unit, -unit], [(cube.high - start)[columns], (start - cube.low)[columns]]
    if cube.constrained:
        normals.append((region.rows * space.rates(start))[:, columns])
        room.append(region.limits - region.rows @ space.from_unit(start))
    return np.vstack(normals), np.maximum(np.concatenate(room), 0)
