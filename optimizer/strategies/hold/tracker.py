"""Feeds shots to the drifting quadratic, and deals with their noise, outliers and knocks."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...space import Array
from .backlog import TimedShot
from .quadratic import LEVEL, TREND, DriftingQuadratic
from .recall import recalled_curvatures
from .scale import CostScale
from .search import DARK, Search
from .shape import Shape, positive
from .survey import WIDEST, Survey

_FOLLOW = 0.3  # the share of the way to each shot that the reference moves
_SURPRISE, _SURPRISE_AGAIN = 3.3, 2.0  # deviations
_MISFIT = 0.08  # of a shot's rise; how far from quadratic a peak is taken to be
_LONG_PAUSE = 100  # periods
_SETTLING = 1000  # shots
_YOUNG, _YOUNG_PER_KNOB = 30, 6  # shots


class Suspect(NamedTuple):
    """A surprising shot. The next ones tell whether it was an outlier or a knock."""

    point: Array
    cost: float
    variance: float
    error: float


class Tracker:
    """What is believed of the peak, in the columns `knobs`. Costs are in the units of `scale`."""

    def __init__(self, survey: Survey, knobs: Array, spacing: Array) -> None:
        rest, count = survey.calm[0], len(knobs)
        self.knobs, self.scale = knobs, CostScale(survey)
        self.noise = self._assumed_noise = self.scale.first_noise
        self._widest = np.maximum(spacing, WIDEST)
        self.limits = self._widest.copy()  # of each knob's dither; bad shots shorten them
        self.excursion = 0.0  # the loss of the longest recent step
        self.failures = 0  # bad shots in a row
        self.suspects: list[Suspect] = []
        self.search: Search | None = None
        self._learnt, self._dark, self._outliers = 0, 0, 0.01
        self._wander, self._bias = 1e-3, 0.0  # the level's variance a period, over the noise's
        self._strays: list[Array] = []
        self._first_context = np.array(rest.context)
        self._varies = np.zeros(len(rest.context), bool)
        self.model = DriftingQuadratic(count, np.r_[rest.x[knobs], np.nan_to_num(rest.context)])
        self._settled = self.model.reference[:count]
        self._lagging, self._moves = self._settled, np.zeros((count, count))
        self._set_prior(survey)
        self._reshape()
        for shot in survey.shots:
            self.learn(shot)

    def _set_prior(self, survey: Survey) -> None:
        count, scale = len(self.knobs), self.scale
        hits = survey.hits or [(max(survey.reach, 1e-4), survey.clear)]
        total = max(2 * scale.scaled(survey.level + change) / step**2 for step, change in hits)
        fit = recalled_curvatures(survey, self.knobs, scale)
        curvatures = guess = np.full(count, total / count**0.6)  # one knob may have caused it all
        if fit:
            curvatures = positive(fit[0][:count], np.sqrt(np.diag(fit[1])[:count]))
            # The survey's steps test the fit, which may be of a peak that is no more.
            if curvatures.sum() < total / 30:
                fit, curvatures = None, guess
        self.model.widen(LEVEL, 100 * self.noise**2)
        self.model.introduce(np.arange(count), curvatures, 2.0 * self.probe_rise / count)
        if fit:
            self.model.assume(*fit)

    @property
    def probe_rise(self) -> float:
        """The loss at which a shot measures a curvature well."""
        rise = 8 * self.noise
        return min(rise, max(0.4, 2 * self.noise)) if self.scale.logarithmic else rise

    @property
    def is_young(self) -> bool:
        """Whether so few shots are learnt that the shape may still be a guess."""
        return self._learnt < _YOUNG + _YOUNG_PER_KNOB * len(self.knobs)

    def readings(self, context: tuple[float, ...]) -> Array:
        """The context as the model sees it: a missing reading is taken to be as of late."""
        known = self._varies & ~np.isnan(context or math.nan)
        return np.where(known, context or 0.0, self.model.reference[len(self.knobs) :])

    def learn(self, shot: TimedShot) -> None:
        self._note_context(np.array(shot.context))
        point = np.r_[shot.x[self.knobs], self.readings(shot.context)]
        offset = point - self.model.reference
        if math.isnan(shot.cost):
            self._fail(shot, offset)
        elif self.search:
            x = shot.x[self.knobs]
            at_home = self.shape.loss(x - self.search.home) < 0.1
            if self.search.add(x, brightness := self.scale.brightness(shot.cost), at_home):
                self.search, self._dark = None, 0
                self.scale.usual -= math.log(brightness) if brightness < 2 * DARK else 0
                self._move(point, self.scale.scaled(shot.cost))
        elif not self._strayed(shot, point):
            self.failures, self.limits = 0, np.minimum(1.003 * self.limits, self._widest)
            self.excursion = max(0.8 * self.excursion, self.shape.loss(offset))
            dark = self.scale.logarithmic and self.scale.brightness(shot.cost) < DARK
            self._dark = self._dark + 1 if dark else 0
            if self._dark >= 3:
                self.search, self.suspects = Search(self.model.reference[: len(self.knobs)]), []
            else:
                self._pass(shot.periods, (0 if dark else _FOLLOW) * offset)
                self._weigh(shot, point, self.shape.loss(offset))
        self._reshape()

    def _fail(self, shot: TimedShot, offset: Array) -> None:
        """Bad shots say nothing of the peak, but a knob that led to one is moved less far."""
        self.failures += 1
        if self.failures < _LONG_PAUSE and not self.search:
            self._pass(shot.periods, 0 * offset)
            losses = (offset**2 * self.shape.curvatures)[: len(self.knobs)]
            if losses[knob := losses.argmax()] > self.probe_rise:
                self.limits[knob] = min(self.limits[knob], 0.6 * abs(offset[knob]))

    def _strayed(self, shot: TimedShot, point: Array) -> bool:
        """A shot beyond the model's reach is passed over, unless the apparatus is to stay there."""
        reach = 4 if self.scale.logarithmic else 100 * max(self.probe_rise, self.excursion)
        if self.shape.loss(point - self.model.reference) < reach:
            self._strays = []
            return False
        near = [other for other in self._strays if self.shape.loss(point - other) < reach / 4]
        self._strays, cost = [*near, point], self.scale.scaled(shot.cost)
        good = cost < self.model.mean[LEVEL] - 3 * self.noise
        if good or len(near) >= 3 or shot.periods > _LONG_PAUSE:
            self._move(point, cost)
        return True

    def _move(self, point: Array, cost: float) -> None:
        """Start afresh at a point, with the shape that is known."""
        size = max(cost - self.scale.usual, self.probe_rise)
        self.model.restart(point, cost, 4 * self.noise**2 + (size / 4) ** 2)
        self.model.displace(self.shape.pull, 2 * size / len(self.knobs) * self.shape.drift)
        self._settled, self.excursion = point[: len(self.knobs)], size / 4
        self._strays, self.suspects, self.failures = [], [], 0

    def _weigh(self, shot: TimedShot, point: Array, distance: float) -> None:
        model, scale, cost = self.model, self.scale, self.scale.scaled(shot.cost)
        features = model.features(point - model.reference)
        expected, doubt = model.predict(features)
        stated = min(shot.deviation / scale.unscaled(cost)[1], 1e8)
        rise = min(distance, abs(cost - model.mean[LEVEL]))
        variance = max(self.noise, stated) ** 2 + (_MISFIT * rise) ** 2
        if scale.logarithmic:  # some of the noise does not fall with the signal
            variance += (
                self.noise**2 * 0.5 * math.expm1(2 * min(max(expected - scale.usual, 0), 2.3))
            )
        surprise = (cost - expected) / math.sqrt(doubt + variance)
        again = self.suspects and surprise * np.sign(self.suspects[-1].error) > _SURPRISE_AGAIN
        if not again:
            self._dismiss()
        if again or abs(surprise) > _SURPRISE:
            self.suspects.append(Suspect(point, cost, variance, cost - expected))
            if surprise > 0 and distance > self.probe_rise / 4:
                self._doubt_curvature(point - model.reference, min(cost - expected, 5 * distance))
            if len(self.suspects) >= 2 + (self._outliers > 0.02):
                self._knock()
        else:
            model.update(features, cost, variance)
            self._adapt(surprise, min(1.0, 2 * self.noise**2 / (doubt + variance)))

    def _doubt_curvature(self, offset: Array, error: float) -> None:
        """A long step that cost too much may mean that the peak is narrower that way."""
        normal = self.shape.curvatures * offset / (self.shape.curvatures @ offset**2)
        self.model.bend(2 * error * normal[self.model.rows] * normal[self.model.columns])

    def _dismiss(self) -> None:
        self._outliers += 0.01 * (len(self.suspects) - self._outliers)
        if self.suspects:
            self.noise *= 1 + max(0.03, 2 / (self._learnt + 5))
        self.suspects = []

    def _knock(self) -> None:
        """Surprises in a row: the peak has moved, or its height has changed."""
        model, size = self.model, min(abs(suspect.error) for suspect in self.suspects)
        model.widen(LEVEL, 4 * size**2)
        model.displace(self.shape.pull, 2.0 * size / len(self.knobs) * self.shape.drift)
        model.blur(self.shape.curvatures, 0.01)
        for point, cost, variance, _ in self.suspects:
            model.update(model.features(point - model.reference), cost, variance)
        self.excursion, self.suspects = max(self.excursion, size / 4), []
        self.noise *= 1.1

    def _adapt(self, surprise: float, weight: float) -> None:
        """Large errors mean more noise; errors that keep their sign, a moving level."""
        self._learnt += 1
        rate = weight * max(0.02, 1 / (self._learnt + 5))
        self.noise = max(
            self.noise * math.sqrt(1 + rate * (surprise**2 - 1)), self.scale.least_noise
        )
        self._wander = min(max(self._wander * math.exp(0.2 * surprise * self._bias), 1e-5), 3.0)
        self._bias += 0.2 * (surprise - self._bias)
        self.noise *= 1 + 0.002 * self.model.hurried  # quick drift can hide noise
        self._assumed_noise = max(0.999 * self._assumed_noise, min(self._assumed_noise, self.noise))
        # Only at first: doubts that no shot settles, as of a frozen knob, would grow without end.
        if self._learnt < _SETTLING and (ratio := self.noise / self._assumed_noise) > 1.1:
            self.model.inflate(ratio**2)
            self._assumed_noise = self.noise
        usual = self.scale.usual
        self.scale.follow(self.model.mean[LEVEL])
        if self.scale.logarithmic:  # a signal that slips away may mean that the shape is wrong
            self.model.blur(self.shape.curvatures, 0.1 * max(self.scale.usual - usual, 0))
        self._watch_travel()

    def _watch_travel(self) -> None:
        """The directions in which the optimum has moved are those in which it is likely to."""
        away = self.model.reference[: len(self.knobs)] - self._lagging
        self._lagging = self._lagging + 0.02 * away
        move = np.outer(away, away) / (self.shape.loss(away) + 3 * self.noise)
        self._moves += 0.005 * (move - self._moves)

    def _pass(self, periods: float, shift: Array) -> None:
        """Time passes: the level wanders, and the shape changes, most as the peak moves."""
        model, shape, wander = self.model, self.shape, self._wander
        periods = min(periods, 10 * _LONG_PAUSE)
        model.advance(periods, shift, shape.pull, shape.inverse, self.noise * shape.drift)
        model.widen(LEVEL, periods * wander * self.noise**2)
        model.widen(TREND, 0.1 * (wander * self.noise) ** 2 / (1 + 10 * wander))
        travel = 0.1 * (model.reference[: len(self.knobs)] - self._settled)
        self._settled = self._settled + travel
        loss = shape.loss(travel) / (1 if self.scale.logarithmic else 50 * self.noise)
        model.blur(shape.curvatures, 1e-5 * periods + min(0.1 * loss, 0.01))

    def _note_context(self, context: Array) -> None:
        """A reading enters the model when it first changes, with a prior that suits that change."""
        if self._varies.all():
            return
        count, first = len(self.knobs), self._first_context
        new = np.isnan(first) & ~np.isnan(context)
        first[new] = self.model.reference[count:][new] = context[new]
        change = np.nan_to_num(np.abs(context - first))
        if (begun := ~self._varies & (change > 1e-30 + 1e-12 * np.abs(first))).any():
            which, loss = count + np.flatnonzero(begun), self.probe_rise
            self.model.introduce(which, loss / change[begun] ** 2, loss)
            self._varies |= begun
            self._reshape()

    def _reshape(self) -> None:
        model = self.model
        model.collapse()
        self.shape = Shape.of(model, self.noise, self._moves)
        found, assumed = self.shape.curvatures, model.scales
        if (changed := (found < assumed / 3) | (found > assumed * 2)).any():
            model.rescale(np.where(changed, np.maximum(found, assumed / 1e4), assumed))
            model.collapse()
            self.shape = Shape.of(model, self.noise, self._moves)
