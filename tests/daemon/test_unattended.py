"""The real daemon with nobody watching: a sick experiment, systemd, and remote clients."""

import random
import socket
import sys
import uuid

import pytest
from campaign_bench import SAFE, fibre_experiment
from campaign_checks import crossed_by_writes
from lab import eventually

from shotloop.daemon.bus.client import BusError, Client
from shotloop.simulators import Bench, load_simulator

RIG = """
import pathlib, random

noise, last = random.Random(0), None

def shot(values):
    global last
    if not pathlib.Path("frozen").exists():
        signal = 0 if pathlib.Path("dark").exists() else 1 - (values["x"] - 0.3) ** 2
        last = -signal + noise.gauss(0, 0.01)
    return last
"""
ALERT = "import os; open('alerts', 'a').write(os.environ['SHOTLOOP_EVENT'] + ' ')"
PARAMETER = "[parameters.x]\nmin = 0\nmax = 1\n"
EXTERNAL = PARAMETER + "[shot]\nexternal = true"


@pytest.fixture
def tuning(lab):
    """A run that has learnt what is normal. Files named `dark` and `frozen` make it sick."""
    tables = f"""{PARAMETER}
        [shot]
        function = "rig.py:shot"
        period = 0.005
        [optimizer]
        strategy = "de"
        [health]
        retry = 0.05
    """
    alert = f'alert = ["{sys.executable}", "-c", "{ALERT}"]'
    lab.write(tables, daemon=alert, rig=RIG).serve().start(seed=0)
    lab.more_shots(80)


def alerts(lab, count):
    path = lab.folder / "alerts"
    eventually(lambda: path.exists() and len(path.read_text().split()) >= count)
    return sorted(path.read_text().split())


def test_a_collapse_pauses_alerts_retries_and_carries_on(lab, tuning):
    with lab.client.subscribe() as events:
        (lab.folder / "dark").touch()
        paused = lab.until(state="paused")
        assert paused["cause"] == "collapse"
        retrying = lab.until(lambda status: status["shots"] >= paused["shots"] + 3)
        assert (retrying["state"], retrying["spent"]) == ("paused", paused["spent"])
        (lab.folder / "dark").unlink()
        lab.until(lambda status: status["spent"] > paused["spent"] + 10)
        assert any(event["event"] == "recovered" for event in iter(lambda: events.next(9), None))
    assert alerts(lab, 2) == ["collapse", "recovered"]

    lab.client.stop()
    with lab.log() as log:
        assert {"reference", "recovery"} <= set(log.shots["source"])
        assert log.cost[log.informative].max() < -0.3


def test_a_stuck_reading_pauses_within_ten_shots_until_resumed(lab, tuning):
    (lab.folder / "frozen").touch()
    paused = lab.until(state="paused")
    assert paused["cause"] == "stuck"
    costs = [shot["cost"] for shot in lab.client.shots(paused["shots"] - 30)["shots"]]
    assert costs.count(costs[-1]) <= 10
    assert alerts(lab, 1) == ["stuck"]

    (lab.folder / "frozen").unlink()
    lab.client.resume()
    assert lab.until(lambda status: status["shots"] > paused["shots"] + 60)["state"] == "running"


def test_under_systemd_it_reports_beats_and_stops_safely(lab):
    name = f"shotloop-{uuid.uuid4()}"
    lab.environment |= {"NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "400000"}
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager,
        Bench(load_simulator("fibre", 0)) as bench,
    ):
        manager.bind(f"\0{name}")
        manager.settimeout(60)

        def hear(start):
            while not (message := manager.recv(4096).decode()).startswith(start):
                pass
            return message

        # Slow enough that the safe ramp needs more time than the daemon first has.
        lab.write(fibre_experiment(bench, timeout=5, max_slew=6.0)).serve()
        hear("READY=1")
        lab.client.start()
        hear("STATUS=running")
        eventually(lambda: hear("WATCHDOG=1") and len(bench.record("shot")) > 1)
        lab.daemon.terminate()
        hear("STOPPING=1")
        assert int(hear("EXTEND_TIMEOUT_USEC=").partition("=")[2]) > 1e6
        assert lab.daemon.wait(60) == 0
        assert not list(crossed_by_writes(bench.record()))
        assert list(lab.folder.glob("data/*.journal"))

        # What ExecStopPost does after a crash.
        supply = bench.instruments["rigol"].state
        supply["ch1.voltage"] = 1.0
        assert lab.cli("safe", lab.config).returncode == 0
        assert supply["ch1.voltage"] == SAFE


def test_a_mistake_in_the_file_exits_with_the_status_that_is_never_restarted(lab):
    lab.write(EXTERNAL.replace("max = 1", "max = -1"))
    assert lab.cli("serve", lab.config).returncode == 2


def test_with_keys_only_a_listed_client_can_take_shots(lab):
    assert lab.cli("keys", "keys", "camera").returncode == 0
    key = lab.folder / "camera.key"
    listed = lab.client = Client(lab.bus, timeout=60, key=key)
    lab._answers = listed.status  # the lab's own probe has no key
    lab.write(EXTERNAL, daemon='keys = "keys"').serve()
    with listed.subscribe() as events:
        assert lab.cli("start", "--key", key).returncode == 0
        eventually(lambda: listed.tell(listed.ask()["shot"], random.random()) and events.next(0.1))
    (lab.folder / "keys/clients/camera.pub").unlink()
    for stranger in (None, key):
        with Client(lab.bus, timeout=0.3, key=stranger) as client, pytest.raises(BusError):
            client.abort()
    assert listed.status()["state"] == "running"
