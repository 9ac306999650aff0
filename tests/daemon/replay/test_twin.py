"""The twin, on logs whose truth is known."""

import math

import numpy as np
import pytest
from replay import example_header, random_shots, tuned

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.log.reader import open_log
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.replay.trials import as_logged, trials
from shotloop.daemon.replay.twin import Twin
from shotloop.simulators import load_simulator

SQUARE = {"x": {"min": 0.0, "max": 1.0}, "y": {"min": 0.0, "max": 1.0}}


@pytest.fixture
def twin_of(tmp_path):
    def learn(records, header=None, **choices):
        write_log(tmp_path / "log.h5", header or Header("lab", SQUARE, 0.0), records)
        with open_log(tmp_path / "log.h5") as log:
            return Twin(log, **choices)

    return learn


def bowl(x, y):
    return (x - 0.3) ** 2 + 2 * (y - 0.4) ** 2 - 1


def scattered(cost=lambda x, y, n: bowl(x, y), count=150, width=1.0, noise=0.02):
    rng, shots = np.random.default_rng(0), []
    for number in range(count):
        x, y = (width * rng.random(2)).tolist() if number else (0.9 * width, 0.9 * width)
        found = cost(x, y, number) + noise * rng.standard_normal()
        shots.append(
            Shot(number, {"x": x, "y": y}, found, status="ok" if found == found else "bad")
        )
    return shots


def test_it_learns_the_response_and_the_noise(twin_of):
    twin = twin_of(scattered())
    assert twin.judge(np.array([0.6, 0.2]))["cost"] == pytest.approx(bowl(0.6, 0.2), abs=0.02)
    rng = np.random.default_rng(0)
    costs = [twin.fire(np.array([0.5, 0.5]), 0, rng) for _ in range(200)]
    assert np.std([cost for cost in costs if cost is not None]) == pytest.approx(0.02, rel=0.3)
    held_out = twin.described()["held_out"]
    assert held_out["rms"] == pytest.approx(0.02, rel=0.4)
    assert held_out["spread"] > 0.15 and not held_out["poor"]


def test_its_noise_grows_with_the_signal_as_the_logs_does(twin_of):
    shots, rng = scattered(count=400, noise=0), np.random.default_rng(1)
    for shot in shots:
        shot.cost = -math.exp(-4 * (shot.cost + 1)) * (1 + 0.1 * rng.standard_normal())
    described = twin_of(shots).described()
    assert described["best"]["noise"] == pytest.approx(0.1, rel=0.4)
    assert described["start"]["noise"] < 0.025


def test_it_names_the_limits_that_it_does_not_heed(twin_of):
    header = Header("lab", SQUARE, 0.0, limits={"heat": {"max": 1}})
    assert twin_of(scattered(count=30), header).described()["ignored"] == ["heat"]


def test_pure_noise_shows_in_the_held_out_error(twin_of):
    twin = twin_of(scattered(lambda x, y, n: 0.0))
    held_out = twin.described()["held_out"]
    assert held_out["poor"]
    assert twin.share_of_gain(0.0) is None


def test_it_learns_a_drift_and_holds_it_after_the_end(twin_of):
    twin = twin_of(scattered(lambda x, y, n: bowl(x, y) + 0.001 * n), until=150)
    described = twin.described()
    drift = described["best"]["cost"] - described["best_at_first_shot"]["cost"]
    assert drift == pytest.approx(0.15, abs=0.05)
    early, late, later = (
        twin.fire(np.array([0.3, 0.4]), shot, np.random.default_rng(0)) for shot in (0, 149, 900)
    )
    assert early + 0.1 < late == later


def test_it_learns_where_shots_are_bad(twin_of):
    twin = twin_of(scattered(lambda x, y, n: math.nan if y < 0.25 else bowl(x, y)))
    rng = np.random.default_rng(0)
    below, above = (
        [twin.fire(np.array([0.5, y]), 0, rng) for _ in range(100)].count(None) for y in (0.05, 0.8)
    )
    assert below > 70 and above < 15


def test_it_knows_where_it_has_no_data(twin_of):
    twin = twin_of(scattered(width=0.4))
    assert twin.is_far(np.array([[0.2, 0.2], [0.9, 0.9]])).tolist() == [False, True]
    assert trials(twin, "random", [30], runs=2)[0]["far"]
    assert not trials(twin_of(scattered()), "random", [30], runs=2)[0]["far"]


def test_a_cost_well_below_every_logged_one_is_marked_however_sure_the_model_is(twin_of):
    shots = scattered(count=400, noise=0.002)
    ring = [shot for shot in shots if -0.94 < shot.cost < -0.8]
    twin = twin_of(ring)
    assert twin.judge(np.array([0.3, 0.4]))["far"]
    assert not twin.judge(twin.best_logged(len(ring)))["far"]


def test_stuck_and_discarded_shots_teach_nothing(twin_of):
    shots = scattered()
    for shot in shots[100:]:
        shot.cost = -0.5
    discarded = Event(0.0, "discarded", "", {"first": 10, "last": 19})
    described = twin_of([*shots, discarded]).described()
    assert described["left_out"] == [{"kind": "stuck", "first": 100, "last": 149}]
    assert described["shots"] == 90
    assert twin_of(shots, until=119).described()["shots"] == 120


def test_the_shots_after_a_collapse_teach_nothing(twin_of):
    header = example_header("fibre")
    shots, rng = tuned(header, "auto", 100, seed=0)[0], np.random.default_rng(0)
    shots += [
        Shot(100 + n, shot.values, 5e-6 * rng.standard_normal())
        for n, shot in enumerate(shots[20:] * 2)
    ]
    (span,) = twin_of(shots, header).left_out
    assert (span["kind"], span["last"]) == ("collapse", 259)
    assert 90 <= span["first"] <= 100, "poor shots just before it cannot be told from it"


def test_a_log_is_thin_for_its_number_of_parameters(twin_of):
    header = example_header("qubit")
    assert twin_of(random_shots(header, 30), header).described()["thin"]
    assert not twin_of(scattered(count=30)).described()["thin"]


def test_a_flat_log_is_refused(twin_of):
    with pytest.raises(InputError, match="teaches nothing"):
        twin_of(scattered(lambda x, y, n: 1.0, noise=0), until=150)


def test_choices_integers_and_constraints_carry_over(twin_of):
    parameters = {"mode": {"choices": ["a", "b"]}, "n": {"min": 0, "max": 9, "integer": True}}
    header = Header("lab", SQUARE | parameters, 0.0, ["x + y <= 1.5"])
    shots = scattered(count=60, width=0.7)
    for shot in shots:
        shot.values |= {"mode": "ab"[shot.number % 2], "n": shot.number % 7}
        shot.cost -= shot.number % 2
    twin = twin_of(shots, header)
    assert twin.space.start == shots[0].values
    assert twin.space.violations(shots[0].values | {"x": 1.0, "y": 1.0})
    assert trials(twin, "de", [40], runs=1)[0]["cost"] < -1.5


def test_its_answers_are_the_simulators(twin_of):
    header, budgets = example_header("fibre"), (10, 50)
    twin, simulator = (
        twin_of(tuned(header, "auto", 100, seed=9)[0], header),
        load_simulator("fibre"),
    )
    answers = {}
    for strategy in ("auto", "random"):
        kept = tuned(header, strategy, 50, 0, budgets)[1]
        answers[strategy] = trials(twin, strategy, budgets, runs=1)[-1]["share"]
        real = twin.share_of_gain(simulator.true_cost(kept[50], 100))
        assert answers[strategy] == pytest.approx(real, abs=0.1 if strategy == "auto" else 0.3)
    assert answers["auto"] > 0.9 and answers["auto"] > answers["random"]
    assert [row["share"] for row in as_logged(twin, (1, 100, 101))] == pytest.approx(
        [0, 1], abs=1e-9
    )
