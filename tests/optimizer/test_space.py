import math
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shotloop.optimizer import Choice, Constraint, Parameter, Space, Waveform

SPACE = Space(
    [
        Parameter("t1", 0, 1, 0.2, max_step=0.15, units="s"),
        Parameter("t2", 0, 1, 0.5, step=0.1, max_step=0.1),
        Parameter("tiny", 1e-9, 1e9, 1.0, log=True),
        Parameter("count", 1, 9, 3, integer=True),
        Choice("line", ["D1", "D2", 780]),
        Waveform("coil", 0, [5, 5, 4, 3], 4, 1.0, times=[0, 1, 3, 4], pinned=[0], max_slope=1),
    ],
    ["t1 + 1e-3 <= t2", "coil[3] >= 0.2 * count"],
)
seeded = settings(max_examples=30, deadline=None, derandomize=True)
seeds = given(st.integers(0, 2**32))


def anywhere(space, rng):
    return space.nearest(space.decode(rng.random(space.dim)))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"t1": -0.1}, "t1 = -0.1 s is below its minimum of 0 s"),
        ({"tiny": 0.9e-9}, "below its minimum of 1e-09"),
        ({"tiny": 1.000001e9}, "above its maximum"),
        ({"t2": 0.55}, "not a whole number of steps of 0.1"),
        ({"count": 2.5}, "not a whole number of steps of 1"),
        ({"t1": 0.5}, "breaks the rule t1 + 1e-3 <= t2"),
        ({"coil": [1.5, 1, 1, 1]}, "pinned at 1"),
        ({"coil": [1, 2.1, 1, 1]}, "max_slope"),
        ({"coil": [1, 1, 1]}, "a list of 4 finite numbers"),
        ({"coil": [1, 1, 1, "1"]}, "a list of 4 finite numbers"),
        ({"line": "D3"}, "one of ['D1', 'D2', 780]"),
        ({"line": ["D1"]}, "one of"),
        ({"t1": math.nan}, "a finite number"),
        ({"t1": True}, "a finite number"),
        ({"count": 10**400}, "a finite number"),
        ({"coils": 1}, "did you mean 'coil'"),
    ],
)
def test_a_broken_rule_is_named(change, words):
    (problem,) = SPACE.violations(SPACE.start | change)
    assert words in problem


def test_max_step_counts_from_the_previous_shot():
    assert not SPACE.violations(SPACE.start | {"t1": 0.35}, SPACE.start)
    (problem,) = SPACE.violations(SPACE.start | {"t1": 0.351}, SPACE.start)
    assert "max_step is 0.15 s" in problem


def test_rounding_is_forgiven_and_then_removed():
    values = SPACE.start | {"t1": -1e-17, "t2": 0.1 + 0.2, "count": 3.0}
    assert not SPACE.violations(values)
    snapped = SPACE.snap(values)
    assert (snapped["t1"], snapped["t2"], type(snapped["count"])) == (0, 0.3, int)


@seeded
@given(st.sampled_from(SPACE.names), st.from_type(int | float | str | None | list[float] | bytes))
def test_any_value_is_judged_without_an_exception(name, value):
    values = SPACE.start | {name: value}
    if not SPACE.violations(values, SPACE.start):
        assert not SPACE.violations(SPACE.snap(values))


@seeded
@seeds
def test_settings_survive_the_unit_cube(seed):
    values = anywhere(SPACE, np.random.default_rng(seed))
    assert not SPACE.violations(values)
    again = SPACE.decode(SPACE.encode(values))
    assert SPACE.vector(again) == pytest.approx(SPACE.vector(values), rel=1e-12)


@seeded
@seeds
def test_a_near_setting_is_allowed_next(seed):
    rng = np.random.default_rng(seed)
    values = anywhere(SPACE, rng)
    assert not SPACE.violations(SPACE.near(values, rng, scale=0.2), values)


@seeded
@seeds
def test_a_walk_arrives_by_allowed_steps(seed):
    rng = np.random.default_rng(seed)
    here, target = anywhere(SPACE, rng), anywhere(SPACE, rng)
    for _ in range(20):
        before, here = here, SPACE.toward(here, target)
        assert not SPACE.violations(here, before)
    assert here == target


def test_a_missing_start_meets_the_constraints():
    space = Space([Parameter(n, 0, 10, integer=True) for n in "ab"], ["a + 3 <= b", "a + b >= 17"])
    assert space.start == {"a": 7, "b": 10}


def test_a_narrowed_space_keeps_its_coordinates():
    narrow = SPACE.narrowed({"t1": (0.7, 0.8)}, {"line": 780})
    assert narrow.violations(SPACE.start)
    assert not narrow.violations(narrow.nearest(SPACE.start))
    assert (narrow.encode(SPACE.start) == SPACE.encode(SPACE.start)).all()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Parameter("a", 1, 1), "must be below max"),
        (lambda: Parameter("a", 0, 1, 2), "must lie between"),
        (lambda: Parameter("a", 0, 1, log=True), "log needs min above 0"),
        (lambda: Parameter("a", 0, 1.5, integer=True), "whole number"),
        (lambda: Parameter("a", 0, 1, step=0.5, max_step=0.1), "max_step"),
        (lambda: Choice("a", "xy"), "a list of two or more"),
        (lambda: Choice("a", [1, 1.0]), "only once"),
        (lambda: Waveform("a", 0, 1, 3, [0, 1]), "2 values for 3 knots"),
        (lambda: Waveform("a", 0, 1, 2, times=[1, 0]), "rising"),
        (lambda: Waveform("a", 0, 1, 2, pinned=[0]), "need a start"),
        (lambda: Space([Parameter("a", 0, 1)] * 2), "two parameters"),
        (lambda: Space([Parameter("a", 0, 1, 0.3, step=0.5)]), "start is not allowed"),
        (lambda: Space([Parameter("a", 0, 1)], ["a >= 2"]), "no setting meets"),
        (lambda: Space([Parameter("time", 0, 1)], ["tim <= 1"]), "did you mean 'time'"),
        (lambda: SPACE.narrowed({"t1": (0, 2)}, {}), "within its limits"),
        (lambda: SPACE.narrowed({"t1": (0.9, 1)}, {"t2": 0.5}), "no setting is left"),
        (lambda: SPACE.narrowed({}, {"count": 10}), "above its maximum"),
    ],
)
def test_a_bad_definition_is_explained(make, words):
    with pytest.raises(ValueError, match=words):
        make()


def test_a_constraint_is_collected_on_one_side():
    constraint = Constraint.parse("2 * (a - 1) >= w[3] / 4 - -b")
    assert dict(constraint.terms) == {"a": -2, "w[3]": 0.25, "b": 1}
    assert constraint.limit == -2


@pytest.mark.parametrize(
    "text",
    ["a < b", "a * b <= 1", "a / 0 <= 1", "1 <= 2", "a <= b <= c", "f(a) <= 1", "a <=", "-" * 1900],
)
def test_only_one_linear_inequality_is_read(text):
    with pytest.raises(ValueError, match="constraint"):
        Constraint.parse(text)


def test_a_space_and_the_opening_need_neither_scipy_nor_torch():
    script = (
        "import sys; from shotloop.optimizer import *\n"
        "space = Space([Parameter('a', 0, 1), Parameter('b', 0, 1)], ['a + 0.1 <= b'])\n"
        "for name in ('auto', 'sann'): o = Optimizer(space, name); o.ask(); o.ask()\n"
        "sys.exit('scipy' in sys.modules or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
