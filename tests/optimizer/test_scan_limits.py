"""A limit holds for a scan too, and however often one setting is repeated."""

import pytest

from shotloop.optimizer import Limit, Optimizer, Parameter


def scan(seed=0):
    space, limits = [Parameter("x", 0, 24, start=12.3)], [Limit("heat", max=14)]
    return Optimizer(space, "grid", seed, options={"points": 13}, limits=limits)


def finish(optimizer):
    fired = []
    while not optimizer.exhausted:
        proposal = optimizer.ask()
        fired.append(x := proposal.values["x"])
        optimizer.tell(proposal, (x - 12) ** 2, readings={"heat": x})
        assert x <= 14 and len(fired) < 30
    return {round(x, 6) for x in fired}


@pytest.mark.parametrize("seed", [0, 5])
def test_a_scan_ends_with_every_point_that_is_within_the_limit(seed):
    assert finish(scan(seed)) >= {0, 2, 4, 6, 8, 10, 12}


@pytest.mark.parametrize("repeats", [60, 1100])
def test_repeats_of_one_setting_do_not_hide_where_a_limit_lies(repeats):
    optimizer = scan()
    for x in [11.58, *[10.14] * 16, 10, *[5.82] * 15, *[12.3] * repeats]:
        optimizer.observe({"x": x}, (x - 12) ** 2, readings={"heat": x})
    assert finish(optimizer) >= {0, 12}
