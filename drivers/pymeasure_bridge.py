"""Any of PyMeasure's drivers as an instrument."""

import inspect
import logging
import math
import re
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar

from pymeasure.instruments import Channel, Instrument, SCPIMixin, validators
from pymeasure.instruments.common_base import CommonBase, DynamicProperty

from shotloop.drivers.bridges import NO_IDENTITY, Bridge, one_of, within
from shotloop.drivers.errors import InstrumentError, TransportError
from shotloop.drivers.members import DEEPEST_CHANNEL, Member, own_members, parts_of
from shotloop.drivers.sessions import visa_attributes

T = TypeVar("T")

_RANGES = (validators.strict_range, validators.truncated_range)
_SETS = (validators.strict_discrete_set, validators.truncated_discrete_set)
_PLUMBING = {*dir(Instrument), *dir(Channel), "SCPI", "isShutdown", "name"} - {
    *("clear", "reset", "shutdown", "status", "write", "ask")
}


class PyMeasureDevice(Bridge):
    """Its properties are the quantities. It is closed without `shutdown`, which moves things."""

    _has_error_queue = False

    def connect(self) -> None:
        options = self.options
        if not options.address:
            adapter = inspect.signature(self.cls).parameters.get("adapter")
            if adapter and adapter.default is adapter.empty and "adapter" not in options.arguments:
                raise InstrumentError("it needs an `address`")
            self.object = self.cls(**options.arguments)
            return
        keywords = {"visa_library": options.backend, **visa_attributes(options.attributes)}
        self.object = self.cls(self.visa_address(), **(keywords | dict(options.arguments)))
        self.configure(self.object.adapter.connection)

    def disconnect(self) -> None:
        self.object.adapter.close()

    def identify(self) -> str:
        identity = super().identify()
        speaks_scpi = isinstance(self.object, SCPIMixin) or getattr(self.object, "SCPI", False)
        self._has_error_queue = bool(speaks_scpi and self.options.has_error_queue)
        if self._has_error_queue:
            try:
                self.object.check_errors()  # what is there already is not ours
            except (ValueError, IndexError):  # it answers, but not as an error queue does
                self._has_error_queue = False
            except Exception as error:
                hint = 'if it has no error queue, give errors = ""'
                raise TransportError(f"its errors cannot be read ({error}); {hint}") from error
        return identity

    def ask_identity(self) -> str | None:
        try:
            identity = self.object.id
        except (NotImplementedError, AttributeError):
            return None
        except Exception as error:
            raise TransportError(f"it gives no identity ({error}); {NO_IDENTITY}") from error
        return ",".join(map(str, identity)) if isinstance(identity, list) else str(identity)

    def discover(self) -> dict[str, Member]:
        return _table(self.object, [self.object], 0)

    def confirmed(self, send: Callable[[], T]) -> T:
        """PyMeasure may read the error queue by itself, and then only logs what it finds."""
        complaints = _Complaints()
        logging.getLogger("pymeasure").addHandler(complaints)
        try:
            result = send() if self._has_error_queue else super().confirmed(send)
        finally:
            logging.getLogger("pymeasure").removeHandler(complaints)
        found = complaints.found + (self.object.check_errors() if self._has_error_queue else [])
        if found:
            raise InstrumentError(f"the instrument reports {'; '.join(map(str, found))}")
        return result


class _Complaints(logging.Handler):
    """Collects the errors that are logged by the thread that made it."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.found: list[str] = []
        self._thread = threading.get_ident()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread == self._thread:
            self.found.append(record.getMessage())


def _table(holder: Any, seen: list[Any], depth: int) -> dict[str, Member]:
    """Plain attributes are left out: setting one would reach no instrument."""
    table = {}
    for name, row in own_members(holder).items():
        found = inspect.getattr_static(holder, name, None)
        if name in _PLUMBING:
            continue
        if isinstance(found, property):
            if control := _control(holder, name, found, replace(row, abbreviates=True)):
                table[name] = control
        elif row.kind == "action" or not isinstance(row.get, partial):
            table[name] = row
    # A channel is both ch_1 and channels[1], and goes by the shorter name.
    for name, part in sorted(parts_of(holder), key=lambda item: "." in item[0]):
        is_channel = isinstance(part, CommonBase) or type(part).__module__.startswith(
            "pymeasure.instruments."
        )
        is_channel &= hasattr(part, "__dict__") and not hasattr(part, "_value_")  # not an enum
        if is_channel and depth < DEEPEST_CHANNEL and not any(part is other for other in seen):
            seen.append(part)
            table |= {f"{name}.{key}": row for key, row in _table(part, seen, depth + 1).items()}
    return table


def _control(holder: Any, name: str, found: property, row: Member) -> Member | None:
    """What `Instrument.control` was told, which it keeps as its functions' default arguments."""

    def told(function: Any) -> dict[str, Any]:
        parameters = inspect.signature(function).parameters.values() if function else ()
        given = {each.name: each.default for each in parameters}
        if isinstance(found, DynamicProperty):
            given = {k: getattr(holder, f"{found.prefix}{name}_{k}", v) for k, v in given.items()}
        return given

    getter, setter = told(found.fget), told(found.fset)
    if "set_command" not in setter:
        return row
    is_readable = row.readable and getter.get("get_command", "") is not None
    if not is_readable and setter["set_command"] is None:
        return None
    row = replace(row, kind="any", get=row.get if is_readable else None)
    if setter["set_command"] is None:
        return replace(row, set=None)

    def validate(value: Any) -> None:
        now = told(found.fset)
        taken = now["validator"](value, now["values"])
        if isinstance(value, Real) and isinstance(taken, Real) and not math.isclose(taken, value):
            raise ValueError(f"PyMeasure's driver would send {taken!r} in place of {value!r}")

    row = replace(row, validate=validate)
    validator, values = setter["validator"], setter["values"]
    if setter["map_values"] or validator in _SETS:
        return one_of(row, values)
    is_as_given = setter["set_process"].__qualname__.startswith("CommonBase.")
    written = re.search(r"%([-+ #\d.]*[diefgEG])", setter["set_command"]) if is_as_given else None
    whole = bool(written and written[1][-1] in "di")
    row = replace(row, written_as=written[1] if written else "")
    if validator in _RANGES and len(values):
        return within(row, min(values), max(values), whole=whole)
    return replace(row, kind="integer") if whole else row
