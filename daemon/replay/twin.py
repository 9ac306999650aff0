"""A stand-in for the apparatus, learned from its log: response, noise, drift and bad shots."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.log.reader import Log
from shotloop.daemon.replay.noise import Array, Noise
from shotloop.daemon.replay.valid_rows import valid_rows
from shotloop.optimizer import Surrogate

# Fewer would leave too few held-out shots to say anything of the twin's error.
FEWEST_SHOTS = 20
_USUAL = 0.9  # of the logged settings
_UNSURE = 0.1  # of the run's gain
_THIN = 5  # good shots for each dimension
_POOR_FIT = 0.85  # of the error that predicting the mean cost would give


class Twin:
    """Points are in the unit cube of `space`, whose start is where the logged run began."""

    def __init__(self, log: Log, *, until: int | None = None, seed: int = 0) -> None:
        settings, whole, header = log.settings(), log.space, log.header
        self._ignored = list(dict.fromkeys([*header.limits, *list(header.trade_off)[1:]]))
        points = np.array([whole.encode(values) for values in settings]).reshape(-1, whole.dim)
        rows, self.left_out = valid_rows(log, points, until)
        self.points, self._costs = points[rows], log.cost[rows]
        good = np.flatnonzero(np.isfinite(self._costs))
        if len(good) < FEWEST_SHOTS:
            raise InputError(
                f"a twin needs {FEWEST_SHOTS} good shots, and {log.path} has {len(good)}"
                + " outside its stuck, collapsed or outdated spans; --until SHOT overrides those"
                * bool(self.left_out)
            )
        if not np.ptp(costs := self._costs[good]):
            raise InputError(f"every cost in {log.path} is {costs[0]:g}, so it teaches nothing")
        first = whole.nearest(settings[log.informative.argmax()])
        self.space = space_from(
            {name: keys | {"start": first[name]} for name, keys in log.header.parameters.items()},
            log.header.constraints,
        )
        stated = log.shots["uncertainty"][rows]
        self._model = Surrogate(whole, [settings[row] for row in rows], self._costs, stated, seed)
        at_the_time = self._model.predict(self.points[good], good)[0]
        self._noise = Noise(at_the_time, costs - at_the_time)
        hidden, predicted, uncertainties = self._model.held_out()
        self._noise.widen(self._costs[hidden], predicted, uncertainties)

        fitted, deviations = self._model.predict(self.points)
        self._fitted = np.where(np.isnan(self._costs), np.inf, fitted)
        self._start, self._best = whole.encode(first), self.best_logged(len(rows))
        (start, best), unsure = self._model.predict(np.array([self._start, self._best]))
        self._start_cost, self._gain = float(start), float(start - best)
        self._gain_is_real = self._gain > 2 * np.hypot(*unsure)
        self._usual_doubt = np.quantile(deviations[good], _USUAL)
        self._settings = KDTree(np.unique(self.points, axis=0))
        self._widest_gap = np.quantile(self._settings.query(self._settings.data, [2])[0], _USUAL)

    def fire(self, point: Array, shot: int, rng: np.random.Generator) -> float | None:
        """One noisy shot, or None for a bad one. The drift stands still after the log's end."""
        if rng.random() < self._model.bad_probability(point)[0]:
            return None
        mean = self._model.predict(point, min(shot, len(self.points) - 1))[0]
        return float(rng.normal(mean, self._noise.at(mean))[0])

    def judge(self, point: Array) -> dict[str, Any]:
        """The noise-free cost at the log's end, so that drift cannot pass for a better setting."""
        (cost,), (deviation,) = self._model.predict(point)
        # However sure the model is, no shot bears out a cost well below the whole log's.
        unheard_of = self._gain_is_real and self._start_cost - cost > (1 + _UNSURE) * self._gain
        far = bool(unheard_of or self.is_far(point[None])[0])
        return {"cost": float(cost), "uncertainty": float(deviation), "far": far}

    def best_logged(self, shots: int) -> Array:
        """Of the log's first so many settings, the one that the twin rates best."""
        return np.asarray(self.points[self._fitted[:shots].argmin()])

    def share_of_gain(self, cost: float) -> float | None:
        """0 at the start and 1 at the best logged setting; None if those cannot be told apart."""
        return (self._start_cost - cost) / self._gain if self._gain_is_real else None

    def is_far(self, points: Array) -> NDArray[np.bool_]:
        """Where the twin is less sure than usual, and either unusually alone or badly unsure."""
        lonely = self._settings.query(points)[0] > self._widest_gap
        doubt = self._model.predict(points)[1]
        return np.asarray((doubt > self._usual_doubt) & (lonely | (doubt > _UNSURE * self._gain)))

    def described(self) -> dict[str, Any]:
        """What was learned, and how well it predicts shots that a second fit never saw."""
        model = self._model
        hidden, predicted, deviations = model.held_out()
        costs, noise = self._costs[hidden], self._noise.at(predicted)
        errors, spread = np.abs(costs - predicted), _rms(costs - np.nanmean(self._costs))
        (then,), (unsure_then,) = model.predict(self._best, 0)
        start, best = self.judge(self._start), self.judge(self._best)
        return {
            "shots": len(self.points),
            "bad": int(np.isnan(self._costs).sum()),
            "thin": bool(np.isfinite(self._costs).sum() < _THIN * self.space.dim),
            "ignored": self._ignored,
            "left_out": self.left_out,
            "start": start | {"noise": float(self._noise.at(start["cost"]))},
            "best": best | {"noise": float(self._noise.at(best["cost"]))},
            "best_at_first_shot": {"cost": float(then), "uncertainty": float(unsure_then)},
            "held_out": {
                "shots": len(hidden),
                "rms": _rms(errors),
                "noise": _rms(noise),
                "spread": spread,
                "poor": _rms(errors) > _POOR_FIT * spread,
                "within_two_deviations": float(np.mean(errors <= 2 * np.hypot(deviations, noise))),
            },
        }


def _rms(values: Array) -> float:
    return float(np.sqrt(np.mean(values**2)))
