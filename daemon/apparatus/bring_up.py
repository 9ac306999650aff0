"""Takes instruments from whatever state they are found in to their `setup`, and keeps them so."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shotloop.daemon.apparatus.actuators import Actuators, Wait
from shotloop.daemon.apparatus.faults import InstrumentFault, JobError
from shotloop.daemon.apparatus.interlocks import check_interlocks
from shotloop.daemon.apparatus.setup import (
    Settings,
    apply_setting,
    first_difference,
    lasting,
    may_switch_on,
    sensor_settings,
    setup_of,
)
from shotloop.daemon.config.instruments import split_reference
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.records import Values


class BringUp:
    """Nothing is switched on before it is known: identity, interlocks, knobs, and then `setup`."""

    def __init__(self, actuators: Actuators, energise: Callable[[], None] = lambda: None) -> None:
        """`energise` is called before anything is switched on or moved."""
        self.actuators, self.instruments = actuators, actuators.instruments
        self.experiment, self._energise = self.instruments.experiment, energise
        self._in_force: dict[str, Settings] = {name: {} for name in self.experiment.instruments}

    @property
    def due(self) -> list[str]:
        """The instruments that have connected or been made safe since they were set up."""
        return [k for k in self.experiment.instruments if not self.instruments.is_ready(k)]

    def prepare(self, values: Values, wait: Wait) -> None:
        """Set up what is due. A knob that is out of bounds and has no safe value takes `values`."""
        instruments, experiment, due = self.instruments, self.experiment, self.due
        wait(0)
        try:
            instruments.for_each(instruments.open, due)
            for name in due:
                self._apply(sensor_settings(experiment, name), wait)
        except InstrumentFault:
            # If a dead instrument carries an interlock, that matters more than its fault.
            check_interlocks(instruments, experiment.halting_interlocks)
            raise
        check_interlocks(instruments, experiment.halting_interlocks)
        first: Values = {}
        for name in due:
            first |= self._first_moves(name, experiment.by_output(values))
            wait(0)
        self._energise()
        self.actuators.move(first, wait, insist=True)
        for name in due:
            self._apply(
                setup_of(experiment, name), wait, partial(self._recheck, name, values, wait)
            )
            self._in_force[name] = lasting(experiment, setup_of(experiment, name))
            instruments.set_up.add(name)

    def verify(self) -> None:
        """Raise JobError unless every instrument that we drive is still as it was set up."""
        for name, settings in self._in_force.items():
            self.require_ready(name)
            if difference := first_difference(self.instruments, settings):
                self.instruments.set_up.discard(name)
                why = f"{name} was reset, or changed by somebody else: {difference}"
                raise JobError(Failure.CHANGED, why, name)

    def was_reset(self, name: str) -> bool:
        lost_connection = not self.instruments.is_ready(name)
        return lost_connection or bool(first_difference(self.instruments, self._in_force[name]))

    def require_ready(self, name: str) -> None:
        """An instrument that has reconnected may have been reset, so it takes no more settings."""
        is_driven = self._in_force[name] or self.experiment.knobs_of[name]
        if is_driven and not self.instruments.is_ready(name):
            raise InstrumentFault(name, f"the connection to {name} was lost during the shot")

    def set(self, reference: str, value: Any) -> None:
        """A setting of the user's code, which takes the place of the one in `setup`."""
        name = split_reference(reference)[0]
        self.require_ready(name)
        in_force = self._in_force[name]
        is_watched = reference in in_force
        # Whether it takes effect is unknown until the instrument has answered.
        for changed in (reference, *self.experiment.overruled_by(reference)):
            in_force.pop(changed, None)
        # A sensor that is set to measure something else says nothing of its interlock.
        as_sensor = sensor_settings(self.experiment, name)
        if reference in as_sensor:
            self.instruments.busy.add(name)
        self.instruments.set(reference, value)
        if is_watched:
            in_force[reference] = value
        if reference in as_sensor and all(in_force.get(k) == v for k, v in as_sensor.items()):
            self.instruments.busy.discard(name)

    def _first_moves(self, name: str, values: Values) -> Values:
        """Where an instrument's knobs must go before its `setup` is applied."""
        instruments, actuators = self.instruments, self.actuators
        knobs = self.experiment.knobs_of[name]
        settings = lasting(self.experiment, setup_of(self.experiment, name))
        readable = {key: settings[key] for key in settings if instruments.can_read_back(key)}
        lost = [key for key in readable if first_difference(instruments, {key: settings[key]})]
        unknown = settings.keys() - readable.keys()
        if lost or not readable:
            # It may have been reset, which is not a hand on a knob.
            actuators.forget(knobs)
        # Switching on at a working value would be a step from nothing to that value.
        switches_on = any(may_switch_on(self.experiment, key) for key in {*lost, *unknown})

        def must_move(knob: str) -> bool:
            if switches_on and actuators.specs[knob].safe is not None:
                return True
            if not actuators.readable(knob):
                return switches_on
            return not actuators.is_within_bounds(knob, actuators.read(knob))

        return {knob: self._place(knob, values) for knob in knobs if must_move(knob)}

    def _place(self, knob: str, values: Values) -> Any:
        spec = self.actuators.specs[knob]
        if spec.safe is None and spec.kind == "waveform":
            # As near to nothing as is allowed, since `setup` may be what permits a higher level.
            return np.clip(np.zeros(len(spec.knot_times)), spec.min, spec.max).tolist()
        return values[knob] if spec.safe is None else spec.safe

    def _recheck(self, name: str, values: Values, wait: Wait) -> None:
        """The instrument may have been reset since its knobs were seen to."""
        actuators = self.actuators
        moves = self._first_moves(name, self.experiment.by_output(values)).items()
        astray = {
            k: v
            for k, v in moves
            if actuators.readable(k) and not actuators.is_at(k, v, actuators.read(k))
        }
        actuators.move(astray, wait, insist=True)

    def _apply(
        self, settings: Settings, wait: Wait, before_switch: Callable[[], None] = lambda: None
    ) -> None:
        for reference, value in settings.items():
            if may_switch_on(self.experiment, reference):
                before_switch()
            apply_setting(self.instruments, reference, value, wait)
            wait(0)
        # A later setting may have undone an earlier one.
        kept = lasting(self.experiment, settings) if len(settings) > 1 else {}
        if difference := first_difference(self.instruments, kept):
            name = split_reference(next(iter(settings)))[0]
            raise InstrumentFault(name, f"{difference} once the rest of `setup` is applied")
