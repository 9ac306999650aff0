"""Turns costs into what the lab measures: a maximised signal is shown positive, in its units."""

from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np

from shotloop.daemon.core import results
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.log.summary import RunSummary
from shotloop.daemon.views.common.amounts import amount, scale_for
from shotloop.daemon.views.common.theme import Array, titled


@dataclass(frozen=True)
class Objective(results.Objective):
    """With what a page needs to show it."""

    size: float = 0.0
    """Of the run's usual costs. It sets one SI prefix for all tiles and axes."""

    @classmethod
    def of(cls, goal: RunGoal) -> Self:
        return cls(*astuple(goal.objectives[0]))

    @classmethod
    def of_summary(cls, *runs: RunSummary) -> Self:
        """Of runs that share one. An older run's summary has no units."""
        units = (run.best.objective.units for run in reversed(runs) if run.best)
        return replace(cls.of(RunGoal(runs[0].objective)), units=next(filter(None, units), ""))

    def scaled_to(self, costs: Array) -> Self:
        if not len(costs := costs[np.isfinite(costs)]):
            return self
        return replace(self, size=float(max(abs(costs.min()), abs(np.median(costs)))))

    @property
    def better(self) -> str:
        return "higher" if self.maximized else "lower"

    def title(self, pattern: str = "{}") -> str:
        """For an axis, such as "predicted power (mW)" from "predicted {}"."""
        return titled(pattern.format(self.name), scale_for(self.size, self.units)[1])

    def plotted(self, costs: Any) -> Array:
        """Costs, or signed changes in them, as the axes show them."""
        scale = scale_for(self.size, self.units)[0]
        return np.asarray(np.divide(costs, -scale if self.maximized else scale))

    def written(self, cost: float, error: float | None = None) -> str:
        return self.difference(self.value(cost), error, digits=4)

    def best_of(self, run: RunSummary) -> str:
        if run.unmet or (run.best and run.best.unmet):
            return "limits not met"
        if run.best is None or run.best.cost is None:
            return "–"
        if run.best.basis == "measured":
            return f"{self.written(run.best.cost)}, in a single shot"
        return self.written(run.best.cost, run.best.uncertainty)

    def difference(self, change: float, error: float | None = None, digits: int = 2) -> str:
        """A gain, a noise or a drift. Far from the usual size, it takes a prefix of its own."""
        usual = 1e-4 * self.size < max(abs(change), error or 0) < 1e3 * self.size
        return amount(change, self.units, error, digits, like=self.size if usual else None)


def best_called(goal: RunGoal, *, held: bool, unmet: bool) -> str:
    """What to call the setting that the daemon keeps, since "best" is not always true of it."""
    return "Candidate" if unmet else "Held" if held else "Chosen" if goal.trade_off else "Best"
