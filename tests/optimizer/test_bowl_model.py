"""The hand-written gradients, against finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from shotloop.optimizer import Parameter, Space, Waveform
from shotloop.optimizer.domain import Domain
from shotloop.optimizer.history import Shots
from shotloop.optimizer.models.landscape import Landscape
from shotloop.optimizer.models.warp import Warp
from shotloop.optimizer.strategies.inquiry import Inquiry

POINT = np.array([0.3, 0.6, 0.5, 0.45])


@pytest.fixture(scope="module")
def landscape():
    rng = np.random.default_rng(0)
    space = Space([Waveform("w", 0, 1, 3, times=[0, 1, 5]), Parameter("a", 0, 1)])
    x = rng.random((25, 4))
    cost = -np.exp(-3 * ((x - 0.4) ** 2).sum(axis=1)) + rng.normal(0, 0.05, 25)
    return Landscape(Domain(space), Shots(x, cost, rng.uniform(0, 0.03, 25), np.arange(25)))


def assert_gradient(function, x):
    numeric = approx_fprime(x, lambda x: function(x)[0], 1e-6)
    np.testing.assert_allclose(function(x)[1], numeric, rtol=2e-3, atol=2e-3)


def test_the_gradient_of_the_fit(landscape):
    bowl, shots = landscape.bowl, landscape.shots
    fading = bowl.fading(shots.time[:, None] - shots.time)
    vector = np.random.default_rng(1).normal(0, 0.5, bowl.prior.size)
    assert_gradient(lambda vector: replace(bowl, vector=vector).loss(shots, *fading), vector)


@pytest.mark.parametrize("deviations", [0, 2])
def test_the_gradient_of_an_upper_bound(landscape, deviations):
    assert_gradient(lambda x: landscape.posterior.upper_bound(x, deviations), POINT)


def test_awaiting_a_shot_shrinks_the_variance_as_measuring_it_would(landscape):
    posterior, points = landscape.posterior, np.array([POINT, POINT / 2])
    before, after = posterior.belief(points), posterior.awaiting(points[:1]).belief(points)
    shared = posterior.covariance(before, before)[0]
    scatter = landscape.bowl.scatter(before.mean)[0]
    np.testing.assert_allclose(after.mean, before.mean)
    np.testing.assert_allclose(after.variance, before.variance - shared**2 / (shared[0] + scatter))


def test_the_gradient_of_a_shots_worth(landscape):
    inquiry = Inquiry(landscape, landscape.optimum, POINT[None] / 2, np.random.default_rng(0))
    assert_gradient(inquiry.loss, POINT)


def test_the_covariance_of_the_gradient(landscape):
    posterior, step = landscape.posterior, 3e-4
    belief = posterior.belief(POINT + step * np.vstack([np.eye(4), -np.eye(4)]))
    differences = np.hstack([np.eye(4), -np.eye(4)]) / (2 * step)
    expected = differences @ posterior.covariance(belief, belief) @ differences.T
    np.testing.assert_allclose(posterior.gradient_covariance(POINT), expected, atol=1e-3)


@pytest.mark.parametrize("bend", [-6, 0, 4])
def test_a_warp_rises_and_can_be_undone(bend):
    warp, costs = Warp(-3, 2, bend), np.linspace(-5, 1, 50)
    assert (np.diff(warp.height(costs)) > 0).all()
    np.testing.assert_allclose(warp.cost(warp.height(costs)), costs, atol=1e-9)
