"""Limits, trade-offs, context and edited code, through a real daemon."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from shotloop.daemon import BusError, open_log
from shotloop.daemon.config.load import ExperimentError, parse_experiment
from shotloop.daemon.objective.user_functions import forget_edited, load_function, loaded_code

BENCH = """
import random

class Bench:
    x, shots = 0.2, 0

    def open(self): pass
    def close(self): pass
    def get_x(self): return self.x
    def set_x(self, x): self.x = x
    def fire(self): self.shots += 1
    def get_room(self): return 20 + self.shots / 100
    def get_atoms(self): return 100 * self.x
    def get_heat(self): return 10 * self.x + random.Random(self.shots).gauss(0, 0.05)
"""
INSTRUMENTS = """
instruments.bench = { driver = "bench.py:Bench", quantities.heat = { units = "W" } }
parameters.x = { min = 0, max = 1, sets = "bench.x" }
shot = { trigger = "bench.fire", read = { atoms = "bench.atoms", heat = "bench.heat" } }
optimizer = { wait_for_model = true, seed = 0 }
"""
EXTERNAL = "parameters.x = { min = 0, max = 1 }\nshot.external = true\n"
DECLARED = """
instruments.supply = { driver = "rigol-dp800", address = "never opened" }
parameters.x = { min = 0, max = 1, sets = "supply.ch1.current" }
shot.read = { power = "supply.ch1.measured_power", mode = "supply.ch1.mode" }
objective.maximize = "power"
"""


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        (DECLARED + "limits.pwer.max = 1", "limits.pwer: 'pwer' is not in shot.read; did you"),
        (DECLARED + "limits.mode.max = 1", "a limit needs numbers"),
        (DECLARED + "limits.power = {}", "needs a min, a max or both"),
        (DECLARED + "limits.power = { min = 2, max = 1 }", "must be below max"),
        (DECLARED + "objective.minimize = ['x', 'y']", "objective.minimize: 'y' is not in"),
        (DECLARED + "objective.minimize = 'power'", "given twice"),
        (DECLARED + "context.room = {}", "context.room.read: is required"),
        (DECLARED + "context.room.read = 'supply.ch1.mode'", "one number, but this is a text"),
        (DECLARED + "context.x.read = 'supply.ch1.voltage'", "is a parameter's name"),
        (EXTERNAL + "context.room.read = 'a.b'", "gives its context with `ask`"),
        (EXTERNAL + "limits.'a / (b'.max = 1", "cannot be read"),
        (EXTERNAL + "objective.minimize = ['a', 'b', 'c', 'd', 'e']", "may have 4 objectives"),
        (EXTERNAL + "objective.minimize = ['a', 'b']\noptimizer.strategy = 'gp'", "one objective"),
    ],
)
def test_check_finds_what_it_can(text, rule):
    with pytest.raises(ExperimentError, match=rule):
        parse_experiment(text, Path())


def test_a_run_on_instruments_keeps_its_limit_and_logs_its_context(lab):
    goal = 'objective.maximize = "atoms"\nlimits.heat.max = 6\ncontext.room.read = "bench.room"'
    done = lab.write(INSTRUMENTS + goal, bench=BENCH).cli("run", lab.config, "--shots", 25)
    assert done.returncode == 0, done.stderr
    with open_log(lab.logs()[0]) as log:
        assert log.readings["room"] == pytest.approx(20 + np.arange(len(log)) / 100)
        assert (log.readings["heat"] > 6.2).sum() <= 1
        best = log.result["best"]
    assert 4.5 < best["readings"]["heat"] <= 6
    assert (best["units"], best["cost"]) == ({"heat": "W"}, -best["readings"]["atoms"])
    assert f" {-best['cost']:.5g}" in done.stdout
    assert "meets the limits with a confidence of 9" in done.stdout


def test_a_limited_reading_that_is_off_its_scale_makes_a_bad_shot_that_is_not_retaken(lab):
    bench = f"from shotloop.drivers import Overload{BENCH}    def get_heat(self): raise Overload()"
    lab.write(INSTRUMENTS + 'objective.maximize = "atoms"\nlimits.heat.max = 6', bench=bench)
    lab.cli("run", lab.config, "--shots", 1)
    with open_log(lab.logs()[0]) as log:
        assert (log.shots["status"].tolist(), log.attempts) == (["bad"], [])


def test_a_trade_off_gives_a_front_to_go_to_and_to_tune_on_from(lab):
    goal = 'objective = { maximize = "atoms", minimize = "heat / 2" }'
    client = lab.write(INSTRUMENTS + goal, bench=BENCH).serve()
    client.start(shots=16)
    with lab.log() as log:
        assert log.cost.tolist() == (-log.readings["atoms"]).tolist()
        front = log.result["front"]
    assert front == client.front() == json.loads(lab.cli("front", "data", "--json").stdout)
    x = np.array([point["values"]["x"] for point in front])
    assert len(x) > 3
    assert [point["readings"]["heat / 2"] for point in front] == pytest.approx(5 * x, abs=0.3)
    assert client.call("go_to_best", point=2)["values"] == front[2]["values"]
    with pytest.raises(BusError, match="has the points 0 to"):
        client.call("go_to_best", point=len(front))
    client.start(point=2, shots=3)
    with lab.log() as log:
        assert (log.settings()[0], log.header.trade_off) == (front[2]["values"], {})
        assert log.header.limits["heat / 2"]["max"] == front[2]["readings"]["heat / 2"]


def test_with_wait_for_model_the_best_setting_is_for_the_context_of_its_ask(lab):
    text = EXTERNAL + "optimizer = { wait_for_model = true, seed = 0 }\n[context.room]"
    client, rooms, misses = lab.write(text).serve(), np.random.default_rng(0).random(41), []
    client.start(shots=40)
    for shot, values in client.settings(0.001, context=lambda: {"room": rooms[len(misses)]}):
        misses.append(values["x"] - 0.2 - 0.6 * rooms[len(misses)])
        client.tell(shot, misses[-1] ** 2)
    # A setting for the room of the shot before would miss by 0.18.
    with lab.log() as log:
        assert np.abs(misses)[log.shots["source"] == "confirm-best"].max() < 0.09
        best = log.result["best"]
    assert best["values"]["x"] == pytest.approx(0.2 + 0.6 * best["readings"]["room"], abs=0.09)


def test_the_costs_of_an_edited_function_are_kept_from_the_old_ones(lab):
    text = 'parameters.x = { min = 0, max = 1 }\nshot = { function = "rig.py:shot", period = 0.01 }'
    rig = "import level\ndef shot(values):\n    return level.LEVEL + values['x']\n"
    client = lab.write(text, rig=rig, level="LEVEL = 1").serve("--start")
    for file, source in (("rig", f"# a comment\n{rig}"), ("level", "LEVEL = 5")):
        lab.more_shots(3)
        client.pause()
        old = lab.until(state="paused")["shots"]
        assert client.status()["steering"]["discarded"] == []
        (lab.folder / f"{file}.py").write_text(source)
        client.resume()
    lab.more_shots(3)
    assert client.best()["cost"] > 4
    ((first, last),) = client.status()["steering"]["discarded"]
    assert lab.cli("discard", first, last, "--undo").returncode == 0
    lab.until(lambda status: status["best"]["cost"] < 4)
    client.stop()
    with lab.log() as log:
        assert log.informative.all()
        assert (log.cost >= 5).tolist() == (log.shots["number"] > last).tolist()
        assert [code.files["level.py"] for code in log.header.code][1:] == [
            "LEVEL = 1",
            "LEVEL = 5",
        ]
        assert log.header.code[-1].first_shot == log.shots["number"][old]


def test_a_command_s_script_that_is_edited_counts_from_that_very_shot(lab):
    text = f"parameters.x = {{ min = 0, max = 1 }}\nshot.command = ['{sys.executable}', 'rig.py']"
    script = """
import os, pathlib
print("M-LOOP_start\\ncost = 1\\nM-LOOP_end")
if os.environ["SHOTLOOP_SHOT"] == "1":
    me = pathlib.Path(__file__)
    me.write_text(me.read_text().replace("cost = 1", "cost = 2", 1))
"""
    assert lab.write(text, rig=script).cli("run", lab.config, "--shots", 4).returncode == 0
    with open_log(lab.logs()[0]) as log:
        assert (log.cost.tolist(), log.discarded) == ([1, 1, 2, 2], [[0, 1]])
        assert log.header.code[0].files == {"rig.py": script}


def test_an_edit_of_the_same_length_in_the_same_second_is_loaded(tmp_path):
    for digit in "12":
        (tmp_path / "quick_edit.py").write_text(source := f"def cost(): return {digit}")
        forget_edited()
        assert load_function("quick_edit.py:cost", tmp_path)() == int(digit)
        assert loaded_code(tmp_path)["quick_edit.py"] == source


def test_the_model_learns_of_a_crossing_from_a_shot_that_gave_no_cost(lab):
    shot = "def shot(v): return {'atoms': v['x'], 'heat': 0} if v['x'] < 0.5 else {'heat': 2}"
    goal = 'objective.maximize = "atoms"\nlimits.heat.max = 1\nshot.function = "shot.py:shot"\n'
    knob = "parameters.x = { min = 0, max = 1, start = 0.2 }\n"
    lab.write(goal + knob + "optimizer = { wait_for_model = true, seed = 0 }", shot=shot)
    assert lab.cli("run", lab.config, "--shots", 30).returncode == 0
    with open_log(lab.logs()[0]) as log:
        assert 1 <= (log.shots["status"] == "failed").sum() <= 4
        assert 0.35 < log.result["best"]["values"]["x"] < 0.5
