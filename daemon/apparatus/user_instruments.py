"""The instruments as a shot function is handed them."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from shotloop.daemon.apparatus.bring_up import BringUp
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.records import Values


class Instrument:
    """The driver's verbs, with the knobs' limits kept."""

    def __init__(self, name: str, bring_up: BringUp, present: Values, read: set[str]) -> None:
        self._name, self._bring_up, self._present, self._read = name, bring_up, present, read
        self._actuators, self._instruments = bring_up.actuators, bring_up.instruments

    def get(self, quantity: str) -> Any:
        self._read.add(self._name)
        value = self._instruments.get(f"{self._name}.{quantity}")
        if self._instruments.drivers[self._name].quantities[quantity].armed:
            self._instruments.busy.discard(self._name)
        return value

    def set(self, quantity: str, value: Any) -> None:
        """In the quantity's units. A knob is ramped, within its bounds or to its safe value."""
        actuators, reference = self._actuators, f"{self._name}.{quantity}"
        output = next((out for out in actuators.outputs.values() if out.spec.to == reference), None)
        if output is None:
            self._bring_up.set(reference, value)
            return
        value = value.tolist() if hasattr(value, "tolist") else value
        knob, safe = output.knob, actuators.experiment.parameters[output.knob].safe
        if safe is not None and value == output.to_quantity(safe):
            value = safe
        else:
            value = output.to_knob(value)
            space = actuators.experiment.space
            if broken := space.violations(self._present | {knob: value}):
                raise ValueError("; ".join(broken))
            value = self._present[knob] = space.snap(self._present | {knob: value})[knob]
        actuators.move(actuators.experiment.by_output({knob: value}), time.sleep)

    def do(self, action: str, /, *arguments: Any, **keywords: Any) -> Any:
        """A Python device's method may take arguments, and its result is returned."""
        self._bring_up.require_ready(self._name)
        reference = f"{self._name}.{action}"
        driven = reference.replace(".set_", ".")
        if driven != reference and driven in self._actuators.references.values():
            raise ValueError(f"{reference} would bypass the limits of a knob; use set")
        return self._instruments.do(reference, *arguments, **keywords)

    def arm(self, *quantities: str) -> None:
        """Get ready to read these after the next trigger."""
        self._instruments.arm(self._name, list(quantities))


class Instruments(Mapping[str, Instrument]):
    """Every instrument by name, for one shot. `read` collects those that were read from."""

    def __init__(self, bring_up: BringUp, values: Values, read: set[str]) -> None:
        present = dict(values)
        names = bring_up.experiment.instruments
        self._by_name = {name: Instrument(name, bring_up, present, read) for name in names}

    def __getitem__(self, name: str) -> Instrument:
        if name not in self._by_name:
            raise KeyError(f"there is no instrument {name!r}; {suggest(name, self._by_name)}")
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)
