"""The model of `auto`, fitted once to a finished table of shots."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .data import Shots
from .models.replicates import MAD
from .records import Best
from .space import Array, Setting, Space, UnitCube

FEWEST_SHOTS = 5
_HELD_OUT = 0.2
_CHUNK = 500  # points predicted at once


class Surrogate:
    """Shots are in order, and a NaN cost is a bad shot. At most 1,500 good ones shape the fit."""

    def __init__(
        self,
        space: Space,
        values: Sequence[Setting],
        costs: ArrayLike,
        uncertainties: ArrayLike | None = None,
        seed: int = 0,
    ) -> None:
        from .models.structured_gp.model import FittedGP

        cost = np.asarray(costs, dtype=float)
        stated = np.zeros_like(cost) if uncertainties is None else np.asarray(uncertainties, float)
        if not cost.shape == stated.shape == (len(values),):
            raise ValueError("there must be one cost, and one uncertainty if any, for each setting")
        good = np.flatnonzero(np.isfinite(cost))
        if len(good) < FEWEST_SHOTS:
            raise ValueError(f"a model needs {FEWEST_SHOTS} good shots, and there are {len(good)}")
        x = space.to_unit(np.array([space.vector(setting) for setting in values]))
        cost = np.where(np.isfinite(cost), cost, np.nan)
        rows = np.arange(len(cost))
        shots = Shots(x, cost, np.nan_to_num(stated), time=rows, row=rows, denoised=cost)
        count = min(round(_HELD_OUT * len(good)), _CHUNK)
        hidden = np.sort(np.random.default_rng(seed).choice(good, count, replace=False))
        blind = FittedGP(UnitCube(space), shots[np.delete(shots.row, hidden)], local=False)
        mean, self._blind_deviation = blind.predict(x[hidden], hidden)
        self._held_out = (hidden, mean, blind.inflation * self._blind_deviation)
        self._errors = mean - cost[hidden]
        self._model = FittedGP(blind.cube, shots, blind, refit=True, local=False)

    def predict(self, x: Array, shot: ArrayLike | None = None) -> tuple[Array, Array]:
        """The noise-free cost at rows of the unit cube, and the deviation of that estimate.

        `shot` indexes the table (one number, or one for each row), for drift; None is now.
        """
        x = np.atleast_2d(x)
        times = np.broadcast_to(self._model.posterior.now if shot is None else shot, len(x))
        parts = [
            self._model.predict(x[i : i + _CHUNK], times[i : i + _CHUNK])
            for i in range(0, max(len(x), 1), _CHUNK)
        ]
        mean, deviation = np.hstack(parts)
        return mean, self._model.inflation * deviation

    def mean(self, x: Array, shot: ArrayLike | None = None) -> Array:
        """The cost that `predict` gives, without the work of its deviation."""
        time = None if shot is None else np.asarray(shot)
        return self._model.prior.warp.cost(self._model.posterior.mean(np.atleast_2d(x), time))

    @property
    def noise(self) -> float:
        """One shot's standard deviation, at the median of the measured costs."""
        level = np.median(self._model.posterior.levels, keepdims=True)
        fitted = self._model.in_cost(level, self._model.prior.noise(level))[1][0]
        # With many parameters a fit can pass noise off as shape; shots that it never saw cannot.
        scatter = MAD * np.median(np.abs(self._errors))
        unexplained = max(scatter**2 - np.median(self._blind_deviation) ** 2, 0)
        return float(max(fitted, np.sqrt(unexplained)) if len(self._errors) >= 20 else fitted)

    def bad_probability(self, x: Array) -> Array:
        return self._model.feasibility.probability(np.atleast_2d(x))

    def best(self) -> Best:
        x, cost, uncertainty = self._model.recommend(self._model.optimum)
        return Best(self._model.cube.space.setting_near(x), cost, uncertainty)

    def held_out(self) -> tuple[Array, Array, Array]:
        """Indices of a fifth of the good shots, with `predict` for them by a fit that saw none.

        As in `predict`, the deviation does not include the noise.
        """
        return self._held_out
