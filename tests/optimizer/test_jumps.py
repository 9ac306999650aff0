"""`auto` when the cost changes suddenly: in time, or at a wall."""

import numpy as np
import pytest

from shotloop.optimizer import Optimizer, Parameter, Space, Surrogate, outdated_shots

SPACE = Space([Parameter(f"x{i}", 0, 1, 0.5) for i in range(3)])
TOP, KNOCKED = np.array([0.6, 0.42, 0.55]), np.array([0.42, 0.58, 0.6])


def peak(top):
    return lambda x: -np.exp(-12 * np.sum((x - top) ** 2))


def tune(optimizer, true, shots, noise=0.01):
    rng = np.random.default_rng(len(optimizer.shots))
    for _ in range(shots):
        proposal = optimizer.ask()
        optimizer.tell(proposal, true(SPACE.encode(proposal.values)) + rng.normal(0, noise))
    return optimizer


def assert_is_near(optimizer, top):
    best = optimizer.best()
    true = peak(top)(SPACE.encode(best.values))
    assert true < -0.95 and best.cost == pytest.approx(true, abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_the_optimum_again_after_a_knock_and_so_does_a_rebuilt_one(seed):
    optimizer = tune(Optimizer(SPACE, seed=seed), peak(TOP), 120)
    assert_is_near(tune(optimizer, peak(KNOCKED), 50), KNOCKED)
    rebuilt = Optimizer(SPACE)
    for shot in optimizer.shots:
        rebuilt.observe(shot.values, shot.cost)
    assert_is_near(rebuilt, KNOCKED)
    x = np.array([SPACE.encode(shot.values) for shot in optimizer.shots])
    costs = np.array([shot.cost for shot in optimizer.shots])
    current = ~outdated_shots(x, costs)
    assert_is_near(Surrogate(SPACE, list(map(SPACE.decode, x[current])), costs[current]), KNOCKED)


@pytest.mark.parametrize(("fade", "digits"), [(0.0015, 9), (0, 1)])
def test_neither_a_steady_fade_nor_a_coarse_meter_is_a_jump(fade, digits):
    x = np.vstack([np.full((1, 3), 0.5), np.tile(TOP, (299, 1))])
    for seed in range(5):
        signal = np.r_[0.7, np.full(299, 0.947)] * (1 - fade * np.arange(300))
        costs = np.random.default_rng(seed).normal(-signal, 0.005).round(digits)
        assert not outdated_shots(x, costs).any()


def test_a_trust_region_that_has_moved_on_stops_the_repeats_of_the_old_optimum():
    optimizer = tune(Optimizer(SPACE, seed=0, options={"trust_region": 0.03}), peak(TOP), 60)
    assert_is_near(tune(optimizer, peak(KNOCKED), 70), KNOCKED)
    assert sum(shot.source == "repeat" for shot in optimizer.shots[60:]) <= 10


@pytest.mark.parametrize("seed", range(2))
def test_it_leaves_an_optimum_that_has_begun_to_lose_every_shot(seed):
    def hopped(x):
        return peak(KNOCKED)(x) if x[0] < 0.52 else np.nan

    optimizer = tune(Optimizer(SPACE, seed=seed, options={"scouting": False}), peak(TOP), 60)
    assert tune(optimizer, lambda x: np.nan, 10).best().uncertainty == np.inf
    assert_is_near(tune(optimizer, hopped, 70), KNOCKED)


@pytest.mark.parametrize("reads", [0.0, np.nan])
@pytest.mark.parametrize("dark", [4, 15, 30])
def test_an_outage_does_not_lose_the_optimum_and_its_end_is_soon_noticed(dark, reads):
    optimizer = tune(Optimizer(SPACE, seed=0, options={"scouting": False}), peak(TOP), 50)
    tune(optimizer, lambda x: reads, dark)
    assert_is_near(tune(optimizer, peak(TOP), 5), TOP)
    assert_is_near(tune(optimizer, peak(TOP), 25), TOP)


def test_without_scouting_the_search_in_an_outage_stays_near_good_shots():
    optimizer = tune(Optimizer(SPACE, seed=0, options={"scouting": False}), peak(TOP), 50)
    tune(optimizer, lambda x: np.nan, 60)
    x = np.array([SPACE.encode(shot.values) for shot in optimizer.shots])
    assert np.abs(x[50:, None] - x[:50]).max(axis=2).min(axis=1).max() <= 0.1 + 1e-9


def test_however_long_an_outage_the_old_best_is_kept_and_called_uncertain():
    optimizer = tune(Optimizer(SPACE, seed=0, options={"scouting": False}), peak(TOP), 50)
    tune(optimizer, lambda x: np.nan, 130)
    assert optimizer.best().uncertainty == np.inf and not optimizer.settled
    for _ in range(8):
        best = tune(optimizer, peak(TOP), 1).best()
        assert peak(TOP)(SPACE.encode(best.values)) < -0.95
    assert best.uncertainty < 0.1


@pytest.mark.parametrize("penalty", [10, 1e9])
def test_the_best_setting_is_not_beyond_a_wall_with_a_penalty(penalty):
    def true(x):
        return penalty if x[0] > 0.6 else 10 * np.sum((x - 0.65) ** 2)

    beyond = 0
    for seed in range(3):
        optimizer = tune(Optimizer(SPACE, seed=seed), true, 20, noise=0.003)
        for _ in range(40):
            beyond += tune(optimizer, true, 1, noise=0.003).best().values["x0"] > 0.6
    assert beyond <= 4
