"""The cost around the best setting, one knob at a time: slices, importances and tolerances."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from shotloop.daemon.views.analysis.explored import Explored
from shotloop.daemon.views.analysis.significance import discoveries, jackknife_error
from shotloop.daemon.views.analysis.tolerance import LEVELS, Reach, reach, supported_reach
from shotloop.daemon.views.analysis.validation import CrossValidation
from shotloop.daemon.views.common.theme import Array
from shotloop.optimizer import Choice, Waveform

# Pairs of knobs are compared over steps that each cost this share of the gain.
PAIR_STEP = 0.1
_EVEN_POINTS = 41
_NEAR = np.geomspace(1e-4, 0.1, 14)

Reaches = tuple[Reach | None, Reach | None]


@dataclass(frozen=True)
class Slice:
    """The cost as one number, knot or choice moves, with the rest at their best."""

    label: str
    column: int
    positions: Array
    """In real units; for a choice, its options."""
    cost: Array
    deviation: Array
    bad: Array
    """Where a bad shot is likely."""
    crossing: Array
    """Where a limit may be crossed."""
    effect: float
    """The model's mean change in cost over the range that the shots covered."""
    seen: bool
    """Whether the shots show that it has an effect at all."""
    reaches: dict[float, Reaches] = field(default_factory=dict)
    """The tolerance down and up, by level. None where the shots are too few to give it."""
    down: Reach | None = None
    up: Reach | None = None
    """Those of the landscape's own level."""
    finest: float = np.inf
    """The least change that the model thinks to matter, which sets the digits to show."""
    pair_step: float = 0.0
    importance: float = 0.0
    """Its share of all the slices' effects; 0 if none is seen."""


class Landscape:
    """A slice for each knob that moved, the most important first.

    Tolerances are for `level` of the gain, and for the usual levels beside it.
    """

    def __init__(
        self, explored: Explored, validation: CrossValidation, gain: float, level: float
    ) -> None:
        self._explored, self._validation, self._gain = explored, validation, gain
        self.level, self.levels = level, sorted({level, *LEVELS})
        space, moved = explored.space, explored.high - explored.low > 1e-9
        self._bottom = float(explored.model.mean(explored.centre)[0])
        knobs: list[tuple[Choice | None, Array]] = []
        waveforms: dict[str, Array] = {}
        for item in space.parameters:
            columns = np.arange(space.dim)[space.spans[item.name]]
            if not moved[columns].any():
                continue
            if isinstance(item, Choice):
                knobs.append((item, columns))
                continue
            knobs += [(None, column) for column in columns[moved[columns], None]]
            if isinstance(item, Waveform):
                waveforms[item.name] = columns[moved[columns]]
        slices = [
            self._options(choice, columns, acts) if choice else self._slice(int(columns[0]), acts)
            for (choice, columns), acts in zip(
                knobs, self._tested([columns for _, columns in knobs]), strict=True
            )
        ]
        self._total = sum(cut.effect for cut in slices) or 1.0
        self.slices = {
            cut.label: replace(cut, importance=cut.seen * self.share(cut))
            for cut in sorted(slices, key=lambda cut: (not cut.seen, -cut.effect))
        }
        self.waveforms: dict[str, float] = {}
        """The importance of each waveform as a whole; 0 if no effect is seen."""
        for name, acts in zip(waveforms, self._tested(list(waveforms.values())), strict=True):
            knots = [cut for cut in slices if cut.column in waveforms[name]]
            seen = acts or any(cut.seen for cut in knots)
            self.waveforms[name] = seen * sum(map(self.share, knots))

    def share(self, cut: Slice) -> float:
        """The model's view of a slice's importance, whether or not the shots bear it out."""
        return cut.effect / self._total

    def _tested(self, groups: Sequence[Array]) -> list[bool]:
        return discoveries([self._validation.effect_p_value(columns) for columns in groups])

    def _options(self, item: Choice, columns: Array, acts: bool) -> Slice:
        explored = self._explored
        x = explored.moved(dict(zip(columns.tolist(), np.eye(len(columns)), strict=True)))
        cost, deviation = explored.model.predict(x)
        bad = explored.is_bad(x)
        effect = float(self._change(cost, bad)[explored.high[columns] > 0].mean())
        options, seen = np.array(list(map(str, item.choices))), explored.cliffs[columns].any()
        return Slice(
            item.name,
            int(columns[0]),
            options,
            cost,
            deviation,
            bad,
            explored.may_cross(x),
            effect,
            acts or bool(seen),
        )

    def _slice(self, column: int, acts: bool) -> Slice:
        explored, space = self._explored, self._explored.space
        units = self._positions(column)
        x, centre = (
            explored.moved({column: units}),
            int(units.searchsorted(explored.centre[column])),
        )
        cost, deviation = explored.model.predict(x)
        bad = explored.is_bad(x) if acts else explored.past_a_cliff(x)
        crossing = explored.may_cross(x)
        bad[centre] = crossing[centre] = False
        even = np.linspace(units[0], units[-1], 200)
        effect = float(np.interp(even, units, self._change(cost, bad)).mean())
        positions, seen = space.from_unit(x)[:, column], acts or bool(explored.cliffs[column])
        cut = Slice(
            space.labels[column], column, positions, cost, deviation, bad, crossing, effect, seen
        )
        if not seen:
            return cut

        # Where only a cliff is seen, the model's slope is not to be believed.
        rise = np.where(bad | crossing, np.inf, acts * (cost - self._bottom))
        by_fold = np.array([model.mean(x) for model in self._validation.models])
        error = acts * jackknife_error(by_fold - by_fold[:, centre, None])
        sides, step = (slice(centre, None, -1), slice(centre, None)), space.columns[column].step
        reaches = {}
        for level in self.levels:
            limit = level * self._gain
            down, up = (
                supported_reach(positions[s], rise[s], error[s], limit, step) for s in sides
            )
            reaches[level] = down, up
        fine = (reach(positions[s], rise[s], self.levels[0] * self._gain) for s in sides)
        wide = (reach(units[s], rise[s], PAIR_STEP * self._gain) for s in sides)
        return replace(
            cut,
            reaches=reaches,
            down=reaches[self.level][0],
            up=reaches[self.level][1],
            finest=min((each.distance for each in fine if each.distance), default=np.inf),
            pair_step=acts * sum(each.distance for each in wide) / 2,
        )

    def _positions(self, column: int) -> Array:
        """Even over the range that the shots covered, and dense near the best."""
        explored, space = self._explored, self._explored.space
        here, low, high = explored.centre[column], explored.low[column], explored.high[column]
        near = here + (high - low) * np.r_[-_NEAR, _NEAR]
        edges = explored.good_low[column], explored.good_high[column]
        wanted = np.r_[np.linspace(low, high, _EVEN_POINTS), near, edges].clip(low, high)
        x = explored.moved({column: wanted})
        if space.columns[column].step:
            x = space.to_unit(space.region.snap(space.from_unit(x)))
        units = x[explored.allowed(x), column]
        return np.unique(np.r_[units[np.abs(units - here) > 1e-12], here])

    def _change(self, cost: Array, bad: Array) -> Array:
        """A bad shot loses the whole gain, at the least."""
        return np.asarray(np.maximum(np.abs(cost - self._bottom), bad * self._gain))
