import pytest

from shotloop.daemon.config.load import load_experiment, parse_experiment
from shotloop.daemon.config.queue import load_queue
from shotloop.daemon.core.errors import InputError

KNOB = "[parameters.x]\nmin = 0\nmax = 1\n"
EXTERNAL = KNOB + "[shot]\nexternal = true\n"


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (EXTERNAL + '[daemon]\ndata = "runs\\new"', "daemon.data"),
        (EXTERNAL + '[daemon]\nalert = "python tools\\tell.py"', "daemon.alert"),
        (EXTERNAL + '[optimizer]\nwarm_start = ["old\\best.h5"]', "optimizer.warm_start[0]"),
        (EXTERNAL + '[daemon]\non_end = "python tools\\tell.py"', "daemon.on_end"),
        (KNOB + '[shot]\ncommand = ["python", "lab\\run.py"]', "shot.command[1]"),
        (KNOB + '[shot]\nfunction = "lab\\fire.py:shot"', "shot.function"),
        (KNOB + '[shot.files]\ninput = "D:\\to_lab.txt"', "shot.files.input"),
    ],
)
def test_a_backslash_that_became_an_escape_is_refused(tmp_path, text, key):
    with pytest.raises(InputError) as caught:
        parse_experiment(text, tmp_path)
    assert "single quotes" in dict(caught.value.mistakes)[key]


def test_backslashes_and_line_breaks_that_are_meant_stay(tmp_path):
    text = KNOB + '[shot]\ncommand = ["sh", "-c", "a\\nb"]\n[daemon]\ndata = \'runs\\new\''
    experiment = parse_experiment(text, tmp_path)
    assert (experiment.shot.command[2], experiment.daemon.data) == ("a\nb", "runs\\new")


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ('data = "C:\\Users"', "single quotes"),
        ("name = “lab”", "straight quotes"),
        ("name\u00a0= 1", "no-break space"),
        ("min = −1", "minus sign"),
        ("min = 1,5", "with a point"),
        ("min = .5", "like 0.5"),
        ("min = 5 MHz", "no unit"),
        ("log = True", "lower case"),
        ("name = lab", "in quotes"),
        ("[parameters.t_µs]", "beyond ASCII"),
    ],
)
def test_a_syntax_error_shows_its_line_and_likely_cause(tmp_path, line, hint):
    with pytest.raises(InputError, match=f"line 2.*{hint}"):
        parse_experiment(f"# a lab\n{line}\n{EXTERNAL}", tmp_path)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_a_file_that_windows_saved(tmp_path, encoding):
    (tmp_path / "e.toml").write_bytes(f"# in µs\r\n{EXTERNAL}".encode(encoding))
    assert load_experiment(tmp_path / "e.toml").parameters["x"].max == 1


def test_a_queue_file_takes_keys_in_any_case(tmp_path):
    (tmp_path / "q.toml").write_text("[[Runs]]\nShots = 3\nfreeze = { Lens = 1 }")
    assert load_queue(tmp_path / "q.toml") == [{"shots": 3, "freeze": {"Lens": 1}}]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("[[runs]]\nduration = 08:00:00", r"runs\[0\].duration: .*28800"),
        ("[[runs]]\n[[runs]]\noptions = { until = 2027-01-01 }", r"runs\[1\].options.until.*date"),
        ('[[runs]]\nwarm_start = ["a\\b.h5"]', "single quotes"),
        ("[runs]\nshots = 3", "double brackets"),
        ("", "it is empty"),
    ],
)
def test_a_faulty_queue_file_is_refused_with_the_cause(tmp_path, text, reason):
    (tmp_path / "q.toml").write_text(text)
    with pytest.raises(InputError, match=reason):
        load_queue(tmp_path / "q.toml")
