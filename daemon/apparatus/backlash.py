"""Plans the detour by which a knob with backlash arrives from its one direction."""

import math
from collections.abc import Mapping

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.records import Values

_HALVINGS = 8


class Backlash:
    """Knows which outputs have had their slack taken up. Names are those of `Experiment.outputs`."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self.taken_up: set[str] = set()
        self._setting: Values = {}

    def detour(self, origins: Mapping[str, float | None], targets: Values) -> Values:
        """Where those of `origins` must go first that cannot go straight to their targets."""
        outputs = self._experiment.outputs
        self._setting |= {outputs[name].knob: value for name, value in targets.items()}
        knobs = {
            outputs[name].knob
            for name, origin in origins.items()
            if not self.arrives_well(name, origin, targets[name])
        }
        turns = self._turning_points(knobs) if knobs else {}
        return {name: turns[outputs[name].knob] for name in origins if outputs[name].knob in turns}

    def arrives_well(self, name: str, origin: float | None, target: float) -> bool:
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
        assert spec.overshoot and isinstance(spec.min, float) and isinstance(spec.max, float)
        distance = share * spec.overshoot
        room = target - spec.min if spec.approach == "below" else spec.max - target
        if step := spec.step or spec.integer:
            steps = min(math.ceil(distance / step - 1e-9), math.floor(room / step + 1e-9))
            distance = steps * step
        turn = target - distance if spec.approach == "below" else target + distance
        return float(min(max(turn, spec.min), spec.max))
