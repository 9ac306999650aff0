"""An objective that is a formula, and changing a log's objective afterwards."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from state_machine import Driven

from shotloop.daemon import open_log
from shotloop.daemon.config.load import ExperimentError, parse_experiment
from shotloop.daemon.config.objective import ObjectiveSpec
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.formula import Formula
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.formats.imported_run import ImportedRun
from shotloop.daemon.log.summary import summary_of
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.objective.evaluate import evaluate, evaluate_for
from shotloop.daemon.objective.outcome import Outcome
from shotloop.daemon.replay.recosting import write_recosted
from shotloop.daemon.trainer.history import named_run

SCOPE = {
    "a": 3.0,
    "feed rate": 2.0,
    "µ": 5.0,
    "trace.clipped": 1.0,
    "orbit": np.array([3.0, -4.0, 0.0]),
    "image": np.full((3, 4), 200, np.uint8),
    "path": "a.png",
}
PARAMETER = "parameters.x = { min = 0, max = 1, start = 0.5 }\n"
RIG = """
def shot(values):
    x = values["x"]
    return {"atoms": 10 * x, "monitor": 0.0 if x > 0.8 else 2.0, "orbit": [x, 1.0]}
def cost(readings):
    readings["orbit"] *= 2
    return readings["orbit"].sum()
"""


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-a^2 + 1 / `feed rate`", -8.5),
        ("2 * µ * trace.clipped", 10),
        ("norm(orbit)", 5),
        ("rms(orbit[:2] - [a, 0], 0, 0)", 2),
        ("max(abs(orbit)) + min(a, 1) + orbit[-1]", 5),
        ("sum(image[1:, 2:] + image[:2, :2])", 1600),
        ("cos(pi) + log10(100)", 1),
        ("9 ^ 9 ^ 9 ^ 9", math.inf),
    ],
)
def test_what_a_formula_gives(text, value):
    assert Formula(text)(SCOPE) == value


def test_a_reading_or_parameter_called_pi_comes_before_the_number():
    assert Formula("2 * pi")({"pi": 7.0}) == 14


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("__import__('os').system('true')", "only arithmetic"),
        ("sqr(a)", "did you mean 'sqrt'"),
        ("sqrt(a, a)", "2 arguments"),
        ("feed rate", "backticks"),
        ("orbit[a]", "whole numbers"),
        ("orbits[0]", "did you mean 'orbit'"),
        ("orbit * 2", "3 numbers"),
        ("orbit[7]", "cannot be worked out"),
        ("sum(image[5:9, :2])", "beyond an array whose shape is .3, 4."),
        ("sum(image[:3, 2:5])", "beyond an array"),
        ("sum(orbit[2:1])", "holds no point"),
        ("path + 1", "cannot be worked out"),
        ("-" * 300 + "a", "nested"),
        ("a + " * 600 + "a", "2000 characters"),
    ],
)
def test_what_is_wrong_with_one_is_named(text, words):
    with pytest.raises(ValueError, match=words):
        Formula(text)(SCOPE)


@given(
    st.lists(
        st.sampled_from([*"a+-*/^()[]:,.`'1 \0", "orbit", "rms", "image", "1e999"]), max_size=9
    )
)
def test_any_text_gives_a_number_or_a_value_error(parts):
    try:
        assert isinstance(Formula("".join(parts))(SCOPE), float)
    except ValueError as error:
        assert "formula" in str(error)


def test_an_unknown_name_is_found_before_any_shot_where_the_readings_are_declared():
    text = """
    instruments.supply = { driver = "rigol-dp800", address = "never opened" }
    parameters.x = { min = 0, max = 1, sets = "supply.ch1.current" }
    shot.read."the power" = "supply.ch1.measured_power"
    objective.maximize = "%s"
    """
    for good in ("the power", "`the power` / x"):
        parse_experiment(text % good, Path())
    with pytest.raises(ExperimentError, match="'pwr' is not in shot"):
        parse_experiment(text % "pwr / x", Path())


def test_an_external_lab_tells_the_readings_of_a_formula():
    text = PARAMETER + 'shot.external = true\nobjective.maximize = "atoms / monitor - x"'
    machine = Driven(parse_experiment(text, Path()))
    machine.command("start")
    shot = machine.command("ask")["shot"]
    with pytest.raises(Refused, match="'monitor' is no reading"):
        machine.command("tell", shot=shot, cost=1.0, readings={"atoms": 6})
    tell = {"command": "tell", "shot": shot, "readings": {"atoms": 6, "monitor": 2}}
    assert [machine.command(**tell)["counted"] for _ in range(2)] == [True, False]
    assert machine.status.best.cost == -2.5


def test_a_run_on_a_formula_is_recomputed_and_warm_starts_another(lab):
    text = (
        PARAMETER
        + 'shot.function = "rig.py:shot"\nstop.shots = 11\n[optimizer]\nstrategy = "grid"\n'
    )
    lab.write(
        text
        + 'wait_for_model = true\noptions.points = 11\n[objective]\nmaximize = "atoms / monitor"',
        rig=RIG,
    )
    first = json.loads(lab.cli("run", lab.config, "--json").stdout)["log"]
    with open_log(first) as log:
        x, good = log.parameters["x"], log.shots["status"] == "ok"
        assert (good == (x <= 0.8)).all()
        assert log.cost[good] == pytest.approx(-5 * x[good])
        assert set(log.shots["note"][~good]) == {"atoms / monitor came to inf"}

    for objective, costs in (
        (["--minimize", "sum(orbit) * x"], (x + 1) * x),
        (["--function", "rig.py:cost"], 2 * (x + 1)),
    ):
        assert lab.cli("recompute", first, "--out", "new.h5", "--force", *objective).returncode == 0
        with open_log(lab.folder / "new.h5") as log:
            np.testing.assert_allclose(log.cost, np.where(good, costs, np.nan))
            assert log.readings["orbit"][:, 0].tolist() == x.tolist()
    refused = lab.cli("recompute", first, "--out", "none.h5", "--minimize", "atom")
    assert (refused.returncode, "did you mean 'atoms'" in refused.stderr) == (2, True)

    warm = text + f'wait_for_model = true\nwarm_start = ["{first}"]\n[objective]\n'
    lab.write(warm + 'minimize = "norm(orbit)"')
    done = lab.cli("run", lab.config, "--shots", 1, "--json")
    assert "learned from 11 of the 11 shots" in done.stderr
    assert json.loads(done.stdout)["best"]["values"]["x"] < 0.15
    lab.write(warm + 'minimize = "temperature"')
    done = lab.cli("run", lab.config)
    assert (done.returncode, "has the objective maximize" in done.stderr) == (1, True)


def test_the_cost_that_a_shot_gives_can_be_maximised_and_outlasts_a_formula():
    assert evaluate(Outcome(cost=3), ObjectiveSpec(maximize="cost"), {}).cost == -3
    result = evaluate(Outcome(cost=3), ObjectiveSpec(minimize="cost + x"), {"x": 1})
    assert (result.cost, result.readings) == (4, {"cost": 3})


def test_costs_are_worked_out_again_from_what_the_shot_gave(tmp_path):
    """A trace has its time axis, an image may change its type, and `cost` is the shot's own."""
    parameters, old = {"x": {"min": 0, "max": 1}}, tmp_path / "old.h5"
    trace = {"t": np.ones(3), "t.start": 1.0, "t.interval": 2.0, "t.clipped": 0.0}
    shots = [
        Shot(n, {"x": 0.5}, cost=10.0, readings=trace | {"image": np.full((2, 2), n, kind)})
        for n, kind in enumerate([np.uint8, np.uint16])
    ]
    write_log(old, Header(name="old", parameters=parameters, created=0.0), shots)
    (tmp_path / "c.py").write_text("def cost(r): return r['t'].times[-1] + r['image'].sum()")
    formula = {"minimize": "cost + sum(image) + sum(t)"}
    for objective, costs in (formula, [13, 17]), ({"function": f"{tmp_path}/c.py:cost"}, [5, 9]):
        with open_log(old) as log:
            results = write_recosted(log, ObjectiveSpec(**objective), tmp_path / "new.h5")
        assert [result.cost for result in results] == costs
    new = Header(name="new", parameters=parameters, created=0.0, objective=formula)
    assert [seen.cost for seen in named_run(old, new).shots] == [13, 17]


def test_a_replaced_log_does_not_keep_the_earlier_ones_result(tmp_path):
    old, new = tmp_path / "old.h5", tmp_path / "new.h5"
    past = ImportedRun({"x": {"min": 0, "max": 1}}, [Shot(0, {"x": 0.5}, cost=7.0)])
    for path in old, new:
        past.save(path, tmp_path)
    summary_of(new).save()
    with open_log(old) as log:
        write_recosted(log, ObjectiveSpec(minimize="x"), new)
    assert summary_of(new).best.cost == 0.5
    summary_of(new).save()
    past.save(new, tmp_path)
    assert summary_of(new).best.cost == 7


def test_an_uncertainty_is_carried_through_a_formula_of_the_cost():
    result = evaluate(Outcome(2.0, 0.1), ObjectiveSpec(maximize="1000 * cost + 5"), {})
    assert (result.cost, result.uncertainty) == pytest.approx((-2005, 100))
    assert result.readings == {"cost": 2.0}


def test_masked_points_are_never_taken_for_measurements():
    image = np.ma.masked_greater(np.array([[1, 2], [3, 65535]], np.uint16), 100)
    outcome = Outcome(readings={"image": image})
    assert evaluate(outcome, ObjectiveSpec(minimize="sum(image[0])"), {}).cost == 3
    result = evaluate(outcome, ObjectiveSpec(minimize="sum(image)"), {})
    assert result.status == "bad"
    np.testing.assert_array_equal(result.readings["image"], [[1, 2], [3, np.nan]])
    assert evaluate(Outcome(image[1, 1:].mean()), ObjectiveSpec(), {}).status == "bad"


@pytest.mark.parametrize("returned", ["1.0", '{"cost": 1.0, "atoms": 5.0}'])
def test_a_misspelt_objective_never_falls_back_to_the_shot_s_own_cost(lab, returned):
    text = f'{PARAMETER}shot.function = "rig.py:shot"\nobjective.maximize = "atmos"'
    done = lab.write(text, rig=f"def shot(values): return {returned}").cli("run", lab.config)
    assert (done.returncode, "'atmos' is neither a reading" in done.stderr) == (1, True)


def test_a_cost_that_is_told_stands_in_for_the_objective_but_not_for_a_typo():
    goal = RunGoal({"maximize": "atmos"}, context=["room"])
    assert evaluate_for(goal, Outcome(-5.0, readings={"room": 21.0, "power": 1}), {}).cost == -5
    with pytest.raises(ValueError, match="did you mean 'atoms'"):
        evaluate_for(goal, Outcome(-5.0, readings={"atoms": 5.0}), {})


@pytest.mark.parametrize("told", [True, False])
@pytest.mark.parametrize("cost", [np.nan, np.inf, 1e200])
def test_a_cost_that_is_no_number_marks_a_bad_shot_that_lacks_the_objective_s_reading(cost, told):
    outcome = Outcome(cost, readings={"atom": 0.0})
    result = evaluate_for(RunGoal({"maximize": "atoms"}), outcome, {}, told=told)
    assert (result.status, result.readings) == ("bad", {"atom": 0.0})


@pytest.mark.parametrize("text", ["1", "2 * pi", "sqrt(4)", "", " "])
@pytest.mark.parametrize("table", ['objective.maximize = "{}"', 'limits."{}".max = 1'])
def test_a_goal_that_no_shot_could_change_is_refused(text, table):
    with pytest.raises(ExperimentError, match=r"is a constant|is empty"):
        parse_experiment(f"{PARAMETER}shot.external = true\n{table.format(text)}", Path())


def test_an_objective_s_reading_that_came_as_null_makes_a_bad_shot():
    outcome = Outcome(readings={"atoms": None})
    assert evaluate_for(RunGoal({"maximize": "atoms"}), outcome, {}).status == "bad"
