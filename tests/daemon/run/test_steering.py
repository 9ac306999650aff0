"""Steering around restarts and the confirmation, on the state machine alone."""

from pathlib import Path

import pytest
from state_machine import Driven

from shotloop.daemon.config.load import fingerprint_of, parse_experiment
from shotloop.daemon.core.errors import Refused

TEXT = """
health.watch = false
shot.external = true
[parameters]
x = { min = 0, max = 1, start = 0.2 }
"""


def driven(text=TEXT, **plan):
    machine = Driven(parse_experiment(text, Path()))
    machine.command("start", **plan)
    return machine


def take(machine, x=None, cost=None):
    """One shot of a noiseless slope, on which a higher x is better."""
    if x is not None:
        machine.propose(x=x)
    shot = machine.command("ask")
    machine.command("tell", shot=shot["shot"], cost=-shot["values"]["x"] if cost is None else cost)
    return shot["values"]["x"]


def finish(machine):
    while machine.manager.active:
        take(machine)
        machine.wait(4)
        machine.wait(4)
    return machine.state.result


def confirming():
    """A run of 50 shots, with two of its confirmation left."""
    machine = driven(shots=50)
    for number in range(48):
        take(machine, 0.3 + number / 100 if number < 40 else None)
    assert machine.status.phase == "confirming"
    return machine


def test_a_stop_with_confirmation_outlives_a_restart_and_holds_the_queue():
    machine = driven()
    machine.command("queue", runs=[{"shots": 500}])
    take(machine, 0.9)
    machine.command("stop", confirm=True)
    machine.restart(resume=True)
    assert machine.status.stop_requested
    result = finish(machine)
    machine.wait(10)
    assert (result.cause, result.best.basis) == ("stopped", "confirmed")
    assert (machine.status.state, machine.status.queue) == ("idle", [{"shots": 500}])


def test_a_queue_that_was_cut_short_stays_so_after_a_restart():
    machine = driven()
    machine.command("queue", runs=[{"shots": 500}])
    machine.command("stop")
    machine.command("start", shots=2)
    machine.restart(resume=True)
    assert finish(machine).cause == "finished"
    assert (machine.status.state, len(machine.status.queue)) == ("idle", 1)


def test_a_paused_run_can_be_confirmed_and_stopped():
    machine = driven()
    take(machine, 0.9)
    machine.command("pause")
    machine.command("stop", confirm=True)
    assert finish(machine).confirmation.verdict == "better"


def test_a_manual_shot_outlives_a_restart():
    machine = driven()
    machine.command("shoot", values={"x": 0.77})
    machine.restart(resume=True)
    assert take(machine) == 0.77


@pytest.mark.parametrize("has_model", [False, True])
def test_a_discarded_shot_is_never_the_best(has_model):
    machine = driven()
    take(machine, 0.4)
    take(machine, 0.5)
    take(machine, 0.1, cost=-99.0)
    if has_model:
        machine.estimate(-99.0, x=0.1)
    machine.command("discard", first=2, last=2)
    machine.command("stop")
    assert (machine.state.result.best.values, machine.state.result.best.cost) == ({"x": 0.5}, -0.5)


def test_a_long_span_of_false_records_leaves_the_best_from_before_it():
    machine = driven()
    take(machine, 0.5)
    for _ in range(450):
        take(machine, 0.1, cost=-7.0)
    machine.command("discard", first=1, last=450)
    assert machine.status.best.values == {"x": 0.5}


@pytest.mark.parametrize(
    "steering",
    [
        {"command": "extend", "duration": 1e6},
        {"command": "set_strategy", "strategy": "de"},
        {"command": "discard", "first": 0, "last": 3},
        {"command": "set_bounds", "name": "x", "min": 0.5},
    ],
)
def test_steering_that_leaves_the_best_alone_keeps_the_confirmation(steering):
    machine = confirming()
    machine.command(**steering)
    result = finish(machine)
    assert (result.best.basis, result.confirmation.best.repeats) == ("confirmed", 5)
    assert result.confirmation.verdict == "better"


@pytest.mark.parametrize(
    "steering",
    [
        {"command": "extend", "shots": 100},
        {"command": "discard", "first": 39, "last": 39},
        {"command": "set_bounds", "name": "x", "max": 0.5},
    ],
)
def test_steering_that_reopens_the_search_or_rules_out_the_best_drops_it(steering):
    machine = confirming()
    machine.command(**steering)
    assert "searching" in machine.events()


def test_discarded_repeats_do_not_count_in_the_confirmation():
    machine = confirming()
    machine.command("discard", first=40, last=41)
    comparison = finish(machine).confirmation
    assert comparison.best.repeats + comparison.start.repeats == 8


def test_a_repeated_ask_gets_the_same_shot_even_after_a_restart():
    machine = driven()
    first = machine.command("ask", id="a")
    assert machine.command("ask", id="b")["shot"] == first["shot"] + 1
    machine.restart(resume=True)
    assert machine.command("ask", id="a") == first
    machine.command("tell", shot=first["shot"], cost=1.0)
    assert machine.command("ask", id="a")["shot"] == first["shot"] + 2


def test_a_repeated_tell_is_accepted_after_the_queue_has_moved_on():
    machine = driven(shots=1)
    machine.command("queue", runs=[{"shots": 1}, {"shots": 5}])
    for _ in range(2):
        take(machine, cost=1.0)
        for _ in range(3):
            machine.wait(10)
    assert machine.status.budget == 5
    assert machine.command("tell", shot=0, cost=1.0) == {"shot": 0, "counted": False}
    with pytest.raises(Refused, match="already told"):
        machine.command("tell", shot=0, cost=2.0)


@pytest.mark.parametrize("jump", [86400, -86400])
def test_setting_the_clock_changes_no_run_s_time(jump):
    machine = driven(TEXT.replace("[par", "shot.timeout = 50\n[par"), duration=100)
    held = machine.command("ask")["shot"]
    machine.wait(30, clock_set_by=jump)
    machine.restart(resume=True)
    assert (machine.status.state, machine.status.elapsed) == ("running", 30)
    assert list(machine.state.pending) == [held]
    machine.command("tell", shot=held, cost=1.0)
    machine.wait(71)
    assert machine.status.phase != "optimising"


def test_it_is_pausing_until_the_shot_under_way_has_ended():
    machine = driven()
    held = machine.command("ask")["shot"]
    machine.command("pause")
    assert (machine.status.state, machine.events()[-1]) == ("pausing", "pausing")
    machine.command("tell", shot=held, cost=1.0)
    assert (machine.status.state, machine.events()[-1]) == ("paused", "paused")


def test_the_last_result_is_there_after_a_restart_but_not_for_another_experiment():
    machine = driven()
    take(machine, 0.9)
    machine.command("stop")
    machine.boot()
    assert machine.command("best").values == machine.status.result.best.values == {"x": 0.9}
    machine.experiment = parse_experiment(TEXT.replace("max = 1", "max = 2"), Path())
    machine.boot()
    assert (machine.command("best"), machine.status.log) == (None, None)


def test_spelling_out_a_default_is_no_edit_of_a_run_s_meaning():
    assert fingerprint_of(TEXT) == fingerprint_of(TEXT.replace("start", "log = false, start"))
    assert fingerprint_of(TEXT) != fingerprint_of(TEXT.replace("0.2", "0.3"))


@pytest.mark.parametrize("shots_left", [1, 2, 30])
def test_a_reading_that_is_still_stuck_after_resume_never_gives_the_result(shots_left):
    machine = driven(TEXT.replace("health.watch = false", ""))
    for number in range(30):
        take(machine, number * 0.37 % 1)
    while machine.status.state == "running":
        take(machine, machine.status.shots * 0.37 % 1, cost=-5.0)
    paused_at = machine.status.shots
    assert (machine.status.cause, paused_at <= 40) == ("stuck", True)
    machine.command("extend", shots=paused_at + shots_left)
    machine.command("resume")
    while machine.manager.active and machine.status.state == "running":
        take(machine, machine.status.shots * 0.37 % 1, cost=-5.0)
        machine.wait(4)
        machine.wait(4)
    assert machine.status.shots <= paused_at + 10
    assert machine.status.best.cost > -1
