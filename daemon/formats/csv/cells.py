"""What one cell says: a number in either decimal mark, a unit, a name, or nothing."""

import math
import re
import unicodedata

from shotloop.daemon.formats.csv.export import FORMULA_STARTS

# Not a spreadsheet's error, nor a network path.
COMMENT = re.compile(r"#(?!N/A|NV\b|[^\s,;]+[!?])|//(?![\w.$-]+/[^\s,;])|% ?\w|```")
SUMMARY = re.compile(
    r"(?i)((grand |sub)?total[es]?|sum(me)?|gesamt|mean|average|avg|mittelwert|moyenne)([\s:(].*)?"
    r"|(median|m(in|ax)(imum)?|std|std?\.? ?dev|standard deviation|count|overall|Σ)\W*"
)
_MISSING = re.compile(r"(?i)|n/?a|<na>|nan|none|null|[-–—]+|#n/a|#nv|#\S+[!?]|err:\d+")
_TYPOGRAPHY = str.maketrans("−–－．（）", "---.()")
_BRACKETS = re.compile(r"(.*\S)\s*(?:\(([^()]+)\)|\[([^][]*[^][\d][^][]*)\])")
# Any word after a space is a unit. With no space it must be a known one, since 2b is a label.
_UNIT = (
    r"\s+(?:[^\W\d_]|[%°℃])\S{0,11}|%|℃|°[CF]?|dB[mc]?|deg|min|ppm|rpm"
    r"|[Gg]auss|Γ|px|sccm|[pnuµμm][lLMFHN]"
    r"|[pnuµμmckMGT]?(?:Hz|Pa|bar|Torr|rad|eV|sec|Vpp|Vrms|[Oo]hm|[sVAWKTGJmgΩ\u2126])"
    r"(?:/[^\W\d]{1,4}\^?\d?)?"
)
_QUANTITY = {
    mark: re.compile(
        rf"([+-]?(?:(?:[1-9]\d{{0,2}}(?:[{other}\s'’]\d{{3}})+|\d+|(?=[{mark}]\d))(?:[{mark}]\d*)?"
        rf"(?:[eE][+-]?\d+)?|(?ai:inf|infinity|nan)))({_UNIT})?"
    )
    for mark, other in (".,", ",.")
}


def is_missing(cell: str) -> bool:
    """Whether the cell is empty, says so, or holds a spreadsheet's error."""
    return bool(_MISSING.fullmatch(cell))


def quantity(cell: str, mark: str) -> tuple[float, str] | None:
    """The number and its unit. Python's `float` would also take a label such as 1_0."""
    if is_missing(cell):
        return math.nan, ""
    if len(cell) > 400 or not (match := _QUANTITY[mark].fullmatch(cell.translate(_TYPOGRAPHY))):
        return None
    digits = re.sub(rf"[^-+\w{mark}]", "", match[1]).replace(",", ".")
    return float(digits), (match[2] or "").strip()


def is_number(cell: str) -> bool:
    return not is_missing(cell) and any(quantity(cell, mark) for mark in ".,")


def name_and_units(heading: str) -> tuple[str, str]:
    """From a heading such as "detuning (MHz)". In "coil[3]", the 3 is a knot and no unit."""
    match = _BRACKETS.fullmatch(heading.translate(_TYPOGRAPHY)) if len(heading) < 200 else None
    return (match[1], match[2] or match[3]) if match else (heading, "")


def is_called(heading: str, name: str) -> bool:
    return folded(name) in map(folded, (unescaped(heading), name_and_units(unescaped(heading))[0]))


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def unescaped(cell: str) -> str:
    escaped = cell.startswith("'") and cell[1:].lstrip(" ").startswith(FORMULA_STARTS)
    return cell[1:] if escaped else cell
