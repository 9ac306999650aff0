"""What is believed about a landscape before any shot: the bowl model's settings and their prior.

The settings are functions of one vector whose prior peaks at zero, so each piece of
structure (coupled knobs, drift, a warp) stays near zero until the shots pay for it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..parameters import Array, Waveform
from ..space import Space

_RELEVANCE = 0.4  # the spread of ln(stiffness) between columns
_COUPLING = 0.22  # how much each column is mixed with all the others
_STEP_SMOOTHNESS = 1.4  # a waveform's mode of order k counts (1 + k) to the minus this
_INWARD = 4.5  # the doubt along the way to the middle of the box, in offsets
_MOST_COUPLED = 128  # columns; coupling costs their number cubed
_CHOICE_STIFFNESS = 0.35  # two options are far apart in the cube, but need not be in cost


class Scalars(NamedTuple):
    """All are logarithms, except `bend` and the two smoothnesses."""

    size: float  # of the ripples, in height; the other amplitudes are relative to it
    stiffness: float  # one over the length of the ripples
    curvature: float  # of the bowl
    flattening: float  # of the bowl far from its bottom
    offset: float  # of the bottom from where it was expected, in each column
    skew: float  # the error in the bowl's shape
    cost_noise: float  # in spans of the cost
    height_noise: float  # after the warp, so it grows or shrinks with the signal
    bend: float  # beyond the one expected
    wander: float  # the drift of the bottom's position
    sway: float  # the drift of the whole level
    smoothness: float  # how much less a waveform's fast modes matter
    offset_smoothness: float  # how much less they need to change


@dataclass(frozen=True)
class Settings:
    logs: Scalars
    axes: Array  # scales the columns and takes waveforms to weighted modes
    mixing: Array
    metric: Array  # axes @ mixing: points @ metric are in ripple lengths
    tilts: Array  # u @ tilts are the features of the bowl's unknown offset
    offsets: Array  # tilts = metric.T @ offsets


class Prior:
    """The spreads are narrow, because the most probable of so many settings overfits few shots."""

    def __init__(self, space: Space, first: Array) -> None:
        self.dim = dim = space.dim
        root, ln = math.sqrt(dim), math.log
        # The median, the spread, and roughly how sharply shots pin each down.
        table = {
            "size": (ln(0.3), 1.7, 3),
            "stiffness": (-ln(0.14 * root), 0.4, 4.5),
            "curvature": (ln(1.5 * root), 0.27, 1.5),
            "flattening": (ln(0.06), 1, 0.75),
            "offset": (ln(0.11), 0.45, 1.5),
            "skew": (ln(0.7 / math.sqrt(2 * dim)), 0.2, 3),
            "cost_noise": (ln(0.015), 1.35, 1.5),
            "height_noise": (ln(0.025), 1.35, 1.5),
            "bend": (0, 0.95, 1),
            "wander": (ln(0.35), 1.3, 0.75),
            "sway": (ln(0.04), 1.5, 0.75),
            "smoothness": (0.8, 0.55, 3),
            "offset_smoothness": (1.3, 0.3, 1.5),
        }
        self._median, self._spread, sharpness = np.array([table[f] for f in Scalars._fields]).T
        self._modes, self._log_orders = np.eye(dim), np.zeros(dim)
        self._waveforms: list[slice] = []
        kinship, phases = np.eye(dim), np.full(dim, np.nan)
        for item in space.parameters:
            if isinstance(item, Waveform):
                span, times = space.spans[item.name], np.array(item.knot_times)
                phases[span] = (times - times[0]) / np.ptp(times)
                lags = np.abs(phases[span, None] - phases[span])
                # Close to cosines of rising order, for any spacing of the knots.
                self._modes[span, span] = np.linalg.eigh(-np.exp(-lags / 10))[1]
                self._log_orders[span] = np.log1p(np.arange(item.knots))
                kinship[span, span] = 0.3 + np.exp(-1.5 * lags) + 1e-6 * np.eye(item.knots)
                self._waveforms.append(span)
        # A moment that matters in one waveform tends to matter in the others.
        kinship += np.nan_to_num(np.exp(-1.5 * np.abs(phases[:, None] - phases)))
        self._relevance = _RELEVANCE * np.linalg.cholesky(kinship)
        choices = np.array([bool(column.choice) for column in space.columns])
        self._scales = np.where(choices, _CHOICE_STIFFNESS, 1)
        # Bounds are usually put round the optimum, so this direction is worth knowing early.
        self.inward: Array = np.where(choices, 0, 0.5 - first)
        self._coupled = dim <= _MOST_COUPLED
        self.size = len(table) + dim + dim * dim * self._coupled
        self.step_sizes = np.ones(self.size)
        self.step_sizes[: len(table)] = 1 / np.maximum(self._spread * sharpness, 1)

    def _weights(self, smoothness: float) -> tuple[Array, Array]:
        """Each mode's weight, with a mean square of 1, and d ln(weight) / d smoothness."""
        weights, slopes = np.exp(-smoothness * self._log_orders), -self._log_orders
        for span in self._waveforms:
            weights[span] /= np.sqrt(np.mean(weights[span] ** 2))
            slopes[span] -= np.mean(weights[span] ** 2 * slopes[span])
        return weights, slopes

    def settings(self, vector: Array) -> Settings:
        count, dim = len(self._median), self.dim
        logs = Scalars(*(self._median + self._spread * vector[:count]).tolist())
        stiffness = np.exp(logs.stiffness + self._relevance @ vector[count : count + dim])
        axes = (self._scales * stiffness)[:, None] * self.smoothing(logs.smoothness)
        mixing = np.eye(dim)
        if self._coupled:
            mixing += vector[count + dim :].reshape(dim, dim) * (_COUPLING / math.sqrt(dim))
        metric = axes @ mixing
        offsets = self.smoothing(logs.offset_smoothness) / self._scales[:, None]
        offsets = np.column_stack([offsets, _INWARD * self.inward])
        offsets *= math.exp(logs.size + logs.curvature + logs.offset)
        return Settings(logs, axes, mixing, metric, metric.T @ offsets, offsets)

    def with_more_drift(self, vector: Array) -> list[Array]:
        """Starts to try: slight drift has no gradient, so a fit would never find large drift."""
        rows = [Scalars._fields.index(name) for name in ("wander", "sway")]
        return [
            np.where(np.arange(self.size) == row, np.maximum(vector, 0) + 1.5, vector)
            for row in rows
            if vector[row] < 0.8
        ]

    def penalty(self, vector: Array) -> tuple[float, Array]:
        """Minus the log prior, and its gradient."""
        first = len(self._median) + self.dim
        value, gradient = vector[:first] @ vector[:first] / 2, vector.copy()
        if self._coupled:
            # A matrix t distribution: a few strong couplings cost less than many weak ones.
            mixing, freedom = vector[first:].reshape(self.dim, self.dim), self.dim
            spread = np.eye(self.dim) + mixing @ mixing.T / freedom
            value += freedom / 2 * np.linalg.slogdet(spread)[1]
            gradient[first:] = np.linalg.solve(spread, mixing).ravel()
        return float(value), gradient

    def gradient(
        self, settings: Settings, by_scalar: dict[str, float], by_metric: Array, by_tilt: Array
    ) -> Array:
        """Carry slopes with respect to the settings (and ln of each tilt) back to the vector."""
        logs = settings.logs
        by_axes = (by_metric @ settings.mixing.T) * settings.axes
        by_scalar = by_scalar | {
            "stiffness": by_axes.sum(),
            "smoothness": by_axes.sum(axis=0) @ self._weights(logs.smoothness)[1],
            "offset_smoothness": by_tilt[:-1] @ self._weights(logs.offset_smoothness)[1],
        }
        parts = [
            self._spread * [by_scalar[name] for name in Scalars._fields],
            by_axes.sum(axis=1) @ self._relevance,
        ]
        if self._coupled:
            parts.append((settings.axes.T @ by_metric).ravel() * (_COUPLING / math.sqrt(self.dim)))
        return np.concatenate(parts)

    def smoothing(self, smoothness: float) -> Array:
        """A matrix that takes points to modes, with each waveform's fast modes weighted down."""
        return np.asarray(self._modes * self._weights(smoothness)[0])

    def smooth_step(self, rng: np.random.Generator) -> Array:
        """A random direction with entries of order one, smooth along each waveform."""
        step = self.smoothing(_STEP_SMOOTHNESS) @ rng.standard_normal(self.dim)
        return np.asarray(step / np.sqrt(np.mean(step**2)))
