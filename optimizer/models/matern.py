"""The textbook Gaussian process: a Matérn 5/2 kernel, a length for each column, Gaussian noise."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..space import Array
from .distances import squared_distances
from .linalg import inverse_cholesky, lbfgs, matern, neg_log_likelihood

_FEATURES = 1024


class MaternProcess:
    """The posterior for standardised costs. `logs` holds ln(amplitude, noise, lengths...)."""

    def __init__(self, x: Array, y: Array, stated: Array, logs: Array) -> None:
        self.logs, self._y = logs, y
        self.amplitude, self.noise = np.exp(logs[:2])
        self.lengths = np.exp(logs[2:])
        self._u = x / self.lengths
        self._variances = self.noise**2 + stated**2 + 1e-10
        self._inverse = inverse_cholesky(self._kernel(x) + np.diag(self._variances))
        self._weights = self._solve(y)

    @classmethod
    def fit(cls, x: Array, y: Array, stated: Array, logs: Array | None = None) -> MaternProcess:
        """The most probable amplitude, noise and lengths, searched for from `logs` if given."""
        dim = x.shape[1]
        centre = np.log([1, 0.03, *[0.25 * np.sqrt(dim)] * dim])
        spread = np.array([1, 2.5, *[1] * dim])

        def loss(logs: Array) -> tuple[float, Array]:
            power, noise = np.exp(2 * logs[:2])
            u = x / np.exp(logs[2:])
            correlation, slope = matern(squared_distances(u, u))
            covariance = power * correlation + np.diag(noise + stated**2 + 1e-10)
            value, _, by_covariance = neg_log_likelihood(covariance, y)
            slope *= by_covariance
            by_length = -2 * power * (slope.sum(axis=1) @ u**2 - (u * (slope @ u)).sum(axis=0))
            gradient = np.r_[
                power * np.vdot(by_covariance, correlation),
                noise * by_covariance.trace(),
                by_length,
            ]
            prior = (logs - centre) / spread
            return value + prior @ prior / 2, gradient + prior / spread

        found, _ = lbfgs(loss, [centre], 40) if logs is None else lbfgs(loss, [logs], 10)
        return cls(x, y, stated, found)

    def _kernel(self, x: Array) -> Array:
        return np.asarray(
            self.amplitude**2 * matern(squared_distances(x / self.lengths, self._u))[0]
        )

    def _solve(self, y: Array) -> Array:
        return np.asarray(self._inverse.T @ (self._inverse @ y))

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The mean and standard deviation of the noise-free cost."""
        kernel = self._kernel(x)
        explained = ((kernel @ self._inverse.T) ** 2).sum(axis=1)
        return kernel @ self._weights, np.sqrt(np.maximum(self.amplitude**2 - explained, 0))

    def draw(self, rng: np.random.Generator) -> Callable[[Array], Array]:
        """One function from the posterior: a prior draw in random features, pulled to the data."""
        frequencies = rng.standard_normal((len(self.lengths), _FEATURES))
        frequencies /= np.sqrt(rng.chisquare(5, _FEATURES) / 5)  # Matérn's spectrum is Student's t
        phases = rng.uniform(0, 2 * np.pi, _FEATURES)
        heights = self.amplitude * np.sqrt(2 / _FEATURES) * rng.standard_normal(_FEATURES)

        def prior(u: Array) -> Array:
            return np.asarray(np.cos(u @ frequencies + phases) @ heights)

        noise = rng.normal(0, np.sqrt(self._variances))
        weights = self._solve(self._y - prior(self._u) - noise)
        return lambda x: prior(x / self.lengths) + self._kernel(x) @ weights
