"""A home-made controller with any knobs and readings, for the generic SCPI driver.

`SET "name",value[,value...]` and `GET? "name"` work a knob, `*TRG` fires a shot, and
`READ? "name"` gives a reading.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shotloop.simulators.instruments.base import Instrument, show
from shotloop.simulators.instruments.syntax import Command, ScpiError


class Rig(Instrument):
    identity = "shotloop,Simulated rig,0,1"

    def __init__(self, knobs: Mapping[str, Any] | None = None) -> None:
        """`knobs` holds each one's first value: a number, a list of numbers, or text."""
        super().__init__()
        self._defaults.update(knobs or {})
        self.state.update(knobs or {})
        self.on("SET", self._set)
        self.on("GET?", lambda command: self.report(self._knob(command), _listed))
        self.on("READ?", self._read)
        self.on("*TRG", self.trigger)

    def _knob(self, command: Command) -> str:
        if command.text() not in self.state:
            raise ScpiError(-224, "Illegal parameter value")
        return command.text()

    def _set(self, command: Command) -> None:
        name = self._knob(command)
        value: Any
        if isinstance(self.state[name], str):
            value = command.text(1)
        elif isinstance(self.state[name], list):
            value = [command.number(position=i) for i in range(1, max(len(command.arguments), 2))]
        else:
            value = command.number(position=1)
        self.apply(name, value)

    def _read(self, command: Command) -> str:
        try:
            return _listed(self.measure(command.text()))
        except KeyError:
            raise ScpiError(-224, "Illegal parameter value") from None


def _listed(value: Any) -> str:
    return ",".join(show(item) for item in np.atleast_1d(value).tolist())
