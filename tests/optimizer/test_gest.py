import math

import numpy as np
import pytest
from gest_api.vocs import VOCS, ContinuousVariable

from shotloop.optimizer.gest import ShotloopGenerator


def generator(**keys):
    keys = {"variables": {"x": [-1, 1]}, "objectives": {"f": "MINIMIZE"}} | keys
    return ShotloopGenerator(VOCS(**keys), "random")


def test_it_finds_a_maximum_in_batches():
    vocs = VOCS(variables={"x": [-1, 1]}, objectives={"f": "MAXIMIZE"})
    tuned = ShotloopGenerator(vocs)
    for _ in range(10):
        points = tuned.suggest(2)
        tuned.ingest([point | {"f": 5 - (point["x"] - 0.3) ** 2} for point in reversed(points)])
    assert tuned.best().values["x"] == pytest.approx(0.3, abs=0.1)
    assert tuned.best().cost == pytest.approx(5, abs=0.05)


def test_points_hold_every_kind_of_input():
    whole = ContinuousVariable(domain=[0, 9], default_value=4, dtype=int)
    mixed = generator(variables={"n": whole, "mode": {"b", "a"}}, constants={"c": 2.5})
    points = mixed.suggest(20)
    assert (points[0]["n"], points[0]["c"]) == (4, 2.5)
    assert {type(point["n"]) for point in points} == {int}
    assert {point["mode"] for point in points} == {"a", "b"}
    assert len({point["_id"] for point in points}) == 20


def test_results_may_be_foreign_changed_or_bad():
    tuned = generator()
    changed, bad, missing = tuned.suggest(3)
    tuned.ingest([bad | {"f": math.nan}, missing])
    assert tuned.best() is None
    tuned.ingest([{"x": 0.9, "f": 3, "_id": math.nan}, changed | {"x": np.float32(0.5), "f": 1}])
    assert tuned.best().values == {"x": 0.5}
    with pytest.raises(ValueError, match="_id 99"):
        tuned.ingest([{"x": 0.1, "f": -5}, {"x": 0.1, "f": 0, "_id": 99}])
    assert tuned.best().values == {"x": 0.5}


def drive(tuned, measure, shots):
    results = []
    for _ in range(shots):
        (point,) = tuned.suggest(1)
        results.append(point | measure(point["x"]))
        tuned.ingest(results[-1:])
    return results


def test_several_objectives_give_a_front():
    vocs = VOCS(variables={"x": [-1, 1]}, objectives={"f": "MINIMIZE", "g": "MAXIMIZE"})
    drive(tuned := ShotloopGenerator(vocs), lambda x: {"f": x**2, "g": -((x - 0.5) ** 2)}, 15)
    first, *_, last = tuned.front()
    assert [first.values["x"], last.values["x"]] == pytest.approx([0, 0.5], abs=0.08)
    assert first.readings["g"] == pytest.approx(-((first.values["x"] - 0.5) ** 2), abs=0.02)


@pytest.mark.parametrize(
    ("sign", "rule"),
    [(1, ["LESS_THAN", 0.4]), (-1, ["GREATER_THAN", -0.4]), (1, ["BOUNDS", -1, 0.4])],
)
def test_constraints_are_limits_and_observables_are_readings(sign, rule):
    vocs = VOCS(
        variables={"x": [-1, 1]},
        objectives={"f": "MAXIMIZE"},
        constraints={"c": rule},
        observables=["twice", "note"],
    )
    tuned = ShotloopGenerator(vocs)
    results = drive(tuned, lambda x: {"f": x, "c": sign * x, "twice": 2 * x, "note": "fine"}, 20)
    best = tuned.best()
    assert max(result["x"] for result in results) <= 0.4
    assert 0.35 < best.values["x"] <= 0.4
    assert best.readings["twice"] == pytest.approx(2 * best.values["x"], abs=0.01)


def test_points_follow_a_contextual_variable_as_it_was_last_ingested():
    vocs = VOCS(variables={"x": [-1, 1], "room": "CONTEXTUAL"}, objectives={"f": "MAXIMIZE"})
    tuned, rooms = ShotloopGenerator(vocs, "hold"), iter(0.1 * np.sin(np.arange(200) / 8))

    def measure(x):
        return {"room": (room := next(rooms)), "f": math.exp(-10 * (x - room) ** 2)}

    latest = drive(tuned, measure, 113)[-1]["room"]
    assert tuned.best().values == {"x": pytest.approx(latest, abs=0.02)}
    assert tuned.suggest(context={"room": -0.1})[0]["x"] == pytest.approx(-0.1, abs=0.03)
    assert latest > 0.09


@pytest.mark.parametrize(
    "keys",
    [
        {"objectives": {"f": "EXPLORE"}},
        {"objectives": dict.fromkeys("abcde", "MINIMIZE")},
        {"variables": {"x": ContinuousVariable(domain=[0, 1], dtype=(float, 2))}},
    ],
)
def test_what_it_cannot_do_is_refused(keys):
    with pytest.raises(ValueError, match="shotloop"):
        generator(**keys)
