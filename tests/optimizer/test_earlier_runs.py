import math

import numpy as np
import pytest

from shotloop.optimizer import Choice, Optimizer, Parameter
from shotloop.optimizer.data import History, Observation


def test_a_new_run_empties_the_table_and_keeps_the_old_one():
    history = History(2)
    history.append(Observation(np.array([0.1, 0.2]), 3.0, context=(21.0, math.nan)))
    history.pending[1] = np.zeros(2)
    history.new_run()
    history.new_run()
    assert history.begun == history.good_count == len(history.shots) == 0
    history.append(Observation(np.array([0.5, 0.6]), 4.0, context=(22.0, 1.0)))
    (earlier,) = history.earlier
    assert earlier.shots.x.tolist() == [[0.1, 0.2]]
    assert history.shots.cost.tolist() == [4.0]
    np.testing.assert_equal(earlier.shots.context, [[21.0, math.nan]])
    assert history.shots.context.tolist() == [[22.0, 1.0]]


AXES = np.linalg.qr(np.random.default_rng(1).standard_normal((5, 5)))[0] * [3, 4, 5, 6, 8]
WAY = np.array([1, -1, 0.5, 1, -0.5]) / np.linalg.norm(np.array([1, -1, 0.5, 1, -0.5]) @ AXES)
CENTRES = 0.5 + np.outer([0, 0.5, 0.1, -0.4, 0.2], WAY)


def knobs(start):
    return [Parameter(f"p{i}", 0, 1, float(value)) for i, value in enumerate(start)]


def signal(values, centre, axes=AXES):
    return math.exp(-np.sum(((np.array(list(values.values())) - centre) @ axes) ** 2))


def with_history(start, strategy="auto", cost=lambda signal, day: -(1 + 0.2 * day) * signal):
    optimizer, rng = Optimizer(knobs(start), strategy), np.random.default_rng(0)
    for day, centre in enumerate(CENTRES[:-1]):
        for shot in range(20 if day else 50):
            x = centre + 0.05 * rng.standard_normal(5) if shot else CENTRES[0]
            values = {f"p{i}": value for i, value in enumerate(x.tolist())}
            optimizer.observe(values, cost(signal(values, centre) + rng.normal(0, 0.005), day))
        optimizer.new_run()
    return optimizer


def tune(optimizer, shots, centre, axes=AXES, cost=lambda signal: -0.9 * signal):
    """Proposals are one shot ahead, as in the daemon. Returns the signal at the best setting."""
    rng, proposal = np.random.default_rng(0), optimizer.ask()
    for _ in range(shots):
        following = optimizer.ask()
        optimizer.tell(proposal, cost(signal(proposal.values, centre, axes) + rng.normal(0, 0.005)))
        proposal = following
    optimizer.withdraw(proposal)
    return signal(optimizer.best().values, centre, axes)


@pytest.mark.parametrize("strategy", ["auto", "gp", "de", "sann", "random", "grid"])
def test_a_new_run_begins_at_the_start_and_has_no_best_yet(strategy):
    optimizer = with_history(CENTRES[3], strategy)
    assert optimizer.best() is None
    assert not optimizer.settled
    assert optimizer.ask().source == "start"


def test_earlier_runs_find_the_optimum_in_a_few_shots_and_then_settle():
    optimizer = with_history(CENTRES[3])
    assert tune(optimizer, 6, CENTRES[4]) > 0.96 > tune(Optimizer(knobs(CENTRES[3])), 6, CENTRES[4])
    assert tune(optimizer, 10, CENTRES[4]) > 0.98
    assert optimizer.best().cost == pytest.approx(-0.9, abs=0.03)  # today's level
    assert optimizer.settled


def test_a_cost_that_is_no_signal_may_have_any_offset():
    optimizer = with_history(CENTRES[3], cost=lambda signal, day: 1e6 + 0.1 * day - signal)
    assert tune(optimizer, 10, CENTRES[4], cost=lambda signal: 1e6 - signal) > 0.96


@pytest.mark.parametrize(
    "cost",
    [lambda signal: -1e8 * signal, lambda signal: 1e-6 * (0.3 - math.log(signal))],
    ids=["peak", "bowl"],
)
@pytest.mark.parametrize("count", [2, 4])
def test_a_few_earlier_shots_lead_to_no_impossible_best(cost, count):
    centre, axes, margin = np.full(count, 0.5), 4 * np.eye(count), 0.2 * abs(cost(1 / math.e**0.7))
    for seed in range(8):
        rng = np.random.default_rng(seed)
        optimizer, costs = Optimizer(knobs(centre + rng.normal(0, 0.08, count))), []
        for x in rng.uniform(0.15, 0.85, (4, count)):
            values = {f"p{i}": value for i, value in enumerate(x.tolist())}
            optimizer.observe(values, cost(signal(values, centre, axes)) * rng.normal(1, 0.01))
        optimizer.new_run()
        for _ in range(5):
            proposal = optimizer.ask()
            costs.append(cost(signal(proposal.values, centre, axes)))
            optimizer.tell(proposal, costs[-1] * rng.normal(1, 0.01))
        best = optimizer.best()
        assert best.cost > cost(1) - margin and best.uncertainty == math.inf
        assert cost(signal(best.values, centre, axes)) < min(costs) + margin


def test_another_landscape_is_tuned_all_the_same():
    assert (
        tune(with_history(np.full(5, 0.25)), 45, np.full(5, 0.3), np.diag([9, 2, 5, 1, 7])) > 0.95
    )


@pytest.mark.parametrize("cost", [lambda signal, day: 0.0, lambda signal, day: None])
def test_runs_without_a_signal_change_nothing(cost):
    fresh = tune(Optimizer(knobs(CENTRES[3])), 8, CENTRES[4])
    assert tune(with_history(CENTRES[3], cost=cost), 8, CENTRES[4]) == fresh


@pytest.mark.parametrize("level", [0.0, 1e-12])
def test_a_signal_that_is_gone_is_not_remembered_as_there(level):
    optimizer = with_history(CENTRES[3])
    tune(optimizer, 8, CENTRES[4], cost=lambda signal: -level * signal)
    assert abs(optimizer.best().cost) < 1e-9
    assert not optimizer.settled


def test_earlier_runs_go_with_choices_grids_context_bad_shots_and_constraints():
    space = [
        Parameter("a", 0, 1, 0.3),
        Parameter("n", 0, 20, 6, step=1),
        Choice("mode", ["x", "y"], "x"),
    ]
    optimizer = Optimizer(space, constraints=["a + 0.01 * n <= 0.9"], context=["room"])
    rng = np.random.default_rng(0)
    for shots, a in ((30, 0.5), (10, 0.55), (10, 0.45)):
        optimizer.new_run()
        for _ in range(shots):
            proposal = optimizer.ask({"room": rng.normal()})
            at = proposal.values
            cost = 9 * (at["a"] - a) ** 2 + (at["n"] / 10 - 0.9) ** 2 + 0.2 * (at["mode"] == "x")
            optimizer.tell(proposal, None if at["a"] > 0.7 else cost + rng.normal(0, 0.002))
    assert optimizer.best().values == {"a": pytest.approx(0.45, abs=0.03), "n": 9, "mode": "y"}


def test_scouting_that_lost_a_shot_stays_off_in_later_runs():
    optimizer = Optimizer(knobs([0.2]))
    optimizer.observe({"p0": 0.2}, 1.0)
    optimizer.observe({"p0": 0.9}, None)
    optimizer.new_run()
    optimizer.observe({"p0": 0.2}, 1.0)
    optimizer.new_run()
    for _ in range(40):
        proposal = optimizer.ask()
        assert proposal.source != "scout"
        optimizer.tell(proposal, 1 + 9 * (proposal.values["p0"] - 0.3) ** 2)
