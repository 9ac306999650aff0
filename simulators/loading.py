"""Finds a simulator: built in, or in the user's file."""

import difflib
import inspect
import pkgutil
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from shotloop.simulators.simulator import Readings, Simulator, Values

SIMULATORS = {
    "fibre": "Couple a laser into a fibre: six knobs and a noisy power meter",
    "mot": "Compress a magneto-optical trap: three waveforms of 21 knots",
    "evaporation": "Evaporate in a dipole trap without losing the cloud",
    "qubit": "Shape a pi pulse under projection noise",
    "beamline": "Focus an electron beam on a screen: seven magnets, and a formula of four readings",
    "quadratic": "Descend a random bowl of any dimension",
    "gold": "Drill for the richer of two seams along a line",
}


class _Function(Simulator):
    """A user's plain function of the values, which returns readings or just a cost."""

    def __init__(self, seed: int, function: Callable[..., Any], options: Mapping[str, Any]) -> None:
        super().__init__(seed)
        self._function = function
        self._options = options

    def measure(self, values: Values, index: int, random: np.random.Generator) -> Readings:
        result = self._function(values, **self._options)
        return dict(result) if isinstance(result, Mapping) else {"cost": result}


def load_simulator(
    name: str,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    folder: Path | None = None,
) -> Simulator:
    """A built-in simulator, or "file.py:name" within `folder`: a Simulator class or a function."""
    if name in SIMULATORS:
        found = pkgutil.resolve_name(f"shotloop.simulators.physics.{name}:{name.title()}")
    elif ".py" in name:
        found = _from_file(name, folder or Path())
    else:
        close = difflib.get_close_matches(name.lower(), SIMULATORS, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(SIMULATORS)}"
        raise ValueError(f"there is no simulator {name!r}; {hint}")
    if isinstance(found, type) and issubclass(found, Simulator):
        _check_options(name, found, options or {})
        return found(seed, **(options or {}))
    if isinstance(found, type) or not callable(found):
        raise ValueError(f"{name} is neither a function nor a subclass of Simulator")
    return _Function(seed, found, options or {})


def _check_options(name: str, simulator: type[Simulator], options: Mapping[str, Any]) -> None:
    known = list(inspect.signature(simulator).parameters.values())[1:]
    names = [option.name for option in known]
    if not any(option.kind is option.VAR_KEYWORD for option in known):
        for option in options.keys() - set(names):
            raise ValueError(f"{name} has no option {option!r}; there are {', '.join(names)}")


def _from_file(name: str, folder: Path) -> Any:
    file, _, attribute = name.rpartition(":")
    if not file.endswith(".py"):
        raise ValueError(f"{name!r} must name a file and something in it, as in 'model.py:Cavity'")
    path = folder / file
    if not path.is_file():
        raise ValueError(f"the simulator's file {path} does not exist")
    if (beside := str(path.resolve().parent)) not in sys.path:
        sys.path.append(beside)  # as for a script, files beside it can be imported
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if attribute not in names:
        raise ValueError(f"{path} defines nothing called {attribute!r}")
    return names[attribute]
