"""Reads M-LOOP's text files: `key = value` lines, which M-LOOP has Python evaluate.

Here the lines are tidied into one call, `ast` parses that, and `values` reads the tree.
"""

import ast
import contextlib
import re
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.formats.mloop.values import NotAllowed, Reader

# Each comma, bracket or operator costs the syntax tree some hundreds of bytes.
MAX_PUNCTUATION = 200_000

_PUNCTUATION = ",([{:+-*/%<>&|^~@.="
_LEXEME = re.compile(
    r"""(?P<text>'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?)"""
    r"|(?P<numbers>\[[-+\deE, ]*+\.[-+\d.eE, ]*+\])"
    r"|(?P<comment>#.*)|;|\.\.\."
)
# A text that begins with a drive or ends with an extension, and has only single backslashes.
_WINDOWS_PATH = re.compile(
    r"""(?!.*\\[\\'"]).(?:[A-Za-z]:\\.*|(?!.*\\[xuU][0-9a-f]{2})\S*\.[A-Za-z]\w{0,3}.)"""
)
_HINTS = {
    "unicodeescape": "a backslash in a text starts an escape; write paths with / or as r'C:\\data'",
    "positional argument follows": "expected key = value; write decimals with a point, as 1.5",
    "invalid syntax": "expected key = value, with texts in quotes and no unit after a number",
    "U+00A0": "a no-break space cannot be read; type a plain one",
    "null bytes": "this is not UTF-8 text; save the file as UTF-8",
}


class TextError(InputError):
    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(f"{source}, line {line}: {problem}")
        self.line = line


def parse(
    text: str, source: str, *, first_line: int = 1, max_punctuation: int = MAX_PUNCTUATION
) -> dict[str, Any]:
    """The file's entries. `array(...)` gives a numpy array; all else is plain Python data."""
    # These are counted first, since even tidying them would take long.
    if sum(map(text.count, "\n\r;'\"[")) > max_punctuation:
        raise TextError(source, first_line, f"the text has more than {max_punctuation} items")
    lines = re.split(r"\r\n|\r|\n", text)
    lists: deque[list[float]] = deque()
    try:
        tidied = [_tidy(line, number, lists) for number, line in enumerate(lines, 1)]
        return _entries(_tree(tidied, max_punctuation), Reader(lists))
    except NotAllowed as error:
        line = min(error.line, len(lines))
        quoted = lines[line - 1].strip()
        quoted = quoted if len(quoted) <= 60 else quoted[:57] + "..."
        problem = f"{error}, in {quoted!r}" if quoted else str(error)
        raise TextError(source, first_line + line - 1, problem) from None


def _tidy(line: str, number: int, lists: deque[list[float]]) -> str:
    """Drop the comment and end with one comma. As in M-LOOP, a line break separates items."""

    def replace(match: re.Match[str]) -> str:
        if match.lastgroup == "numbers":
            # Nearly all of an archive is such lists, and a tree of them takes a hundred times
            # their size. Each leaves `...` in its place.
            with contextlib.suppress(ValueError):
                lists.append([float(item) for item in match[0][1:-1].split(",")])
                return " ... "
        prefixed = line[match.start() - 1 : match.start()].isalpha()
        if match.lastgroup == "text" and not prefixed and _WINDOWS_PATH.fullmatch(match[0]):
            return "r" + match[0]
        if match.lastgroup in ("numbers", None) and "..." in match[0]:
            raise NotAllowed(number, "values were left out at the '...'")
        return "" if match.lastgroup == "comment" else "," if match[0] == ";" else match[0]

    code = _LEXEME.sub(replace, line).strip().rstrip(", \t")
    return code + "," if code and code[-1] not in "([{+-*/:" else code


def _tree(lines: list[str], max_punctuation: int) -> ast.Call:
    spent = 0
    for number, line in enumerate(lines, 1):
        # Words can nest too, as in `a if b else c`, so each counts.
        spent += sum(map(line.count, _PUNCTUATION)) + len(line.split())
        if spent > max_punctuation:
            raise NotAllowed(number, f"the text has more than {max_punctuation} items")
    try:
        # An unknown escape, as in 'C:\data', keeps its backslash and would warn.
        with warnings.catch_warnings(action="ignore"):
            call = ast.parse("dict(" + "\n".join(lines) + "\n)", mode="eval").body
    except SyntaxError as error:
        raise _explained(error, lines) from None
    except ValueError:
        raise NotAllowed(1, _HINTS["null bytes"]) from None
    except (RecursionError, MemoryError):
        longest = max(range(len(lines)), key=lambda index: len(lines[index]))
        raise NotAllowed(longest + 1, "the value is nested too deeply") from None
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise NotAllowed(_unbalanced(lines), "a bracket is closed that was never opened")
    return call


def _explained(error: SyntaxError, lines: list[str]) -> NotAllowed:
    hint = next((hint for cause, hint in _HINTS.items() if cause in error.msg), None)
    line = error.lineno or 1
    if "positional argument" in error.msg:
        # Python points at the end of the call, not at the argument.
        line = _first_stray(lines)
    elif (parted := _unbalanced(lines)) <= min(line, len(lines)) and (
        not hint or "invalid syntax" in error.msg
    ):
        line, hint = parted, "the brackets do not match"
    return NotAllowed(line, hint or re.sub(r" \(detected at line \d+\)", "", error.msg))


def _outline(lines: list[str]) -> Iterator[tuple[int, str, int]]:
    """Each line's number, what it holds outside all brackets, and how many it leaves open."""
    depth = 0
    for number, line in enumerate(lines, 1):
        outside = ""
        for part in re.split(r"([][(){}])", _LEXEME.sub("x", line)):
            depth += (part in ("(", "[", "{")) - (part in (")", "]", "}"))
            if depth < 0:
                break
            outside += part if depth == 0 else ""
        yield number, outside, depth


def _unbalanced(lines: list[str]) -> int:
    """The line on which the brackets part, never to meet again."""
    opened = 1
    for number, _, depth in _outline(lines):
        if depth < 0:
            return number
        opened = number + 1 if depth == 0 else opened
    return opened


def _first_stray(lines: list[str]) -> int:
    for number, outside, _ in _outline(lines):
        if any(item.strip(")]} ") and "=" not in item for item in outside.split(",")):
            return number
    return 1


def _entries(call: ast.Call, reader: Reader) -> dict[str, Any]:
    if call.args:
        raise NotAllowed(call.args[0].lineno, "expected key = value")
    return reader.keywords(call)
