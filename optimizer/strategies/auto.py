"""The default strategy: open near the start, then ask whichever model predicts better."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..history import Estimate
from ..models.prior import Prior
from ..options import check_strategy
from .base import Strategy, Suggestion

if TYPE_CHECKING:
    from ..models.landscape import Landscape
    from .contest import Contest

_OPENING = 3  # good shots before a model is asked
_NETS_FROM = 40  # good shots before the nets are trained, and torch is loaded
_WIDENING = 1.25  # of each step that follows one without a signal
_SETTLED = 0.01  # a well is done when this share of its gain is left
_SCOUTING = 0.6  # the most of the shots that then look elsewhere


class Auto(Strategy):
    wary = True
    _contest: Contest | None = None
    _blind_steps = _settled = _scouted = 0

    @property
    def model_free(self) -> bool:
        return self.history.begun < _OPENING

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        if self.history.good_count < _OPENING:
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
        self._blind_steps = 0
        self._train_nets(landscape, rng)
        optimum, source = landscape.optimum, "gp"
        if contest := self._won_contest():
            optimum, source = contest.optimum(landscape, self.history.begun), "ensemble"
        inquiry = Inquiry(landscape, optimum, waiting, rng)
        self._settled = self._settled + 1 if inquiry.remaining < _SETTLED * landscape.gain else 0
        if self._settled > 3 and rng.random() < self._scouting_share():
            return self._scout(landscape, rng)
        return Suggestion(inquiry.best_shot(), source)

    def best(self) -> Estimate:
        landscape = self.landscape()
        if self.history.good_count < _OPENING:
            return landscape.estimate(landscape.incumbent)
        records = landscape.unconfirmed[self.domain.allows(landscape.unconfirmed.x)]
        if len(records) and landscape.featureless:
            # A lone hit may be a glitch, but a flat floor offers nothing better.
            gap = landscape.estimate(landscape.incumbent).cost - float(records.cost[0])
            return Estimate(records.x[0], float(records.cost[0]) + gap / 2, abs(gap) / 2)
        contest = self._won_contest()
        return landscape.estimate(contest.optimum(landscape) if contest else landscape.optimum)

    @cached_property
    def _prior(self) -> Prior:
        return Prior(self.domain.space)

    def _grope(self, rng: np.random.Generator) -> Suggestion:
        """A random step from the start. Steps grow while shots give no signal, to the whole box."""
        self._blind_steps += len(self.history) >= _OPENING
        size = self.options["first_step"] * _WIDENING ** min(self._blind_steps, 50)
        if size > 0.5:
            return Suggestion(self.domain.draw(rng), "design")
        domain, centre = self.domain, self.lowest()
        step = np.maximum(size, 0.7 * domain.spacing) * self._prior.smooth_step(rng)
        # A step out of the box is mirrored, so that a start in a corner is still left.
        outside = (centre + step < domain.low) | (centre + step > domain.high)
        return Suggestion(domain.repair(centre + np.where(outside, -step, step)), "design")

    def _train_nets(self, landscape: Landscape, rng: np.random.Generator) -> None:
        if self._contest:
            self._contest.update(landscape, rng)
        elif self.options["model"] != "gp" and self.history.good_count >= _NETS_FROM:
            from .contest import Contest

            self._contest = Contest(landscape, rng)

    def _won_contest(self) -> Contest | None:
        contest = self._contest
        won = contest and (self.options["model"] == "ensemble" or contest.ensemble_leads)
        return contest if won else None

    def _scouting_share(self) -> float:
        """It falls with the number of columns, which makes luck rare, and with each failure."""
        return _SCOUTING * min(1, 3 / max(self.domain.free.sum(), 1)) / (1 + self._scouted / 30)

    @cached_property
    def _explorer(self) -> Strategy:
        from .gp import BayesianOptimisation

        options = check_strategy("gp", {"opening": 1, "trust_region": self.options["trust_region"]})
        return BayesianOptimisation(self.domain, self.history, options, self.seed)

    def _scout(self, landscape: Landscape, rng: np.random.Generator) -> Suggestion:
        """Look for a deeper well, with a model that does not expect a single bowl."""
        self._scouted += 1
        self._explorer.domain = self.domain
        self._explorer.options["epsilon"] = 0.02 * landscape.gain
        return Suggestion(self._explorer.suggest(rng).x, "scout", insist=True)
