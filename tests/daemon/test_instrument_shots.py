"""The real daemon on simulated instruments, judged by the instruments' own record."""

import itertools
import json
import signal

import pytest

from shotloop.daemon import open_log
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.supplies import RigolDP832

EXPERIMENT = """
optimizer.strategy = "random"

[instruments.supply]
driver = "rigol-dp800"
address = "{supply}"
timeout = 1
setup = {{ "ch1.voltage" = 12, "ch1.output" = true }}
safe = {{ "ch1.output" = false }}

[instruments.rig]
address = "{rig}"
timeout = 1
[instruments.rig.quantities]
trim = {{ get = 'GET? "trim"', set = 'SET "trim",{{value}}' }}
fire = {{ kind = "action", set = "*TRG" }}
signal = {{ get = 'READ? "signal"', units = "V" }}

[instruments.sensors]
address = "{sensors}"
timeout = 1
quantities.heat = {{ get = 'GET? "heat"', units = "K" }}
quantities.lock = {{ get = 'GET? "lock"' }}

[parameters.coil]
sets = "supply.ch1.current"
min = 0.5
max = 2.5
safe = 0.0
max_slew = 40

[parameters.trim]
sets = "rig.trim"
min = -1
max = 1
max_step = 0.5

[interlocks]
heat = {{ read = "sensors.heat", max = 350 }}
lock = {{ read = "sensors.lock", equals = 1, action = "wait" }}

[objective]
maximize = "signal"

[shot]
"""
PLAIN_SHOT = 'trigger = "rig.fire"\nread = { signal = "rig.signal" }\n'


@pytest.fixture
def bench():
    supply, rig = RigolDP832(), Rig({"trim": 0.25})
    supply.state["ch1.current"] = 1.0
    rig.source = lambda _: supply.output("ch1.current") - rig.state["trim"] ** 2
    with Bench(
        {"supply": supply, "rig": rig, "sensors": Rig({"heat": 300.0, "lock": 1.0})}
    ) as bench:
        yield bench


def write(lab, bench, shot=PLAIN_SHOT, **files):
    return lab.write(EXPERIMENT.format(**bench.addresses) + shot, "safe_timeout = 0", **files)


def is_safe(bench):
    state = bench.instruments["supply"].state
    return state["ch1.current"] == 0 and not state["ch1.output"]


def assert_limits_were_kept(bench):
    coil = bench.record("set", "supply", "ch1.current")
    assert max(event.value for event in coil) <= 2.5
    for before, after in itertools.pairwise(coil):
        # The supply reads back to 1 mA.
        assert abs(after.value - before.value) <= 40 * (after.time - before.time) + 1e-3
    trim = [0.25, *(event.value for event in bench.record("set", "rig", "trim"))]
    assert max(abs(a - b) for a, b in itertools.pairwise(trim)) <= 0.5 + 1e-9


def test_check_moves_nothing_and_names_what_is_wrong(lab, bench):
    write(lab, bench)
    done = lab.cli("check", lab.config)
    assert done.returncode == 0
    assert "1.0 A" in done.stdout
    bench.switch_off("rig")
    bench.instruments["sensors"].state["heat"] = 400.0
    checks = json.loads(lab.cli("check", lab.config, "--json").stdout)["checks"]
    assert [c["key"] for c in checks if not c["ok"]] == ["instruments.rig", "interlocks.heat"]
    assert not bench.record("set") + bench.record("trigger")


def test_a_run_keeps_the_limits_and_never_starts_from_the_safe_value(lab, bench):
    client = write(lab, bench).serve()
    client.start(shots=25)
    with lab.log() as log:
        assert log.settings()[0] == {"coil": 1.0, "trim": 0.25}
        for values, signal_read in zip(log.settings(), log.readings["signal"], strict=True):
            assert signal_read == pytest.approx(values["coil"] - values["trim"] ** 2, abs=1e-3)
        assert log.cost.tolist() == (-log.readings["signal"]).tolist()
        assert (log.parameters.units("coil"), log.readings.units("signal")) == ("A", "V")
        assert "DP832" in log.header.instruments["supply"]
        assert log.result["parked"]["read_back"]["supply.ch1.output"] is False
        best = log.result["best"]["values"]
    assert len(bench.record("trigger")) == 25
    assert is_safe(bench)
    assert bench.instruments["rig"].state["trim"] == best["trim"]

    client.start(shots=4, at_end="best")
    with lab.log() as log:
        assert log.settings()[0] == {"coil": 1.0, "trim": best["trim"]}
        held = log.result["best"]["values"]["coil"]
    assert bench.instruments["supply"].output("ch1.current") == pytest.approx(held, abs=1e-3)
    client.abort()
    lab.until(lambda _: is_safe(bench))
    client.call("go_to_best")
    lab.until(lambda _: bench.instruments["supply"].state["ch1.current"] == held)
    bench.instruments["sensors"].state["heat"] = 400.0
    lab.until(lambda _: is_safe(bench))
    bench.instruments["sensors"].state["heat"] = 300.0
    lab.until(lambda status: status["apparatus"]["state"] == "safe", waiting_for=None)
    client.call("go_to_best")
    lab.until(lambda _: bench.instruments["supply"].state["ch1.current"] == held)

    assert "another shotloop is using the instrument" in lab.cli("safe", lab.config).stderr
    assert "another shotloop is using the data folder" in lab.cli("serve", lab.config).stderr
    lab.daemon.terminate()
    assert lab.daemon.wait() == 0
    assert is_safe(bench)
    assert_limits_were_kept(bench)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_in_the_safe_state(lab, bench, ending):
    write(lab, bench).launch("run")
    lab.more_shots(4)
    lab.daemon.send_signal(ending)
    assert lab.daemon.wait() == 130
    assert is_safe(bench)
    assert bench.instruments["rig"].state["trim"] == 0.25
    assert open_log(lab.logs()[0]).result["cause"] == "aborted"
    assert_limits_were_kept(bench)


def test_faults_are_retaken_and_a_late_reply_is_no_other_shots_reading(lab, bench):
    client = write(lab, bench, PLAIN_SHOT + "retries = 9").serve("--start")
    for instrument, fault, on in [
        ("rig", "late", "READ"),
        ("rig", "overload", "READ"),
        ("supply", "drop", ""),
    ]:
        lab.more_shots(2)
        bench.inject(instrument, fault, on)
    lab.more_shots(4)
    client.stop()
    with lab.log() as log:
        assert {attempt.instrument for attempt in log.attempts} == {"rig", "supply"}
        assert set(log.shots["status"]) == {"ok"}
        for values, signal_read in zip(log.settings(), log.readings["signal"], strict=True):
            assert signal_read == pytest.approx(values["coil"] - values["trim"] ** 2, abs=1e-3)
        # The dropped connection costs a trigger too if it is the read-back that meets it.
        assert len(bench.record("trigger")) - len(log) in (2, 3)


def test_interlocks_wait_or_halt(lab, bench):
    sensors = bench.instruments["sensors"].state
    client = write(lab, bench).serve("--start")
    lab.more_shots(2)
    sensors["lock"] = 0.0
    waiting = lab.until(lambda status: "'lock' tripped" in (status["waiting_for"] or ""))
    assert waiting["state"] == "running"
    assert not is_safe(bench)
    sensors["lock"] = 1.0
    lab.more_shots(2)

    client.pause()
    lab.until(pending=0)
    sensors["heat"] = 400.0
    halted = lab.until(lambda status: status["parked"], state="halted")
    assert "400.0 K, above the maximum of 350" in halted["reason"]
    assert is_safe(bench)
    switched = len(bench.record("set", "supply", "ch1.voltage"))
    assert client.resume()["shots"] == halted["shots"]
    lab.until(lambda status: status["parked"], state="halted")
    assert len(bench.record("set", "supply", "ch1.voltage")) == switched, "nothing was set up"

    sensors["heat"] = 300.0
    client.resume()
    lab.more_shots(2)

    bench.switch_off("sensors")
    assert "cannot be read" in lab.until(lambda status: status["parked"], state="halted")["reason"]
    assert is_safe(bench)
    assert_limits_were_kept(bench)


def test_a_fault_elsewhere_is_not_a_tripped_interlock_but_heat_during_settling_is(lab, bench):
    client = write(lab, bench, PLAIN_SHOT + "settle = 0.7\nmax_failures = 1").serve("--start")
    lab.more_shots(1)
    bench.switch_off("rig")
    lab.until(lambda status: status["parked"], state="paused", cause="failure")
    bench.switch_on("rig")
    sensors = bench.instruments["sensors"].state
    bench.instruments["rig"].note = lambda *_: sensors.update(heat=400.0)
    client.resume()
    lab.until(state="halted")
    client.abort()
    assert lab.log().attempts[-1].stage == "set"


def test_a_dead_instrument_is_named_and_keeps_no_other_from_safety(lab, bench):
    bench.switch_off("rig")
    client = write(lab, bench).serve("--start")
    status = lab.until(lambda status: status["parked"], state="paused", cause="failure")
    assert bench.addresses["rig"] in status["reason"]
    bench.switch_on("rig")
    client.resume()
    lab.more_shots(2)
    assert client.shots()["shots"][0]["values"]["coil"] == 1.0

    bench.inject("rig", "hang")
    lab.until(lambda _: bench.record("fault"))
    bench.switch_off("rig")
    client.abort()
    assert list(lab.log().result["parked"]["failures"]) == ["rig"]
    assert is_safe(bench)


def test_safe_needs_no_daemon_and_remembers_the_start(lab, bench):
    write(lab, bench)
    done = lab.cli("safe", lab.config)
    assert (done.returncode, is_safe(bench)) == (0, True)
    log = json.loads(lab.cli("run", lab.config, "--shots", 1, "--json").stdout)["log"]
    assert open_log(log).parameters["coil"].tolist() == [1.0]
    bench.switch_off("supply")
    done = lab.cli("safe", lab.config)
    assert (done.returncode, "NOT SAFE" in done.stdout) == (1, True)


def test_a_knob_that_cannot_be_read_keeps_no_knob_from_its_safe_value(lab, bench):
    text = f"""
[instruments.rig]
address = "{bench.addresses["sensors"]}"
timeout = 0.2
quantities.heat = {{ get = 'GET? "misspelt"', set = 'SET "heat",{{value}}' }}
quantities.lock = {{ get = 'GET? "lock"', set = 'SET "lock",{{value}}' }}
[parameters]
heat = {{ sets = "rig.heat", min = 0, max = 400, safe = 0 }}
lock = {{ sets = "rig.lock", min = 0, max = 1, safe = 0, max_slew = 100 }}
"""
    assert lab.write(text, "safe_timeout = 0").cli("safe", lab.config).returncode == 1
    assert bench.instruments["sensors"].state == {"heat": 0, "lock": 0}


def test_a_shot_function_gets_instruments_that_keep_the_limits(lab, bench):
    sequence = """
def shot(values, instruments):
    supply, rig = instruments["supply"], instruments["rig"]
    lit = rig.get("signal")
    supply.set("ch1.current", 0.0)
    dark = rig.get("signal")
    try:
        supply.set("ch1.current", 3.0)
    except ValueError as error:
        return {"signal": lit - dark, "refusal": str(error)}
"""
    write(lab, bench, 'function = "sequence.py:shot"', sequence=sequence)
    done = lab.cli("run", lab.config, "--shots", 3, "--json")
    with open_log(json.loads(done.stdout)["log"]) as log:
        assert log.readings["signal"] == pytest.approx(log.parameters["coil"], abs=1e-3)
        assert "coil = 3 is above its maximum of 2.5" in log.readings["refusal"][0]
    assert_limits_were_kept(bench)
