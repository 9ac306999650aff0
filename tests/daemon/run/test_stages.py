"""Campaigns of stages, on the state machine alone."""

import json
from pathlib import Path

import pytest
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import PauseCause
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.ipc import Failure

RIG = """
health.watch = false
objective.maximize = "power"
shot.read.power = "supply.ch1.measured_power"
shot.read.heat = "supply.ch2.measured_power"
interlocks.hot = { read = "supply.ch2.measured_power", max = 1 }
instruments.supply = { driver = "rigol-dp800", address = "never opened" }
parameters.x = { sets = "supply.ch1.current", min = 0, max = 1, start = 0.2, safe = 0 }
parameters.y = { sets = "supply.ch2.current", min = 0, max = 1, start = 0.4, safe = 0 }
"""
STAGES = """
[[stages]]
name = "a"
knobs = ["x"]
shots = 3
[[stages]]
name = "b"
knobs = ["y"]
shots = 3
objective.minimize = "heat"
[[stages]]
name = "c"
shots = 3
"""
EXTERNAL = "shot.external = true\nparameters.x = { min = 0, max = 1, start = 0.2 }\n"


class Campaign(Driven):
    """Its apparatus does all that it is asked, and a higher x + y is better."""

    def __init__(self, text=RIG + STAGES, **plan):
        self.jobs = []
        super().__init__(parse_experiment(text, Path()))
        self.command("start", **plan)

    def begin_job(self, job):
        self.jobs.append(job)
        super().begin_job(job)

    def step(self):
        if self.job:
            self.finish_job(-sum(self.job.values.values()) if type(self.job) is ipc.Fire else 0)
        else:
            self.wait(4)

    def until(self, condition):
        for _ in range(200):
            if condition():
                return
            self.step()
        raise AssertionError(self.status)

    def until_between_stages(self):
        self.folder.sealed = False
        self.until(lambda: self.state.result)

    def finish(self):
        self.folder.sealed = True
        self.until(lambda: self.status.state != "running" and not self.job)
        return [type(job).__name__ for job in self.jobs]

    def finish_until(self, state):
        self.folder.sealed = True
        self.until(lambda: self.status.state == state)
        return self.finish()

    def started(self):
        return [job.stage for job in self.jobs if type(job) is ipc.Connect]


def test_each_stage_moves_its_own_knobs_from_the_best_so_far_and_nothing_goes_safe_between():
    lab = Campaign()
    stage = ["Connect", "Fire", "Fire", "Fire"]
    assert lab.finish() == [*stage, "Move", *stage, "Move", *stage, "MakeSafe"]
    assert [job.afresh for job in lab.jobs[::5]] == [True, False, False]
    a, b = ([job.values for job in lab.jobs[first : first + 4]] for first in (1, 6))
    assert {values["y"] for values in a} == {0.4}
    assert a[3] == max(a[:3], key=lambda values: values["x"]) == b[0]
    assert {values["x"] for values in b} == {a[3]["x"]}
    assert len({values["y"] for values in b}) > 1


def test_a_knob_is_held_where_its_instrument_was_found():
    lab = Campaign((RIG + STAGES).replace("start = 0.4, ", ""))
    lab.answer(ipc.Identified({}, {"y": 0.9}, []))
    assert lab.state.settings.frozen == {"y": 0.9}


@pytest.mark.parametrize("resume", [True, False])
@pytest.mark.parametrize("saves", [True, False], ids=["saved", "only committed"])
@pytest.mark.parametrize("steps", range(1, 21))
def test_a_crash_neither_skips_nor_repeats_a_stage(steps, saves, resume):
    lab = Campaign()
    for _ in range(steps):
        before = lab.folder.saved
        lab.step()
    lab.folder.saved = lab.folder.saved if saves else before
    lab.restart(resume)
    lab.finish()
    if lab.status.state == "paused":
        assert not resume and lab.status.apparatus.state != "live"
        lab.command("resume")
        lab.finish()
    assert list(dict.fromkeys(lab.started())) == ["a", "b", "c"]
    assert [event.kind for event in lab.folder.events].count("started") == 3


@pytest.mark.parametrize("command", ["stop", "abort"])
@pytest.mark.parametrize("when", ["parking", "closing"])
def test_a_person_can_end_a_campaign_between_stages(command, when):
    lab = Campaign()
    lab.folder.sealed = False
    lab.until(lambda: lab.status.phase == when)
    lab.command(command)
    assert lab.finish()[-1] == "MakeSafe"
    lab.restart(resume=True)
    lab.finish()
    assert lab.started() == ["a"] and lab.status.state == "idle"


@pytest.mark.parametrize("when", ["parking", "closing"])
def test_a_pause_between_stages_leaves_the_knobs_on_and_outlasts_a_restart(when):
    lab = Campaign()
    lab.folder.sealed = False
    lab.until(lambda: lab.status.phase == when)
    lab.command("pause")
    assert lab.status.state == "pausing"
    assert "MakeSafe" not in lab.finish_until("paused")
    assert (lab.status.stage, lab.status.cause, lab.status.shots) == ("b", "user", 0)
    lab.restart(resume=True)
    assert lab.finish_until("paused").count("Fire") == 3
    lab.command("resume")
    assert lab.finish().count("Fire") == 9


def test_a_pause_before_a_queued_run_switches_nothing_on():
    lab = Campaign(RIG + "[stop]\nshots = 2")
    lab.command("queue", runs=[{}])
    lab.until_between_stages()
    lab.command("pause")
    assert lab.finish_until("paused")[-1] == "MakeSafe"


@pytest.mark.parametrize("when", ["parking", "closing"])
def test_after_a_trip_between_stages_the_next_waits_for_a_person(when):
    lab = Campaign()
    lab.folder.sealed = False
    lab.until(lambda: lab.status.phase == when)
    lab.manager.controller.handle(ipc.WentSafe(Failure.HALT, "too hot"))
    lab.act()
    assert lab.finish()[-1] == "MakeSafe"
    lab.restart(resume=True)
    lab.finish()
    assert lab.status.stage == "b" and lab.status.state != "running" and lab.started() == ["a"]


def test_a_knob_that_was_moved_as_a_stage_ended_is_not_thrown_back_by_the_next():
    lab = Campaign()
    lab.until(lambda: lab.status.phase == "parking")
    lab.fail_job(Failure.DISTURBED)
    lab.finish()
    assert (lab.status.stage, lab.status.cause, lab.started()) == ("b", "disturbed", ["a"])


def test_a_stage_whose_time_runs_out_with_no_signal_leads_to_no_other():
    lab = Campaign(RIG + STAGES.replace("shots = 3", "duration = 100", 1))
    lab.until(lambda: lab.status.shots == 2)
    lab.manager.run.pause(PauseCause.COLLAPSE, "the signal has gone")
    assert lab.finish_until("paused") and lab.status.stage == "a"
    lab.until(lambda: lab.status.stage == "b" and not lab.job)
    assert (lab.status.cause, lab.status.apparatus.state) == ("lost", "safe")


def test_a_freeze_and_narrower_bounds_hold_for_the_later_stages():
    lab = Campaign()
    lab.command("freeze", name="x", value=0.25)
    lab.command("release", name="x")
    lab.command("freeze", name="y", value=0.3)
    lab.command("set_bounds", name="x", max=0.21)
    lab.finish()
    settings = lab.state.settings
    assert (lab.status.stage, settings.frozen, settings.bounds) == (
        "c",
        {"y": 0.3},
        {"x": [0, 0.21]},
    )


@pytest.mark.parametrize("when", ["optimising", "parking", "closing"])
def test_a_campaign_that_an_edit_of_the_file_ends_raises_the_alert(when):
    lab = Campaign()
    lab.folder.sealed = False
    lab.until(lambda: lab.status.phase == when)
    lab.experiment = parse_experiment((RIG + STAGES).replace("max = 1, s", "max = 0.5, s"), Path())
    lab.restart(resume=True)
    lab.finish()
    assert lab.started() == ["a"] and "no further stage" in lab.outbox.alerts[-1].message


def test_a_stage_that_cannot_start_leaves_the_apparatus_safe():
    def full(header):
        raise OSError("the disk is full")

    lab = Campaign()
    lab.until_between_stages()
    lab.folder.begin = full
    assert lab.finish()[-1] == "MakeSafe"
    assert "the disk is full" in lab.outbox.alerts[-1].message


def test_a_stage_can_ask_to_go_safe_after_it():
    lab = Campaign(RIG + STAGES.replace('name = "a"', 'name = "a"\nat_end = "safe"'))
    assert lab.finish()[4:6] == ["MakeSafe", "Connect"] and lab.jobs[5].afresh


def test_a_stage_learns_only_from_those_with_its_objective_that_moved_all_its_knobs():
    same = STAGES.replace('objective.minimize = "heat"', "")
    for stages, count in ((STAGES, 0), (same, 2)):
        lab = Campaign(RIG + stages)
        lab.finish()
        assert len(lab.state.settings.warm_start) == count


def test_a_scan_lies_round_the_best_within_the_bounds_and_has_none_of_the_files_stop_rules():
    scan = "[stop]\nshots = 3\n[[stages]]\n[[stages]]\nscan.x = { points = 5, span = 0.6 }"
    lab = Campaign(RIG + scan)
    lab.until(lambda: lab.status.stage == "scan" and lab.state.connected)
    best, settings = lab.state.whole_space.start, lab.state.settings
    assert settings.bounds == {"x": [0, pytest.approx(best["x"] + 0.3)]}
    assert (settings.frozen, settings.options) == ({"y": best["y"]}, {"points": {"x": 5}})
    assert (settings.stop["shots"], settings.stop["confirm"]) == (None, 0)


def test_a_hold_gives_way_to_a_new_campaign_with_the_knobs_on():
    lab = Campaign(RIG + '[[stages]]\nshots = 3\n[[stages]]\nstrategy = "hold"')
    with pytest.raises(Refused, match="a run is going on"):
        lab.command("start", replace_hold=True, seed=1)
    lab.until(lambda: lab.status.stage == "hold" and lab.status.shots > 5)
    lab.command("start", replace_hold=True)
    lab.until(lambda: len(lab.started()) == 4)
    assert lab.started() == ["tune", "hold"] * 2
    assert ipc.MakeSafe not in map(type, lab.jobs)


def test_a_stop_calls_off_the_run_that_a_hold_was_giving_way_to():
    lab = Campaign(RIG + '[optimizer]\nstrategy = "hold"')
    lab.until(lambda: lab.status.shots > 2 and lab.job)
    lab.command("start", replace_hold=True)
    lab.command("stop", confirm=True)
    assert lab.finish()[-1] == "MakeSafe" and len(lab.started()) == 1


def test_a_reading_that_a_later_stage_will_miss_raises_the_alert_at_the_first_shot():
    stages = '[[stages]]\nshots = 9\n[[stages]]\nname = "b"\nobjective.maximize = "atms / x"'
    lab = Driven(parse_experiment(EXTERNAL + stages, Path()))
    lab.command("start")
    lab.command("tell", shot=lab.command("ask")["shot"], cost=1.0, readings={"atoms": 2.0})
    [alert] = lab.outbox.alerts
    assert "stage b needs atms" in alert.message and "did you mean 'atoms'" in alert.message


def test_a_total_that_is_already_spent_is_refused():
    lab = Campaign(RIG)
    lab.until(lambda: lab.status.spent == 5)
    with pytest.raises(Refused, match="5 shots are spent already; give 8 for 3 more"):
        lab.command("extend", shots=3)
    assert lab.status.budget is None


def test_a_result_that_comes_after_its_stage_is_noted_and_does_not_stop_the_lab():
    stages = 'shot.timeout = 5\n[[stages]]\nduration = 9\n[[stages]]\nname = "b"'
    lab = Driven(parse_experiment(EXTERNAL + stages, Path()))
    lab.command("start")
    lab.command("ask")
    for _ in range(4):
        lab.wait(6)
    assert lab.status.stage == "b"
    readings = {"row": {"dtype": "uint8", "shape": [2], "base64": "AQI="}, "trace": [0] * 999}
    assert not lab.command("tell", shot=0, cost=1.5, readings=readings)["counted"]
    noted = json.loads(json.dumps(lab.folder.events[-1].data))
    assert (noted["cost"], noted["readings"]) == (1.5, {"row": [1, 2]})


def test_a_knob_that_was_turned_just_before_a_start_does_not_pause_the_run():
    lab = Campaign(RIG, shots=2)
    lab.finish()
    assert lab.status.apparatus.state == "safe"
    lab.command("start", shots=2)
    lab.manager.controller.handle(ipc.LeftSafe("x reads 0.3"))
    assert (lab.status.state, lab.status.apparatus.state == "safe") == ("running", False)
