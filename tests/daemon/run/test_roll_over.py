"""A hold that goes on in a new log, on the state machine alone."""

from pathlib import Path

import pytest
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.errors import Refused

EXTERNAL = "shot.external = true\nparameters.x = { min = 0, max = 1, start = 0.2 }\n"


def test_a_new_log_carries_the_budget_the_time_and_the_pending_shots_across_a_restart():
    lab = Driven(parse_experiment(EXTERNAL + 'optimizer.strategy = "hold"', Path()))
    lab.command("start", shots=50)
    for number in range(6):
        lab.wait(1)
        lab.command("ask")
        if number >= 2:
            lab.command("tell", shot=number - 2, cost=1.0 + number)
    lab.manager.roll_over()
    for _ in range(2):
        status = lab.status
        assert (status.shots, status.spent, status.pending, status.elapsed) == (0, 4, 2, 6)
        lab.restart(resume=True)
    assert lab.command("tell", shot=4, cost=0.0)["counted"]
    assert lab.command("ask")["shot"] == 6


def test_a_late_or_repeated_tell_is_taken_after_a_restart_in_a_new_log():
    text = EXTERNAL + 'optimizer.strategy = "hold"\nshot.timeout = 5'
    lab = Driven(parse_experiment(text, Path()))
    lab.command("start")
    lab.command("tell", shot=lab.command("ask")["shot"], cost=1.0)
    lab.command("ask")
    lab.wait(6)
    lab.manager.roll_over()
    lab.restart(resume=True)
    assert [lab.command("tell", shot=shot, cost=1.0)["counted"] for shot in (0, 1)] == [False, True]
    with pytest.raises(Refused, match="already told"):
        lab.command("tell", shot=0, cost=2.0)
