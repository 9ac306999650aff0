"""One more run as a departure from the template: the posterior of that run's own landscape."""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from ...data import Shots
from ...space import Array
from ..linalg import inverse_cholesky
from .context import present_context
from .posterior import Posterior, Prediction, inliers
from .prior import Conditions
from .template import RECALL, Sites, Template, aligned

_NUDGE = 1e-5  # in lengths, for the gradients that guide a search
_LEAST_CHANGE = 2e-3  # in level
_STRIDE = 0.1  # in lengths, for a gradient that passes over roughness


class Hypothesis(NamedTuple):
    """What may have happened since the last run."""

    step: Array  # the covariance of the departure's step
    novelty: float  # the share by which the shape has changed
    guess: Array  # of the departure
    odds: float  # against it, in nats


class DepartedPosterior(Posterior):
    """Of the level in the new run's own settings and costs. Its times follow the template's."""

    def __init__(
        self, template: Template, shots: Shots, hypothesis: Hypothesis, context: tuple[float, ...]
    ) -> None:
        self._template, self._novelty, self.step = template, hypothesis.novelty, hypothesis.step
        self.now = now = float(shots.time[-1]) + 1
        self._walked = template.walked + hypothesis.step
        # The loss is of second order in the shift, and would otherwise be taken for a gain.
        self._lowered = template.loss(hypothesis.step) ** 2
        known = np.vstack([template.shots.context, shots.context])
        self.present = Conditions(np.array([now]), present_context(context, known)[None])
        self.departure = hypothesis.guess
        for _ in range(RECALL.iterations):
            change = self._learn(shots) - self.departure
            size = max(np.linalg.norm(change[:-2] @ template.prior.hyper.metric), abs(change[-2]))
            if size < 0.01:
                break
            self.departure = self.departure + change / max(size / RECALL.longest, 1)
        else:
            self._learn(shots)
        if not (kept := inliers(self._inverse, self._residual, self._noise)).all():
            self._learn(shots[kept])
        self.evidence: float = self._likelihood - hypothesis.odds - RECALL.outlier * np.sum(~kept)
        self.prior = template.moved(self.departure)

    @property
    def is_flat(self) -> bool:
        """Whether the shots vary less than noise would: the signal is gone, or has other units."""
        least = max(np.sqrt(self._noise.min()) / 2, _LEAST_CHANGE)
        return bool(len(self.levels) >= RECALL.fewest_to_settle and np.ptp(self.levels) < least)

    def _learn(self, shots: Shots) -> Array:
        """Condition on the shots, linearised round the departure. Returns its next estimate."""
        template, warp = self._template, self._template.prior.warp
        moved = aligned(shots, self.departure, template.pivot)
        self.shots, self._sites = shots, template.sites(moved.x, Conditions.of(shots))
        self.levels, noise, _, slope = template.prior.linearised(moved, warp)
        self._noise = noise * (1 + RECALL.noisier * self._novelty)
        mean, self._explained = self._recalled(self._sites)
        covariance = self._kernel(self._sites, self._sites) - self._explained @ self._explained.T
        self._inverse = inverse_cholesky(covariance + np.diag(self._noise))
        self._residual = self.levels - mean
        scores = self._inverse @ self._residual
        self._weights = self._inverse.T @ scores
        jacobian = np.log(slope).sum() - len(shots) * self.departure[-2]
        self._likelihood = float(
            jacobian + np.log(self._inverse.diagonal()).sum() - scores @ scores / 2
        )
        pull = self._sites.slopes @ self._walked - self._explained @ template.explained_departure
        return np.asarray(template.departures[-1] + self._weights @ pull)

    def _recalled(self, sites: Sites) -> tuple[Array, Array]:
        """The mean by the earlier runs alone, and the part of the covariance that they explain."""
        template = self._template
        cross = template.cross(sites)
        mean = template.prior.mean(sites.u)[0] + cross @ template.weights
        return mean - sites.slopes @ self.departure, cross @ template.inverse.T

    def _kernel(self, a: Sites, b: Sites) -> Array:
        prior = self._template.prior
        total = prior.covariance(a.u, b.u, prior.between(a.conditions, b.conditions))
        total += a.slopes @ self._walked @ b.slopes.T + self._lowered
        return np.asarray(total + self._novelty**2 * self._template.reshaping(a.u, b.u))

    def _sites_of(self, at: Prediction) -> Sites:
        u, slopes = np.hsplit(at.u, [len(self.departure) - 2])
        return Sites(u, slopes, self.present)

    def predict(
        self, x: Array, time: Array | float | None = None, context: Array | None = None
    ) -> Prediction:
        """Only the present can be asked for."""
        sites = self._template.sites(x - self.departure[:-2], self.present)
        mean, explained = self._recalled(sites)
        cross = self._kernel(sites, self._sites) - explained @ self._explained.T
        explained = np.hstack([explained, cross @ self._inverse.T])
        variance = self._kernel(sites, sites).diagonal() - (explained**2).sum(axis=1)
        features = np.hstack([sites.u, sites.slopes])
        return Prediction(
            mean + cross @ self._weights, np.maximum(variance, 1e-14), features, explained
        )

    def mean(self, x: Array, time: Array | float | None = None) -> Array:
        return self.predict(x).mean

    def covariance(self, a: Prediction, b: Prediction) -> Array:
        return np.asarray(
            self._kernel(self._sites_of(a), self._sites_of(b)) - a.explained @ b.explained.T
        )

    def fantasize(self, x: Array) -> Posterior:
        if not len(x):
            return self
        after, rows = copy.copy(self), np.zeros(len(x))
        cost = self.prior.warp.cost(self.mean(x))
        context = self.present.context.repeat(len(x), axis=0)
        after._learn(self.shots + Shots(x, cost, rows, rows + self.now, rows, cost, context))
        return after

    def gradient(
        self,
        at: Prediction,
        by_mean: float,
        by_variance: float,
        others: Prediction,
        by_covariance: Array,
    ) -> Array:
        near, steps = self._around(at.u[0, : len(self.departure) - 2], _NUDGE)
        total = by_mean * near.mean + by_variance * near.variance
        return np.asarray(steps @ (total + self.covariance(near, others) @ by_covariance))

    def smooth_gradient(self, x: Array) -> tuple[Array, Array]:
        near, steps = self._around(self.prior.place(x), _STRIDE)
        return steps @ near.mean, steps @ self.covariance(near, near) @ steps.T

    def _around(self, u: Array, stride: float) -> tuple[Prediction, Array]:
        """Points round u, and the matrix that takes their values to a gradient."""
        metric = self.prior.hyper.metric
        x = self.prior.frame.centre + np.linalg.solve(metric.T, u)
        steps = np.diag(stride / np.linalg.norm(metric, axis=1))
        inverse = np.diag(0.5 / steps.diagonal())
        return self.predict(np.vstack([x + steps, x - steps])), np.hstack([inverse, -inverse])
