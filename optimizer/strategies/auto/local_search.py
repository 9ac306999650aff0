"""The search for the bottom of one basin: an opening, and then shots that the model chooses."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data import History, Shots, repeats
from ...models.replicates import Replicates
from ...space import Array, UnitCube
from ...tuning import TUNING
from ..base import Strategy, Suggestion
from .coverage import covering_shot
from .first_hit import since_first_hit
from .lone_peak import closer_shot, without_far_floor
from .opening import opening_shot
from .scouting import ScoutingPermit
from .subspace import open_directions

if TYPE_CHECKING:
    from ...models.structured_gp.model import FittedGP
    from ...models.structured_gp.recall import EarlierRuns

FEWEST_FOR_MODEL = 3  # good shots
_FEWEST_FOR_LOO = 12  # settings; with fewer, a fit explains noise too
_SETTLED_GAIN = 0.02  # a search is settled when it expects less than this share of its gain,
_SETTLED_NOISE = 0.25  # or of one shot's noise


class LocalSearch(Strategy):
    """Descends from the first shot, and searches outwards from it while there is no signal."""

    wary = True
    remaining = math.inf  # the cost still to be gained in this basin, as last estimated

    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        super().__init__(cube, history, options, seed)
        self.scouting = ScoutingPermit(cube, history, options["scouting"])
        self._recalled: FittedGP | None = None
        self._recalled_for: object = None

    @property
    def model_free(self) -> bool:
        return self.history.begun < FEWEST_FOR_MODEL and not self.history.earlier

    def new_run(self) -> Strategy:
        successor = super().new_run()
        assert isinstance(successor, LocalSearch)
        latest = (ScoutingPermit(self.cube, run, True) for run in list(self.history.earlier)[-1:])
        if not (self.scouting and all(latest)):  # scouting ends for good
            successor.scouting = ScoutingPermit(self.cube, self.history, False)
        return successor

    @cached_property
    def _earlier_runs(self) -> EarlierRuns:
        from ...models.structured_gp.recall import EarlierRuns
        from .earlier_runs import recalled_runs

        cube = UnitCube(self.cube.space.whole)
        return EarlierRuns(cube, recalled_runs(self.history.earlier, cube))

    def recalled(self) -> FittedGP | None:
        """Today's model by the earlier runs, unless they mislead or today's shots suffice."""
        if not self.history.earlier:
            return None
        from ...models.structured_gp.template import RECALL

        shots = self.history.shots
        most = RECALL.leading_shots + RECALL.leading_shots_per_column * self.cube.dim
        if len(shots) > (most if self.history.good_count else FEWEST_FOR_MODEL):
            return None
        if self._recalled_for != (key := (len(shots), self.cube, self.context)):
            self._recalled = self._earlier_runs.model(self.cube, shots, self.context)
            self._recalled_for = key
        return self._recalled

    @property
    def settled(self) -> bool:
        from ...acquisition.knowledge_gradient import KnowledgeGradient
        from ...models.structured_gp.template import RECALL

        shots, hit = since_first_hit(self.own_shots())
        if len(good := shots.good()) < RECALL.fewest_to_settle:
            return False
        if model := self.recalled():
            doubt = model.inflation**2  # a few shots cannot bear out the recalled shape
        else:
            doubt = 1.0
            if len(good) < TUNING.fewest_for_uncertainty + self.cube.free.sum():
                return False
            if self.is_flat(model := self.model(), Replicates(good), hit):
                return False
        rng = np.random.default_rng(self.seed)
        left = KnowledgeGradient(model, model.optimum, good.x[:0], rng).remaining
        noise = model.prior.noise_in_cost(model.posterior.mean(model.optimum[None])[0])
        return doubt * left < max(_SETTLED_GAIN * model.gain, _SETTLED_NOISE * noise)

    def own_shots(self) -> Shots:
        """Those that belong to this search."""
        return self.history.shots

    def modelled(self) -> Shots:
        return without_far_floor(since_first_hit(self.own_shots())[0])

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        self.remaining = math.inf
        if recalled := self.recalled():
            from ...acquisition.knowledge_gradient import KnowledgeGradient

            acquisition = KnowledgeGradient(recalled, recalled.optimum, self.history.waiting, rng)
            return Suggestion(acquisition.best_shot(), "gp")
        (shots, hit), waiting = since_first_hit(self.own_shots()), self.history.waiting
        good = shots.good()
        if len(shots) >= FEWEST_FOR_MODEL and not len(good):
            return self._search(rng)
        if hit and len(repeats(good.x, good.x[0])) == 1 and (repeat := self._repeat(good.x[0])):
            return repeat
        directions = open_directions(self.cube, len(good), self.seed)
        if not self.earlier_model(self.modelled()):
            since = shots[shots.row >= good.row[0]] if len(good) else shots
            first_step = self.options["first_step"]
            step = opening_shot(self.cube, since, waiting, first_step, rng, directions)
            if step is not None:
                return Suggestion(step, "design")
        if len(good) < FEWEST_FOR_MODEL:
            return self._search(rng)
        from ...acquisition.knowledge_gradient import KnowledgeGradient

        model = self._kept = self.model()
        replicates = Replicates(good)
        for x in self._worth_repeating(model, replicates, hit):
            if repeat := self._repeat(x):
                return repeat
        if self.is_flat(model, replicates, hit):
            # In wide bounds a faint signal at the start may be the only one there is.
            may_lead = replicates.lead_of(replicates.first) > TUNING.start_leads / 2
            doubt = may_lead and replicates.counts[replicates.first] < TUNING.start_repeats
            return (doubt and self._repeat(good.x[0])) or self._search(rng)
        if (closer := closer_shot(self.cube, replicates, rng)) is not None:
            return Suggestion(closer, "design")
        optimum, source, _ = self._lead(model, rng)
        acquisition = KnowledgeGradient(model, optimum, waiting, rng, directions)
        # What is left at this context says nothing of the next, so scouting would come too soon.
        self.remaining = math.inf if model.follows_context else acquisition.remaining
        return Suggestion(acquisition.best_shot(), source)

    def _lead(self, model: FittedGP, rng: np.random.Generator) -> Suggestion:
        """The optimum that the next shot is to put to the test."""
        return Suggestion(model.optimum, "gp")

    def _repeat(self, x: Array) -> Suggestion | None:
        """None if shots there were lost twice."""
        shots = self.history.shots
        return None if len(repeats(shots.x[shots.bad], x)) >= 2 else self._recheck(x)

    def _recheck(self, x: Array) -> Suggestion | None:
        """None if a repeat is under way or not allowed."""
        if not self.cube.allows(x) or len(repeats(self.history.waiting, x)):
            return None
        low, high = self.trusted()
        if not self.roams and ((x < low - 1e-9) | (x > high + 1e-9)).any():
            return None
        return Suggestion(x, "repeat", insist=True)

    def _has_shape(self, model: FittedGP, replicates: Replicates, hit: bool) -> bool:
        """Whether the costs show a signal, whatever the repeats say."""
        # The first setting was not picked for its luck, as the lowest was, so less proves it.
        first = replicates.first
        start_leads = (
            replicates.counts[first] > 2 and replicates.lead_of(first) > TUNING.start_leads
        )
        if replicates.stands_out or replicates.rise_outwards or start_leads:
            return True
        if len(replicates.x) < _FEWEST_FOR_LOO:
            return hit or (replicates.vary_widely and not replicates.are_flat)
        return model.explains_costs

    def is_flat(self, model: FittedGP, replicates: Replicates, hit: bool) -> bool:
        """Whether the costs so far look like noise on a floor."""
        return replicates.are_flat and not self._has_shape(model, replicates, hit)

    def _worth_repeating(self, model: FittedGP, replicates: Replicates, hit: bool) -> list[Array]:
        """Records too good to believe, and the lowest setting if noise may pass for structure."""
        count, wanted = len(replicates.x), 0.0
        if not np.ptp(replicates.means):
            return list(model.unconfirmed.x)
        if not self._has_shape(model, replicates, hit):
            # A few repeats may agree by chance, and so make a floor look like a signal.
            clear = replicates.spread > 10 * replicates.noise
            wanted = min(count / 8, 4) if clear else max(2, count / 6)
            wanted = max(wanted, 1) if replicates.exceed_noise else 1
        elif count >= _FEWEST_FOR_LOO and model.unexplained > TUNING.repeat_noise:
            # Roughness rests on repeats that agreed, which may have been luck.
            wanted = min(1 + count / 15, 8) if model.is_rough else 0
            wanted = max(wanted, 2)
        elif replicates.mostly_tie and replicates.counts[replicates.lowest] == 1:
            wanted = math.inf
        lowest = [replicates.x[replicates.lowest]] * (replicates.freedom < wanted)
        return [*model.unconfirmed.x, *lowest]

    def _search(self, rng: np.random.Generator, lost: Shots | None = None) -> Suggestion:
        """Outwards from the run's first shot, or from the first since the optimum was lost."""
        shots = (self.history.shots if lost is None else lost).thinned(500)
        tried, bases = np.vstack([shots.x, self.history.waiting]), None
        good = self.history.shots.good().thinned(500)
        if np.isfinite(self.cube.max_step).any() and (lost is None or self.scouting):
            bases = tried[-1:]
        elif not self.scouting:
            bases = good.x if len(good) else tried
        return Suggestion(covering_shot(self.cube, self.trusted(), tried, rng, bases), "design")
