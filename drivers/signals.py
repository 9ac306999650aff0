"""Signals in time: a `Trace` comes from an instrument and a `Curve` goes to one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[np.float64]

_REDUCERS: dict[str, Callable[[Array, float], Any]] = {
    "mean": lambda values, interval: values.mean(),
    "peak": lambda values, interval: values.max(),
    "minimum": lambda values, interval: values.min(),
    "peak_to_peak": lambda values, interval: np.ptp(values),
    "rms": lambda values, interval: math.sqrt(np.mean(values**2)),
    "integral": lambda values, interval: values.sum() * interval,
}
REDUCTIONS = tuple(_REDUCERS)


@dataclass(eq=False)
class Trace:
    """Evenly spaced samples. `clipped` says that some lay beyond the instrument's range."""

    values: Array
    start: float = 0.0
    interval: float = 1.0
    clipped: bool = False

    def __post_init__(self) -> None:
        self.values = np.asarray(self.values, dtype=float)

    @property
    def times(self) -> Array:
        return self.start + self.interval * np.arange(len(self), dtype=float)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.values, dtype=dtype, copy=copy)

    def reduce(self, how: str, window: Sequence[float] | None = None) -> float:
        """One number from the samples between the window's two times, ends included."""
        if how not in _REDUCERS:
            raise ValueError(f"{how!r} is not a reduction; use one of {', '.join(REDUCTIONS)}")
        values = self.values if window is None else self._within(*window)
        return float(_REDUCERS[how](values, self.interval))

    def _within(self, begin: float, end: float) -> Array:
        rounding = 1e-6
        first = math.ceil((begin - self.start) / self.interval - rounding)
        last = math.floor((end - self.start) / self.interval + rounding)
        # The last sample stands for one more interval, so a window may end there.
        if first < 0 or last > len(self) or first > min(last, len(self) - 1):
            raise ValueError(
                f"the window from {begin:g} to {end:g} s must lie within the trace and hold a "
                f"sample; the trace runs from {self.start:g} to {self.times[-1]:g} s "
                f"in steps of {self.interval:g} s"
            )
        return self.values[first : last + 1]


class Curve:
    """Knots joined by straight lines: times in seconds, values in the quantity's units."""

    def __init__(self, times: ArrayLike, values: ArrayLike) -> None:
        self.times: Array = np.array(times, dtype=float)
        self.values: Array = np.array(values, dtype=float)
        if self.times.ndim != 1 or self.times.shape != self.values.shape or len(self.times) < 2:
            raise ValueError("a curve needs at least two knots, and one time for each value")
        if not (np.isfinite(self.times).all() and np.isfinite(self.values).all()):
            raise ValueError("a curve's times and values must be finite numbers")
        if self.times[0] < 0 or (np.diff(self.times) <= 0).any():
            raise ValueError("a curve's times must rise, from zero or later")

    def __repr__(self) -> str:
        return f"Curve({self.times.tolist()}, {self.values.tolist()})"

    def sample(self, at_least: int) -> tuple[Array, float]:
        """Samples from time zero to the last knot, and their rate in hertz.

        Evenly spaced knots each fall on a sample, so that no corner is cut.
        """
        segments = len(self.times) - 1
        steps = segments * math.ceil((at_least - 1) / segments)
        duration = float(self.times[-1])
        times = np.linspace(0, duration, steps + 1)
        return np.interp(times, self.times, self.values), steps / duration
