"""Whether a model of the formula's readings should lead, or the model of the cost."""

from __future__ import annotations

import numpy as np

from ...models.composite import CompositeModel
from ...models.readings import ReadingModels
from ...tuning import READINGS
from ..base import Strategy

_FEWEST_TO_COMPARE = 12  # shots


def leading_composite(models: ReadingModels, strategy: Strategy) -> CompositeModel | None:
    """At first the formula's shape decides, and later each model's leave-one-out errors."""
    cube = strategy.cube
    if not (cube.free & cube.numeric).any() or not strategy.history.good_count:
        return None
    composite = CompositeModel.of(models, cube)
    if composite is None or not np.isfinite(composite.expected(composite.incumbent[None])[0]):
        return None
    posterior = strategy.model().posterior
    by_cost = posterior.prior.warp.cost(posterior.loo_predict()[0])
    # The log's shots hold their costs, which tell them apart well enough to pair the two tables.
    predicted = dict(zip(posterior.shots.cost.tolist(), by_cost.tolist(), strict=True))
    costs = ((models.shots[row].cost, guess) for row, guess in composite.loo_costs().items())
    table = np.array([(cost, guess, predicted[cost]) for cost, guess in costs if cost in predicted])
    if len(table) < _FEWEST_TO_COMPARE:
        return composite if composite.has_bottom else None
    table = table[table[:, 0] <= np.quantile(table[:, 0], 0.7)]
    errors = np.abs(table[:, 1:] - table[:, :1])
    ours, theirs = np.minimum(errors, np.quantile(errors, 0.9, method="lower")).mean(axis=0)
    allowed = READINGS.lead_with_bottom if composite.has_bottom else READINGS.lead_without
    return composite if ours < allowed * theirs else None
