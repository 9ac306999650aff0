"""The nets' gradients, and their part in `auto`."""

import pickle

import numpy as np
import pytest
import torch

from shotloop.optimizer import Choice, Optimizer, Parameter, Space, Waveform
from shotloop.optimizer.data import Shots
from shotloop.optimizer.models.mlp import Nets
from shotloop.optimizer.models.structured_gp.model import FittedGP
from shotloop.optimizer.models.waveform_nets import WaveformNets, moment_features
from shotloop.optimizer.space import UnitCube
from shotloop.optimizer.strategies.auto.stacking import Stacking, earned_weight


@pytest.mark.parametrize("shape", [(7, 3), (7, 5, 3)])
@pytest.mark.parametrize("randomness", ["bagging", "dropout", "bayes"])
@pytest.mark.parametrize("activation", ["gelu", "relu", "sigmoid"])
def test_backpropagation_agrees_with_autograd(activation, randomness, shape):
    rng, steps = np.random.default_rng(0), []
    x, y = rng.normal(size=shape), rng.normal(size=7)
    nets = Nets(3, 0, count=2, depth=2, width=8, activation=activation, randomness=randomness)
    nets._step = lambda gradient, *_: steps.append(gradient.clone())
    state = nets._random.get_state()
    nets.train(x, y, [np.arange(7)])

    def values(layers, points):
        return nets._forward(layers, points)[1][-1].view(2, 7, -1).mean(2)

    nets._random.set_state(state)
    weights, points = nets._weights.clone().requires_grad_(), torch.tensor(x).float()
    errors = values(nets._layers(nets._draw(weights)[0]), points) - torch.tensor(y)
    (expected,) = torch.autograd.grad((errors**2).mean(1).sum(), weights)
    assert steps[0].numpy() == pytest.approx(expected.numpy(), abs=1e-4)

    mean = values([layer.clone() for layer in nets._drawn], points.requires_grad_()).mean(0)
    (expected,) = torch.autograd.grad(mean.sum(), points)
    assert nets.slopes(x)[0] == pytest.approx(mean.detach().numpy(), abs=1e-5)
    assert nets.slopes(x)[1] == pytest.approx(expected.numpy(), abs=1e-5)


def test_waveforms_with_other_knots_share_their_moments():
    uneven = Waveform("a", 0, 1, 3, times=[0, 1, 4])
    space = Space([uneven, Parameter("p", 0, 1), Waveform("b", 0, 1, 5)])
    features = moment_features(space) @ [0, 0.4, 1, 0.7, 0.1, 0.2, 0.3, 0.4, 0.5]
    assert features[:, 0] == pytest.approx([0, 0.4, 0.6, 0.8, 1])
    assert features[:, 4] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert features[:, 8] == pytest.approx([0.7] * 5)


def test_nets_earn_weight_only_by_foreseeing_the_processs_errors():
    rng = np.random.default_rng(0)
    nets, noise = rng.normal(size=(2, 100, 150))
    noise[:, ::30] += 100  # dropouts
    useless = [earned_weight(np.c_[a + 3, b + 3], 3) for a, b in zip(nets, noise, strict=True)]
    useful = [earned_weight(np.c_[a, a + b], 3) for a, b in zip(nets, noise, strict=True)]
    assert np.count_nonzero(useless) < 3
    assert min(useful) > 0.8


def test_nets_earn_the_lead_and_a_better_optimum_where_one_law_acts_at_every_knot():
    space, rng = Space([Waveform("ramp", 0, 1, 40, 0.5)]), np.random.default_rng(0)

    def true(x):
        return np.mean(np.abs(x - np.linspace(0.4, 0.6, 40)), axis=-1)

    x, rows = rng.normal(0.5, 0.1, (360, 40)).clip(0, 1), np.arange(360)
    costs = true(x) + rng.normal(0, 0.001, 360)
    shots = Shots(x, costs, np.zeros(360), rows * 1.0, rows, costs)
    model = FittedGP(cube := UnitCube(space), shots[:300])
    stacking = Stacking(model, rng, least=0.0)
    for count in [300] * 30 + list(range(306, 361, 6)):
        model = FittedGP(cube, shots[:count], model) if count > 300 else model
        stacking.update(model, rng)
    assert stacking.weight > 0.8
    assert true(stacking.optimum(model)) < 0.7 * true(model.optimum)


def test_nets_keep_to_constraints_pins_and_frozen_knobs():
    ramp = Waveform("ramp", 0, 1, 6, 0.5, pinned=[0], max_slope=0.5)
    knobs = [ramp, Parameter("a", 0, 1, 0.2), Parameter("b", 0, 1, 0.2), Choice("c", ["u", "v"])]
    space, rng = Space(knobs, ["a + b <= 1"]), np.random.default_rng(0)
    optimizer, sources = Optimizer(space, options={"model": "ensemble", "scouting": False}), set()
    for x in rng.uniform(0.3, 0.5, (80, space.dim)):
        values = space.nearest(space.decode(x))
        optimizer.observe(values, np.sum((space.encode(values) - 0.9) ** 2))
    for shot in range(12):
        if shot == 8:
            optimizer.freeze("a", 0.3)
        proposal = optimizer.ask()
        for values in (proposal.values, (optimizer.best() or proposal).values):
            assert not space.violations(values)
            assert shot < 8 or values["a"] == 0.3
        cost = np.sum((space.encode(proposal.values) - 0.9) ** 2) + rng.normal(0, 0.01)
        optimizer.tell(proposal, None if shot % 17 == 5 else cost)
        sources.add(proposal.source)
    assert "ensemble" in sources


def test_nets_go_on_when_the_modelled_shots_become_fewer():
    cube, rng = UnitCube(Space([Waveform("ramp", 0, 1, 3, 0.5)])), np.random.default_rng(0)
    x, rows = rng.random((30, 3)), np.arange(30)
    shots = Shots(x, x.sum(axis=1), np.zeros(30), rows * 1.0, rows, x.sum(axis=1))
    nets = WaveformNets(model := FittedGP(cube, shots), 0)
    nets.learn(model, rng)
    owed, before = nets.owed, nets.levels(x)
    nets.learn(FittedGP(cube, shots[:8]), rng)
    assert 0 <= nets.owed < owed
    assert (nets.levels(x) != before).all()


def test_nets_follow_the_users_default_dtype_and_can_be_sent_to_another_process():
    x = np.linspace(-1, 1, 16)[:, None]
    torch.set_default_dtype(torch.float64)
    try:
        nets = Nets(1, 0, depth=2, width=16)
        nets.train(x, x[:, 0], [np.arange(16)] * 100, rate=0.01)
        assert np.abs(nets.predict(x) - x.T).mean() < 0.15
        assert pickle.dumps(nets)
    finally:
        torch.set_default_dtype(torch.float32)
