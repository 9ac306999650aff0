"""How far a knob's read-back may lie from the value that was sent."""

from collections import defaultdict
from typing import Any

from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.config.parameters import ParameterSpec

# As shares of the knob's range: always; if the knob stops there; if the replies' digits explain
# it; and if they have explained it at two different values, which a clamp could not have done.
FINEST, COARSEST_GRID, USUAL_ROUNDING, COARSEST_ROUNDING = 1e-4, 0.005, 0.01, 0.05
# The share of its value to which an instrument is usually good.
ACCURACY = 1e-3


class Tolerances:
    """By output, in the knob's units. They grow with what a knob is seen to do."""

    def __init__(self, instruments: InstrumentSet) -> None:
        self._instruments, self._experiment = instruments, instruments.experiment
        self._outputs = self._experiment.outputs
        self.learned: dict[str, float] = {}
        self._rounded_to: dict[str, set[float]] = defaultdict(set)

    def of(self, name: str, wanted: Any) -> float | None:
        """None for a choice, a whole number, a phase or a word, which the driver judges."""
        output = self._outputs[name]
        quantity = self._experiment.quantity(output.reference)
        if quantity.kind != "number" or quantity.period or self._spec(name).kind != "number":
            return None
        scale = self._scale(name, wanted)
        usual = max(FINEST * scale, ACCURACY * min(abs(wanted), scale))
        if quantity.tolerance is not None:
            usual = max(output.span(wanted, quantity.tolerance), 1e-12 * abs(wanted))
        if self._is_stated(name):
            return usual
        rounding = min(self._last_digit(name, wanted), USUAL_ROUNDING * scale)
        return float(max(usual, rounding, self.learned.get(name, 0)))

    def slack(self, name: str, wanted: Any) -> float:
        """The most that a grid or noise could explain; -1 where nothing may be learned."""
        if self._is_stated(name) or self.of(name, wanted) is None:
            return -1.0
        scale = self._scale(name, wanted)
        accuracy = min(ACCURACY * abs(wanted), 2 * USUAL_ROUNDING * scale)
        return float(1.001 * max(COARSEST_GRID * scale, accuracy))

    def widest(self, name: str, wanted: Any) -> float:
        """The most that could ever be allowed for."""
        if (slack := self.slack(name, wanted)) < 0:
            return self.of(name, wanted) or 0.0
        return max(self.of(name, wanted) or 0, slack, self._coarsest_digit(name, wanted))

    def learn(self, name: str, wanted: Any, present: Any, distance: float) -> bool:
        """The knob will come no nearer. Returns whether that is allowed for from now on."""
        if distance <= (slack := self.slack(name, wanted)):
            self.learned[name] = min(2 * distance, slack)
            return True
        if slack < 0:
            return False
        if distance <= (digit := self._coarsest_digit(name, wanted)):
            self._rounded_to[name].add(present)
            if len(self._rounded_to[name]) > 1:
                self.learned[name] = digit
                return True
        return False

    def _spec(self, name: str) -> ParameterSpec:
        return self._experiment.parameters[self._outputs[name].knob]

    def _last_digit(self, name: str, wanted: float) -> float:
        output = self._outputs[name]
        return 1.001 * output.span(wanted, self._instruments.resolution(output.reference))

    def _coarsest_digit(self, name: str, wanted: float) -> float:
        return min(self._last_digit(name, wanted), COARSEST_ROUNDING * self._scale(name, wanted))

    def _is_stated(self, name: str) -> bool:
        """Whether the experiment file itself gives the tolerance."""
        instrument, quantity = split_reference(self._outputs[name].reference)
        declared = self._experiment.instruments[instrument].quantities.get(quantity)
        return declared is not None and declared.tolerance is not None

    def _scale(self, name: str, wanted: float) -> float:
        spec = self._spec(name)
        low, high = spec.bounds
        if not low <= wanted <= high:
            return spec.extent[1] - spec.extent[0]
        return abs(wanted) if spec.log else high - low
