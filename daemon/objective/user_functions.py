"""Loads the user's Python functions, and says where one went wrong."""

import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from shotloop.daemon.core.errors import suggest
from shotloop.daemon.objective.outcome import ShotFault
from shotloop.drivers.loading import run_as_module

# Of a file that is kept in the log. A longer one is a table of data, and is kept as its hash.
LONGEST_TEXT = 1_000_000

_modules: dict[Path, ModuleType] = {}
_imported: set[str] = set()
"""The names of the modules beside them that they imported."""
_sources: dict[Path, bytes] = {}


def load_function(reference: str, folder: Path) -> Callable[..., Any]:
    """The function at file.py:name. A file runs once, until `forget_edited`."""
    file, _, name = reference.rpartition(":")
    path = (folder / Path(file).expanduser()).resolve()
    try:
        if path not in _modules:
            _modules[path] = _execute(path)
    except (Exception, SystemExit) as error:
        raise ShotFault(f"{file} cannot be loaded: {describe(error)}") from error
    members = vars(_modules[path])
    functions = {key: value for key, value in members.items() if callable(value)}
    if name not in functions:
        raise ShotFault(f"{file} has no function {name!r}; {suggest(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


def forget_edited() -> None:
    """If any of the user's files has been edited, all will run again."""
    with suppress(OSError):
        if all(path.read_bytes() == source for path, source in _sources.items()):
            return
    for name in _imported:
        # Python would trust its cache after an edit of the same length within a second.
        with suppress(OSError):
            Path(getattr(sys.modules.pop(name, None), "__cached__", None) or "").unlink()
    for known in (_modules, _imported, _sources):
        known.clear()


def loaded_code(folder: Path) -> dict[str, str]:
    """The text of each file that has been loaded, by its path from the folder."""
    paths = {p: p.relative_to(folder) if p.is_relative_to(folder) else p for p in sorted(_sources)}
    return {shown.as_posix(): as_logged(_sources[path]) for path, shown in paths.items()}


def as_logged(source: bytes) -> str:
    if len(source) > LONGEST_TEXT:
        return f"sha256 = {sha256(source).hexdigest()!r}"
    return source.decode(errors="replace")


def _execute(path: Path) -> ModuleType:
    before, _sources[path] = set(sys.modules), path.read_bytes()
    try:
        return run_as_module(path, _sources[path])
    finally:
        _note_imports(sys.modules.keys() - before - {path.stem}, path.parent)


def _note_imports(names: set[str], folder: Path) -> None:
    """Those that were found in the folder itself, and not in an environment below it."""
    for name in names:
        file = Path(getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or "")
        place = folder.joinpath(*name.split("."))
        if file in (place.with_suffix(".py"), place / "__init__.py"):
            _imported.add(name)
            _sources[file] = file.read_bytes()


def describe(error: BaseException) -> str:
    """The exception, and the last line of the user's own files that it passed through."""
    ours = Path(__file__).parents[1]
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename) in _sources] or [
        frame for frame in frames if not Path(frame.filename).is_relative_to(ours)
    ]
    where = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error)[:1000]}{where}"
