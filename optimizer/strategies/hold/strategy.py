"""Keeps an apparatus at a moving optimum, with the least dither that still follows it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ...data import Estimate, History
from ...space import Array, UnitCube
from ..base import Strategy, Suggestion
from .backlog import Backlog, TimedShot
from .planner import Planner, longest_dither
from .quadratic import LEVEL
from .survey import Survey, same
from .tracker import Tracker

_MOST_UNLIKE = 3  # shots in a row with other options, after which those are held
_PROBES_IN_A_ROW = 4  # the shot between them keeps the level known


class Hold(Strategy):
    """Surveys the noise, and then fires near where a Kalman filter expects the optimum to be."""

    history_type = Backlog
    resumes = True

    def __init__(self, cube: UnitCube, history: History, options: dict[str, Any], seed: int):
        super().__init__(cube, history, options, seed)
        assert isinstance(history, Backlog)
        self._backlog, history.intercept = history, self._intercept
        self._knobs = np.flatnonzero(cube.numeric & UnitCube(cube.space.whole).free)
        self._survey = Survey(cube.spacing * cube.numeric)
        self._choices, self._unlike = ~cube.numeric, 0
        self._tracker: Tracker | None = None
        self._home: Array | None = None
        # A start that the user gave is measured once, whatever earlier runs say.
        self._start = UnitCube(cube.space.whole).start
        self._start_given = cube.space.has_given_start
        self._start_owed = self._start_given
        self._start_cost: float | None = None
        self._latest_cost = math.nan

    @property
    def model_free(self) -> bool:
        return False

    def new_run(self) -> Strategy:
        """Earlier shots still give the peak's shape, but its height and place may have changed."""
        survey, self._start_owed = self._survey, False
        if self._start_cost is None or self._rests_at_start():
            self._start_cost = -math.inf  # no earlier run found the start to be poor
        if not survey.done:
            survey.new_run()
            self._home = None
        return self

    def suggest(self, rng: np.random.Generator) -> Suggestion:
        tracker, pending = self._caught_up(), self.history.waiting
        if not tracker:
            return self._surveying(rng)
        owed, self._start_owed = self._start_owed and self._start_cost is None, False
        if owed and self.cube.allows(self._start):
            return Suggestion(self._start, "start", insist=True)
        planner = self._planner(tracker, 1 + len(pending))
        if tracker.search:
            if (step := tracker.search.step(tracker.shape.inverse, rng)) is None:
                return Suggestion(planner.centre, "rest")
            point = planner.centre.copy()
            point[self._knobs] = step
            return Suggestion(point, "search")
        planner.expect(pending[-32:])
        may_probe = self.history.begun % (_PROBES_IN_A_ROW + 1) and not tracker.suspects
        if may_probe and tracker.failures < 2 and (probe := planner.probe(rng)) is not None:
            return Suggestion(probe, "probe")
        if (dither := planner.dither(rng)) is None or same(dither, planner.centre):
            return Suggestion(planner.centre, "rest")
        return Suggestion(dither, "dither")

    def best(self) -> Estimate:
        if not (tracker := self._caught_up()):
            survey, home = self._survey, self._place_of_rest()
            if survey.calm and same(home, survey.calm[0].x):
                return Estimate(home, survey.level, math.inf)
            shots = sorted(survey.earlier, key=lambda shot: float(np.abs(shot.x - home).max()))
            return Estimate(home, shots[0].cost if shots else self._latest_cost, math.inf)
        planner = self._planner(tracker, 0)
        if tracker.search:
            return Estimate(planner.centre, 0.0, math.inf)
        x = planner.surest_from(self._survey.calm[0].x) if tracker.is_young else planner.centre
        level, variance = tracker.model.predict(planner.features(x[None])[0])
        # The mean of a noisy signal's logarithm lies below the logarithm of its mean.
        bias = tracker.noise**2 / 2 if tracker.scale.logarithmic else 0.0
        cost, slope = tracker.scale.unscaled(level - bias)
        unknown = tracker.suspects or tracker.failures > 5
        return Estimate(x, cost, math.inf if unknown else slope * math.sqrt(variance))

    def noise(self) -> float:
        if not (tracker := self._caught_up()):
            return self._survey.noise if self._survey.rested else math.inf
        return tracker.noise * tracker.scale.unscaled(tracker.model.mean[LEVEL])[1]

    def _intercept(self, shot: TimedShot) -> bool:
        """The survey is cheap, and reads each shot as it comes, so that none of its own is lost."""
        if self._start_cost is None and same(shot.x, self._start):
            self._start_cost = shot.cost
        self._latest_cost = self._latest_cost if math.isnan(shot.cost) else shot.cost
        if self._survey.done:
            return False
        self._survey.add(shot)
        return True

    def _caught_up(self) -> Tracker | None:
        """The tracker, with every shot learnt; None until the survey is done."""
        for shot in self._backlog.take():
            if not self._intercept(shot):
                self._learn(shot)
        if self._survey.done and (self._survey.calm[0].x > self.cube.high)[self._choices].any():
            self._survey_again()
        return self._begun() if self._survey.done else None

    def _begun(self) -> Tracker:
        if not self._tracker:
            self._tracker = Tracker(self._survey, self._knobs, self.cube.spacing[self._knobs])
        return self._tracker

    def _learn(self, shot: TimedShot) -> None:
        alike = same(shot.x[self._choices], self._survey.calm[0].x[self._choices])
        self._unlike = 0 if alike else self._unlike + 1
        if alike:
            self._begun().learn(shot)
        elif self._unlike >= _MOST_UNLIKE:
            self._survey_again()
            self._home = shot.x

    def _survey_again(self) -> None:
        """A choice has changed, and another option may have another peak."""
        self._home, self._unlike = self._survey.calm[0].x.copy(), 0
        self._home[self._knobs] = self._begun().model.reference[: len(self._knobs)]
        self._survey, self._tracker = Survey(self.cube.spacing * self.cube.numeric), None

    def _planner(self, tracker: Tracker, ahead: int) -> Planner:
        return Planner(tracker, self.cube, self._survey.calm[0].x, self.context, ahead)

    def _surveying(self, rng: np.random.Generator) -> Suggestion:
        survey, cube, home = self._survey, self.cube, self._place_of_rest()
        moving = cube.numeric & cube.free
        if not (survey.rested and same(home, survey.calm[0].x) and moving.any()):
            return Suggestion(home, "rest")
        pending = max(map(survey.distance, self.history.waiting), default=0.0)
        if not (step := survey.step(pending if pending > 1e-9 else 0.0)):
            return Suggestion(home, "rest")
        step = max(step, cube.spacing[moving].min())
        steps = np.minimum(step, longest_dither(cube))
        points = cube.feasible(home + steps * moving * rng.choice([-1, 1], (16, cube.dim)), 2)
        moved = np.count_nonzero(np.abs(points - home) > 1e-9, axis=1)
        return Suggestion(points[moved.argmax()], "survey")

    def _rests_at_start(self) -> bool:
        return len(calm := self._survey.calm) > 1 and same(calm[0].x, self._start)

    def _place_of_rest(self) -> Array:
        """The start, unless earlier shots went on from it to something better."""
        survey, cube = self._survey, self.cube
        resting = survey.calm[0].x if survey.calm else None
        if self._home is None and not survey.earlier:
            self._home = cube.start if self._start_given or resting is None else resting
        home = None if self._home is None else cube.repair(self._home)
        if home is not None and (
            not survey.earlier or (resting is not None and same(home, resting))
        ):
            return home
        shots = sorted([*survey.earlier, *survey.calm], key=lambda shot: shot.cost)
        tried = self._start_cost is not None and not self._rests_at_start()
        poor = tried and not (self._start_cost or 0.0) <= shots[len(shots) // 4].cost
        if self._start_given and not poor:
            self._home = self._start
        else:  # the most central of the best few, since the very best may be luck
            best = np.array([shot.x for shot in shots[: min(5, 1 + len(shots) // 8)]])
            self._home = best[np.abs(best[:, None] - best).sum(axis=(1, 2)).argmin()]
        return cube.repair(self._home)
