"""Formulas of readings, and limits on them."""

import math
from dataclasses import replace

import numpy as np
import pytest

from shotloop.optimizer import STRATEGIES, Choice, Limit, Optimizer, Parameter, Space, Waveform
from shotloop.optimizer.models.multi_output_gp import Kernel, MultiOutputGP, Samples


def knobs(count, start=0.5, **more):
    return Space(Parameter(f"x{i}", 0, 1, start, **more) for i in range(count))


def rms(read):
    return np.sqrt(np.mean(read["orbit"] ** 2))


def orbit_of(dim, count, seed=0):
    rng = np.random.default_rng(seed)
    matrix, centre = rng.standard_normal((dim, count)), rng.uniform(0.35, 0.65, dim)
    return lambda x: (x - centre) @ matrix


def tune(optimizer, shot, shots):
    """`shot(x)` gives a cost and readings. Returns the proposals, each made one shot ahead."""
    fired, proposal = [], optimizer.ask()
    for _ in range(shots):
        following = optimizer.ask()
        cost, readings = shot(optimizer.space.encode(proposal.values))
        optimizer.tell(proposal, cost, readings=readings)
        fired.append(proposal)
        proposal = following
    return fired


def points(optimizer, proposals):
    return np.array([optimizer.space.encode(proposal.values) for proposal in proposals])


def test_the_gradients_are_those_of_the_values():
    rng = np.random.default_rng(0)
    x = rng.random((25, 3))
    y = np.column_stack([np.sin(4 * x[:, 0]) + x[:, 1], x[:, 2] ** 2]) + rng.normal(
        0, 0.02, (25, 2)
    )
    samples = Samples(x, y, np.arange(25.0))
    kernel = Kernel(np.full(3, 0.5), np.full(3, 0.5), rng.normal(0, 0.5, 8))

    def slopes(function, at):
        return [(function(at + h) - function(at - h)) / 2e-5 for h in 1e-5 * np.eye(len(at))]

    numeric = slopes(lambda v: replace(kernel, vector=v)._loss(samples)[0], kernel.vector)
    assert kernel._loss(samples)[1] == pytest.approx(numeric, rel=1e-3, abs=1e-4)
    gp, weights = MultiOutputGP(kernel, samples, 25.0), rng.standard_normal((2, 1, 2))
    numeric = slopes(lambda p: np.vdot(gp.predict(p[None]), weights), x[0] + 0.1)
    assert gp.gradient(x[:1] + 0.1, *weights)[0] == pytest.approx(numeric, rel=1e-4)


def test_an_orbit_is_flattened_in_about_as_many_shots_as_there_are_knobs():
    orbit, rng = orbit_of(12, 16), np.random.default_rng(1)
    optimizer = Optimizer(knobs(12), objective=rms)
    fired = tune(optimizer, lambda x: (None, {"orbit": rng.normal(orbit(x), 0.005).tolist()}), 22)
    best = optimizer.best()
    true = orbit(optimizer.space.encode(best.values))
    assert fired[-1].source == "readings"
    assert rms({"orbit": true}) < 0.05 * rms({"orbit": orbit(np.full(12, 0.5))})
    assert best.readings["orbit"] == pytest.approx(true, abs=0.02)
    assert abs(best.cost - math.hypot(rms({"orbit": true}), 0.005)) < 3 * best.uncertainty < 0.05


def test_a_peak_over_its_monitor_is_tuned_just_as_its_cost_would_be():
    def shot(x):
        monitor = rng.normal(1, 0.1)
        atoms = monitor * math.exp(-8 * np.sum((x - 0.3) ** 2)) * rng.normal(1, 0.02)
        return atoms / monitor, {"atoms": atoms, "monitor": monitor}

    runs = []
    for objective in (None, lambda read: read["atoms"] / read["monitor"]):
        rng, optimizer = (
            np.random.default_rng(0),
            Optimizer(knobs(3), maximize=True, objective=objective),
        )
        runs.append(tune(optimizer, shot, 20))
    assert runs[0] == runs[1]
    assert optimizer.best().cost > 0.9


@pytest.mark.parametrize("limits", [[], [Limit("load", max=0.9)]])
def test_asking_for_the_best_changes_no_proposal(limits):
    orbit, runs = orbit_of(3, 4), []
    for curious in (False, True):
        optimizer, fired = Optimizer(knobs(3), objective=rms, limits=limits), []
        for _ in range(16):
            fired.append(proposal := optimizer.ask())
            x = optimizer.space.encode(proposal.values)
            optimizer.tell(proposal, readings={"orbit": orbit(x), "load": x[0], "other": x[1]})
            if curious:
                optimizer.best()
        runs.append(fired)
    assert runs[0] == runs[1]


def test_a_formula_may_use_parameters_dead_channels_and_every_kind_of_knob():
    space = Space(
        [
            Parameter("power", 0.01, 10, 1, log=True),
            Parameter("turns", 0, 10, 5, integer=True),
            Waveform("ramp", 0, 1, 3, [0.5] * 3),
            Choice("lens", ["a", "b"]),
        ],
        ["power + turns <= 9"],
    )

    def cost(read):
        return np.sqrt(np.nanmean(read["orbit"] ** 2)) + 0.01 * abs(read["power"] - 2)

    optimizer = Optimizer(space, objective=cost)
    for _ in range(40):
        proposal = optimizer.ask()
        v = proposal.values
        assert not space.violations(v)
        orbit = [
            *np.subtract(v["ramp"], 0.4),
            (v["turns"] - 3) / 10,
            (v["lens"] == "a") / 10,
            math.nan,
        ]
        optimizer.tell(
            proposal, readings={"orbit": orbit, "note": "text", "image": np.ones((40, 40))}
        )
    best = optimizer.best()
    assert (best.values["turns"], best.values["lens"], list(best.readings)) == (3, "b", ["orbit"])
    assert best.values["ramp"] == pytest.approx([0.4] * 3, abs=0.02)


def peak_and_load(rng, load=lambda x: 0.5 + 2 * (x[0] - 0.3)):
    """The peak is at 0.7, and by default the load reaches 1 where x0 is 0.55."""

    def shot(x):
        signal = math.exp(-3 * np.sum((x - 0.7) ** 2)) * rng.normal(1, 0.01)
        return -signal, {"load": load(x) + rng.normal(0, 0.01)}

    return shot


@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"sann", "grid"}))
def test_no_strategy_fires_beyond_a_limit(strategy):
    optimizer = Optimizer(knobs(2, 0.3), strategy, limits=[Limit("load", max=1)])
    fired = tune(optimizer, peak_and_load(np.random.default_rng(0)), 35)
    best = optimizer.best()
    assert points(optimizer, fired)[:, 0].max() < 0.56
    assert best.values["x0"] < 0.555
    assert best.confidence >= 0.95
    if strategy != "hold":  # whose dither is too small to show the load's slope
        assert best.readings["load"] == pytest.approx(2 * best.values["x0"] - 0.1, abs=0.02)
    if strategy == "auto":
        assert list(best.values.values()) == pytest.approx([0.545, 0.7], abs=0.03)


def test_a_limit_that_may_be_crossed_binds_the_result():
    optimizer = Optimizer(knobs(2, 0.3), limits=[Limit("load", max=1, may_cross=True)])
    fired = tune(optimizer, peak_and_load(np.random.default_rng(0)), 30)
    assert points(optimizer, fired)[:, 0].max() > 0.56
    assert 0.53 < optimizer.best().values["x0"] < 0.552


def test_the_way_in_is_found_from_outside():
    optimizer = Optimizer(knobs(2, 0.75), limits=[Limit("load", max=1)])
    shot = peak_and_load(np.random.default_rng(0))
    tune(optimizer, shot, 2)
    assert optimizer.best().confidence < 0.05
    fired = tune(optimizer, shot, 40)
    assert fired[0].source == "way-in"
    assert points(optimizer, fired)[-15:, 0].max() < 0.56
    assert 0.52 < optimizer.best().values["x0"] < 0.552


def test_a_limit_that_nothing_meets_is_not_claimed_to_be_met():
    optimizer = Optimizer(knobs(2), limits=[Limit("load", min=2)])
    tune(optimizer, peak_and_load(np.random.default_rng(0), lambda x: 1 - (x[0] - 0.3) ** 2), 30)
    assert optimizer.best().confidence < 1e-6
    assert optimizer.best().readings["load"] == pytest.approx(1, abs=0.03)


def test_the_run_steps_back_from_a_wall_that_gave_no_warning():
    optimizer, crossed = Optimizer(knobs(2, 0.3), limits=[Limit("load", max=1)]), []
    shot = peak_and_load(np.random.default_rng(0), lambda x: 0.1 + 5 * (x[0] > 0.5))
    for _ in range(40):
        proposal = optimizer.ask()
        if crossed and crossed[-1]:
            assert proposal.source == "retreat"
            assert proposal.values["x0"] <= 0.5
        cost, readings = shot(optimizer.space.encode(proposal.values))
        optimizer.tell(proposal, cost, readings=readings)
        crossed.append(readings["load"] > 1)
    assert 1 <= sum(crossed) <= 4
    assert optimizer.best().values["x0"] <= 0.5


def test_no_step_passes_a_region_where_the_reading_goes_off_scale():
    optimizer = Optimizer(knobs(1, 0.1), limits=[Limit("heat", max=6)])

    def shot(x):
        return (-x[0], {"heat": 1 + x[0]}) if x[0] <= 0.4 else (None, {"heat": math.nan})

    fired = points(optimizer, tune(optimizer, shot, 25))
    assert (fired > 0.4).sum() <= 5
    assert fired[-12:].max() < 0.45
    assert 0.3 < optimizer.best().values["x0"] <= 0.4


def test_a_limit_on_a_row_binds_each_of_its_numbers():
    optimizer, rng = (
        Optimizer(knobs(2, 0.3), limits=[Limit("row", -1, 1)]),
        np.random.default_rng(0),
    )
    shot = peak_and_load(rng)
    fired = tune(optimizer, lambda x: (shot(x)[0], {"row": rng.normal(x * [2, -2], 0.005)}), 40)
    assert points(optimizer, fired).max() < 0.505
    assert list(optimizer.best().values.values()) == pytest.approx([0.49, 0.49], abs=0.02)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Limit("load"), "needs a min, a max or both"),
        (lambda: Limit("load", max="1"), "max of the limit on load must be a number, not '1'"),
        (lambda: Limit("load", 2, 1), "min 2, which must be below max 1"),
        (lambda: Optimizer(knobs(1), limits={"load": 1}), "limits must be a list such as"),
        (lambda: Optimizer(knobs(1), objective="rms(orbit)"), "must be a function of the readings"),
        (lambda: Optimizer(knobs(1), objective={"atoms": "maximise"}), "did you mean 'maximize'"),
    ],
)
def test_a_mistaken_goal_is_refused(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_mistaken_readings_are_refused_and_the_proposal_stays_pending():
    optimizer = Optimizer(knobs(1), objective=rms, limits=[Limit("load", max=1)])
    proposal = optimizer.ask()
    for readings, words in [
        ({"orbit": [1], "laod": 0}, "a limit needs the reading 'load'.*did you mean 'laod'"),
        ({"orbits": [1], "load": 0}, "the objective needs the reading 'orbit'"),
        ({"orbit": [1], "load": "high"}, "'load' must be a number or a row of numbers"),
        ([1, 2], "readings must map names to numbers"),
    ]:
        with pytest.raises(ValueError, match=words):
            optimizer.tell(proposal, readings=readings)
    with pytest.warns(UserWarning, match="the objective of orbit came to nan"):
        optimizer.tell(proposal, readings={"orbit": [math.nan], "load": 0})
    assert optimizer.best() is None
