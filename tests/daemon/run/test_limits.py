"""Limits in the state machine, with the trainer and the apparatus played by hand."""

import math
from pathlib import Path

import numpy as np
import pytest
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import Basis
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import ConfirmationBegun, Shot, ShotRequest
from shotloop.daemon.objective.evaluate import evaluate_for
from shotloop.daemon.objective.outcome import Outcome
from shotloop.daemon.run.repeats import confidence_of
from shotloop.daemon.trainer.learner import Learner
from shotloop.optimizer import Limit, Parameter, Space

EXTERNAL = """
parameters.x = { min = 0, max = 1, start = 0.2 }
shot.external = true
objective.maximize = "atoms"
limits.heat.max = 6
"""
HARDWARE = """
instruments.supply = { driver = "rigol-dp800", address = "never opened" }
parameters.x = { min = 0, max = 1, start = 0.2, sets = "supply.ch1.current", safe = 0 }
shot.read = { atoms = "supply.ch1.measured_power", heat = "supply.ch2.measured_power" }
objective.maximize = "atoms"
limits.heat.max = 6
"""


class Rig(Driven):
    """The atoms and the heat both rise with x, so the limit is at 0.6."""

    def __init__(self, text, **plan):
        super().__init__(parse_experiment(text, Path()))
        self.extra_heat = 0
        self.command("start", **plan)
        if self.job:
            self.finish_job()
            self.wait(4)

    @property
    def shots(self):
        shots = (record for record in self.folder.journal if isinstance(record, Shot))
        return [(shot.source, shot.values["x"]) for shot in shots]

    def readings(self, values):
        return {"atoms": 100 * values["x"], "heat": 10 * values["x"] + self.extra_heat}

    def fire(self, count=1):
        for _ in range(count):
            if isinstance(self.job, ipc.Fire):
                outcome = Outcome(readings=self.readings(self.job.values))
                result = evaluate_for(self.state.goal, outcome, self.job.values)
                self.answer(ipc.Measured(result, self.clock.wall, self.clock.wall))
            elif self.job:
                self.finish_job()
            elif self.manager.session and (asked := self.command("ask"))["shot"] is not None:
                self.command("tell", shot=asked["shot"], readings=self.readings(asked["values"]))
            else:
                self.wait(4)

    def propose(self, x, rows=None):
        rows = self.state.stats.rows if rows is None else rows
        self.trainer_says(ipc.Proposed(ShotRequest({"x": x}, "gp", 0, "p"), False, rows))

    def believe(self, x, confidence=0.99, noise=None):
        readings, rows = {"heat": 10.0 * x}, self.state.stats.rows
        best = self.state.goal.best({"x": x}, -100 * x, 1.0, Basis.MODEL, readings, confidence)
        self.trainer_says(ipc.Estimate(best, rows, rows, reading_noise=noise or {}))


def test_a_crossing_is_followed_by_a_step_back_and_by_nothing_planned_before_it():
    rig = Rig(EXTERNAL + "shot.repeats = 2", target_cost=-70)
    rig.fire(2)
    for x in (0.8, 0.9):
        rig.propose(x)
    rig.fire()
    rig.propose(0.95, rows=2)
    rig.fire(3)
    assert rig.shots[2:] == [("gp", 0.8), ("retreat", 0.2), ("fallback", 0.2), ("repeat", 0.2)]
    (event,) = [event for event in rig.outbox.events if event.kind == "crossed"]
    assert "heat is 8, above its limit of 6" in event.message
    assert (rig.status.phase, rig.status.best.values) == ("optimising", {"x": 0.2})
    assert rig.status.best.readings == {"atoms": 20, "heat": 2}


def test_a_reading_that_only_noise_took_past_the_limit_needs_no_step_back():
    rig = Rig(EXTERNAL)
    rig.fire()
    rig.believe(0.5, noise={"heat": 0.1})
    for x in (0.62, 0.63):
        rig.propose(x)
    rig.fire(3)
    assert rig.shots[1:] == [("gp", 0.62), ("gp", 0.63), ("retreat", 0.2)]


def test_from_outside_it_waits_for_the_model_and_does_not_go_back_to_the_start():
    rig = Rig(EXTERNAL, start={"x": 0.9}, shots=50)
    rig.fire(3)
    assert (rig.shots, rig.status.best) == ([("start", 0.9)], None)
    for x in (0.8, 0.7, 0.5):
        rig.propose(x, rows=1)
    rig.fire(3)
    rig.believe(0.5)
    rig.command("stop", confirm=True)
    rig.fire(8)
    assert rig.shots[4:] == [("confirm-best", 0.5)] * 5
    result = rig.state.result
    assert (result.best.values, result.unmet, result.best.confidence) == ({"x": 0.5}, "", 1)
    assert "at the start heat is 9" in result.confirmation.message


def test_a_start_beyond_a_limit_that_may_be_crossed_is_not_kept_for_its_lower_cost():
    rig = Rig(EXTERNAL + "limits.heat.may_cross = true", start={"x": 0.9})
    rig.fire()
    rig.believe(0.5)
    rig.command("stop", confirm=True)
    rig.fire(11)
    result = rig.state.result
    assert (result.best.values, result.confirmation.start.repeats) == ({"x": 0.5}, 5)
    assert "crossed" not in rig.events()


def test_a_start_that_no_shot_has_tried_is_not_fired_for_the_confirmation():
    rig = Rig(EXTERNAL, start={"x": 0.9})
    rig.propose(0.5)
    rig.fire()
    rig.command("stop", confirm=True)
    rig.fire(8)
    assert {x for _, x in rig.shots} == {0.5}
    assert "start was not repeated" in rig.state.result.confirmation.message


def test_a_best_setting_that_crosses_in_the_confirmation_gives_way_to_another():
    rig = Rig(EXTERNAL)
    rig.fire()
    rig.believe(0.55)
    rig.command("stop", confirm=True)
    rig.extra_heat = 1
    rig.fire(13)
    assert [x for _, x in rig.shots].count(0.55) == 1
    assert (rig.state.result.best.values, rig.state.result.unmet) == ({"x": 0.2}, "")


@pytest.mark.parametrize(("extra_heat", "kept"), [(0.3, 0.55), (3, 0.2)])
def test_with_no_budget_left_only_a_narrow_miss_gives_way_to_the_model_s_next_word(
    extra_heat, kept
):
    rig = Rig(EXTERNAL + "limits.heat.may_cross = true\nstop.confirm = 2", shots=20)
    rig.fire(15)
    rig.believe(0.59, noise={"heat": 0.1})
    rig.propose(0.3)
    rig.fire()
    rig.extra_heat = extra_heat
    rig.fire(4)
    rig.believe(0.55)
    result = rig.state.result
    assert (result.best.values, result.unmet) == ({"x": kept}, "")
    assert ("not confirmed" in result.confirmation.message) == (result.best.basis == "model")


def test_one_repeat_within_the_limits_keeps_the_start_when_the_best_is_beyond_them():
    rig = Rig(EXTERNAL + "limits.heat.may_cross = true\nstop.confirm = 2", shots=20)
    rig.fire(15)
    rig.believe(0.59, noise={"heat": 0.1})
    rig.fire()
    rig.command("shoot", values={"x": 0.1})
    rig.extra_heat = 3
    rig.fire(4)
    result = rig.state.result
    assert result.confirmation.start.repeats == 1
    assert (result.best.values, result.unmet) == ({"x": 0.2}, "")


@pytest.mark.parametrize("may_cross", ["true", "false"])
def test_the_apparatus_is_not_left_at_a_result_that_breaks_a_limit(may_cross):
    rig = Rig(HARDWARE + f"limits.heat.may_cross = {may_cross}", at_end="best", shots=50)
    rig.extra_heat = 10
    for _ in range(80):
        if rig.manager.active:
            rig.believe(0.3)
            rig.propose(0.25)
        rig.fire()
    result = rig.state.result
    assert "heat is 13 W, above its limit of 6 W" in result.unmet
    assert (result.parked.safe, bool(result.parked.missed)) == (True, True)
    assert "unmet" in [event.kind for event in rig.outbox.alerts]
    with pytest.raises(Refused, match="heat is 13"):
        rig.command("go_to_best")


def test_a_pause_steps_back_too_and_keeps_warm_only_within_the_limits():
    rig = Rig(HARDWARE + "shot.keep_warm = 1")
    rig.propose(0.8)
    rig.fire()
    rig.believe(0.8, confidence=0.1)
    rig.command("pause")
    rig.fire(4)
    assert rig.shots[1:] == [("gp", 0.8), ("retreat", 0.2), ("keep-warm", 0.2)]


def test_what_crossed_is_remembered_after_a_restart():
    rig = Rig(EXTERNAL, start={"x": 0.9})
    rig.fire()
    rig.restart(resume=True)
    rig.fire(3)
    assert len(rig.shots) == 1


def test_a_tell_must_have_what_a_limit_needs_and_one_with_no_number_is_a_bad_shot():
    rig = Rig(EXTERNAL)
    tell = {"command": "tell", "shot": rig.command("ask")["shot"]}
    with pytest.raises(Refused, match=r"limit on 'heat'.*did you mean 'heats'"):
        rig.command(**tell, readings={"atoms": 1, "heats": 1})
    with pytest.raises(Refused, match="'heat' needs numbers"):
        rig.command(**tell, readings={"atoms": 1, "heat": "3"})
    told = [rig.command(**tell, readings={"atoms": 1, "heat": None}) for _ in range(2)]
    assert [each["counted"] for each in told] == [True, False]
    (shot,) = [record for record in rig.folder.journal if isinstance(record, Shot)]
    assert (shot.status, shot.note, shot.readings["atoms"]) == ("bad", "heat came to nan", 1)


def test_a_limit_binds_every_number_of_a_trace_or_a_formula():
    goal = RunGoal(limits={"image": {"max": 9}, "abs(orbit) * x": {"max": 3}})
    readings = {"image": np.arange(900).reshape(30, 30), "orbit": [1, -2]}
    result = evaluate_for(goal, Outcome(1.0, readings=readings), {"x": 2})
    assert result.measures == {"image": [0, 899], "abs(orbit) * x": [2, 4]}
    assert goal.breaches(goal.all_limits, result.measures).count("above") == 2


def test_the_confirmation_s_confidence_is_not_overstated():
    """A setting that is right at the limit is as likely as not to be within it."""
    rng, plan = np.random.default_rng(0), ConfirmationBegun("", {}, {}, 5)
    repeats = ([{"heat": heat} for heat in rng.normal(6, 1, 5)] for _ in range(1000))
    confidences = np.array([confidence_of([Limit("heat", max=6)], each, plan) for each in repeats])
    assert math.isclose(confidences.mean(), 0.5, abs_tol=0.03)
    assert 0.02 < (confidences > 0.95).mean() < 0.06


def test_a_flag_that_sits_on_its_limit_in_every_repeat_has_met_it():
    plan = ConfirmationBegun("", {}, {}, 3, reading_noise={"locked": 0.2})
    assert confidence_of([Limit("locked", min=1)], [{"locked": 1.0}] * 3, plan) == 1


def test_an_earlier_shot_with_a_row_in_place_of_an_objective_is_passed_over():
    goal = RunGoal({"maximize": "atoms"}, {"atoms": "maximize", "heat": "minimize"})
    learner = Learner(goal, Space([Parameter("x", 0, 1)]), "auto", 0, {})
    seen = Shot(0, {"x": 0.5}, -1.0, readings={"atoms": 1.0, "heat": np.ones(3)})
    learner.learn(seen, None, None)
    assert learner.best().readings == {"atoms": 1.0}
