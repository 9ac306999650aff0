"""The keys of an M-LOOP config, each checked as it is taken."""

import math
import reprlib
from pathlib import Path
from typing import Any

import numpy as np

from shotloop.daemon.config.load import ExperimentError
from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.formats.mloop.syntax import parse
from shotloop.daemon.formats.text import read_text

TRAINING_KEYS = ("training_filename", "gp_training_filename", "nn_training_filename")

KEYS = (
    *TRAINING_KEYS,
    *"""
    interface_type interface_wait interface_out_filename interface_in_filename interface_file_type
    command params_args_type controller_archive_filename learner_archive_filename
    controller_archive_file_type learner_archive_file_type archive_extra_dict start_datetime
    log_filename file_log_level console_log_level file_log_string console_log_string visualizations
    controller_type num_params min_boundary max_boundary param_names first_params trust_region
    max_num_runs target_cost max_num_runs_without_better_params max_duration
    training_type num_training_runs no_delay default_bad_cost default_bad_uncertainty
    minimum_uncertainty predict_global_minima_at_end update_hyperparameters learner_wait
    training_file_type gp_training_file_type nn_training_file_type
    cost_has_noise length_scale length_scale_bounds noise_level noise_level_bounds
    evolution_strategy population_size mutation_scale cross_over_probability restart_tolerance
    initial_simplex_corner initial_simplex_displacements initial_simplex_scale
    """.split(),  # noqa: SIM905
)


class Config:
    """A key that is missing, None or wrong gives the default. Mistakes are reported together."""

    def __init__(self, path: Path, entries: dict[str, Any] | None = None) -> None:
        """`entries` are M-LOOP's keys from a file of another format."""
        self.source = str(path)
        self.mistakes: list[tuple[str, str]] = []
        self._entries: dict[str, Any] = {}
        self._taken: set[str] = set()
        if entries is None and not (entries := parse(read_text(path), self.source)):
            raise InputError(f"{path} is empty; it needs at least num_params and the boundaries")
        for key, value in entries.items():
            if key.lower() not in KEYS:
                self.refuse(key, f"is not a key of M-LOOP's; {suggest(key, KEYS)}")
            elif key.lower() in self._entries:
                self.refuse(key, "is given twice")
            else:
                plain = value.tolist() if isinstance(value, np.ndarray) else value
                self._entries[key.lower()] = plain

    @property
    def untaken(self) -> list[str]:
        return [key for key in self._entries if key not in self._taken]

    def refuse(self, key: str, rule: str) -> None:
        self.mistakes.append((key, rule))

    def raise_mistakes(self) -> None:
        if self.mistakes:
            raise ExperimentError(self.source, self.mistakes)

    def take(self, key: str) -> Any:
        self._taken.add(key)
        value = self._entries.get(key)
        # M-LOOP's archives write nan for "not set", and people copy from them.
        return None if isinstance(value, float) and math.isnan(value) else value

    def text(self, key: str, default: str = "") -> str:
        value = self.take(key)
        if not self._fits(key, isinstance(value, str), "a text in quotes"):
            return default
        rule = "free of escapes (write a path with / or as r'C:\\data')"
        return value if self._fits(key, value.isprintable(), rule) else default

    def word(self, key: str, *words: str) -> str:
        """One of the words; the first is the default."""
        value = self.text(key, words[0]).strip().lower()
        if value not in words:
            self.refuse(key, f"cannot be {reprlib.repr(value)}; {suggest(value, words)}")
        return value if value in words else words[0]

    def flag(self, key: str, *, default: bool) -> bool:
        value = self.take(key)
        return bool(value) if self._fits(key, value in (0, 1), "True or False") else default

    def number(self, key: str, *, unset: float | None = None) -> float | None:
        """`unset` is the infinity that stands for no limit."""
        if (value := self.take(key)) == unset:
            return None
        return float(value) if self._fits(key, _is_number(value), "a finite number") else None

    def positive(self, key: str) -> float | None:
        value = self.number(key, unset=math.inf)
        return value if value is not None and self._fits(key, value > 0, "above 0") else None

    def count(self, key: str) -> int | None:
        value = self.positive(key)
        return None if value is None else math.ceil(value)

    def numbers(self, key: str, length: int) -> list[float] | None:
        value = self.take(key)
        items = value if isinstance(value, list) else [value]
        if not self._fits(key, all(map(_is_number, items)), "a list of finite numbers"):
            return None
        if len(items) != length:
            self.refuse(key, f"has {len(items)} values, but num_params is {length}")
            return None
        return [float(item) for item in items]

    def _fits(self, key: str, holds: bool, rule: str) -> bool:
        if (value := self.take(key)) is not None and not holds:
            self.refuse(key, f"should be {rule}, not {reprlib.repr(value)}")
        return value is not None and holds


def _is_number(value: object) -> bool:
    return type(value) in (int, float) and math.isfinite(value)  # type: ignore[arg-type]
