import json
import os
import runpy
import shutil
import subprocess
import sys
from collections import deque
from pathlib import Path
from socket import create_connection
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest
import zmq
from lab import Lab

from shotloop.daemon import Client
from shotloop.daemon.cli.json_schemas import json_schema
from shotloop.daemon.cli.starters import Kind, init

CLIENTS = Path(__file__).parents[2] / "examples" / "clients"
FILE = """
[parameters.frequency]
min = -1
max = 1
[parameters.amplitude]
min = 2
max = 3
[shot]
external = true
[optimizer]
strategy = "random"
[stop]
shots = 6
"""


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("clients")).write(FILE)
    init(Kind.client, lab.folder)
    lab.serve()
    yield lab
    lab.close()


@pytest.fixture
def recipe(served, monkeypatch):
    """Runs a recipe on the copy of the client that `init` wrote."""
    monkeypatch.syspath_prepend(served.folder)

    def run(name, **stand_ins):
        for module, members in stand_ins.items():
            monkeypatch.setitem(sys.modules, module.replace("__", "."), members)
        text = (CLIENTS / name).read_text().replace("tcp://127.0.0.1:5710", served.bus)
        (served.folder / name).write_text(text)
        return runpy.run_path(str(served.folder / name))

    return run


@pytest.mark.parametrize(
    ("program", "name"), [(sys.executable, "plain_pyzmq.py"), ("node", "plain_tcp.mjs")]
)
def test_a_plain_client_finishes_a_run(served, program, name):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    printed = subprocess.check_output([program, CLIENTS / name, served.bus], text=True)
    with served.log() as log:
        assert len(log) == 6
        assert log.cost == pytest.approx(sum((x - 0.3) ** 2 for x in log.parameters.values()))
    assert printed.startswith("best: {")


def test_the_bytes_given_for_labview_get_a_reply(served):
    request = b'{"command": "status"}'
    with create_connection(("127.0.0.1", int(served.bus.rpartition(":")[2])), 60) as link:
        read = link.makefile("rb").read

        def frame():
            return read(int.from_bytes(read(8 if read(1)[0] & 2 else 1)))

        link.sendall(b"\xff" + bytes(8) + b"\x7f\x03\x00NULL" + bytes(48))
        read(64)
        link.sendall(b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03REQ")
        frame()
        link.sendall(b"\x01\x00\x02" + len(request).to_bytes(8) + request)
        assert frame() == b""
        assert json.loads(frame())["result"]["state"] == "idle"


def test_the_copied_client_needs_only_pyzmq(served):
    script = (
        "import sys, zmq; before = set(sys.modules); import shotloop_client as s\n"
        "print(s.Client(sys.argv[1], timeout=60).status()['name'], *set(sys.modules) - before)"
    )
    # Set this to try another interpreter, such as a control system's 3.8.
    python = os.environ.get("SHOTLOOP_CLIENT_PYTHON", sys.executable)
    name, *loaded = subprocess.check_output(
        [python, "-c", script, served.bus], cwd=served.folder, text=True
    ).split()
    assert name == "run"
    assert {m.partition(".")[0] for m in loaded} - sys.stdlib_module_names <= {
        "shotloop_client",
        "zmq",
    }


def test_an_mloop_interface_runs_unchanged(served, recipe):
    def get_next_cost_dict(given):
        cost = given["params"] @ [1, 10]
        extras = {"image": Path("a.png"), "fit": {}, "frame": np.eye(40, dtype=int)}
        return {"cost": cost, "uncer": 0.1, "bad": np.False_} | extras

    optimize = recipe("mloop_interface.py")["optimize"]
    best = optimize(SimpleNamespace(get_next_cost_dict=get_next_cost_dict), served.bus)
    with served.log() as log:
        assert log.cost == pytest.approx(
            log.parameters["frequency"] + 10 * log.parameters["amplitude"]
        )
        assert log.readings["image"].tolist() == ["a.png"] * 6
        assert (log.readings.image("frame", 0) == np.eye(40)).all()
    assert list(best["values"]) == ["frequency", "amplitude"]


class TerminationRequested(Exception):
    pass


@pytest.fixture
def artiq_experiment(recipe):
    artiq = SimpleNamespace(EnvExperiment=object, kernel=lambda f: f, delay=None, ms=1e-3)
    artiq.TerminationRequested = TerminationRequested
    experiment = recipe("artiq_experiment.py", artiq__experiment=artiq)["TuneWithShotloop"]()
    experiment.scheduler = SimpleNamespace(rid=4, check_pause=lambda: False)
    experiment.core = SimpleNamespace(comm=SimpleNamespace(close=lambda: None))
    experiment.take_shot = lambda frequency, amplitude: round(1000 * amplitude)
    experiment.set_dataset = lambda *_, **__: None
    return experiment


def test_the_artiq_experiment_ends_in_a_pause_and_is_submitted_again(served, artiq_experiment):
    def deleted():
        raise TerminationRequested

    scheduler = artiq_experiment.scheduler
    served.client.start()
    served.client.pause()
    scheduler.check_pause, scheduler.pause = lambda: True, deleted
    artiq_experiment.run()
    assert served.client.resume()["shots"] == 0
    artiq_experiment.run()
    assert served.client.status()["shots"] == 1
    scheduler.check_pause = lambda: False
    artiq_experiment.run()
    with served.log() as log:
        assert log.cost.tolist() == (-np.round(1000 * log.parameters["amplitude"])).tolist()
        assert len(log) == 6


def take_with_lag(settings, tell, lag):
    """A sequencer that has each result only `lag` shots later. Returns how many shots it fired."""
    held, fired = deque(), 0
    for shot, values in settings:
        held.append((shot, values["frequency"] ** 2))
        fired += 1
        if len(held) > lag:
            tell(*held.popleft())
    while held:
        tell(*held.popleft())
    return fired


@pytest.mark.parametrize("lag", [0, 1, 4])
@pytest.mark.parametrize("plan", [{"shots": 30}, {"shots": 99, "target_cost": 2}])
def test_settings_end_for_a_sequencer_whose_results_come_late(served, lag, plan):
    with Client(served.bus, timeout=600) as lab:
        lab.start(**plan)
        fired = take_with_lag(lab.settings(), lab.tell, lag)
    with served.log() as log:
        assert (len(log), log.attempts, log.result["cause"]) == (fired, [], "finished")
        assert fired == 30 or ("target_cost" in plan and log.result["confirmation"])


@pytest.mark.parametrize("lag", [3, 10], ids=["told by another client", "beyond the budget"])
def test_settings_end_when_late_results_have_stopped_coming(served, lag):
    with Client(served.bus, timeout=60) as lab:
        lab.start()
        # Its socket keeps the long time-out, and its patience is short.
        lab.timeout = 0.2
        assert take_with_lag(lab.settings(), served.client.tell, lag) == 6
    with served.log() as log:
        assert (len(log), log.attempts) == (6, [])


def test_settings_wait_for_results_that_another_program_is_telling(served):
    held = []

    def tell_one():
        if held:
            served.client.tell(held.pop(0), 1.0)

    with Client(served.bus, timeout=60) as lab:
        lab.start()
        held.extend(shot for shot, _ in lab.settings(while_waiting=tell_one))
        assert (held, lab.status()["state"]) == ([], "idle")


@pytest.mark.parametrize("teller", ["the same client", "another client"])
def test_waiting_for_the_model_does_not_hang_a_sequencer_whose_results_come_late(lab, teller):
    other = lab.write(FILE.replace("[stop]", "wait_for_model = true\n[stop]")).serve()
    with Client(lab.bus, timeout=60) as client:
        client.start(shots=6)
        client.timeout = 0.1
        tell = client.tell if teller == "the same client" else other.tell
        assert take_with_lag(client.settings(poll=0.001), tell, 2) == 6
    with lab.log() as log:
        assert log.shots["seen"].tolist() == [0, 0, 0, 1, 2, 3]
        assert "fallback" not in log.shots["source"]


def test_the_daemons_messages_fit_their_schemas(served):
    with zmq.Context.instance().socket(zmq.REQ) as socket, served.client.subscribe() as events:
        socket.connect(served.bus)
        event, verdicts = None, set()
        while event is None:
            for command in ("start", "ask", "best", "front", "nonsense", "stop"):
                socket.send_json({"command": command})
                jsonschema.validate(reply := socket.recv_json(), json_schema("reply"))
                verdicts.add(reply["ok"])
            served.until(state="idle")
            event = events.next(1)
    jsonschema.validate(event, json_schema("event"))
    assert verdicts == {True, False}
