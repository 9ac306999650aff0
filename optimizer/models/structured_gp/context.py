"""How alike two shots' contexts are. The level and the gradient vary smoothly with each reading."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...space import Array


@dataclass(frozen=True)
class ContextTuning:
    """Chosen on benchmarks/strategies/context.py. docs/earlier-runs.md has the equations."""

    length: float = 2.5  # in deviations of a reading
    gradient: float = 0.03  # the medians of its effects, relative to the smooth kernel's size
    level: float = 0.01
    spread: float = 2.8  # of their logarithms
    tried: float = 1.1  # spreads above the medians, from where a second fit starts
    matters: float = 0.8  # its share in the gradient's variation, from which no basin is finished


CONTEXT = ContextTuning()


@dataclass(frozen=True)
class ContextKernel:
    """A squared exponential in each reading, on that reading's own scale."""

    medians: Array
    deviations: Array

    @classmethod
    def of(cls, context: Array) -> ContextKernel:
        """A few wild readings do not count."""
        medians, deviations = np.zeros(context.shape[1]), np.ones(context.shape[1])
        for column, readings in enumerate(context.T):
            if len(known := readings[~np.isnan(readings)]):
                low, medians[column], high = np.quantile(known, [0.1, 0.5, 0.9], method="nearest")
                tamed = np.clip(known, low, high) - low
                deviations[column] = tamed.std() or np.ptp(known) or 1.0
        return cls(medians, deviations)

    def correlations(self, a: Array, b: Array) -> Array:
        """By reading, row of a, and row of b. An unread value is averaged over the usual ones."""
        scores = [np.clip((each - self.medians) / self.deviations, -99, 99) for each in (a, b)]
        left, right = scores[0].T[:, :, None], scores[1].T[:, None, :]
        squares = CONTEXT.length**2 + np.isnan(left) + np.isnan(right)
        gaps = np.nan_to_num(left) - np.nan_to_num(right)
        correlations = CONTEXT.length / np.sqrt(squares) * np.exp(-(gaps**2) / (2 * squares))
        if a is b:
            correlations[:, range(len(a)), range(len(a))] = 1
        return np.asarray(correlations)


def present_context(given: tuple[float, ...], history: Array) -> Array:
    """The given readings, with the latest known one wherever there is none."""
    rows = np.vstack([history, given]) if given else history
    latest = len(rows) - 1 - np.isnan(rows[::-1]).argmin(axis=0)
    return np.asarray(rows[latest, np.arange(rows.shape[1])])
