"""`shotloop replay` as a lab uses it, on logs that the daemon wrote."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import tomlkit
from lab import SHOTLOOP, free_bus
from replay import example_header, random_shots

from shotloop.daemon.log.reader import open_log
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.simulation.example_files import Example
from shotloop.simulators import SIMULATORS, Bench

OWN_SIMULATOR = """
from shotloop.simulators import Knob, Simulator

class Cavity(Simulator):
    parameters = (Knob("length", 0, 1, 0.2),)

    def measure(self, values, index, random):
        print("chatter")
        miss = values["length"] - 0.6
        return {"cost": miss**2 + 0.01 * random.standard_normal(), "fringe": [miss, 2 * miss]}
"""


@pytest.fixture
def log(tmp_path):
    header = example_header("fibre")
    write_log(tmp_path / "fibre.h5", header, random_shots(header, 40))
    return tmp_path / "fibre.h5"


def run_on_bench(name, folder, *, faults=None, head_start=0, edit=None, shots=25):
    example = Example(name, 3, {})
    simulator, measure = example.simulator, example.simulator.measure
    simulator.index = head_start

    def sabotaging(values, index, random):
        if faults and index in faults:
            bench.inject(*faults[index])
        return measure(values, index, random)

    simulator.measure = sabotaging
    with Bench(simulator) as bench:
        path = folder / "experiment.toml"
        example.write(path, bench.addresses, daemon={"data": ".", "bus": free_bus()})
        document = tomlkit.parse(path.read_text()).unwrap()
        document["optimizer"] = {"strategy": "de", "seed": 0, "options": {"trust_region": 0.05}}
        document["shot"] |= {"settle": 0.0, "retries": 20}
        document["health"] = {"watch": False}
        for keys in document["parameters"].values():
            keys.pop("max_slew", None)
        for keys in document["instruments"].values():
            keys["timeout"] = 0.5
        if edit:
            edit(document)
        path.write_text(tomlkit.dumps(document))
        subprocess.run([SHOTLOOP, "run", path, "--shots", str(shots)], capture_output=True)
    (made,) = folder.glob("*.h5")
    return made


# The instrument and the command of each simulator's reading. Losing its reply loses a fired shot.
READ_BY = {
    "fibre": ("meter", "MEAS"),
    "mot": ("scope", "WAV:DATA"),
    "evaporation": ("camera", "READ"),
    "qubit": ("counter", "READ"),
    "beamline": ("rig", "READ"),
    "quadratic": ("rig", "READ"),
    "gold": ("rig", "READ"),
}


@pytest.mark.parametrize("name", SIMULATORS)
def test_a_run_with_faults_reproduces_exactly(shotloop, tmp_path, name):
    instrument, command = READ_BY[name]
    faults = {9: "garbled", 14: "drop", 15: "garbled", 20: "drop", 24: "drop"}
    faults = {index: (instrument, fault, command) for index, fault in faults.items()}
    made = run_on_bench(name, tmp_path, faults=faults, head_start=7)
    before = made.read_bytes()
    status, result = shotloop("replay", made, "--json")
    assert (status, result["matched"], result["shots"]) == (0, True, 25)
    assert made.read_bytes() == before
    with open_log(made) as old, open_log(result["out"]) as new:
        assert len(old.attempts) >= 5
        np.testing.assert_equal(dict(new.readings), dict(old.readings))
        np.testing.assert_equal(dict(new.parameters), dict(old.parameters))
        np.testing.assert_equal(new.cost, old.cost)
    assert shotloop("replay", made, "--option", "noise=1.5", "--search", 10)[0] == 1

    if (function := tmp_path / f"{name}_cost.py").exists():
        status, result = shotloop("replay", made, "--cost", f"{function.name}:cost", "--json")
        assert (status, result["residuals"]["cost"]["shots"]) == (0, 25)


def test_a_renamed_and_reduced_trace_reproduces(shotloop, tmp_path):
    def reduce(document):
        shadow = {"read": "scope.ch1.trace", "reduce": "integral", "window": [-2e-4, 0.0]}
        peak = {"read": "scope.ch1.trace", "reduce": "peak"}
        document["shot"]["read"] = {"shadow": shadow, "peak": peak, "scale": "scope.ch1.scale"}
        document["objective"] = {"minimize": "shadow"}

    status, result = shotloop("replay", run_on_bench("mot", tmp_path, edit=reduce), "--json")
    assert (status, set(result["residuals"])) == (0, {"shadow", "peak", "cost"})
    assert result["not_compared"] == ["scale"]


def test_a_labs_own_simulator_as_a_regression_test(shotloop, tmp_path):
    (model := tmp_path / "model.py").write_text(OWN_SIMULATOR)
    made = run_on_bench(f"{model}:Cavity", tmp_path)
    status, result = shotloop("replay", made, "--simulator", "model.py:Cavity", "--json")
    assert (status, set(result["residuals"])) == (0, {"readings/cost", "fringe", "cost"})

    model.write_text(OWN_SIMULATOR.replace("0.6", "0.6001"))
    status, text = shotloop("replay", made, "--simulator", "model.py:Cavity")
    assert status == 1
    assert "MISMATCH: 25 of 25 shots" in text and "The first is shot 0:" in text


def test_nothing_that_a_log_names_is_loaded(shotloop, tmp_path):
    mark = tmp_path / "loaded"
    (code := tmp_path / "code.py").write_text(f"open({str(mark)!r}, 'w')")
    header = example_header("mot")
    shots = random_shots(header, 3)
    text = header.experiment.replace("keysight-33500", f"{code}:Driver")
    header = replace(
        header,
        experiment=text.replace("mot_cost.py", str(code)),
        objective={"function": f"{code}:cost"},
    )
    write_log(tmp_path / "a.h5", header, shots)
    write_log(tmp_path / "b.h5", replace(header, simulation={"name": f"{code}:Model"}), shots)
    assert shotloop("replay", "a.h5")[0] == 0
    assert shotloop("replay", "b.h5", "--simulator", "mot")[0] == 0
    status, text = shotloop("replay", "b.h5")
    assert status == 2 and "never runs code that a log names" in text
    assert not mark.exists()


def test_no_instrument_hears_from_a_replay(shotloop, tmp_path):
    example, header = Example("fibre", 0, {}), example_header("fibre")
    with Bench(example.simulator) as bench:
        example.write(tmp_path / "live.toml", bench.addresses)
        header.experiment = (tmp_path / "live.toml").read_text()
        write_log(tmp_path / "log.h5", header, random_shots(header, 5))
        assert shotloop("replay", "log.h5")[0] == 0
        assert bench.record() == []


def test_only_an_earlier_replay_is_overwritten(shotloop, log):
    os.link(log, "link.h5")
    Path("other.h5").write_bytes(before := log.read_bytes())
    Path("notes.txt").write_text("precious")
    for out in (log, "link.h5", "other.h5", "notes.txt", ".", "notes.txt/new.h5"):
        status, text = shotloop("replay", log, "--out", out)
        assert status == 2 and "give another --out" in text
    assert log.read_bytes() == Path("other.h5").read_bytes() == before
    assert Path("notes.txt").read_text() == "precious"
    assert [shotloop("replay", log)[0] for _ in range(2)] == [0, 0]


def test_a_twin_needs_no_simulator_and_writes_nothing(shotloop, log):
    rewritten(60, simulation=None)(log)
    status, text = shotloop("replay", log, "--twin")
    assert status == 0 and "held-out error" in text

    arguments = ("replay", log, "--strategy", "random", "--shots", 20, "--shots", 80, "--runs", 2)
    status, result = shotloop(*arguments, "--json")
    assert [(trial["strategy"], trial["shots"]) for trial in result["trials"]] == [
        ("logged", 20),
        ("random", 20),
        ("random", 80),
    ]
    assert shotloop(*arguments, "--json") == (0, result)
    # The log stayed near its start, and random search goes everywhere.
    assert "FAR: this rests on settings far from any data" in shotloop(*arguments)[1]
    assert list(log.parent.iterdir()) == [log]


def truncate(path):
    path.write_bytes(path.read_bytes()[:-5000])


def make_foreign(path):
    with h5py.File(path, "w") as file:
        file["images"] = np.zeros(3)


def make_newer(path):
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99


def rewritten(shots=3, **changes):
    def rewrite(path):
        header = example_header("fibre")
        write_log(path, replace(header, **changes), random_shots(header, shots))

    return rewrite


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "there is no log at"),
        (truncate, "truncated"),
        (lambda path: path.write_text("a,b\n1,2\n"), "not an HDF5 file"),
        (make_foreign, "not a shotloop log"),
        (make_newer, "format version 99"),
        (rewritten(0), "has no shots"),
        (rewritten(simulation=None), "name one with --simulator"),
        (rewritten(simulation={"name": 4}), "names no valid simulator"),
        (rewritten(simulation={"name": "fibre", "options": {"fog": 1}}), "has no option 'fog'"),
    ],
)
def test_a_bad_log_is_named(shotloop, log, spoil, message):
    spoil(log)
    status, text = shotloop("replay", log)
    assert status == 2 and message in text
    assert not (log.parent / "replays").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--simulator", "gold"], "parameters are position, but it was given mirror1_x"),
        (["--simulator", "fiber"], "did you mean 'fibre'"),
        (["--option", "noise"], "should be NAME=VALUE"),
        (["--ignore", "Power"], "did you mean 'power'"),
        (["--ignore", "power", "--ignore", "monitor", "--ignore", "cost"], "that can be compared"),
        (["--twin", "--simulator", "fibre"], "--simulator is for a simulator and --twin for"),
        (["--strategy", "nelder"], "there is no strategy 'nelder'"),
        (["--strategy", "de", "--option", "depth=2"], "has no option 'depth'"),
        (["--until", 10], "a twin needs 20 good shots"),
        (["--cost", "cost"], "FILE.py:NAME"),
        (["--cost", "absent.py:cost"], "absent.py cannot be loaded"),
    ],
)
def test_a_bad_argument_is_named(shotloop, log, arguments, message):
    status, text = shotloop("replay", log, *arguments)
    assert status == 2 and message in text
