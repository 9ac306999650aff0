"""Finds a driver: built in, in the user's file, in another package, or declared as a table."""

import importlib.metadata
import importlib.util
import inspect
import pkgutil
import re
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

from shotloop.drivers.device import Device
from shotloop.drivers.driver import Driver
from shotloop.drivers.quantity import Quantity, suggest

ENTRY_POINTS = "shotloop.drivers"

DRIVERS = {
    "keysight-33500": "generators:Keysight33500",
    "keysight-33600": "generators:Keysight33600",
    "keysight-3446x": "meters:Keysight3446x",
    "keysight-e36300": "supplies:KeysightE36300",
    "keysight-infiniivision": "scopes:KeysightInfiniiVision",
    "rigol-dg1000z": "generators:RigolDG1000Z",
    "rigol-dp800": "supplies:RigolDP800",
    "rigol-ds1000z": "scopes:RigolDS1000Z",
    "srs-sg380": "srs:SG380",
    "srs-sr830": "srs:SR830",
    "thorlabs-pm100": "meters:ThorlabsPM100",
}

# By package: where its drivers are, and our class for them.
BRIDGES = {
    "pymeasure": ("pymeasure.instruments", "pymeasure_bridge:PyMeasureDevice"),
    "qcodes": ("qcodes.instrument_drivers", "qcodes_bridge:QcodesDevice"),
}

_MODULE_AND_CLASS = re.compile(r"[\w.]+:\w+")
_edited: dict[Path, int] = {}
_executing = threading.Lock()


def load_driver(name: str, folder: Path | None = None) -> type[Driver]:
    """The class for a built-in name, for "file.py:Class" within `folder`, or for an entry point."""
    if not issubclass(found := load_class(name, folder or Path()), Driver):
        raise ValueError(f"{name!r} is not a subclass of shotloop.drivers.Driver")
    return found


def load_class(name: str, folder: Path) -> type:
    """Whatever class a `driver` key names. Unless it is built in, this runs others' code."""
    check_name(name, folder)
    source, _, attribute = name.rpartition(":")
    try:
        if name.lower() in DRIVERS:
            found = pkgutil.resolve_name(f"shotloop.drivers.{DRIVERS[name.lower()]}")
        elif source.lower() in BRIDGES:
            found = _from_package(BRIDGES[source.lower()][0], attribute)
        elif file := file_of(name, folder):
            found = _class_in(_execute(file.resolve()), attribute, str(file))
        elif source:
            found = _class_in(importlib.import_module(source), attribute, source)
        else:
            found = importlib.metadata.entry_points(group=ENTRY_POINTS)[name].load()
    except _Unknown:
        raise
    except (Exception, SystemExit) as error:
        raise ValueError(f"{name} failed to load: {type(error).__name__}: {error}") from error
    if not isinstance(found, type):
        raise ValueError(f"{name!r} is not a class")
    return found


def check_name(name: str, folder: Path) -> None:
    """Raise ValueError if it is plain, without running any code, that there is no such driver."""
    source = name.rpartition(":")[0]
    if name.lower() in DRIVERS:
        return
    if (package := source.lower()) in BRIDGES:
        if importlib.util.find_spec(package) is None:
            raise ValueError(f"{package} is not installed; run: pip install 'shotloop[{package}]'")
    elif file := file_of(name, folder):
        if not file.is_file():
            raise ValueError(f"the driver's file {file} does not exist")
    elif _MODULE_AND_CLASS.fullmatch(name):
        if importlib.util.find_spec(package := source.partition(".")[0] or source) is None:
            raise ValueError(f"no package {package!r} is installed; a file is 'laser.py:Laser'")
    elif ".py" in name or ":" in name:
        raise ValueError(
            f"{name!r} must name a file and a class in it, as in 'laser.py:Laser', "
            "or begin with 'pymeasure:' or 'qcodes:'"
        )
    elif name not in (installed := importlib.metadata.entry_points(group=ENTRY_POINTS).names):
        raise ValueError(f"there is no driver {name!r}{suggest(name, [*DRIVERS, *installed])}")


def file_of(name: str, folder: Path) -> Path | None:
    file = name.rpartition(":")[0]
    return folder / Path(file).expanduser() if file.endswith(".py") else None


def device_class(cls: type) -> type[Device]:
    """What makes an instrument of a class that is no `Driver`."""
    for package, (_, bridge) in BRIDGES.items():
        if any(c.__name__ == "Instrument" and c.__module__.startswith(package) for c in cls.mro()):
            found: type[Device] = pkgutil.resolve_name(f"shotloop.drivers.{bridge}")
            return found
    if missing := [verb for verb in ("open", "close") if not callable(getattr(cls, verb, None))]:
        raise ValueError(
            f"the class {cls.__name__} needs a method {' and a method '.join(missing)}"
        )
    if any(inspect.iscoroutinefunction(getattr(cls, verb)) for verb in ("open", "close")):
        raise ValueError(f"the class {cls.__name__} is asynchronous; wrap it in one that is not")
    return Device


def scpi_driver(
    quantities: Mapping[str, Quantity],
    *,
    identify: str | None = "*IDN?",
    errors: str | None = "SYST:ERR?",
) -> type[Driver]:
    """A driver that is nothing but its table. Give None for a query that the instrument lacks."""
    table = {"quantities": dict(quantities), "identify": identify or None, "errors": errors or None}
    return type("ScpiDriver", (Driver,), table)


class _Unknown(ValueError):
    """The code loaded, and lacks what was named."""


def _class_in(module: ModuleType, name: str, where: str) -> object:
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise _Unknown(f"{where} has no class {name!r}{suggest(name, classes)}")
    return getattr(module, name)


def _from_package(root: str, path: str) -> object:
    """`path` is maker.Class, or has the modules between them too."""
    *modules, name = path.removeprefix(f"{root}.").split(".")
    module = importlib.import_module(root)
    if not modules:
        raise _Unknown(f"{path!r} must name a maker and a class, as in 'keithley.Keithley2400'")
    for part in modules:
        found = pkgutil.iter_modules(getattr(module, "__path__", []))
        inside = {each.name.lower(): each.name for each in found}
        if part.lower() not in inside:
            raise _Unknown(f"{module.__name__} has no {part!r}{suggest(part, inside)}")
        module = importlib.import_module(f"{module.__name__}.{inside[part.lower()]}")
    return _class_in(module, name, module.__name__)


def module_name(path: Path) -> str:
    """For a user's file: its own if that is free, so that multiprocessing's workers can import it.

    As for a script, the files beside it can be imported from now on.
    """
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    found = importlib.util.find_spec(path.stem) if path.stem.isidentifier() else None
    return path.stem if found and found.origin == str(path) else f"experiment_{path.stem}"


def run_as_module(path: Path, source: bytes) -> ModuleType:
    """From its source, as Python would trust its cache after a quick edit of the same length."""
    spec = importlib.util.spec_from_file_location(module_name(path), path)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except BaseException:
        del sys.modules[spec.name]
        raise
    return module


def _execute(path: Path) -> ModuleType:
    """Once, unless it is edited, so that its classes and the user's functions share its state."""
    with _executing:
        edited, module = path.stat().st_mtime_ns, sys.modules.get(module_name(path))
        if not module or module.__file__ != str(path) or _edited.get(path, edited) != edited:
            module = run_as_module(path, path.read_bytes())
        _edited[path] = edited
        return module
