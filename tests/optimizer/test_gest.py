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


@pytest.mark.parametrize(
    "keys",
    [
        {"objectives": {"f": "EXPLORE"}},
        {"objectives": {"f": "MINIMIZE", "g": "MINIMIZE"}},
        {"constraints": {"c": ["LESS_THAN", 0]}},
        {"variables": {"x": [0, 1], "t": "CONTEXTUAL"}},
    ],
)
def test_what_it_cannot_do_is_refused(keys):
    with pytest.raises(ValueError, match="shotloop"):
        generator(**keys)
