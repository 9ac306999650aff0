"""Context in the state machine: how it reaches the log, and what the health watch makes of it."""

import math
from pathlib import Path

import numpy as np
import pytest
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.records import Shot

FILE = """
parameters.x = { min = 0, max = 1 }
parameters.y = { min = 0, max = 1 }
shot.external = true
"""


def started(text):
    lab = Driven(parse_experiment(FILE + text, Path()))
    lab.command("start")
    return lab


def test_it_comes_with_the_ask_or_else_with_the_readings():
    lab = started("[context.room]")
    with pytest.raises(Refused, match="no context 'rom'; did you mean 'room'"):
        lab.command("ask", context={"rom": 20})
    first, second = (lab.command("ask", context={"room": room})["shot"] for room in (20, 21))
    lab.command("tell", shot=second, cost=1)
    lab.command("tell", shot=first, cost=1)
    assert lab.state.context == {"room": 21}
    for readings in ({"room": 22}, {"rooms": 23}):
        lab.command("tell", shot=lab.command("ask")["shot"], cost=1, readings=readings)
    shots = [record for record in lab.folder.journal if isinstance(record, Shot)]
    assert [shot.readings.get("room") for shot in shots] == [21, 20, 22, None]
    assert "context 'room'" in lab.outbox.alerts[-1].message
    lab.restart(resume=True)
    assert lab.state.context == {"room": 22}


def findings(declared, room, *, moves_peak=False, lost_from=math.inf, seed=0):
    """The run explores for 30 shots, and then stays near the peak."""
    lab, rng = started("[context.room]" * declared), np.random.default_rng(seed)
    for index in range(260):
        now = room(index) + 0.02 * rng.normal()
        peak = 0.5 + 0.2 * now * moves_peak
        x, y = rng.random(2) if index < 30 else np.clip(rng.normal((peak, 0.5), 0.02), 0, 1)
        if not lab.manager.run.model.proposals:
            lab.propose(x=float(x), y=float(y))
        asked = lab.command("ask", context={"room": now} if declared else {})
        if asked["shot"] is None:
            break
        x, y = asked["values"].values()
        signal = math.exp(
            -30 * ((x - peak) ** 2 + (y - 0.5) ** 2) - (0 if moves_peak else 3 * now**2)
        )
        cost = 0.02 * rng.normal() - signal * (index < lost_from)
        lab.command("tell", shot=asked["shot"], cost=cost)
    return {"collapse", "stuck"} & set(lab.events())


@pytest.mark.parametrize(
    "room",
    [lambda index: index > 120, lambda index: 1.5 * math.sin(max(index - 90, 0) / 40)],
    ids=["a step", "a swing"],
)
def test_a_signal_that_the_context_takes_away_is_no_collapse(room):
    assert findings(False, room) == {"collapse"}
    assert findings(True, room) == set()


@pytest.mark.parametrize(
    "room",
    [lambda _: 0, lambda index: index / 200, lambda index: math.sin(index / 15)],
    ids=["steady", "rising", "swinging"],
)
def test_a_true_collapse_is_still_found(room):
    assert findings(True, room, moves_peak=True) == set()
    assert findings(True, room, moves_peak=True, lost_from=180) == {"collapse"}
