"""Writes a log's shots as a CSV table, which `csv_import` reads back."""

import csv
import math
from typing import Any, TextIO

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
    writer = csv.writer(file)
    writer.writerow(map(_cell, order))
    for first in range(0, len(log), _ROWS_AT_ONCE):
        block = (columns[name][first : first + _ROWS_AT_ONCE].tolist() for name in order)
        writer.writerows(zip(*(map(_cell, column) for column in block), strict=True))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(FORMULA_STARTS) else value
    return "" if math.isnan(value) else value
