"""An anchored ensemble of low-rank quadratics, for knobs of which a few combinations matter most.

One fitted metric cannot say what it does not know of such directions, so a process takes them for
noise and stalls. Each member here is fitted round its own draw from the prior, and their
disagreement is that doubt.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..data import Shots
from ..space import Array
from ..tuning import TUNING
from .linalg import inverse_cholesky
from .structured_gp.model import FittedGP

# Of the curve's bottom, ln height, ln bend and ln(1.3 - exponent)
_MEDIANS, _SPREADS = np.array([-0.15, 0, 0, -0.2]), np.array([0.3, 0.7, 1, 0.8])
_FREEDOM = 4  # of the Student's t noise
_LINE_SEARCH = np.array([0, 0.1, 0.25, 0.5, 1])
_NUDGE = 1e-5


class Members(NamedTuple):
    """A member's level is curve(|rows @ input|²). The first axis runs over the members."""

    rows: Array
    curve: Array

    def residuals(self, inputs: Array) -> Array:
        return np.asarray(inputs @ self.rows.transpose(0, 2, 1))

    def levels(self, residuals: Array) -> tuple[Array, Array]:
        """The levels, and their gradients with respect to the residuals."""
        bottom, (height, bend, lack) = self.curve[:, :1], np.exp(self.curve.T[1:, :, None])
        power, logarithm = 1.3 - lack, np.log1p(bend * (residuals**2).sum(axis=2))
        height = height / np.expm1(power * np.log1p(bend))
        slopes = 2 * height * power * bend * np.exp((power - 1) * logarithm)
        return bottom + height * np.expm1(power * logarithm), slopes[..., None] * residuals

    def towards(self, other: Members, share: Array) -> Members:
        share = np.reshape(share, (-1, 1))
        return Members(
            self.rows + share[..., None] * (other.rows - self.rows),
            self.curve + share * (other.curve - self.curve),
        )


class QuadraticEnsemble:
    """It takes its units from a fitted process, and learns the shots in that one's window."""

    def __init__(self, model: FittedGP, rng: np.random.Generator) -> None:
        shots, dim, count = model.posterior.shots, model.cube.dim, TUNING.quadratics
        relevance = np.log(model.lengths / model.scales)
        self.units = TUNING.offset * model.scales * np.exp((relevance - relevance.mean()) / 2)
        self._origin, self._low = shots.x[0], shots.cost.min()
        self._span = max(shots.cost[0], np.median(shots.cost)) - self._low or model.prior.warp.span
        sizes = np.arange(1.0, min(dim, TUNING.quadratic_rank) + 1) ** -TUNING.quadratic_decay
        self._sizes = TUNING.quadratic_size * sizes[:, None] / np.linalg.norm(sizes)
        self._members = self._anchors = Members(
            self._sizes * rng.normal(0, TUNING.anchor_spread, (count, len(sizes), dim + 1)),
            _MEDIANS + _SPREADS * rng.normal(0, TUNING.anchor_spread, (count, len(_MEDIANS))),
        )
        self._variances = np.full(2, 0.05**2)  # of the noise: constant, and going with the level
        self.learn(model, steps=20)

    def learn(self, model: FittedGP, steps: int = 1) -> None:
        # The process's outliers are kept, as they are the shots that show a stiff direction.
        good = model.shots.good()
        self.shots = good[~np.isin(good.row, model.far)].thinned(TUNING.quadratic_shots)
        for _ in range(steps):
            self._gauss_newton(self.shots)

    def predict(self, x: Array) -> Array:
        """The members' mean cost."""
        levels = self._members.levels(self._members.residuals(self._inputs(x)))[0]
        return np.asarray(self._low + self._span * levels.mean(axis=0))

    @property
    def bottom(self) -> float:
        """The lowest cost that the members think possible."""
        return float(self._low + self._span * self._members.curve[:, 0].mean())

    def noise(self, cost: float) -> float:
        return float(np.sqrt(self._variances @ [self._span**2, (cost - self.bottom) ** 2]))

    def derivatives(self, x: Array) -> tuple[Array, Array]:
        """Each member's gradient and Gauss-Newton Hessian of the level, in `units`."""
        residuals = self._members.residuals(self._inputs(x[None]))
        slopes, rows = self._members.levels(residuals)[1], self._members.rows[..., :-1]
        rows = rows / np.sqrt(len(x))
        steepness = np.linalg.norm(slopes, axis=2) / np.linalg.norm(residuals, axis=2)
        return (slopes @ rows)[:, 0], steepness[..., None] * rows.transpose(0, 2, 1) @ rows

    def _inputs(self, x: Array) -> Array:
        steps = np.clip((x - self._origin) / self.units, -1e3, 1e3)
        return np.column_stack([steps / np.sqrt(x.shape[1]), np.ones(len(x))])

    def _gauss_newton(self, shots: Shots) -> None:
        """One step for each member, solved over the shots, which are fewer than its weights."""
        members, anchors, inputs = self._members, self._anchors, self._inputs(shots.x)
        measured = np.clip((shots.cost - self._low) / self._span, -100, 100)
        residuals = members.residuals(inputs)
        levels, slopes = members.levels(residuals)
        terms = np.array([np.ones(len(shots)), levels.mean(axis=0) - members.curve[:, 0].mean()])
        terms = self._variances[:, None] * terms**2
        variance = terms.sum(axis=0) + (shots.deviation / self._span) ** 2
        weights = (_FREEDOM + 1) / (_FREEDOM * variance + (measured - levels) ** 2)
        nudged = (members._replace(curve=members.curve + _NUDGE * unit) for unit in np.eye(4))
        by_curve = np.dstack([each.levels(residuals)[0] - levels for each in nudged]) / _NUDGE
        misses = measured - levels + (slopes * (residuals - anchors.residuals(inputs))).sum(axis=2)
        misses += np.einsum("mnc,mc->mn", by_curve, members.curve - anchors.curve)

        inner, duals, freedom = inputs @ inputs.T, np.empty_like(levels), np.empty_like(levels)
        pairs = zip(slopes * self._sizes.T, by_curve * _SPREADS, strict=True)
        for member, (rows, curve) in enumerate(pairs):
            kernel = rows @ rows.T * inner + curve @ curve.T + np.diag(1 / weights[member])
            inverse = inverse_cholesky(kernel)
            duals[member] = inverse.T @ (inverse @ misses[member])
            freedom[member] = np.einsum("ij,ij->j", inverse, inverse) / weights[member]
        target = Members(
            anchors.rows + self._sizes**2 * (slopes.transpose(0, 2, 1) * duals[:, None] @ inputs),
            anchors.curve + _SPREADS**2 * np.einsum("mnc,mn->mc", by_curve, duals),
        )

        def errors(of: Members) -> Array:
            return np.asarray(measured - of.levels(of.residuals(inputs))[0])

        def loss(of: Members) -> Array:
            misfit = (_FREEDOM + 1) * np.log1p(errors(of) ** 2 / variance / _FREEDOM).sum(axis=1)
            misfit += (((of.rows - anchors.rows) / self._sizes) ** 2).sum(axis=(1, 2))
            return np.asarray(misfit + (((of.curve - anchors.curve) / _SPREADS) ** 2).sum(axis=1))

        with np.errstate(all="ignore"):  # a full step may overflow, and is then not taken
            losses = [loss(members.towards(target, share)) for share in _LINE_SEARCH]
        self._members = members.towards(target, _LINE_SEARCH[np.nanargmin(losses, axis=0)])
        # MacKay's update: the squared errors over the degrees of freedom that the fit has left.
        shares, squares = terms / variance, np.median(weights * errors(self._members) ** 2, axis=0)
        change = (shares @ squares + 0.5) / (shares @ freedom.mean(axis=0) + 0.5)
        self._variances = np.maximum(self._variances * change.clip(0.3, 3), 1e-8)
