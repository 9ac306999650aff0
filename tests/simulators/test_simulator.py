"""What all simulators promise, and loading them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shotloop.simulators import SIMULATORS, load_simulator


def same(first, second):
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("name", SIMULATORS)
def test_readings_depend_only_on_seed_values_and_index(name):
    first, second, other = (load_simulator(name, seed, {"noise": 1}) for seed in (1, 1, 2))
    shots = [first(first.start) for _ in range(3)]
    assert same(shots[2], second.readings(first.start, 2))
    assert not same(shots[2], shots[1])
    assert not same(shots[2], other.readings(first.start, 2))


@pytest.mark.parametrize("name", SIMULATORS)
def test_noise_and_drift_can_be_turned_off(name):
    still = load_simulator(name, options={"noise": 0, "drift": 0})
    drifting = load_simulator(name, options={"noise": 0, "drift": 1})
    assert same(still.readings(still.start, 0), still.readings(still.start, 500))
    assert drifting.true_cost(still.start, 500) != drifting.true_cost(still.start, 0)


@pytest.mark.parametrize("name", SIMULATORS)
@settings(max_examples=15)
@given(data=st.data())
def test_any_setting_within_bounds_gives_finite_readings(name, data):
    simulator, values = load_simulator(name), {}
    for knob in simulator.parameters:
        one = st.sampled_from([knob.min, knob.max]) | st.floats(knob.min, knob.max)
        many = st.lists(one, min_size=knob.knots or 1, max_size=knob.knots)
        values[knob.name] = data.draw(many if knob.knots else one)
    readings = simulator(values)
    assert all(np.isfinite(reading).all() for reading in readings.values())
    assert np.isfinite(simulator.cost(readings) or 0)


def test_other_parameters_are_refused_by_name():
    with pytest.raises(ValueError, match="parameters are position, but it was given x"):
        load_simulator("gold")({"x": 1})
    mot = load_simulator("mot")
    with pytest.raises(ValueError, match="field is a waveform of 21 knots, not a waveform of 2"):
        mot(mot.start | {"field": [0, 1]})


def test_a_user_s_function(tmp_path):
    (tmp_path / "model.py").write_text("def bowl(values, depth): return values['x'] ** 2 - depth")
    simulator = load_simulator("model.py:bowl", options={"depth": 1}, folder=tmp_path)
    assert simulator({"x": 3}) == {"cost": 8}


def test_a_user_s_file_can_import_one_beside_it(tmp_path):
    (tmp_path / "lab_constants.py").write_text("DEPTH = 7")
    (tmp_path / "model.py").write_text("from lab_constants import DEPTH\ndef flat(_): return DEPTH")
    assert load_simulator("model.py:flat", folder=tmp_path)({"x": 3}) == {"cost": 7}


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fiber", {}, "did you mean 'fibre'"),
        ("fibre", {"nois": 1}, "no option 'nois'; there are noise, drift"),
        ("fibre", {"noise": "a"}, "must each be a number"),
        ("quadratic", {"dimension": 10**6}, "use 1 to 1000"),
        ("missing.py:Model", {}, "does not exist"),
    ],
)
def test_mistakes(name, options, message):
    with pytest.raises(ValueError, match=message):
        load_simulator(name, options=options)
