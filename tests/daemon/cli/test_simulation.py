"""`demo`, `simulate` and `run --simulate`, as a user runs them."""

import json
import socket
import subprocess

import numpy as np
import pytest
from lab import SHOTLOOP

from shotloop.daemon import open_log
from shotloop.simulators import load_simulator

CAVITY = """
from shotloop.simulators import Knob, Simulator

class Cavity(Simulator):
    parameters = [Knob("length", 0, 2, 1.0, "mm"), Knob("ramp", 0, 1, [0.5, 0.5], duration=0.1)]

    def measure(self, values, index, random):
        return {"cost": values["length"] + sum(values["ramp"]), "ring": random.random(3)}
"""

# Every kind of instrument that a rehearsal must stand in for. ADDRESS is a port that listens.
REAL = """
name = "real"
[optimizer]
strategy = "random"
[instruments.supply]
driver = "rigol-dp800"
address = "ADDRESS"
setup = { "ch1.voltage" = 12, "ch1.output" = true }
safe = { "ch1.output" = false }
[instruments.generator]
driver = "rigol-dg1000z"
address = "ADDRESS"
setup = { "ch1.output" = true }
[instruments.scope]
driver = "rigol-ds1000z"
address = "ADDRESS"
[instruments.lock_in]
driver = "srs-sr830"
address = "ADDRESS"
setup = { sensitivity = 1e-6 }
[instruments.thermometer]
driver = "keysight-3446x"
address = "ADDRESS"
backend = "@ivi"
[instruments.laser]
driver = "laser.py:Laser"
address = "ADDRESS"
attributes = { baud_rate = 9600 }
[parameters]
coil = { sets = "supply.ch1.current", min = 0.5, max = 2.5, safe = 0, max_slew = 100 }
ramp = { sets = "generator.ch1.waveform", min = 0, max = 1, knots = 3, duration = 1, start = 0.5 }
mode = { sets = "laser.mode", choices = ["FAST", "SLOW"] }
[shot]
trigger = "laser.fire"
read.area = { read = "scope.ch2.trace", reduce = "mean", window = [0.5, 0.7] }
read.r = "lock_in.r"
[interlocks]
hot = { read = "thermometer.resistance", min = 8e3, max = 12e3 }
locked = { read = "laser.locked", equals = true }
flowing = { read = "supply.ch2.measured_voltage", min = 4 }
[objective]
maximize = "area"
[stop]
confirm = 0
"""
LASER = """
from shotloop.drivers import Driver, Quantity, setting

class Laser(Driver):
    quantities = {
        "mode": setting("MODE", "text", choices=["FAST", "SLOW"]),
        "locked": Quantity("switch", get=lambda driver: 1 / 0),
        "fire": Quantity("action", set="GO"),
    }
"""
PARAMETERS = """
[optimizer]
strategy = "random"
[parameters]
x = { min = 1e-3, max = 1, log = true }
n = { min = 1, max = 9, integer = true }
ramp = { min = 0, max = 1, knots = 3 }
shape = { choices = ["sin²", "flat"] }
[stop]
confirm = 0
"""


def log_of(finished):
    assert finished.returncode == 0, finished.stderr
    return open_log(json.loads(finished.stdout)["log"])


def test_the_demo_s_log_is_what_the_simulator_gives(lab):
    finished = lab.cli("demo", "--shots", 6, "--out", "here", "--seed", 3)
    assert finished.returncode == 0, finished.stderr
    assert "mirror1_x" in finished.stdout
    assert "Watch it at http://127.0.0.1" in finished.stdout
    [path] = (lab.folder / "here").glob("*.h5")
    simulator = load_simulator("fibre", 3)
    with open_log(path) as log:
        assert len(log) == 6
        assert log.settings()[0] == simulator.start
        expected = [simulator(values)["power"] for values in log.settings()]
        assert log.readings["power"].tolist() == expected


def test_the_demo_of_a_hold_tunes_and_then_holds_by_the_room_s_temperature(lab):
    with log_of(lab.cli("demo", "hold", "--shots", 8, "--json")) as log:
        assert (log.header.stage, log.header.context) == ("hold", ["room"])
        assert np.ptp(log.readings["room"]) > 0


def test_a_user_s_simulator_runs_as_a_demo(lab):
    (lab.folder / "cavity.py").write_text(CAVITY)
    with log_of(lab.cli("demo", "cavity.py:Cavity", "--shots", 2, "--json")) as log:
        assert log.cost[0] == 2
        assert log.readings["ring"].shape == (2, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["fiber"], "did you mean 'fibre'"), (["--option", "nois=1"], "no option 'nois'")],
)
def test_a_mistake_is_explained(shotloop, arguments, message):
    status, text = shotloop("demo", *arguments)
    assert status == 2 and message in text


def test_simulate_serves_a_file_that_checks_and_keeps_its_edits(lab):
    path = lab.folder / "mot.simulated.toml"
    for edit in ("# mine\n", ""):
        command = [SHOTLOOP, "simulate", "mot"]
        with subprocess.Popen(command, cwd=lab.folder, stdout=subprocess.PIPE, text=True) as served:
            try:
                assert any("Ctrl-C" in line for line in served.stdout)
                path.write_text(edit + path.read_text())
                checked = lab.cli("check", path)
            finally:
                served.terminate()
        assert served.returncode == 0
        assert checked.returncode == 0, checked.stdout + checked.stderr
    assert path.read_text().startswith("# mine")


def test_a_rehearsal_never_opens_the_real_addresses(lab):
    with socket.create_server(("127.0.0.1", 0)) as real:
        address = f"TCPIP::127.0.0.1::{real.getsockname()[1]}::SOCKET"
        lab.write(REAL.replace("ADDRESS", address), laser=LASER)
        finished = lab.cli("run", lab.config, "--simulate", "--shots", 6, "--json")
        real.setblocking(False)
        with pytest.raises(BlockingIOError):
            real.accept()
    with log_of(finished) as log:
        assert np.isfinite(log.cost).sum() == 6
        assert len(set(log.cost)) > 1
        assert not log.attempts
    assert [path.name for path in (lab.folder / "data").iterdir()] == ["rehearsal"]


@pytest.mark.parametrize("shot", ["external = true", "command = 'touch fired'"])
def test_a_rehearsal_stands_in_for_what_would_move_hardware_by_itself(lab, shot):
    lab.write(f"{PARAMETERS}[shot]\n{shot}\n")
    with log_of(lab.cli("run", lab.config, "--simulate", "--shots", 5, "--json")) as log:
        assert np.isfinite(log.cost).sum() == 5
    assert not (lab.folder / "fired").exists()


def test_a_rehearsal_leaves_out_what_its_stand_in_cannot_read(lab):
    goal = "[limits.heat]\nmax = 1\n[context.room]\n[[stages]]\nobjective.maximize = 'atoms'\n"
    lab.write(f"{PARAMETERS}[shot]\nexternal = true\n{goal}limits.atoms.min = 1e9\n")
    finished = lab.cli("run", lab.config, "--simulate", "--shots", 5, "--json")
    assert "limits on readings are left out" in finished.stderr
    with log_of(finished) as log:
        assert np.isfinite(log.cost).sum() == 5
