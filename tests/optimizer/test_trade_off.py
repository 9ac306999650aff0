"""Trade-offs between several objectives."""

import itertools
import math

import numpy as np
import pytest

from shotloop.optimizer import Choice, Limit, Optimizer, Parameter, Space, Waveform
from shotloop.optimizer.strategies.trade_off.pareto import (
    lengths,
    non_dominated,
    rays,
    representatives,
)

PLANE = [Parameter("x", -1, 1, -0.1), Parameter("y", -1, 1, 0.4)]
MIXED = Space(
    [
        Parameter("t1", 0, 1e-9, 2e-10, max_step=1e-10),
        Parameter("t2", 1e-12, 1e-9, 5e-10, log=True),
        Parameter("count", 1, 9, 3, integer=True),
        Choice("line", ["D1", "D2"]),
        Waveform("coil", 0, 5, 3, 1.0, pinned=[0], max_slope=4),
    ],
    ["t1 + 1e-10 <= t2"],
)
SENSES = {"signal": "maximize", "loss": "minimize"}


def two_bowls(values):
    """The front is y = 0, with x from 0.5 down to -0.3."""
    x, y = values["x"], values["y"]
    return {"signal": 3 - (x - 0.5) ** 2 - y**2, "loss": (x + 0.3) ** 2 + y**2}


def drive(optimizer, measure, shots, noise=0.0):
    rng, proposals = np.random.default_rng(0), []
    for _ in range(shots):
        proposals.append(optimizer.ask())
        read = measure(proposals[-1].values)
        noisy = read and {name: value + noise * rng.normal() for name, value in read.items()}
        optimizer.tell(proposals[-1], readings=noisy)
    return proposals


def points(results):
    return np.array([list(each.values.values()) for each in results])


@pytest.mark.parametrize("count", [2, 3, 4])
def test_dominance_agrees_with_its_definition(count):
    costs = np.random.default_rng(count).integers(6, size=(60, count)).astype(float)
    beaten = ((costs[:, None] >= costs).all(axis=2) & (costs[:, None] > costs).any(axis=2)).any(1)
    assert costs[non_dominated(costs)].tolist() == np.unique(costs[~beaten], axis=0).tolist()
    few = costs[representatives(costs, count)]
    assert len(few) <= count
    assert (few.min(axis=0) == costs.min(axis=0)).all()


@pytest.mark.parametrize("count", [2, 3, 4])
def test_rays_measure_the_hypervolume(count):
    leads = np.random.default_rng(0).uniform(0.3, 1, (5, count))
    exact = sum(
        (-1) ** (size + 1) * np.min(some, axis=0).prod()
        for size in range(1, 6)
        for some in itertools.combinations(leads, size)
    )
    orthant = math.pi ** (count / 2) / math.gamma(count / 2 + 1) / 2**count
    by_rays = orthant * (lengths(leads, rays(count)).max(axis=0) ** count).mean()
    assert by_rays == pytest.approx(exact, rel=0.06)


@pytest.mark.parametrize(("strategy", "shots"), [("auto", 22), ("random", 40), ("grid", 26)])
def test_the_front_is_the_true_one_from_end_to_end(strategy, shots):
    optimizer = Optimizer(PLANE, strategy, objective=SENSES)
    assert optimizer.front() == []
    drive(optimizer, two_bowls, shots, noise=0.01)
    front = optimizer.front()
    x, y = points(front).T
    assert 16 <= len(front) <= 32
    assert [x[0], x[-1]] == pytest.approx([0.5, -0.3], abs=0.13)
    assert np.abs(y).max() < 0.1
    for name in SENSES:
        expected = [point.readings[name] for point in front]
        assert expected == sorted(expected, reverse=True)
        assert expected == pytest.approx([two_bowls(p.values)[name] for p in front], abs=0.04)
    assert [point.cost for point in front] == pytest.approx([p.readings["signal"] for p in front])
    assert optimizer.best() in front
    assert optimizer.best().values["x"] == pytest.approx(0.1, abs=0.1)
    assert optimizer.noise() == pytest.approx(0.015, abs=0.012)


def test_four_objectives_give_the_square_between_their_optima():
    corners = dict(zip("abcd", itertools.product([-0.4, 0.4], repeat=2), strict=True))
    optimizer = Optimizer(PLANE, objective=dict.fromkeys(corners, "minimize"))

    def measure(values):
        return {name: math.dist(values.values(), at) ** 2 for name, at in corners.items()}

    for x, y in np.random.default_rng(0).uniform(-0.7, 0.7, (20, 2)):
        optimizer.observe({"x": x, "y": y}, readings=measure({"x": x, "y": y}))
    assert drive(optimizer, measure, 3)[-1].source == "gp"
    front = points(optimizer.front())
    assert np.abs(front).max() < 0.55
    assert all(np.linalg.norm(front - corner, axis=1).min() < 0.15 for corner in corners.values())


def test_no_proposal_breaks_a_rule_with_shots_pending_bad_and_frozen():
    optimizer = Optimizer(MIXED, objective={"cost": "minimize", "count": "maximize"})
    queue = [optimizer.ask()]
    for shot in range(16):
        if shot == 12:
            optimizer.freeze("line", "D1")
        queue.append(optimizer.ask())
        assert not MIXED.violations(queue[1].values, queue[0].values)
        values = queue[0].values
        cost = values["count"] - 1e9 * values["t1"] - values["coil"][2] + (values["line"] == "D1")
        read = {"cost": cost, "count": None if shot % 5 == 3 else values["count"]}
        optimizer.tell(queue.pop(0), readings=read)
    for point in optimizer.front():
        assert not MIXED.violations(point.values)
        assert point.values["line"] == "D1"


def test_the_same_seed_gives_the_same_run_whether_or_not_the_front_is_asked():
    quiet, watched = (Optimizer(PLANE, objective=SENSES) for _ in range(2))
    for shot in range(8):
        assert drive(quiet, two_bowls, 1) == drive(watched, two_bowls, 1)
        watched.front()
        for optimizer in (quiet, watched):
            optimizer.observe(values := {"x": shot / 10, "y": 0.1}, readings=two_bowls(values))


def test_without_scouting_each_shot_stays_near_an_earlier_one():
    optimizer = Optimizer(PLANE, objective=SENSES, options={"scouting": False})
    x = points(drive(optimizer, two_bowls, 16)) / 2
    steps = [np.linalg.norm(x[:i] - x[i], axis=1).min() for i in range(1, len(x))]
    assert max(steps) <= 0.1 * math.sqrt(2) + 1e-9
    assert np.ptp(points(optimizer.front())[:, 0]) > 0.6


def test_the_front_stops_short_of_where_shots_are_lost():
    optimizer = Optimizer(PLANE, objective=SENSES)
    drive(optimizer, lambda values: two_bowls(values) if values["x"] < 0.2 else None, 30, 0.01)
    assert 0.05 < points(optimizer.front())[:, 0].max() < 0.25


def test_shots_and_the_front_keep_a_limit():
    optimizer = Optimizer(PLANE, objective=SENSES, limits=[Limit("heat", max=1.2)])
    shots = drive(optimizer, lambda v: two_bowls(v) | {"heat": 1 + v["x"]}, 28, noise=0.003)
    front = optimizer.front()
    assert points(shots)[:, 0].max() <= 0.2
    assert 0.1 < front[0].values["x"] <= 0.2
    assert front[-1].values["x"] < -0.2
    assert min(point.confidence for point in front) > 0.9


def test_a_new_run_begins_along_the_earlier_front():
    optimizer = Optimizer(PLANE, objective=SENSES)
    for x, y in itertools.product(np.linspace(-0.9, 0.9, 10), [-0.5, 0, 0.5]):
        optimizer.observe({"x": x, "y": y}, readings=two_bowls({"x": x, "y": y}))
    optimizer.new_run()
    assert optimizer.front() == []
    start, *again = drive(optimizer, two_bowls, 6)
    assert start.source == "start"
    assert points(again) == pytest.approx(np.array([[0.5 - 0.2 * i, 0] for i in range(5)]))
    assert np.ptp(points(optimizer.front())[:, 0]) > 0.7


def test_the_front_follows_the_context():
    optimizer, rng = Optimizer(PLANE, objective=SENSES, context=["room"]), np.random.default_rng(0)
    for x, y, room in rng.uniform(-0.7, 0.7, (60, 3)):
        read = two_bowls({"x": x, "y": y - room / 2})
        optimizer.observe({"x": x, "y": y}, readings=read, context={"room": room})
    for room in (-0.6, 0.6):
        assert points(optimizer.front({"room": room}))[:, 1] == pytest.approx(room / 2, abs=0.08)


def test_narrow_peaks_in_loose_bounds():
    def peaks(values):
        x, y = 100 * (values["x"] + 0.1), 100 * (values["y"] - 0.4)
        return {n: math.exp(-((x - c) ** 2) - (y - 0.4) ** 2) for n, c in (("a", 0.6), ("b", -0.4))}

    optimizer = Optimizer(PLANE, objective={"a": "maximize", "b": "maximize"})
    drive(optimizer, peaks, 30, noise=0.01)
    front = optimizer.front()
    assert min(peaks(front[0].values)["a"], peaks(front[-1].values)["b"]) > 0.93
    assert min(peaks(optimizer.best().values).values()) > 0.65  # 0.78 at most


@pytest.mark.parametrize("value", [None, 0.0, 1e90])
def test_readings_that_say_nothing_do_not_stop_it(value):
    optimizer = Optimizer(PLANE, objective=SENSES)
    proposals = []
    for _ in range(9):
        proposals.append(optimizer.ask())
        optimizer.tell(proposals[-1], readings=dict.fromkeys(SENSES, value))
    assert len(np.unique(points(proposals), axis=0)) > 4
    expected = [] if value is None else [pytest.approx(value, rel=1e-4, abs=1e-4)]
    assert [point.readings["loss"] for point in optimizer.front()[:1]] == expected


def test_a_long_log_with_incomplete_shots_gives_its_front():
    optimizer, rng = Optimizer(PLANE, objective=SENSES), np.random.default_rng(0)
    optimizer.observe({"x": 0, "y": 0}, 2.75)
    assert optimizer.best().cost == pytest.approx(2.75)
    for x, y in rng.uniform(-1, 1, (1500, 2)):
        optimizer.observe({"x": x, "y": y}, readings=two_bowls({"x": x, "y": y}))
    x, y = points(optimizer.front()).T
    assert [x[0], x[-1], np.abs(y).max()] == pytest.approx([0.5, -0.3, 0], abs=0.05)
    assert [optimizer.ask().source for _ in range(2)] == ["start", "gp"]


@pytest.mark.parametrize("strategy", ["gp", "sann", "de", "hold"])
def test_strategies_of_one_objective_are_refused(strategy):
    with pytest.raises(ValueError, match=f"strategy {strategy} follows one objective"):
        Optimizer(PLANE, strategy, objective=SENSES)


def test_a_straight_front_is_followed_up_to_its_limit():
    space = [Parameter(name, 0, 1, 0.2) for name in "xy"]
    senses, limits = {"loss": "minimize", "heat": "minimize"}, [Limit("heat", max=0.5)]

    def measure(v):
        return {"loss": (v["x"] - 0.8) ** 2 + (v["y"] - 0.8) ** 2, "heat": (v["x"] + v["y"]) / 2}

    optimizer = Optimizer(space, objective=senses, limits=limits)
    assert points(drive(optimizer, measure, 22, noise=0.003)).mean(axis=1).max() < 0.505
    heats = points(optimizer.front()).mean(axis=1)
    assert heats.min() < 0.05 and 0.42 < heats.max() < 0.5
