"""What `auto` finds out by itself."""

import numpy as np
import pytest

from shotloop.optimizer import Optimizer, Parameter, Space, Surrogate, Waveform
from shotloop.simulators import load_simulator

TOP = np.array([0.65, 0.4, 0.6])


def cube(dim, start=0.5):
    return Space([Parameter(f"x{i}", 0, 1, start) for i in range(dim)])


def peak(x, top=TOP):
    return -np.exp(-12 * np.sum((x - top) ** 2, axis=-1))


def tune(space, measure, shots, model="gp"):
    """The optimiser after a run of measure(x, shot), its best point, and its proposals."""
    optimizer, proposals = Optimizer(space, options={"model": model}), []
    for shot in range(shots):
        proposals.append(optimizer.ask())
        optimizer.tell(proposals[-1], measure(space.encode(proposals[-1].values), shot))
    return optimizer, space.encode(optimizer.best().values), proposals


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_best_is_an_estimate_and_not_the_luckiest_shot(rng):
    costs = []

    def measure(x, shot):
        costs.append(peak(x) + 0.1 * rng.standard_normal())
        return costs[-1]

    optimizer, x, _ = tune(cube(3), measure, 50)
    best = optimizer.best()
    assert peak(x) < -0.9
    assert abs(best.cost - peak(x)) < 3 * best.uncertainty < 0.3
    assert best.cost > min(costs)


@pytest.mark.parametrize("glitch", [0.7, 1e9, -1e6])
def test_wild_shots_do_not_mislead_it(rng, glitch):
    def measure(x, shot):
        return peak(x) + 0.01 * rng.standard_normal() + glitch * (shot in (14, 27))

    optimizer, x, _ = tune(cube(3), measure, 40)
    assert peak(x) < -0.97
    assert optimizer.best().cost == pytest.approx(-1, abs=0.07)


def test_a_stated_uncertainty_discounts_a_shot(rng):
    space, optimizer = cube(3), Optimizer(cube(3))
    for x in rng.normal(TOP, 0.15, (30, 3)).clip(0, 1):
        optimizer.observe(space.decode(x), peak(x), 0.01)
    optimizer.observe(space.decode(np.full(3, 0.1)), -1.5, 5.0)
    assert peak(space.encode(optimizer.best().values)) < -0.95


def test_it_follows_a_drifting_peak(rng):
    def top(shot):
        return TOP - 0.004 * shot * np.array([1, 0, 0.5])

    _, x, _ = tune(cube(3), lambda x, shot: peak(x, top(shot)) + rng.normal(0, 0.01), 70)
    assert peak(x, top(70)) < -0.93 < peak(top(35), top(70))


def test_it_keeps_away_from_a_cliff_but_not_from_random_losses(rng):
    def measure(x, shot):
        return None if x[0] > 0.68 or rng.random() < 0.15 else peak(x) + rng.normal(0, 0.01)

    _, x, proposals = tune(cube(3), measure, 50)
    assert x[0] <= 0.68
    assert peak(x) < -0.93
    assert sum(proposal.values["x0"] > 0.68 for proposal in proposals) <= 12


@pytest.mark.parametrize("floor", [0.0, None])
def test_it_escapes_a_floor_of_nothing_or_of_bad_shots(rng, floor):
    def measure(x, shot):
        cost = peak(x, np.array([0.75, 0.7]))
        return cost + rng.normal(0, 0.01) if cost < -0.2 else floor

    _, x, _ = tune(cube(2, start=0.05), measure, 45)
    assert x == pytest.approx([0.75, 0.7], abs=0.06)


def two_wells(x, shot=None, other_depth=2):
    return peak(1.5 * x, 0.3) + other_depth * peak(1.5 * x, 1.1)


@pytest.mark.parametrize("dim", [1, 3])
def test_it_leaves_a_finished_well_for_a_deeper_one(dim):
    _, x, proposals = tune(cube(dim, start=0.1), two_wells, 25 + 15 * dim)
    assert x == pytest.approx(np.full(dim, 1.1 / 1.5), abs=0.03)
    assert "scout" in {proposal.source for proposal in proposals}


@pytest.mark.parametrize("repeats", [0, 1])
def test_scouting_a_shallower_well_leaves_the_best_setting_alone(rng, repeats):
    space = cube(3, start=0.1)
    optimizer, sources = Optimizer(space, options={"model": "gp"}), []
    for _ in range(70):
        sources.append((proposal := optimizer.ask()).source)
        cost = two_wells(space.encode(proposal.values), other_depth=0.6)
        optimizer.tell(proposal, cost + rng.normal(0, 0.01))
        for _ in range(repeats):
            optimizer.observe(proposal.values, cost + rng.normal(0, 0.01))
        if "scout" in sources:
            assert two_wells(space.encode(optimizer.best().values), other_depth=0.6) < -0.96
    assert sources.count("scout") > 10
    assert ["scout"] * 4 not in [sources[i : i + 4] for i in range(70)]


@pytest.mark.parametrize("glitch", [-2.0, -100.0])
@pytest.mark.parametrize("scout", [2, 9])
def test_a_lucky_glitch_on_a_scout_does_not_move_the_run(rng, glitch, scout):
    space, sources = cube(3), []
    optimizer = Optimizer(space, options={"model": "gp"})
    while sources.count("scout") < scout + 20:
        sources.append((proposal := optimizer.ask()).source)
        hit = proposal.source == "scout" and sources.count("scout") == scout
        optimizer.tell(proposal, glitch * hit + peak(space.encode(proposal.values)))
        if "scout" in sources:
            assert peak(space.encode(optimizer.best().values)) < -0.9
        assert len(sources) < 150


@pytest.mark.parametrize("max_step", [None, 0.15])
def test_scouts_keep_every_limit(max_step):
    knobs = [Parameter(name, 0, 1, 0.1, max_step=max_step) for name in "ab"]
    space = Space([*knobs, Parameter("n", 0, 4, 0, integer=True)], ["a + b <= 1.3"])
    optimizer, proposals = Optimizer(space, options={"model": "gp", "scouting": True}), []
    for shot in range(70):
        proposals.append(optimizer.ask())
        if shot == 45:
            optimizer.freeze("n", 2)
        if shot:
            x = space.encode(proposals[-2].values)
            optimizer.tell(proposals[-2], two_wells(x[:2]) + 0.1 * (x[2] - 0.5) ** 2)
    points = np.array([space.encode(proposal.values) for proposal in proposals])
    assert "scout" in {proposal.source for proposal in proposals}
    assert not any(space.violations(proposal.values) for proposal in proposals)
    assert np.abs(np.diff(points[:, :2], axis=0)).max() <= (max_step or 1) + 1e-9
    assert (points[46:, 2] == 0.5).all()


@pytest.mark.parametrize("seed", [2, 3])
def test_with_many_knobs_the_best_setting_does_not_fall_back(seed):
    mot = load_simulator("mot", seed)
    space = Space(Waveform(k.name, k.min, k.max, k.knots, k.start) for k in mot.parameters)
    optimizer, depths = Optimizer(space, seed=seed, options={"model": "gp"}), []
    for _ in range(50):
        proposal = optimizer.ask()
        optimizer.tell(proposal, mot.cost(mot(proposal.values)))
        depths.append(-mot.true_cost(optimizer.best().values))
    assert np.mean(depths < 0.88 * np.maximum.accumulate(depths)) < 0.1
    assert depths[-1] > 1.5 * depths[0]


def test_knowing_that_knots_form_a_waveform_saves_shots():
    ramp = np.linspace(0.3, 0.8, 20)

    def error(x, shot=0):
        return np.mean((x - ramp) ** 2)

    as_waveform = tune(Space([Waveform("w", 0, 1, 20, 0.5)]), error, 18)[1]
    assert error(as_waveform) < 0.5 * error(tune(cube(20), error, 18)[1])


def test_pending_proposals_differ(rng):
    optimizer, _, _ = tune(cube(3), lambda x, shot: peak(x) + rng.normal(0, 0.02), 10)
    points = np.array([optimizer.space.encode(optimizer.ask().values) for _ in range(4)])
    assert np.sort(np.linalg.norm(points[:, None] - points, axis=2))[:, 1].min() > 0.01


def test_the_ensemble_can_steer_a_run(rng):
    _, x, proposals = tune(cube(3), lambda x, shot: peak(x) + rng.normal(0, 0.1), 100, "ensemble")
    assert "ensemble" in {proposal.source for proposal in proposals}
    assert peak(x) < -0.9


def test_a_surrogate_recovers_the_landscape_its_noise_and_its_cliff(rng):
    space, x = cube(3), rng.normal(0.55, 0.15, (200, 3)).clip(0, 1)
    costs = np.where(x[:, 0] > 0.75, np.nan, 1e6 * (peak(x) + rng.normal(0, 0.02, 200)))
    surrogate = Surrogate(space, [space.decode(point) for point in x], costs)
    rows, mean, deviation = surrogate.held_out()
    assert np.mean(np.abs(mean - 1e6 * peak(x[rows])) < 3 * deviation) > 0.8
    assert surrogate.predict(x[rows], shot=rows)[0] == pytest.approx(1e6 * peak(x[rows]), abs=5e4)
    assert surrogate.noise == pytest.approx(2e4, rel=0.35)
    safe, lost = surrogate.bad_probability(np.array([[0.5, 0.5, 0.5], [0.85, 0.5, 0.5]]))
    assert safe < 0.1 < 0.6 < lost
    assert space.encode(surrogate.best().values) == pytest.approx(TOP, abs=0.03)


def test_with_many_shots_the_best_setting_may_lie_far_from_them_all(rng):
    space, x = cube(30), rng.normal(0.5, 0.1, (400, 30)).clip(0, 1)
    costs = ((x - 0.55) ** 2).sum(axis=1)
    best = Surrogate(space, [space.decode(point) for point in x], costs).best()
    assert ((space.encode(best.values) - 0.55) ** 2).sum() < 0.2 * costs.min()


def test_a_surrogate_needs_a_few_good_shots():
    with pytest.raises(ValueError, match="needs 5 good shots, and there are 1"):
        Surrogate(cube(1), [{"x0": 0.5}] * 6, [1.0, *[np.nan] * 5])
