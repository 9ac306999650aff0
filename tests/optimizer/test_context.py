import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from shotloop.optimizer import Optimizer, Parameter, Space
from shotloop.optimizer.data import Shots
from shotloop.optimizer.models.structured_gp.fit import neg_log_posterior
from shotloop.optimizer.models.structured_gp.model import FittedGP
from shotloop.optimizer.space import UnitCube

KNOBS = [Parameter("a", 0, 1, 0.4), Parameter("b", 0, 1, 0.6)]


def tuned(reading, shots=45, strategy="auto"):
    """The optimum of a lies at 0.5 + 0.1 swing, and the level follows the swing too."""
    optimizer, rng = Optimizer(KNOBS, strategy, context=["room"]), np.random.default_rng(0)
    for _ in range(shots):
        swing = rng.uniform(-1, 1)
        proposal = optimizer.ask({"room": reading(swing, rng)})
        a, b = proposal.values.values()
        signal = (1 + 0.1 * swing) * math.exp(-20 * ((a - 0.5 - 0.1 * swing) ** 2 + (b - 0.5) ** 2))
        optimizer.tell(proposal, -signal + 0.005 * rng.standard_normal())
    return optimizer


@pytest.mark.parametrize(("zero", "unit"), [(21, 1), (0, 1e-12), (-1e15, 1e9)])
def test_the_best_setting_and_its_cost_follow_the_context(zero, unit):
    optimizer = tuned(lambda swing, rng: zero + unit * swing)
    for swing in (-0.8, 0.8):
        optimizer.withdraw(optimizer.ask({"room": zero + unit * swing}))
        best = optimizer.best()
        assert best.values == pytest.approx({"a": 0.5 + 0.1 * swing, "b": 0.5}, abs=0.025)
        assert best.cost == pytest.approx(-1 - 0.1 * swing, abs=0.03)


@pytest.mark.parametrize(
    "reading",
    [
        lambda swing, rng: None,
        lambda swing, rng: 21.0,
        lambda swing, rng: float(rng.choice([swing, math.nan, 1e29], p=[0.7, 0.25, 0.05])),
    ],
)
def test_a_context_that_is_unread_constant_or_wild_still_lets_it_tune(reading):
    optimizer = tuned(reading)
    optimizer.ask({"room": reading(0.0, np.random.default_rng(2))})
    assert optimizer.best().values == pytest.approx({"a": 0.5, "b": 0.5}, abs=0.07)


def test_strategies_whose_models_know_no_context_refuse_it():
    with pytest.raises(ValueError, match="strategy de cannot use context"):
        Optimizer(KNOBS, "de", context=["room"])


def test_the_fit_has_the_right_gradient_with_context():
    rng, rows = np.random.default_rng(0), np.arange(20)
    x, context = rng.random((20, 2)), rng.standard_normal((20, 2))
    cost = ((x - 0.5 - 0.1 * context) ** 2).sum(axis=1)
    context[3, 0] = math.nan
    shots = Shots(x, cost, np.zeros(20), rows, rows, cost, context)
    prior = FittedGP(UnitCube(Space(KNOBS)), shots).prior
    fading = prior.fading(rows[:, None] - rows)
    alike = prior.frame.context.correlations(context, context)

    def loss(vector):
        return neg_log_posterior(replace(prior, vector=vector), shots, fading, alike)

    vector = 0.5 * rng.standard_normal(len(prior.vector))
    numeric = approx_fprime(vector, lambda v: loss(v)[0], 1e-6)
    assert loss(vector)[1] == pytest.approx(numeric, rel=0.01, abs=0.01)
