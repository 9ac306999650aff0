"""Works out where a ramp must start for its first step not to be a jump."""

import math
from typing import Any

from shotloop.daemon.apparatus.faults import InstrumentFault
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.knobs import Knobs
from shotloop.daemon.apparatus.stalls import Stall, Stalls
from shotloop.daemon.apparatus.tolerances import COARSEST_ROUNDING
from shotloop.daemon.core.records import Values

# Seconds of `max_slew` that one step may span.
LONGEST_TICK = 0.2


class Origins(Knobs):
    """Weighs what each knob was sent against what it reads."""

    def __init__(self, instruments: InstrumentSet) -> None:
        super().__init__(instruments)
        self.stalls = Stalls(self.experiment)
        self.may_jump = True
        """A slew-limited knob that is nobody knows where may be sent to its safe value at once."""
        self._sent: Values = {}
        self._unconfirmed: Values = {}
        """The last value that each has taken, until it has been seen to arrive."""

    def recall(self, name: str, target: Any) -> float | None:
        """Where an output that cannot be read back was left. Raises if a slew limit needs that."""
        spec, output, sent = self.specs[name], self.outputs[name], self._sent.get(name)
        span = self.instruments.positions.get(output.reference) if spec.kind == "number" else None
        if span and sent is not None and span == (self.as_sent(name, sent),) * 2:
            return float(sent)
        if span:
            # If a ramp's last step may not have arrived, a step from its far end suits both ends.
            ends = sorted(map(output.to_knob, span), key=lambda end: abs(end - (target or 0)))
            count = float(self.quantity(name).kind == "integer")
            longest = max(spec.max_step or 0, (spec.max_slew or 0) * LONGEST_TICK)
            if abs(ends[1] - ends[0]) <= 1.01 * longest + output.span(ends[0], count):
                return float(ends[1])
        if spec.max_slew and not (self.may_jump and target is not None and target == spec.safe):
            raise InstrumentFault(
                output.instrument,
                f"{output.knob} cannot be ramped, as {output.reference} cannot be read back and "
                f"nothing says where it was left; {self._ask_a_person(name)}",
            )
        return None

    def _origin(self, name: str, target: Any, to_safe: bool) -> float | None:
        """What was sent if the knob is there, as a read-back is rounded."""
        if name in self.broken:
            if stall := self._stall(name):
                return self._after_stall(name, stall, target, to_safe)
            if name not in self.latest and self.specs[name].max_slew:
                why = f"{self.outputs[name].knob} cannot be ramped, as nothing says where it is"
                raise InstrumentFault(self.outputs[name].instrument, why)
            return self.latest.get(name)
        if not self.readable(name):
            return self.recall(name, target)
        sent, present = self._sent.get(name), self.found[name]
        if sent is not None and self.is_at(name, sent, present):
            return float(sent)
        self.require_credible(name)
        if stall := self._stall(name):
            return self._after_stall(name, stall, target, to_safe)
        return self._far_end(name, target, present, otherwise=present)

    def _far_end(self, name: str, target: float, reads: float, otherwise: float) -> float:
        """Of the read-back and a value sent that is a step away, a step from this suits both."""
        taken = self._unconfirmed.get(name)
        other = (
            otherwise if taken is None or not self._is_within_reach(name, reads, taken) else taken
        )
        return float(max(reads, other, key=lambda end: abs(end - target)))

    def _stall(self, name: str) -> Stall | None:
        """Unless the knob has since been seen somewhere else."""
        if (stall := self.stalls.get(name)) is None:
            return None
        if name not in self.broken:
            return stall if self._is_within_reach(name, stall.reads, self.found[name]) else None
        latest, ends = self.latest.get(name, math.inf), (stall.reads, stall.sent)
        return stall if any(self._is_within_reach(name, end, latest) for end in ends) else None

    def _is_vouched_for(self, name: str) -> bool:
        """A person has said that the read-back is true, so it is the knob that is stuck."""
        stall = self._stall(name)
        return bool(stall and stall.is_declared and not self._is_wide(name, stall))

    def _after_stall(self, name: str, stall: Stall, target: float, to_safe: bool) -> float:
        if not self._is_wide(name, stall):
            return self._far_end(name, target, stall.reads, otherwise=stall.sent)
        if to_safe and not math.isclose(stall.sent, target, abs_tol=1e-9 * self.specs[name].width):
            return stall.sent
        if not (to_safe or stall.is_declared) and self._is_a_floor(name, stall.reads):
            return stall.reads
        output = self.outputs[name]
        raise InstrumentFault(
            output.instrument,
            f"{output.reference} should be at {self.show(name, stall.sent)} but stays at "
            f"{self.show(name, stall.reads)}, so {output.knob} or its read-back is stuck, and a "
            f"ramp from the wrong value would be a jump; {self._ask_a_person(name)}",
        )

    def _is_a_floor(self, name: str, value: float) -> bool:
        """It stopped near its safe value or outside its bounds, as an instrument's limit does."""
        spec = self.specs[name]
        (low, high), (lowest, highest) = spec.bounds, spec.extent
        if lowest <= value < low or high < value <= highest:
            return True
        near = COARSEST_ROUNDING * spec.width
        return isinstance(spec.safe, float) and abs(value - spec.safe) <= near

    def _is_wide(self, name: str, stall: Stall) -> bool:
        return not self._is_within_reach(name, stall.reads, stall.sent)

    def _is_within_reach(self, name: str, present: float, value: float) -> bool:
        """Whether one step can take a knob to `value` from wherever it is when it reads so."""
        spec, output = self.specs[name], self.outputs[name]
        step = min(spec.max_step or math.inf, (spec.max_slew or math.inf) * LONGEST_TICK)
        count = output.span(present, 1) if self.quantity(name).kind == "integer" else 0
        # Just under a whole step of a grid, which would hide a step that was lost.
        blur = max(self.tolerances.widest(name, present), (1 - 1e-6) * max(spec.grid, count))
        return bool(abs(value - present) <= (1 + 1e-9) * step + blur)

    def _ask_a_person(self, name: str) -> str:
        knob = self.outputs[name].knob
        return f"look, and say where it is with: shotloop check FILE --offline --at {knob}=VALUE"
