"""How a real knob falls short of its command: it is slow, it rounds, or it clamps silently."""

import math
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Imperfections:
    """Those of one numeric setting. None of them puts anything in the error queue."""

    speed: float | None = None  # units a second
    step: float | None = None  # it goes to the nearest multiple
    decimals: int | None = None  # of its read-back alone
    limits: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        for name, size in (("speed", self.speed), ("step", self.step)):
            if size is not None and not size > 0:
                raise ValueError(f"a knob's {name} is {size:g}, but must be above 0")
        if self.limits is not None and not self.limits[0] <= self.limits[1]:
            raise ValueError(f"a knob's limits are {self.limits}, but the lower must come first")

    def target(self, commanded: float) -> float:
        if self.step is not None:
            commanded = round(commanded / self.step) * self.step
        low, high = self.limits or (-math.inf, math.inf)
        return float(min(max(commanded, low), high))


class Travel(NamedTuple):
    """A slow knob's way to its target."""

    origin: float
    target: float
    speed: float
    began: float  # monotonic seconds

    def position(self, now: float) -> float:
        way, gone = self.target - self.origin, self.speed * (now - self.began)
        return self.target if gone >= abs(way) else self.origin + math.copysign(gone, way)
