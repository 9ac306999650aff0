import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from shotloop.optimizer import Optimizer, Parameter, minimize
from shotloop.optimizer.acquisition import classic
from shotloop.optimizer.models.matern import MaternProcess
from shotloop.optimizer.models.mlp import Nets

LINE = [Parameter("x", 0, 6, 0.5)]
MEAN, DEVIATION = np.array([-2.0, 0.3, 1.0, 4.0]), np.array([0.7, 2.0, 0.1, 1.5])
Z = (MEAN - 1.0 - 0.2) / DEVIATION


def seams(values):
    return np.exp(-((values["x"] - 1.4) ** 2)) + 2 * np.exp(-((values["x"] - 5) ** 2))


@pytest.fixture(scope="module")
def sample():
    rng = np.random.default_rng(0)
    x = rng.random((80, 2))
    y = np.sin(6 * x[:, 0]) + 0.1 * rng.standard_normal(80)
    return x, y, MaternProcess.fit(x, y, np.zeros(80))


def test_the_posterior_is_scikit_learns(sample):
    x, y, process = sample
    kernel = ConstantKernel(process.amplitude**2) * Matern(process.lengths, nu=2.5)
    reference = GaussianProcessRegressor(kernel, alpha=process.noise**2, optimizer=None).fit(x, y)
    points = np.random.default_rng(1).uniform(-0.5, 1.5, (30, 2))
    expected = reference.predict(points, return_std=True)
    np.testing.assert_allclose(process.predict(points), expected, atol=1e-6)


def test_the_fit_finds_the_noise_and_the_idle_column(sample):
    process = sample[2]
    assert process.noise == pytest.approx(0.1, rel=0.25)
    assert process.lengths[1] > 4 * process.lengths[0]


def test_thompson_draws_follow_the_posterior(sample):
    process, rng = sample[2], np.random.default_rng(2)
    points = np.array([[0.5, 0.5], [1.4, 0.2]])
    draws = np.array([process.draw(rng)(points) for _ in range(200)])
    mean, deviation = process.predict(points)
    assert (np.abs(draws.mean(axis=0) - mean) < 0.25 * deviation).all()
    np.testing.assert_allclose(draws.std(axis=0), deviation, rtol=0.2)


def test_improvements_match_their_formulas():
    probability, expected = norm.cdf(Z), DEVIATION * (Z * norm.cdf(Z) + norm.pdf(Z))
    arguments = (MEAN, DEVIATION, 1.0, 0.2)
    found = [
        classic.log_probability_of_improvement(*arguments),
        classic.log_expected_improvement(*arguments),
        classic.log_combined_improvement(*arguments, 3.0),
    ]
    np.testing.assert_allclose(np.exp(found), [probability, expected, probability + 3 * expected])


def test_expected_improvement_does_not_underflow_and_is_zero_without_doubt():
    found = classic.log_expected_improvement(np.array([-50, -1e6, 5]), np.array([1, 1, 0]), 0)
    integral = quad(lambda gain: gain * np.exp(-50 * gain - gain**2 / 2), 0, 2)[0]
    assert found[0] == pytest.approx(norm.logpdf(50) + np.log(integral), abs=1e-6)
    assert found[0] > found[1] > found[2] == -np.inf


def test_confidence_bounds_match_their_formulas():
    bound = classic.upper_confidence_bound(MEAN, DEVIATION, 2.0)
    np.testing.assert_allclose(bound, [-0.6, 4.3, 1.2, 7.0])
    beta = 2 * np.log(10**4 * np.pi**2 / 0.3)
    assert classic.srinivas_weight(10, dim=4) == pytest.approx(np.sqrt(beta))


@pytest.mark.parametrize("acquisition", ["pi", "ei", "pi+ei", "ucb", "gp-ucb", "thompson"])
def test_each_acquisition_finds_the_richer_seam(acquisition):
    options = {"acquisition": acquisition, "epsilon": 0.1, "lambda": 3}
    best = minimize(seams, LINE, 14, "gp", maximize=True, options=options)
    assert best.values["x"] == pytest.approx(5, abs=0.2)


@pytest.mark.parametrize("options", [{"acquisition": "active"}, {"epsilon": 300}])
def test_active_learning_and_a_large_epsilon_map_the_whole_line(options):
    optimizer, seen = Optimizer(LINE, "gp", maximize=True, options=options), [0, 6]
    for _ in range(12):
        proposal = optimizer.ask()
        optimizer.tell(proposal, seams(proposal.values))
        seen.append(proposal.values["x"])
    assert np.diff(sorted(seen)).max() < 1


def test_sann_opens_with_2n_shots_and_then_gives_every_fourth_to_evolution():
    space = [Parameter(name, 0, 1) for name in "ab"]
    optimizer, sources = Optimizer(space, "sann", options={"depth": 1, "width": 8}), []
    for _ in range(12):
        proposal = optimizer.ask()
        optimizer.tell(proposal, sum(proposal.values.values()))
        sources.append(proposal.source)
    assert sources == ["start", "de", "de", "de", *["sann", "sann", "sann", "de"] * 2]


@pytest.mark.parametrize(
    ("activation", "randomness"),
    [("gelu", "bagging"), ("sigmoid", "bagging"), ("relu", "dropout"), ("gelu", "bayes")],
)
def test_nets_learn_and_only_stochastic_ones_vary(activation, randomness):
    x = np.linspace(-1, 1, 16)[:, None]
    net = Nets(1, 0, depth=2, width=32, activation=activation, randomness=randomness)
    net.train(x, x[:, 0], [np.arange(16)] * 200, rate=0.01)
    first = net.predict(x)
    net.redraw()
    assert np.abs(first - x.T).mean() < 0.15
    assert (net.predict(x) != first).any() == (randomness != "bagging")
