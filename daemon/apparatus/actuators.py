"""Moves knobs within their slew rates and steps, and sees that they arrive and stay."""

import math
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from shotloop.daemon.apparatus.backlash import Backlash
from shotloop.daemon.apparatus.faults import InstrumentFault, JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.knobs import Knobs, distance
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
# How often a ramp's step is sent again to a knob that has not stirred.
MOST_RESENDS = 3

# Waits for some seconds. It may raise, to end the move where it stands.
Wait = Callable[[float], None]


class Actuators(Knobs):
    """Remembers what was sent, to tell a knob that is on its way from one that was moved."""

    def __init__(self, instruments: InstrumentSet) -> None:
        super().__init__(instruments)
        self.backlash = Backlash(self.experiment)
        self.may_jump = True
        """A slew-limited knob that is nobody knows where may be sent to its safe value at once."""
        self.slow: set[str] = set()
        """Those that have been seen away from a value just sent."""
        self.before_write: Callable[[str], None] = lambda _: None
        """Given the instrument's name, unless the move insists. It may raise."""
        self._sent: Values = {}
        self._expected: dict[str, tuple[Any, Any]] = {}
        """Each knob is between where it was last seen and where it was last sent."""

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
            longest = max(spec.max_step or 0, (spec.max_slew or 0) * 10 * RAMP_TICK)
            if abs(ends[1] - ends[0]) <= 1.01 * longest + output.span(ends[0], count):
                return float(ends[1])
        if spec.max_slew and not (self.may_jump and target is not None and target == spec.safe):
            raise InstrumentFault(
                output.instrument,
                f"{output.knob} cannot be ramped, as {output.reference} cannot be read back and "
                f"nothing says where it was left; look, and say so with: "
                f"shotloop check FILE --offline --at {output.knob}=VALUE",
            )
        return None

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
            ramped = self.specs[name].is_ramped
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
        for name in filter(self.readable, ramps):
            if insist and targets[name] == self.specs[name].safe:
                self.stalled_at[name] = self.found[name]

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
        farthest = max(distance(reading, sent) for reading in readings)
        is_noise = len(set(readings)) > 1 and farthest <= self.tolerances.slack(name, sent)
        if not (is_noise and self.tolerances.learn(name, sent, present, farthest)):
            raise self._disturbed(name, sent, present)

    def _is_on_its_way(self, name: str, seen: Any, sent: Any, present: Any) -> bool:
        if self.is_between(name, seen, sent, present):
            return True
        # A knob that has yet to arrive may round past what was sent, or overshoot it.
        if seen == sent or (slack := self.tolerances.slack(name, sent)) < 0:
            return False
        beyond = distance(present, sent) - OVERSHOOT * distance(seen, sent)
        return min(distance(present, seen), beyond) <= slack

    def _origin(self, name: str, target: Any) -> float | None:
        """Where a ramp starts: what was sent if the knob is there, as a read-back is rounded."""
        sent = self._sent.get(name)
        if name in self.broken:
            if name not in self.latest and self.specs[name].max_slew:
                why = f"{self.outputs[name].knob} cannot be ramped, as nothing says where it is"
                raise InstrumentFault(self.outputs[name].instrument, why)
            return self.latest.get(name)
        if not self.readable(name):
            return self.recall(name, target)
        if sent is not None and self.is_at(name, sent, self.found[name]):
            return float(sent)
        if name in self.stalled_at:
            # The instrument took the whole ramp. If it obeyed, a new one would throw the knob back.
            if target == sent:
                return float(target)
            raise InstrumentFault(
                self.outputs[name].instrument,
                f"{self.outputs[name].knob} cannot be ramped, as {self.references[name]} was set "
                f"to {self.show(name, sent)} and still reads {self.show(name, self.found[name])}; "
                "look at the instrument, whose read-back may have frozen",
            )
        self.require_credible(name)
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
            under_way = left < 1
            look = under_way or share * seconds > POLL / 10
            left = 0.0 if math.isclose(share, left) else left - share
            began = time.monotonic()
            for name, origin in origins.items():
                value = self._between(name, origin, targets[name], left)
                if look and self.readable(name):
                    before = self.found[name]
                    self._look(name)
                    for _ in range(MOST_RESENDS if under_way else 0):
                        if not self._missed_a_step(name, before, value):
                            break
                        self._write(name, self._sent[name], insist)
                        wait(max(POLL, share * seconds))
                        self._look(name)
                self._write(name, value, insist)
            tick = max(RAMP_TICK, min(time.monotonic() - began, 10 * RAMP_TICK))

    def _missed_a_step(self, name: str, before: float, following: float) -> bool:
        """The knob has not stirred, as if a write was lost, and the next would exceed max_step."""
        present, longest = self.found[name], self.specs[name].max_step or math.inf
        too_far = abs(following - present) > longest + (self.tolerances.of(name, following) or 0)
        return too_far and self.is_at(name, before, present)

    def _between(self, name: str, origin: float, target: float, left: float) -> float:
        if not left:
            return target
        quantity, output = self.quantity(name), self.outputs[name]
        travelled = (1 - left) * (target - origin)
        is_smooth = quantity.kind == "number" or output.spec.converts
        value = origin + (travelled if is_smooth else math.trunc(travelled))
        # An instrument found just outside its driver's range must still be able to come back.
        return self.nearest_in_range(name, value)

    def _write(self, name: str, value: Any, insist: bool) -> None:
        if not insist:
            self.before_write(self.outputs[name].instrument)
        self._sent[name] = value
        if name in self._expected:
            self._expected[name] = (self._expected[name][0], value)
        if overruled := self.experiment.overruled_by(self.references[name]):
            self.forget(knob for knob, to in self.references.items() if to in overruled)
        if isinstance(value := self.as_sent(name, value), list):
            value = Curve(np.array(self.specs[name].knot_times), np.array(value))
        took = partial(self._reads_as_sent, name)
        self.instruments.set(self.references[name], value, took)
        self.latest[name] = self._sent[name]

    def _reads_as_sent(self, name: str, raw: Any) -> bool:
        return self.is_at(name, self._sent[name], self.outputs[name].to_knob(raw))

    def _await(self, name: str, target: Any, wait: Wait) -> None:
        """Wait for as long as the knob keeps coming nearer, and then until it stays."""
        instrument, tolerance = self.outputs[name].instrument, self.tolerances.of(name, target)
        patience = max(self.experiment.instruments[instrument].timeout, self.experiment.shot.settle)
        began = progress = time.monotonic()
        nearest, farthest, dwell, stays_until = math.inf, 0.0, 0.0, -math.inf
        while True:
            present, now = self.read(name), time.monotonic()
            away = distance(present, target)
            if not self.is_at(name, target, present):
                self.slow.add(name)
                dwell = min(DWELL * (now - began) + 2 * POLL, LONGEST_DWELL)
                stays_until, farthest = now + dwell, max(farthest, away)
            elif now >= stays_until:
                break
            if away < nearest - (tolerance or 0) / 10:
                nearest, farthest, progress = away, away, now
                self._expected[name] = (present, target)
            elif now - progress > patience + dwell:
                if not self.tolerances.learn(name, target, present, farthest):
                    self._stopped_short(name, target, present)
                break
            wait(POLL)
        self._expected[name] = (target, target)
        self.stalled_at.pop(name, None)

    def _stopped_short(self, name: str, target: Any, present: Any) -> None:
        reference, seen = self.references[name], self._expected.get(name, (present,))[0]
        if not self._is_on_its_way(name, seen, target, present):
            raise self._disturbed(name, target, present)
        raise InstrumentFault(
            self.outputs[name].instrument,
            f"{reference} was set to {self.show(name, target)} but stays at "
            f"{self.show(name, present)}; narrow the bounds of {self.outputs[name].knob} if "
            "it cannot go there, state a `tolerance` if it rounds, or raise the instrument's "
            "`timeout` if it is slow",
        )

    def _disturbed(self, name: str, wanted: Any, present: Any) -> JobError:
        beyond = "" if self.is_within_bounds(name, present) else ", which is beyond its bounds"
        message = (
            f"somebody else moved {self.outputs[name].knob}: {self.references[name]} was at "
            f"{self.show(name, wanted)} and reads {self.show(name, present)}{beyond}"
        )
        return JobError(Failure.DISTURBED, message)
