"""How runs end and follow one another, on the state machine alone."""

from pathlib import Path

import pytest
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.ipc import Failure

KNOB = "[parameters.x]\nmin = 0\nmax = 1\nstart = 0.2\n%s\n[shot]\n%s"


def driven(knob="", shot="external = true", **plan):
    machine = Driven(parse_experiment(KNOB % (knob, shot), Path()))
    machine.command("start", **plan)
    return machine


def take(machine, cost, x=None):
    if x is not None:
        machine.propose(x=x)
    shot = machine.command("ask")
    machine.command("tell", shot=shot["shot"], cost=cost, bad=cost is None)
    return shot["values"]


def test_the_shot_that_hits_the_target_is_confirmed_though_the_model_has_not_seen_it():
    machine = driven(target_cost=0.1)
    take(machine, 0.5)
    machine.estimate(0.5, x=0.2)
    take(machine, 0.01, x=0.9)
    assert {"x": 0.9} in [machine.command("ask")["values"] for _ in range(2)]


@pytest.mark.parametrize(("first", "alerts"), [(None, ["no_signal"]), (0.5, [])])
def test_a_run_that_has_only_had_bad_shots_alerts_once_and_goes_on(first, alerts):
    machine = driven()
    take(machine, first)
    for _ in range(25):
        take(machine, None)
    assert [event.kind for event in machine.outbox.alerts] == alerts
    assert machine.command("ask")["values"]


def test_the_last_shot_of_the_budget_counts():
    machine = driven(shot='command = "true"', shots=2)
    machine.finish_job()
    machine.propose(x=0.2)
    machine.propose(x=0.9)
    machine.finish_job(cost=0.5)
    machine.estimate(0.5, x=0.2)
    machine.finish_job(cost=-100.0)
    assert machine.manager.active, "the model is given a moment"
    machine.wait(10)
    assert machine.state.result.best.values == {"x": 0.9}


def test_a_lost_last_shot_is_given_out_again():
    machine = driven(shots=2)
    take(machine, 1.0)
    lost = machine.command("ask")
    for _ in range(3):
        assert machine.command("ask")["shot"] is None
        machine.wait(25)
    assert take(machine, 1.0) == lost["values"]


def test_max_step_holds_from_one_run_to_the_next():
    machine = driven("max_step = 0.1", shots=4)
    machine.command("queue", runs=[{"shots": 4}])
    for x in (0.2, 0.3, 0.4, 0.5):
        take(machine, 1.0, x)
    for _ in range(4):
        machine.wait(10)
    assert [take(machine, 1.0)["x"] for _ in range(3)] == pytest.approx([0.4, 0.3, 0.2])


def test_a_queue_that_was_cut_short_does_not_follow_another_run():
    machine = driven()
    machine.command("queue", runs=[{"shots": 500}])
    machine.command("abort")
    machine.command("start", shots=1)
    take(machine, 1.0)
    for _ in range(4):
        machine.wait(10)
    assert (machine.manager.state, len(machine.persistent.queue)) == ("idle", 1)


def test_time_runs_out_for_an_apparatus_that_is_never_ready():
    machine = driven(shot='command = "true"', duration=100)
    machine.finish_job()
    for _ in range(30):
        machine.wait(5)
        if machine.job:
            machine.fail_job(Failure.NOT_READY, "shot", "no lock")
    assert "no lock" in machine.state.result.reason


def test_a_cost_that_stands_for_infinity_is_a_bad_shot():
    machine = driven()
    take(machine, 1.7e308)
    assert machine.state.stats.statuses == {"bad": 1}


@pytest.mark.parametrize("repeats", [2, 3, 5])
def test_the_confirmation_s_last_shot_is_at_the_best_setting(repeats):
    machine = driven(target_cost=0.1, shots=10 * repeats)
    take(machine, 0.5)
    take(machine, 0.01, x=0.9)
    fired = [machine.command("ask")["values"]["x"] for _ in range(2 * repeats)]
    assert (fired.count(0.9), fired[-1]) == (repeats, 0.9)


@pytest.mark.parametrize("others", [1, 2, 3])
def test_so_it_is_when_other_shots_have_eaten_into_the_budget(others):
    machine = driven(shots=50)
    take(machine, 0.5)
    for _ in range(39):
        take(machine, 0.01, x=0.9)
    assert machine.state.confirmation
    for x in (0.4, 0.5, 0.6)[:others]:
        machine.command("shoot", values={"x": x})
    fired = [take(machine, 0.01)["x"] for _ in range(10)]
    assert (sum(0.3 < x < 0.7 for x in fired), fired[-1]) == (others, 0.9)
