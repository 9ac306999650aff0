"""Readings that have gaps, change their length, go off scale or are only flags."""

import math

import numpy as np
import pytest

from shotloop.optimizer import Limit, Optimizer, Parameter, minimize


def knobs(start=0.2, **more):
    return [Parameter(name, 0, 1, start, **more) for name in "ab"]


def tune(optimizer, read, shots=24):
    """Towards (0.8, 0.8). `read(x, shot, rng)` gives the load. Returns the settings."""
    fired, rng = [], np.random.default_rng(0)
    for shot in range(shots):
        proposal = optimizer.ask()
        fired.append(x := np.array(list(proposal.values.values())))
        optimizer.tell(proposal, np.sum((x - 0.8) ** 2), readings={"load": read(x, shot, rng)})
    return np.array(fired)


LOADS = {
    "changing length": lambda x, _, rng: rng.normal(x.mean(), 0.003, rng.integers(3, 40)),
    "a row that is at times unread": lambda x, shot, _: None if shot % 3 == 2 else [x.mean(), 0],
    "a channel that is seldom read": lambda x, shot, _: [None if shot % 3 else x.mean(), 0.1],
    "gaps everywhere": lambda x, _, rng: np.where(rng.random(40) < 0.1, math.nan, x.mean()),
    "a long row with a gap": lambda x, *_: np.r_[math.nan, np.full(400, x.mean())],
    "a masked point": lambda x, *_: np.ma.array([x.mean(), 9], mask=[0, 1]),
    "infinite once": lambda x, shot, _: math.inf if shot == 8 else x.mean(),
    "off scale near the limit": lambda x, *_: 9.9e37 if x.mean() > 0.47 else x.mean(),
}


@pytest.mark.parametrize("kind", LOADS)
def test_the_limit_is_kept_and_approached(kind):
    optimizer = Optimizer(knobs(), limits=[Limit("load", max=0.5)])
    assert (tune(optimizer, LOADS[kind]).mean(axis=1) > 0.505).sum() == 0
    best = optimizer.best()
    assert 0.38 < np.mean(list(best.values.values())) <= 0.5
    assert best.confidence > 0.95


def test_a_gap_in_a_row_does_not_hide_a_crossing():
    assert Limit("row", max=1).excess([math.nan, 3]) == 2
    assert math.isnan(Limit("row", max=1).excess([math.nan]))


def test_a_flag_meets_its_limit_by_sitting_on_it():
    optimizer = Optimizer(knobs(), limits=[Limit("load", min=1)])
    assert (tune(optimizer, lambda x, *_: x.mean() < 0.5, 40).mean(axis=1) > 0.5).sum() <= 5
    best = optimizer.best()
    assert 0.35 < np.mean(list(best.values.values())) < 0.5
    assert best.confidence > 0.95
    assert best.readings["load"] >= 1


def test_steps_do_not_grow_while_a_limit_is_never_read():
    optimizer = Optimizer(knobs(), limits=[Limit("load", max=0.5)])
    assert np.abs(tune(optimizer, lambda *_: None) - 0.2).max() < 0.05
    assert optimizer.best().confidence == 0


def test_a_knob_with_a_fine_grid_begins_with_small_steps_too():
    optimizer = Optimizer(knobs(step=0.001), limits=[Limit("load", max=0.5)])
    assert np.abs(tune(optimizer, lambda x, *_: x.mean(), 2) - 0.2).max() < 0.045


def test_a_trust_region_does_not_hold_the_run_beyond_a_limit():
    optimizer = Optimizer(
        knobs(0.8), limits=[Limit("load", max=0.5)], options={"trust_region": 0.05}
    )
    assert tune(optimizer, lambda x, *_: x.mean())[-8:].mean(axis=1).max() < 0.505


def test_a_walk_goes_round_what_is_known_to_cross():
    def load(x):
        return 1 - np.sum((x - 0.5) ** 2)

    optimizer = Optimizer(knobs(0.1, max_step=0.1), "random", limits=[Limit("load", max=0.9)])
    for x in np.random.default_rng(0).random((40, 2)):
        optimizer.observe({"a": x[0], "b": x[1]}, 1.0, readings={"load": load(x)})
    optimizer.moved_to({"a": 0.1, "b": 0.1})
    fired = tune(optimizer, lambda x, *_: load(x), 30)
    assert max(map(load, fired)) < 0.905
    assert np.ptp(fired, axis=0).max() > 0.5


def squares(read):
    assert not np.abs(read["error"]).max() > 2
    return read["error"][0] ** 2 + read["error"][1] ** 2


def test_a_formula_may_refuse_predicted_readings_and_index_a_row_that_was_not_read():
    optimizer = Optimizer(knobs(), objective=squares)
    for _ in range(15):
        proposal = optimizer.ask()
        optimizer.tell(proposal, readings={"error": [v - 0.8 for v in proposal.values.values()]})
    with pytest.warns(UserWarning, match="a bad shot"):
        optimizer.tell(optimizer.ask(), readings={"error": None})
    assert optimizer.best().readings["error"] == pytest.approx([0, 0], abs=0.05)


def test_the_uncertainty_at_the_bottom_of_an_error_allows_for_the_unknown_noise():
    optimizer = Optimizer(knobs(), seed=1, objective=lambda read: np.sum(read["error"] ** 2))
    rng = np.random.default_rng(1)
    for _ in range(30):
        x = np.array(list((proposal := optimizer.ask()).values.values()))
        optimizer.tell(proposal, readings={"error": rng.normal(x - 0.8, 0.003)})
    best = optimizer.best()
    assert abs(best.cost - 2 * 0.003**2) < 2.5 * best.uncertainty < 2e-5


@pytest.mark.parametrize(("strategy", "start"), [("auto", 0.5), ("hold", 0.5), ("auto", 0.7)])
def test_a_run_that_begins_at_or_beyond_a_limit_heeds_the_earlier_run(strategy, start):
    optimizer = Optimizer(knobs(start), strategy, limits=[Limit("load", max=0.5)])
    rng = np.random.default_rng(0)
    for x in rng.uniform(0.35, 0.6, (25, 2)):
        load = rng.normal(x.mean(), 0.003)
        optimizer.observe(dict(zip("ab", x, strict=True)), -x.sum(), readings={"load": load})
    optimizer.new_run()
    first, ahead = optimizer.ask(), optimizer.ask()
    optimizer.tell(first, -2 * start, readings={"load": start})
    for proposal in (ahead, optimizer.ask()):
        assert 0.45 < np.mean(list(proposal.values.values())) < 0.5


def test_shots_from_before_a_limit_was_measured_bar_no_region():
    optimizer = Optimizer(knobs(), "gp", limits=[Limit("load", max=0.5)])
    for x in np.random.default_rng(0).random((30, 2)):
        optimizer.observe(dict(zip("ab", x, strict=True)), np.sum((x - 0.8) ** 2))
    assert 0.48 < tune(optimizer, lambda x, *_: x.mean(), 15).mean(axis=1).max() < 0.505


def test_a_freeze_that_rules_out_every_safe_shot_is_made_up_for_by_the_other_knobs():
    optimizer = Optimizer(knobs(), limits=[Limit("load", max=0.5)])
    tune(optimizer, lambda x, _, rng: rng.normal(x.mean(), 0.003), 16)
    optimizer.freeze("a", 0.9)
    assert tune(optimizer, lambda x, *_: x.mean(), 6).mean(axis=1).max() < 0.505


def test_the_search_does_not_keep_falling_over_a_cliff_nor_end_beyond_it():
    optimizer = Optimizer(knobs(), limits=[Limit("load", max=0.5)])
    fired = tune(optimizer, lambda x, *_: 0.05 + 0.9 * (x.mean() > 0.5), 45)
    assert (fired.mean(axis=1) > 0.5).sum() <= 4
    assert 0.42 < np.mean(list(optimizer.best().values.values())) <= 0.5


def test_a_context_that_rules_out_every_safe_shot_is_made_up_for():
    optimizer = Optimizer(knobs(), context=["room"], limits=[Limit("load", max=0.5)])
    for room in np.random.default_rng(0).uniform(-0.05, 0.05, 20):
        x = np.array(list((proposal := optimizer.ask({"room": room})).values.values()))
        optimizer.tell(proposal, np.sum((x - 0.8) ** 2), readings={"load": x.mean() + room})
    for found in (optimizer.best({"room": 0.42}), optimizer.ask({"room": 0.42})):
        assert np.mean(list(found.values.values())) < 0.08


def test_a_function_that_changes_its_setting_does_not_change_the_record():
    assert minimize(lambda v: v.pop("a"), knobs(), 2).shots[0].values == {"a": 0.2, "b": 0.2}
