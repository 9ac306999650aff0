"""The landscape that earlier runs share, and how each of them departs from it.

A run's cost at x is pivot + e^gain (F(x - shift) - pivot + lift), where F is the template. The
departure (shift, gain, lift) takes a random step between runs. It enters the process linearised
round its estimate, so that it is one more term of the kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...data import Shots
from ...space import Array
from ..distances import squared_distances
from ..linalg import inverse_cholesky
from .prior import Conditions, GPPrior, rational_quadratic

_FURTHEST_PIVOT = 10  # spans from the costs; a zero further off is no scale's zero


@dataclass(frozen=True)
class RecallTuning:
    """Chosen on benchmarks/strategies/mornings.py. docs/earlier-runs.md has the equations."""

    # What is recalled, and for how long
    most_shots: int = 400
    most_runs: int = 16
    run_shots: int = 20  # a run is not thinned below this many,
    run_shots_per_column: int = 2  # and this many for each column
    growth: float = 1.5  # of the number of shots, between fits
    leading_shots: int = 30  # after this many of today's shots they lead alone,
    leading_shots_per_column: int = 6  # and this many for each column
    fewest_to_settle: int = 5  # good shots
    promise: float = 0.15  # the most that is promised unmeasured, in spans of the measured costs
    off_floor: float = 0.3  # runs are thin with fewer settings off the floor, in long runs
    thin_growth: float = 1.1  # of the number of shots, between fits to thin runs and today's

    # A usual night. A loss is a rise in level.
    first_loss: float = 0.2  # before any night is known
    anyhow: float = 0.7  # the weight, in nights, of a step in any direction
    doubt: float = 1.0  # the weight of what is not known of a night's step
    largest: float = 3.0  # the most that one night counts for, in typical losses
    gain: float = 0.3  # the deviation of its logarithm
    lift: float = 0.1  # in spans of the cost

    # The hypotheses: the share by which the shape has changed, and the odds against, in nats
    novelty: float = 0.03
    altered: float = 0.4
    altered_odds: float = 1.0
    jump: float = 0.5  # its loss,
    jump_levels: float = 3.0  # and its gain and lift, in those of a night
    jump_novelty: float = 0.15
    jump_odds: float = 2.0
    other_odds: float = 4.0
    noisier: float = 2.0  # the noise's variance grows by this times the share
    outlier: float = 6.0  # the price of leaving a shot out, in nats
    iterations: int = 4  # of Gauss-Newton
    longest: float = 0.5  # such a step, in lengths or in the logarithm of the gain

    # Claims
    claim: float = 0.02  # the least loss of one, in typical losses
    claim_odds: float = 2.0  # the power of its loss by which one is less probable
    claim_doubt: float = 8.0  # of the template's variance, as a fit is too sure of its optimum
    claim_rows: int = 200

    def long_run(self, columns: int) -> int:
        """The good shots that it takes to show a shape."""
        return self.run_shots + self.run_shots_per_column * columns


RECALL = RecallTuning()


class Sites(NamedTuple):
    """Points of the template, with the slopes of their levels with respect to a departure."""

    u: Array
    slopes: Array
    conditions: Conditions


class Run(NamedTuple):
    """An earlier run, and what is believed of it."""

    shots: Shots  # the good ones
    departure: Array
    step: Array  # the prior covariance of the step that led to it
    claim: Array | None = None  # the next run's start, which is taken to lie near its optimum,
    claim_loss: float = 0.0  # and so much above it in level


def aligned(shots: Shots, departure: Array, pivot: float) -> Shots:
    """The shots as the template would have given them."""
    shift, gain, lift = departure[:-2], np.exp(departure[-2]), departure[-1]
    return replace(
        shots,
        x=shots.x - shift,
        cost=pivot + (shots.cost - pivot) / gain - lift,
        denoised=pivot + (shots.denoised - pivot) / gain - lift,
        deviation=shots.deviation / gain,
    )


def pivot_of(costs: Array) -> float:
    """The cost that a change of gain leaves as it is."""
    far = _FURTHEST_PIVOT * np.ptp(costs)
    return float(np.clip(0, costs.min() - far, costs.max() + far))


class Template:
    """The process conditioned on aligned shots and on claims, with the departures integrated out.

    A claim observes the Newton step from `optimum`, less the run's shift: one row for each column.
    """

    def __init__(
        self,
        prior: GPPrior,
        shots: Shots,
        runs: Sequence[Run],
        optimum: Array,
        pivot: float,
        numeric: Array,
    ) -> None:
        self.prior, self.shots, self.pivot, self._numeric = prior, shots, pivot, numeric
        self._conditions, self._u = Conditions.of(shots), prior.place(shots.x)
        self._bottom, self._curvature = prior.place(optimum), float(prior.mean(prior.bottom)[1])
        level, noise, *_ = prior.linearised(shots, prior.warp)
        residual = level - prior.mean(self._u)[0]
        fading = prior.between(self._conditions, self._conditions)
        covariance = prior.covariance(self._u, self._u, fading) + np.diag(noise)
        inverse = inverse_cholesky(covariance)
        self._shape = inverse.T @ (inverse @ residual)
        slopes = self.sites(shots.x, self._conditions).slopes
        owner = np.searchsorted([run.shots.row[-1] for run in runs], shots.row)
        residual += (slopes * np.array([run.departure for run in runs])[owner]).sum(axis=1)

        dim = len(optimum)
        claims = [
            (k, run.claim, run.claim_loss) for k, run in enumerate(runs) if run.claim is not None
        ]
        claims = claims[-max(RECALL.claim_rows // dim, 1) :]
        self._claims = len(claims)
        self._claim_slopes = np.c_[-prior.hyper.metric.T * numeric, np.zeros((dim, 2))]
        newton = self._newton(self._u)
        self._newton_variance = prior.gradient_variance(self._bottom) / self._curvature**2
        self._to_newton = np.vstack([newton, *[self._newton_variance] * len(claims)])
        cross = np.tile(newton, len(claims))
        own = np.tile(self._newton_variance, (len(claims),) * 2)
        own += np.diag(np.repeat([self._scatter(loss) for *_, loss in claims], dim))
        covariance = np.block([[covariance, cross], [cross.T, own]])
        residual = np.concatenate([residual, *(self._claimed(start) for _, start, _ in claims)])
        self._slopes = np.vstack([slopes, *[self._claim_slopes] * len(claims)])
        self._owner = np.r_[owner, np.repeat([k for k, *_ in claims], dim)]

        self._condition(covariance, residual, np.array([run.step for run in runs]))

    def _condition(self, covariance: Array, residual: Array, steps: Array) -> None:
        """Add the random walk of the departures to the rows' covariance, and solve."""
        slopes, owner, self._steps = self._slopes, self._owner, steps
        walked, self.links = self._steps.cumsum(axis=0), np.empty_like(slopes)
        for k, each in enumerate(walked):
            self.links[owner == k] = slopes[owner == k] @ each
        shared = self.links @ slopes.T  # two rows share the walk up to the earlier of their runs
        self.inverse = inverse_cholesky(
            covariance + np.where(owner[:, None] <= owner, shared, shared.T)
        )
        self.weights = self.inverse.T @ (self.inverse @ residual)
        pulls = [self.weights[owner >= k] @ slopes[owner >= k] for k in range(len(steps))]
        self.departures = np.einsum("kij,kj->ki", self._steps, pulls).cumsum(axis=0)
        self.walked, self.explained_departure = walked[-1], self.inverse @ self.links

    def _newton(self, u: Array) -> Array:
        """The covariance of the levels at u with the optimum's gradient, over the curvature."""
        return np.asarray(self.prior.gradient_covariance(self._bottom, u) / self._curvature)

    def _claimed(self, start: Array) -> Array:
        """What a claim observes, less its prior mean."""
        prior, bottom = self.prior, self._bottom
        bowl = prior.mean(bottom)[1] * (bottom - prior.bottom) / self._curvature
        return np.asarray(bottom - prior.place(start) - bowl)

    def _scatter(self, loss: Array | float) -> Array | float:
        """The variance in each column of u that brings this rise in level."""
        return 2 * loss / (self._curvature * len(self._bottom))

    def claim_loss(self, start: Array, least: float) -> float:
        """How far above the last run's optimum this setting most probably lies."""
        cross = self._to_newton + self.links @ self._claim_slopes.T
        explained = self.inverse @ cross
        covariance = self._claim_slopes @ self.walked @ self._claim_slopes.T
        covariance += self._newton_variance - explained.T @ explained
        variances, axes = np.linalg.eigh(covariance)
        gaps = (self._claimed(start) - self.weights @ cross) @ axes
        losses = least * 3.0 ** np.arange(12)
        total = RECALL.claim_doubt * variances.clip(0) + self._scatter(losses[:, None])
        surprise = (gaps**2 / total + np.log(total)).sum(axis=1) / 2
        return float(losses[np.argmin(surprise + RECALL.claim_odds * np.log(losses))])

    def move_doubts(self) -> Array:
        """The posterior covariance of each step."""
        doubts = []
        for k, step in enumerate(self._steps):
            explained = self.inverse[:, self._owner >= k] @ self._slopes[self._owner >= k] @ step
            doubts.append(step - explained.T @ explained)
        return np.array(doubts)

    def loss(self, step: Array) -> float:
        """The rise in level that a step of this covariance is expected to bring."""
        metric = self.prior.hyper.metric
        return float(self._curvature * np.vdot(step[:-2, :-2] @ metric, metric) / 2)

    def reshaping(self, a: Array, b: Array) -> Array:
        """The covariance of the difference from another shape of the same size."""
        inner = (a - self._bottom) @ (b - self._bottom).T
        smooth = self.prior.variances.smooth * rational_quadratic(squared_distances(a, b))[0]
        return np.asarray((self._curvature * inner) ** 2 / 4 + smooth)

    def moved(self, departure: Array) -> GPPrior:
        """The prior in the settings and costs of a run with this departure."""
        frame, warp, shift = self.prior.frame, self.prior.expected_warp, departure[:-2]
        gain, lift = np.exp(departure[-2]), departure[-1]
        low = self.pivot + gain * (warp.low + lift - self.pivot)
        return replace(
            self.prior,
            frame=replace(frame, centre=frame.centre + shift, anchor=frame.anchor + shift),
            expected_warp=replace(warp, low=low, span=gain * warp.span),
        )

    def sites(self, x: Array, conditions: Conditions) -> Sites:
        prior, u = self.prior, self.prior.place(x)
        level, gradient = prior.smooth_part(u, self._u, self._shape)
        by_lift = prior.warp.slopes(level)[0] / prior.warp.span
        by_gain = by_lift * (prior.warp.cost(level) - self.pivot)
        by_shift = -gradient @ prior.hyper.metric.T * self._numeric
        return Sites(u, np.column_stack([by_shift, by_gain, by_lift]), conditions)

    def cross(self, sites: Sites) -> Array:
        """The covariance of a later run's levels with the rows."""
        fading = self.prior.between(sites.conditions, self._conditions)
        shots = self.prior.covariance(sites.u, self._u, fading)
        claims = np.tile(self._newton(sites.u), self._claims)
        return np.asarray(np.hstack([shots, claims]) + sites.slopes @ self.links.T)
