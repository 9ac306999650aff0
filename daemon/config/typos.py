"""What TOML reads without complaint, but not as it was meant, and hints for what it refuses."""

import re
from collections.abc import Iterator
from datetime import date, time
from typing import Any

from shotloop.daemon.core.schema import Key, dotted

_PATH = re.compile(
    r"daemon\.(data|keys)|(optimizer|(runs|stages)\[\d+\])\.warm_start.*|.*\.function"
    r"|shot\.files\..*|instruments\..*\.(driver|address)|simulation\.name"
)
_COMMAND = re.compile(r"(daemon\.(alert|on_end)|shot\.command)(\[\d+\])?")
_BACKSLASH = "in double quotes a backslash starts an escape; write / or use 'single quotes'"
_HINTS = {
    r'"[^"]*\\': _BACKSLASH,
    r"[“”‘’„]": "use straight quotes",
    r"[^\S \t]|[\u200b\ufeff]": "it has an invisible character, such as a no-break space",
    r"=\s*[−–]": "write a minus sign as -",
    r"=\s*[-+]?[\d.]+,\d": "write decimals with a point, and no thousands marks",
    r"=\s*[-+]?(\.\d|\d+\.(?!\d)|0\d)": "write numbers like 0.5, 5.0 or 5",
    r"=\s*[-+]?\d[\d.e+-]*\s*[^\s\d.e+#,}-]": "a number stands alone, with no unit",
    r"(?i)=\s*(true|false|yes|no|on|off)\s*(#|$)": "write true or false, in lower case",
    r"=\s*[^\W\d]": "text goes in quotes",
    r"^\s*(;|//)": "a comment begins with #",
    r"^[^=\"']*[^\x00-\x7f]": "a name beyond ASCII goes in quotes",
}


def syntax_hint(text: str, error: str) -> str:
    """The line that the error names, and its likely cause."""
    found = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1 if found else -1].rstrip("\r")[:200]
    hint = next((f"; {hint}" for cause, hint in _HINTS.items() if re.search(cause, line)), "")
    return f", in {line.strip()[:80]!r}{hint}" if line.strip() else ""


def misread_values(data: dict[str, Any]) -> list[tuple[str, str]]:
    mistakes, previous = [], None
    for key, value in _leaves(data):
        if rule := _rule(dotted(key), value, is_script=previous == "-c"):
            mistakes.append((dotted(key), rule))
        previous = value
    return mistakes


def _rule(key: str, value: Any, *, is_script: bool) -> str:
    if isinstance(value, time):
        seconds = 3600 * value.hour + 60 * value.minute + value.second
        return f"{value} is a time of day; give a length of time in seconds, as {seconds}"
    if isinstance(value, date):
        return f"{value} is a date; give a length of time in seconds, or text in quotes"
    if "\ufffd" in f"{key}{value}":
        return "holds a character that is not UTF-8; save the file as UTF-8"
    if not isinstance(value, str):
        return ""
    # Terminators and scripts have line breaks on purpose. A path never does.
    is_command = _COMMAND.fullmatch(key) and not is_script and " -c " not in value
    escape = r"\S[\b\t\n\f\r]\w" if is_command else r"[\b\t\n\f\r]"
    if (is_command or _PATH.fullmatch(key)) and re.search(escape, value):
        return f"{value[:80]!r} holds a control character: {_BACKSLASH}"
    return ""


def _leaves(data: Any) -> Iterator[tuple[Key, Any]]:
    """In the file's order. Dotted keys can nest deeper than Python recurses."""
    stack: list[tuple[Key, Any]] = [((), data)]
    while stack:
        key, value = stack.pop()
        if isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            stack += reversed([((*key[:20], part), item) for part, item in items])
        else:
            yield key, value
