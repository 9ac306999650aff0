"""Under its defaults `auto` is right and safe, however the apparatus was set up."""

import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from shotloop.optimizer import Choice, Optimizer, Parameter, Space, Surrogate
from shotloop.optimizer.tuning import TUNING


def knobs(start, max_step=None):
    return Space(Parameter(f"x{i}", 0, 1, float(s), max_step=max_step) for i, s in enumerate(start))


def peak(x, top, widths):
    return -math.exp(-np.sum(((x - top) / widths) ** 2))


def tune(optimizer, true, shots, noise=0.01):
    """Proposes one shot ahead, as the daemon does. Returns each shot's proposal and cost."""
    rng, log, proposal = np.random.default_rng(1), [], optimizer.ask()
    for _ in range(shots):
        following, cost = optimizer.ask(), true(optimizer.space.encode(proposal.values))
        log.append((proposal, None if cost is None else cost + rng.normal(0, noise)))
        optimizer.tell(*log[-1])
        proposal = following
    optimizer.withdraw(proposal)
    return log


def rebuilt(space, log, **options):
    optimizer = Optimizer(space, options=options)
    for proposal, cost in log:
        optimizer.observe(proposal.values, cost)
    return optimizer


def advice(optimizer):
    return optimizer.space.encode(optimizer.best().values)


def points(space, log):
    return np.array([space.encode(proposal.values) for proposal, _ in log])


@pytest.mark.parametrize("widths", [[0.003] * 3, [0.001, 0.3, 0.03]])
@pytest.mark.parametrize("max_step", [None, 0.02])
def test_it_finds_each_knobs_own_scale(widths, max_step):
    top, widths = np.array([0.3, 0.55, 0.7]), np.array(widths)
    optimizer = Optimizer(knobs(top + widths * [0.5, -0.5, 0.5], max_step))
    tune(optimizer, lambda x: peak(x, top, widths), 55)
    assert peak(advice(optimizer), top, widths) < -0.95
    assert optimizer.scales[0] < 0.1


@pytest.mark.parametrize("max_step", [0.0005, 0.004, 0.05])
def test_it_climbs_a_narrow_line_in_a_wide_range(max_step):
    optimizer = Optimizer(knobs([0.402], max_step))
    tune(optimizer, lambda x: -1 / (1 + ((x[0] - 0.4) / 0.002) ** 2), 35)
    assert advice(optimizer)[0] == pytest.approx(0.4, abs=0.0004)


@pytest.mark.parametrize("floor", [0, -3])
@pytest.mark.parametrize("scouting", [True, False])
def test_from_a_noisy_floor_it_finds_a_peak_and_climbs_it(floor, scouting):
    top, optimizer = (
        np.array([0.7, 0.3, 0.6]),
        Optimizer(knobs([0.2, 0.7, 0.2]), seed=1, options={"scouting": scouting}),
    )
    log = tune(optimizer, lambda x: floor + peak(x, top, 0.17), 80)
    assert peak(advice(optimizer), top, 0.17) < -0.95
    x = points(optimizer.space, log)
    leaps = [np.abs(x[:row] - x[row]).max(axis=1).min() for row in range(1, len(x))]
    assert scouting or max(leaps) < 0.25


def test_on_pure_noise_it_promises_no_gain():
    optimizer = Optimizer(knobs([0.4] * 3))
    tune(optimizer, lambda x: 5.0, 60, noise=0.1)
    best = optimizer.best()
    assert best.cost > 5 - 2 * best.uncertainty


def test_it_takes_repeatable_fringes_for_structure():
    def true(x):
        return peak(x, 0.6, 0.6) * (0.8 + 0.2 * math.cos(70 * (x[0] + x[1] - 1.2)))

    optimizer = Optimizer(knobs([0.3, 0.4, 0.3]))
    log = tune(optimizer, true, 60, noise=0.003)
    assert true(advice(optimizer)) < min(-0.93, min(cost for _, cost in log) + 0.02)


def locked(x):
    return None if np.linalg.norm(x - 0.47) > 0.3 else peak(x, 0.47, 0.2)


def test_scouting_ends_for_good_with_the_first_shot_that_it_loses():
    space = knobs([0.4] * 4)
    log = tune(Optimizer(space), locked, 70)
    lost_scouts = [cost for proposal, cost in log if proposal.source == "scout" and cost is None]
    assert 1 <= len(lost_scouts) <= 2  # the second was proposed before the first was known
    later = tune(rebuilt(space, log), locked, 40)
    assert all(proposal.source != "scout" and cost is not None for proposal, cost in later)


@pytest.mark.parametrize(("max_step", "options"), [(0.05, {}), (None, {"scouting": False})])
def test_it_does_not_scout_under_max_step_or_when_told_not_to(max_step, options):
    log = tune(Optimizer(knobs([0.4] * 4, max_step), options=options), locked, 70)
    assert all(proposal.source != "scout" and cost is not None for proposal, cost in log)


@pytest.mark.parametrize("width", [0.25, 0.004])
def test_an_optimiser_rebuilt_from_the_shots_is_as_good(width):
    space = knobs(0.6 + width * np.array([0.5, -0.5, 0.5]))
    first = Optimizer(space)
    again = rebuilt(space, tune(first, lambda x: peak(x, 0.6, width), 80))
    assert peak(advice(again), 0.6, width) < -0.99
    assert again.best().uncertainty < 1.6 * first.best().uncertainty
    assert again.ask().source == "gp"


@pytest.mark.parametrize("strategy", ["auto", "random"])
def test_a_trust_region_follows_a_peak_that_moves_and_fades(strategy):
    optimizer = Optimizer(knobs([0.3]), strategy, options={"trust_region": 0.05})
    for shot in range(100):
        proposal = optimizer.ask()
        cost = peak(proposal.values["x0"], 0.3 + 0.004 * shot, 0.15) * (1 - 0.005 * shot)
        optimizer.tell(proposal, cost)
    assert proposal.values["x0"] == pytest.approx(0.7, abs=0.1)


def test_after_a_long_pause_it_believes_the_new_shots():
    def error(pause):
        optimizer, rng = Optimizer(knobs([0.5, 0.5])), np.random.default_rng(0)
        for shot, x in enumerate(rng.normal(0.52, 0.08, (68, 2))):
            later = shot >= 60
            cost = peak(x, 0.5 + 0.06 * later, 0.3) + rng.normal(0, 0.02)
            optimizer.observe(optimizer.space.decode(x), cost, time=shot + pause * later)
        return np.linalg.norm(advice(optimizer) - 0.56)

    assert error(36_000) < min(0.03, error(0))


def test_the_uncertainty_is_unknown_at_first_and_then_covers_the_truth():
    covered = []
    for seed in range(12):
        optimizer = Optimizer(knobs([0.4, 0.5, 0.45]), seed=seed)
        tune(optimizer, lambda x: peak(x, 0.6, 0.3), 5, noise=0.01 * (1 + seed))
        assert optimizer.best().uncertainty == math.inf
        tune(optimizer, lambda x: peak(x, 0.6, 0.3), 17, noise=0.01 * (1 + seed))
        best = optimizer.best()
        assert best.uncertainty < 0.02 * (2 + seed)
        covered.append(abs(best.cost - peak(advice(optimizer), 0.6, 0.3)) < 2 * best.uncertainty)
    assert sum(covered) >= 10


def test_a_surrogates_band_on_a_quiet_curve_is_narrow_and_holds():
    rng, grid = np.random.default_rng(0), np.linspace(0.1, 0.9, 40)
    x = rng.random(80)
    costs = np.cos(5 * x) + rng.normal(0, 0.004, 80)
    mean, deviation = Surrogate(knobs([0.5]), [{"x0": v} for v in x], costs).predict(grid[:, None])
    assert np.median(deviation) < 0.004
    assert np.mean(np.abs(mean - np.cos(5 * grid)) < 2 * deviation) > 0.8


def test_the_first_shots_load_no_scipy_and_a_short_run_no_torch():
    script = """
import sys
from shotloop.optimizer import Optimizer, Parameter
optimizer = Optimizer([Parameter(name, 0, 1) for name in "abc"])
for shot in range(100):
    proposal = optimizer.ask()
    assert shot > 3 or "scipy" not in sys.modules
    optimizer.tell(proposal, sum((value - 0.3) ** 2 for value in proposal.values.values()))
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_with_many_knobs_a_few_stiff_combinations_are_set_right_early():
    axes = np.random.default_rng(0).standard_normal((30, 2))

    def true(x):
        return 0.1 + np.linalg.norm((x - 0.5) @ axes - [0.7, -0.5])

    optimizer = Optimizer(knobs([0.5] * 30))
    tune(optimizer, true, 28, noise=0.005)
    assert true(advice(optimizer)) < 0.25


def test_choices_alone_get_past_the_opening():
    optimizer = Optimizer([Choice(name, ["u", "v", "w"]) for name in "ab"])
    log = tune(optimizer, lambda x: 1 + x @ [3, 1, 2, 2, 3, 0], 16)
    assert optimizer.best().values == {"a": "v", "b": "w"}
    assert "gp" in {proposal.source for proposal, _ in log}


def test_the_manual_gives_every_constant_with_its_value():
    text = (Path(__file__).parents[2] / "docs" / "auto.md").read_text(encoding="utf-8")
    stated = re.findall(r"`(\w+)` = (\d+(?:\.\d+)?)", text)
    assert {name: float(value) for name, value in stated} == vars(TUNING)


@pytest.mark.parametrize("seed", [0, 2, 17])
def test_a_faint_peak_is_found_in_bounds_a_hundred_times_too_wide(seed):
    def true(values):
        return peak(np.array(list(values.values())), 0.225, 0.45)

    optimizer = Optimizer([Parameter(f"x{i}", -100, 100, 0.0) for i in range(4)], seed=seed)
    rng = np.random.default_rng(seed)
    for shot in range(100):
        proposal = optimizer.ask()
        optimizer.tell(proposal, true(proposal.values) + 0.1 * rng.normal())
        if shot < 5:
            assert true(optimizer.best().values) < -0.3, "no worse than the start"
    assert true(optimizer.best().values) < -0.8


def test_one_count_on_a_dark_detector_is_no_signal():
    optimizer = Optimizer(knobs([0.5] * 4), seed=0)
    for shot in range(40):
        proposal = optimizer.ask()
        assert proposal.source != "gp"
        optimizer.tell(proposal, -1.0 if shot == 1 else 0.0)
    assert optimizer.best().uncertainty > 0.1


@pytest.mark.parametrize(("digits", "least"), [(1, 0.028), (-1, math.inf)])
def test_costs_that_tie_do_not_pass_for_certainty(digits, least):
    optimizer = Optimizer(knobs([0.5] * 3), seed=0)
    tune(optimizer, lambda x: round(peak(x, 0.6, 0.3), digits), 40, noise=0)
    assert optimizer.best().uncertainty >= least
