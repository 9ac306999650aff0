"""The model of `auto`: its hand-written gradients and updates, against slow references."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from shotloop.optimizer import Parameter, Space, Waveform
from shotloop.optimizer.acquisition.knowledge_gradient import KnowledgeGradient
from shotloop.optimizer.data import History, Observation, Shots
from shotloop.optimizer.models.structured_gp.fit import neg_log_posterior
from shotloop.optimizer.models.structured_gp.model import FittedGP
from shotloop.optimizer.models.structured_gp.posterior import Posterior
from shotloop.optimizer.models.structured_gp.warp import Warp
from shotloop.optimizer.space import UnitCube

POINT = np.array([0.3, 0.6, 0.5, 0.45])


@pytest.fixture(scope="module")
def model():
    rng, rows = np.random.default_rng(0), np.arange(25)
    space = Space([Waveform("w", 0, 1, 3, times=[0, 1, 5]), Parameter("a", 0, 1)])
    x = rng.random((25, 4))
    cost = -np.exp(-3 * ((x - 0.4) ** 2).sum(axis=1)) + rng.normal(0, 0.05, 25)
    return FittedGP(UnitCube(space), Shots(x, cost, rng.uniform(0, 0.03, 25), rows, rows, cost))


def assert_gradient(function, x):
    numeric = approx_fprime(x, lambda x: function(x)[0], 1e-6)
    np.testing.assert_allclose(function(x)[1], numeric, rtol=2e-3, atol=2e-3)


def test_the_gradient_of_the_fit(model):
    prior, shots = model.prior, model.posterior.shots
    fading = prior.fading(shots.time[:, None] - shots.time)
    vector = np.random.default_rng(1).normal(0, 0.5, prior.hyperprior.size)
    assert_gradient(lambda v: neg_log_posterior(replace(prior, vector=v), shots, fading), vector)


@pytest.mark.parametrize("deviations", [0, 2])
def test_the_gradient_of_an_upper_bound(model, deviations):
    assert_gradient(lambda x: model.posterior.upper_bound(x, deviations), POINT)


def test_a_fantasy_shrinks_the_variance_as_measuring_would(model):
    posterior, points = model.posterior, np.array([POINT, POINT / 2])
    before, after = posterior.predict(points), posterior.fantasize(points[:1]).predict(points)
    shared = posterior.covariance(before, before)[0]
    noise = model.prior.noise(before.mean)[0]
    np.testing.assert_allclose(after.mean, before.mean)
    np.testing.assert_allclose(after.variance, before.variance - shared**2 / (shared[0] + noise))


def test_extending_a_posterior_is_the_same_as_building_it_anew(model):
    shots, points = model.posterior.shots, np.array([POINT, POINT / 2])
    extended = Posterior(model.prior, shots[:-3], 22).extended(shots[-3:], 30).predict(points)
    anew = Posterior(model.prior, shots, 30).predict(points)
    np.testing.assert_allclose(extended[:2], anew[:2], rtol=1e-6)


def test_the_gradient_of_the_acquisition(model):
    rng = np.random.default_rng(0)
    assert_gradient(KnowledgeGradient(model, model.optimum, POINT[None] / 2, rng).loss, POINT)


def test_the_distribution_of_the_smooth_gradient(model):
    prior, step = model.prior, 3e-4
    vector = prior.hyperprior.with_values(prior.vector, roughness=-30, rough_length=30)
    posterior = Posterior(replace(prior, vector=vector), model.posterior.shots, 25)
    at = posterior.predict(POINT + step * np.vstack([np.eye(4), -np.eye(4)]))
    differences = np.hstack([np.eye(4), -np.eye(4)]) / (2 * step)
    mean, covariance = posterior.smooth_gradient(POINT)
    np.testing.assert_allclose(mean, differences @ at.mean, atol=2e-3)
    expected = differences @ posterior.covariance(at, at) @ differences.T
    np.testing.assert_allclose(covariance, expected, atol=2e-3)


@pytest.mark.parametrize("bend", [-6, 0, 4])
@pytest.mark.parametrize("power", [-3, 0, 4])
def test_a_warp_rises_as_it_says_and_can_be_undone(bend, power):
    warp, costs = Warp(-3, 2, bend, power), np.linspace(-5, 1, 50)
    levels = warp.level(costs)
    slopes = (warp.level(costs + 1e-7) - levels) / 1e-7 * warp.span
    assert (slopes > 0).all()
    np.testing.assert_allclose(warp.slopes(levels)[0], slopes, rtol=1e-3)
    np.testing.assert_allclose(warp.cost(levels), costs, atol=1e-8)


def test_time_follows_the_clock_and_survives_its_jumps():
    history = History(1)
    clocks = [100, 102, 104, 106, 126, 50, np.nan, 54, 56, 56, 1e12]
    for clock in clocks:
        history.append(Observation(np.zeros(1), 0.0, clock=clock))
    assert np.diff(history.shots.time).tolist() == [1, 1, 1, 10, 1, 1, 1, 1, 1, 300]
