"""A search for a deeper well: a survey of the box, then a fresh descent from its best shot."""

from __future__ import annotations

import math

import numpy as np

from ..history import History
from ..models.algebra import squared_distances
from ..models.landscape import Landscape
from ..models.screening import repeats
from ..parameters import Array
from .base import Strategy, Suggestion
from .descent import Descent

_RIM = 0.7  # a well reaches up to this share of its gain
_MARGIN = 0.15  # of the box on each side, which the survey leaves out
_NEAR = 0.1  # shots within this share of the gain from the record bear a new well out
_HOPE = 6  # a new well may be this many times deeper than its model expects


class Expedition:
    """Its descent never sees the known wells, which would draw it back to them."""

    def __init__(self, home: Strategy, wells: list[Landscape]) -> None:
        self._home, self._wells = home, wells
        self._rims = [well.estimate(well.optimum).cost + _RIM * well.gain for well in wells]
        self._columns = int(home.domain.free.sum())
        self._awaited = np.zeros((0, home.domain.dim))
        self._latest = np.zeros(0)
        self._seen = len(home.history)
        self._descent: Descent | None = None
        self._doubts = self.length = 0
        self.rows: list[int] = []  # of the history
        self.won = self.over = False

    def claim(self) -> list[int]:
        """Take in its shots that are new. Returns the rows of those outside the known wells."""
        new = self._home.history.shots[self._seen :]
        if not len(new):
            return []
        self._seen += len(new)
        own = np.zeros(len(new), dtype=bool)
        for row, x in enumerate(new.x):
            matches = repeats(self._awaited, x)[:1]
            self._awaited = np.delete(self._awaited, matches, axis=0)
            own[row] = len(matches) or np.array_equal(x, self._latest)  # a lab may repeat a shot
            self._latest = x if own[row] else x[:0]
        new = new[own]
        if self._descent:
            self._descent.history.extend(new)
        self.rows += new.time.tolist()
        return list(new.time[~self._is_known(new.x)].tolist())

    def suggest(self, rng: np.random.Generator) -> Suggestion | None:
        """None once it is over: it has won, or there is no more to hope for."""
        surveying = self.length < self._columns + 2
        x = self._survey(rng) if surveying else self._descend(rng)
        if x is None:
            self.over = True
            return None
        x = self._home.domain.repair(np.clip(x, *self._home.trusted()))
        self._awaited, self.length = np.vstack([self._awaited, x]), self.length + 1
        return Suggestion(x, "scout", insist=True)

    def _is_known(self, x: Array) -> Array:
        known = np.zeros(len(x), dtype=bool)
        for well, rim in zip(self._wells, self._rims, strict=True):
            cost, deviation = well.predict(x)
            known |= cost + deviation < rim
        return known

    def _survey(self, rng: np.random.Generator) -> Array:
        """Of a few random points, the one that is furthest from every shot."""
        domain, history = self._home.domain, self._home.history
        low, high = self._home.trusted()
        margin = (high - low) * _MARGIN * domain.continuous
        points = domain.feasible(domain.sample(rng, 16, (low + margin, high - margin)))
        tried = np.vstack([history.shots.thinned(500).x, history.waiting])
        return np.asarray(points[squared_distances(points, tried).min(axis=1).argmax()])

    def _descend(self, rng: np.random.Generator) -> Array | None:
        self._descent = descent = self._descent or self._set_out()
        if descent is None or self.length > 6 * self._columns + 7:
            return None
        descent.domain, pending = self._home.domain, self._home.history.pending.items()
        descent.history.pending = {n: x for n, x in pending if len(repeats(self._awaited, x))}
        x, source, _ = descent.suggest(rng)
        if source == "gp" and self._has_ended(descent):
            return None
        blind = source == "design" and len(descent.history) > self._columns + 5
        return None if blind else x

    def _set_out(self) -> Descent | None:
        home = self._home
        surveyed = home.history.shots[np.array(self.rows, dtype=int)].good()
        surveyed = surveyed[~self._is_known(surveyed.x)]
        if not len(surveyed):
            return None
        first, history = surveyed[np.argsort(surveyed.cost)[:1]], History(home.domain.dim)
        history.extend(first)
        self.rows = first.time.tolist()
        return Descent(home.domain, history, home.options, home.seed)

    def _has_ended(self, descent: Descent) -> bool:
        landscape, record = descent.landscape(), self._home.best()
        if self._is_known(landscape.optimum[None]):
            return True
        _, cost, uncertainty = landscape.estimate(landscape.optimum)
        # One or two lucky glitches must not move the run out of a good well.
        deep = descent.history.shots.cost < record.cost + _NEAR * self._wells[-1].gain
        lead = record.cost - cost
        self.won = deep.sum() >= 3 and lead > math.hypot(uncertainty, record.uncertainty) / 2
        hopeless = cost - _HOPE * descent.remaining > record.cost
        self._doubts = self._doubts + 1 if hopeless else 0
        return self.won or self._doubts > 3
