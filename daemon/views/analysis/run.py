"""Everything that the report says of one log."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import to_builtins

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.log.reader import Log
from shotloop.daemon.log.summary import paused_best, result_of
from shotloop.daemon.views.analysis.coupling import Coupling, couplings_of
from shotloop.daemon.views.analysis.estimates import Comparison, Estimate
from shotloop.daemon.views.analysis.evidence import Evidence
from shotloop.daemon.views.analysis.explored import Explored
from shotloop.daemon.views.analysis.landscape import Landscape
from shotloop.daemon.views.analysis.noise import Noise
from shotloop.daemon.views.analysis.tolerance import LEVELS
from shotloop.daemon.views.common.images import compared_images
from shotloop.daemon.views.common.objective import Objective, best_called
from shotloop.daemon.views.common.series import Series, series_of
from shotloop.daemon.views.common.shots import FEWEST_TO_FIT
from shotloop.daemon.views.common.traces import read_traces
from shotloop.optimizer import Parameter

SHOTS_PER_KNOB = 10
MOST_KNOBS = 30


class Analysis(Evidence):
    """The answer of a run, and the landscape around it.

    `best` and `front` are the daemon's word on a run that goes on. `tolerance` is a share of the
    gain.
    """

    def __init__(
        self,
        log: Log,
        best: dict[str, Any] | None = None,
        tolerance: float | None = None,
        front: Sequence[dict[str, Any]] = (),
    ) -> None:
        if tolerance is not None and not 0 < tolerance < 1:
            raise InputError(
                f"a tolerance of {100 * tolerance:g}% of the gain must be above 0% and below 100%"
            )
        super().__init__(log)
        self.path, self.tolerance = log.path, tolerance
        self.events, self.attempts = log.events, log.attempts
        self.result = log.result if result_of(log) else None
        self.started, self.finished = log.shots["started"], log.shots["finished"]
        self.notes = log.shots["note"]
        self.objective = Objective.of(self.goal).scaled_to(self.cost)
        self.confirmation = (self.result or {}).get("confirmation")
        known = self.result.get("best") if self.result else best or to_builtins(paused_best(log))
        self.best_is_daemons = bool(known)
        comparison = Comparison(self, known, self.confirmation)
        self.start, self.best, self.gain = comparison.start, comparison.best, comparison.gain
        if not known and (self.result or {}).get("unmet"):
            self.best = self.gain = None
        points = self.result.get("front", ()) if self.result else front
        self.front = [Estimate.of(point, "") for point in points]
        numbers = [item.name for item in self.space.parameters if isinstance(item, Parameter)]
        self.knobs = series_of(
            log, [name for name in numbers[:MOST_KNOBS] if name not in log.readings]
        )
        sides = {"start": self.start, "best": self.best}
        rows = {name: self.nearest(side.values) for name, side in sides.items() if side}
        shown = {row: name for name, row in rows.items() if row is not None}
        named = {name: row for row, name in shown.items()}
        self.traces, self.images = read_traces(log, named), compared_images(log, named)

    @cached_property
    def unmet(self) -> str:
        """Why there is no best setting that may be taken to meet the limits."""
        if said := (self.best and self.best.unmet) or (self.result or {}).get("unmet"):
            return str(said)
        if self.best is None:
            return "no shot has met all the limits" if self.good.any() else ""
        return self.breaches(self.best)

    def breaches(self, side: Estimate) -> str:
        """In words, the limits that a setting's readings lie beyond."""
        ends = {text: self.ends_at(self.readings[text], side) for text in self.goal.limits}
        return self.goal.breaches(self.goal.all_limits, ends)

    def ends_at(self, series: Series, side: Estimate) -> tuple[float, float]:
        """Its lowest and highest number there: the daemon's word, the shots' mean, or NaN."""
        known = side.values if series.name in self.knobs else side.readings
        if series.name in known:
            given = np.array(known[series.name], float)
            return float(given.min()), float(given.max())
        there = self.rows_at(side.values) & self.good & np.isfinite(series.low + series.high)
        if not there.any():
            return np.nan, np.nan
        return float(series.low[there].mean()), float(series.high[there].mean())

    @property
    def latest_context(self) -> str:
        """In words."""
        series = (self.readings[name] for name in self.goal.context)
        read = ((each, each.low[np.isfinite(each.low)]) for each in series)
        return ", ".join(f"{s.name} = {s.written(values[-1])}" for s, values in read if len(values))

    @property
    def best_title(self) -> str:
        return best_called(self.goal, held=self.is_held, unmet=bool(self.unmet))

    @property
    def record(self) -> int | None:
        """The row of the shot that did best, where the cost alone can say so."""
        return None if self.is_held or self.has_context or self.goal.trade_off else self.lowest

    @property
    def has_tolerances(self) -> bool:
        """They need a best setting that is an optimum of the cost, and stays one."""
        return not (self.is_held or self.goal.trade_off or self.unmet)

    @property
    def has_gained(self) -> bool:
        return bool(self.gain and self.gain.verdict == "clear" and not self.unmet)

    @cached_property
    def is_well_sampled(self) -> bool:
        """Whether there are shots enough that seeing no effect of a knob says something."""
        cuts = self.landscape.slices.values() if self.landscape else ()
        # A gain shows that some knob has an effect, so tests that see none lack the power to.
        if self.has_gained and not any(cut.seen for cut in cuts):
            return False
        knobs = len(cuts) if self.landscape else self.space.dim
        return bool(self.good.sum() >= SHOTS_PER_KNOB * knobs)

    @cached_property
    def is_constant(self) -> bool:
        """Whether shots enough for a model, at different settings, all had the same cost."""
        costs, points = self.cost[self.good], self.points[self.good]
        return len(costs) >= FEWEST_TO_FIT and not np.ptp(costs) and bool(np.ptp(points, 0).any())

    def steered(self, key: str) -> dict[str, Any]:
        """The "bounds" or the "frozen" values that the start or a command last set."""
        events = [event for event in self.events if event.kind in ("started", "steered")]
        changes = (event.data.get("steering", event.data) for event in reversed(events))
        return next((change[key] for change in changes if key in change), {})

    def is_ruled_out(self, row: int) -> bool:
        """Whether a shot lies outside the bounds or frozen values that a command last set."""
        values = self.setting(row)
        return any(values[name] != held for name, held in self.steered("frozen").items()) or any(
            np.any(np.less(values[name], low) | np.greater(values[name], high))
            for name, (low, high) in self.steered("bounds").items()
        )

    @cached_property
    def scale(self) -> float:
        """What tolerances are a share of: the gain, or with none the range of the usual costs."""
        if self.gain and self.has_gained:
            return self.gain.size
        costs = self.cost[self.good]
        return float(np.quantile(costs, 0.95) - costs.min() or np.ptp(costs))

    @cached_property
    def noise(self) -> Noise | None:
        """One shot's scatter at the best setting."""
        if self.best is None or self.best.cost is None:
            return None
        return self.noise_at(self.best.values, self.best.cost)

    @cached_property
    def landscape(self) -> Landscape | None:
        if self._explored is None or self.validation is None:
            return None
        return Landscape(self._explored, self.validation, self.scale, self.tolerance or LEVELS[0])

    @cached_property
    def couplings(self) -> list[Coupling]:
        if self._explored is None or self.validation is None or self.landscape is None:
            return []
        if not self.has_tolerances:
            return []
        return couplings_of(self._explored, self.validation, self.landscape.slices.values())

    @cached_property
    def _explored(self) -> Explored | None:
        if self.model is None or self.best is None:
            return None
        good, bad = self.points[self.good], self.points[self.informative & ~self.good]
        centre = self.space.encode(self.best.values)
        return Explored(self.model, self.space, centre, good, bad, self.limit_models)
