"""A run's result, with no daemon to ask."""

import csv
import json
import sys

import numpy as np

from shotloop.daemon import open_log
from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views.analysis.run import Analysis

TEXT = """
name = "day"
optimizer.strategy = "random"
shot.function = "rig.py:shot"
[parameters]
x = { min = 0, max = 1, units = "V" }
"=lambda" = { choices = ["a'b", "=c"] }
ramp = { min = 0, max = 1, knots = 2 }
"""
RIG = "def shot(values): return values['x']"
HOOK = """
import json, os, sys
from shotloop.daemon import open_log
result = json.load(sys.stdin)
assert result == json.load(open(os.environ["SHOTLOOP_RESULT"]))
rows = len(open_log(os.environ["SHOTLOOP_LOG"]))
print(os.environ["SHOTLOOP_EVENT"], rows, file=open("ends", "a"))
sys.exit(result["shots"] == 3)
"""


SLOW_HOOK = """
import os, sys, time
stage = os.environ["SHOTLOOP_STAGE"]
time.sleep(1.5 * (stage == "a"))
print(stage, file=open("ends", "a"))
sys.exit(stage == "a")
"""


def test_stages_are_handed_over_in_order_and_no_failure_is_forgotten(lab):
    text = TEXT + '[[stages]]\nname = "a"\n[[stages]]\nname = "b"\n[[stages]]\nname = "c"'
    text = "stop.shots = 1\n" + text
    lab.write(text, f'on_end = ["{sys.executable}", "hook.py"]', rig=RIG, hook=SLOW_HOOK)
    assert lab.cli("run", lab.config).returncode == 1
    assert (lab.folder / "ends").read_text() == "a\nb\nc\n"


def test_each_run_hands_its_result_over(lab):
    lab.write(TEXT, f'on_end = ["{sys.executable}", "hook.py"]', rig=RIG, hook=HOOK)
    failed = lab.cli("run", lab.config, "--shots", 3)
    assert (failed.returncode, "on_end command failed" in failed.stderr) == (1, True)
    ended = json.loads(lab.cli("run", lab.config, "--shots", 4, "--json").stdout)
    assert (lab.folder / "ends").read_text() == "finished 3\nfinished 4\n"
    saved = json.loads(lab.logs()[1].with_suffix(".result.json").read_text())
    assert (ended.items() <= saved.items(), saved["units"]["x"]) == (True, "V")

    (lab.folder / "data" / "foreign.h5").write_text("no log")
    lab.logs()[0].with_suffix(".result.json").write_text("{")
    listed = lab.cli("runs", "--json")
    assert [run["shots"] for run in json.loads(listed.stdout)] == [3, 4]
    assert "foreign.h5 is not an HDF5 file" in listed.stderr
    assert lab.logs()[1].name in lab.cli("runs").stdout

    values = ended["best"]["values"]
    assert json.loads(lab.cli("best", "data", "--json").stdout) == ended["best"]
    assigned = {}
    exec(lab.cli("best", ended["log"], "--format", "python").stdout, assigned)
    assert values.items() <= assigned.items()
    [row] = csv.DictReader(lab.cli("best", "data", "--format", "csv").stdout.splitlines())
    assert list(row) == ["x", "'=lambda", "ramp[0]", "ramp[1]"]
    assert [float(row[key]) for key in ("x", "ramp[1]")] == [values["x"], values["ramp"][1]]
    assert lab.serve().best() == ended["best"]


def test_a_run_with_no_end_gives_its_lowest_shot_that_counts(lab):
    shots = [Shot(n, {"x": n / 4}, cost) for n, cost in enumerate([2.0, -9.0, 1.0])]
    records = [*shots, Event(0.0, "discarded", "", {"first": 1, "last": 1})]
    header = Header("old", {"x": {"min": 0, "max": 1}}, 0.0)
    write_log(lab.folder / "old.h5", header, records)
    best = json.loads(lab.cli("best", "old.h5", "--json").stdout)
    assert (best["values"], best["basis"]) == ({"x": 0.5}, "measured")
    write_log(lab.folder / "empty.h5", header, [])
    done = lab.cli("best", "empty.h5")
    assert (done.returncode, "no run with a good shot" in done.stderr) == (2, True)


def test_with_shots_enough_for_a_model_it_gives_what_the_report_does(lab):
    x = np.linspace(0, 1, 60)
    costs = (x - 0.5) ** 2 + np.random.default_rng(0).normal(0, 0.05, 60)
    shots = [Shot(n, {"x": x[n].item()}, costs[n].item()) for n in range(60)]
    write_log(lab.folder / "old.h5", Header("old", {"x": {"min": 0, "max": 1}}, 0.0), shots)
    best = json.loads(lab.cli("best", "old.h5", "--json").stdout)
    with open_log(lab.folder / "old.h5") as log:
        reported = Analysis(log).best
    assert (best["values"], best["basis"]) == (reported.values, "model")
    assert best["values"]["x"] != x[costs.argmin()]


def test_a_run_with_no_good_shot_fails(lab):
    lab.write("stop.shots = 3\n" + TEXT, rig="def shot(values): return float('nan')")
    ended = lab.cli("run", lab.config)
    assert ended.returncode == 1
    assert "no shot was good" in ended.stderr
