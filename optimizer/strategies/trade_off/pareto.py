"""Dominance and hypervolume, for rows of costs that are all minimised."""

from __future__ import annotations

from functools import cache

import numpy as np

from ...space import Array

MARGIN = 0.1  # of the front's extent, by which the reference point lies beyond its worst ends


def non_dominated(costs: Array) -> Array:
    """The rows that no other matches in every column, in order of the first. Twins count once."""
    left, kept = np.lexsort(costs.T[::-1]), []
    while len(left):
        kept.append(left[0])
        left = left[(costs[left] < costs[left[0]]).any(axis=1)]
    return np.array(kept, dtype=int)


@cache
def rays(objectives: int) -> Array:
    """Unit vectors, evenly spread over the directions in which every objective gains."""
    if objectives == 2:
        angles = (np.arange(256) + 0.5) * np.pi / 512
        return np.column_stack([np.cos(angles), np.sin(angles)])
    vectors = np.abs(np.random.default_rng(0).standard_normal((256 * objectives, objectives)))
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def lengths(gains: Array, directions: Array) -> Array:
    """How far each ray from the reference point runs within what each row of gains dominates."""
    result = gains[..., 0, None] / directions[:, 0]
    for column in range(1, gains.shape[-1]):
        np.minimum(result, gains[..., column, None] / directions[:, column], out=result)
    return np.asarray(result)


def volumes(gains: Array) -> Array:
    """Along each ray. A set's hypervolume goes as the mean over rays of its rows' largest."""
    count = gains.shape[-1]
    return np.asarray(np.maximum(lengths(gains, rays(count)), 0) ** count)


def representatives(gains: Array, count: int) -> Array:
    """At most so many rows: the best in each column, then each that adds most hypervolume."""
    volume, chosen = volumes(gains), np.unique(gains.argmax(axis=0)).tolist()
    covered = volume[chosen].max(axis=0)
    while len(chosen) < count and (added := np.maximum(volume - covered, 0).sum(axis=1)).any():
        chosen.append(added.argmax())
        covered = np.maximum(covered, volume[chosen[-1]])
    return np.sort(chosen)
