"""The ensemble of quadratics, on knobs of which a few combinations are far stiffer than others."""

import copy

import numpy as np
import pytest

from shotloop.optimizer import Optimizer, Parameter, Space

DIM = 10
SPACE = Space([Parameter(f"x{i}", 0, 1, 0.5) for i in range(DIM)])


def orbit(seed):
    """A root mean square of linear errors. It is about 1 at the start, and 0.02 at best."""
    rng = np.random.default_rng(seed)
    gains = np.r_[40, 20, np.linspace(3, 1, DIM - 2)]
    axes = np.linalg.qr(rng.standard_normal((DIM, DIM)))[0]
    errors = rng.choice([-1, 1], DIM) * np.r_[0.8, 0.5, np.full(DIM - 2, 0.12)]
    return lambda x: np.hypot(0.02, np.linalg.norm((x - 0.5) @ axes * gains - errors))


def tune(true, seed, shots, **options):
    rng, optimizer = np.random.default_rng(seed), Optimizer(SPACE, seed=seed, options=options)
    for _ in range(shots):
        proposal = optimizer.ask()
        optimizer.tell(proposal, true(SPACE.encode(proposal.values)) * rng.normal(1, 0.01))
    return optimizer


def reached(true, optimizer):
    return true(SPACE.encode(optimizer.best().values))


@pytest.fixture(scope="module")
def runs():
    return [(orbit(seed), tune(orbit(seed), seed, 110)) for seed in range(4)]


def test_they_get_further_than_the_process_alone(runs):
    ratios = [
        reached(true, both) / reached(true, tune(true, seed, 110, model="gp"))
        for seed, (true, both) in enumerate(runs)
    ]
    assert np.mean(np.log(ratios)) < np.log(0.8)


def test_their_best_is_as_good_as_it_says(runs):
    for true, optimizer in runs:
        best = optimizer.best()
        assert abs(best.cost - reached(true, optimizer)) < 3 * best.uncertainty < 0.3


def test_a_rebuilt_optimiser_finds_that_they_lead(runs):
    sources = []
    for _, optimizer in runs:
        rebuilt = Optimizer(SPACE, options={"scouting": False})
        for shot in optimizer.shots:
            rebuilt.observe(shot.values, shot.cost)
        sources.append([rebuilt.ask() for _ in range(3)][-1].source)  # the first may be repeats
    assert sources.count("quadratic") >= 3


def test_the_best_setting_heeds_shots_that_were_not_asked_for(runs):
    moved = 0
    for _, optimizer in copy.deepcopy(runs):
        before = optimizer.best()
        for _ in range(5):
            optimizer.observe(before.values, 0.7 * before.cost)
        moved += optimizer.best().cost < 0.95 * before.cost
    assert moved >= 3


def test_many_pending_shots_differ(runs):
    for _, optimizer in copy.deepcopy(runs):
        proposals = [optimizer.ask() for _ in range(30)]
        settings = [tuple(each.values.values()) for each in proposals if each.source == "quadratic"]
        assert len(set(settings)) == len(settings)


def test_they_do_not_lead_where_no_bowl_fits():
    optimizer = tune(lambda x: 1 + np.abs(x - 0.6).sum() + np.cos(9 * x).sum() / 4, 0, 70)
    assert sum(shot.source == "quadratic" for shot in optimizer.shots) < 10
