"""A run that follows an earlier tuning, on the state machine alone."""

import random
from dataclasses import replace
from pathlib import Path

import pytest
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import Verdict
from shotloop.daemon.core.results import Comparison, Repeats
from shotloop.daemon.run.persistent import PreviousBest
from shotloop.daemon.run.start_check import AS_GOOD, signal_is_gone

EXTERNAL = "shot.external = true\nparameters.x = { min = 0, max = 1, start = 0.2 }\n"


def morning(lab, cost, **plan):
    lab.command("start", **plan)
    while lab.manager.active:
        shot = lab.command("ask")
        if shot["shot"] is not None:
            lab.command("tell", shot=shot["shot"], cost=cost())
        lab.wait(4)
    return lab.state.result


def retuned():
    text = EXTERNAL + "health.watch = false\nstop = { shots = 12, start_within = 0.05 }"
    lab = Driven(parse_experiment(text, Path()))
    assert morning(lab, lambda: -100).shots == 12
    return lab


def test_a_retune_ends_at_once_while_the_start_is_as_good_as_the_last_tuning():
    lab = retuned()
    results = [morning(lab, lambda level=level: level) for level in (-98, -96, -94)]
    assert [result.shots for result in results] == [3, 3, 12]
    assert (results[0].best.values, results[0].best.cost) == ({"x": 0.2}, -98)


@pytest.mark.parametrize("plan", [{"shots": 3}, {"duration": 10}, {"freeze": {"x": 0.2}}])
def test_a_trial_is_no_tuning_to_match(plan):
    lab = retuned()
    morning(lab, lambda: -50, **plan)
    assert morning(lab, lambda: -50).shots == 12


def test_a_retune_ends_at_once_for_a_lab_whose_results_come_late_too():
    lab, late = retuned(), []
    lab.command("start")
    while lab.manager.active:
        shot = lab.command("ask")["shot"]
        late += [] if shot is None else [shot]
        if late and (shot is None or len(late) > 3):
            lab.command("tell", shot=late.pop(0), cost=-99.0)
    assert (lab.state.result.shots, lab.state.result.reason) == (6, AS_GOOD)


def test_a_poor_day_is_no_tuning_to_match_once_the_start_does_much_better():
    lab = retuned()
    assert [morning(lab, lambda level=level: level).shots for level in (-40, -70, -70)] == [
        12,
        12,
        3,
    ]


def test_a_morning_with_no_light_keeps_the_start_and_the_mark_and_holds_nothing():
    stages = '[[stages]]\nshots = 50\n[[stages]]\nstrategy = "hold"\nshots = 1'
    lab = Driven(parse_experiment(EXTERNAL + "health.watch = false\n" + stages, Path()))
    rng = random.Random(0)
    for level in (-100, 0):
        lab.command("start")
        while lab.status.state == "running":
            if (shot := lab.command("ask"))["shot"] is not None:
                lab.command("tell", shot=shot["shot"], cost=rng.gauss(level, 0.3))
            lab.wait(4)
    assert (lab.status.stage, lab.status.cause, lab.state.space.start) == (
        "hold",
        "lost",
        {"x": 0.2},
    )
    assert "no_signal" in [event.kind for event in lab.outbox.alerts]
    assert lab.persistent.tuned["run/tune"].cost < -99


@pytest.mark.parametrize(("best", "is_gone"), [(12, False), (-12, False), (140, True)])
def test_a_clear_gain_is_no_lost_signal_however_small_beside_the_last_tuning(best, is_gone):
    start, best = (Repeats({}, cost, 1.0, 5, 0) for cost in (144, best))
    settings = replace(retuned().state.settings, last_tuned=-1e6)
    assert signal_is_gone(settings, Comparison(best, start, Verdict.BETTER, "")) == is_gone


def test_noise_seldom_passes_a_poor_start_for_a_good_one():
    rng = random.Random(0)
    early = [morning(retuned(), lambda: rng.gauss(-92, 6)).shots < 12 for _ in range(40)]
    assert sum(early) <= 1


@pytest.mark.parametrize(("most", "start"), [(3, 0.9), (1, 0.2)])
def test_a_morning_does_not_start_at_a_setting_that_is_known_to_cross_a_new_limit(most, start):
    lab = Driven(parse_experiment(EXTERNAL + f"limits.heat.max = {most}", Path()))
    lab.folder.last_best = lambda _: PreviousBest("old.h5", {"x": 0.9}, {"heat": 2.0})
    lab.command("start", from_best=True)
    assert lab.command("ask")["values"] == {"x": start}


def test_a_run_can_stop_when_the_model_is_settled():
    lab = Driven(parse_experiment(EXTERNAL + "stop.when_settled = true", Path()))
    lab.command("start")
    lab.trainer_says(ipc.Estimate(None, 0, 0))
    assert lab.manager.active
    lab.trainer_says(ipc.Estimate(None, 0, 0, settled=True))
    assert lab.state.result.reason == "there is nothing left to gain"
