"""Where the next shot goes: the expected optimum, and the probe or dither round it."""

from __future__ import annotations

import math

import numpy as np

from ...space import Array, UnitCube
from .projection import constrained_minimum
from .survey import WIDEST
from .tracker import Tracker

_DITHER = 0.7  # its loss, over the loss expected from not knowing the optimum
_LEAST = 0.25  # of the noise; a dither that would cost less is saved up for later
_UNRESOLVED = 0.3  # a curvature's relative deviation, above which it is probed
_CANDIDATES = 16
_WARINESS = 3.0  # deviations by which a setting is taken to be worse than predicted
# A knob is held as if its widest step cost so many noises, and at most this share of the stiffest.
_SPRING, _WEAKER = 3.0, 0.03


def longest_dither(cube: UnitCube) -> Array:
    """Half of `max_step`, since a step to one side may be followed by one to the other."""
    return np.asarray(np.maximum(cube.max_step / 2, cube.spacing))


class Planner:
    """Plans one shot, some periods ahead. Its points have all the cube's columns."""

    def __init__(
        self, tracker: Tracker, cube: UnitCube, base: Array, context: tuple[float, ...], ahead: int
    ) -> None:
        self._tracker, self._cube, self._model = tracker, cube, tracker.model
        self._knobs = knobs = tracker.knobs
        self._free, self._spacing = cube.free[knobs], cube.spacing[knobs]
        self._reference = self._model.reference[: len(knobs)]
        self._context = tracker.readings(context) - self._model.reference[len(knobs) :]
        self._covariance, self._ahead = self._model.covariance, ahead
        self._limits = np.minimum(tracker.limits, longest_dither(cube)[knobs]) * self._free
        self._limits[self._limits < 0.999 * self._spacing] = 0
        self._walls = np.zeros((0, len(knobs)))  # the active constraints' shares of the gradient
        # Noise alone would walk a knob that does next to nothing, so a spring ties it to the base.
        curvatures = tracker.shape.curvatures[: len(knobs)]
        least = min(2 * _SPRING * tracker.noise / WIDEST**2, _WEAKER * curvatures.max(initial=0))
        diagonal = self._model.diagonal[: len(knobs)]
        stiffest = curvatures + 2 * np.sqrt(np.abs(self._covariance[diagonal, diagonal]))
        self._springs, self._base = np.maximum(least - stiffest, 0), base[knobs]
        self._hessian = tracker.shape.hessian + np.diag(self._springs)
        self.centre = base.copy()
        self.centre[knobs] = self._reference
        self.centre = cube.repair(self.centre if tracker.search else self._optimum())

    def _optimum(self) -> Array:
        """A Newton step within the constraints and a trust region, from where the context leads."""
        tracker, model, cube, knobs = self._tracker, self._model, self._cube, self._knobs
        shape, start = tracker.shape, self.centre.copy()
        start[knobs] -= shape.inverse @ shape.pull[len(knobs) :].T @ self._context
        slope = model.mean[model.gradient] + self._ahead * model.mean[model.rate]
        slope = slope[: len(knobs)] + self._springs * (start[knobs] - self._base)
        peak = start[knobs] - np.linalg.solve(self._hessian, slope)
        start = cube.repair(start) if cube.constrained else np.clip(start, cube.low, cube.high)
        point, self._walls = constrained_minimum(
            cube, knobs, self._hessian, peak, start, self._free
        )
        radius = max(2 * tracker.probe_rise, 4 * tracker.excursion)
        radius = min(radius, 1.0) if tracker.scale.logarithmic else radius
        radius *= 0.25 ** min(tracker.failures, 20)
        if (loss := shape.loss((point - start)[knobs])) > radius:
            return np.asarray(start + (point - start) * math.sqrt(radius / loss))
        if (stepped := self._spacing > 0).any():  # the other knobs make up for the rounding
            point, free = cube.repair(point), self._free & ~stepped
            point = constrained_minimum(cube, knobs, self._hessian, peak, point, free)[0]
        return point

    def surest_from(self, known: Array) -> Array:
        """The point on the way from a well measured one to the centre that is most surely good."""
        known = self._cube.repair(known)
        way = self._cube.snap(self.centre + np.linspace(0, 1, 9)[:, None] * (known - self.centre))
        way = np.vstack([self.centre, way[self._cube.allows(way)]])
        means, variances = np.array([self._model.predict(at) for at in self.features(way)]).T
        return np.asarray(way[np.argmin(means + _WARINESS * np.sqrt(variances))])

    def features(self, points: Array) -> Array:
        offsets = points[:, self._knobs] - self._reference
        return self._model.features(np.c_[offsets, np.tile(self._context, (len(points), 1))])

    def expect(self, pending: Array) -> None:
        """Count on what the pending shots will tell, so as not to ask the same again."""
        for features in self.features(pending):
            across = self._covariance @ features
            total = abs(across @ features) + self._tracker.noise**2
            self._covariance = self._covariance - np.outer(across, across / total)

    def probe(self, rng: np.random.Generator) -> Array | None:
        """A step of one knob that measures its curvature, if any is still unsure."""
        tracker, count = self._tracker, len(self._knobs)
        where = self._model.diagonal[:count]
        doubts = np.sqrt(np.abs(self._covariance[where, where]))
        sizes = np.sqrt(2 * tracker.probe_rise / (tracker.shape.curvatures[:count] + self._springs))
        sizes = np.minimum(np.maximum(sizes, self._spacing), self._limits)
        unsure = doubts > _UNRESOLVED * self._model.mean[where]
        which = np.flatnonzero(unsure & (doubts * sizes**2 / 2 > 0.7 * tracker.noise))
        if not len(which):
            return None
        # The half steps tell a curvature from a slope where a bound leaves only one side.
        shares, which = np.repeat([1, -1, 0.5, -0.5], len(which)), np.tile(which, 4)
        points = self._around((shares * sizes[which])[:, None] * np.eye(count)[which])
        features = self.features(points)
        across = features @ self._covariance
        gains = (across[np.arange(len(which)), where[which]] / doubts[which]) ** 2
        gains *= self._cube.allows(points) / self._variances(features, across)
        best = np.argmax(gains * rng.uniform(0.9, 1, len(which)))
        return points[best] if gains[best] > 0.01 else None

    def dither(self, rng: np.random.Generator) -> Array | None:
        """A step along what is least sure about the optimum; None if it is better to rest."""
        tracker, free, noise = self._tracker, self._free, self._tracker.noise
        if not free.any():
            return None
        hessian = self._hessian + self._walls.T @ self._walls / noise
        root = np.linalg.inv(np.linalg.cholesky(hessian[np.ix_(free, free)]))
        offset = np.r_[self.centre[self._knobs] - self._reference, self._context]
        slopes = root @ self._model.slopes(offset)[: len(free)][free]
        across = slopes @ self._covariance
        values, vectors = np.linalg.eigh(across @ slopes.T)
        values = np.maximum(values, 1e-20 * noise)
        loss = _DITHER * values.sum() / 2
        # A dither whose answer stands well above the noise gains little by being larger.
        enough = 1.5 * noise**2 * values.sum() / (values @ values) + 0.1 * loss
        loss = min(loss, enough, tracker.probe_rise) * 0.25 ** max(tracker.failures - 1, 0)
        if rng.random() * _LEAST * noise >= loss:
            return None
        loss = max(loss, _LEAST * noise)
        draws = rng.standard_normal((_CANDIDATES, len(values))) * np.sqrt(values) @ vectors.T
        draws *= np.sqrt(2 * loss / np.sum(draws**2, axis=1, keepdims=True))
        steps = np.zeros((2 * _CANDIDATES, len(free)))
        steps[:, free] = np.r_[draws, -draws] @ root
        if self._spacing.any():  # a whole step now and then, for the same mean square
            rare = steps**2 > rng.random(len(free)) * self._spacing**2
            steps = np.sign(steps) * np.maximum(np.abs(steps), self._spacing) * rare
        points = self._cube.feasible(self._around(np.clip(steps, -self._limits, self._limits)), 2)
        features = self.features(points)
        gains = np.sum((features @ across.T) ** 2, axis=1)
        return np.asarray(
            points[np.argmax(gains / self._variances(features, features @ self._covariance))]
        )

    def _around(self, steps: Array) -> Array:
        points = np.tile(self.centre, (len(steps), 1))
        points[:, self._knobs] += steps
        return self._cube.snap(points)

    def _variances(self, features: Array, across: Array) -> Array:
        return np.asarray(np.abs(np.sum(across * features, axis=1)) + self._tracker.noise**2)
