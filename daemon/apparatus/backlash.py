"""Plans the detour by which a knob with backlash arrives from its one direction."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.records import Values

_HALVINGS = 8


class Backlash:
    """Knows which of `Experiment.outputs` have had their slack taken up."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.taken_up: set[str] = set()
        self._setting: Values = {}

    def applies(self, name: str, target: Any, insist: bool) -> bool:
        """The way to the safe value is always the straight one."""
        spec = self._experiment.parameters[self._experiment.outputs[name].knob]
        if not spec.approach or (insist and target == spec.safe):
            return False
        return bool(spec.bounds[0] <= target <= spec.bounds[1])

    @contextmanager
    def approaching(self, origins: Mapping[str, float | None], targets: Values) -> Iterator[Values]:
        """Gives where those of `origins` must go first that cannot go straight to their targets."""
        knob = {name: self._experiment.outputs[name].knob for name in targets}
        self._setting |= {knob[name]: value for name, value in targets.items()}
        knobs = {knob[k] for k in origins if not self._arrives_well(k, origins[k], targets[k])}
        points = self._turning_points(knobs) if knobs else {}
        turns = {name: points[knob[name]] for name in origins if knob[name] in points}
        self.taken_up -= turns.keys()
        well = {k for k in origins if self._arrives_well(k, turns.get(k, origins[k]), targets[k])}
        self.taken_up -= targets.keys()
        yield turns
        self.taken_up |= well

    def _arrives_well(self, name: str, origin: float | None, target: float) -> bool:
        """Whether a straight move ends with the slack on the right side."""
        if origin is None:
            return False
        spec = self._experiment.parameters[self._experiment.outputs[name].knob]
        travel = target - origin if spec.approach == "below" else origin - target
        return travel >= (0 if name in self.taken_up else 0.999 * (spec.overshoot or 0))

    def _turning_points(self, knobs: set[str]) -> Values:
        """As far past the targets as the bounds and the constraints allow."""
        experiment = self._experiment
        setting = experiment.space.start | self._setting
        broken = len(experiment.space.violations(setting))
        for halvings in range(_HALVINGS):
            turns = {knob: self._past(knob, 0.5**halvings) for knob in knobs}
            if len(experiment.space.violations(setting | turns)) <= broken:
                return turns
        return {}

    def _past(self, knob: str, share: float) -> float:
        spec, target = self._experiment.parameters[knob], self._setting[knob]
        (low, high), distance = spec.bounds, share * (spec.overshoot or 0)
        room = target - low if spec.approach == "below" else high - target
        if step := spec.grid:
            steps = min(math.ceil(distance / step - 1e-9), math.floor(room / step + 1e-9))
            distance = steps * step
        turn = target - distance if spec.approach == "below" else target + distance
        return float(min(max(turn, low), high))
