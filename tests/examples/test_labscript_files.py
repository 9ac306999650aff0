"""`shotloop labscript`. The bridge itself is tested against real labscript, in tests/compat."""

import ast
import runpy
import sys
from types import SimpleNamespace

import pytest

from shotloop.daemon.cli.labscript import labscript
from shotloop.daemon.config.load import load_experiment
from shotloop.daemon.core.errors import InputError

HEAD = """
[COMPILATION]
mock = false
[ANALYSIS]
cost_key = ["fit_Γ", "atoms"]
maximize = true
ignore_bad = false
analysislib_console_log_level = 20
groups = ["trap"]
[MLOOP]
max_num_runs = 400
max_num_runs_without_better_params = 80
trust_region = 0.05
visualisations = false
controller_type = "gaussian_process"
"""
GROUPED = (
    HEAD
    + """
[MLOOP_PARAMS.trap]
current = {global_name = "TrapCurrent", min = 5, max = 40, start = 20}
left = {min = -1, max = 1, start = 0.5, enable = true}
right = {min = -1, max = 1, start = 0}
off = {global_name = "Off", min = 0, max = 1, start = 0, enable = false}
[MLOOP_PARAMS.molasses]
time = {global_name = "Time", min = 0, max = 1, start = 0}
[RUNMANAGER_GLOBALS.trap]
Shims = {expr = "lambda a, b: (a + b, a - b)  # a comment", args = ["left", "right"]}
Copy = {args = ["left"]}
"""
)
INI = """
[ANALYSIS]
cost_key = ["fit", "width"]
maximize = false
ignore_bad = true
[MLOOP]
mloop_params = {"X": {"min": -5.0, "max": 5.0, "start": -2.0},
    "y": {"min": 0, "max": 1, "start": 1}}
max_num_runs = 30
controller_type = random
"""


@pytest.fixture
def convert(tmp_path, monkeypatch):
    """Gives the experiment, and the arguments with which the routine calls the bridge."""

    def run(text=None, name="mloop_config.toml"):
        if text:
            (tmp_path / name).write_text(text)
        labscript(tmp_path / name if text else None, tmp_path / "out")
        called = {}
        monkeypatch.setitem(sys.modules, "shotloop_labscript", SimpleNamespace(tune=called.update))
        routine = tmp_path / "out/shotloop_routine.py"
        assert routine.read_bytes().isascii()
        runpy.run_path(str(routine))
        return load_experiment(tmp_path / "out/experiment.toml"), called

    return run


def test_groups_and_computed_globals_carry_over(convert, capsys):
    experiment, called = convert(GROUPED)
    limits = {name: (p.min, p.max, p.start) for name, p in experiment.parameters.items()}
    assert limits == {"current": (5, 40, 20), "left": (-1, 1, 0.5), "right": (-1, 1, 0)}
    assert (experiment.objective.maximize, experiment.shot.external) == ("atoms", True)
    assert (experiment.stop.shots, experiment.stop.shots_without_improvement) == (400, 80)
    assert experiment.optimizer.options == {"trust_region": 0.05}
    mapped = called.pop("to_globals")({"current": 7, "left": 3, "right": 2})
    assert mapped == {"TrapCurrent": 7, "Shims": (5, 1), "Copy": 3}
    assert called == {"routine": "fit_Γ", "result": "atoms"}
    assert (
        "no effect here: analysislib_console_log_level, visualisations" in capsys.readouterr().err
    )


def test_a_file_from_before_there_were_groups_carries_over(convert):
    table = '[MLOOP_PARAMS.x]\nglobal_name = "x"\nmin = 0\nmax = 2\nstart = 1'
    experiment, called = convert(HEAD.replace('groups = ["trap"]', "") + table)
    assert (experiment.space.start, "to_globals" in called) == ({"x": 1}, False)


def test_the_ini_form_carries_over(convert):
    experiment, called = convert(INI, "mloop_config.ini")
    assert experiment.space.start == {"X": -2, "y": 1}
    assert (experiment.objective.minimize, experiment.optimizer.strategy) == ("width", "random")
    assert called == {"routine": "fit", "result": "width", "ignore_bad": True}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("cost_key", "key", "has no cost_key"),
        ('["fit_Γ", "atoms"]', '"atoms"', "cost_key: should be"),
        ("maximize = true", "", "maximize: should be true or false, but is missing"),
        ("maximize = true", 'maximize = "false"', "maximize: should be true or false"),
        ('groups = ["trap"]', "", "is a group, but `groups` is missing"),
        ('groups = ["trap"]', 'groups = ["tarp"]', "no parameter is enabled"),
        ("start = 20", "start = 50", "current: needs min below max and start between"),
        ("min = 5,", "min = nan,", "current.min: should be a finite number"),
        ("min = 5,", "", "current.min: should be a finite number, but is missing"),
        ('"left", "right"', '"left", "off"', "'off' is not an enabled parameter"),
        ('"left", "right"', '"left"', "right: sets no global"),
        ("Copy =", "TrapCurrent =", "TrapCurrent: is a global that two entries set"),
        ("lambda a, b:", "0); import os; (", "Shims.expr: should be a function"),
        ("trust_region = 0.05", "trust_region = 7", "trust_region: as one number"),
        ("[MLOOP]", "[MLOOP", "is not valid TOML"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(convert, tmp_path, old, new, words):
    with pytest.raises(InputError) as raised:
        convert(GROUPED.replace(old, new))
    assert words in str(raised.value)
    assert not (tmp_path / "out").exists()


def test_an_expression_is_not_run_by_the_conversion(tmp_path):
    touch = f"open('{tmp_path / 'ran'}', 'w') and lambda_"
    (config := tmp_path / "a.toml").write_text(GROUPED.replace("lambda a, b:", touch))
    labscript(config, tmp_path)
    assert "lambda_" in (tmp_path / "shotloop_routine.py").read_text()
    assert not (tmp_path / "ran").exists()


def test_the_starter_fits_together_and_an_upgrade_keeps_the_users_files(convert, tmp_path):
    experiment, called = convert()
    assert experiment.objective.maximize == called["result"]
    out = tmp_path / "out"
    for path in out.glob("*.*"):
        path.write_text("edited")
    with pytest.raises(InputError, match="exists"):
        labscript(None, out)
    with pytest.raises(InputError, match="give its folder as --out"):
        labscript(None, tmp_path / "elsewhere", upgrade=True)
    labscript(None, out, upgrade=True)
    kept = {path.name for path in out.glob("*.*") if path.read_text() == "edited"}
    assert kept == {"experiment.toml", "shotloop_routine.py"}
    for name in ("shotloop_client.py", "shotloop_labscript.py"):
        ast.parse((out / name).read_text(), feature_version=(3, 8))
