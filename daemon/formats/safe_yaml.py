"""Reads YAML as plain data, within limits. No tag builds an object."""

import re
from pathlib import Path
from typing import Any

import yaml

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.formats.text import read_text

MAX_BYTES = 30_000_000
MAX_DEPTH = 50
MAX_VALUES = 2_000_000

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_FLOAT = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|\.inf|\.nan)")


class _Loader(yaml.CBaseLoader):
    """Numbers as in YAML 1.2. PyYAML would take 1e-3 for text, and 1_0 or 1:30 for numbers."""

    def construct_scalar(self, node: Any) -> Any:
        if node.style:
            return node.value
        if re.fullmatch(r"[-+]?\d{1,18}", word := node.value.lower()):
            return int(word)
        if _FLOAT.fullmatch(word):
            return float(word.replace(".inf", "inf").replace(".nan", "nan"))
        return _WORDS.get(word, node.value)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        """PyYAML would let a key that is repeated replace the first, and so lose a shot."""
        mapping, keys = super().construct_mapping(node, deep), set()
        for key, _ in node.value if len(mapping) < len(node.value) else ():
            if key.value in keys:
                raise yaml.YAMLError(f"line {key.start_mark.line + 1}: {key.value} is given twice")
            keys.add(key.value)
        return mapping


def read_yaml(path: Path) -> Any:
    text = read_text(path, MAX_BYTES)
    try:
        _check_limits(text, path)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, UnicodeError) as error:
        problem = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"{path} is not valid YAML: {problem[:300]}") from None


def _check_limits(text: str, path: Path) -> None:
    """An alias counts as all that it stands for, so that a small file cannot grow without end."""
    values = 0
    sizes: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH:
            raise InputError(f"{path} is nested more than {MAX_DEPTH} deep")
        if values > MAX_VALUES:
            raise InputError(f"{path} has more than {MAX_VALUES} values, with its aliases")
