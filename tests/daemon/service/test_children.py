"""A helper process that hangs, or keeps failing, is noticed."""

import os
import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import zmq
from lab import eventually, is_running
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.records import ShotRequest
from shotloop.daemon.core.status import ProcessState
from shotloop.daemon.service.supervisor import CONNECTS_WITHIN, FAILING_AFTER, Role, Supervisor
from shotloop.daemon.service.trainer_proxy import HUNG_AFTER, TrainerProxy

FUNCTION = """
shot = { function = "rig.py:shot", period = 0.02 }
parameters.x = { min = 0, max = 1 }
parameters.y = { min = 0, max = 1 }
"""
RIG = "def shot(values): return values['x']"
ALERT = f"""alert = ["{sys.executable}", "-c", "print(input(), file=open('alerts', 'a'))"]"""
BROKEN_TRAINER = """
import sys
if "shotloop.daemon.trainer" in sys.orig_argv:
    import shotloop.optimizer
    shotloop.optimizer.Optimizer.ask = lambda *_: 1 / 0
"""


class SilentChild:
    process, state, failing, restarts = True, ProcessState.READY, False, 0

    def send(self, message):
        return True

    def inspect(self, now):
        return ""

    def replace(self):
        self.restarts += 1


def test_a_trainer_that_hangs_after_a_proposal_is_replaced():
    machine = Driven(
        parse_experiment("shot.external = true\nparameters.x = {min=0, max=1}", Path())
    )
    machine.command("start")
    child, storage = SilentChild(), SimpleNamespace(journal=SimpleNamespace(path="run.journal"))
    proxy = TrainerProxy(child, machine.manager, storage)
    proxy.instruct(news=True)
    proxy.handle(ipc.Proposed(ShotRequest({"x": 0.5}, "gp"), more_soon=False, run="run"))
    machine.clock.now += HUNG_AFTER + 1
    proxy.inspect()
    assert child.restarts == 1


def test_a_trainer_that_cannot_work_alerts_and_fails_the_run(lab):
    (lab.folder / "sitecustomize.py").write_text(BROKEN_TRAINER)
    lab.environment["PYTHONPATH"] = str(lab.folder)
    lab.write(FUNCTION, ALERT, rig=RIG)
    for budget in (["--shots", 21], []):
        done = lab.cli("run", lab.config, *budget)
        assert (done.returncode, "too fast" in done.stdout) == (1, False)
        assert "ZeroDivisionError" in done.stderr.splitlines()[-1]
    assert "the trainer keeps failing" in (lab.folder / "alerts").read_text()


def test_an_option_that_does_not_fit_the_parameters_fails_check(lab):
    lab.write(FUNCTION + "[optimizer]\noptions.trust_region = [0.1, 0.1, 0.1]", rig=RIG)
    done = lab.cli("check", lab.config)
    assert (done.returncode, "3 shares for 2 columns" in done.stderr) == (2, True)


def test_a_streamer_that_keeps_dying_pauses_the_run(lab):
    client = lab.write(FUNCTION, rig=RIG).serve("--start")
    killed = set()

    def kill_it():
        status = client.status()
        if (pid := status["processes"]["streamer"]) and pid not in killed:
            killed.add(pid)
            os.kill(pid, signal.SIGKILL)
        return status["cause"] == "storage"

    eventually(kill_it)
    assert len(killed) <= 5


def test_a_child_that_never_connects_is_replaced_and_then_counts_as_failing(tmp_path):
    (tmp_path / "mute.py").write_text("import time; time.sleep(600)")
    role = Role("mute", ipc.FromStreamer, environment={"PYTHONPATH": str(tmp_path)})
    with zmq.Context() as context, closing(Supervisor(context)) as supervisor:
        child = supervisor.add("mute", role)
        for _ in range(FAILING_AFTER):
            assert child.send(ipc.Stop())
            pid, now = child.pid, time.monotonic()
            assert (child.inspect(now), child.failing) == ("", False)
            assert "did not connect" in child.inspect(now + CONNECTS_WITHIN + 1)
            eventually(lambda pid=pid: not is_running(pid))
        assert child.failing


def test_pyvisa_is_not_loaded_before_an_experiment_needs_it():
    modules = "shotloop.daemon.service.daemon, shotloop.daemon.apparatus.__main__"
    code = f"import sys, {modules}; sys.exit('pyvisa' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
