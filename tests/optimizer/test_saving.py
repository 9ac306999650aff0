import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from shotloop.optimizer import Choice, Limit, Optimizer, Parameter, Space, Waveform, minimize

SPACE = Space(
    [
        Parameter("power", 0.1, 10, 1, log=True, units="µW"),
        Parameter("turns", 0, 10, 5, integer=True, max_step=2),
        Waveform("ramp", 0, [1, 1, 2], 3, np.full(3, 0.5), pinned=[0]),
        Choice("lens", ["a", 2]),
    ],
    ["power + turns <= 12"],
).narrowed({"power": (0.5, 8)})


def signal(read):
    return read["signal"]


def tuned(**arguments):
    optimizer, rng = (
        Optimizer(SPACE, seed=3, context=["room"], **arguments),
        np.random.default_rng(0),
    )
    for shot in range(18):
        if shot == 6:
            optimizer.new_run()
            optimizer.freeze("lens", 2)
        proposal = optimizer.ask(context={"room": None if shot == 2 else 20 + rng.random()})
        v = proposal.values
        readings = {"signal": 9 - (v["power"] - 3) ** 2, "load": v["turns"], "row": [1, math.nan]}
        cost = math.nan if shot == 9 else readings["signal"]
        optimizer.tell(proposal, cost, 0.1, readings=readings, time=1e9 + shot)
    return optimizer


@pytest.mark.parametrize(
    "arguments",
    [
        {"maximize": True, "options": {"first_step": 0.1}},
        {"maximize": True, "objective": signal, "limits": [Limit("load", max=8)]},
        {"objective": {"signal": "maximize", "load": "minimize"}},
        {"strategy": "hold", "maximize": True, "keep_shots": np.int64(3000)},
    ],
)
def test_a_loaded_optimiser_is_the_saved_one(arguments, tmp_path):
    optimizer, function = tuned(**arguments), signal if "limits" in arguments else None
    optimizer.save(tmp_path / "a.json")
    loaded = Optimizer.load(tmp_path / "a.json", function)
    loaded.save(tmp_path / "b.json")
    first, second = (json.loads((tmp_path / f"{name}.json").read_text()) for name in "ab")
    assert first == second
    assert [shot.run for shot in loaded.shots] == [0] * 6 + [1] * 12
    assert loaded.shots[9].cost is None
    assert loaded.shots[0].cost == loaded.shots[0].readings["signal"] == 5
    values = loaded.ask(context={"room": 20}).values
    assert not SPACE.violations(values, optimizer.shots[-1].values)
    assert values["lens"] == 2


def test_a_file_of_format_1_opens_whole(tmp_path):
    stored = Path(__file__).with_name("saved_format_1.json")
    loaded = Optimizer.load(stored)
    loaded.save(tmp_path / "again.json")
    old, new = (json.loads(path.read_text()) for path in (stored, tmp_path / "again.json"))
    assert {key: new[key] for key in old} == old
    assert [shot.run for shot in loaded.shots] == [0, 0, 1, 1, 1]
    assert [shot.cost is None for shot in loaded.shots] == [False, False, False, True, False]
    values = loaded.ask(context={"room": 20}).values
    assert not SPACE.violations(values, old["position"])
    assert values["lens"] == 2


@pytest.mark.parametrize("kept", [0, 2])
def test_keep_shots_bounds_the_table_and_changes_no_proposal(kept, tmp_path):
    whole, bounded = (Optimizer(SPACE, keep_shots=most) for most in (None, kept))
    for optimizer in (whole, bounded):
        for _ in range(4):
            optimizer.tell(proposal := optimizer.ask(), proposal.values["power"])
    assert bounded.shots == whole.shots[4 - kept :]
    assert bounded.ask() == whole.ask()
    bounded.save(tmp_path / "a.json")
    loaded = Optimizer.load(tmp_path / "a.json")
    loaded.observe(SPACE.start, 1.0)
    assert len(loaded.shots) == kept


@pytest.mark.parametrize("bad", [-1, 2.5, "10", True, math.inf, 10**30])
def test_a_bad_keep_shots_is_named(bad):
    with pytest.raises(ValueError, match="keep_shots must be a whole number, 0 or more"):
        Optimizer(SPACE, keep_shots=bad)


def test_a_file_that_is_no_saved_optimiser_is_named(tmp_path):
    path = tmp_path / "a.json"
    tuned(objective=signal).save(path)
    whole = json.loads(path.read_text())
    with pytest.raises(ValueError, match="its objective was a function; give that again"):
        Optimizer.load(path)
    for text in ("", "[" * 100_000, path.read_text()[:-9], json.dumps(whole | {"format": 2})):
        path.write_text(text)
        with pytest.raises(ValueError, match=r"a\.json cannot be loaded as a saved optimiser"):
            Optimizer.load(path, signal)


def test_minimize_takes_readings_and_gives_its_shots():
    result = minimize(
        lambda values: {"atoms": 5 - (values["x"] - 0.8) ** 2, "heat": values["x"]},
        [Parameter("x", 0, 1, 0.2)],
        shots=25,
        objective={"atoms": "maximize"},
        limits=[Limit("heat", max=0.6)],
    )
    assert 0.57 < result.values["x"] <= 0.6
    assert result.cost == pytest.approx(4.96, abs=0.02)
    assert (len(result.shots), result.shots[0].source) == (25, "start")
    assert all(shot.cost == shot.readings["atoms"] for shot in result.shots)


@dataclass(frozen=True)
class FrozenError(Exception):
    code: int


@pytest.mark.parametrize("error", [OSError("no camera"), KeyboardInterrupt(), FrozenError(3)])
def test_an_exception_leaves_minimize_with_the_shots_so_far(error):
    seen = []

    def measure(values):
        if len(seen) == 3:
            raise error
        seen.append((values, values["power"]))
        return values["power"]

    with pytest.raises(type(error)) as caught:
        minimize(measure, SPACE)
    assert caught.value is error
    assert [(shot.values, shot.cost) for shot in error.shots] == seen


@pytest.mark.parametrize(("results", "costs"), [([1, 2, "3"], [1, 2]), ([None] * 3, [None] * 3)])
def test_the_errors_of_minimize_itself_carry_the_shots(results, costs):
    results = iter(results)
    with pytest.raises(ValueError, match=f"minimize took {len(costs)} shots") as caught:
        minimize(lambda values: next(results), SPACE, shots=3)
    assert [shot.cost for shot in caught.value.shots] == costs
