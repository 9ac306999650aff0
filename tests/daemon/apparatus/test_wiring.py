"""Knobs as they are wired, judged by what the instruments were sent."""

import itertools
import json
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shotloop.daemon import open_log
from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.faults import JobError
from shotloop.daemon.apparatus.guard import raise_alert
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.safe_state import apply_safe_state
from shotloop.daemon.apparatus.starts import declare_positions, read_starts
from shotloop.daemon.config.load import ExperimentError, parse_experiment
from shotloop.daemon.config.wiring import Output, OutputSpec
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.syntax import ScpiError

RIGS = """
optimizer.strategy = "random"
stop.confirm = 0
objective.minimize = "x"
shot.read.x = "a.x"
[instruments.a]
address = "{a}"
timeout = 0.3
quantities.x = {{ get = 'GET? "x"', set = 'SET "x",{{value}}', min = -30, max = 30, units = "V" }}
quantities.steps = {{ kind = "integer", get = 'GET? "steps"', set = 'SET "steps",{{value}}' }}
quantities.blind = {{ set = 'SET "blind",{{value}}' }}
[instruments.b]
address = "{b}"
timeout = 0.3
quantities.x = {{ get = 'GET? "x"', set = 'SET "x",{{value}}' }}
[parameters.k]
min = 0
max = 10
"""
PAIR = 'sets = ["a.x", { to = "b.x", calibration = [[0, 9], [5, 4], [10, 3]] }]\nscale = 2\n'
BLIND = 'sets = "a.blind"\nscale = 2\nstart = 5\nsafe = 0\nmax_slew = 100\nmax_step = 1\n'


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOTLOOP_LOCKS", str(tmp_path / "locks"))
    with Bench({"a": Rig({"x": 10.0, "steps": 0, "blind": 8.0}), "b": Rig({"x": 4.0})}) as bench:
        yield bench


@pytest.fixture
def knobs(bench, tmp_path):
    made = []

    def knobs(keys, top=""):
        experiment = parse_experiment(top + RIGS.format(**bench.addresses) + keys, tmp_path)
        made.append(instruments := InstrumentSet(experiment))
        instruments.for_each(instruments.open)
        return Actuators(instruments)

    yield knobs
    for instruments in made:
        instruments.close()


def move(actuators, **values):
    actuators.move(actuators.experiment.by_output(values), time.sleep)


def sent(bench, instrument, quantity):
    return [event.value for event in bench.record("set", instrument, quantity)]


def longest_step(values):
    return max(abs(a - b) for a, b in itertools.pairwise(values))


@given(st.lists(st.floats(0.01, 100), min_size=2, max_size=8), st.floats(-50, 900), st.booleans())
def test_a_calibration_meets_its_points_and_can_be_undone(steps, value, falls):
    ys = [(-1) ** falls * round(y, 3) for y in itertools.accumulate(steps)]
    rows = [[10.0 * n, y] for n, y in enumerate(ys)]
    output = Output("k", OutputSpec(to="a.x", calibration=rows[::-1]))
    assert output.to_quantity([x for x, _ in rows]) == ys
    assert output.to_knob(output.to_quantity(value)) == pytest.approx(value, abs=1e-7)


def test_a_bound_that_just_meets_the_instrument_s_is_not_lost_to_rounding():
    assert Output("k", OutputSpec(to="a.x", scale=0.1)).to_quantity(3) == 0.3
    assert Output("k", OutputSpec(to="a.x", scale=0.1, offset=-0.3)).to_quantity(3) == 0


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ('sets = "a.x"\nscale = 4', ".max", "at 10, for a.x: 40 V is above"),
        ('sets = "a.x"\nscale = 0', "", "cannot be 0"),
        ('sets = "a.x"\ncalibration = [[0, 0], [9, 1]]', ".max", "outside the calibration"),
        ('sets = "a.x"\ncalibration = [[0, 0], [5, 2], [10, 1]]', "", "only rise or only fall"),
        ('sets = "a.x"\ncalibration = [[0, 0], [10, 1]]\noffset = 1', "", "not both"),
        ('sets = ["a.x", "a.x"]', ".sets", "already driven"),
        ('sets = ["a.x", { to = "b.x", scal = 2 }]', ".sets[1].scal", "did you mean 'scale'"),
        ('sets = "a.steps"\nscale = 0.5', "", "too coarse"),
        ('sets = "a.x"\napproach = "below"', ".overshoot", "required"),
        ('sets = "a.x"\napproach = "up"\novershoot = 1', ".approach", "'below' or 'above'"),
        ('sets = "a.x"\nscale = 2\nsafe = "off"', ".safe", "should be a number"),
    ],
)
def test_mistakes(tmp_path, keys, key, words):
    with pytest.raises(ExperimentError) as raised:
        parse_experiment(RIGS.format(a="A", b="B") + keys, tmp_path)
    assert words in dict(raised.value.mistakes)[f"parameters.k{key}"]


def test_one_knob_ramps_several_quantities_in_its_own_units(knobs, bench):
    actuators = knobs(PAIR + "max_step = 2\nsafe = 0")
    assert read_starts(actuators) == ({"k": 5}, [])
    move(actuators, k=9)
    assert (sent(bench, "a", "x"), sent(bench, "b", "x")) == ([14, 18], [3.6, 3.2])
    bench.turn("b", "x", 3.3)
    with pytest.raises(JobError, match=r"somebody else moved k: b\.x was at 3\.2 and reads 3\.3"):
        move(actuators, k=8)
    with pytest.raises(ValueError, match="no one present value"):
        read_starts(actuators)
    bench.switch_off("a")
    report = apply_safe_state(actuators, {}, ["a", "b"])
    assert (report.read_back, list(report.failures)) == ({"b.x": 9}, ["a"])


def test_counts_are_sent_whole(knobs, bench):
    move(actuators := knobs('sets = "a.steps"\nscale = 100\nmax_step = 1'), k=2.504)
    actuators.verify()
    assert sent(bench, "a", "steps") == [100, 200, 250]


@pytest.mark.parametrize("side", ["below", "above"])
def test_every_value_is_reached_from_one_side_within_the_limits(knobs, bench, side):
    way = 1 if side == "below" else -1
    actuators = knobs(f'sets = "b.x"\napproach = "{side}"\novershoot = 0.5\nmax_step = 2\nsafe = 0')
    position = slack_side = 4.0
    for target in [4.1, 9, 8.9, 8.95, 8.95, 1, 0.6, 9.4, 3]:
        before = len(sent(bench, "b", "x"))
        move(actuators, k=target)
        for position in sent(bench, "b", "x")[before:]:
            slack_side = min(max(slack_side, position - 0.2), position + 0.2)
        assert (position, slack_side) == (target, pytest.approx(target - way * 0.2))
    before = len(sent(bench, "b", "x"))
    move(actuators, k=3)
    move(actuators, k=3 + way * 0.1)
    assert sent(bench, "b", "x")[before:] == [3, 3 + way * 0.1]
    for target in (0.1, 9.9, 0, 10):
        move(actuators, k=target)
    values = sent(bench, "b", "x")
    assert (min(values), max(values)) == (0, 10) and longest_step([4, *values]) <= 2 + 1e-9


def test_an_overshoot_keeps_to_the_grid_and_the_constraints(knobs, bench):
    keys = 'sets = "b.x"\napproach = "below"\novershoot = 1.8\nstep = 0.5\n'
    keys += '[parameters.j]\nsets = "a.x"\nmin = 0\nmax = 10\nstart = 0'
    actuators = knobs(keys, 'constraints = ["k >= j"]')
    move(actuators, k=3, j=0)
    move(actuators, k=2.5, j=1.9)
    assert sent(bench, "b", "x") == [1, 3, 2, 2.5]


def test_a_blind_ramp_needs_to_know_where_it_starts(knobs, bench):
    actuators = knobs(BLIND)
    actuators.may_jump = False
    with pytest.raises(JobError, match="--at k=VALUE"):
        move(actuators, k=5)
    assert apply_safe_state(actuators, {}, ["a"]).failures and not bench.record("set")
    declare_positions(actuators.experiment, {"k": 4})
    move(actuators, k=6.5)
    assert not apply_safe_state(knobs(BLIND), {}, ["a"]).failures
    values = sent(bench, "a", "blind")
    assert max(values) == 13 and values[-1] == 0 and longest_step([8, *values]) <= 2 + 1e-9


@pytest.mark.parametrize("arrived", [8.0, 10.0])
@pytest.mark.parametrize("target", [0, 9])
def test_a_blind_ramp_keeps_its_step_whether_or_not_the_last_arrived(knobs, bench, arrived, target):
    actuators = knobs(BLIND)
    declare_positions(actuators.experiment, {"k": 4})
    with pytest.raises(KeyboardInterrupt), actuators.instruments.positions.sending("a.blind", 10):
        raise KeyboardInterrupt
    move(knobs(BLIND), k=target)
    assert longest_step([arrived, *sent(bench, "a", "blind")]) <= 2 + 1e-9


def test_check_run_rehearsal_and_safe_know_the_wiring(lab, bench):
    second = '[parameters.j]\nmin = 0\nmax = 10\nsafe = 1\napproach = "above"\novershoot = 1\n'
    lab.write(RIGS.format(**bench.addresses) + BLIND + second + PAIR)
    refused = lab.cli("run", lab.config)
    assert refused.returncode == 1 and "--at k=VALUE" in refused.stdout + refused.stderr
    assert not sent(bench, "a", "blind")
    bench.turn("a", "x", 10.0)
    bench.turn("b", "x", 4.0)
    checked = lab.cli("check", lab.config, "--at", "k=4")
    assert "left at 4" in checked.stdout and "5 (a.x reads 10.0 V)" in checked.stdout
    for options in (["--simulate"], []):
        done = lab.cli("run", lab.config, "--shots", 4, "--json", *options)
        assert done.returncode == 0, done.stderr
        with open_log(json.loads(done.stdout)["log"]) as log:
            assert log.readings["x"] == pytest.approx(2 * log.parameters["j"])
            assert not log.header.parameters["j"].get("units")
    assert longest_step([8, *sent(bench, "a", "blind")]) <= 2 + 1e-9
    assert json.loads(lab.cli("safe", lab.config, "--json").stdout)["read_back"] == {
        "a.x": 2,
        "b.x": 8,
    }


@pytest.mark.parametrize("insist", [False, True])
@pytest.mark.parametrize("lost", [1, 2, 3])
def test_a_lost_write_does_not_double_a_ramps_next_step(knobs, bench, monkeypatch, lost, insist):
    actuators = knobs('sets = "a.x"\nmax_step = 2')
    write, count = actuators.instruments.set, itertools.count(1)
    monkeypatch.setattr(actuators.instruments, "set", lambda *a: next(count) == lost or write(*a))
    actuators.move({"k": 2.0}, time.sleep, insist=insist)
    assert sent(bench, "a", "x") == [8, 6, 4, 2]


def impair_reads(bench, instrument, knob, junk="ERR"):
    rig = bench.instruments[instrument]
    report = rig.report
    rig.report = lambda name, reply: junk if name == knob else report(name, reply)


SLEWED = 'sets = "a.x"\nstart = 5\nsafe = 0\nmax_slew = 100\nmax_step = 1\n'


@pytest.mark.parametrize(("safe", "said"), [("safe = 0", "at its safe"), ("", "left as it was")])
def test_an_alert_claims_safe_values_only_if_there_are_any(knobs, tmp_path, safe, said):
    command = json.dumps([sys.executable, "-c", "print(input(), file=open('alert', 'w'))"])
    actuators = knobs(f'sets = "a.x"\nstart = 5\n{safe}\n', top=f"daemon.alert = {command}\n")
    raise_alert(actuators.experiment, apply_safe_state(actuators, {}, ["a"]))
    assert f"the apparatus is {said}" in (tmp_path / "alert").read_text()


@pytest.mark.parametrize("junk", ["ERR", "NAN", "9.9E37", "-999", "99"])
def test_a_knob_whose_read_back_breaks_is_still_ramped_to_its_safe_value(knobs, bench, junk):
    move(actuators := knobs(SLEWED), k=6)
    impair_reads(bench, "a", "x", junk)
    for _ in range(2):
        report = apply_safe_state(actuators, {}, ["a"])
        assert "a.x cannot be read back" in report.failures["a"]
    assert sent(bench, "a", "x")[-1] == 0
    assert longest_step([10, *sent(bench, "a", "x")]) <= 1.001
    del bench.instruments["a"].report
    assert apply_safe_state(actuators, {}, ["a"]).read_back == {"a.x": 0}


def test_a_knob_that_refused_its_safe_ramp_is_ramped_from_where_it_stands(knobs, bench):
    move(actuators := knobs(SLEWED), k=6)
    rig, before = bench.instruments["a"], len(sent(bench, "a", "x"))

    def refuse(name, value):
        raise ScpiError(-201, "Invalid while in local")

    rig.apply = refuse
    assert "while in local" in apply_safe_state(actuators, {}, ["a"]).failures["a"]
    del rig.apply
    assert apply_safe_state(actuators, {}, ["a"]).read_back == {"a.x": 0}
    assert longest_step([6, *sent(bench, "a", "x")[before:]]) <= 1.001


def test_a_slewed_knob_that_was_never_seen_does_not_jump_when_its_read_back_breaks(knobs, bench):
    impair_reads(bench, "a", "x")
    assert "cannot be ramped" in apply_safe_state(knobs(SLEWED), {}, ["a"]).failures["a"]
    assert sent(bench, "a", "x") == []


def test_no_ramp_starts_from_a_read_back_far_outside_the_instrument_s_range(knobs, bench):
    impair_reads(bench, "a", "x", "-999")
    with pytest.raises(JobError, match="reads -999 V, which is far outside its range"):
        move(knobs(SLEWED), k=6)
    assert sent(bench, "a", "x") == []


def test_a_ramp_with_no_read_back_starts_where_the_watch_saw_a_hand_leave_the_knob(knobs, bench):
    apply_safe_state(actuators := knobs(SLEWED), {}, ["a"])
    bench.turn("a", "x", 8.0)
    assert actuators.first_astray(["k"], from_safe=True)
    impair_reads(bench, "a", "x")
    before = len(sent(bench, "a", "x"))
    apply_safe_state(actuators, {}, ["a"])
    assert longest_step([8, *sent(bench, "a", "x")[before:]]) <= 1.001


def test_an_instrument_that_complains_and_rounds_is_ramped_all_the_way(knobs, bench):
    rig = bench.instruments["a"]
    apply, report = rig.apply, rig.report

    def complain(name, value):
        apply(name, value)
        raise ScpiError(-300, "Too hot")

    rig.apply, rig.report = complain, lambda name, reply: f"{float(report(name, reply)):.1f}"
    assert not apply_safe_state(knobs(SLEWED.replace("= 100", "= 37.3")), {}, ["a"]).failures


@pytest.mark.parametrize("obeys", [True, False])
def test_an_instrument_that_complains_of_everything_is_ramped_as_far_as_it_obeys(
    knobs, bench, obeys
):
    rig, apply = bench.instruments["a"], bench.instruments["a"].apply

    def complain(name, value):
        if obeys or value > 5 or value < 3:
            apply(name, value)
        raise ScpiError(-300, "Too hot")

    rig.apply = complain
    report = apply_safe_state(knobs(SLEWED), {}, ["a"])
    assert (rig.state["x"] == 0, not report.failures) == (obeys, obeys)
    assert longest_step([10, *sent(bench, "a", "x")]) <= 1.001
