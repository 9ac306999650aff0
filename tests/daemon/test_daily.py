"""The daily routine with real processes: campaigns that are killed, mornings, and long holds."""

import json
import shutil
import signal

import h5py
import numpy as np
from lab import eventually

from shotloop.daemon import open_log
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

COILS = """
optimizer = {{ strategy = "random", wait_for_model = true }}
objective.maximize = "signal"
health.watch = false
stop.shots = 6
parameters.a = {{ sets = "rig.a", min = 1, max = 2, start = 1.2, safe = 0 }}
parameters.b = {{ sets = "rig.b", min = 1, max = 2, start = 1.2, safe = 0 }}
shot.read = {{ signal = "rig.signal", loss = "rig.loss" }}
[instruments.rig]
address = "{rig}"
setup = {{ output = 1 }}
quantities.a = {{ get = 'GET? "a"', set = 'SET "a",{{value}}' }}
quantities.b = {{ get = 'GET? "b"', set = 'SET "b",{{value}}' }}
quantities.output = {{ set = 'SET "output",{{value}}' }}
quantities.signal = {{ get = 'READ? "signal"' }}
quantities.loss = {{ get = 'READ? "loss"' }}
[[stages]]
name = "trap"
knobs = ["a"]
[[stages]]
name = "cool"
knobs = ["b"]
objective.minimize = "loss"
repeats = 2
[[stages]]
scan.a = {{ points = 4, span = 0.2 }}
"""
PEAK = """
shot.function = "user.py:shot"
objective.maximize = "signal"
parameters.x = { min = 0, max = 1, start = 0.45 }
"""
SHOT = """
import math, random, time
from shotloop.daemon import current_shot
def shot(values):
    time.sleep(0.004)
    number = current_shot().number
    centre, noise = 0.66 if number > 150 else 0.5, random.Random(number).gauss(0, 0.005)
    return {"signal": math.exp(-(((values["x"] - centre) / 0.06) ** 2)) + noise}
"""
DIES_AT = """
import os, signal
from shotloop.daemon.service.daemon import Daemon
def publish(daemon, publish=Daemon._publish):
    if any(event.kind == %r for event in daemon.outbox.events):
        os.kill(os.getpid(), signal.SIGKILL)
    publish(daemon)
Daemon._publish = publish
"""


def coils():
    rig = Rig({"a": 0.0, "b": 0.0, "output": 0.0})
    rig.source = lambda name: rig.state["a"] if name == "signal" else 3 - rig.state["b"]
    return Bench({"rig": rig})


def results(lab):
    return json.loads(lab.cli("runs", lab.folder / "data", "--json").stdout)


def assert_campaign_is_whole(lab):
    trap, cool, scan = runs = results(lab)
    assert [(run["stage"], run["cause"]) for run in runs] == [
        (stage, "finished") for stage in ("trap", "cool", "scan")
    ]
    assert (cool["start"], scan["start"]) == (trap["best"]["values"], cool["best"]["values"])
    with open_log(cool["log"]) as log:
        assert set(log.parameters["a"]) == {trap["best"]["values"]["a"]}
        assert np.array_equal(log.cost, log.readings["loss"]) and len(log) == 6
    with open_log(scan["log"]) as log:
        assert len(set(log.parameters["a"]) - {scan["start"]["a"]}) >= 3
        assert np.abs(log.parameters["a"] - scan["start"]["a"]).max() < 0.1001


def test_a_campaign_switches_on_once_and_goes_safe_only_at_its_end(lab):
    with coils() as bench:
        done = lab.write(COILS.format(**bench.addresses)).cli("run", lab.config, "--json")
        sent = [event.value for event in bench.record() if event.quantity == "a"]
    assert done.returncode == 0, done.stderr
    assert [run["stage"] for run in json.loads(done.stdout)["stages"]] == ["trap", "cool", "scan"]
    assert sent[-1] == 0 and 0 not in np.trim_zeros(sent)
    assert_campaign_is_whole(lab)


def test_a_campaign_that_is_killed_between_its_stages_goes_on(lab):
    with coils() as bench:
        lab.write(COILS.format(**bench.addresses), "resume = true")
        for kind, options in (("ending", ["--start"]), ("ended", [])):
            lab.patch("daemon", DIES_AT % kind)
            assert lab.cli("serve", lab.config, *options).returncode == -signal.SIGKILL
            eventually(lambda: bench.true_value("rig", "a") == 0)
        lab.patch("daemon", "")
        lab.serve()
        lab.until(state="idle", stage="scan")
    assert_campaign_is_whole(lab)


def test_a_morning_learns_from_the_folder_and_names_what_it_passes_over(lab):
    text = PEAK + 'stop.shots = 8\noptimizer = { warm_start = "recent", from_best = true }'
    client = lab.write(text, user=SHOT).serve("--start")
    first = lab.until(lambda status: status["result"], state="idle")
    data = lab.folder / "data"
    (data / "cut.h5").write_bytes(lab.logs()[0].read_bytes()[:3000])
    h5py.File(data / "foreign.h5", "w").close()
    shutil.copy(lab.config, data / "text.h5")
    client.start(shots=10**6)
    lab.until(lambda status: status["trainer"]["seen"])
    client.stop()
    with lab.log() as log:
        notices = "\n".join(event.message for event in log.events if event.kind == "notice")
        assert log.settings(0, 1) == [first["best"]["values"]]
    assert all(f"passed over: {data / name}.h5" in notices for name in ("cut", "foreign", "text"))
    assert "learned from 8 shots of 1 earlier run" in notices


def test_a_hold_rolls_over_with_no_shot_missing_and_finds_the_peak_after_a_knock(lab):
    text = PEAK + 'optimizer = { strategy = "hold", wait_for_model = true, seed = 1 }'
    client = lab.write(text, "resume = true\nshots_per_log = 100", user=SHOT).serve("--start")
    lab.until(lambda status: status["spent"] > 150)
    lab.until(lambda status: abs(status["best"]["values"]["x"] - 0.66) < 0.01, state="running")
    with client.subscribe() as events:
        next(event for event in events if event["event"] == "rolled_over")
        lab.daemon.kill()
    lab.daemon.wait()
    lab.daemon.stdout.close()
    lab.serve()
    goal = client.status()["spent"] + 30
    lab.until(lambda status: status["spent"] > goal)
    client.stop()
    last = lab.until(state="idle")
    assert abs(last["best"]["values"]["x"] - 0.66) < 0.01
    numbers, sources, earlier = [], [], ""
    for run in results(lab):
        with open_log(run["log"]) as log:
            assert log.header.continues == earlier and log.result["shots"] == len(log)
            assert "collapse" not in [event.kind for event in log.events]
            numbers += [*log.shots["number"], *(attempt.number for attempt in log.attempts)]
            sources, earlier = [*sources, set(log.shots["source"])], log.path.name
    assert sorted(numbers) == list(range(len(numbers))) and len(numbers) >= last["spent"]
    assert "survey" not in sources[1] and "search" in sources[1]
    eventually(lambda: not list((lab.folder / "data").glob("*.journal")))
