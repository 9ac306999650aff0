"""Numbers as a physicist writes them: SI prefixes, and no more digits than are known."""

import math
from datetime import datetime

_PREFIXES = dict(zip(range(-15, 15, 3), [*"fpnµm", "", *"kMGT"], strict=True))
_TAKE_PREFIXES = {"A", "Hz", "J", "K", "m", "Pa", "rad", "s", "T", "V", "W", "Ω"}
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def scale_for(size: float, units: str) -> tuple[float, str]:
    """What to divide numbers of this size by, and the units that they then have."""
    if not 0 < abs(size) < math.inf:
        return 1.0, units
    power = 3 * math.floor(math.log10(abs(size)) / 3)
    if units in _TAKE_PREFIXES and power in _PREFIXES:
        return 10.0**power, _PREFIXES[power] + units
    if 1e-3 <= abs(size) < 1e6 or power < -300:
        return 1.0, units
    return 10.0**power, f"× 10{str(power).translate(_SUPERSCRIPT)} {units}".strip()


def rounded(number: float, resolution: float, digits: int = 1) -> str:
    """The number, to as many decimals as show `digits` digits of the resolution."""
    decimals = digits - 1 - math.floor(math.log10(resolution)) if resolution else 0
    return f"{round(number, decimals):z.{min(max(decimals, 0), 15)}f}".replace("-", "−")


def amount(
    number: float,
    units: str = "",
    error: float | None = None,
    digits: int = 4,
    like: float | None = None,
) -> str:
    """Such as 4.213 ± 0.018 mW. Without an error, the number has `digits` digits.

    It takes the prefix of a number `like` this, or else its own.
    """
    size = max(abs(number), error or 0)
    scale, shown = scale_for(like or size, units)
    if not error or error < 1e-12 * size:
        return f"{rounded(number / scale, size / scale, digits)} {shown}".strip()
    both = " ± ".join(rounded(part / scale, error / scale, 2) for part in (number, error))
    return f"({both}) {shown}" if shown.startswith("×") else f"{both} {shown}".strip()


def exact(value: object, units: str = "") -> str:
    """A setting or a reading, with digits to spare: a hertz in 6.8 GHz shows."""
    if isinstance(value, list):
        return f"{', '.join(f'{knot:z.5g}' for knot in value)} {units}".replace("-", "−").strip()
    if not isinstance(value, int | float):
        return f"{value} {units}".strip()
    if not math.isfinite(value):
        return "–"
    scale, shown = scale_for(value, units)
    digits = 10 if abs(value) >= 1e6 and units else 6
    return f"{value / scale:z.{digits}g}".replace("-", "−") + f" {shown}".rstrip()


def span(seconds: float, *, whole: bool = False) -> str:
    if seconds < 59.5:
        return f"{seconds:.0f} s" if whole else amount(seconds, "s", digits=2)
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24:,} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s"


def when(moment: float, pattern: str = "%Y-%m-%d %H:%M:%S") -> str:
    """In local time. A foreign log's time may be no date at all."""
    try:
        return datetime.fromtimestamp(moment).strftime(pattern)
    except (ValueError, OverflowError, OSError):
        return "–"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def chance(probability: float) -> str:
    """Rounded down, and never certain."""
    return f"{min(math.floor(1000 * probability + 1e-9), 999) / 10:g}%"


def some(names: list[str], most: int = 6) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
