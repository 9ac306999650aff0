"""Finds the quantities of a Python object by looking at it. No property or method is called."""

import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from shotloop.drivers import scpi
from shotloop.drivers.quantity import Kind, Quantity

DEEPEST_CHANNEL = 4

_KINDS: dict[str, Kind] = {
    "float": "number",
    "int": "integer",
    "bool": "switch",
    "ndarray": "array",
    "NDArray": "array",
    "Trace": "trace",
    "Curve": "waveform",
}


@dataclass(frozen=True)
class Member(Quantity):
    """A quantity of a Python object. Its `get` and `set` are bound, and so take no driver."""

    validate: Callable[[Any], object] | None = None  # raises for a value that would be altered
    written_as: str = ""  # the format that rounds a number on its way, such as ".3f"
    abbreviates: bool = False  # a word may come back in SCPI's short form

    def check(self, value: Any) -> Any:
        value = super().check(value)
        try:
            if self.validate:
                self.validate(value)
        except Exception as error:
            raise ValueError(str(error)) from None
        return value

    def agrees(self, wanted: Any, read_back: Any) -> bool:
        if isinstance(wanted, str) or isinstance(read_back, str):
            sent, reply = str(wanted), str(read_back)
            is_same = sent.casefold() == reply.casefold()
            return is_same or (self.abbreviates and scpi.same_word(sent, reply))
        if not isinstance(read_back, Real | np.bool_):
            return False
        is_whole = isinstance(wanted, Integral) and isinstance(read_back, Integral)
        if self.kind == "any" and is_whole and self.tolerance is None:
            return bool(wanted == read_back)
        return super().agrees(wanted, read_back)

    def rounding(self, value: float) -> float:
        """The step to which a number of this size is rounded when it is sent, or 0.0."""
        if not (found := re.fullmatch(r"[^.]*?(?:\.(\d+))?([efg])", self.written_as.lower())):
            return 0.0
        digits = int(found[1] or 6)
        if found[2] == "f":
            return 10.0**-digits
        power = math.floor(math.log10(abs(value))) if value else -math.inf
        return 10.0 ** (power - digits + (found[2] == "g"))


def members_of(device: object) -> dict[str, Member]:
    """Those of its channels too: attributes that hold objects from the same file or package."""
    homes = {_home(cls) for cls in type(device).__mro__} - {"builtins", "abc", "typing"}
    table: dict[str, Member] = {}

    def walk(holder: object, prefix: str, above: tuple[object, ...]) -> None:
        table.update({prefix + name: row for name, row in own_members(holder).items()})
        for name, part in parts_of(holder):
            is_new = not any(part is other for other in (holder, *above))
            if _home(type(part)) in homes and is_new and len(above) < DEEPEST_CHANNEL:
                table.pop(prefix + name.partition(".")[0], None)
                walk(part, f"{prefix}{name}.", (*above, holder))

    walk(device, "", ())
    return {name: row for name, row in table.items() if name not in ("open", "close", "identity")}


def parts_of(holder: object) -> Iterator[tuple[str, object]]:
    """What its public attributes hold, and the items of those that are lists or dicts."""
    for name, value in list(getattr(holder, "__dict__", {}).items()):
        if name.startswith("_"):
            continue
        if isinstance(value, dict | list | tuple):
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            yield from ((f"{name}.{key}", item) for key, item in items)
        elif not callable(value):
            yield name, value


def own_members(holder: object) -> dict[str, Member]:
    """Attributes, properties, get_x and set_x as x, and methods as actions. It may be a class."""
    table: dict[str, Member] = {}
    methods: dict[str, Any] = {}
    for name in dir(holder):
        found = inspect.getattr_static(holder, name, None)
        if name.startswith("_") or is_deferred(found):
            continue
        get, put = partial(getattr, holder, name), partial(setattr, holder, name)
        if isinstance(found, property):
            kind = _annotated(found.fget, found.fset)
            table[name] = _member(kind, get if found.fget else None, put if found.fset else None)
        elif isinstance(found, cached_property):
            table[name] = _member(_annotated(found.func, None), get, None)
        elif inspect.isdatadescriptor(found):
            table[name] = Member("any", get, put)
        elif inspect.isroutine(found) or isinstance(found, partial):
            methods[name] = getattr(holder, name, None)
        elif not callable(found):
            # A whole number may be only the first value of a float, as in `self.power = 0`.
            kind = _KINDS.get(type(found).__name__, "any") if type(found) is not int else "any"
            table[name] = _member(kind, get, put)

    def unbound(name: str) -> int:
        """Whether `self` has yet to be given."""
        found = inspect.getattr_static(holder, name, None)
        return isinstance(holder, type) and not isinstance(found, staticmethod | classmethod)

    for name, method in methods.items():
        if name.startswith(("get_", "set_")):
            stem = name[4:]
            getter, setter = methods.get(f"get_{stem}"), methods.get(f"set_{stem}")
            getter = getter if takes(getter, unbound(f"get_{stem}")) else None
            setter = setter if takes(setter, unbound(f"set_{stem}") + 1) else None
            if getter or setter:
                table[stem] = _paired(getter, setter, table.get(stem), holder, stem)
        if method:
            table[name] = Member(
                "action", set=method, needs_arguments=not takes(method, unbound(name))
            )
    return table


def is_deferred(method: Any) -> bool:
    """Whether calling it would do nothing, and seem to have worked."""
    tests = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    return any(test(getattr(method, "__func__", method)) for test in tests)


def takes(method: Any, arguments: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(method).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # a compiled function may not say
        pass
    return True


def _paired(getter: Any, setter: Any, twin: Member | None, holder: object, name: str) -> Member:
    """A plain attribute beside set_x only remembers, so it is neither a read-back nor a setter."""
    if twin and isinstance(inspect.getattr_static(holder, name, None), property):
        return _member(twin.kind, getter or twin.get, setter or twin.set)
    return _member(_annotated(getter, setter), getter, setter)


def _member(kind: Kind, get: Any, put: Any) -> Member:
    return Member("any" if kind == "trace" and put else kind, get, put)


def _annotated(getter: Any, setter: Any) -> Kind:
    """By the name of the type that the setter takes or else the getter returns."""
    taken = [v for k, v in getattr(setter, "__annotations__", {}).items() if k != "return"]
    hint = taken[0] if taken else getattr(getter, "__annotations__", {}).get("return", "")
    name = hint if isinstance(hint, str) else getattr(hint, "__name__", "")
    return _KINDS.get(name.partition("[")[0].rpartition(".")[2], "any")


def _home(cls: type) -> str:
    return cls.__module__.partition(".")[0]
