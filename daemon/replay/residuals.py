"""How far replayed readings lie from recorded ones. A residual is replayed minus recorded."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from shotloop.daemon.core.records import Reading


class Tolerance(NamedTuple):
    """Numbers agree if they differ by at most `absolute + relative * |recorded|`."""

    relative: float = 0.0
    absolute: float = 0.0


class Difference(NamedTuple):
    """One reading of one shot. For a trace, `recorded` and `replayed` are its worst sample."""

    name: str
    agrees: bool
    recorded: float | str = math.nan
    replayed: float | str = math.nan
    sample: int | None = None
    mean: float = math.nan
    square: float = math.nan
    largest: float = math.nan

    def described(self) -> dict[str, Any]:
        """Plain data, with None for a value that is missing or not finite."""
        values = {"recorded": self.recorded, "replayed": self.replayed}
        return {"name": self.name, "sample": self.sample} | {
            side: value if isinstance(value, str) or math.isfinite(value) else None
            for side, value in values.items()
        }


def compare(name: str, recorded: Reading, replayed: Reading | None, allow: Tolerance) -> Difference:
    """A reading that a shot lacks is NaN or empty text in a log, and None counts as the same."""
    if isinstance(recorded, str):
        text = "" if replayed is None else str(replayed)
        return Difference(name, text == recorded, recorded, text)
    if isinstance(recorded, np.ndarray) and not isinstance(replayed, float | str):
        return _compare_traces(name, recorded, np.empty(0) if replayed is None else replayed, allow)
    replayed = math.nan if replayed is None else replayed
    if not (isinstance(recorded, float) and isinstance(replayed, float)):
        return Difference(name, False, _kind(recorded), _kind(replayed))
    if not math.isfinite(residual := replayed - recorded):
        return Difference(name, repr(recorded) == repr(replayed), recorded, replayed)
    agrees = abs(residual) <= allow.absolute + allow.relative * abs(recorded)
    return Difference(
        name, agrees, recorded, replayed, None, residual, residual * residual, abs(residual)
    )


def _compare_traces(name: str, recorded: Any, replayed: Any, allow: Tolerance) -> Difference:
    if np.array_equal(recorded, replayed):
        return Difference(name, True, mean=0.0, square=0.0, largest=0.0)
    length = max(len(recorded), len(replayed))
    recorded, replayed = (
        np.concatenate([trace, np.full(length - len(trace), math.nan)])
        for trace in (recorded, replayed)
    )
    close = np.isclose(replayed, recorded, allow.relative, allow.absolute, equal_nan=True)
    with np.errstate(invalid="ignore", over="ignore"):
        residuals = replayed - recorded
        worst = int(np.argmax(np.where(close, -1, np.abs(residuals))))
        found = Difference(
            name, bool(close.all()), float(recorded[worst]), float(replayed[worst]), worst
        )
        if not len(residuals := residuals[np.isfinite(residuals)]):
            return found
        return found._replace(
            mean=float(residuals.mean()),
            square=float(np.mean(residuals**2)),
            largest=float(np.abs(residuals).max()),
        )


def _kind(reading: Reading) -> str:
    return {str: "text", float: "a number"}.get(type(reading), "a trace")


@dataclass
class Residuals:
    """One reading over all the shots."""

    shots: int = 0
    disagreeing: int = 0
    _numbers: int = 0
    _sum: float = 0.0
    _squares: float = 0.0
    _largest: float = 0.0

    def add(self, difference: Difference) -> None:
        self.shots += 1
        self.disagreeing += not difference.agrees
        if math.isfinite(difference.square):
            self._numbers += 1
            self._sum += difference.mean
            self._squares += difference.square
            self._largest = max(self._largest, difference.largest)

    def described(self) -> dict[str, Any]:
        count = self._numbers
        return {
            "shots": self.shots,
            "disagreeing": self.disagreeing,
            "mean": self._sum / count if count else None,
            "rms": math.sqrt(self._squares / count) if count else None,
            "largest": self._largest if count else None,
        }
