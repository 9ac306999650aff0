"""Writes the experiment file that goes with a simulator's instruments."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import tomlkit

from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.core.errors import InputError, suggest
from shotloop.simulators import SIMULATORS, load_simulator

_EXAMPLES = resources.files("shotloop.examples")
_HERE = resources.files("shotloop.daemon.simulation")
_SHOTS = 150

# Each has a file demo_NAME.toml, whose tables replace those of its simulator's example.
DEMOS = {
    "limit": "Make the coldest cloud that keeps 300,000 atoms: a limit on a reading",
    "trade-off": "Weigh atoms against temperature: a trade-off and its front",
    "hold": "Tune a fibre, and then hold it as the room's temperature drifts",
}


class Example:
    """A simulator, and its file from examples/ or one made from its parameters."""

    def __init__(self, name: str, seed: int, options: Mapping[str, Any]) -> None:
        self.about = (SIMULATORS | DEMOS).get(name, name)
        file, _, self.name = name.rpartition(":")
        self._demo = (
            (_HERE / f"demo_{name}.toml").read_text(encoding="utf-8") if name in DEMOS else ""
        )
        if self._demo:
            simulation = tomlkit.parse(self._demo).unwrap()["simulation"]
            name, options = simulation["name"], simulation.get("options", {}) | dict(options)
        elif name not in SIMULATORS and ".py" not in name:
            raise InputError(f"there is no simulator {name!r}; {suggest(name, SIMULATORS | DEMOS)}")
        try:
            self.simulator = load_simulator(name, seed, options)
        except ValueError as error:
            raise InputError(str(error)) from None
        if not self.simulator.parameters:
            raise InputError(
                f"{name} does not say what its parameters are; "
                "make it a subclass of shotloop.simulators.Simulator with `parameters`"
            )
        self._built_in = name in SIMULATORS
        source = f"{Path(file).resolve()}:{self.name}" if file else name
        self._simulation = {"name": source, "seed": seed, "options": dict(options)}

    def write(
        self,
        path: Path,
        addresses: Mapping[str, str],
        *,
        daemon: Mapping[str, str] | None = None,
        keep_edits: bool = False,
    ) -> None:
        """With `keep_edits`, a file that is already there only has its addresses renewed."""
        path.parent.mkdir(parents=True, exist_ok=True)
        document = self._edited(path) if keep_edits and path.exists() else self._fresh(path.parent)
        for name, address in addresses.items():
            if name in document.get("instruments", ()):
                document["instruments"][name]["address"] = address
        if daemon:
            document["daemon"] = daemon
        document["simulation"] = {
            key: value for key, value in self._simulation.items() if value != {}
        }
        path.write_text(tomlkit.dumps(document), encoding="utf-8")

    def _edited(self, path: Path) -> Any:
        experiment = load_experiment(path)
        names = {knob.name for knob in self.simulator.parameters}
        if experiment.simulation is None or not experiment.parameters.keys() <= names:
            raise InputError(f"{path} belongs to another apparatus; move it, or give another --out")
        return tomlkit.parse(experiment.text)

    def _fresh(self, folder: Path) -> Any:
        if not self._built_in:
            return self._generated()
        document: Any = tomlkit.parse(
            (_EXAMPLES / f"{self._simulation['name']}.toml").read_text(encoding="utf-8")
        )
        if self._demo:
            usual, document = document, tomlkit.parse(self._demo)
            del document["simulation"]
            document.update({key: usual[key] for key in usual if key not in document})
        if list(document["parameters"]) != [knob.name for knob in self.simulator.parameters]:
            return self._generated()
        if function := document["objective"].get("function"):
            file = function.partition(":")[0]
            if not (folder / file).exists():
                (folder / file).write_bytes((_EXAMPLES / file).read_bytes())
        return document

    def _generated(self) -> dict[str, Any]:
        """For a simulator on the plain rig, with a reading called `cost`."""
        simulator = self.simulator
        readings = simulator.readings(simulator.start, 0)
        if "cost" not in readings:
            raise InputError(
                f"{self.name} must return a reading called 'cost', not only {', '.join(readings)}"
            )
        quantities = {"trigger": {"kind": "action", "set": "*TRG"}}
        parameters = {}
        for knob in simulator.parameters:
            quantities[knob.name] = rig_knob(knob.name, "waveform" if knob.knots else "number")
            parameters[knob.name] = {
                "sets": f"rig.{knob.name}",
                "min": knob.min,
                "max": knob.max,
                "start": simulator.start[knob.name],
                **({"units": knob.units} if knob.units else {}),
                **({"knots": knob.knots, "duration": knob.duration or 1.0} if knob.knots else {}),
            }
        for name, value in readings.items():
            quantities[f"read.{name}"] = rig_reading(name, "trace" if np.ndim(value) else "number")
        return {
            "name": self.name,
            "optimizer": {"wait_for_model": True},
            "instruments": {"rig": {"address": "", "quantities": quantities}},
            "parameters": parameters,
            "shot": {"trigger": "rig.trigger", "read": {x: f"rig.read.{x}" for x in readings}},
            "objective": {"minimize": "cost"},
            "stop": {"shots": _SHOTS},
        }


def rig_knob(name: str, kind: str) -> dict[str, Any]:
    """The declaration of a setting on `shotloop.simulators.instruments.rig.Rig`."""
    value = '"{value}"' if kind == "text" else "{value}"
    return {"kind": kind, "get": f'GET? "{name}"', "set": f'SET "{name}",{value}'}


def rig_reading(name: str, kind: str) -> dict[str, Any]:
    return {"kind": kind, "get": f'READ? "{name}"'}
