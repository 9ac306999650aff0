"""A quadratic whose minimum drifts, as a bank of Kalman filters (interacting multiple models).

The state is the level and its slope in time, the gradient and its slope in time, and the
curvatures, all at a reference point. A cost is linear in these, so each filter is exact.
"""

from __future__ import annotations

import numpy as np

from ...space import Array

# Each filter's random walk of the minimum, or of its velocity: a variance a period and a knob,
# in units where the cost is noise * distance**2 / 2.
_WALK = np.array([1e-7, 2e-4, 2e-3, 1.2e-2, 7e-2, 0.5, 0, 0, 0, 0, 0])
_SWERVE = np.array([0, 0, 0, 0, 0, 0, 1e-8, 4e-7, 1e-5, 2e-4, 4e-3])
_SWITCH = 6e-4  # the chance a shot that the kind of drift is drawn anew
_PACE = np.log(_WALK ** (2 / 3) + 1.5 * _SWERVE ** (2 / 5))  # of the loss that each drift causes
_NEXT = np.exp(-np.abs(_PACE[:, None] - _PACE))  # the new kind is likely to be of a like pace
_NEXT /= _NEXT.sum(axis=0)
_MIX_EVERY = 4  # shots
_FURTHEST = 30.0  # periods over which a trend is carried on
_MOST_COUPLED = 24  # coordinates; the work grows as their fourth power
COUPLING = 0.35  # the prior deviation of a cross curvature, over its two diagonal ones
LEVEL, TREND = 0, 1


class DriftingQuadratic:
    """The cost near a reference point. Its coordinates are the knobs, and then the context."""

    def __init__(self, knobs: int, reference: Array) -> None:
        self.knobs, self.reference, size = knobs, reference, len(reference)
        first, second = np.triu_indices(size, 1)
        kept = (second >= knobs) | (knobs <= _MOST_COUPLED)
        self.rows = np.r_[np.arange(size), first[kept]]
        self.columns = np.r_[np.arange(size), second[kept]]
        self._halves = np.where(self.rows == self.columns, 0.5, 1.0)
        self.gradient, self.rate = slice(2, 2 + size), slice(2 + size, 2 + 2 * size)
        self.curvatures = slice(2 + 2 * size, None)
        self.diagonal = np.arange(2 + 2 * size, 2 + 3 * size)
        count = 2 + 2 * size + len(self.rows)
        self._means = np.zeros((len(_WALK), count))
        self._covariances = np.zeros((len(_WALK), count, count))
        self.weights = np.full(len(_WALK), 1 / len(_WALK))
        self.scales = np.zeros(size)  # the curvatures that the prior assumes; 0 until it has one
        self.mean, self.covariance = self._means[0], self._covariances[0]
        self._updates = 0

    def products(self, offsets: Array) -> Array:
        """What each curvature is multiplied by, at offsets from the reference."""
        return np.asarray(offsets[..., self.rows] * offsets[..., self.columns] * self._halves)

    def features(self, offsets: Array) -> Array:
        """The cost at these offsets is their features times the state."""
        features = np.zeros((*offsets.shape[:-1], len(self.mean)))
        features[..., LEVEL], features[..., self.gradient] = 1, offsets
        features[..., self.curvatures] = self.products(offsets)
        return features

    def slopes(self, offset: Array) -> Array:
        """The gradient at this offset is these rows times the state."""
        slopes = np.zeros((len(offset), len(self.mean)))
        pairs = self.curvatures.start + np.arange(len(self.rows))
        slopes[:, self.gradient] = np.eye(len(offset))
        slopes[self.rows, pairs], slopes[self.columns, pairs] = (
            offset[self.columns],
            offset[self.rows],
        )
        return slopes

    def hessian(self) -> Array:
        hessian = np.zeros((len(self.reference),) * 2)
        hessian[self.rows, self.columns] = self.mean[self.curvatures]
        hessian[self.columns, self.rows] = self.mean[self.curvatures]
        return hessian

    def widen(self, where: Array | int, variances: Array | float) -> None:
        """Add independent doubt about some entries of the state."""
        self._covariances[:, where, where] += variances

    def blur(self, curvatures: Array, share: float) -> None:
        """Add doubt about the shape: a variance, as a share of these curvatures' products."""
        # Doubt that fed on doubt would grow without end where no shot settles it.
        curvatures = np.minimum(curvatures, np.abs(self.weights @ self._means[:, self.diagonal]))
        shares = np.where(self.rows == self.columns, share, 0.2 * share)
        where = self.curvatures.start + np.arange(len(shares))
        self.widen(where, shares * curvatures[self.rows] * curvatures[self.columns])

    def inflate(self, factor: float) -> None:
        """All that was learnt is less sure, since the noise was larger than it seemed."""
        self._covariances *= factor

    @property
    def hurried(self) -> float:
        """The weight of the quickest filters of each kind."""
        return float(self.weights[(_WALK > 0.05) | (_SWERVE > 1e-3)].sum())

    def bend(self, change: Array) -> None:
        """Add doubt about whether the curvatures differ by this much."""
        self._covariances[:, self.curvatures, self.curvatures] += np.outer(change, change)

    def assume(self, means: Array, covariance: Array) -> None:
        """Take the knobs' curvatures from elsewhere, before any shot."""
        where = self.curvatures.start + np.flatnonzero(self.columns < self.knobs)
        self._means[:, where] = means
        self._covariances[:, where[:, None], where] = covariance
        self.blur(self.scales, 0.02)

    def restart(self, reference: Array, level: float, variance: float) -> None:
        """Forget all but the curvatures."""
        self.reference, rest = reference, slice(self.curvatures.start)
        self._means[:, rest] = self._covariances[:, rest] = self._covariances[:, :, rest] = 0
        self._means[:, LEVEL] = level
        self.widen(LEVEL, variance)

    def displace(self, pull: Array, covariance: Array) -> None:
        """Add doubt about where the minimum is. `pull` is the Hessian's columns for the knobs."""
        self._covariances[:, self.gradient, self.gradient] += pull @ covariance @ pull.T

    def introduce(self, which: Array, curvatures: Array, loss: float) -> None:
        """Give coordinates their prior: rough curvatures, and a likely loss."""
        self._means[:, self.diagonal[which]] = curvatures / 2
        self.widen(self.diagonal[which], (2 * curvatures) ** 2)
        self.widen(self.gradient.start + which, 2 * loss * curvatures)
        scales = self.scales.copy()
        scales[which] = curvatures
        self.rescale(scales)

    def rescale(self, scales: Array) -> None:
        """Make the prior of the cross curvatures that of these diagonal ones."""
        size = len(scales)
        rows, columns = self.rows[size:], self.columns[size:]
        old, new = (COUPLING**2 * s[rows] * s[columns] for s in (self.scales, scales))
        where = self.diagonal[-1] + 1 + np.arange(len(rows))
        self.widen(where, np.maximum(new - old, 0))
        if (tighter := new < old).any():
            # Measuring them to be 0 adds just the precision that the new prior has over the old.
            where, old, new = where[tighter], old[tighter], new[tighter]
            across = self._covariances[:, where]
            total = across[:, :, where] + np.diag(old * new / (old - new))
            gain = np.linalg.solve(total, across)
            self._means -= np.einsum("kmn,km->kn", gain, self._means[:, where])
            self._covariances -= across.transpose(0, 2, 1) @ gain
            self._symmetrise()
        self.scales = scales

    def advance(
        self, periods: float, shift: Array, pull: Array, inverse: Array, drift: Array
    ) -> None:
        """Let time pass, and move the reference. `drift` is the covariance of a unit of drift."""
        size, knobs, span = len(shift), self.knobs, min(periods, _FURTHEST)
        moved = np.zeros((len(_WALK), size))
        moved[:, :knobs] = -span * self._means[:, self.rate][:, :knobs] @ inverse
        change = np.zeros((len(_WALK), 2 + size, len(self.mean)))
        change[:, LEVEL, TREND] = span
        change[:, LEVEL, self.gradient] = shift - moved
        change[:, LEVEL, self.rate] = span * (shift - moved / 2)
        change[:, LEVEL, self.curvatures] = self.products(shift)
        change[:, self.gradient, self.rate] = span * np.eye(size)
        change[:, self.gradient, self.curvatures] = self.slopes(shift)[:, self.curvatures]
        means, covariances, head = self._means, self._covariances, slice(2 + size)
        # Unforeseen drift costs something on average. Left out, that makes the curvatures sink;
        # counted in full, it held worse than with half.
        slopes, rates = slice(2, 2 + knobs), slice(2 + size, 2 + size + knobs)
        unsure = covariances[:, slopes, rates] + span / 2 * covariances[:, rates, rates]
        expected = span * np.sum(unsure * inverse, (1, 2))
        means[:, LEVEL] += (expected + periods * _WALK * np.sum(drift * pull[:knobs]) / 2) / 2
        means[:, head] += (change @ means[..., None])[..., 0]
        covariances[:, head] += change @ covariances
        covariances[:, head, head] += covariances[:, head] @ change.transpose(0, 2, 1)
        covariances[:, head.stop :, head] = covariances[:, head, head.stop :].transpose(0, 2, 1)
        self.reference = self.reference + shift

        # A step of the minimum changes the level by the gradient, and the gradient by the Hessian.
        walk = periods * (_WALK + _SWERVE * span**2 / 3)
        effect = np.zeros((len(_WALK), 2 + size, knobs))
        effect[:, LEVEL], effect[:, self.gradient] = means[:, slopes], pull
        noise = effect @ drift @ effect.transpose(0, 2, 1)
        noise[:, LEVEL, LEVEL] += np.sum(covariances[:, slopes, slopes] * drift, (1, 2))
        covariances[:, head, head] += walk[:, None, None] * noise
        covariances[:, self.rate, self.rate] += span * _SWERVE[:, None, None] * noise[:, 2:, 2:]

    def predict(self, features: Array) -> tuple[float, float]:
        """The mean and variance of the true cost."""
        means = self._means @ features
        mean = self.weights @ means
        variances = self._covariances @ features @ features + (means - mean) ** 2
        return float(mean), max(float(self.weights @ variances), 0.0)

    def update(self, features: Array, cost: float, noise: float) -> None:
        """Learn from a cost with this variance, and weigh each filter by how it foresaw it."""
        across = self._covariances @ features
        variances = np.maximum(across @ features, 0) + noise
        errors = cost - self._means @ features
        self._means += across * (errors / variances)[:, None]
        root = across / np.sqrt(variances)[:, None]
        self._covariances -= root[:, :, None] * root[:, None, :]
        likelihood = variances**-0.5 * (1 + errors**2 / variances / 12) ** -6.5  # Student's t
        weights = self.weights * (likelihood / likelihood.max() + 1e-9)
        self.weights = weights / weights.sum()
        self._updates += 1
        if self._updates % _MIX_EVERY == 0:
            self._mix()

    def _mix(self) -> None:
        count, chance = len(_WALK), _SWITCH * _MIX_EVERY
        flow = ((1 - chance) * np.eye(count) + chance * _NEXT) * self.weights
        self.weights = flow.sum(axis=1)
        shares = flow / self.weights[:, None]
        means = shares @ self._means
        apart = (self._means - means[:, None]) * np.sqrt(shares)[..., None]
        mixed = (shares @ self._covariances.reshape(count, -1)).reshape(self._covariances.shape)
        self._means, self._covariances = means, mixed + apart.transpose(0, 2, 1) @ apart
        steady = _SWERVE == 0
        self._means[steady, self.rate] = 0
        self._covariances[steady, self.rate] = self._covariances[steady, :, self.rate] = 0
        self._symmetrise()

    def _symmetrise(self) -> None:
        """No shot ever shrinks the asymmetry that rounding leaves, so it would build up."""
        self._covariances = (self._covariances + self._covariances.transpose(0, 2, 1)) / 2

    def collapse(self) -> None:
        """Bring `mean` and `covariance`, which are those of the whole bank, up to date."""
        self.mean = self.weights @ self._means
        apart = (self._means - self.mean) * np.sqrt(self.weights)[:, None]
        self.covariance = np.tensordot(self.weights, self._covariances, 1) + apart.T @ apart
