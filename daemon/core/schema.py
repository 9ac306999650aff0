"""What the experiment file and the bus messages share: strict models, and errors in words."""

import ast
import inspect
import reprlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from shotloop.daemon.core.errors import suggest

MAX_NAME = 100
MAX_MISTAKES = 200

Key = tuple[str | int, ...]
Value = float | int | str | list[float]


def checked_name(name: str) -> str:
    """Names become HDF5 datasets, where a slash or a lone dot means something else."""
    if not 0 < len(name) <= MAX_NAME or "/" in name or name == "." or not name.isprintable():
        raise ValueError(f"a name is 1 to {MAX_NAME} printable characters with no slash")
    return name


def _whole(number: Any) -> Any:
    """People write 1e3 shots, and LabVIEW writes every number with a point."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


Name = Annotated[str, AfterValidator(checked_name)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=2**53), BeforeValidator(_whole)]
Index = Annotated[int, Field(ge=0, le=2**53), BeforeValidator(_whole)]


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: Any) -> Any:
        """With the fields' docstrings. Pydantic would read them in each process as it starts."""
        schema = handler(core_schema)
        fields = handler.resolve_ref_schema(schema)["properties"]
        for owner in reversed(cls.__mro__[: cls.__mro__.index(Model)]):
            for name, text in _field_docstrings(owner):
                fields[name]["description"] = text
        return schema


def _field_docstrings(model: type) -> Iterator[tuple[str, str]]:
    with suppress(OSError):  # one that `create_model` made has no source
        for pair in pairwise(ast.iter_child_nodes(ast.parse(inspect.getsource(model)).body[0])):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str() as text)):
                    yield name, inspect.cleandoc(text)


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)


def explain(error: ValidationError, model: type[BaseModel], data: Any) -> dict[Key, str]:
    """One sentence for each key of `data` that is wrong."""
    rules: dict[Key, list[str]] = {}
    given: dict[Key, str] = {}
    for item in error.errors()[:MAX_MISTAKES]:
        key = _present_part(item["loc"], data)
        if item["type"] == "missing":
            rules[item["loc"]] = ["is required"]
        elif item["type"] == "extra_forbidden":
            known, inner = _keys(model, key[:-1]), item["input"]
            hint = suggest(str(key[-1]), known)
            if isinstance(inner, dict) and inner and inner.keys() <= set(known):
                hint = f"write {next(iter(inner))} here, without the {key[-1]}"
            elif key[-1] in model.model_fields and not hint.startswith("did"):
                hint = "it belongs at the top of the file, before the first [table]"
            rules[key] = [f"is not a known key; {hint}"]
        else:
            rule = item["msg"].removeprefix("Value error, ").removeprefix("Input ")
            if item["type"] in ("model_type", "dict_type"):
                rule = "should be a table"
            elif item["type"] in ("too_long", "too_short"):
                # As in "List should have at most 2 items after validation, not 3".
                rule = rule.partition(" ")[2].partition(" after validation")[0]
            rules.setdefault(key, []).append(rule)
            given[key] = f", not {reprlib.repr(item['input'])}"
    # A value that fits no member of a union is wrong once, at its deepest place.
    parents = {key[:-1] for key in rules if key}
    return {
        key: _either(found) + given.get(key, "")
        for key, found in rules.items()
        if key not in parents
    }


def dotted(key: Key) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key)[1:]


def _either(rules: list[str]) -> str:
    first, *others = dict.fromkeys(rules)
    return " or ".join([first, *(rule.removeprefix("should be ") for rule in others)])


def _present_part(location: Key, data: Any) -> Key:
    """Pydantic also names the members of a union in a location; keep only what the user wrote."""
    key = []
    for part in location:
        if (isinstance(data, Mapping) and part in data) or (
            isinstance(data, list) and isinstance(part, int)
        ):
            data = data[part]  # type: ignore[index]
            key.append(part)
    return tuple(key)


def _keys(model: type[BaseModel], table: Key) -> list[str]:
    skip_entry_name = False
    for part in table:
        if skip_entry_name or not isinstance(part, str):
            skip_entry_name = False
            continue
        annotation = model.model_fields[part].annotation
        skip_entry_name = _is_table(annotation)
        model = next(models_in(annotation))
    return list(model.model_fields)


def _is_table(annotation: Any) -> bool:
    return get_origin(annotation) is dict or any(map(_is_table, get_args(annotation)))
