import math

import pytest

from shotloop.daemon import open_log
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.formats.mloop.translate import translate

SPACE = "num_params = 2\nmin_boundary = [0, -10]\nmax_boundary = [2, 10]\n"


@pytest.fixture
def translated(tmp_path):
    def read(text, **options):
        (tmp_path / "exp_config.txt").write_text(text, encoding="utf-8")
        translation = translate(tmp_path / "exp_config.txt", tmp_path, **options)
        return parse_experiment(translation.text, tmp_path), translation.notes

    return read


def test_mloops_defaults(translated):
    with pytest.raises(InputError, match="is empty"):
        translated("# nothing")
    experiment, notes = translated("num_params = 1")
    assert [(k, p.min, p.max) for k, p in experiment.parameters.items()] == [("param1", -1, 1)]
    assert (experiment.shot.files.input, experiment.shot.files.output) == (
        "exp_input.txt",
        "exp_output.txt",
    )
    assert (experiment.optimizer.strategy, experiment.stop.shots, notes) == ("auto", None, [])


def test_keys_mean_what_they_meant(translated):
    experiment, notes = translated(
        "\ufeff" + SPACE + "param_names = ['B/G', '']\nfirst_params = array([1.5, -3])\n"
        "interface_type = 'shell'\ncommand = 'python  go.py'\nMax_Num_Runs = 1e2\n"
        "max_duration = inf\ntarget_cost = -0.5\nmax_num_runs_without_better_params = 7\n"
        "no_delay = false\nvisualizations = True\ncost_has_noise = False\n"
    )
    assert experiment.space.start == {"B_G": 1.5, "param2": -3}
    assert (experiment.shot.command, experiment.shot_timeout) == (["python", "go.py"], math.inf)
    assert experiment.stop.model_dump(exclude_defaults=True) == {
        "shots": 100,
        "target_cost": -0.5,
        "shots_without_improvement": 7,
        "confirm": 0,
    }
    assert experiment.optimizer.wait_for_model
    assert notes == ["These keys have no effect here: visualizations, cost_has_noise."]


@pytest.mark.parametrize(
    ("controller", "usual", "like_for_like"),
    [
        ("gaussian_process", "auto", "gp"),
        ("neural_net", "auto", "sann"),
        ("differential_evolution", "de", "de"),
        ("random", "random", "random"),
        ("nelder_mead", "auto", "auto"),
    ],
)
def test_controllers(translated, controller, usual, like_for_like):
    text = f"{SPACE}controller_type = '{controller}'"
    assert translated(text)[0].optimizer.strategy == usual
    assert translated(text, like_for_like=True)[0].optimizer.strategy == like_for_like


@pytest.mark.parametrize(("given", "shares"), [("0.4", 0.4), ("[0.5, 1]", [0.25, 0.05])])
def test_a_trust_region_is_a_share_or_real_distances(translated, given, shares):
    optimizer = translated(f"{SPACE}trust_region = {given}")[0].optimizer
    assert optimizer.options["trust_region"] == shares
    assert optimizer.wait_for_model == (shares != 0.4)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("visualisations = True", "did you mean 'visualizations'"),
        ("controller_type = 'neural-net'", "did you mean 'neural_net'"),
        ("first_params = [1]", "has 1 values, but num_params is 2"),
        ("first_params = [3, 0]", "param1 has 3.0, outside"),
        ("trust_region = 5", "share of each range"),
        ("trust_region = [3, 1]", "at most 2.0"),
        ("interface_file_type = 'pkl'", "runs code"),
        ("max_num_runs = 'many'", "should be a finite number"),
        ("max_num_runs = 0", "above 0"),
        ("training_filename = 'gone.txt'", "cannot read"),
    ],
)
def test_mistakes_are_named(translated, line, reason):
    with pytest.raises(InputError, match=reason):
        translated(SPACE + line)


def test_a_training_archive_becomes_a_warm_start_by_position(translated, tmp_path):
    (tmp_path / "old.txt").write_text(
        "num_params=2\nparam_names=['y', 'x']\nall_params=array([[1., 5.]])\nall_costs=array([7.])"
    )
    experiment, _ = translated(f"{SPACE}param_names = ['x', 'y']\ntraining_filename = 'old.txt'")
    with open_log(experiment.path(*experiment.optimizer.warm_start)) as log:
        assert (log.settings(), log.cost.tolist()) == ([{"x": 1, "y": 5}], [7])
    with pytest.raises(InputError, match="has 2 parameters, and this experiment has 1"):
        translated("training_filename = 'old.txt'")
