"""What every strategy promises."""

import math

import numpy as np
import pytest

from shotloop.optimizer import (
    STRATEGIES,
    Choice,
    Optimizer,
    Parameter,
    Space,
    Waveform,
    check_strategy,
    minimize,
)

MIXED = Space(
    [
        Parameter("t1", 0, 1e-9, 2e-10, max_step=3e-10),
        Parameter("t2", 0, 1e-9, 5e-10, step=1e-10),
        Parameter("frequency", 1, 1e9, 1e3, log=True),
        Parameter("count", 1, 9, 3, integer=True),
        Choice("line", ["D1", "D2"]),
        Waveform("coil", 0, 5, 3, 1.0, pinned=[0], max_slope=4),
    ],
    ["t1 + 1e-10 <= t2"],
)
PLANE = [Parameter("x", -1, 1, 0.0), Parameter("y", -1, 1, 0.0)]
QUICK = {
    "sann": {"depth": 2, "width": 16, "nets": 2, "opening": 6},
    "de": {"population": 6},
    "grid": {"points": 4},
}
every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)
# `hold` begins by resting, to measure the noise.
every_search = pytest.mark.parametrize("strategy", [name for name in STRATEGIES if name != "hold"])


def mixed_cost(v):
    times = (v["t1"] * 1e9 - 0.6) ** 2 + (v["t2"] * 1e9 - 0.4) ** 2
    rest = (math.log10(v["frequency"]) - 6) ** 2 / 20 + (v["count"] - 5) ** 2 / 20
    return times + rest + 0.5 * (v["line"] == "D1") + (v["coil"][2] - 2) ** 2 / 4


def bowl(values):
    return (values["x"] - 0.3) ** 2 + 2 * (values["y"] + 0.4) ** 2


def make(strategy, space=PLANE, seed=0, **options):
    return Optimizer(space, strategy, seed, options=QUICK.get(strategy, {}) | options)


def drive(optimizer, function, shots):
    proposals = []
    for _ in range(shots):
        proposals.append(optimizer.ask())
        optimizer.tell(proposals[-1], function(proposals[-1].values))
    return proposals


@every_strategy
def test_no_proposal_breaks_a_rule_with_shots_pending_bad_and_frozen(strategy):
    optimizer = make(strategy, MIXED)
    queue = [optimizer.ask()]
    assert (queue[0].values, queue[0].source) == (MIXED.start, "start")
    for shot in range(18):
        if shot == 12:
            optimizer.freeze("count", 7)
        queue.append(optimizer.ask())
        assert not MIXED.violations(queue[1].values, queue[0].values)
        assert shot < 12 or queue[1].values["count"] == 7
        proposal = queue.pop(0)
        optimizer.tell(proposal, None if shot % 5 == 3 else mixed_cost(proposal.values), 0.01)
    assert not MIXED.violations(optimizer.best().values)
    assert optimizer.best().values["count"] == 7


@every_strategy
def test_the_same_seed_gives_the_same_run_whether_or_not_best_is_asked(strategy):
    quiet, watched = make(strategy), make(strategy)
    for shot in range(10):
        (expected,), (proposal,) = drive(quiet, bowl, 1), drive(watched, bowl, 1)
        assert proposal == expected
        watched.best()
        for optimizer in (quiet, watched):
            optimizer.observe({"x": shot / 10, "y": 0.5}, bowl({"x": shot / 10, "y": 0.5}))


@pytest.mark.parametrize(
    ("strategy", "shots", "within"),
    [("auto", 15, 1e-3), ("gp", 20, 1e-2), ("sann", 24, 0.05), ("de", 80, 0.02)],
)
def test_it_descends_a_bowl(strategy, shots, within):
    best = minimize(bowl, PLANE, shots, strategy, options=QUICK.get(strategy))
    assert bowl(best.values) < within
    assert best.cost == pytest.approx(bowl(best.values), abs=0.01)


def test_auto_solves_every_kind_of_parameter_at_once():
    best = minimize(mixed_cost, MIXED, 50, options={"model": "gp"})
    assert (best.values["line"], best.values["count"]) == ("D2", 5)
    assert mixed_cost(best.values) < 0.07  # 0.05 is the least that the constraint allows


def test_maximising_reports_the_reward():
    best = minimize(lambda values: (5 - bowl(values), 0.001), PLANE, 15, maximize=True)
    assert best.cost == pytest.approx(5, abs=0.01)


@every_search
def test_a_restart_from_the_log_repeats_nothing(strategy):
    log = drive(make(strategy), bowl, 8)
    restarted = make(strategy)
    for proposal in log:
        restarted.observe(proposal.values, bowl(proposal.values))
    for proposal in drive(restarted, bowl, 2):
        assert proposal.source not in ("start", "design")
        assert proposal.values not in [earlier.values for earlier in log]


@pytest.mark.parametrize("strategy", ["auto", "gp", "sann", "de", "random"])
def test_a_trust_region_binds_every_proposal(strategy):
    lowest = {"x": 0.0, "y": 0.0}
    for proposal in drive(make(strategy, trust_region=[0.02, 0.05]), bowl, 10):
        assert abs(proposal.values["x"] - lowest["x"]) <= 0.04 + 1e-12
        assert abs(proposal.values["y"] - lowest["y"]) <= 0.1 + 1e-12
        lowest = min(lowest, proposal.values, key=bowl)


@every_search
@pytest.mark.parametrize("cost", [None, 0.0, 1e90])
def test_costs_that_say_nothing_do_not_stop_it(strategy, cost):
    optimizer = make(strategy)
    proposals = drive(optimizer, lambda values: cost, 8)
    assert len({str(proposal.values) for proposal in proposals}) > 4
    best = optimizer.best()
    assert best is None if cost is None else best.cost == pytest.approx(cost, rel=1e-4, abs=1e-4)


@every_strategy
def test_with_everything_frozen_it_repeats_that_setting(strategy):
    optimizer = make(strategy)
    drive(optimizer, bowl, 7)
    optimizer.freeze("x", 0.25)
    optimizer.freeze("y", 0.5)
    assert [p.values for p in drive(optimizer, bowl, 2)] == [{"x": 0.25, "y": 0.5}] * 2
    optimizer.release("y")
    assert any(p.values["y"] != 0.5 for p in drive(optimizer, bowl, 3))


def test_a_grid_gives_each_feasible_point_once_and_again_if_withdrawn():
    space = [
        Parameter("a", 0, 2, 0, integer=True),
        Parameter("b", 0, 1, 0),
        Choice("c", ["u", "v"]),
    ]
    optimizer = Optimizer(space, "grid", constraints=["a + b <= 2"], options={"points": 3})
    proposals = []
    while not optimizer.exhausted:
        assert optimizer.model_free
        proposals.append(optimizer.ask())
    assert len(proposals) == len({str(p.values) for p in proposals}) == 14
    optimizer.withdraw(proposals[5])
    assert optimizer.ask().values == proposals[5].values


def test_max_step_counts_from_where_the_apparatus_was_sent():
    optimizer = Optimizer([Parameter("x", 0, 100, 0, max_step=1)], "random")
    optimizer.ask()
    optimizer.moved_to({"x": 50})
    assert abs(optimizer.ask().values["x"] - 50) <= 1


def test_max_step_does_not_count_from_withdrawn_proposals():
    optimizer = Optimizer([Parameter("x", 0, 1000, 0, max_step=1)], "random")
    for proposal in [optimizer.ask() for _ in range(5)][1:]:
        optimizer.withdraw(proposal)
    assert optimizer.ask().values["x"] <= 1


def test_shots_outside_a_narrowed_space_teach_but_are_not_offered():
    optimizer = Optimizer(Space(PLANE).narrowed({"x": (0.5, 1)}, {}))
    for x, y in np.random.default_rng(0).uniform(-1, 0.45, (20, 2)):
        optimizer.observe({"x": x, "y": y}, bowl({"x": x, "y": y}))
    assert optimizer.best().values == pytest.approx({"x": 0.5, "y": -0.4}, abs=0.03)
    assert optimizer.ask().values["x"] >= 0.5


def test_a_warm_start_still_measures_the_users_start_first():
    optimizer = Optimizer(PLANE)
    optimizer.observe({"x": 1, "y": 1}, 3.0)
    assert [optimizer.ask().source for _ in range(2)] == ["start", "design"]


def test_a_refused_result_can_be_told_again_but_only_once():
    optimizer = Optimizer(PLANE)
    proposal = optimizer.ask()
    for cost, uncertainty in [("1", None), (1.0, -1)]:
        with pytest.raises(ValueError, match="must be a number"):
            optimizer.tell(proposal, cost, uncertainty)
    with pytest.raises(ValueError, match="time must be a number of seconds"):
        optimizer.tell(proposal, 1.0, time="noon")
    optimizer.tell(proposal, 1.0, time=1.8e9)
    with pytest.raises(ValueError, match="not pending"):
        optimizer.tell(proposal, 1.0)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("san", {}, "did you mean 'sann'"),
        ("gp", {"aquisition": "ei"}, "did you mean 'acquisition'"),
        ("gp", {"acquisition": "thomson"}, "did you mean 'thompson'"),
        ("sann", {"depth": 2.5}, "a whole number"),
        ("de", {"trust_region": [0.1, 0]}, "above 0"),
        ("auto", {"scouting": "no"}, "true or false"),
        ("auto", {"trust_region": [0.1, 0.1, 0.1]}, "3 shares for 2 columns"),
    ],
)
def test_a_bad_option_is_explained(name, options, words):
    with pytest.raises(ValueError, match=words):
        check_strategy(name, options, Space(PLANE))
