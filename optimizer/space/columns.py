"""Parameters laid out flat: a column for each number, knot and choice."""

from __future__ import annotations

import difflib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .constraints import Constraint
from .parameters import AnyParameter, Choice, Parameter, Waveform
from .polytope import Polytope


@dataclass(frozen=True)
class Column:
    label: str
    min: float
    max: float
    start: float | None
    units: str = ""
    log: bool = False
    step: float = 0.0
    max_step: float = math.inf
    pinned: bool = False
    choice: bool = False


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of an error message about an unknown word."""
    close = difflib.get_close_matches(str(word)[:100], list(known), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def columns_of(item: AnyParameter) -> list[Column]:
    if isinstance(item, Choice):
        start = item.choices[0] if item.start is None else item.start
        return [
            Column(f"{item.name}={choice}", 0, 1, float(choice == start), choice=True)
            for choice in item.choices
        ]
    max_step = item.max_step or math.inf
    if isinstance(item, Parameter):
        limits = (item.min, item.max, item.start)
        return [Column(item.name, *limits, item.units, item.log, item.spacing, max_step)]
    knots = enumerate(zip(*map(item.per_knot, ("min", "max", "start")), strict=True))
    return [
        Column(
            f"{item.name}[{i}]",
            low,
            high,
            start,
            item.units,
            max_step=max_step,
            pinned=i in item.pinned,
        )
        for i, (low, high, start) in knots
    ]


def slope_limits(item: AnyParameter) -> list[Constraint]:
    if not isinstance(item, Waveform) or item.max_slope is None:
        return []
    return [
        Constraint(
            ((f"{item.name}[{i}]", sign), (f"{item.name}[{i + 1}]", -sign)),
            item.max_slope * (after - before),
            f"max_slope = {item.max_slope} {item.units}".strip() + " per unit of time",
        )
        for i, (before, after) in enumerate(pairwise(item.knot_times))
        for sign in (1.0, -1.0)
    ]


def polytope_of(columns: Sequence[Column], rules: Sequence[Constraint]) -> Polytope:
    index = {column.label: i for i, column in enumerate(columns) if not column.choice}
    rows = np.zeros((len(rules), len(columns)))
    for row, rule in zip(rows, rules, strict=True):
        for label, weight in rule.terms:
            if label not in index:
                raise ValueError(
                    f"constraint {rule.text!r}: {label!r} is not a numeric parameter or a knot"
                    + suggestion(label, index)
                )
            row[index[label]] = weight
    low, high, step = np.array([(c.min, c.max, c.step) for c in columns], dtype=float).T
    box = Polytope(low, high, low, step, high - low, rows, np.array([r.limit for r in rules]))
    held = [(c.start, c.start) if c.pinned else (c.min, c.max) for c in columns]
    return box.within(*np.array(held, dtype=float).T)
