"""What the controller makes of each end of a job, with no process."""

from pathlib import Path

import pytest
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.ipc import Failure
from shotloop.daemon.core.records import Shot
from shotloop.daemon.run.apparatus_states import TRANSITIONS, Mode, Trigger

TEXT = """
objective.maximize = "power"
instruments.supply = { driver = "rigol-dp800", address = "never opened" }
interlocks.lock = { read = "supply.ch2.measured_power", min = 1, action = "wait" }
parameters.x = { min = 0, max = 1, start = 0.2, %s }
[shot]
read.power = "supply.ch1.measured_power"
"""
KNOB = 'sets = "supply.ch1.current", safe = 0'


def firing(knob=KNOB, shot="", **plan):
    """A run that has had one good shot at 0.2, and is firing at 0.9."""
    machine = Driven(parse_experiment(TEXT % knob + shot, Path()))
    machine.command("start", **plan)
    machine.propose(x=0.2)
    machine.propose(x=0.9)
    machine.finish_job()
    machine.finish_job()
    assert machine.job.values == {"x": 0.9}
    return machine


def test_every_state_is_reached_and_every_one_without_a_job_can_go_safe():
    assert {mode for row in TRANSITIONS.values() for mode in row.values()} == set(Mode)
    for row in TRANSITIONS.values():
        assert (Trigger.MAKE_SAFE in row) != (Trigger.FAILED in row)


def test_a_setting_that_trips_a_wait_is_left_for_the_last_good_one_and_is_bad_the_second_time():
    machine = firing()
    for _ in range(2):
        assert (type(machine.job), machine.job.values) == (ipc.Fire, {"x": 0.9})
        machine.fail_job(Failure.WAIT, moved=True)
        assert (type(machine.job), machine.job.values) == (ipc.Move, {"x": 0.2})
        machine.finish_job()
    shots = [record for record in machine.folder.journal if isinstance(record, Shot)]
    assert [(shot.values["x"], shot.status) for shot in shots] == [(0.2, "ok"), (0.9, "bad")]


def test_a_wait_that_came_before_the_knobs_moved_is_not_held_against_the_setting():
    machine = firing()
    for _ in range(3):
        machine.fail_job(Failure.WAIT)
        machine.finish_job()
    assert (machine.job.values, machine.status.bad) == ({"x": 0.9}, 0)


def test_a_knob_that_only_a_shot_can_move_is_taken_back_by_one():
    machine = firing('units = "V"', 'command = "true"')
    machine.fail_job(Failure.WAIT, moved=True)
    assert (machine.job.values, machine.job.despite_wait) == ({"x": 0.2}, True)
    machine.finish_job()
    assert (machine.job.values, machine.status.spent) == ({"x": 0.9}, 1)


def test_a_knob_that_somebody_moved_is_left_alone_until_a_person_resumes():
    machine = firing(shot="keep_warm = 1")
    machine.fail_job(Failure.DISTURBED)
    machine.wait(100)
    assert (machine.status.cause, machine.job) == ("disturbed", None)
    assert [event.kind for event in machine.outbox.alerts] == ["paused"]
    machine.command("resume")
    assert isinstance(machine.job, ipc.Connect)


def test_after_going_safe_unattended_the_run_connects_afresh_and_carries_on():
    machine = firing()
    machine.fail_job(Failure.UNATTENDED)
    for expected in (ipc.MakeSafe, ipc.Connect):
        assert isinstance(machine.job, expected)
        machine.wait(1)
        machine.finish_job()
        machine.wait(1)
    assert machine.job.values == {"x": 0.9}


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_program_that_is_ending_keeps_trying_for_the_safe_values(comes_back):
    machine = firing()
    machine.manager.controller.exits_after_run = True
    machine.command("abort")
    machine.fail_job(Failure.INTERRUPTED)
    for _ in range(59):
        machine.answer(ipc.SafeReport(failures={"supply": "away"}))
        assert (machine.status.apparatus.state, machine.status.result) == ("unsafe", None)
        machine.wait(1)
        assert machine.status.apparatus.state == "unsafe", "the warning stays during a try"
    machine.wait(2)
    machine.answer(ipc.SafeReport(failures={} if comes_back else {"supply": "away"}))
    assert machine.status.result.parked.safe == comes_back
    assert machine.events().count("unsafe") == 1


def test_a_run_that_cannot_reach_its_best_setting_goes_safe_and_says_so():
    machine = firing(at_end="best")
    machine.command("stop")
    machine.finish_job()
    machine.fail_job(Failure.FAULT, message="it sticks")
    machine.finish_job()
    assert machine.state.result.parked.safe
    assert "it sticks" in machine.state.result.parked.missed


def test_with_no_safe_values_nothing_is_called_safe():
    machine = firing('sets = "supply.ch1.current"')
    machine.fail_job(Failure.HALT)
    machine.finish_job()
    status = machine.status
    assert (status.state, status.parked.safe, status.apparatus.state) == ("halted", False, "left")
    assert status.apparatus.message.endswith("nothing to make safe; the knobs were left at x = 0.2")


def test_a_collapse_that_lasts_goes_safe():
    machine = firing()
    while machine.status.cause != "collapse":
        x, rows = machine.job.values["x"], machine.status.shots
        machine.propose(x=rows * 0.37 % 1)
        machine.finish_job(-(1 - (x - 0.5) ** 2) * (rows < 80) + 0.01 * (rows * 0.61 % 1))
        assert rows < 200
    machine.wait(1790)
    machine.finish_job()
    assert machine.status.apparatus.state == "live"
    machine.wait(11)
    assert (machine.status.cause, type(machine.job)) == ("lost", ipc.MakeSafe)


def test_a_wait_that_does_not_clear_at_the_last_good_setting_goes_on_at_the_start():
    machine = firing()
    machine.propose(x=0.95)
    machine.finish_job()
    machine.fail_job(Failure.WAIT, moved=True)
    places = []
    for _ in range(4):
        places.append(machine.job.values["x"])
        machine.fail_job(Failure.WAIT)
        machine.wait(4)
    assert places == [0.9, 0.9, 0.9, 0.2]
