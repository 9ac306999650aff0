import itertools

import numpy as np
import pytest

from shotloop.optimizer import Choice, Optimizer, Parameter, Waveform

KNOBS = [Parameter("a", 0, 1, 0), Parameter("b", 0, 1, 0), Parameter("c", 0, 1, 0)]


def scan(optimizer):
    points = []
    while not optimizer.exhausted:
        points.append(tuple(optimizer.ask().values.values()))
    return points


def test_each_knob_has_its_own_count_and_a_frozen_one_has_none():
    optimizer = Optimizer(KNOBS, "grid", options={"points": {"a": 3, "c": 9}})
    optimizer.freeze("c", 0.3)
    expected = itertools.product([0, 0.5, 1], [0, 0.25, 0.5, 0.75, 1], [0.3])
    assert sorted(scan(optimizer)) == list(expected)


def test_the_seed_shuffles_the_order():
    first, again, other = (scan(Optimizer(KNOBS, "grid", seed)) for seed in (0, 0, 1))
    assert first == again != other
    assert sorted(first) == sorted(other)
    assert np.abs(np.corrcoef(np.arange(125), np.transpose(first))[0, 1:]).max() < 0.3


def test_with_max_step_it_goes_to_and_fro_and_needs_no_shot_on_the_way():
    knobs = [Parameter(name, 0, 1, 0, max_step=0.25) for name in "abc"]
    points = scan(Optimizer(knobs, "grid"))
    assert len(points) == len(set(points)) == 125


def test_a_grid_too_large_to_list_begins_at_once():
    optimizer = Optimizer([Waveform("ramp", 0, 1, 60, 0.5)], "grid")
    assert len({str(optimizer.ask().values) for _ in range(5)}) == 5


@pytest.mark.parametrize(
    ("points", "message"),
    [({"aa": 3}, "'aa', which is no"), ({"line": 2}, "with a range"), ({"a": 1}, "from 2 to")],
)
def test_wrong_counts_are_refused(points, message):
    with pytest.raises(ValueError, match=message):
        Optimizer([*KNOBS, Choice("line", ["u", "v"])], "grid", options={"points": points})
