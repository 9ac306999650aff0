"""What the start and the best setting gave, and whether the difference is more than luck."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from shotloop.daemon.core.records import Measures, Values
from shotloop.daemon.views.analysis.evidence import Evidence
from shotloop.daemon.views.analysis.significance import p_value, standard_error
from shotloop.daemon.views.common.shots import FEWEST_TO_FIT
from shotloop.daemon.views.common.theme import Array

FEWEST_REPEATS = 3
FEWEST_WITNESSES = 5
CHANCE_OF_A_GAIN = 0.005
_MODELLED = "the model's estimate"


@dataclass(frozen=True)
class Estimate:
    """What a setting gives. With no cost, its shots were bad or it has had none."""

    values: Values
    cost: float | None
    uncertainty: float | None
    """None if it is not known."""
    basis: str
    readings: Measures = field(default_factory=dict)
    """Where the daemon gave them, as it does the next two."""
    confidence: float | None = None
    unmet: str = ""

    @classmethod
    def of(cls, known: dict[str, Any], basis: str) -> "Estimate":
        """From a `Best` or `Repeats` as plain data."""
        keys = ("values", "cost", "uncertainty", "readings", "confidence", "unmet")
        return cls(**{key: known[key] for key in keys if key in known}, basis=basis)


class Gain(NamedTuple):
    """How much lower the best's cost is than the start's."""

    size: float
    error: float | None
    verdict: Literal["clear", "within noise", "too few shots", "same setting", "other context"]


class Comparison:
    """The start against the best. `known` is the daemon's best setting, which always stands."""

    def __init__(
        self, shots: Evidence, known: dict[str, Any] | None, confirmation: dict[str, Any] | None
    ) -> None:
        self._shots, self._confirmation = shots, confirmation
        self.start, self.best = self._start(), self._best(known)

    @cached_property
    def gain(self) -> Gain | None:
        start, best = self.start, self.best
        if best is None or best.cost is None or start.cost is None:
            return None
        if start.values == best.values:
            return Gain(0.0, None, "same setting")
        size = start.cost - best.cost
        if start.uncertainty is None:
            return Gain(size, None, "too few shots")
        if self._confirmation and self._confirmation["best"]["values"] == best.values:
            if best.uncertainty is None:
                return Gain(size, None, "too few shots")
            clear = self._confirmation["verdict"] == "better"
            error = math.hypot(start.uncertainty, best.uncertainty)
            return Gain(size, error, "clear" if clear else "within noise")
        if self._shots.has_context or self._shots.is_held:
            return Gain(size, None, "other context")
        if len(witnesses := self._witnesses(best.values)) < FEWEST_REPEATS:
            return Gain(size, None, "too few shots")
        # The start was measured long before the best, so a drift may pass for a gain.
        drift = self._shots.drift.size if self._shots.drift else 0.0
        error = math.hypot(start.uncertainty, standard_error(witnesses), drift / 2)
        chance = p_value(start.cost - witnesses.mean(), error, 2 * (len(witnesses) - 1))
        verdict: Any = "clear" if chance < CHANCE_OF_A_GAIN and size > 0 else "within noise"
        return Gain(size, math.hypot(error, best.cost - witnesses.mean()), verdict)

    def _witnesses(self, values: Values) -> Array:
        """Costs that speak for the best setting, without the luck that made it look best.

        They are its repeats, or else the shots that fits which never saw them rate highest.
        """
        shots = self._shots
        repeats = shots.cost[shots.rows_at(values) & shots.good]
        if len(repeats) >= FEWEST_REPEATS or (checked := shots.validation) is None:
            return np.asarray(repeats)
        count = max(FEWEST_WITNESSES, len(checked) // 20)
        rated = np.argsort(checked.predict(checked.points, at_end=True))
        return np.asarray(checked.measured[rated[:count]])

    def _start(self) -> Estimate:
        shots = self._shots
        if self._confirmation and (side := self._confirmation["start"])["repeats"]:
            return Estimate.of(side, f"mean of {side['repeats']} repeats")
        declared = all("start" in keys for keys in shots.header.parameters.values())
        # A frozen knob takes the start that was fired away from the one that was declared.
        fired = shots.informative & (shots.shots.source == "start")
        if not fired.any() and (declared or not shots.informative.any()):
            return self._measured(shots.space.start)
        # With no start on record, as in an imported log, the first shot stands for it.
        first = np.argmax(fired if fired.any() else shots.informative)
        return self._measured(shots.setting(int(first)))

    def _best(self, known: dict[str, Any] | None) -> Estimate | None:
        shots = self._shots
        if known:
            return self._daemons(known)
        if shots.is_held and shots.allowed.any():
            return self._measured(shots.setting(np.flatnonzero(shots.allowed)[-1]))
        if shots.model and len(rows := shots.fitted[shots.allowed[shots.fitted]]):
            # Among settings that were tried: nothing would check the model's word on another.
            costs = shots.model.mean(shots.points[rows])
            values, cost = shots.setting(rows[np.argmin(costs)]), float(costs.min())
            witnesses = self._witnesses(values)
            error = math.hypot(standard_error(witnesses), cost - witnesses.mean())
            return Estimate(values, cost, error, _MODELLED)
        return None if shots.lowest is None else self._measured(shots.setting(shots.lowest))

    def _daemons(self, known: dict[str, Any]) -> Estimate:
        if known.get("basis") == "measured":
            return replace(Estimate.of(known, "a single shot, which may be luck"), uncertainty=None)
        if known.get("basis") == "confirmed" and (sides := self._confirmation):
            side = sides["best" if sides["best"]["values"] == known["values"] else "start"]
            return Estimate.of(known, f"mean of {side['repeats']} repeats")
        best = Estimate.of(known, self._modelled(known["values"]))
        # A model of a few shots cannot tell noise from shape, so its error means little.
        return best if self._shots.good.sum() >= FEWEST_TO_FIT else replace(best, uncertainty=None)

    def _modelled(self, values: Values) -> str:
        tried = self._shots.rows_at(values).any()
        return _MODELLED if tried else "predicted; no shot was taken there"

    def _measured(self, values: Values) -> Estimate:
        shots = self._shots
        there = shots.rows_at(values)
        if len(rows := np.flatnonzero(there & shots.good)):
            cost = float(shots.cost[rows].mean())
            error = None
            # A stated uncertainty may be a placeholder, so it only ever adds to the measured noise.
            if noise := shots.noise_at(values, cost):
                error = float(np.fmax(noise.size, shots.stated[rows[0]])) / math.sqrt(len(rows))
            basis = "one shot" if len(rows) == 1 else f"mean of {len(rows):,} shots"
            return Estimate(values, cost, error, basis)
        if (there & shots.informative).any():
            return Estimate(values, None, None, "its shots were bad")
        if shots.model is None:
            return Estimate(values, None, None, "not measured")
        cost, deviation = (float(x[0]) for x in shots.model.predict(shots.space.encode(values)))
        noise = shots.noise_at(values, cost)
        error = math.hypot(deviation, noise.size) if noise else None
        return Estimate(values, cost, error, self._modelled(values))
