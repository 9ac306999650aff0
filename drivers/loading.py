"""Finds a driver: built in, in the user's file, in another package, or declared as a table."""

import importlib.metadata
import pkgutil
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path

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


def load_driver(name: str, folder: Path | None = None) -> type[Driver]:
    """The class for a built-in name, for "file.py:Class" within `folder`, or for an entry point."""
    if name.lower() in DRIVERS:
        found = pkgutil.resolve_name(f"shotloop.drivers.{DRIVERS[name.lower()]}")
    elif ".py" in name:
        found = _from_file(name, folder or Path())
    else:
        found = _from_entry_point(name)
    if not (isinstance(found, type) and issubclass(found, Driver)):
        raise ValueError(f"{name!r} is not a subclass of shotloop.drivers.Driver")
    return found


def scpi_driver(
    quantities: Mapping[str, Quantity],
    *,
    identify: str | None = "*IDN?",
    errors: str | None = "SYST:ERR?",
) -> type[Driver]:
    """A driver that is nothing but its table. Give None for a query that the instrument lacks."""
    table = {"quantities": dict(quantities), "identify": identify or None, "errors": errors or None}
    return type("ScpiDriver", (Driver,), table)


def _from_file(name: str, folder: Path) -> object:
    file, _, attribute = name.rpartition(":")
    if not file.endswith(".py"):
        raise ValueError(f"{name!r} must name a file and a class in it, as in 'laser.py:Laser'")
    path = folder / file
    if not path.is_file():
        raise ValueError(f"the driver's file {path} does not exist")
    if (beside := str(path.resolve().parent)) not in sys.path:
        sys.path.append(beside)  # as for a script, files beside it can be imported
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        raise ValueError(f"{path} failed to load: {type(error).__name__}: {error}") from error
    if attribute not in names:
        classes = [key for key, value in names.items() if isinstance(value, type)]
        raise ValueError(f"{path} has no class {attribute!r}{suggest(attribute, classes)}")
    return names[attribute]


def _from_entry_point(name: str) -> object:
    installed = importlib.metadata.entry_points(group=ENTRY_POINTS)
    if name not in installed.names:
        raise ValueError(
            f"there is no driver {name!r}{suggest(name, [*DRIVERS, *installed.names])}"
        )
    try:
        return installed[name].load()
    except Exception as error:
        raise ValueError(f"the installed driver {name!r} failed to load: {error}") from error
