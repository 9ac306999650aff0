"""Mistakes in an experiment file's stages."""

from pathlib import Path

import pytest

from shotloop.daemon.config.load import ExperimentError, parse_experiment

RIG = """
objective.maximize = "power"
shot.read.power = "supply.ch1.measured_power"
shot.read.heat = "supply.ch2.measured_power"
instruments.supply = { driver = "rigol-dp800", address = "never opened" }
parameters.x = { sets = "supply.ch1.current", min = 0, max = 1, start = 0.2, safe = 0 }
parameters.y = { sets = "supply.ch2.current", min = 0, max = 1, start = 0.4, safe = 0 }
"""


@pytest.mark.parametrize(
    ("table", "key", "words"),
    [
        ('knobs = ["xx"]', "stages[0].knobs", "no parameter 'xx'"),
        ("scan.z = {}", "stages[0].scan", "no parameter 'z'"),
        ('objective.maximize = "powr / heat"', "stages[0].objective.maximize", "'powr'"),
        ("limits.haet.max = 1", "stages[0].limits.haet", "'haet'"),
        ('objective.function = "gone.py:cost"', "stages[0].objective.function", "no file"),
        ('strategy = "holt"', "stages[0]", "no strategy 'holt'"),
        ("scan.x.pionts = 5", "stages[0].scan.x.pionts", "did you mean 'points'"),
        ("Shot = 3", "stages[0].Shot", "did you mean 'shots'"),
        ('[[stages]]\nname = "b"', "stages[0]", "would never end"),
        ('strategy = "hold"\n[[stages]]', "stages[0]", "would hold for ever"),
        ('strategy = "de"\nwhen_settled = true\n[[stages]]\nname = "b"', "stages[0]", "never end"),
        ("scan.x = { Points = 3, min = 0 }", "stages[0].scan.x.min", "points, span"),
        ("stop.shots = 3", "stages[0].stop", "write shots here"),
        ("shots = 3\n[[stages]]", "stages[1].name", "called 'tune' too"),
        ("scan.x = {}\nconfirm = 3", "stages[0].confirm", "in a scan"),
        ("scan.x.points = 1000\nscan.y.points = 1000", "stages[0].scan", "1000000 points"),
    ],
)
def test_a_mistake_in_a_stage_is_found_when_the_file_is_read(table, key, words):
    with pytest.raises(ExperimentError) as caught:
        parse_experiment(f"{RIG}[[stages]]\n{table}", Path())
    [(found, rule)] = caught.value.mistakes
    assert found == key and words in rule


def test_the_file_needs_no_objective_if_each_stage_has_one():
    text = RIG.replace('objective.maximize = "power"', "") + "[[stages]]\n"
    parse_experiment(text + 'objective.minimize = "heat"', Path())
    with pytest.raises(ExperimentError, match="objective"):
        parse_experiment(text, Path())
