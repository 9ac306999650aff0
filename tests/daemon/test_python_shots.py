"""Shots taken by the user's Python function, through the real processes."""

import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from lab import eventually, is_running

from shotloop.daemon import open_log

EXPERIMENT = """
[parameters.x]
min = -1
max = 1
start = 0.5
[shot]
function = "rig.py:shot"
"""
SLOW_BOWL = """
import random, time
def shot(values):
    time.sleep(0.02)
    return values["x"] ** 2 + random.gauss(0, 0.01)
"""


def test_shots_go_on_while_the_trainer_is_stopped_and_it_is_restarted_from_the_log(lab):
    client = lab.write('optimizer.strategy = "de"' + EXPERIMENT, rig=SLOW_BOWL).serve("--start")
    trainer = lab.until(lambda status: status["trainer"]["seen"] > 3)["trainer"]["pid"]
    os.kill(trainer, signal.SIGSTOP)
    stopped = lab.until(lambda status: status["trainer"]["state"] == "stopped")
    lab.until(lambda status: status["fallbacks"] > stopped["fallbacks"] + 5)

    replaced = lab.until(lambda status: status["trainer"]["pid"] not in (trainer, None))
    lab.until(lambda status: status["trainer"]["seen"] >= replaced["shots"])
    os.kill(client.status()["trainer"]["pid"], signal.SIGKILL)
    killed = lab.until(lambda status: status["trainer"]["restarts"] == 2)
    lab.until(lambda status: status["trainer"]["seen"] > killed["shots"] + 30)
    assert "torch" not in Path(f"/proc/{lab.daemon.pid}/maps").read_text()
    client.stop()
    with lab.log() as log:
        assert {"start", "de", "fallback"} <= set(log.shots["source"])
        assert log.shots["seen"].max() >= replaced["shots"]
        assert np.all(log.shots["seen"] <= np.arange(len(log)))


def test_a_hold_spends_no_shot_on_fallback_steps_or_a_confirmation(lab):
    text = "stop.target_cost = 100\nhealth.watch = false" + EXPERIMENT
    client = lab.write(text, rig=SLOW_BOWL).serve()
    client.start(strategy="hold")
    os.kill(
        lab.until(lambda status: status["trainer"]["seen"] > 5)["trainer"]["pid"], signal.SIGSTOP
    )
    stopped = lab.until(lambda status: status["trainer"]["state"] == "stopped")
    lab.until(lambda status: status["fallbacks"] > stopped["fallbacks"] + 5)
    client.stop(confirm=True)
    with lab.log() as log:
        rows = log.rows()
    assert not {"confirm-best", "confirm-start"} & {row.source for row in rows}
    late = [row.values["x"] for row in rows if row.source == "fallback"][-5:]
    assert len(set(late)) <= 2, "the trainer may have been replaced meanwhile"


def test_what_a_shot_started_dies_with_the_daemon(lab):
    rig = """
import pathlib, subprocess
def shot(values):
    child = subprocess.Popen(["sleep", "600"])
    pathlib.Path("pid.tmp").write_text(str(child.pid))
    pathlib.Path("pid.tmp").rename("pid")
    child.wait()
"""
    lab.write(EXPERIMENT, rig=rig).serve("--start")
    eventually((lab.folder / "pid").exists)
    lab.close()
    eventually(lambda: not is_running((lab.folder / "pid").read_text()))


def test_each_kind_of_failure_is_told_apart(lab):
    rig = """
import os, pathlib, time
from shotloop.daemon import BadShot, NotReady

def shot(values):
    with open("calls", "a") as calls:
        calls.write(".")
    match len(pathlib.Path("calls").read_text()):
        case 1: raise NotReady("laser out of lock")
        case 2: raise ZeroDivisionError("oops")
        case 3: time.sleep(600)
        case 4: return {"atoms": 4.0}
        case 5: raise BadShot("no cloud")
        case 6: os._exit(3)
        case 11: return {"atoms": 11.0, "image": [[1, 2], [3]]}
        case number: return {"atoms": number}

def cost(readings):
    match readings["atoms"]:
        case 7: raise KeyError("fit failed")
        case 8: time.sleep(600)
        case 10: return "low"
    return -readings["atoms"], 0.5
"""
    text = EXPERIMENT + 'timeout = 2\n[objective]\nfunction = "rig.py:cost"'
    lab.write('optimizer.strategy = "random"\n' + text, rig=rig)
    done = lab.cli("run", lab.config, "--shots", 7, "--json")
    assert done.returncode == 0, done.stderr
    with open_log(json.loads(done.stdout)["log"]) as log:
        assert log.shots["status"].tolist() == [
            "ok",
            "bad",
            "failed",
            "failed",
            "ok",
            "failed",
            "ok",
        ]
        np.testing.assert_equal(log.readings["atoms"], [4, np.nan, 7, 8, 9, 10, 11])
        assert (log.cost[0], log.shots["uncertainty"][0]) == (-4, 0.5)
        notes = [
            "",
            "no cloud",
            "fit failed",
            "did not finish",
            "",
            "not 'low'",
            "cannot be logged",
        ]
        assert all(words in note for words, note in zip(notes, log.shots["note"], strict=True))
        causes = [
            "out of lock",
            "ZeroDivisionError: oops (rig.py, line 10)",
            "within 2 s",
            "status 3",
        ]
        assert all(words in a.message for words, a in zip(causes, log.attempts, strict=True))
        assert [attempt.values for attempt in log.attempts[:3]] == [{"x": 0.5}] * 3


def test_repeated_failure_pauses_and_alerts_and_a_mended_file_is_loaded_on_resume(lab):
    broken = "def shot(values):\n    raise RuntimeError('camera; $(touch owned)')"
    alert = """alert = ["sh", "-c", "cat > alert.tmp; mv alert.tmp alert"]"""
    text = 'optimizer.strategy = "random"' + EXPERIMENT + "retries = 0\nrepeats = 2\nperiod = 0.05"
    client = lab.write(text, alert, rig=broken).serve("--start")
    status = lab.until(lambda _: (lab.folder / "alert").exists(), state="paused", cause="failure")
    assert "3 shots in a row failed" in status["reason"]
    assert "camera; $(touch owned)" in (lab.folder / "alert").read_text()
    assert not (lab.folder / "owned").exists()

    (lab.folder / "rig.py").write_text(SLOW_BOWL)
    client.call("extend", shots=10)
    client.resume()
    with lab.log() as log:
        assert log.shots["status"].tolist() == ["failed"] * 3 + ["ok"] * 7
        assert log.settings()[4::2] == log.settings()[5::2]
        assert log.shots["finished"][-1] - log.shots["started"][4] > 4 * 0.05


def test_stop_rules_keep_warm_and_an_abort_that_lets_the_function_clean_up(lab):
    rig = """
import pathlib, time
def shot(values):
    try:
        while pathlib.Path("hang").exists():
            pathlib.Path("hanging").touch()
            time.sleep(600)
        return abs(values["x"])
    finally:
        pathlib.Path("cleaned").touch()
"""
    text = 'optimizer.strategy = "random"\nstop.confirm = 0' + EXPERIMENT + "keep_warm = 0.02"
    client = lab.write(text, rig=rig).serve()
    client.start(target_cost=0.1)
    with lab.log() as log:
        assert log.cost[-1] <= 0.1 < log.cost[:-1].min()
    client.start(shots_without_improvement=7)
    with lab.log() as log:
        assert len(log) == log.cost.argmin() + 8
    client.start(duration=0.3)
    assert "0.3 s are up" in lab.log().result["reason"]
    client.start(strategy="grid", options={"points": 5})
    with lab.log() as log:
        assert log.result["reason"] == "the grid is complete"
        assert set(log.parameters["x"]) == {-1, -0.5, 0, 0.5, 1}

    client.start()
    client.pause()
    spent = lab.more_shots(2)["spent"]
    assert lab.more_shots(3)["spent"] == spent
    (lab.folder / "hang").touch()
    lab.until(lambda _: (lab.folder / "hanging").exists())
    (lab.folder / "cleaned").unlink()
    client.abort()
    with lab.log() as log:
        assert log.shots["source"][-1] == "keep-warm"
        assert "interrupted" in log.attempts[-1].message
    assert (lab.folder / "cleaned").exists()


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_works_in_a_shot_function(lab, method):
    rig = f"""
import multiprocessing
def square(x):
    return x * x
def shot(values):
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        return sum(pool.map(square, [values["x"], 0]))
"""
    text = 'shot = { function = "rig.py:shot", timeout = 30 }\nparameters.x = { min = 0, max = 1 }'
    lab.write(text, rig=rig).serve().start(shots=12 if method == "fork" else 2)
    with lab.log() as log:
        assert (log.attempts, log.cost.tolist()) == ([], (log.parameters["x"] ** 2).tolist())


def test_a_process_that_ran_out_of_memory_is_replaced(lab):
    rig = """
import os
calls = []
def shot(values):
    calls.append(1)
    if len(calls) > 2:
        raise MemoryError
    return {"cost": values["x"], "process": os.getpid()}
"""
    text = 'shot.function = "rig.py:shot"\nparameters.x = { min = 0, max = 1 }'
    lab.write(text, rig=rig).serve().start(shots=5)
    with lab.log() as log:
        assert (set(log.shots["status"]), len(set(log.readings["process"]))) == ({"ok"}, 3)


def test_max_step_holds_from_one_program_to_the_next(lab):
    text = 'shot.function = "rig.py:shot"\nparameters.x = { min = 0, max = 9, max_step = 0.5 }'
    client = lab.write(text, rig="def shot(values): return values['x']").serve("--start")
    lab.more_shots(1)
    client.call("freeze", name="x", value=7.0)
    lab.until(lambda status: status["apparatus"]["values"] == {"x": 7})
    client.stop()
    lab.until(state="idle")
    lab.daemon.terminate()
    lab.daemon.wait()
    with open_log(
        json.loads(lab.cli("run", lab.config, "--shots", 2, "--json").stdout)["log"]
    ) as log:
        assert log.parameters["x"].tolist() == [6.5, 6.0]


def test_check_finds_an_alert_that_could_not_be_run(lab):
    commands = f'alert = ["./tell.sh"]\non_end = [{json.dumps(sys.executable)}]'
    done = lab.write(EXPERIMENT, daemon=commands, rig=SLOW_BOWL).cli("check", lab.config, "--json")
    checks = {check["key"]: check["ok"] for check in json.loads(done.stdout)["checks"]}
    assert (done.returncode, checks["daemon.alert"], checks["daemon.on_end"]) == (1, False, True)
