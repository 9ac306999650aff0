from dataclasses import replace

import pytest
from fault_campaign import (
    campaign,
    crossed_by_shots,
    crossed_by_writes,
    lost_shots,
    misattributed_shots,
)

from shotloop.simulators import Event

SHOTS, KILLS = 120, 6


def test_a_short_campaign_loses_nothing_and_its_checks_can_fail(tmp_path):
    tally, rows, record = campaign(tmp_path, shots=SHOTS, faults=0.15, kills=KILLS, seed=1)
    assert tally.problems == []
    assert len(tally.acknowledged) == len(rows) > 0.9 * SHOTS
    assert tally.kills.total() == KILLS
    assert tally.kills["daemon"] >= 1
    assert len(tally.faults) >= 4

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
        values = {"mirror1_x": x, "mirror1_y": y, "mirror2_x": 12.0, "mirror2_y": 12.0}
        return Event(0.0, "", "shot", "", {"index": 0, "values": values})

    assert complaint in " ".join(crossed_by_shots([shot(12.0, 12.0), shot(*second)]))


def test_a_write_beyond_a_limit_would_be_caught():
    writes = [(1.0, 13.0), (1.001, 14.0), (2.0, 19.0)]
    record = [Event(time, "rigol", "set", "ch1.voltage", volts) for time, volts in writes]
    problems = " ".join(crossed_by_writes(record))
    assert all(part in problems for part in ("13.0 to 14.0", "set to 19.0", "left at 19.0"))
