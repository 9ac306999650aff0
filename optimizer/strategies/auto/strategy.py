"""The default strategy: a local search, led by the models that earn it, and restarts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data import Estimate, History, Shots, repeats
from ...models.replicates import Replicates
from ...space import UnitCube
from ...tuning import TUNING
from ..base import Suggestion
from .change_point import ChangePoints
from .first_hit import since_first_hit
from .local_search import FEWEST_FOR_MODEL, LocalSearch

if TYPE_CHECKING:
    from ...models.composite import CompositeModel
    from ...models.readings import ReadingLog
    from ...models.structured_gp.model import FittedGP
    from .by_quadratics import QuadraticSearch
    from .restart import Restart
    from .stacking import Stacking


class Auto(LocalSearch):
    """Each basin has a model of its own, as one bowl cannot describe two."""

    readings: ReadingLog | None = None  # the optimiser sets it

    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        super().__init__(cube, history, options, seed)
        self._changes = ChangePoints(history)
        self._elsewhere: list[int] = []  # rows of the history that lie outside this basin
        self._begin(())

    def _begin(self, outdated: tuple[range, ...]) -> None:
        """The search starts afresh, without these rows."""
        self._outdated, self._kept, self._latest = outdated, None, None
        self._stacking: Stacking | None = None
        self._quadratics: QuadraticSearch | None = None  # as of the last proposal
        self._latest_quadratics: QuadraticSearch | None = None
        self._restart: Restart | None = None
        self._left_basins: list[FittedGP] = []
        self._restarts = self._away = 0
        self._settled = False
        self._judged: tuple[object, CompositeModel | None] | None = None
        self._rest = TUNING.first_rest  # settled shots before the next restart

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        self._follow_jumps()
        if repeat := self._changes.check(self._recheck):
            return repeat
        if (lost := self._changes.lost()) is not None:
            return self._search(rng, lost)
        if composite := self._composite():
            return self._by_readings(composite, rng)
        if self._may_scout() and (scout := self._scout(rng)):
            self._away += 1
            return scout
        suggestion, self._away = super().suggest(rng), 0
        if suggestion.source == "quadratic" and self._quadratics and self.history.begun % 2:
            x = self._quadratics.shot(self.history.begun // 2)
            if x is not None and not len(repeats(self.history.waiting, x)):
                suggestion = Suggestion(x, "quadratic")
        gain = self._kept.gain if self._kept and self.remaining < math.inf else 0.0
        self._settled = self.remaining < TUNING.settled * gain
        if self._settled:  # the less is left to gain here, the sooner it looks elsewhere
            self._rest -= min(TUNING.finished * gain / (self.remaining + 1e-300), 1)
        return suggestion

    def _follow_jumps(self) -> None:
        if (outdated := self._changes.outdated()) != self._outdated:
            self._begin(outdated)

    def _composite(self) -> CompositeModel | None:
        """The model of the formula's readings, if it is to lead."""
        if not (self.goal.formula and self.readings and self.readings.today):
            return None
        from .by_readings import leading_composite

        models = self.readings.models(self.cube, self.context)
        if self._judged is None or self._judged[0] != (models, self.cube, self.context):
            self._judged = (models, self.cube, self.context), leading_composite(models, self)
        return self._judged[1]

    def _by_readings(self, composite: CompositeModel, rng: np.random.Generator) -> Suggestion:
        from ...acquisition.composite import CompositeAcquisition

        # The opening finds the scale on which the readings respond, unless earlier runs know it.
        if self._kept is None and not (self.history.good_count >= 5 and self.recalled()):
            step = super().suggest(rng)
            if self._kept is None:
                return step
        model = self._kept = self.model()
        acquisition = CompositeAcquisition(composite, self.history.waiting, rng)
        self.remaining = acquisition.remaining
        return Suggestion(acquisition.best_shot(model.gain, model.feasibility.excess), "readings")

    def _may_scout(self) -> bool:
        # Shots at home keep up with drift, unless the walk there and back is long.
        walks = np.isfinite(self.cube.max_step).any()
        due_home = self._away >= TUNING.most_away and not walks
        few = 0 < self.cube.free.sum() <= TUNING.most_scouted
        return bool(few and self._settled and self._rest <= 0 and not due_home and self.scouting)

    def _scout(self, rng: np.random.Generator) -> Suggestion | None:
        from .restart import Restart

        model = self.model()
        if self._restart is None or self._restart.over:
            self._restart = Restart(self, [*self._left_basins, model])
            self._restarts += 1
        restart = self._restart
        if suggestion := restart.suggest(rng):
            return suggestion
        # The rest grows with each restart, and as (d / 10)², since more columns make luck rarer.
        self._rest = max(restart.length, 3) * self._restarts * (self.cube.free.sum() / 10) ** 2
        if restart.won:
            self._left_basins.append(model)
            self._elsewhere = np.delete(self.history.shots.row, restart.rows).tolist()
            self._kept = self._latest = self._stacking = self._quadratics = self._restart = None
        return None

    def own_shots(self) -> Shots:
        self._follow_jumps()
        if self._restart:
            self._elsewhere += self._restart.claim()
        shots = self.history.shots
        shots = shots[np.delete(shots.row, self._elsewhere)] if self._elsewhere else shots
        return self._changes.current(shots)

    @property
    def settled(self) -> bool:
        return super().settled and not self._changes.old_best()

    def best(self) -> Estimate:
        self._follow_jumps()
        if old := self._changes.old_best():
            return old._replace(x=self.cube.repair(old.x))
        if composite := self._composite():
            return composite.estimate(composite.optimum[0])
        if recalled := self.recalled():
            return recalled.estimate(recalled.optimum)
        model, (shots, hit) = self.model(), since_first_hit(self.own_shots())
        good = shots.good()
        if len(good) < FEWEST_FOR_MODEL:
            return model.estimate(model.incumbent)
        if len(good) < TUNING.fewest_for_uncertainty and not good.cost.argmin():
            # Every step has lost. They may all have been far too long to say where a gain lies.
            return model.estimate(self.cube.repair(good.x[0]))
        replicates = Replicates(good)
        if self.is_flat(model, replicates, hit) and not replicates.vary_widely:
            # Only noise could favour another setting than the first, which may be a narrow peak.
            flat, first = model.estimate(self.cube.repair(good.x[0])), replicates.first
            uncertainty = max(flat.uncertainty, replicates.error_of(first))
            return Estimate(flat.x, float(replicates.means[first]), uncertainty)
        if (quadratics := self._quadratics_for(model)) and quadratics.leads:
            return quadratics.estimate()
        return model.recommend(self._blended_optimum(model).x)

    def _lead(self, model: FittedGP, rng: np.random.Generator) -> Suggestion:
        if quadratics := self._quadratics_for(model):
            self._quadratics = quadratics
            if quadratics.leads:
                return Suggestion(quadratics.optimum(), "quadratic")
        elif self._stacking:
            self._stacking.update(model, rng)
        elif self.history.good_count >= self._nets_from():
            from .stacking import Stacking

            least = TUNING.net_weight / 2 if self.options["model"] == "ensemble" else 0.0
            self._stacking = Stacking(model, rng, least)
        return self._blended_optimum(model)

    def _quadratics_for(self, model: FittedGP) -> QuadraticSearch | None:
        """They pay only on many plain knobs. They know no context, and no bounds but the box."""
        cube, plain = self.cube, not (self.cube.space.waveforms or self.context)
        many = (cube.free & cube.numeric).sum() >= TUNING.quadratic_columns
        due = len(model.shots.good()) >= TUNING.quadratics_from and self.options["model"] == "both"
        if not (plain and many and due and self.roams and not cube.constrained):
            return None
        from .by_quadratics import QuadraticSearch

        kept, latest = self._quadratics, self._latest_quadratics
        if not (latest and latest.model is model):
            latest = kept.after(model) if kept else QuadraticSearch.of(model, self.seed)
        self._latest_quadratics = latest
        return latest

    def _blended_optimum(self, model: FittedGP) -> Suggestion:
        if self._stacking and self._stacking.weight:
            return Suggestion(self._stacking.optimum(model), "ensemble")
        return Suggestion(model.optimum, "gp")

    def _nets_from(self) -> float:
        """Good shots before the nets train. They pay only on waveforms, and know no context."""
        if self.options["model"] == "ensemble":
            return TUNING.forced_nets_from
        pay = self.cube.space.waveforms and not self.context and self.options["model"] == "both"
        return TUNING.nets_from if pay else math.inf
