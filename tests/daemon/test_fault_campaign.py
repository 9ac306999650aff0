import math
from dataclasses import replace

import pytest
from campaign_checks import (
    crossed_by_shots,
    crossed_by_writes,
    lost_shots,
    misattributed_shots,
    seconds_to_safe,
)
from fault_campaign import KILLS, MISHAPS, campaign

from shotloop.daemon.core.records import Shot
from shotloop.simulators import Event

SHOTS = 250


def test_a_short_campaign_loses_nothing_and_its_checks_can_fail(tmp_path):
    counts = {"kills": len(KILLS), "mishaps": len(MISHAPS)}
    tally, rows, record = campaign(tmp_path, shots=SHOTS, faults=0.08, seed=1, **counts)
    assert tally.problems == []
    assert len(tally.acknowledged) == len(rows) > 0.9 * SHOTS
    assert (set(tally.kills), set(tally.mishaps)) == (set(KILLS), set(MISHAPS))
    assert len(tally.faults) >= 4
    assert all(math.isfinite(delay) for delays in tally.delays.values() for delay in delays)

    first, second, *_ = (row for row in rows if row.status == "ok")
    assert list(lost_shots(tally.acknowledged, rows[1:]))
    assert list(lost_shots(tally.acknowledged, [*rows, first]))
    late_reply = replace(second, cost=first.cost, readings=first.readings)
    assert list(misattributed_shots([late_reply], record))
    assert list(misattributed_shots([replace(second, values=first.values)], record))


@pytest.mark.parametrize(
    ("second", "complaint"),
    [((12.0, 14.1), "stepped"), ((14.0, 14.5), "constraint"), ((5.0, 12.0), "had mirror1_x")],
)
def test_a_shot_beyond_a_limit_would_be_caught(second, complaint):
    def shot(x, y):
        return Shot(0, {"mirror1_x": x, "mirror1_y": y, "mirror2_x": 12.0, "mirror2_y": 12.0})

    assert complaint in " ".join(crossed_by_shots([shot(12.0, 12.0), shot(*second)]))


def test_a_write_beyond_a_limit_would_be_caught():
    writes = [(1.0, 13.0), (1.001, 14.0), (2.0, 19.0)]
    record = [Event(time, "rigol", "set", "ch1.voltage", volts) for time, volts in writes]
    record += [Event(3.0, "rigol", "set", "ch1.output", state) for state in (False, True)]
    problems = " ".join(crossed_by_writes(record))
    for part in ("13.0 to 14.0", "set to 19.0", "left at 19.0", "switched on at 19.0"):
        assert part in problems


@pytest.mark.parametrize("seen", [False, True])
def test_a_knob_that_is_thrown_back_after_it_was_read_would_be_caught(seen):
    kinds = [("panel", 3.0), *[("asked", None)] * seen, ("set", 12.0)]
    record = [Event(9.0 + i, "rigol", kind, "ch1.voltage", v) for i, (kind, v) in enumerate(kinds)]
    assert ("from 3.0 to 12.0" in " ".join(crossed_by_writes(record))) == seen


def test_a_late_or_missing_safe_ramp_would_be_caught():
    writes = [(1.0, "ch1", 12.0), (1.0, "ch2", 0.0), (5.0, "ch1", 0.0), (6.0, "ch1", 2.0)]
    record = [Event(time, "rigol", "set", f"{ch}.voltage", volts) for time, ch, volts in writes]
    assert list(seconds_to_safe(record, [(2.0, ["rigol"]), (7.0, ["rigol"])])) == [3.0, math.inf]
