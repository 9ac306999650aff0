"""A search for a deeper basin: a survey of the box, then a local search from its best shot."""

from __future__ import annotations

import math

import numpy as np

from ...data import History, repeats
from ...models.distances import squared_distances
from ...models.structured_gp.model import FittedGP
from ...space import Array
from ...tuning import TUNING
from ..base import Strategy, Suggestion
from .local_search import LocalSearch
from .scouting import is_far


class Restart:
    """Its local search never sees the known basins, which would draw it back to them."""

    def __init__(self, home: Strategy, basins: list[FittedGP]) -> None:
        self._home, self._basins = home, basins
        self._rims = [b.estimate(b.optimum).cost + TUNING.rim * b.gain for b in basins]
        self._columns = int(home.cube.free.sum())
        self._awaited = np.zeros((0, home.cube.dim))
        self._latest = np.zeros(0)
        self._seen = len(home.history)
        self._search: LocalSearch | None = None
        self._doubts = self.length = 0
        self.rows: list[int] = []  # of the history
        self.won = self.over = False

    def claim(self) -> list[int]:
        """Take in its shots that are new. Returns the rows of those outside the known basins."""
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
        if self._search:
            self._search.history.extend(new)
        self.rows += new.row.tolist()
        return list(new.row[~self._is_known(new.x)].tolist())

    def suggest(self, rng: np.random.Generator) -> Suggestion | None:
        """None once it is over: it has won, or there is no more to hope for."""
        home, surveying = self._home, self.length < self._columns + 2
        x = self._survey(rng) if surveying else self._descend(rng)
        if x is not None:
            x = home.cube.repair(np.clip(x, *home.trusted()))
        # A scout must be known as one by its place alone, so that its loss is never forgotten.
        leads = np.nanargmin(home.history.shots.cost) in self.rows
        if x is None or not (leads or is_far(home.cube, x, home.lowest())):
            self.over = True
            return None
        self._awaited, self.length = np.vstack([self._awaited, x]), self.length + 1
        return Suggestion(x, "scout", insist=True)

    def _is_known(self, x: Array) -> Array:
        known = np.zeros(len(x), dtype=bool)
        for basin, rim in zip(self._basins, self._rims, strict=True):
            cost, deviation = basin.predict(x)
            known |= cost + deviation < rim
        return known

    def _survey(self, rng: np.random.Generator) -> Array:
        """Of a few random points, the one that is furthest from every shot."""
        cube, history = self._home.cube, self._home.history
        low, high = self._home.trusted()
        margin = (high - low) * TUNING.survey_margin * cube.continuous
        points = cube.feasible(cube.sample(rng, 16, (low + margin, high - margin)))
        tried = np.vstack([history.shots.thinned(500).x, history.waiting])
        return np.asarray(points[squared_distances(points, tried).min(axis=1).argmax()])

    def _descend(self, rng: np.random.Generator) -> Array | None:
        self._search = search = self._search or self._set_out()
        if search is None or self.length > TUNING.restart_shots * (self._columns + 1):
            return None
        search.cube, search.context = self._home.cube, self._home.context
        pending = self._home.history.pending.items()
        search.history.pending = {n: x for n, x in pending if len(repeats(self._awaited, x))}
        x, source, _ = search.suggest(rng)
        if source == "gp" and self._has_ended(search):
            return None
        blind = source == "design" and len(search.history) > self._columns + 5
        return None if blind else x

    def _set_out(self) -> LocalSearch | None:
        home = self._home
        surveyed = home.history.shots[np.array(self.rows, dtype=int)].good()
        surveyed = surveyed[~self._is_known(surveyed.x)]
        if not len(surveyed):
            return None
        first, history = surveyed[np.argsort(surveyed.cost)[:1]], History(home.cube.dim)
        history.extend(first)
        self.rows = first.row.tolist()
        return LocalSearch(home.cube, history, home.options | {"trust_region": 1.0}, home.seed)

    def _has_ended(self, search: LocalSearch) -> bool:
        model, home = search.model(), self._home.model()
        if self._is_known(model.optimum[None]):
            return True
        (cost,), (deviation,) = model.predict(model.optimum[None])
        (record,), (record_deviation,) = home.predict(home.optimum[None])
        # One or two lucky glitches must not move the run out of a good basin.
        deep = search.history.shots.cost < record + TUNING.deep * self._basins[-1].gain
        self.won = deep.sum() >= 3 and record - cost > math.hypot(deviation, record_deviation)
        hopeless = cost - TUNING.hope * search.remaining > record
        self._doubts = self._doubts + 1 if hopeless else 0
        return self.won or self._doubts > 3
