"""Waveforms as sums of slow and fast modes. It needs only numpy."""

from __future__ import annotations

import numpy as np

from ..space import Array, Space


class WaveformModes:
    """An orthonormal basis of a space: near-cosines along each waveform, other columns as such."""

    def __init__(self, space: Space) -> None:
        dim = space.dim
        self._basis, self._log_orders = np.eye(dim), np.zeros(dim)
        self._spans: list[slice] = []
        # How alike the columns' relevances are: most for knots that are close in time.
        self.kinship, phases = np.eye(dim), np.full(dim, np.nan)
        for item in space.waveforms:
            span, times = space.spans[item.name], np.array(item.knot_times)
            phases[span] = (times - times[0]) / np.ptp(times)
            lags = np.abs(phases[span, None] - phases[span])
            self._basis[span, span] = np.linalg.eigh(-np.exp(-lags / 10))[1]
            self._log_orders[span] = np.log1p(np.arange(item.knots))
            self.kinship[span, span] = 0.3 + np.exp(-1.5 * lags) + 1e-6 * np.eye(item.knots)
            self._spans.append(span)
        # A moment that matters in one waveform tends to matter in the others.
        self.kinship += np.nan_to_num(np.exp(-1.5 * np.abs(phases[:, None] - phases)))

    def weights(self, smoothness: float) -> tuple[Array, Array]:
        """Each mode's weight, with a mean square of 1, and d ln(weight) / d smoothness."""
        weights, slopes = np.exp(-smoothness * self._log_orders), -self._log_orders
        for span in self._spans:
            weights[span] /= np.sqrt(np.mean(weights[span] ** 2))
            slopes[span] -= np.mean(weights[span] ** 2 * slopes[span])
        return weights, slopes

    def smoothing(self, smoothness: float) -> Array:
        """A matrix that takes points to modes; that of order k counts (1 + k)^-smoothness."""
        return np.asarray(self._basis * self.weights(smoothness)[0])
