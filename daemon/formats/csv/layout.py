"""Finds the table in a text: its header, its separator and its rows."""

import csv
import io
import re
from functools import partial
from itertools import islice

from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.formats.columns import NoColumn
from shotloop.daemon.formats.csv.cells import COMMENT, folded, is_called, is_number, name_and_units
from shotloop.daemon.formats.imported_run import MAX_BYTES

MAX_TITLE_ROWS = 100
_SEPARATORS = ",;\t| "
_SWALLOWED = "a quote swallows the rows below; close it, or spell out a ditto mark"
_reader = partial(csv.reader, skipinitialspace=True)

# An open quote makes one cell of the rest of the file, which `read_rows` explains better.
csv.field_size_limit(MAX_BYTES)


def find_header(text: str, key: str, source: object) -> tuple[int, list[str], str]:
    """Its line, headings and separator. Titles may name the key too, but have no numbers below."""
    lines = list(islice(io.StringIO(text, newline=""), MAX_TITLE_ROWS))
    found = [
        (index + 1, headings, separator)
        for index, line in enumerate(lines)
        for separator in _SEPARATORS * (folded(key) in folded(line))
        if sum(map(bool, headings := _split(line.lstrip("#% "), separator))) > 1
        and any(is_called(heading, key) for heading in headings)
    ]
    rivals = {lines[line - 1] for line, _, _ in found}
    for line, headings, own in found:
        # numpy's savetxt writes the header as a comment, with whatever separator was typed.
        commented = COMMENT.match(lines[line - 1])
        below = (row for row in lines[line:] if re.search(r"\w", row))
        for row in [r for r in below if not COMMENT.match(r) or (commented and r in rivals)][:2]:
            for separator in own + _SEPARATORS if commented else own:
                cells, width = _split(row, separator), len(headings)
                fits = len(cells) == width or (own != " " and not any(cells[width:]))
                if fits and sum(map(is_number, cells)) > 1:
                    return min(n for n, same, _ in found if same == headings), headings, separator
            if row in rivals:
                break
    if plain := [item for item in found if item[2] != " " and not is_number(item[1][0])]:
        return next(item for item in plain if item[1] == plain[-1][1])
    names = _likely_names(lines)
    hint = suggest(key, names) if names else "no header was found"
    raise NoColumn(
        f"{source} has no column {key!r} beside its parameters ({hint}); name the right one with "
        "--minimize or --maximize, or give a table its headings with --columns"
    )


def read_rows(text: str, header: int, separator: str, source: object) -> dict[int, list[str]]:
    """The rows below the header that hold anything, by their line."""
    lines = islice(io.StringIO(text, newline=""), header, None)
    reader = _reader(lines, delimiter=separator)
    rows, line = {}, header + 1
    for row in reader:
        # A text over several lines is fine, unless it holds a row's separators and a number.
        for index, cell in enumerate(row if header + reader.line_num > line else ()):
            parts = re.split(f"[\r\n{separator}]", cell) if re.search("[\r\n]", cell) else ()
            if cell.count(separator) >= (index or 1) and any(is_number(p.strip()) for p in parts):
                raise InputError(f"{source}, line {line}: {_SWALLOWED}")
        rows[line], line = list(map(str.strip, row)), header + reader.line_num + 1
    return {line: row for line, row in rows.items() if any(row)}


def _likely_names(lines: list[str]) -> list[str]:
    """For a hint: the first row of words that has a row of its width, with a number, below it."""
    for separator in _SEPARATORS:
        words: dict[int, list[str]] = {}
        for line in lines:
            row = _split(line.lstrip("#% "), separator)
            if not any(map(is_number, row)):
                words.setdefault(len(row), row)
            elif len(row) > 1 and len(row) in words:
                return [name_and_units(heading)[0][:40] for heading in words[len(row)] if heading]
    return []


def _split(line: str, separator: str) -> list[str]:
    line = re.sub(r"(?<=\S) (?=[(\[])", "", line.strip()) if separator == " " else line
    return [cell.strip() for cell in next(_reader([line], delimiter=separator))]
