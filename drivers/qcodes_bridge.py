"""Any of QCoDeS's drivers as an instrument."""

import re
from dataclasses import replace
from typing import Any

from qcodes import validators
from qcodes.instrument import (
    ChannelTuple,
    Instrument,
    InstrumentModule,
    IPInstrument,
    VisaInstrument,
)
from qcodes.parameters import DelegateParameter

from shotloop.drivers.bridges import NO_IDENTITY, Bridge, one_of, within
from shotloop.drivers.errors import InstrumentError, TransportError
from shotloop.drivers.members import Member, own_members
from shotloop.drivers.sessions import visa_attributes

_PLUMBING = {*dir(VisaInstrument), *dir(IPInstrument), *dir(InstrumentModule)} - {"write", "ask"}


class QcodesDevice(Bridge):
    """Its parameters are the quantities, and its functions and methods the actions."""

    def connect(self) -> None:
        options = self.options
        keywords: dict[str, Any] = {"address": options.address} if options.address else {}
        if VisaInstrument not in self.cls.__mro__:
            self.object = self.cls(self._own_name, **(keywords | dict(options.arguments)))
            return
        if not options.address:
            raise InstrumentError("it needs an `address`")
        keywords["address"] = self.visa_address()
        if "pyvisa_sim_file" not in options.arguments:
            keywords["visalib"] = options.backend
        self.object = self.cls(self._own_name, **(keywords | dict(options.arguments)))
        for name, value in visa_attributes(options.attributes).items():
            setattr(self.object.visa_handle, name, value)
        self.configure(self.object.visa_handle)

    @property
    def _own_name(self) -> str:
        """QCoDeS wants an identifier."""
        return re.sub(r"\W|^(?=\d)", "_", self.name)

    def ask_identity(self) -> str | None:
        is_wired = isinstance(self.object, VisaInstrument | IPInstrument)
        if not is_wired and self.cls.get_idn is Instrument.get_idn:  # type: ignore[attr-defined]
            return None
        parts = [str(part) for part in self.object.get_idn().values() if part is not None]
        # QCoDeS hides a failure behind the name that we gave it.
        if is_wired and parts in ([], [self._own_name]):
            raise TransportError(f"it gives no identity; {NO_IDENTITY}")
        return ",".join(parts)

    def discover(self) -> dict[str, Member]:
        table = _table(self.object, [self.object])
        return {name: row for name, row in table.items() if name not in ("IDN", "timeout")}


def _table(holder: Any, seen: list[Any]) -> dict[str, Member]:
    table = {
        name: row
        for name, row in own_members(holder).items()
        if row.kind == "action" and name not in _PLUMBING
    }
    table |= {name: Member("action", set=function) for name, function in holder.functions.items()}
    table |= {k: _parameter(p) for k, p in holder.parameters.items() if p.gettable or p.settable}
    modules = holder.submodules.items()
    # A channel is often both a submodule and in a list of them, and goes by its own name.
    parts = [(name, each) for name, each in modules if not isinstance(each, ChannelTuple)]
    for _, each in modules:
        parts += [(one.short_name, one) for one in each] if isinstance(each, ChannelTuple) else []
    for name, part in parts:
        if not any(part is other for other in seen):
            seen.append(part)
            table |= {f"{name}.{key}": row for key, row in _table(part, seen).items()}
    return table


def _remembers(parameter: Any) -> bool:
    """One that is sent but has no query answers from memory, and so does a delegate of it."""
    if isinstance(parameter, DelegateParameter) and parameter.source is not None:
        return _remembers(parameter.source)

    def is_manual(verb: str) -> bool:
        raw = getattr(parameter, f"{verb}_raw", None)
        return getattr(raw, "__name__", "") == f"_{verb}_manual_parameter"

    return bool(is_manual("get") and parameter.settable and not is_manual("set"))


def _parameter(parameter: Any) -> Member:
    row = Member(
        "any",
        get=parameter.get if parameter.gettable and not _remembers(parameter) else None,
        set=parameter.set if parameter.settable else None,
        units=unit if isinstance(unit := getattr(parameter, "unit", ""), str) else "",
        validate=parameter.validate,
        abbreviates=True,
    )
    allowed = parameter.vals
    if parameter.val_mapping:
        return one_of(row, parameter.inverse_val_mapping.values())
    if isinstance(allowed, validators.Bool):
        return replace(row, kind="switch")
    if isinstance(allowed, validators.Enum):
        return one_of(row, sorted(allowed.values, key=str))
    if isinstance(allowed, validators.Arrays):
        return replace(row, kind="array")
    command = getattr(getattr(parameter, "set_raw", None), "cmd_str", "")
    if (written := re.search(r"\{\d*:([^{}]*)\}", command)) and not (
        parameter.scale or parameter.offset or parameter.set_parser
    ):
        row = replace(row, written_as=written[1])
    whole = isinstance(allowed, validators.Ints) or parameter.set_parser is int
    if isinstance(allowed, validators.Numbers | validators.Ints):
        return within(row, allowed.min_value, allowed.max_value, whole=whole)
    return replace(row, kind="integer") if whole else row
