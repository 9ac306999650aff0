"""Reads an experiment file, and reports all of its mistakes together."""

import json
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, get_origin

from pydantic import BaseModel, ValidationError

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.rules import Rules
from shotloop.daemon.config.stage_rules import check_stages
from shotloop.daemon.config.typos import misread_values, syntax_hint
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.schema import Key, dotted, explain, models_in

MAX_FILE_BYTES = 1_000_000


class ExperimentError(InputError):
    def __init__(self, source: str, mistakes: list[tuple[str, str]]) -> None:
        count = "1 mistake" if len(mistakes) == 1 else f"{len(mistakes)} mistakes"
        lines = (f"  {key}: {rule}" for key, rule in mistakes)
        super().__init__("\n".join([f"{source} has {count}:", *lines]))
        self.mistakes = mistakes


def read_bytes(path: Path, most: int = MAX_FILE_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > most:
            raise InputError(f"{path} has {size} bytes, and may have {most}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """UTF-8, or PowerShell's UTF-16. Other bytes do no harm in a comment; see `misread_values`."""
    data = read_bytes(path)
    text = data.decode(json.detect_encoding(data), errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(text: str, source: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except ValueError as error:
        hint = syntax_hint(text, str(error))
        raise InputError(f"{source} is not valid TOML: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{source} is nested too deeply") from None


def load_experiment(path: Path | str, *, hardware_only: bool = False) -> Experiment:
    path = Path(path)
    experiment = parse_experiment(
        read_text(path), path.resolve().parent, str(path), hardware_only=hardware_only
    )
    experiment._file = path.resolve()
    return experiment


def fingerprint_of(text: str) -> str | None:
    """`Experiment.fingerprint` of a stored file, whose drivers and scripts may be gone by now."""
    try:
        return Experiment.model_validate(fold_case(tomllib.loads(text), Experiment)).fingerprint
    except ValueError:
        return None


def parse_experiment(
    text: str, folder: Path, source: str = "the experiment file", *, hardware_only: bool = False
) -> Experiment:
    """`folder` is what the file's relative paths start from.

    `hardware_only` forgives what making things safe does not rest on, so that a typo in a stop
    rule or a missing analysis file cannot leave a coil on.
    """
    data = fold_case(parse_toml(text, source), Experiment)
    misread = misread_values(data)

    # What is wrong is cut out, so that the rules can still be checked on the rest.
    mistakes: list[tuple[str, str]] = []
    damaged: list[Key] = []
    while True:
        try:
            experiment = Experiment.model_validate(data)
            break
        except ValidationError as error:
            found = explain(error, Experiment, data)
        mistakes = mistakes or [(dotted(key), rule) for key, rule in found.items()]
        damaged += _cut(data, found)

    def intact(*key: str) -> bool:
        # A misspelt top-level table may be the very one that is asked about.
        lost_table = any(cut[0] not in Experiment.model_fields for cut in damaged)
        if lost_table and key[0] not in data:
            return False
        return not any(cut[: len(key)] == key[: len(cut)] for cut in damaged)

    experiment._text, experiment._folder = text, folder
    mistakes += check_stages(
        experiment,
        lambda staged: Rules(staged, intact, needs_files=not hardware_only).check(),
        intact=intact("stages"),
    )
    # A misread value is the cause of whatever else is said of its key.
    causes = dict(misread)
    mistakes = misread + [mistake for mistake in mistakes if mistake[0] not in causes]
    if hardware_only:
        mistakes = [item for item in mistakes if item[0].startswith(("instrument", "parameter"))]
    if mistakes:
        raise ExperimentError(source, mistakes)
    return experiment


def _cut(data: dict[str, Any], keys: Iterable[Key]) -> list[Key]:
    """Remove each key; where it is missing or in a list, remove what holds it."""
    targets = []
    for key in keys:
        holder, table, depth = data, data, 0
        while depth < len(key) and isinstance(table, dict) and key[depth] in table:
            holder, table, depth = table, table[str(key[depth])], depth + 1
        targets.append((holder, key[:depth]))
    for holder, key in targets:
        holder.pop(str(key[-1]), None)
    return [key for _, key in targets]


def fold_case(table: Any, model: type[BaseModel]) -> Any:
    """`Min` means `min` and "Halt" means "halt". Names that the user chose keep their case."""
    if not isinstance(table, dict):
        return table
    folded: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in model.model_fields and key.lower() not in table.keys() | folded.keys():
            key = key.lower()
        if field := model.model_fields.get(key):
            inner, origin = next(models_in(field.annotation), None), get_origin(field.annotation)
            if origin is Literal and isinstance(value, str):
                value = value.lower()
            elif inner and origin is list and isinstance(value, list):
                value = [fold_case(entry, inner) for entry in value]
            elif inner and origin is dict and isinstance(value, dict):
                value = {name: fold_case(entry, inner) for name, entry in value.items()}
            elif inner:
                value = fold_case(value, inner)
        folded[key] = value
    return folded
