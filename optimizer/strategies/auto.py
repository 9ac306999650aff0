"""The default strategy: a descent, led by whichever model predicts better, and expeditions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..domain import Domain
from ..history import Estimate, History, Shots
from .base import Suggestion
from .descent import FEWEST_FOR_MODEL, Descent

if TYPE_CHECKING:
    from ..models.landscape import Landscape
    from .contest import Contest
    from .expedition import Expedition

_NETS_FROM = 80  # good shots before the nets are trained, and torch is loaded
_SETTLED = 0.02  # a well is done when this share of its gain is left
_MOST_SCOUTED = 12  # columns; with more, a random point is never near another well
_MOST_AWAY = 3  # shots of an expedition in a row


class Auto(Descent):
    """Each well has a model of its own, as one bowl cannot describe two."""

    def __init__(self, domain: Domain, history: History, options: dict[str, Any], seed: int):
        super().__init__(domain, history, options, seed)
        self._contest: Contest | None = None
        self._expedition: Expedition | None = None
        self._elsewhere: list[int] = []  # rows of the history that lie outside this well
        self._left_wells: list[Landscape] = []
        self._expeditions = self._away = 0
        self._settled = False
        self._rest = 3.0  # settled shots before the next expedition

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        if self._may_scout() and (scout := self._scout(rng)):
            self._away += 1
            return scout
        suggestion, self._away = super().suggest(rng), 0
        self._settled = bool(self._kept and self.remaining < _SETTLED * self._kept.gain)
        self._rest -= self._settled
        return suggestion

    def _may_scout(self) -> bool:
        # Shots at home keep up with drift, unless the walk there and back is long.
        walks = np.isfinite(self.domain.space.max_step).any()
        due_home = self._away >= _MOST_AWAY and not walks
        few = 0 < self.domain.free.sum() <= _MOST_SCOUTED
        allowed = not walks if self.options["scouting"] is None else self.options["scouting"]
        if allowed and few and self._settled and self._rest <= 0 and not due_home:
            return not self._scouting_lost_a_shot()
        return False

    def _scouting_lost_a_shot(self) -> bool:
        """Whether a bad shot lies well beyond all the good ones before it."""
        shots = self.history.shots
        for row in np.flatnonzero(shots.bad):
            if len(before := shots[:row].good().x):
                reach = np.linalg.norm(before - self.lowest(), axis=1)
                if np.linalg.norm(shots.x[row] - self.lowest()) > 1.5 * np.median(reach):
                    return True
        return False

    def _scout(self, rng: np.random.Generator) -> Suggestion | None:
        from .expedition import Expedition

        landscape = self.landscape()
        if self._expedition is None or self._expedition.over:
            self._expedition = Expedition(self, [*self._left_wells, landscape])
            self._expeditions += 1
        expedition = self._expedition
        if suggestion := expedition.suggest(rng):
            return suggestion
        # More columns make luck rarer, and each try makes a deeper well less likely.
        self._rest = expedition.length * self._expeditions * (self.domain.free.sum() / 10) ** 2
        if expedition.won:
            self._left_wells.append(landscape)
            self._elsewhere = np.delete(self.history.shots.time, expedition.rows).tolist()
            self._kept = self._latest = self._contest = self._expedition = None
        return None

    def modelled(self) -> Shots:
        if self._expedition:
            self._elsewhere += self._expedition.claim()
        shots = self.history.shots
        return shots[np.delete(shots.time, self._elsewhere)] if self._elsewhere else shots

    def best(self) -> Estimate:
        landscape = self.landscape()
        if self.history.good_count < FEWEST_FOR_MODEL:
            return landscape.estimate(landscape.incumbent)
        records = landscape.unconfirmed[self.domain.allows(landscape.unconfirmed.x)]
        if len(records) and landscape.featureless:
            # A lone hit may be a glitch, but a flat floor offers nothing better.
            gap = landscape.estimate(landscape.incumbent).cost - float(records.cost[0])
            return Estimate(records.x[0], float(records.cost[0]) + gap / 2, abs(gap) / 2)
        contest = self._won_contest()
        return landscape.advice(contest.optimum(landscape) if contest else landscape.optimum)

    def _lead(self, landscape: Landscape, rng: np.random.Generator) -> Suggestion:
        self._train_nets(landscape, rng)
        if contest := self._won_contest():
            return Suggestion(contest.optimum(landscape, self.history.begun), "ensemble")
        return super()._lead(landscape, rng)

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
