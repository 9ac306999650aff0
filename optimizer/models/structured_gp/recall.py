"""Today's model, given earlier runs: their template, moved to where today's shots put it."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...data import Estimate, Shots
from ...space import Array, UnitCube
from ..feasibility import FeasibilityModel
from ..replicates import Replicates
from .departure import DepartedPosterior, Hypothesis
from .frame import responsive
from .model import FittedGP
from .outliers import screened, tame
from .template import RECALL, Run, Template, aligned, pivot_of

_APART = 1e4  # shot periods between runs, so that their drifts are independent


class RecalledGP(FittedGP):
    """A model that is not fitted to its shots, but takes its hyperparameters from the template."""

    def __init__(
        self, cube: UnitCube, shots: Shots, posterior: DepartedPosterior, hint: Array, fired: Shots
    ) -> None:
        self.cube, self.shots, self._fired = cube, shots, fired
        self.posterior, self.prior, self._hint = posterior, posterior.prior, hint

    @cached_property
    def incumbent(self) -> Array:
        assert self._hint is not None
        return self.surest_of(self.cube.feasible(np.vstack([self._hint, self.posterior.shots.x])))

    @cached_property
    def feasibility(self) -> FeasibilityModel:
        """Where shots were lost on earlier days counts too."""
        return FeasibilityModel(self._fired, self.prior.place)

    def estimate(self, x: Array) -> Estimate:
        """A misfit can pass for a gain, and would put the cost far below any that was seen."""
        found, lowest = super().estimate(x), float(self._fired.good().cost.min())
        return found._replace(cost=max(found.cost, lowest - self._promise))

    @property
    def _promise(self) -> float:
        return RECALL.promise * float(np.ptp(self._fired.good().cost))


class ThinlyRecalledGP(RecalledGP):
    """From too few earlier shots to show a shape, so it keeps close to what has been measured."""

    @cached_property
    def incumbent(self) -> Array:
        """One of today's settings, or an earlier one that measured better than they did."""
        today, fired = self.posterior.shots, self._fired.good()
        better = fired.cost < today.cost.min()
        x = self.cube.feasible(np.vstack([today.x, fired.x[better]]))
        return np.asarray(x[self.judged(x, self.posterior.mean(x)).argmin()])

    @cached_property
    def optimum(self) -> Array:
        """From the incumbent towards the model's own optimum, while the promise is modest."""
        way = self.incumbent + np.linspace(0, 1, 9)[:, None] * (super().optimum - self.incumbent)
        costs = self.predict(way := self.cube.snap(way))[0]
        modest = (costs <= costs[0]) & (costs >= costs[0] - self._promise)
        return self.surest_of(np.vstack([way[0], way[modest & self.cube.allows(way)]]))


class EarlierRuns:
    """The runs since the landscape last changed its shape, aligned with each other."""

    _model: FittedGP  # of the aligned shots, which gives the hyperparameters
    _fitted_at: int  # shots
    _template: Template
    _typical: float  # a night's loss

    def __init__(self, cube: UnitCube, runs: Sequence[tuple[Shots, Array | None]]) -> None:
        """Each run comes with its claim: the start of the next one, if that was a new start."""
        self._cube = cube
        self._runs: list[Run] = []
        self._refitted: tuple[int, EarlierRuns] | None = None  # with so many of today's shots
        for shots, claim in runs:
            if not (self._add(shots) or self._begin(shots)):
                continue
            self._align()
            if claim is not None:
                loss = self._template.claim_loss(claim, RECALL.claim * self._typical)
                self._runs[-1] = self._runs[-1]._replace(claim=claim, claim_loss=loss)
                self._align()
            count = sum(len(run.shots) for run in self._runs)
            if count > self._fitted_at * (1 if shots is runs[-1][0] else RECALL.growth):
                self._model = FittedGP(cube, self._pooled(), self._model, refit=True)
                self._fitted_at = count
                self._align()

    def model(self, cube: UnitCube, shots: Shots, context: tuple[float, ...]) -> FittedGP | None:
        """Of the run that follows. None if its shots show another shape, or none was learned."""
        runs = self._for_today(shots.good()) if (thin := self._is_thin) else self
        if not (posterior := runs._locate(shots, context)):
            return None
        hint = runs._optimum + posterior.departure[:-2]
        fired = self._fired + shots if len(shots) else self._fired
        kind = ThinlyRecalledGP if thin else RecalledGP
        return kind(cube, shots, posterior, hint, fired)

    @property
    def _is_thin(self) -> bool:
        """Whether the runs have too few shots to show a shape, or too few off the floor."""
        if not self._runs:
            return False
        pooled, needed = self._pooled(), RECALL.long_run(self._cube.dim)
        return len(pooled) < needed or len(responsive(pooled)) < RECALL.off_floor * needed

    def _for_today(self, good: Shots) -> EarlierRuns:
        """Fitted for each shot while that is cheap, and then as the shots grow by a share."""
        earlier, total = len(self._pooled()), 0
        while (due := max(total + 1, int(total * RECALL.thin_growth))) <= earlier + len(good):
            total = due
        count = max(total - earlier, 0)
        if not self._refitted or self._refitted[0] != count:
            self._refitted = None  # or the copy would keep every earlier fit alive
            self._refitted = count, self._fitted_with(good[:count])
        return self._refitted[1]

    def _fitted_with(self, shots: Shots) -> EarlierRuns:
        """These runs, with hyperparameters that suit a later run too, unless it has another shape.

        A fit to a few shots is sure of a wrong shape, and would take the later ones for outliers.
        """
        if not (len(good := shots.good()) and self._locate(shots)):
            return self
        runs = copy.copy(self)
        later = aligned(self._later(good), self._runs[-1].departure, self._pivot)
        runs._model = FittedGP(self._cube, self._pooled() + later, local=False)
        runs._align()
        return runs

    def _add(self, shots: Shots) -> bool:
        runs = self._fitted_with(shots) if self._is_thin else self
        if posterior := runs._locate(shots):
            self._fired += shots
            self._runs.append(Run(posterior.shots, posterior.departure, posterior.step))
        return bool(posterior)

    def _begin(self, shots: Shots) -> bool:
        """Forget the runs so far for this one, unless it had no signal."""
        model, replicates = FittedGP(self._cube, shots), Replicates(shots.good())
        if replicates.are_flat or not (model.explains_costs or replicates.vary_widely):
            return False
        size = self._cube.dim + 2
        self._fired, self._runs = shots, [Run(shots.good(), np.zeros(size), np.zeros((size, size)))]
        self._model, self._fitted_at = model, len(shots)
        self._pivot = pivot_of(model.posterior.shots.cost)
        return True

    def _later(self, shots: Shots) -> Shots:
        """With times and rows that follow those of the runs so far."""
        last = self._runs[-1].shots
        time = shots.time + last.time[-1] + _APART
        return replace(shots, time=time, row=shots.row + last.row[-1] + 1)

    def _pooled(self) -> Shots:
        first, *others = (aligned(run.shots, run.departure, self._pivot) for run in self._runs)
        return sum(others, first)

    def _align(self) -> None:
        """One Gauss-Newton step for the departures of all runs together."""
        model, pooled, runs = self._model, self._pooled(), self._runs
        held = np.isin(pooled.row, model.posterior.shots.row) | (pooled.row > model.shots.row[-1])
        claims = [
            (run.claim - run.departure[:-2], run.claim_loss)
            for run in runs
            if run.claim is not None
        ]
        points, losses = zip((model.optimum, RECALL.first_loss / 3), *claims, strict=True)
        self._optimum: Array = np.average(points, axis=0, weights=np.reciprocal(losses))
        shots = model.posterior.denoise(pooled[held])
        self._template = Template(
            model.prior, shots, runs, self._optimum, self._pivot, self._cube.numeric
        )
        pairs = zip(runs, self._template.departures, strict=True)
        self._runs = [run._replace(departure=departure) for run, departure in pairs]
        self._expect_steps()

    def _expect_steps(self) -> None:
        """Sets the covariances of a usual night's step and of a jump, and the typical loss."""
        template, dim = self._template, self._cube.dim
        offsets = template.prior.hyper.offsets[:, :dim] * self._cube.numeric[:, None]
        anyhow, levels = np.zeros((2, dim + 2, dim + 2))
        anyhow[:dim, :dim] = offsets @ offsets.T
        anyhow /= template.loss(anyhow) or 1
        levels[dim:, dim:] = np.diag([RECALL.gain, RECALL.lift * template.prior.warp.span]) ** 2
        moves = np.diff(template.departures, axis=0)
        seen = moves[:, :, None] * moves[:, None, :] + RECALL.doubt * template.move_doubts()[1:]
        seen[:, dim:, :dim] = seen[:, :dim, dim:] = 0
        losses = np.array([template.loss(each) for each in seen])
        self._typical = float(np.median(losses)) if losses.any() else RECALL.first_loss
        # One realignment must not pass for the way that nights go.
        seen *= (RECALL.largest / np.maximum(losses / self._typical, RECALL.largest))[:, None, None]
        total = seen.sum(axis=0) + RECALL.anyhow * (self._typical * anyhow + levels)
        self._usual = total / (len(seen) + RECALL.anyhow)
        self._jump = self._usual + RECALL.jump * anyhow + RECALL.jump_levels**2 * levels

    def _locate(self, shots: Shots, context: tuple[float, ...] = ()) -> DepartedPosterior | None:
        """A later run under its most probable hypothesis; None if that is another shape."""
        if not self._runs:
            return None
        good = shots.good()
        good = self._later(tame(screened(good, wary=False)[0]) if len(good) else self._blank())
        last, here = self._runs[-1].departure, self._peaking_at(good[np.argsort(good.cost)[:1]])
        hypotheses = [
            Hypothesis(self._usual, RECALL.novelty, last, 0.0),
            Hypothesis(self._usual, RECALL.altered, last, RECALL.altered_odds),
            Hypothesis(self._jump, RECALL.jump_novelty, here, RECALL.jump_odds),
            Hypothesis(self._jump, 1.0, here, RECALL.other_odds),
        ]
        found = [DepartedPosterior(self._template, good, each, context) for each in hypotheses]
        best = max(found, key=lambda posterior: posterior.evidence)
        return None if best is found[-1] or best.is_flat else best

    def _blank(self) -> Shots:
        """A shot that tells nothing, for a run that has no result yet."""
        run = self._runs[-1]
        shot, zero = run.shots[np.argsort(run.shots.cost)[:1]], np.zeros(1, dtype=int)
        vast = 1e3 * self._template.moved(run.departure).warp.span
        return replace(shot, deviation=np.array([vast]), time=zero, row=zero)

    def _peaking_at(self, shot: Shots) -> Array:
        """The departure that takes the optimum to this shot, and a signal's height to its own."""
        *_, gain, lift = self._runs[-1].departure
        low, cost = self._template.prior.warp.low + lift - self._pivot, shot.cost[0] - self._pivot
        if low < 0 and 1e-9 < cost / low < 1e9:
            gain = np.log(cost / low)
        return np.asarray(np.r_[(shot.x[0] - self._optimum) * self._cube.numeric, gain, lift])
