"""Every reading as a function of the setting and the context, from the latest shots."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import LONGEST_GAP, Observation
from ..goal import Goal, Limit, extremes
from ..space import Array, UnitCube
from ..tuning import READINGS

if TYPE_CHECKING:
    from .multi_output_gp import Kernel, MultiOutputGP

_KEPT = 1000  # shots
_MOST_REPEATS = 20  # of one setting, or they would push out the shots that show where a limit lies
_MOST_APART = 6  # readings that get a process each; more share one
_MOST_OUTPUTS = 512  # numbers of the readings that are only reported
_FINEST = 1e-7  # share of a range
_OFF_SCALE = 9e37  # instruments write 9.9e37 for infinity


class ReadingLog:
    """The latest shots that had readings. It is bounded, as a run may hold for weeks."""

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.shots: deque[Observation] = deque(maxlen=_KEPT)
        self.times: deque[float] = deque(maxlen=_KEPT)
        self._settings: deque[bytes] = deque(maxlen=_KEPT)
        self.count = self.today = 0  # shots ever, and since the last `new_run`
        self._time = 0.0
        # Only proposals move `_kept`, so that asking for the best setting cannot change a run.
        self._kept: dict[tuple[str, ...], Fit] = {}
        self._latest: ReadingModels | None = None

    def append(self, shot: Observation) -> None:
        self._time += 1
        if shot.readings:
            if self._settings.count(setting := shot.x.tobytes()) >= _MOST_REPEATS:
                row = self._settings.index(setting)
                self.today -= row >= len(self.shots) - self.today
                del self.shots[row], self.times[row], self._settings[row]
            self._settings.append(setting)
            self.shots.append(shot)
            self.times.append(self._time)
            self.count, self.today, self._latest = self.count + 1, self.today + 1, None

    def new_run(self) -> None:
        self._time, self.today, self._latest = self._time + LONGEST_GAP, 0, None

    def models(self, cube: UnitCube, context: tuple[float, ...]) -> ReadingModels:
        if self._latest is None:
            self._latest = ReadingModels(self, cube, self._kept)
        self._latest.context = context
        return self._latest

    def keep(self, cube: UnitCube, context: tuple[float, ...]) -> None:
        """Let later fits start from the present ones. Call it for each proposal."""
        if self.today and (self.goal.used or self.goal.limits or self._latest):
            models = self.models(cube, context)
            self._kept = models.fits | {block.names: block.fit for block in models.needed}


Fit = tuple[int, "Kernel"]  # how many shots there were when the kernel was fitted


class Block:
    """Some readings side by side, as the outputs of one process."""

    def __init__(self, models: ReadingModels, names: tuple[str, ...], most: int) -> None:
        from .multi_output_gp import Samples

        self._models, self.names, shots = models, names, models.shots
        rows, tables = models.nearest(most, names), {}
        self.abridged = models.goal.abridged.intersection(names)
        """The readings of which it has only the extremes."""
        for name in names:
            found = [shots[row].readings.get(name, np.array(math.nan)) for row in rows.tolist()]
            limits = [limit for limit in models.goal.limits if limit.name == name]
            table = _stacked(found)
            if limits and _hides_too_much(table, found, limits):
                table = np.array([extremes(reading) for reading in found])
                self.abridged.add(name)
            tables[name] = _on_scale(table, limits)
        self.shapes = {name: table.shape[1:] for name, table in tables.items()}
        ends = np.cumsum([0, *map(math.prod, self.shapes.values())])
        self.spans = {name: slice(*ends[k : k + 2]) for k, name in enumerate(names)}
        table = np.hstack([each.reshape(len(rows), -1) for each in tables.values()])
        # A channel that is mostly dead is left out, unless a limit binds it. So is a shot that
        # lacks any other channel.
        known = np.isfinite(table).sum(axis=0)
        bound = np.repeat([name in models.goal.limited for name in names], np.diff(ends))
        self.live = known >= np.where(bound, 1, max(known.max() / 2, 1))
        whole = np.isfinite(table[:, self.live]).all(axis=1) & self.live.any()
        # An exact repeat says nothing new, and would make the model sure of itself everywhere.
        latest_first = np.hstack([models.inputs[rows], np.nan_to_num(table)])[::-1]
        firsts = np.unique(latest_first, axis=0, return_index=True)[1]
        whole &= np.isin(np.arange(len(rows))[::-1], firsts)
        self.rows = rows[whole]
        self.samples = Samples(
            models.inputs[self.rows], table[np.ix_(whole, self.live)], models.times[self.rows]
        )

    @cached_property
    def fit(self) -> Fit:
        from .multi_output_gp import Kernel

        models, samples = self._models, self.samples
        fitted_at, kernel = models.earlier.get(self.names, (0, None))
        kernel = kernel and replace(kernel, centre=models.centre)
        if kernel is None or models.count - fitted_at >= min(READINGS.growth * fitted_at, 30):
            near = samples.rows(
                np.isin(self.rows, models.nearest(READINGS.most_fitted, self.names))
            )
            near = near if len(near.x) else samples
            start = Kernel.expected(models.centre, models.scales(near.x))
            start = replace(start, vector=kernel.vector) if kernel else start
            fitted_at, kernel = models.count, start.fitted(near, 10 if kernel else 25)
        models.fits[self.names] = fitted_at, kernel
        return fitted_at, kernel

    @cached_property
    def gp(self) -> MultiOutputGP:
        from .multi_output_gp import MultiOutputGP

        models, samples, kernel = self._models, self.samples, self.fit[1]
        gp = MultiOutputGP(kernel, samples, models.now)
        if not (glitches := self._glitches(gp)).any():
            return gp
        self.rows = self.rows[~glitches]
        return MultiOutputGP(kernel, samples.rows(~glitches), models.now)

    @property
    def inflation(self) -> float:
        """The factor on a posterior deviation that allows for the fit's own uncertainty."""
        return READINGS.inflation + READINGS.inflation_shots / len(self.rows)

    def _glitches(self, gp: MultiOutputGP) -> Array:
        """Shots that the others deny. A limit's reading has none, as a surprise may be real."""
        limited = any(name in self.names for name in self._models.goal.limited)
        if limited or len(self.rows) < 10:
            return np.zeros(len(self.rows), dtype=bool)
        mean, variance = gp.loo_predict()
        surprise = np.abs(gp.samples.y - mean) / np.sqrt(variance + 1e-300)
        oddness = np.maximum(surprise.max(axis=1) / 1.3, np.sqrt((surprise**2).mean(axis=1)) * 1.2)
        return np.asarray(oddness > max(READINGS.outlier, np.quantile(oddness, 0.9)))

    def columns(self, outputs: Array) -> dict[str, Array]:
        """Rows of outputs, as a column of each reading. Dead channels are NaN."""
        table = np.full((len(outputs), len(self.live)), math.nan)
        table[:, self.live] = outputs
        return {n: table[:, span].reshape(-1, *self.shapes[n]) for n, span in self.spans.items()}


def _stacked(readings: list[Array]) -> Array:
    """In the shape of the latest that was read. Those of another shape are NaN."""
    shape = next((each.shape for each in reversed(readings) if not np.isnan(each).all()), ())
    return np.array([each if each.shape == shape else np.full(shape, np.nan) for each in readings])


def _hides_too_much(table: Array, readings: list[Array], limits: list[Limit]) -> bool:
    """Whether the shots with gaps in the table, which a process cannot use, are many or crossed."""
    gaps = np.isnan(table.reshape(len(table), -1))
    broken = gaps[:, ~gaps.all(axis=0)].any(axis=1)
    lost = [readings[k] for k in np.flatnonzero(broken) if not np.isnan(readings[k]).all()]
    crossed = any(limit.excess(reading) > 0 for limit in limits for reading in lost)
    return crossed or len(lost) > 3 * (~broken).sum()


def _on_scale(table: Array, limits: list[Limit]) -> Array:
    """Infinity would drown all else, so it is just well beyond a limit, or unread with none."""
    ends = [end for limit in limits for end in (limit.min, limit.max) if end is not None]
    off = np.abs(table) > max([_OFF_SCALE, *np.abs(ends) * 1e6])
    if not (ends and off.any()):
        return np.where(off, math.nan, table)
    low, high = extremes(np.append(table[~off], ends))
    span = high - low or abs(high) or 1.0
    return np.clip(table, low - span, high + span)


class ReadingModels:
    """The processes of one state of the log. Each is fitted when it is first needed."""

    def __init__(self, log: ReadingLog, cube: UnitCube, earlier: dict[Any, Fit]) -> None:
        self.goal, self.cube, self.earlier, self.fits = log.goal, cube, earlier, dict(earlier)
        self.shots, self.times = list(log.shots), np.array(log.times)
        self.count, self.now = log.count, self.times[-1] + 1
        self.today = np.arange(len(self.shots)) >= len(self.shots) - log.today
        self.context: tuple[float, ...] = ()
        contexts = np.array([shot.context for shot in self.shots])
        known = np.isfinite(contexts)
        self._usual = np.where(known, contexts, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        self.x = np.array([shot.x for shot in self.shots])
        self.inputs = np.hstack([self.x, np.where(known, contexts, self._usual)])
        self._blocks: dict[tuple[str, ...], Block] = {}

    @cached_property
    def centre(self) -> Array:
        """The lowest of the later shots that kept the limits, or else the latest shot."""
        later = np.flatnonzero(self.today)[-READINGS.most_fitted :]
        for row in sorted(later.tolist(), key=lambda row: np.nan_to_num(self.shots[row].cost)):
            shot = self.shots[row]
            if not math.isnan(shot.cost) and not self.goal.crossed(shot.readings):
                return np.append(shot.x, self._usual)
        return np.append(self.x[-1], self._usual)

    def with_context(self, x: Array) -> Array:
        if not len(self._usual):
            return x
        now = np.where(np.isfinite(self.context), self.context, self._usual)
        return np.hstack([x, np.tile(now, (len(x), 1))])

    def scales(self, inputs: Array) -> Array:
        """How far shots usually go in each column, scaled so that they lie about 1 apart."""
        cube, dim = self.cube, self.cube.dim
        gaps = inputs - self.centre
        # The first shots may have been far out on a floor, and then say nothing of the scale.
        distances = np.linalg.norm(gaps[:, :dim], axis=1)
        if len(away := distances[distances > _FINEST]):
            typical = READINGS.far * np.median(away[-max(4, len(away) // 2) :])
            gaps[:, :dim] *= np.minimum(typical / (distances + 1e-300), 1)[:, None] ** 2
        spreads = np.sqrt(np.mean(gaps**2, axis=0))
        moved = cube.numeric & (spreads[:dim] > _FINEST)
        logs = np.log(np.maximum(spreads[:dim], np.maximum(cube.spacing, _FINEST)))
        common = np.median(logs[moved]) if moved.any() else math.log(0.05)
        own = (logs - common) * moved * READINGS.own_scale * len(inputs) / (len(inputs) + 10)
        root = math.sqrt(max(moved.sum(), 1))
        knobs = np.where(cube.numeric, np.maximum(np.exp(common + own) * root, cube.spacing), 1)
        return np.append(knobs, np.where(spreads[dim:] > 0, 2 * spreads[dim:], 1))

    @cached_property
    def _ranks(self) -> Array:
        """Shots by their use here: half for being near the centre, and half for being recent."""
        gaps = self.x - self.centre[: self.cube.dim]
        distances = np.linalg.norm(gaps / (np.abs(gaps).mean(axis=0) + _FINEST), axis=1)
        ages = np.arange(len(gaps))[::-1]
        return np.argsort(np.minimum(np.argsort(np.argsort(distances)), ages), kind="stable")

    def nearest(self, count: int, names: Sequence[str]) -> Array:
        having = [
            r for r in self._ranks.tolist() if not self.shots[r].readings.keys().isdisjoint(names)
        ]
        return np.sort(having[:count])

    def block(self, names: Iterable[str], most: int = READINGS.most_held) -> Block:
        key = tuple(names)
        if key not in self._blocks:
            self._blocks[key] = Block(self, key, most)
        return self._blocks[key]

    @cached_property
    def names(self) -> list[str]:
        """Of the readings that some shot has."""
        return list({name: None for shot in self.shots[::-1] for name in shot.readings})

    def blocks(self, names: Iterable[str]) -> list[Block]:
        """Of those readings that have been read."""
        known = [name for name in names if name in self.names]
        groups = [[name] for name in known] if len(known) <= _MOST_APART else [known]
        return [block for block in map(self.block, groups) if len(block.rows)]

    @property
    def needed(self) -> list[Block]:
        """For the formula and the limits."""
        return [*self.blocks(self.goal.used), *self.blocks(self.goal.limited)]

    def expected(self, x: Array) -> dict[str, Any]:
        """The readings at a point, as numbers and lists. Those that no goal needs share a block."""
        latest, blocks = self.shots[-1].readings, self.needed
        rest = [name for name in latest if not any(name in block.names for block in blocks)]
        sizes = np.cumsum([latest[name].size for name in rest])
        if rest := [name for name, size in zip(rest, sizes, strict=True) if size <= _MOST_OUTPUTS]:
            blocks.append(self.block(rest, READINGS.most_reported))
        at = self.with_context(x[None])
        found: dict[str, Array] = {}
        for block in (block for block in blocks if len(block.rows)):
            found |= block.columns(block.gp.predict(at)[0])
        return {name: v[0].tolist() for name, v in found.items() if np.isfinite(v).any()}
