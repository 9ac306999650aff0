"""Replay in this process, of logs that are made to order."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from replay import example_header, fired, random_shots

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Attempt, Header, Shot
from shotloop.daemon.log.reader import open_log
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.replay.against_simulator import replay
from shotloop.daemon.replay.choosing import choose
from shotloop.daemon.replay.residuals import Tolerance
from shotloop.simulators import SIMULATORS, load_simulator


@pytest.fixture
def replayed(tmp_path):
    def run(header, records, simulator=None, seed=None, options=None, **choices):
        write_log(tmp_path / "log.h5", header, records)
        with open_log(tmp_path / "log.h5") as log:
            result = replay(log, choose(log, simulator, seed, options), **choices)
        json.dumps(result, allow_nan=False)
        return result

    return run


@pytest.fixture
def own(tmp_path):
    def write(source):
        (tmp_path / "own.py").write_text(source)
        return f"{tmp_path / 'own.py'}:model"

    return write


def real_header(**keys):
    return Header("lab", {"x": {"min": 0.0, "max": 10.0}}, 0.0, **keys)


def line(count=8, **readings):
    """Shots whose cost is 2x, with readings that are functions of x."""
    return [
        Shot(n, {"x": 1.0 * n}, 2.0 * n, readings={k: f(1.0 * n) for k, f in readings.items()})
        for n in range(1, count + 1)
    ]


@pytest.mark.parametrize("name", SIMULATORS)
def test_another_seed_is_caught_at_the_first_shot(replayed, name):
    header = example_header(name, options={"noise": 1.0})
    shots = random_shots(header, 8)
    assert replayed(header, shots)["matched"]
    result = replayed(header, shots, seed=1, search=20)
    assert not result["matched"]
    assert result["first_disagreement"]["shot"] == 1


def test_the_last_bit_of_one_reading_is_caught(replayed):
    header = example_header("fibre")
    shots = random_shots(header, 30)
    true = shots[17].readings["power"]
    shots[17].readings["power"] = math.nextafter(true, 1)
    result = replayed(header, shots)
    assert result["disagreeing"] == 1
    first = result["first_disagreement"]
    assert (first["shot"], first["row"], first["values"]) == (18, 17, shots[17].values)
    assert [(d["name"], d["replayed"]) for d in first["differences"]] == [("power", true)]
    assert replayed(header, shots, tolerance=Tolerance(relative=1e-12))["matched"]


def test_a_cost_is_compared_apart_from_a_reading_of_that_name(replayed):
    header = example_header("quadratic")
    shots = random_shots(header, 10)
    shots[8].cost += 1
    residuals = replayed(header, shots)["residuals"]
    assert {name: found["disagreeing"] for name, found in residuals.items()} == {
        "readings/cost": 0,
        "cost": 1,
    }


def test_a_trace_names_its_worst_sample(replayed):
    header = example_header("mot")
    shots = random_shots(header, 8)
    shots[7].readings["probe"][[100, 321]] += [0.1, 0.5]
    result = replayed(header, shots)
    assert result["first_disagreement"]["differences"][0]["sample"] == 321
    probe = result["residuals"]["probe"]
    assert probe["largest"] == pytest.approx(0.5)
    assert probe["mean"] == pytest.approx(-0.6 / 8000)
    assert probe["rms"] == pytest.approx(math.sqrt(0.26 / 8000))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from(["qubit", "gold", "fibre"]),
    head_start=st.integers(0, 15),
    faults=st.lists(st.lists(st.booleans(), max_size=3), min_size=6, max_size=12),
)
def test_any_pattern_of_lost_shots_is_followed(replayed, name, head_start, faults):
    # With few repetitions the qubit's counts often agree at the wrong index; gold's always do.
    header = example_header(name, options={"noise": 20.0} if name == "qubit" else {})
    simulator, records = load_simulator(**header.simulation), []
    simulator.index = head_start
    for attempts in faults:
        for did_fire in attempts:
            simulator.index += did_fire
            records.append(Attempt(len(records), simulator.start, 0.0, 0.0, "read", "no reply"))
        records.append(fired(simulator, len(records), simulator.start))
    result = replayed(header, records, search=15)
    assert (result["matched"], result["shots"]) == (True, len(faults))


def test_a_shot_that_nothing_explains_is_not_skipped(replayed):
    header = example_header("fibre")
    shots = random_shots(header, 20)
    assert replayed(header, shots[:10] + shots[11:])["first_disagreement"]["shot"] == 12


def test_a_failed_shot_is_kept_and_not_compared(replayed):
    header = example_header("fibre")
    records = random_shots(header, 10)
    records[4] = Shot(5, records[4].values, status="failed", note="no reply")
    records.append(Attempt(5, records[4].values, 0.0, 0.0, "read", "no reply"))
    result = replayed(header, records)
    assert (result["matched"], result["shots"], result["lost"]) == (True, 9, 1)
    with open_log(result["out"]) as new:
        assert new.rows()[4].status == "failed"


def test_a_trace_that_overloaded_the_scope_is_left_out(replayed):
    header = example_header("mot")
    shots = random_shots(header, 8)
    shots[6].readings |= {"probe": np.full(1000, 1.516), "probe.clipped": 1.0}
    result = replayed(header, shots)
    assert (result["matched"], result["shots"], result["lost"]) == (True, 7, 1)


def test_the_new_log_holds_the_new_simulator_and_replays_in_its_turn(replayed):
    header = example_header("evaporation")
    result = replayed(header, random_shots(header, 12, scale=0.3), seed=5, search=0)
    with open_log(result["out"]) as new:
        simulator = load_simulator("evaporation", 5)
        costs = [simulator.cost(simulator(values)) for values in new.settings()]
        assert None in costs and any(costs)
        np.testing.assert_array_equal(new.cost, np.array(costs, float))
        assert new.header.origin == result["log"]
        assert replay(new, choose(new))["matched"]


def test_another_cost_function_is_not_replaced_by_the_simulators(replayed):
    header = example_header("mot")
    shots = [replace(shot, cost=shot.cost + 7) for shot in random_shots(header, 3)]
    same = replayed(header, shots)
    assert (same["matched"], same["not_compared"]) == (True, ["cost"])
    with open_log(same["out"]) as new:
        assert new.cost.tolist() == [shot.cost for shot in shots]
    with open_log(replayed(header, shots, seed=1)["out"]) as new:
        assert set(new.shots["status"]) == {"failed"}
    named = replayed(header, shots, cost=lambda readings: load_simulator("mot").cost(readings))
    assert named["residuals"]["cost"]["mean"] == pytest.approx(-7)


def test_a_real_log_gets_residuals_and_no_search_for_a_flattering_index(replayed, own):
    model = own("def model(values): return 2 * values['x'] + (0.3 if values['x'] > 6 else 0)")
    result = replayed(real_header(), line(), model)
    assert result["first_disagreement"]["shot"] == 7
    assert result["residuals"]["cost"]["mean"] == pytest.approx(0.6 / 8)
    assert result["residuals"]["cost"]["rms"] == pytest.approx(0.15)
    assert replayed(real_header(), line(), model, tolerance=Tolerance(absolute=0.31))["matched"]

    header = example_header("fibre")
    later = random_shots(header, 12)[3:]
    assert replayed(header, later)["head_start"] == 3
    assert not replayed(replace(header, simulation=None), later, "fibre")["matched"]


@pytest.mark.parametrize(
    "body", ["return None", "raise BadShot()", "return {'bad': True}", "return float('nan')"]
)
def test_a_bad_shot_agrees_only_with_a_bad_shot(replayed, own, body):
    model = own(
        "from shotloop.daemon.core.errors import BadShot\n"
        f"def model(values):\n    if values['x'] == 1: {body}\n    return 2 * values['x'], 0.1"
    )
    shots = line()
    assert replayed(real_header(), shots, model)["first_disagreement"]["shot"] == 1
    shots[0] = replace(shots[0], cost=math.nan, status="bad")
    assert replayed(real_header(), shots, model)["matched"]


def test_text_and_traces_of_uneven_length(replayed, own):
    shots = line(word=lambda x: f"mode {x:g}", trace=lambda x: np.arange(x))
    source = "def model(v): return dict(cost=2 * v['x'], word=f\"mode {v['x']:g}\", trace=%s)"
    assert replayed(real_header(), shots, own(source % "list(range(int(v['x'])))"))["matched"]
    for trace in ("list(range(int(v['x']) + 1))", "3.0"):
        result = replayed(real_header(), shots, own(source % trace))
        assert result["residuals"]["trace"]["disagreeing"] == 8
        assert result["residuals"]["word"]["disagreeing"] == 0


def test_a_simulator_that_lost_a_reading_does_not_pass(replayed, own):
    header = real_header(
        experiment='[shot.read]\nwidth = "camera.width"', simulation={"name": "own.py:model"}
    )
    shots, model = line(width=math.sqrt), own("def model(values): return 2 * values['x']")
    with pytest.raises(InputError, match="does not give the log's reading 'width'"):
        replayed(header, shots, model)
    assert replayed(header, shots, model, ignore=["width"])["matched"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def model(values): return values['y']", "at shot 1 the simulator raised KeyError: 'y'"),
        ("def model(values): raise SystemExit(0)", "at shot 1 the simulator raised SystemExit"),
        ("def model(values): return {'volts': 1}", "gives volts and no cost"),
        ("def model(values): return 'high'", "should be a number"),
        ("def other(values): return 1", "defines nothing called 'model'"),
    ],
)
def test_a_faulty_simulator_is_named(replayed, own, source, message):
    with pytest.raises(InputError, match=message):
        replayed(real_header(), line(), own(source))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"units": "mV"}, "is in V, not mV"), ({"duration": 0.04}, "even knots over 0.02 s")],
)
def test_a_parameter_with_another_meaning_is_refused(replayed, change, message):
    header = example_header("mot")
    shots = random_shots(header, 1)
    header.parameters["field"] |= change
    with pytest.raises(InputError, match=message):
        replayed(header, shots)
