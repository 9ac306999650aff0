"""Each example file, driven through its drivers against its bench, as the daemon would."""

from pathlib import Path

import numpy as np
import pytest

from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.bring_up import BringUp
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.readings import arm_for_readings, read_into
from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.objective.user_functions import load_function
from shotloop.daemon.simulation.example_files import DEMOS, Example
from shotloop.simulators import SIMULATORS, Bench, load_simulator

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("name", SIMULATORS)
def test_the_file_has_the_simulator_s_knobs_and_only_addresses_set_aside_for_documents(name):
    experiment = load_experiment(EXAMPLES / f"{name}.toml")
    assert all(
        "::192.0.2." in spec.address or "::SERIAL::" in spec.address
        for spec in experiment.instruments.values()
    )
    for knob in load_simulator(name).parameters:
        spec = experiment.parameters[knob.name]
        assert (spec.min, spec.max, spec.duration) == (knob.min, knob.max, knob.duration)
        assert spec.start in (None, knob.start)


@pytest.mark.parametrize(
    ("name", "options"), [*((name, {}) for name in SIMULATORS), ("quadratic", {"dimension": 3})]
)
def test_the_instruments_deliver_exactly_what_the_plain_function_does(tmp_path, name, options):
    example, twin = Example(name, 4, options), load_simulator(name, 4, options)
    random = np.random.default_rng(0)
    with Bench(example.simulator) as bench:
        example.write(tmp_path / "experiment.toml", bench.addresses)
        experiment = load_experiment(tmp_path / "experiment.toml")
        rig = InstrumentSet(experiment)
        knobs = Actuators(rig)
        bring_up = BringUp(knobs)
        bring_up.prepare(experiment.space.start, lambda seconds: None)
        for index in range(15):
            values = {}
            for knob in twin.parameters:
                step = random.normal(0, 0.04 * (knob.max - knob.min) * bool(index), knob.knots)
                values[knob.name] = np.clip(np.add(knob.start, step), knob.min, knob.max).tolist()
            knobs.move(values, lambda seconds: None)
            arm_for_readings(rig)
            for trigger in experiment.shot.triggers:
                rig.do(trigger)
            read_into(rig, readings := {})
            bring_up.verify()
            rig.synchronise(rig.drivers)
            for reading, expected in twin(values).items():
                assert np.array_equal(readings[reading], expected)
            if function := experiment.objective.function:
                assert load_function(function, tmp_path)(readings) == twin.cost(readings)
        rig.close()
    assert [event.value["index"] for event in bench.record("shot")] == list(range(15))


@pytest.mark.parametrize("name", DEMOS)
def test_a_demo_s_file_is_whole_and_takes_the_user_s_options(tmp_path, name):
    Example(name, 0, {"noise": 2}).write(tmp_path / "demo.toml", {})
    experiment = load_experiment(tmp_path / "demo.toml")
    assert experiment.name == name and (experiment.limits or experiment.stages)
    assert load_simulator(**experiment.simulation.model_dump()).noise == 2
