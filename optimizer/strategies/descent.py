"""The search for the bottom of one well: open near the start, then ask the bowl model."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..models.prior import Prior
from ..parameters import Array
from .base import Strategy, Suggestion

if TYPE_CHECKING:
    from ..models.landscape import Landscape

FEWEST_FOR_MODEL = 3  # good shots
_WIDENING = 1.25  # of each step that follows one without a signal


class Descent(Strategy):
    wary = True
    remaining = math.inf  # the cost still to be gained in this well, as last estimated
    _blind_steps = 0

    @property
    def model_free(self) -> bool:
        return self.history.begun < self._opening

    @property
    def _opening(self) -> float:
        """So few shots say too little of the scale and the noise for a model to plan by."""
        return FEWEST_FOR_MODEL + math.sqrt(self.domain.free.sum()) / 2

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        self.remaining = math.inf
        if self.model_free or self.history.good_count < FEWEST_FOR_MODEL:
            return self._grope(rng)
        from ..models.screening import repeats
        from .inquiry import Inquiry

        landscape = self._kept = self.landscape()
        waiting = self.history.waiting
        for record in landscape.unconfirmed.x:
            if self.domain.allows(record) and not len(repeats(waiting, record)):
                return Suggestion(record, "repeat", insist=True)
        if landscape.featureless:
            return self._grope(rng)
        self._blind_steps = max(self._blind_steps - 1, 0)  # noise can pass for a signal briefly
        optimum, source, _ = self._lead(landscape, rng)
        inquiry = Inquiry(landscape, optimum, waiting, rng)
        self.remaining = inquiry.remaining
        return Suggestion(inquiry.best_shot(), source)

    def _lead(self, landscape: Landscape, rng: np.random.Generator) -> Suggestion:
        """The optimum that the next shot is to put to the test."""
        return Suggestion(landscape.optimum, "gp")

    def _grope(self, rng: np.random.Generator) -> Suggestion:
        """A step from the lowest shot. Steps grow while shots give no signal, to the whole box."""
        self._blind_steps += len(self.history) >= self._opening
        size = self.options["first_step"] * _WIDENING ** min(self._blind_steps, 50)
        if size > 0.5:
            return Suggestion(self.domain.draw(rng), "design")
        domain, centre = self.domain, self.lowest()
        step = np.maximum(size, 0.7 * domain.spacing) * self._direction(centre, size, rng)
        # A step out of the box is mirrored, so that a start in a corner is still left.
        outside = (centre + step < domain.low) | (centre + step > domain.high)
        return Suggestion(domain.repair(centre + np.where(outside, -step, step)), "design")

    def _direction(self, centre: Array, size: float, rng: np.random.Generator) -> Array:
        """With entries of order one: first inwards, then at random but unlike the earlier ones."""
        prior, free, begun = Prior(self.domain.space, centre), self.domain.free, self.history.begun
        direction = prior.inward * free
        if begun != 1 or direction @ direction <= free.sum() * (size / 2) ** 2:
            direction = prior.smooth_step(rng) * free
        if 1 < begun <= free.sum():
            tried = np.vstack([self.history.shots.x, self.history.waiting])
            basis = np.linalg.qr(((tried[1:] - tried[0]) * free).T)[0]
            direction -= basis @ (basis.T @ direction)
        return np.asarray(direction * np.sqrt(free.sum() / (direction @ direction + 1e-30)))
