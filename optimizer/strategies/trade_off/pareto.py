"""Dominance and hypervolume. Costs are minimised, and gains are leads over a reference point."""

from __future__ import annotations

from functools import cache

import numpy as np

from ...space import Array
from .tuning import TRADE_OFF


def non_dominated(costs: Array) -> Array:
    """The rows that no other matches in every column, in order of the first. Twins count once."""
    left, kept = np.lexsort(costs.T[::-1]), []
    while len(left):
        kept.append(left[0])
        left = left[(costs[left] < costs[left[0]]).any(axis=1)]
    return np.array(kept, dtype=int)


def gains(front: Array) -> Array:
    """A front's costs as leads over its own reference point, in units of its extent."""
    extent = np.ptp(front, axis=0)
    return np.asarray(TRADE_OFF.margin + (front.max(axis=0) - front) / np.where(extent, extent, 1))


@cache
def rays(objectives: int) -> Array:
    """Unit vectors, evenly spread over the directions in which every objective gains."""
    if objectives == 2:
        angles = (np.arange(256) + 0.5) * np.pi / 512
        vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    else:
        vectors = np.abs(np.random.default_rng(0).standard_normal((512, objectives)))
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True), dtype=np.float32)


def lengths(leads: Array, directions: Array) -> Array:
    """How far each ray from the reference point runs within what each row of gains dominates.

    A set's hypervolume goes as the mean over rays of its longest, to the power of the objectives.
    """
    leads = leads.astype(np.float32)
    result = leads[..., 0, None] / directions[:, 0]
    for column in range(1, leads.shape[-1]):
        np.minimum(result, leads[..., column, None] / directions[:, column], out=result)
    return np.asarray(result)


def representatives(costs: Array, count: int) -> Array:
    """At most so many rows of the front: its ends, and then each that adds most hypervolume."""
    rows, objectives = non_dominated(costs), costs.shape[1]
    volumes = lengths(gains(costs[rows]), rays(objectives)) ** objectives
    chosen = np.unique(costs[rows].argmin(axis=0)).tolist()
    covered = volumes[chosen].max(axis=0)
    while len(chosen) < count and (added := np.maximum(volumes - covered, 0).sum(axis=1)).any():
        chosen.append(added.argmax())
        covered = np.maximum(covered, volumes[chosen[-1]])
    return np.asarray(rows[np.sort(chosen)])
