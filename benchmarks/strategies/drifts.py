"""Families of moving peaks, for measuring how well an optimum is held."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
SHOTS = 800


@dataclass(frozen=True)
class Family:
    """Distances are in peak widths: one width from the optimum, the signal is down by e."""

    knobs: int
    noise: float  # relative to the signal
    width: float = 0.15  # as a share of the range
    unevenness: float = 1.0  # the widest knob's width over the narrowest's
    coupling: float = 3.0  # the same for the peak's own axes, which lie askew
    walk: float = 0.0  # a shot
    creep: float = 0.0  # a shot, in a straight line
    swing: float = 0.0  # of sinusoids
    period: float = 500.0  # shots
    knock: float = 0.0  # each of two
    room: float = 0.0  # a quick swing, whose cause is measured
    movers: int | None = None  # how many knobs drift, if not all
    off: float = 0.0  # of the start from the optimum
    fade: float = 0.0  # the level falls by e this many times
    flicker: float = 0.0  # the level's random walk, a shot
    floor: float = 0.0  # noise that does not fall with the signal
    outliers: float = 0.0  # the share of shots that read anything below the truth
    bad: float = 0.0  # the share of shots with no result
    lorentzian: bool = False
    offset: float = 0.0  # the cost is this less the signal
    late: int = 0  # shots by which results lag


FAMILIES = {
    "creep1": Family(1, 0.02, creep=0.004),
    "creep3": Family(3, 0.01, width=0.003, creep=0.003),
    "creep10": Family(10, 0.02, width=0.05, creep=0.002, unevenness=5),
    "swing2": Family(2, 0.03, width=0.3, swing=0.5, period=200),
    "swing5": Family(5, 0.01, swing=0.7, coupling=5),
    "swing20": Family(20, 0.01, swing=0.6, period=1200),
    "quick3": Family(3, 0.01, swing=0.4, period=80),
    "walk2": Family(2, 0.005, width=0.001, walk=0.02),
    "walk6": Family(6, 0.02, walk=0.02, coupling=5),
    "walk12": Family(12, 0.01, width=0.03, walk=0.015),
    "uneven6": Family(6, 0.02, width=0.03, unevenness=100, swing=0.5, walk=0.005),
    "mover8": Family(8, 0.02, swing=0.8, period=400, movers=1),
    "knocks4": Family(4, 0.02, width=0.05, knock=0.8, walk=0.003),
    "knocks10": Family(10, 0.01, knock=0.6, creep=0.0005),
    "thrown3": Family(3, 0.02, width=0.03, knock=2.2, floor=0.01),
    "room4": Family(4, 0.02, room=0.35, walk=0.005),
    "fade4": Family(4, 0.02, fade=1.5),
    "flicker4": Family(4, 0.01, flicker=0.01, swing=0.5),
    "still5": Family(5, 0.02),
    "off6": Family(6, 0.02, width=0.08, off=0.9),
    "exact4": Family(4, 0.0, swing=0.6, walk=0.003),
    "loud4": Family(4, 0.2, swing=0.6, period=900),
    "loud10": Family(10, 0.1, creep=0.0012),
    "outliers5": Family(5, 0.02, swing=0.6, outliers=0.05, bad=0.1),
    "lorentz4": Family(4, 0.01, width=0.02, swing=0.6, knock=1.0, lorentzian=True, floor=0.01),
    "offset4": Family(4, 0.02, swing=0.6, knock=0.6, offset=1.5),
    "late5": Family(5, 0.02, swing=0.6, walk=0.005, late=3),
}


class Drift:
    """One seeded member of a family. Every tuner meets the same noise at the same shot."""

    def __init__(self, family: Family, seed: int, shots: int = SHOTS) -> None:
        self.family, self.shots, knobs = family, shots, family.knobs
        rng = np.random.default_rng([seed, knobs, *repr(family).encode()])
        widths = family.width * rng.permutation(_spread(family.unevenness, knobs))
        rotation = np.linalg.qr(rng.standard_normal((knobs, knobs)))[0]
        self.axes = rotation * _spread(family.coupling, knobs) / widths[:, None]
        moving = widths * (np.arange(knobs) < (family.movers or knobs))
        moving /= np.linalg.norm(moving[:, None] * self.axes)

        def direction() -> Array:
            step = moving * rng.standard_normal(knobs)
            return np.asarray(step / np.linalg.norm(step @ self.axes))

        time = np.arange(shots)[:, None]
        path = family.walk * moving * rng.standard_normal((shots, knobs)).cumsum(axis=0)
        path += family.creep * time * direction()
        phase = (
            2 * np.pi * (rng.random(knobs) + time / family.period * rng.uniform(0.7, 1.4, knobs))
        )
        path += family.swing * moving * np.sin(phase)
        for when in rng.uniform([0.2, 0.6], [0.4, 0.8]) * shots:
            path += family.knock * (time > when) * direction()
        self.room = np.sin(rng.uniform(0, 0.5, shots).cumsum())
        path += family.room * self.room[:, None] * direction()
        self.centres = rng.uniform(0.45, 0.55, knobs) + path - path.mean(axis=0)
        self.start = np.clip(self.centres[0] + family.off * direction(), 0, 1)
        flicker = family.flicker * rng.standard_normal(shots).cumsum()
        self._gain = np.exp(flicker - family.fade * time[:, 0] / shots)
        self._gain *= 1 + family.noise * rng.standard_normal(shots)
        self._gain *= np.where(rng.random(shots) < family.outliers, rng.random(shots), 1)
        self._gain[rng.random(shots) < family.bad] = np.nan
        self._added = family.offset + family.floor * rng.standard_normal(shots)

    def signal(self, x: Array, shot: int) -> Array:
        """As a share of the most that there is to be had at that shot."""
        square = np.sum(((x - self.centres[shot]) @ self.axes) ** 2, axis=-1)
        return np.asarray(1 / (1 + square) if self.family.lorentzian else np.exp(-square))

    def cost(self, x: Array, shot: int) -> Array:
        return np.asarray(self._added[shot] - self._gain[shot] * self.signal(x, shot))


def _spread(ratio: float, count: int) -> Array:
    return np.asarray(ratio ** (np.linspace(-0.5, 0.5, count) * (count > 1)))
