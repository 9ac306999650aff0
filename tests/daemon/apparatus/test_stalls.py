"""Knobs that do not follow their read-backs, judged by where they truly went."""

import itertools
import random
import time
from contextlib import suppress

import pytest

from shotloop.daemon.apparatus import actuators
from shotloop.daemon.apparatus.actuators import Actuators
from shotloop.daemon.apparatus.faults import JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.safe_state import apply_safe_state
from shotloop.daemon.apparatus.starts import declare_positions
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.errors import InputError
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

EXPERIMENT = """
objective.minimize = "x"
shot.read.x = "a.x"
[instruments.a]
address = "{a}"
timeout = 0.3
quantities.x = {{ get = 'GET? "x"', set = 'SET "x",{{value}}', min = -30, max = 30, units = "V" }}
[parameters.k]
sets = "a.x"
min = 2
max = 10
start = 6
safe = 0
"""
ASKS = "--at k=VALUE"


class Supply(Rig):
    """It keeps every value that it truly had, and misbehaves as its attributes say."""

    def __init__(self):
        super().__init__({"x": 6.0})
        self.way, self.times = [6.0], [0.0]
        self.obeys, self.reads = lambda: True, lambda true: true

    def apply(self, name, value):
        if self.obeys():
            super().apply(name, value)

    def store(self, name, value):
        super().store(name, value)
        self.way.append(value)
        self.times.append(time.monotonic())

    def report(self, name, reply):
        found = self.reads(self.state[name])
        return found if isinstance(found, str) else f"{found:.9f}"

    def as_it_was(self, seconds):
        then = time.monotonic() - seconds
        return [value for value, at in zip(self.way, self.times, strict=True) if at <= then][-1]

    def mend(self):
        self.obeys, self.reads = lambda: True, lambda true: true
        self.imperfections.clear()


class Knob:
    def __init__(self, bench, folder, limit):
        self.bench, self.supply = bench, bench.instruments["a"]
        self.text, self.folder = EXPERIMENT.format(**bench.addresses) + limit, folder
        self.actuators = None
        self.new_process()

    def new_process(self):
        if self.actuators:
            self.actuators.instruments.close()
        self.actuators = Actuators(InstrumentSet(parse_experiment(self.text, self.folder)))
        self.actuators.instruments.open("a")

    def move(self, value):
        """Why it failed, or nothing."""
        try:
            self.actuators.move({"k": float(value)}, time.sleep)
        except JobError as error:
            return str(error)
        assert self.supply.way[-1] == pytest.approx(value, abs=0.05)
        return ""

    def go_safe(self):
        why = apply_safe_state(self.actuators, {}, ["a"]).failures.get("a", "")
        assert why or self.supply.way[-1] == pytest.approx(0, abs=0.05)
        return why

    def say(self, value):
        declare_positions(parse_experiment(self.text, self.folder), {"k": value})

    def turn(self, value):
        """What a hand or a reset does is no step of ours."""
        self.check()
        self.bench.turn("a", "x", value)
        self.supply.way, self.supply.times = [value], [0.0]

    def check(self):
        steps = [abs(a - b) for a, b in itertools.pairwise(self.supply.way)]
        assert max(steps, default=0) <= 1.06, self.supply.way


@pytest.fixture(params=["max_step = 1", "max_slew = 5"])
def knob(request, tmp_path, monkeypatch):
    """Under either limit no step may exceed 1, which is 0.2 s of that slew."""
    monkeypatch.setenv("SHOTLOOP_LOCKS", str(tmp_path / "locks"))
    monkeypatch.setattr(actuators, "SAFE_RAMP_WAITS", 0.1)
    with Bench({"a": Supply()}) as bench:
        knob = Knob(bench, tmp_path, request.param)
        assert not knob.move(6)
        yield knob
        knob.actuators.instruments.close()
        knob.check()


@pytest.fixture
def patient(knob, monkeypatch):
    """No wait runs out, however busy the computer is."""
    monkeypatch.setattr(actuators, "SAFE_RAMP_WAITS", 30)
    knob.text = knob.text.replace("timeout = 0.3", "timeout = 30")
    knob.new_process()


def test_a_read_back_that_freezes_at_work_throws_nothing_back(knob):
    knob.supply.reads = lambda true: 6
    for target in (2, 2, 10):
        assert "stays at 6 V" in knob.move(target)
    knob.new_process()
    assert "stays at 6 V" in knob.go_safe()
    assert knob.supply.way[-1] == 0


@pytest.mark.parametrize("reads", [lambda x: max(x, 3), lambda x: 6 + random.uniform(0, 0.005)])
def test_a_frozen_read_back_is_not_believed_on_reconnecting_or_by_another_process(knob, reads):
    knob.supply.reads = reads
    for between in (list, knob.actuators.instruments.close, knob.new_process):
        between()
        assert ASKS in knob.go_safe()
        assert ASKS in knob.move(8)
    assert knob.supply.way == sorted(knob.supply.way, reverse=True) and knob.supply.way[-1] == 0
    knob.supply.mend()
    assert not knob.go_safe() and not knob.move(3)


def test_a_read_back_that_freezes_and_then_breaks_throws_nothing_back(knob):
    knob.supply.reads = lambda true: 6
    assert knob.go_safe()
    knob.supply.reads = lambda true: "ERR"
    assert "cannot be read back" in knob.go_safe()


def test_a_read_back_that_froze_at_the_safe_value_lets_the_knob_get_no_further_than_a_step(knob):
    assert not knob.go_safe()
    knob.supply.reads = lambda true: 0
    assert "stays at 0 V" in knob.move(8)
    assert not knob.go_safe()


@pytest.mark.parametrize("to_safe", [False, True])
def test_an_instrument_that_ignores_many_steps_is_not_made_to_jump(knob, patient, to_safe):
    count = itertools.count()
    knob.supply.obeys = lambda: not 2 <= next(count) < 16
    assert not (knob.go_safe() if to_safe else knob.move(2))


@pytest.mark.parametrize("word", [True, False], ids=["word", "hand"])
def test_an_instrument_that_ignored_its_safe_ramp_waits_for_a_person(knob, word):
    knob.supply.obeys = lambda: False
    assert ASKS in knob.go_safe()
    knob.supply.mend()
    assert ASKS in knob.go_safe() and ASKS in knob.move(5)
    assert set(knob.supply.way) == {6}
    knob.say(6) if word else knob.turn(5.5)
    assert not knob.go_safe()
    with pytest.raises(InputError, match="need not be told"):
        knob.say(6)


def test_a_person_s_word_holds_while_the_instrument_goes_on_ignoring(knob):
    knob.supply.obeys = lambda: False
    assert knob.go_safe()
    knob.say(6)
    assert "stays at 6 V" in knob.go_safe()
    knob.supply.mend()
    assert not knob.move(8)


def test_an_instrument_that_ignored_its_safe_ramp_is_ramped_from_where_a_reset_puts_it(knob):
    knob.supply.obeys = lambda: False
    assert knob.go_safe()
    knob.supply.mend()
    knob.bench.power_cycle("a")
    knob.turn(9.0)
    assert not knob.go_safe()


@pytest.mark.parametrize("default", [1.0, 9.0, 14.0])
@pytest.mark.parametrize("target", [5.5, 0], ids=["at work", "going safe"])
def test_a_reset_between_a_write_and_its_read_back_is_no_frozen_read_back(knob, target, default):
    def reset_once_there(true):
        if true != target:
            return true
        knob.supply.mend()
        knob.turn(default)
        return default

    knob.supply.reads = reset_once_there
    if target:
        assert "somebody else moved" in knob.move(target)
    assert not knob.go_safe()
    assert knob.supply.way[0] == default


def test_a_person_s_word_takes_the_place_of_a_frozen_read_back(knob):
    knob.supply.reads = lambda true: 6
    assert knob.go_safe()
    knob.turn(3.0)
    knob.say(3)
    assert knob.move(5) and knob.go_safe()
    assert knob.supply.way[-1] == 0


@pytest.mark.parametrize("mended", [False, True])
@pytest.mark.parametrize("floor", [0.3, 1.7])
def test_a_knob_that_clamps_below_its_bounds_goes_back_to_work(knob, floor, mended):
    knob.bench.impair("a", "x", limits=(floor, 30))
    assert f"stays at {floor} V" in knob.go_safe()
    if mended:
        knob.supply.mend()
    assert not knob.move(4)


def test_a_knob_that_clamps_within_its_bounds_works_wherever_it_can_go(knob):
    knob.bench.impair("a", "x", limits=(4, 7))
    for beyond in (10, 2):
        assert "stays at" in knob.move(beyond)
        assert not knob.move(5)
    assert ASKS in knob.go_safe()
    knob.say(4)
    assert not knob.move(5)


def test_a_coarse_knob_is_not_taken_for_a_stuck_one(knob, patient):
    knob.text = knob.text.replace("max_slew = 5", "max_slew = 1") + "\nstep = 0.5"
    knob.new_process()
    knob.bench.impair("a", "x", step=0.5)
    assert not knob.move(5.5) and not knob.move(6.5)


def test_a_lagging_read_back_does_not_throw_back_a_ramp_that_turns_round(knob, patient):
    knob.supply.reads = lambda true: knob.supply.as_it_was(0.3)

    def wait(seconds):
        if knob.supply.way[-1] > 8.5:
            raise InterruptedError
        time.sleep(seconds)

    with suppress(InterruptedError):
        knob.actuators.move({"k": 10.0}, wait)
    assert not knob.go_safe()


def test_a_read_back_that_comes_down_late_is_followed_before_it_is_believed(knob):
    knob.supply.reads = lambda true: 6
    assert knob.go_safe()
    late = itertools.count(5, -0.25)
    knob.supply.reads = lambda true: max(next(late), true)
    assert not knob.go_safe()
