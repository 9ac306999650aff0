"""Writes a log's shots as a CSV table, which `importer` reads back."""

import csv
import math
from typing import Any, TextIO

import numpy as np

from shotloop.daemon.log.reader import Log

# The parameters go before these columns and the readings after, so that import tells them apart.
OWN_COLUMNS = ("cost", "uncertainty", "status", "source", "started", "finished", "seen", "note")
# A spreadsheet would run a cell that begins with one of these. An apostrophe before it stops that.
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")

_ROWS_AT_ONCE = 5000


def write_csv(log: Log, file: TextIO) -> None:
    columns = log.columns()
    others = [name for name in columns if name not in log.shots]
    parameters = sum(
        log.parameters.read(name, 0, 0).shape[1] if log.parameters.is_array(name) else 1
        for name in log.parameters
    )
    order = ["number", *others[:parameters], *OWN_COLUMNS, *others[parameters:]]
    group = "parameters" if "discarded" in log.parameters else "readings"
    headings = [f"{group}/{name}" if name == "discarded" else name for name in order]
    table = [columns[name] for name in order]
    discarded = np.zeros(len(log), bool)
    for first, last in log.discarded:
        discarded |= (first <= columns["number"]) & (columns["number"] <= last)
    if discarded.any():
        headings, table = [*headings, "discarded"], [*table, discarded]
    writer = csv.writer(file)
    writer.writerow(map(cell, headings))
    for first in range(0, len(log), _ROWS_AT_ONCE):
        block = (column[first : first + _ROWS_AT_ONCE].tolist() for column in table)
        writer.writerows(zip(*(map(cell, column) for column in block), strict=True))


def cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(FORMULA_STARTS) else value
    return "" if math.isnan(value) else value
