"""Loads the user's Python functions, and says where one went wrong."""

import importlib.util
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from shotloop.daemon.core.errors import suggest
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
    # Under its own name if that is free, so that multiprocessing's workers can import it.
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    is_free = found is not None and found.origin == str(path)
    name = path.stem if is_free else f"experiment_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    assert spec.loader is not None
    spec.loader.exec_module(module)
    return module


def describe(error: BaseException) -> str:
    """The exception, and the last line of the user's own files that it passed through."""
    ours = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename) in _modules] or [
        frame for frame in frames if not Path(frame.filename).is_relative_to(ours)
    ]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error)[:1000]}{where}"
