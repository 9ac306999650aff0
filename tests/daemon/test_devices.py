"""The real daemon on a Python device, judged by the diary that the device keeps."""

import itertools
import json
import os
import signal
import subprocess

import pytest
from lab import SHOTLOOP, eventually, is_running

from shotloop.daemon import open_log
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.srs import SG384
from shotloop.simulators.instruments.supplies import KeysightE36313A

LASER = """
import json, os, pathlib, threading, time
import numpy as np

def note(what, value=None):
    with open("diary", "a") as file:
        print(json.dumps([what, value, os.getpid(), threading.get_ident(), time.time()]), file=file)

note("import")

class Laser:
    def __init__(self, serial):
        self.identity = serial

    def open(self):
        print("a chatty library")
        note("open")

    def close(self):
        note("close")

    def get_current(self):
        return float(pathlib.Path("current").read_text())

    def set_current(self, value):
        pathlib.Path("draft").write_text(str(value))
        os.replace("draft", "current")
        note("current", value)

    @property
    def temperature(self):
        return 400 if os.path.exists("hot") else 300

    def block(self):
        note("block")

    def grab(self):
        if os.path.exists("hang"):
            os.remove("hang")
            note("hang")
            time.sleep(1000)
        return np.full((3, 4), round(100 * self.get_current()), np.uint16)
"""
EXPERIMENT = """
optimizer.strategy = "random"
stop.confirm = 0
objective.maximize = "light"
interlocks.heat = { read = "laser.temperature", max = 350 }

[instruments.laser]
driver = "laser.py:Laser"
arguments = { serial = "L-7" }
safe = { block = true }
timeout = 1
quantities.current = { units = "A" }

[parameters.drive]
sets = "laser.current"
min = 1
max = 2
safe = 0
max_slew = 30

[shot]
read.light = { read = "laser.grab", reduce = "mean" }
read.image = "laser.grab"
"""
STUBBORN = """
import os, time
from shotloop.daemon import current_shot

def shot(values, instruments):
    while os.path.exists("stubborn"):
        try:
            open("stuck", "w").close()
            time.sleep(1000)
        except BaseException:
            pass
    return {"number": current_shot().number, "log": current_shot().log}
"""


@pytest.fixture
def laser(lab):
    (lab.folder / "current").write_text("1.5")
    return lab.write(EXPERIMENT, laser=LASER)


def diary(lab, *kinds):
    lines = (lab.folder / "diary").read_text().split("\n")[:-1]
    return [entry for entry in map(json.loads, lines) if not kinds or entry[0] in kinds]


def story(lab):
    return [entry[0] for entry in diary(lab, "import", "open", "block", "close")]


def assert_safe_and_closed(lab):
    assert [entry[:2] for entry in diary(lab)[-3:]] == [
        ["current", 0],
        ["block", None],
        ["close", None],
    ]
    for before, after in itertools.pairwise(diary(lab, "current")):
        assert abs(after[1] - before[1]) <= 30 * (after[4] - before[4]) + 1e-9


def test_a_run_opens_it_once_in_the_apparatus_and_closes_it(laser):
    laser.write(EXPERIMENT + 'function = "shot.py:shot"', shot=STUBBORN)
    done = laser.cli("run", laser.config, "--shots", 5, "--json")
    assert done.returncode == 0, done.stderr
    assert story(laser) == ["import", "open", "block", "close"]
    assert len({tuple(entry[2:4]) for entry in diary(laser)}) == 1
    assert_safe_and_closed(laser)
    with open_log(path := json.loads(done.stdout)["log"]) as log:
        drive = log.parameters["drive"]
        assert drive[0] == 1.5 and log.header.parameters["drive"]["units"] == "A"
        assert log.readings["light"].tolist() == (100 * drive).round().tolist()
        assert log.readings["image"][0].dtype == "uint16"
        assert log.readings["number"].tolist() == log.shots["number"].tolist()
        assert set(log.readings["log"]) == {path}
        assert log.header.instruments == {"laser": "L-7"}


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_it_stays_open_through_a_resume_and_is_closed_however_the_daemon_ends(laser, ending):
    client = laser.serve()
    client.start()
    apparatus = laser.more_shots(2)["processes"]["apparatus"]
    (laser.folder / "hot").touch()
    laser.until(lambda status: status["apparatus"]["state"] == "safe", state="halted")
    (laser.folder / "hot").unlink()
    client.resume()
    laser.more_shots(2)
    laser.daemon.send_signal(ending)
    eventually(lambda: not is_running(apparatus))
    assert [word for word in story(laser) if word != "block"] == ["import", "open", "close"]
    assert {entry[2] for entry in diary(laser)} == {apparatus}
    assert_safe_and_closed(laser)


@pytest.mark.parametrize("trouble", ["stubborn", "hang"])
def test_a_process_that_has_to_be_replaced_closes_it_first(laser, trouble):
    laser.write(EXPERIMENT + 'function = "shot.py:shot"', shot=STUBBORN)
    (laser.folder / trouble).touch()
    laser.launch("run", "--shots", "2")
    if trouble == "stubborn":
        eventually((laser.folder / "stuck").exists)
        laser.client.abort()
    assert laser.daemon.wait() == (trouble == "stubborn")
    assert [entry[0] for entry in diary(laser, "open", "close")] == ["open", "close"] * 2
    assert_safe_and_closed(laser)


def test_what_a_killed_daemon_left_on_is_made_safe_outside_the_next_one(laser):
    laser.serve().start()
    laser.more_shots(2)
    children = subprocess.check_output(["pgrep", "-P", str(laser.daemon.pid)]).split()
    for ending in (signal.SIGSTOP, signal.SIGKILL):
        for pid in (*map(int, children), laser.daemon.pid):
            os.kill(pid, ending)
    laser.daemon.communicate()
    laser.write(EXPERIMENT + "# edited").serve()
    assert_safe_and_closed(laser)
    assert laser.daemon.pid not in {entry[2] for entry in diary(laser)}


def test_check_lists_its_quantities_and_safe_needs_no_other_instrument_s_file(laser):
    done = laser.cli("check", laser.config)
    assert done.returncode == 0 and "temperature, grab" in done.stdout
    assert "an array of 3 × 4 uint16" in done.stdout
    listed = json.loads(laser.cli("check", laser.config, "--json").stdout)["quantities"]["laser"]
    assert listed["current"]["units"] == "A" and listed["block"]["access"] == "do"
    assert story(laser) == ["import", "open", "close"] * 2 and not diary(laser, "current")
    laser.write(EXPERIMENT + '[instruments.camera]\ndriver = "lost.py:Camera"')
    done = subprocess.run(
        [SHOTLOOP, "safe", laser.config, "--json"], env=laser.environment, capture_output=True
    )
    assert json.loads(done.stdout) == {"read_back": {"laser.current": 0}, "failures": {}}
    assert_safe_and_closed(laser)


def test_check_closes_it_when_it_is_told_to_end(laser):
    (laser.folder / "hang").touch()
    with subprocess.Popen([SHOTLOOP, "check", laser.config], env=laser.environment) as check:
        eventually(lambda: not (laser.folder / "hang").exists())
        check.terminate()
    assert check.returncode and story(laser) == ["import", "open", "close"]


def test_a_misspelt_quantity_is_explained_before_any_shot(laser):
    laser.write(EXPERIMENT.replace("laser.temperature", "laser.temperatur"))
    for command in ("check", "run"):
        done = laser.cli(command, laser.config)
        assert done.returncode == 1 and "did you mean 'temperature'" in done.stdout + done.stderr
    assert max(entry[1] for entry in diary(laser, "current")) < 1.5


def test_a_rehearsal_never_makes_the_device(laser):
    text = EXPERIMENT.replace("max_slew", "scale = -2\nstart = 1.2\nmax_slew")
    laser.write(
        text.replace("timeout", 'quantities.grab = { kind="array", shape=[3, 4] }\ntimeout')
    )
    done = laser.cli("run", laser.config, "--simulate", "--shots", 4, "--json")
    assert done.returncode == 0, done.stderr
    with open_log(json.loads(done.stdout)["log"]) as log:
        assert len(set(log.cost)) == 4 and log.readings["image"][0].shape == (3, 4)
    assert story(laser) == ["import"]


def test_a_value_that_a_pymeasure_instrument_clips_never_enters_the_log(lab):
    with Bench({"supply": KeysightE36313A()}) as bench:
        bench.impair("supply", "ch2.voltage", limits=(0, 5))
        lab.write(f"""
            optimizer = {{ strategy = "random", seed = 1, wait_for_model = true }}
            objective.maximize = "volts"
            shot = {{ retries = 0, max_failures = 20, read.volts = "supply.ch_2.voltage_setpoint" }}
            parameters.v = {{ sets = "supply.ch_2.voltage_setpoint", min = 1, max = 9, start = 2 }}
            stop.confirm = 0
            [instruments.supply]
            driver = "pymeasure:keysight.KeysightE36312A"
            address = "{bench.addresses["supply"]}"
            timeout = 1
            setup.ch_2.output_enabled = true
            safe.ch_2.output_enabled = false
        """)
        done = lab.cli("run", lab.config, "--shots", 7, "--json")
        assert not bench.instruments["supply"].state["ch2.output"]
    with open_log(json.loads(done.stdout)["log"]) as log:
        good = log.shots["status"] == "ok"
        assert 0 < good.sum() < 7 and (good == (log.parameters["v"] <= 5)).all()


def test_a_qcodes_driver_and_the_user_s_visa_driver_run_outside_the_daemon(lab):
    meter = """
import os
from shotloop.drivers import Driver, Quantity

print(os.getpid(), file=open("loaded", "a"))

class Meter(Driver):
    quantities = {"power": Quantity(get='READ? "power"', units="W")}
"""
    rf, rig = SG384(), Rig()
    rig.source = lambda _: rf.state["frequency"] / 1e6
    with Bench({"rf": rf, "meter": rig}) as bench:
        text = f"""
            optimizer.strategy = "random"
            objective.maximize = "power"
            shot.read.power = "meter.power"
            parameters.detuning = {{ sets = "rf.frequency", min = -5, max = 5, scale = 1e6, \
                offset = 10e6 }}
            [instruments.meter]
            driver = "meter.py:Meter"
            address = "{bench.addresses["meter"]}"
            [instruments.rf]
            driver = "qcodes:stanford_research.SG384"
            address = "{bench.addresses["rf"]}"
        """
        lab.write(text.replace("meter.power", "meter.powr"), meter=meter)
        done = lab.cli("check", lab.config, "--offline")
        assert done.returncode == 2 and "did you mean 'power'" in done.stderr
        (lab.folder / "loaded").unlink()
        lab.write(text).serve().start(shots=4)
        with lab.log() as log:
            assert log.readings["power"] == pytest.approx(10 + log.parameters["detuning"])
            assert len(set(log.cost)) > 1 and log.readings.units("power") == "W"
        apparatus = lab.client.status()["processes"]["apparatus"]
    assert (lab.folder / "loaded").read_text().split() == [str(apparatus)]
