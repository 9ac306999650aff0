"""What is believed about a landscape before any shot: the hyperparameters and their prior.

They are functions of one vector whose prior peaks at zero, so each piece of structure (coupled
knobs, drift, roughness) stays near zero until the shots pay for it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...space import Array, Space
from ...tuning import TUNING, Tuning
from ..waveform_modes import WaveformModes
from .context import CONTEXT
from .frame import Frame

_MOST_COUPLED = 128  # columns; coupling costs their number cubed
_CHOICE_SCALE = 0.35  # two options are far apart in the cube, but need not be in cost


class Scalars(NamedTuple):
    """All are logarithms, except `bend`, `power` and the two smoothnesses."""

    size: float  # of the smooth kernel, in level; the other amplitudes are relative to it
    inverse_length: float  # of the smooth kernel
    curvature: float  # of the bowl
    flattening: float  # of the bowl far from its bottom
    offset: float  # of the bottom from where it was expected, in each column
    skew: float  # the error in the bowl's shape
    roughness: float  # the size of the rough kernel
    rough_length: float  # relative to the smooth kernel's
    cost_noise: float  # constant, in spans of the cost
    signal_noise: float  # growing with the signal
    misfit: float  # growing with the level, so that poor shots need not be fitted well
    bend: float  # of the warp, beyond the one expected
    power: float  # likewise, in units of the expected bend
    gradient_drift: float  # the drift of the bottom's position
    level_drift: float
    smoothness: float  # how much less a waveform's fast modes matter
    offset_smoothness: float  # how much less they need to change


def _table(dim: int, t: Tuning) -> dict[str, tuple[float, float, float, bool]]:
    """Each scalar's median and spread, how sharply shots fix it, and if its tails are heavy."""
    root, ln = math.sqrt(dim), math.log
    return {
        "size": (ln(t.size), t.size_spread, 3, False),
        "inverse_length": (-ln(t.length * root), t.length_spread, 4.5, True),
        "curvature": (ln(t.curvature * root), t.curvature_spread, 1.5, True),
        "flattening": (ln(t.flattening), 1, 0.75, False),
        "offset": (ln(t.offset), t.offset_spread, 1.5, True),
        "skew": (ln(t.skew / math.sqrt(2 * dim)), t.skew_spread, 3, False),
        "roughness": (ln(t.roughness), t.roughness_spread, 1, False),
        "rough_length": (ln(t.rough_length), 0.5, 1, False),
        "cost_noise": (ln(t.cost_noise), t.noise_spread, 1.5, False),
        "signal_noise": (ln(t.signal_noise), t.noise_spread, 1.5, False),
        "misfit": (ln(t.misfit), 1.2, 1, False),
        "bend": (0, t.bend_spread, 1, False),
        "power": (0, t.power_spread, 2, False),
        "gradient_drift": (ln(t.gradient_drift), 1.3, 0.75, False),
        "level_drift": (ln(t.level_drift), 1.5, 0.75, False),
        "smoothness": (t.smoothness, 0.55, 3, False),
        "offset_smoothness": (t.offset_smoothness, 0.3, 1.5, False),
    }


@dataclass(frozen=True)
class Hyperparameters:
    """One decoded vector."""

    logs: Scalars
    axes: Array  # scales the columns and takes waveforms to weighted modes
    mixing: Array
    metric: Array  # axes @ mixing: points @ metric are in lengths of the smooth kernel
    offsets: Array  # the bottom's unknown offset is offsets @ (standard normal numbers)
    tilts: Array  # metric.T @ offsets: u @ tilts are the features of the linear kernel
    context: Array  # for each reading, the variances of the gradient and level that go with it


class Hyperprior:
    """Narrow, as the most probable of so many numbers overfits few shots, but with heavy tails."""

    def __init__(self, space: Space, contexts: int = 0, tuning: Tuning = TUNING) -> None:
        self.dim = dim = space.dim
        table = _table(dim, tuning)
        rows = np.array([table[name] for name in Scalars._fields]).T
        self._median, self._spread, sharpness, heavy = rows
        self._tails = TUNING.tails * np.r_[heavy, np.ones(dim)]
        self.modes = WaveformModes(space)
        self._relevance = tuning.relevance * np.linalg.cholesky(self.modes.kinship)
        self._scales = np.where([column.choice for column in space.columns], _CHOICE_SCALE, 1)
        self._coupling = TUNING.coupling / math.sqrt(dim) * (dim <= _MOST_COUPLED)
        self._mixing = slice(len(self._tails), len(self._tails) + dim * dim * bool(self._coupling))
        self._context = slice(self._mixing.stop, None)
        self.size = self._mixing.stop + 2 * contexts
        self.step_sizes = np.ones(self.size)
        self.step_sizes[: len(table)] = 1 / np.maximum(self._spread * sharpness, 1)
        self.step_sizes[self._context] = 1 / CONTEXT.spread

    def decode(self, vector: Array, frame: Frame) -> Hyperparameters:
        count, dim, head = len(self._median), self.dim, vector[: len(self._tails)]
        head = head + self._tails * head**3
        logs = Scalars(*(self._median + self._spread * head[:count]).tolist())
        relevance = self._relevance @ head[count:]
        scales = self._scales * np.exp(frame.zoom + logs.inverse_length + relevance)
        axes = scales[:, None] * self.modes.smoothing(logs.smoothness)
        mixing = np.eye(dim)
        if self._coupling:
            mixing += vector[self._mixing].reshape(dim, dim) * self._coupling
        metric = axes @ mixing
        # A knob with a shorter length is also nearer to its optimum.
        shorter = relevance + logs.inverse_length - self._median[1]
        sizes = np.exp(
            logs.size + logs.curvature + logs.offset - frame.zoom - TUNING.offset_follows * shorter
        )
        offsets = [
            self.modes.smoothing(logs.offset_smoothness),
            TUNING.inward * frame.inward,
        ]
        spread = np.column_stack(offsets) * (sizes / self._scales)[:, None]
        effects = np.exp(logs.size + CONTEXT.spread * vector[self._context]).reshape(-1, 2)
        context = (effects * [CONTEXT.gradient, CONTEXT.level]) ** 2
        return Hyperparameters(logs, axes, mixing, metric, spread, metric.T @ spread, context)

    def with_more_drift(self, vector: Array) -> list[Array]:
        """Starts to try: slight drift has no gradient, so a fit would never find large drift."""
        rows = [Scalars._fields.index(name) for name in ("gradient_drift", "level_drift")]
        return [
            np.where(np.arange(self.size) == row, np.maximum(vector, 0) + 1.5, vector)
            for row in rows
            if vector[row] < 0.8
        ]

    def with_all_context(self, vector: Array) -> Array | None:
        """A start at which every reading matters; None if each does already."""
        raised = vector.copy()
        raised[self._context] = np.maximum(vector[self._context], CONTEXT.tried)
        return raised if (raised - vector > 0.5).any() else None

    def with_values(self, vector: Array, **logs: float) -> Array:
        """The vector with other values for some scalars, which must have light tails."""
        vector = vector.copy()
        for name, value in logs.items():
            row = Scalars._fields.index(name)
            vector[row] = np.clip((value - self._median[row]) / self._spread[row], -2, 4)
        return vector

    def penalty(self, vector: Array) -> tuple[float, Array]:
        """Minus the log prior, and its gradient."""
        first = len(self._tails)
        value, gradient = vector[:first] @ vector[:first] / 2, vector.copy()
        value += vector[self._context] @ vector[self._context] / 2
        if self._coupling:
            # A matrix t distribution: a few strong couplings cost less than many weak ones.
            mixing = vector[self._mixing].reshape(self.dim, self.dim)
            freedom = TUNING.coupling_freedom * self.dim
            spread = np.eye(self.dim) + mixing @ mixing.T / freedom
            value += freedom / 2 * np.linalg.slogdet(spread)[1]
            gradient[self._mixing] = np.linalg.solve(spread, mixing).ravel()
        return float(value), gradient

    def gradient(
        self,
        vector: Array,
        at: Hyperparameters,
        by_scalar: dict[str, float],
        by_metric: Array,
        by_offsets: Array,
        by_context: Array,
    ) -> Array:
        """Carry slopes with respect to the hyperparameters back to the vector."""
        by_axes, by_offsets = (by_metric @ at.mixing.T) * at.axes, by_offsets * at.offsets
        by_column = by_axes.sum(axis=1) - TUNING.offset_follows * by_offsets.sum(axis=1)
        by_scalar = by_scalar | {
            "inverse_length": by_column.sum(),
            "smoothness": by_axes.sum(axis=0) @ self.modes.weights(at.logs.smoothness)[1],
            "offset_smoothness": by_offsets.sum(axis=0)[: self.dim]
            @ self.modes.weights(at.logs.offset_smoothness)[1],
        }
        by_logs = self._spread * [by_scalar[name] for name in Scalars._fields]
        head = np.concatenate([by_logs, by_column @ self._relevance])
        head *= 1 + 3 * self._tails * vector[: len(head)] ** 2
        by_mixing = (at.axes.T @ by_metric).ravel() * self._coupling if self._coupling else head[:0]
        return np.concatenate([head, by_mixing, CONTEXT.spread * by_context.ravel()])
