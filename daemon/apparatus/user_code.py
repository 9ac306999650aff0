"""Loads the user's Python functions, and hands them instruments that keep to the limits."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from shotloop.daemon.apparatus.actuators import Knobs, Wait
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.records import Values
from shotloop.daemon.objective.outcome import ShotFault

_modules: dict[Path, tuple[int, ModuleType]] = {}


def load_function(reference: str, folder: Path) -> Callable[..., Any]:
    """The function at file.py:name. A file runs again only if it has been edited since."""
    file, _, name = reference.rpartition(":")
    path = (folder / Path(file).expanduser()).resolve()
    try:
        edited = path.stat().st_mtime_ns
        if path not in _modules or _modules[path][0] != edited:
            _modules[path] = edited, _execute(path)
    except (Exception, SystemExit) as error:
        raise ShotFault(f"{file} cannot be loaded: {describe(error)}") from error
    members = vars(_modules[path][1])
    functions = {key: value for key, value in members.items() if callable(value)}
    if name not in functions:
        raise ShotFault(f"{file} has no function {name!r}; {suggest(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


def _execute(path: Path) -> ModuleType:
    # As for a script, files beside it can be imported.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"experiment_{path.stem}", path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    assert spec.loader is not None
    spec.loader.exec_module(module)
    return module


def describe(error: BaseException) -> str:
    """The exception, and the last line of the user's own files that it passed through."""
    ours = Path(__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename) in _modules] or [
        frame for frame in frames if Path(frame.filename).parent != ours
    ]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error)[:1000]}{where}"


class Instrument:
    """What a shot function is handed: the driver's verbs, with the knobs' limits kept."""

    def __init__(self, name: str, knobs: Knobs, present: Values, wait: Wait) -> None:
        self._name, self._knobs, self._present, self._wait = name, knobs, present, wait

    def get(self, quantity: str) -> Any:
        return self._knobs.rig.get(f"{self._name}.{quantity}")

    def set(self, quantity: str, value: Any) -> None:
        """A knob must stay within its bounds or go to its safe value, and is ramped."""
        knobs, reference = self._knobs, f"{self._name}.{quantity}"
        knob = next((name for name, to in knobs.references.items() if to == reference), None)
        if knob is None:
            knobs.rig.set(reference, value)
            return
        value = value.tolist() if hasattr(value, "tolist") else value
        if value != knobs.specs[knob].safe:
            space = knobs.rig.experiment.space
            if broken := space.violations(self._present | {knob: value}):
                raise ValueError("; ".join(broken))
            value = self._present[knob] = space.snap(self._present | {knob: value})[knob]
        knobs.move({knob: value}, self._wait)

    def do(self, action: str) -> None:
        with self._knobs.rig.using(self._name) as driver:
            driver.do(action)

    def arm(self, *quantities: str) -> None:
        """Get ready to read these after the next trigger."""
        with self._knobs.rig.using(self._name) as driver:
            driver.arm(quantities)


class Instruments(Mapping[str, Instrument]):
    def __init__(self, knobs: Knobs, values: Values, wait: Wait) -> None:
        present = dict(values)
        self._by_name = {name: Instrument(name, knobs, present, wait) for name in knobs.rig.drivers}

    def __getitem__(self, name: str) -> Instrument:
        if name not in self._by_name:
            raise KeyError(f"there is no instrument {name!r}; {suggest(name, self._by_name)}")
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)
