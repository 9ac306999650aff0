"""The apparatus guards itself, and the log holds what it did: judged by the bench's own record."""

import contextlib
import json
import os
import signal
import time
from pathlib import Path

import pytest
from lab import eventually, is_running

from shotloop.daemon import open_log
from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

EXPERIMENT = """
optimizer.strategy = "random"
objective.maximize = "signal"
health.watch = false
[instruments.coil]
address = "{coil}"
timeout = 0.3
setup = {{ output = 1 }}
safe = {{ output = 0 }}
quantities.amps = {{ get = 'GET? "amps"', set = 'SET "amps",{{value}}' }}
quantities.output = {{ get = 'GET? "output"', set = 'SET "output",{{value}}' }}
quantities.heat = {{ get = 'GET? "heat"' }}
[instruments.meter]
address = "{meter}"
quantities.signal = {{ get = 'READ? "signal"' }}
[parameters.amps]
sets = "coil.amps"
min = 1
max = 2
start = 1.5
safe = 0
max_slew = 30
[interlocks.heat]
read = "coil.heat"
max = 60
[shot]
read.signal = "meter.signal"
"""
STUCK = {
    "sleeps": "time.sleep(1000)",
    "swallows interrupts": "while True:\n        with suppress(BaseException): time.sleep(1000)",
    "holds the interpreter": "ctypes.PyDLL(None).sleep(1000)",
}
FUNCTION = """
import ctypes, time
from contextlib import suppress
def shot(values, instruments):
    open("stuck", "w").close()
    %s
"""
SUSPENDS_THE_DAEMON = FUNCTION % (
    f"import os; os.kill(os.getppid(), {signal.SIGSTOP:d}); {STUCK['holds the interpreter']}"
)
SPARE_REPORTS = """
from shotloop.daemon.core.link import Link
def poll(link, seconds, poll=Link.poll):
    if getattr(message := poll(link, seconds), "in_charge", 0):
        open("standing by", "w").close()
    return message
Link.poll = poll
"""


@pytest.fixture
def bench(request):
    coil, meter = Rig({"amps": 0.0, "output": 0.0, "heat": 20.0}), Rig()
    meter.source = lambda _: coil.state["amps"] * coil.state["output"]
    with Bench({"coil": coil, "meter": meter}, serial=getattr(request, "param", ())) as bench:
        yield bench


def write(lab, bench, more="", daemon="", **files):
    return lab.write(EXPERIMENT.format(**bench.addresses) + more, daemon, **files)


def stuck_in(lab, bench, how):
    write(lab, bench, 'function = "user.py:shot"', user=FUNCTION % STUCK[how]).serve("--start")
    eventually((lab.folder / "stuck").exists)


def children_of(pid):
    return map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())


def is_safe(bench):
    return bench.true_value("coil", "amps") == bench.true_value("coil", "output") == 0


def switched_on_at(bench):
    """The current at each command that switched the output on."""
    amps, found = 0.0, []
    for event in bench.record(instrument="coil"):
        amps = event.value if event.quantity == "amps" else amps
        if (event.kind, event.quantity) == ("set", "output") and event.value > event.before:
            found.append(amps)
    return found


def assert_log_is_true(lab, within=1e-6):
    lab.client.stop()
    with lab.log() as log:
        good = log.shots["status"] == "ok"
        assert log.readings["signal"][good] == pytest.approx(
            log.parameters["amps"][good], abs=within
        )
        return [event.kind for event in log.events]


@pytest.mark.parametrize("bench", [(), ("coil",)], indirect=True, ids=["socket", "serial"])
def test_a_supply_that_was_reset_is_never_switched_on_at_its_default(lab, bench):
    client = write(lab, bench, "settle = 0.02").serve("--start")
    lab.more_shots(2)
    # Within the bounds, or the guard might go safe first, between two shots.
    bench.power_cycle("coil", {"amps": 1.9})
    if "ASRL" in bench.addresses["coil"]:
        status = lab.until(lambda status: status["parked"], state="paused", cause="failure")
        assert "was reset, or changed by somebody else" in status["reason"]
        client.resume()
    lab.more_shots(3)

    client.pause()
    lab.until(state="paused")
    bench.power_cycle("coil", {"amps": 3.0})
    lab.until(lambda status: "beyond the bounds" in status["reason"] and is_safe(bench))
    assert switched_on_at(bench) == [0, 0], "reading an interlock sets nothing up"
    client.resume()
    lab.more_shots(2)
    assert switched_on_at(bench) == [0, 0, 0]
    assert ("reconnected" in assert_log_is_true(lab)) == ("TCPIP" in bench.addresses["coil"])


def test_nothing_is_set_up_while_an_instrument_s_own_interlock_objects(lab, bench):
    bench.turn("coil", "heat", 95.0)
    write(lab, bench).serve("--start")
    lab.until(lambda status: status["parked"], state="halted")
    assert switched_on_at(bench) == []


def test_another_instrument_at_the_same_address_gets_nothing_until_a_person_resumes(lab, bench):
    client = write(lab, bench).serve("--start")
    lab.more_shots(2)
    bench.instruments["coil"].identity = "shotloop,Simulated rig,another,1"
    bench.outage("coil", 0)
    status = lab.until(lambda status: status["parked"])
    assert (status["apparatus"]["state"], is_safe(bench)) == ("unsafe", False)
    assert "now answers as" in status["reason"]
    client.resume()
    lab.more_shots(2)


def test_a_hand_on_a_knob_pauses_the_run_and_is_not_thrown_back(lab, bench):
    client = write(lab, bench).serve("--start")
    lab.more_shots(1)
    meter = bench.instruments["meter"]
    source = meter.source

    # During a reading, as a hand between our read and our write cannot be seen.
    def turn_once(name):
        meter.source = source
        bench.turn("coil", "amps", 0.4)
        return source(name)

    meter.source = turn_once
    assert "reads 0.4" in lab.until(state="paused", cause="disturbed")["reason"]
    assert bench.true_value("coil", "amps") == 0.4
    client.resume()
    lab.more_shots(1)
    assert_log_is_true(lab)


@pytest.mark.parametrize(
    ("flaw", "within"),
    [({"speed": 8.0}, 2e-3), ({"step": 0.02, "decimals": 2}, 0.011), ({"step": 0.005}, 3e-3)],
    ids=["slow", "rounding", "on a grid"],
)
def test_a_slow_or_coarse_knob_is_waited_for_and_allowed_for(lab, bench, flaw, within):
    bench.impair("coil", "amps", **flaw)
    write(lab, bench, "[stop]\nshots = 8\nat_end = 'best'")
    done = lab.cli("run", lab.config, "--json")
    result = json.loads(done.stdout)
    assert done.returncode == 0
    best = result["best"]["values"]["amps"]
    assert bench.true_value("coil", "amps") == pytest.approx(best, abs=within)
    with open_log(result["log"]) as log:
        assert set(log.shots["status"]) == {"ok"}
        assert log.readings["signal"] == pytest.approx(log.parameters["amps"], abs=within)


def test_a_knob_that_clamps_silently_gives_no_good_shot_beyond_the_clamp(lab, bench):
    bench.impair("coil", "amps", limits=(0, 1.6))
    client = write(lab, bench, "retries = 0").serve("--start")
    lab.more_shots(1)
    client.call("shoot", values={"amps": 1.9})
    lab.until(lambda status: status["failed"])
    assert any("but stays at 1.6" in shot["note"] for shot in client.shots()["shots"])
    assert_log_is_true(lab, within=0.006)


def test_a_knob_that_clamps_above_its_safe_value_does_not_hold_up_the_next_run(lab, bench):
    text = EXPERIMENT.format(**bench.addresses).replace("setup = { output = 1 }", "")
    bench.impair("coil", "amps", limits=(0.7, 5))
    client = lab.write(text).serve()
    for _ in range(2):
        client.start(shots=2)
        status = lab.until(lambda status: status["state"] in ("idle", "paused"))
        assert (status["shots"], status["failed"], status["apparatus"]["state"]) == (2, 0, "unsafe")


def test_a_supply_that_ignored_its_safe_ramp_is_ramped_once_a_person_has_looked(lab, bench):
    text = EXPERIMENT.format(**bench.addresses).replace("max_slew = 30", "max_step = 0.25")
    client = lab.write(text).serve()
    client.start(shots=1, at_end="best")
    lab.until(state="idle")
    coil = bench.instruments["coil"]
    coil.apply = lambda name, value: None
    client.abort()
    status = lab.until(lambda status: status["apparatus"]["state"] == "unsafe")
    assert "--at amps=VALUE" in status["apparatus"]["message"]
    del coil.apply
    eventually(lambda: bench.true_value("coil", "output") == 0)
    assert bench.true_value("coil", "amps") == 1.5
    assert lab.cli("check", lab.config, "--offline", "--at", "amps=1.5").returncode == 0
    lab.until(lambda status: status["apparatus"]["state"] == "safe")
    assert is_safe(bench)
    assert max(event.before - event.value for event in bench.record("set", "coil", "amps")) < 0.26


@pytest.mark.parametrize("how", STUCK)
def test_interlocks_are_read_whatever_the_user_s_code_does(lab, bench, how):
    stuck_in(lab, bench, how)
    bench.turn("coil", "heat", 95.0)
    assert lab.until(lambda status: status["parked"], state="halted")["parked"]["safe"]
    assert is_safe(bench)


@pytest.mark.parametrize("how", STUCK)
def test_the_apparatus_outlives_the_daemon_to_go_safe(lab, bench, how):
    stuck_in(lab, bench, how)
    apparatus = lab.client.status()["processes"]["apparatus"]
    lab.daemon.kill()
    eventually(lambda: is_safe(bench) and not is_running(apparatus))


def test_a_suspended_daemon_s_apparatus_goes_safe_and_the_run_carries_on_later(lab, bench):
    write(lab, bench).serve("--start")
    lab.more_shots(2)
    lab.daemon.send_signal(signal.SIGSTOP)
    eventually(lambda: is_safe(bench))
    lab.daemon.send_signal(signal.SIGCONT)
    lab.more_shots(3)
    assert "unattended" in assert_log_is_true(lab)


def test_an_exception_in_the_main_loop_while_idle_at_the_best_ends_safe(lab, bench):
    lab.patch("daemon", "import signal\nsignal.signal(signal.SIGUSR1, lambda *_: 1 / 0)")
    write(lab, bench).serve().start(shots=3, at_end="best")
    assert lab.until(state="idle")["apparatus"]["state"] == "live"
    lab.daemon.send_signal(signal.SIGUSR1)
    assert (lab.daemon.wait(), is_safe(bench)) == (1, True)


@pytest.mark.parametrize("command", ["run", "serve"])
def test_a_program_that_is_ending_waits_out_an_outage(lab, bench, command):
    write(lab, bench).launch(command).start()
    lab.more_shots(2)
    bench.outage("coil", 2.0)
    lab.daemon.terminate()
    lab.daemon.wait()
    assert is_safe(bench)


@pytest.mark.parametrize("edit", ["typo", "rewired", "deleted"])
def test_safe_goes_by_the_file_as_served_when_everything_was_killed(lab, bench, edit):
    write(lab, bench).serve("--start")
    lab.more_shots(2)
    lab.daemon.send_signal(signal.SIGSTOP)
    for child in children_of(lab.daemon.pid):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
    lab.daemon.kill()
    lab.daemon.wait()
    text = lab.config.read_text()
    if edit == "deleted":
        lab.config.unlink()
    else:
        rewired = text.replace("safe = 0\n", "").replace("safe = { output = 0 }", "")
        lab.config.write_text(text + "shots = 1 000" if edit == "typo" else rewired)
    assert not is_safe(bench)
    assert (lab.cli("safe", lab.config).returncode, is_safe(bench)) == (0, True)


def test_go_to_best_waits_for_the_knobs_and_fails_if_they_do_not_arrive(lab, bench):
    write(lab, bench).serve().start(shots=3)
    best = lab.until(state="idle")["best"]["values"]["amps"]
    assert (lab.cli("go-to-best").returncode, bench.true_value("coil", "amps")) == (0, best)
    lab.client.abort()
    lab.until(lambda status: status["parked"])
    bench.impair("coil", "amps", limits=(0, 0.5))
    done = lab.cli("go-to-best")
    assert (done.returncode, "stays at 0.5" in done.stderr, is_safe(bench)) == (1, True, True)


def test_a_reset_in_the_middle_of_setup_is_not_switched_on(lab, bench):
    coil = bench.instruments["coil"]
    apply = coil.apply
    coil.state["mode"] = 0.0

    def reset_once(name, value):
        apply(name, value)
        if name == "mode" and not bench.record("panel"):
            coil.force("amps", 3.0, "panel")

    coil.apply = reset_once
    mode = """setup = { mode = 1, output = 1 }\nquantities.mode = { set = 'SET "mode",{value}' }"""
    text = EXPERIMENT.format(**bench.addresses).replace("setup = { output = 1 }", mode)
    lab.write(text).serve("--start")
    lab.more_shots(1)
    assert switched_on_at(bench) == [0]


def test_the_safe_ramp_does_not_throw_back_a_knob_that_a_hand_took_down(lab, bench):
    text = EXPERIMENT.format(**bench.addresses).replace("max_slew = 30", "max_slew = 2")
    client = lab.write(text).serve("--start")
    lab.more_shots(1)
    coil = bench.instruments["coil"]
    apply = coil.apply

    def turn_down_once(name, value):
        apply(name, value)
        if name == "amps" and value < 0.9 and not bench.record("panel"):
            coil.force("amps", 0.0, "panel")

    coil.apply = turn_down_once
    client.abort()
    lab.until(state="idle")
    turned = bench.record("panel")[0].time
    later = [event.value for event in bench.record("set", "coil", "amps") if event.time > turned]
    assert set(later) == {0}


def test_a_supply_that_resets_beyond_its_bounds_in_a_pause_is_made_safe(lab, bench):
    client = write(lab, bench).serve("--start")
    lab.more_shots(1)
    client.pause()
    lab.until(state="paused")
    bench.power_cycle("coil", {"amps": 3.0, "output": 1.0})
    assert "was reset" in lab.until(lambda status: status["parked"], cause="failure")["reason"]
    assert is_safe(bench)


def test_the_spare_goes_safe_when_the_daemon_is_suspended_and_the_apparatus_stuck(lab, bench):
    lab.patch("apparatus", SPARE_REPORTS)
    write(lab, bench, 'function = "user.py:shot"', user=SUSPENDS_THE_DAEMON).serve()
    eventually((lab.folder / "standing by").exists)
    lab.client.start()
    eventually(lambda: (lab.folder / "stuck").exists() and is_safe(bench))
    assert switched_on_at(bench) == [0]


def test_safe_goes_by_the_file_as_served_after_a_run_that_was_left_at_its_best(lab, bench):
    write(lab, bench, "[stop]\nshots = 2\nat_end = 'best'").cli("run", lab.config)
    lab.write("shot.external = true\nparameters.x = { min = 0, max = 1 }")
    assert not is_safe(bench)
    assert (lab.cli("safe", lab.config).returncode, is_safe(bench)) == (0, True)


@pytest.mark.parametrize(("quantity", "dies"), [("amps", False), ("output", False), ("amps", True)])
def test_what_leaves_its_safe_value_is_reported_and_left_alone(lab, bench, quantity, dies):
    often = "from shotloop.daemon.apparatus import guard\nguard.READ_WHILE_SAFE_EVERY = 0.05"
    lab.patch("apparatus", often)
    write(lab, bench, daemon="alert = 'touch alerted'").serve().start(shots=2)
    apparatus = lab.until(state="idle")["processes"]["apparatus"]
    if dies:
        os.kill(apparatus, signal.SIGKILL)
    time.sleep(0.3)
    assert not (lab.folder / "alerted").exists()
    bench.turn("coil", quantity, 1.0)
    eventually((lab.folder / "alerted").exists)
    assert bench.true_value("coil", quantity) == 1
    assert "has left its safe values" in lab.client.status()["apparatus"]["message"]


def test_a_new_daemon_does_not_take_up_the_last_one_s_watch(lab, bench):
    write(lab, bench).cli("run", lab.config, "--shots", 1)
    record = HardwareRecord(next(lab.folder.glob("locks/*.json")))
    assert record.watched
    lab.serve()
    assert not record.watched
