"""A lab with its own sequencer, talking to the real daemon."""

import json
import math
import os
import resource
import signal
import subprocess
import sys

import h5py
import numpy as np
import pytest
import zmq
from lab import eventually, is_running

from shotloop.daemon import BusError, open_log

EXPERIMENT = """
name = "mot"
optimizer.strategy = "de"
[parameters.detuning]
min = -30e6
max = 0
start = -12e6
[parameters.coil]
min = 0
max = 5
knots = 3
[shot]
external = true
"""


def cost(values):
    return (values["detuning"] / 1e7 + 2) ** 2 + sum(values["coil"])


def take(client, count=1):
    taken = []
    for _ in range(count):
        shot = client.ask()
        client.tell(shot["shot"], cost(shot["values"]))
        taken.append(shot)
    return taken


def refusal(call, *arguments, **keys):
    with pytest.raises(BusError) as raised:
        call(*arguments, **keys)
    return raised.value.code


def test_a_run_from_start_to_a_finished_log(lab):
    client = lab.write(EXPERIMENT).serve()
    assert client.ask()["state"] == "idle"
    events = client.subscribe()
    client.start(shots=30)
    told = {}
    for _ in range(6):
        batch = [client.ask() for _ in range(5)]
        for shot in reversed(batch):
            told[shot["shot"]] = cost(shot["values"])
            readings = {"trace": np.arange(len(told)), "image": f"{shot['shot']}.png"}
            assert client.tell(shot["shot"], told[shot["shot"]], readings=readings)["counted"]
    status = lab.until(state="idle")

    assert not client.tell(29, told[29])["counted"]
    assert refusal(client.tell, 29, 123.0) == "conflict"
    assert refusal(client.tell, 30, 1.0) == "unknown_shot"
    assert client.ask()["values"] == client.best()["values"] == status["result"]["best"]["values"]
    assert status["result"]["confirmation"]["best"]["repeats"] == 3
    assert [row["number"] for row in client.shots(28)["shots"]] == list(told)[28:]
    with h5py.File(status["log"]) as file:
        assert dict(zip(file["shots/number"], file["shots/cost"], strict=True)) == told
        assert file["parameters/detuning"][4] == -12e6
        assert file["readings/trace"][-1].tolist() == list(range(30))
    assert not list(lab.folder.glob("data/*.journal*"))

    heard = [events.next(60)]
    while heard[-1]["event"] != "ended":
        heard.append(events.next(60))
    assert events.next(0.2) is None
    assert np.all(np.diff([event["sequence"] for event in heard]) == 1)
    assert [event["shot"]["number"] for event in heard if event["event"] == "shot"][-5:] == list(
        told
    )[-5:]

    client.start(from_previous=True)
    first = client.ask()
    assert first["shot"] == 30
    assert not client.tell(29, told[29])["counted"], "a repeat is known after the next run starts"
    assert refusal(client.tell, 29, 123.0) == "conflict"
    client.stop()
    lab.until(state="idle")
    assert client.tell(30, 0.25)["counted"], "a late tell is kept"
    with lab.log() as log:
        assert log.cost.tolist() == [0.25]
        assert log.space.start == status["result"]["best"]["values"]


def test_bad_messages_are_refused_and_lose_nothing(lab):
    client = lab.write(EXPERIMENT).serve("--start")
    shot = client.ask()["shot"]
    with zmq.Context.instance().socket(zmq.REQ) as plain:
        plain.connect(lab.bus)
        for frames in ([b"\xff"], [b""], [b"{}", b"{}"], [b'{"id": [1], "command": "dance"}']):
            plain.send_multipart(frames)
            reply = plain.recv_json()
            assert not reply["ok"]
        assert (reply["id"], reply["error"]["code"]) == ([1], "unknown_command")
    assert refusal(client.tell, shot, 1.0, readings={"image": [[1, 2], [3]]}) == "bad_argument"
    assert refusal(client.tell, shot, 1.0, readings={"a/b": 1}) == "bad_argument"
    assert refusal(client.call, "tell", shot=shot) == "bad_argument"
    assert refusal(client.call, "queue", runs=[{"warm_start": ["../other.h5"]}]) == "bad_argument"
    client.tell(shot, math.nan)

    spoilt = client.ask()
    client.tell(spoilt["shot"], retake=True)
    assert take(client)[0]["values"] == spoilt["values"]
    client.abort()
    with lab.log() as log:
        assert log.shots["status"].tolist() == ["bad", "ok"]
        assert [attempt.number for attempt in log.attempts] == [spoilt["shot"]]


def test_steering_from_the_command_line(lab):
    client = lab.write(EXPERIMENT).serve("--start")
    take(client, 5)

    def run(*arguments):
        done = lab.cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    run("freeze", "detuning", "-2e6")
    run("set-bounds", "coil", "--min", "1", "--max", "2")
    run("set-strategy", "random")
    for shot in take(client, 10):
        assert shot["values"]["detuning"] == -2e6
        assert all(1 <= knot <= 2 for knot in shot["values"]["coil"])
    assert "limits of 0" in lab.cli("set-bounds", "coil", "--max", "6").stderr
    run("release", "detuning")
    run("discard", "0", "4")
    lab.until(lambda status: status["trainer"]["seen"] == 10)

    assert run("pause")["state"] == "paused"
    assert "paused" in lab.cli("ask").stdout
    assert "above its maximum" in lab.cli("shoot", "detuning=1").stderr
    run("shoot", "detuning=-5e6")
    manual = run("ask")
    assert manual["values"]["detuning"] == -5e6
    run("tell", manual["shot"], "-7.5", "--reading", "atoms=3e6")
    assert "manual" in lab.cli("shots").stdout
    assert "detuning" in lab.cli("best").stdout

    (lab.folder / "weekend.toml").write_text(
        "[[runs]]\nshots = 2\n[[runs]]\nshots = 3\nfrom_previous = true"
    )
    run("queue", "weekend.toml")
    run("extend", "--shots", "18")
    run("resume")
    for shot, values in client.settings():
        client.tell(shot, cost(values))
    assert "idle" in lab.cli("status", "--follow").stdout
    logs = [open_log(path) for path in lab.logs()]
    assert sorted(map(len, logs)) == [2, 3, 18]


def test_acknowledged_shots_survive_kills_and_the_run_comes_back_paused(lab):
    client = lab.write(EXPERIMENT).serve("--start")
    take(client, 3)
    os.kill(client.status()["processes"]["streamer"], signal.SIGKILL)
    take(client, 3)
    held = client.ask()
    client.call("freeze", name="detuning", value=-1e6)
    children = client.status()["processes"].values()
    lab.close()
    eventually(lambda: not any(is_running(pid) for pid in children))

    client = lab.serve()
    status = client.status()
    assert (status["state"], status["cause"], status["shots"]) == ("paused", "restart", 6)
    assert client.tell(held["shot"], 1.5)["counted"]
    client.resume()
    assert take(client)[0]["values"]["detuning"] == -1e6

    lab.daemon.terminate()
    assert lab.daemon.wait() == 0
    with h5py.File(status["log"]) as file:
        assert file["shots/number"][:].tolist() == list(range(8))
    assert lab.serve("--resume").status()["state"] == "running"

    lab.close()
    lab.write(EXPERIMENT.replace("max = 5", "max = 4")).serve()
    with lab.log() as log:
        assert (len(log), log.result["cause"]) == (8, "interrupted")


def test_a_result_that_cannot_be_written_is_not_acknowledged(lab):
    client = lab.write(EXPERIMENT).serve("--start")
    take(client, 2)
    shot = client.ask()["shot"]
    unlimited = resource.RLIM_INFINITY
    resource.prlimit(lab.daemon.pid, resource.RLIMIT_FSIZE, (1, unlimited))
    assert refusal(client.tell, shot, 1.0) == "storage"
    assert refusal(client.tell, shot, 1.0) == "storage"
    assert client.status()["cause"] == "storage"

    resource.prlimit(lab.daemon.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    lab.until(storage_error=None)
    client.tell(shot, 1.0)
    client.resume()
    take(client)
    client.stop()
    assert lab.log().shots["number"].tolist() == [0, 1, 2, 3]


def test_a_silent_lab_pauses_the_run_and_its_late_answer_is_kept(lab):
    client = lab.write(EXPERIMENT + "timeout = 0.1\n[health]\nsilence = 1.0").serve("--start")
    shot = client.ask()
    lab.until(state="paused", cause="silence", pending=0)
    assert client.tell(shot["shot"], 2.0)["counted"]
    assert client.status()["shots"] == 1
    assert client.ask()["state"] == "running"


def test_waiting_for_the_model_makes_a_run_repeat_exactly(lab):
    client = lab.write("optimizer.wait_for_model = true" + EXPERIMENT).serve()
    runs = []
    for _ in range(2):
        client.start(shots=20, seed=3)
        for shot, values in client.settings(poll=0.001):
            client.tell(shot, cost(values))
        with lab.log() as log:
            runs.append(log.settings())
            assert "fallback" not in log.shots["source"]
    assert runs[0] == runs[1]


def test_the_client_needs_only_pyzmq():
    code = "import sys, shotloop.daemon; print({'numpy', 'pydantic'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
