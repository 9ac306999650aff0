"""Moves knobs within their slew rates and steps, and sees that they arrive and stay."""

import math
import time
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np

from shotloop.daemon.apparatus.backlash import Backlash
from shotloop.daemon.apparatus.faults import InstrumentFault, JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.tolerances import Tolerances, extent
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.config.knob_rules import as_sent
from shotloop.daemon.config.parameters import ParameterSpec
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.records import Values
from shotloop.drivers import Curve

RAMP_TICK = 0.02
POLL = 0.01

# A reading that is astray is taken again, in case it was noise.
READS_BEFORE_BLAME = 5
# A knob that was slow to arrive must stay for this share of its travel, in case it overshoots.
DWELL, LONGEST_DWELL = 0.5, 1.0
# The share of a step by which a knob may overshoot it.
OVERSHOOT = 1.0
# How often a move that insists starts again from where somebody else has put the knob.
MOST_RESTARTS = 50

# Waits for some seconds. It may raise, to end the move where it stands.
Wait = Callable[[float], None]


class Actuators:
    """The knobs' outputs, by their names in `Experiment.outputs` and in the knobs' own units."""

    def __init__(self, instruments: InstrumentSet) -> None:
        self.instruments, self.experiment = instruments, instruments.experiment
        self.outputs, self.backlash = self.experiment.outputs, Backlash(self.experiment)
        self.specs = {k: self.experiment.parameters[out.knob] for k, out in self.outputs.items()}
        self.references = {name: output.reference for name, output in self.outputs.items()}
        self.read_back: dict[str, Any] = {}
        """The latest read-backs by instrument.quantity, in the quantities' units."""
        self.may_jump = True
        """A slew-limited knob that is nobody knows where may be sent to its safe value at once."""
        self.found: Values = {}
        """Each knob's latest read-back."""
        self.tolerances = Tolerances(instruments)
        self.slow: set[str] = set()
        """Those that have been seen away from a value just sent."""
        self.before_write: Callable[[str], None] = lambda _: None
        """Given the instrument's name, unless the move insists. It may raise."""
        self._sent: Values = {}
        self._expected: dict[str, tuple[Any, Any]] = {}
        """Each knob is between where it was last seen and where it was last sent."""

    def readable(self, name: str) -> bool:
        return self.instruments.can_read_back(self.references[name])

    def outputs_of(self, knob: str) -> list[str]:
        return list(self.experiment.by_output({knob: None}))

    def read(self, name: str) -> Any:
        reference = self.references[name]
        self.read_back[reference] = raw = self.instruments.get(reference)
        self.found[name] = present = self.outputs[name].to_knob(raw)
        return present

    def recall(self, name: str, target: Any) -> float | None:
        """Where an output that cannot be read back was left. Raises if a slew limit needs that."""
        spec, output, sent = self.specs[name], self.outputs[name], self._sent.get(name)
        span = self.instruments.positions.get(output.reference) if spec.kind == "number" else None
        if span and sent is not None and span == (self._as_sent(name, sent),) * 2:
            return float(sent)
        if span:
            # If a ramp's last step may not have arrived, a step from its far end suits both ends.
            ends = sorted(map(output.to_knob, span), key=lambda end: abs(end - (target or 0)))
            longest = max(spec.max_step or 0, (spec.max_slew or 0) * 10 * RAMP_TICK)
            if abs(ends[1] - ends[0]) <= 1.01 * longest + output.span(ends[0], self._count(name)):
                return float(ends[1])
        if spec.max_slew and not (self.may_jump and target is not None and target == spec.safe):
            raise InstrumentFault(
                output.instrument,
                f"{output.knob} cannot be ramped, as {output.reference} cannot be read back and "
                f"nothing says where it was left; look, and say so with: "
                f"shotloop check FILE --offline --at {output.knob}=VALUE",
            )
        return None

    def is_at(self, name: str, wanted: Any, present: Any) -> bool:
        if (tolerance := self.tolerances.of(name, wanted)) is None:
            return self._agrees(name, wanted, present)
        return bool(abs(present - wanted) <= tolerance)

    def is_within_bounds(self, name: str, present: Any) -> bool:
        """The way to the safe value counts as within."""
        spec = self.specs[name]
        if spec.choices:
            places = [*spec.choices, *([] if spec.safe is None else [spec.safe])]
            return any(self.is_at(name, place, present) for place in places)
        low, high = extent(spec)
        bound = low if present < low else high
        is_noise = _distance(present, bound) <= self.tolerances.slack(name, bound)
        return is_noise or self._is_between(name, low, high, present)

    def first_beyond_bounds(self, names: Iterable[str]) -> str:
        """In words, or nothing. It changes no state, so the guard's thread may ask."""
        for name in filter(self.readable, names):
            present = self.outputs[name].to_knob(self.instruments.get(self.references[name]))
            if not self.is_within_bounds(name, present):
                reads = f"{self.references[name]} reads {self._show(name, present)}"
                return f"{reads}, which is beyond the bounds of {self.outputs[name].knob}"
        return ""

    def as_start(self, name: str, present: Any) -> Any:
        """A value read back, as the parameter's own: instruments round, and respell words."""
        spec = self.specs[name]
        if spec.choices:
            return next((c for c in spec.choices if self.is_at(name, c, present)), present)
        assert isinstance(spec.min, float) and isinstance(spec.max, float)
        if not spec.min <= present <= spec.max:
            bound = spec.min if present < spec.min else spec.max
            near = self._agrees(name, bound, present)
            return bound if near or self.is_at(name, bound, present) else float(present)
        if step := spec.step or spec.integer:
            steps = min(round((present - spec.min) / step), (spec.max - spec.min) // step)
            return spec.min + steps * step
        return float(present)

    def forget(self, names: Iterable[str]) -> None:
        """Take these knobs as they are next found, whoever put them there."""
        for name in names:
            self._expected.pop(name, None)
            self.backlash.taken_up.discard(name)

    def verify(self) -> None:
        """Raise JobError if somebody else has moved a knob."""
        for name in list(self._expected):
            self._look(name)

    def move(self, values: Values, wait: Wait, *, insist: bool = False) -> None:
        """Send the knobs, and wait until they read back so.

        Ramped knobs travel together in a straight line, which keeps their constraints. It stops at
        a knob that somebody else has moved, or with `insist` goes on from where that knob now is.
        """
        targets = {name: value for name, value in values.items() if name in self.specs}
        origins = {}
        for name, target in targets.items():
            if self.backlash.applies(name, target, insist):
                if insist:
                    self.forget([name])
                if self.readable(name):
                    self._look(name)
                origins[name] = self._origin(name, target)
        with self.backlash.approaching(origins, targets) as turns:
            self._go(targets | turns, wait, insist)
            if turns:
                wait(0 if all(map(self.readable, turns)) else self.experiment.shot.settle)
                self._go({name: targets[name] for name in turns}, wait, insist)

    def _go(self, targets: Values, wait: Wait, insist: bool) -> None:
        for restarts_left in reversed(range(MOST_RESTARTS if insist else 1)):
            try:
                self._send(targets, wait, insist)
                self.await_arrival(targets, wait)
                return
            except JobError as error:
                if error.failure is not Failure.DISTURBED or not restarts_left:
                    raise

    def _send(self, targets: Values, wait: Wait, insist: bool) -> None:
        ramps = {}
        for name in targets:
            ramped = _is_ramped(self.specs[name])
            if insist:
                self.forget([name])
            if self.readable(name) and (ramped or not insist):
                self._look(name)
            if ramped and (origin := self._origin(name, targets[name])) is not None:
                ramps[name] = origin
        for name, target in targets.items():
            if name not in ramps:
                self._write(name, target, insist)
        if ramps:
            self._ramp(ramps, targets, wait, insist)

    def await_arrival(self, targets: Values, wait: Wait) -> None:
        for name, target in targets.items():
            if self.readable(name):
                self._await(name, target, wait)

    def _look(self, name: str) -> None:
        seen, sent = self._expected.get(name, (None, None))
        readings = []
        for tries in range(READS_BEFORE_BLAME):
            if tries:
                time.sleep(POLL)
            readings.append(present := self.read(name))
            if sent is None:
                self._expected[name] = (present, present)
                return
            if self._is_on_its_way(name, seen, sent, present):
                self._expected[name] = (sent if self.is_at(name, sent, present) else present, sent)
                return
        # A hand leaves a knob still, and noise does not.
        farthest = max(_distance(reading, sent) for reading in readings)
        is_noise = len(set(readings)) > 1 and farthest <= self.tolerances.slack(name, sent)
        if not (is_noise and self.tolerances.learn(name, sent, present, farthest)):
            raise self._disturbed(name, sent, present)

    def _is_on_its_way(self, name: str, seen: Any, sent: Any, present: Any) -> bool:
        if self._is_between(name, seen, sent, present):
            return True
        # A knob that has yet to arrive may round past what was sent, or overshoot it.
        if seen == sent or (slack := self.tolerances.slack(name, sent)) < 0:
            return False
        beyond = _distance(present, sent) - OVERSHOOT * _distance(seen, sent)
        return min(_distance(present, seen), beyond) <= slack

    def _origin(self, name: str, target: Any) -> float | None:
        """Where a ramp starts: what was sent if the knob is there, as a read-back is rounded."""
        sent = self._sent.get(name)
        if not self.readable(name):
            return self.recall(name, target)
        if sent is not None and self.is_at(name, sent, self.found[name]):
            return float(sent)
        return float(self.found[name])

    def _ramp(self, origins: dict[str, float], targets: Values, wait: Wait, insist: bool) -> None:
        spans = [(abs(targets[name] - origins[name]), self.specs[name]) for name in origins]
        seconds = max(span / (spec.max_slew or math.inf) for span, spec in spans)
        fewest_steps = max(1.0, *(span / (spec.max_step or math.inf) for span, spec in spans))
        left, tick = 1.0, RAMP_TICK
        while left > 0:
            share = min(left, 1 / fewest_steps, tick / seconds if seconds else 1.0)
            # Time spent writing is not counted, as we cannot know when in it the value changed.
            wait(share * seconds)
            look = left < 1 or share * seconds > POLL / 10
            left = 0.0 if math.isclose(share, left) else left - share
            began = time.monotonic()
            for name, origin in origins.items():
                if look and self.readable(name):
                    self._look(name)
                self._write(name, self._between(name, origin, targets[name], left), insist)
            tick = max(RAMP_TICK, min(time.monotonic() - began, 10 * RAMP_TICK))

    def _between(self, name: str, origin: float, target: float, left: float) -> float:
        if not left:
            return target
        quantity = self.experiment.quantity(self.references[name])
        travelled = (1 - left) * (target - origin)
        output = self.outputs[name]
        is_smooth = quantity.kind == "number" or output.spec.converts
        value = origin + (travelled if is_smooth else math.trunc(travelled))
        # An instrument found just outside its driver's range must still be able to come back.
        low = -math.inf if quantity.min is None else quantity.min
        high = math.inf if quantity.max is None else quantity.max
        raw = output.to_quantity(value)
        return value if low <= raw <= high else float(output.to_knob(min(max(raw, low), high)))

    def _write(self, name: str, value: Any, insist: bool) -> None:
        if not insist:
            self.before_write(self._instrument(name))
        self._sent[name] = value
        if name in self._expected:
            self._expected[name] = (self._expected[name][0], value)
        if overruled := self.experiment.overruled_by(self.references[name]):
            self.forget(knob for knob, to in self.references.items() if to in overruled)
        if isinstance(value := self._as_sent(name, value), list):
            value = Curve(np.array(self.specs[name].knot_times), np.array(value))
        self.instruments.set(self.references[name], value)

    def _as_sent(self, name: str, value: Any) -> Any:
        return as_sent(self.outputs[name], self.experiment.quantity(self.references[name]), value)

    def _agrees(self, name: str, wanted: Any, present: Any) -> bool:
        both = self._as_sent(name, wanted), self._as_sent(name, present)
        return self.instruments.agrees(self.references[name], *both)

    def _count(self, name: str) -> float:
        """The step of a quantity that takes whole numbers."""
        return float(self.experiment.quantity(self.references[name]).kind == "integer")

    def _await(self, name: str, target: Any, wait: Wait) -> None:
        """Wait for as long as the knob keeps coming nearer, and then until it stays."""
        instrument, tolerance = self._instrument(name), self.tolerances.of(name, target)
        patience = max(self.experiment.instruments[instrument].timeout, self.experiment.shot.settle)
        began = progress = time.monotonic()
        nearest, farthest, dwell, stays_until = math.inf, 0.0, 0.0, -math.inf
        while True:
            present, now = self.read(name), time.monotonic()
            distance = _distance(present, target)
            if not self.is_at(name, target, present):
                self.slow.add(name)
                dwell = min(DWELL * (now - began) + 2 * POLL, LONGEST_DWELL)
                stays_until, farthest = now + dwell, max(farthest, distance)
            elif now >= stays_until:
                break
            if distance < nearest - (tolerance or 0) / 10:
                nearest, farthest, progress = distance, distance, now
                self._expected[name] = (present, target)
            elif now - progress > patience + dwell:
                if not self.tolerances.learn(name, target, present, farthest):
                    self._stopped_short(name, target, present)
                break
            wait(POLL)
        self._expected[name] = (target, target)

    def _stopped_short(self, name: str, target: Any, present: Any) -> None:
        reference, seen = self.references[name], self._expected.get(name, (present,))[0]
        if not self._is_on_its_way(name, seen, target, present):
            raise self._disturbed(name, target, present)
        raise InstrumentFault(
            self._instrument(name),
            f"{reference} was set to {self._show(name, target)} but stays at "
            f"{self._show(name, present)}; narrow the bounds of {self.outputs[name].knob} if "
            "it cannot go there, state a `tolerance` if it rounds, or raise the instrument's "
            "`timeout` if it is slow",
        )

    def _disturbed(self, name: str, wanted: Any, present: Any) -> JobError:
        beyond = "" if self.is_within_bounds(name, present) else ", which is beyond its bounds"
        message = (
            f"somebody else moved {self.outputs[name].knob}: {self.references[name]} was at "
            f"{self._show(name, wanted)} and reads {self._show(name, present)}{beyond}"
        )
        return JobError(Failure.DISTURBED, message)

    def _is_between(self, name: str, first: Any, second: Any, present: Any) -> bool:
        if self.is_at(name, second, present) or self.is_at(name, first, present):
            return True
        are_numbers = _are_numbers(first, second, present)
        return are_numbers and bool(min(first, second) <= present <= max(first, second))

    def _instrument(self, name: str) -> str:
        return split_reference(self.references[name])[0]

    def _show(self, name: str, value: Any) -> str:
        value = self._as_sent(name, value)
        shown = f"{value:.9g}" if isinstance(value, float) else value
        return f"{shown} {self.experiment.quantity(self.references[name]).units}".rstrip()


def _are_numbers(*values: Any) -> bool:
    return all(isinstance(value, Real) for value in values)


def _distance(present: Any, wanted: Any) -> float:
    return float(abs(present - wanted)) if _are_numbers(present, wanted) else math.inf


def _is_ramped(spec: ParameterSpec) -> bool:
    return spec.kind == "number" and bool(spec.max_slew or spec.max_step)
