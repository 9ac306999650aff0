"""Moves knobs within their slew rates and steps, and sees that they arrive and stay."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from shotloop.daemon.apparatus.backlash import Backlash
from shotloop.daemon.apparatus.faults import InstrumentFault, JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.knobs import distance
from shotloop.daemon.apparatus.origins import LONGEST_TICK, Origins
from shotloop.daemon.apparatus.stalls import Stall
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
# And the seconds between further tries, while the ramp waits for that knob.
RESEND_EVERY = 0.1
# Seconds in all for which a ramp to the safe values waits for read-backs, which may have frozen.
SAFE_RAMP_WAITS = 1.0

# Waits for some seconds. It may raise, to end the move where it stands.
Wait = Callable[[float], None]


class Actuators(Origins):
    """Remembers what was sent, to tell a knob that is on its way from one that was moved."""

    def __init__(self, instruments: InstrumentSet) -> None:
        super().__init__(instruments)
        self.backlash = Backlash(self.experiment)
        self.slow: set[str] = set()
        """Those that have been seen away from a value just sent."""
        self.before_write: Callable[[str], None] = lambda _: None
        """Given the instrument's name, unless the move insists. It may raise."""
        self._expected: dict[str, tuple[Any, Any]] = {}
        """Each knob is between where it was last seen and where it was last sent."""
        self._unread: dict[str, tuple[float, float]] = {}
        """The last stretch before a ramp turned round, which a late read-back has yet to show."""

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
            is_confirmed = name in self._sent and name not in self._unconfirmed
            if self.specs[name].is_ramped and self.readable(name) and not is_confirmed:
                self._review_stall(name, wait)
            if self.backlash.applies(name, target, insist):
                if insist:
                    self.forget([name])
                if self.readable(name):
                    self._look(name)
                origins[name] = self._origin(name, target, to_safe=False)
        with self.backlash.approaching(origins, targets) as turns:
            self._go(targets | turns, wait, insist)
            if turns:
                wait(0 if all(map(self.readable, turns)) else self.experiment.shot.settle)
                self._go({name: targets[name] for name in turns}, wait, insist)

    def _review_stall(self, name: str, wait: Wait) -> None:
        """A read-back that has changed is believed again, once it has had time to catch up."""
        if (stall := self.stalls.get(name)) is None:
            return
        if self._is_near(name, stall.reads, present := self.read(name)):
            return
        self.require_credible(name)
        if self._is_wide(name, stall) and self.is_between(name, stall.reads, stall.sent, present):
            with suppress(JobError):
                self._await(name, stall.sent, wait)
            self.forget([name])
        self.stalls.drop(name)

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
            to_safe = insist and targets[name] == self.specs[name].safe
            if ramped and (origin := self._origin(name, targets[name], to_safe)) is not None:
                ramps[name] = origin
                self._unread.pop(name, None)
                if self.readable(name) and origin == self._unconfirmed.get(name):
                    self._unread[name] = (self.found[name], origin)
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
            if name in self._unread and not self.is_between(name, *self._unread[name], present):
                del self._unread[name]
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
        if name in self._unread and self.is_between(name, *self._unread[name], present):
            return True
        # A knob that has yet to arrive may round past what was sent, or overshoot it.
        if seen == sent or (slack := self.tolerances.slack(name, sent)) < 0:
            return False
        beyond = distance(present, sent) - OVERSHOOT * distance(seen, sent)
        return min(distance(present, seen), beyond) <= slack

    def _ramp(self, origins: dict[str, float], targets: Values, wait: Wait, insist: bool) -> None:
        spans = [(abs(targets[name] - origins[name]), self.specs[name]) for name in origins]
        seconds = max(span / (spec.max_slew or math.inf) for span, spec in spans)
        fewest_steps = max(1.0, *(span / (spec.max_step or math.inf) for span, spec in spans))
        left, tick, waits = 1.0, RAMP_TICK, SAFE_RAMP_WAITS
        # Those that have gone on without their read-back.
        ahead = {name for name in origins if name in self.broken and self._stall(name)}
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
                    for _ in range(MOST_RESENDS if under_way and name not in ahead else 0):
                        if not self._missed_a_step(name, before, value):
                            break
                        self._write(name, self._sent[name], insist)
                        wait(max(POLL, share * seconds))
                        self._look(name)
                    if under_way and name not in ahead and self._lags(name, value):
                        to_safe = insist and targets[name] == self.specs[name].safe
                        limit = waits if to_safe and not self._is_vouched_for(name) else math.inf
                        waited = self._let_catch_up(name, value, limit, wait, insist)
                        waits, began = waits - waited, began + waited
                        if self._lags(name, value):
                            ahead.add(name)
                self._write(name, value, insist)
                if name in ahead:
                    self._note_stall(name)
            tick = max(RAMP_TICK, min(time.monotonic() - began, LONGEST_TICK))

    def _lags(self, name: str, following: float) -> bool:
        """If the knob is where it reads, the following value would be a jump."""
        present = self.found[name]
        is_there = self.is_at(name, self._sent[name], present)
        return not (is_there or self._is_within_reach(name, present, following))

    def _let_catch_up(
        self, name: str, following: float, limit: float, wait: Wait, insist: bool
    ) -> float:
        """Returns the seconds taken. With no `limit`, a knob that stays behind is a fault."""
        sent, nearest = self._sent[name], math.inf
        began = progress = stirred = time.monotonic()
        while self._lags(name, following) and (now := time.monotonic()) < began + limit:
            away = distance(self.found[name], sent)
            if away < nearest - (self.tolerances.of(name, sent) or 0) / 10:
                nearest, progress, stirred = away, now, now
            elif now - progress > self._patience(name) and limit == math.inf:
                self._stopped_short(name, sent, self.found[name])
            elif now - stirred > RESEND_EVERY:
                self._write(name, sent, insist)
                stirred = now
            wait(POLL)
            self._look(name)
        return time.monotonic() - began

    def _note_stall(self, name: str) -> None:
        stall = self.stalls.get(name) if name in self.broken else self._stall(name)
        reads = stall.reads if stall and name in self.broken else self.found[name]
        self.stalls.put(name, Stall(self._sent[name], reads, bool(stall and stall.is_declared)))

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
        self.latest[name] = self._unconfirmed[name] = self._sent[name]

    def _reads_as_sent(self, name: str, raw: Any) -> bool:
        return self.is_at(name, self._sent[name], self.outputs[name].to_knob(raw))

    def _await(self, name: str, target: Any, wait: Wait) -> None:
        """Wait for as long as the knob keeps coming nearer, and then until it stays."""
        tolerance, patience = self.tolerances.of(name, target), self._patience(name)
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
                # A reset or a hand may have come between the write and this reading.
                if not self._has_strayed(name, target, present):
                    self._expected[name] = (present, target)
            elif now - progress > patience + dwell:
                if not self.tolerances.learn(name, target, present, farthest):
                    self._stopped_short(name, target, present)
                break
            wait(POLL)
        self._expected[name] = (target, target)
        self._unconfirmed.pop(name, None)
        self._unread.pop(name, None)
        self.stalls.drop(name)

    def _patience(self, name: str) -> float:
        timeout = self.experiment.instruments[self.outputs[name].instrument].timeout
        return max(timeout, self.experiment.shot.settle)

    def _has_strayed(self, name: str, target: Any, present: Any) -> bool:
        seen = self._expected.get(name, (present,))[0]
        return not self._is_on_its_way(name, seen, target, present)

    def _stopped_short(self, name: str, target: Any, present: Any) -> None:
        reference = self.references[name]
        if self._has_strayed(name, target, present):
            raise self._disturbed(name, target, present)
        if self.specs[name].is_ramped and name in self._unconfirmed:
            self._note_stall(name)
        raise InstrumentFault(
            self.outputs[name].instrument,
            f"{reference} was set to {self.show(name, target)} but stays at "
            f"{self.show(name, present)}; narrow the bounds of {self.outputs[name].knob} if "
            "it cannot go there, state a `tolerance` if it rounds, or raise the instrument's "
            "`timeout` if it is slow",
        )

    def _disturbed(self, name: str, wanted: Any, present: Any) -> JobError:
        self._unconfirmed.pop(name, None)
        beyond = "" if self.is_within_bounds(name, present) else ", which is beyond its bounds"
        message = (
            f"somebody else moved {self.outputs[name].knob}: {self.references[name]} was at "
            f"{self.show(name, wanted)} and reads {self.show(name, present)}{beyond}"
        )
        return JobError(Failure.DISTURBED, message)
