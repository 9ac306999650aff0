"""Says in an experiment file and a lyse routine what a config of analysislib-mloop says.

Its `expr` keys are Python. They are parsed and copied into the routine, and never run here.
"""

import ast
import configparser
import json
import math
import reprlib
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit

from shotloop.daemon.config.load import parse_toml
from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.formats.mloop.config import KEYS, TRAINING_KEYS, Config
from shotloop.daemon.formats.mloop.translate import Table, optimizer_table, stop_table
from shotloop.daemon.formats.text import read_text

# It pools the keys of these sections, so any key may stand in any of them.
_POOLED = ("COMPILATION", "ANALYSIS", "MLOOP")
_ROUTINE = '''"""A lyse routine that reports each shot to shotloop. It goes below your analysis."""

from shotloop_labscript import tune
{function}
tune(
    routine={routine!r},  # the analysis script, without .py
    result={result!r},  # what it saves, and what [objective] names in experiment.toml
{options})
'''


def translate(path: Path) -> tuple[str, str, list[str]]:
    """The experiment file, the lyse routine, and notes on what differs."""
    text = read_text(path)
    sections = _ini(text, path) if path.suffix.lower() == ".ini" else parse_toml(text, str(path))
    pooled = [sections.get(name) for name in _POOLED]
    keys = {k: v for section in pooled if isinstance(section, dict) for k, v in section.items()}
    if "cost_key" not in keys:
        raise InputError(f"{path} is not a config of analysislib-mloop: [ANALYSIS] has no cost_key")
    config, notes = Config(path, {k: keys.pop(k) for k in KEYS if k in keys}), list[str]()

    cost_key = keys.pop("cost_key")
    if not _is_texts(cost_key) or len(cost_key) != 2:
        config.refuse("cost_key", f'should be ["routine", "result"], not {reprlib.repr(cost_key)}')
    maximize = _flag(config, keys, "maximize", default=None)
    ignore_bad = _flag(config, keys, "ignore_bad", default=False)
    if _flag(config, keys, "mock", default=False):
        notes.append("mock = true is not carried over: pressing Engage will fire real shots.")
    if "mloop_params" in keys:
        # The INI form names each parameter after its global.
        named = _tables(config, "mloop_params", keys.pop("mloop_params"))
        specs = {name: spec | {"global_name": name} for name, spec in named.items()}
        derived = {}
    else:
        groups = keys.pop("groups", None)
        if groups is not None and not _is_texts(groups):
            config.refuse("groups", f"should be a list of names, not {reprlib.repr(groups)}")
            groups = []
        specs = _enabled(config, sections, "MLOOP_PARAMS", groups)
        derived = _enabled(config, sections, "RUNMANAGER_GLOBALS", groups)
    parameters = {name: _parameter(config, name, spec) for name, spec in specs.items()}
    if not parameters:
        config.refuse("MLOOP_PARAMS", "no parameter is enabled and in one of `groups`")
    expressions = _expressions(config, specs, derived)
    config.raise_mistakes()

    tables = {
        "name": "labscript",
        "shot": {"external": True},
        "objective": {"maximize" if maximize else "minimize": cost_key[1]},
        "parameters": parameters,
        "optimizer": optimizer_table(config, parameters, notes, like_for_like=False),
        "stop": stop_table(config),
    }
    config.raise_mistakes()
    if unused := [*config.untaken, *keys]:
        notes.append(f"These keys have no effect here: {', '.join(unused)}.")
    if set(unused) & set(TRAINING_KEYS):
        notes.append("To learn from an archive, `shotloop import` it and name it in warm_start.")
    if expressions == {name: _value_of(name) for name in parameters}:
        expressions = {}
    routine = lyse_routine(cost_key[0], cost_key[1], expressions, ignore_bad=ignore_bad)
    return tomlkit.dumps({key: table for key, table in tables.items() if table}), routine, notes


def lyse_routine(
    routine: str,
    result: str,
    expressions: Mapping[str, str] | None = None,
    *,
    ignore_bad: bool = False,
) -> str:
    """`expressions` gives each global in Python, where the parameters are `values`."""
    function, options = "", "    ignore_bad=True,\n" * ignore_bad
    if expressions:
        lines = "".join(f"        {name!r}: {code},\n" for name, code in expressions.items())
        function = f"\n\ndef to_globals(values):\n    return {{\n{lines}    }}\n\n"
        options += "    to_globals=to_globals,\n"
    text = _ROUTINE.format(routine=routine, result=result, function=function, options=options)
    # lyse reads a routine in the computer's own code page.
    return text.encode("ascii", "backslashreplace").decode()


def _ini(text: str, path: Path) -> Table:
    """Its values are JSON, or else bare text."""
    parser = configparser.RawConfigParser()
    parser.optionxform = str  # type: ignore[assignment,method-assign]
    try:
        parser.read_string(text, str(path))
    except configparser.Error as error:
        raise InputError(f"{path} is not a valid INI file: {error}") from None
    pooled: Table = {}
    for section in parser.sections():
        for key, value in parser.items(section):
            pooled[key] = value
            with suppress(ValueError, RecursionError):
                pooled[key] = json.loads(value)
    return {"MLOOP": pooled}


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _flag(config: Config, keys: Table, key: str, *, default: bool | None, within: str = "") -> bool:
    if (value := keys.pop(key, default)) not in (True, False):
        found = "but is missing" if value is None else f"not {reprlib.repr(value)}"
        config.refuse(within + key, f"should be true or false, {found}")
    return bool(value)


def _tables(config: Config, key: str, value: Any) -> dict[str, Table]:
    if isinstance(value, dict) and all(isinstance(item, dict) for item in value.values()):
        return value
    config.refuse(key, f"should hold a table for each name, not {reprlib.repr(value)}")
    return {}


def _enabled(
    config: Config, sections: Table, section: str, groups: list[str] | None
) -> dict[str, Table]:
    """A section's entries are [section.group.name], or [section.name] in a file with no groups."""
    entries: dict[str, Table] = {}

    def listed() -> Iterator[tuple[str, Table]]:
        for name, table in _tables(config, section, sections.get(section, {})).items():
            if groups is not None:
                members = _tables(config, f"{section}.{name}", table)
                yield from members.items() if name in groups else ()
            elif any(isinstance(item, dict) for item in table.values()):
                config.refuse(f"{section}.{name}", "is a group, but `groups` is missing")
            else:
                yield name, table

    for name, entry in listed():
        if _flag(config, entry, "enable", default=True, within=f"{name}."):
            if name in entries:
                config.refuse(name, f"is in two groups of {section}; enable only one")
            entries[name] = entry
    return entries


def _parameter(config: Config, name: str, spec: Table) -> Table:
    limits = {key: spec.get(key) for key in ("min", "max", "start")}
    for key, value in limits.items():
        if not (type(value) in (int, float) and -math.inf < value < math.inf):  # type: ignore[operator]
            found = "but is missing" if value is None else f"not {reprlib.repr(value)}"
            config.refuse(f"{name}.{key}", f"should be a finite number, {found}")
            return {}
    low, high, start = (spec[key] for key in limits)
    if not (low <= start <= high and low < high):
        config.refuse(name, f"needs min below max and start between, not {low}, {high}, {start}")
    return limits


def _expressions(
    config: Config, specs: dict[str, Table], derived: dict[str, Table]
) -> dict[str, str]:
    direct = [(s["global_name"], {"args": [k]}) for k, s in specs.items() if "global_name" in s]
    expressions: dict[str, str] = {}
    used = set()
    for name, entry in [*direct, *derived.items()]:
        arguments = entry.get("args")
        if not (isinstance(name, str) and name.isidentifier()):
            config.refuse("global_name", f"{reprlib.repr(name)} cannot name a global")
        elif name in expressions:
            config.refuse(name, "is a global that two entries set")
        elif not (arguments and _is_texts(arguments)):
            config.refuse(f"{name}.args", "should be a list of parameters' names")
        else:
            used.update(arguments)
            for unknown in (argument for argument in arguments if argument not in specs):
                why = f"{unknown!r} is not an enabled parameter; {suggest(unknown, specs)}"
                config.refuse(f"{name}.args", why)
            expressions[name] = _call(config, name, entry.get("expr"), arguments)
    for name in specs:
        if name not in used:
            config.refuse(name, "sets no global; give it a global_name, or put it in some `args`")
    return expressions


def _call(config: Config, name: str, expr: Any, arguments: list[str]) -> str:
    if not expr:
        return _value_of(arguments[0])
    with suppress(SyntaxError, TypeError, ValueError, RecursionError, MemoryError):
        with warnings.catch_warnings(action="ignore"):
            function = ast.parse(str(expr).strip(), mode="eval").body
        return f"({ast.unparse(function)})({', '.join(map(_value_of, arguments))})"
    rule = f'should be a function, such as "lambda a, b: (a, b)", not {reprlib.repr(expr)}'
    config.refuse(f"{name}.expr", rule)
    return ""


def _value_of(parameter: str) -> str:
    return f"values[{parameter!r}]"
