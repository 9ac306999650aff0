"""Dumps in the shapes that Xopt 2.6 and 3.2, and Badger 0.11 and 1.6, write."""

import math

import pytest
import yaml

from shotloop.daemon import open_log
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.formats.xopt import read_dump

X = [row / 20 for row in range(12)]
DATA = {"Q:1/B": X, "f": [-x for x in X]}
OLD = {"variables": {"Q:1/B": [0, 1]}, "objectives": {"f": "MAXIMIZE"}}
NEW = {
    "variables": {"Q:1/B": {"type": "ContinuousVariable", "domain": [0.0, 1.0], "dtype": None}},
    "objectives": {"f": {"type": "MaximizeObjective", "dtype": None}},
}
LISTS = {"variables": [{"Q:1/B": [0, 1]}], "objectives": [{"f": {"direction": "MAXIMIZE"}}]}


def keyed(data):
    return {name: {str(i): value for i, value in enumerate(got)} for name, got in data.items()}


def dump(data, **vocs):
    return {"vocs": OLD | vocs, "data": keyed(data)}


@pytest.fixture
def read(tmp_path):
    def read_content(content, **options):
        text = content if isinstance(content, str) else yaml.dump(content)
        (tmp_path / "run.yaml").write_text(text)
        return read_dump(tmp_path / "run.yaml", **options)

    return read_content


@pytest.mark.parametrize(
    "content",
    [
        dump(DATA),
        {"generator": {"name": "random", "vocs": NEW}, "data": keyed(DATA)},
        {"routine": {"config": LISTS | {"constraints": None}}, "data": DATA},
    ],
    ids=["Xopt 2", "Xopt 3", "Badger 0"],
)
def test_each_generation_gives_its_shots_in_order(read, content):
    past = read(content)
    assert past.parameters == {"Q:1_B": {"min": 0, "max": 1}}
    assert past.objective == {"maximize": "f"}
    assert [(s.values["Q:1_B"], s.cost, s.readings["f"]) for s in past.shots] == [
        (x, x, -x) for x in X
    ]


def test_errors_times_and_other_columns_reach_the_log(read, tmp_path):
    data = {
        "Q:1/B": [0.1, 0.2, 0.3],
        "f": [1, None, None],
        "label": ["1_0", "007", None],
        "timestamp": [1.7e9, 1.7e9 + 1, 1.7e9 + 2],
        "xopt_error": [False, False, True],
        "xopt_error_str": [None, None, "Traceback:\n  ...\nOSError: no beam\n"],
    }
    past = read(dump(data, constraints={"c": ["LESS_THAN", 1]}))
    assert "limits on c are not applied" in past.notes[0]
    past.save(tmp_path / "log.h5", tmp_path / "run.yaml")
    with open_log(tmp_path / "log.h5") as log:
        assert log.shots["status"].tolist() == ["ok", "bad", "failed"]
        assert log.shots["note"][2] == "OSError: no beam"
        assert log.shots["finished"].tolist() == data["timestamp"]
        assert log.readings["label"].tolist() == ["1_0", "007", ""]


def test_rows_that_an_array_was_spread_over_are_one_shot(read):
    data = {"Q:1/B": [0.1, 0.1, 0.2, 0.2], "f": [1, 1, 2, 2], "xopt_runtime": [3, 3, 4, 4]}
    shots = read(dump(data | {"orbit": [5, 6, 7, 8]})).shots
    assert [(s.cost, s.readings["orbit"].tolist()) for s in shots] == [(-1, [5, 6]), (-2, [7, 8])]
    assert len(read(dump(data)).shots) == 4


def test_kinds_of_variable(read):
    variables = {
        "mode": {"type": "DiscreteVariable", "values": [1 / 3, 2.0]},
        "room": {"type": "ContextualVariable", "domain": [-math.inf, math.inf]},
        "coil[0]": [0, 2 / 3],
        "coil[1]": [0, 0.5],
    }
    data = {"mode": [0.3333333333], "room": [21], "coil[0]": [0.6666666667], "coil[1]": [0.25]}
    past = read(dump(data | {"f": [1]}, variables=variables))
    assert past.shots[0].values == {"mode": 1 / 3, "coil": [2 / 3, 0.25]}
    assert past.shots[0].readings == {"room": 21, "f": 1}
    known = {"coil": {"min": 0.0, "max": 9.0, "knots": 2, "units": "A"}}
    assert read(dump(data | {"f": [1]}, variables=variables), known=known).parameters == known


def test_one_of_several_objectives_is_asked_for(read):
    content = dump(DATA | {"g": X}, objectives={"f": "MAXIMIZE", "g": "MINIMIZE"})
    with pytest.raises(InputError, match=r"--minimize.*f, g"):
        read(content)
    assert [shot.cost for shot in read(content, objective={"minimize": "g"}).shots] == X


def test_what_rounding_spoiled_is_said(read):
    assert "few digits" in read(dump({"Q:1/B": [0, 1], "f": [1.2e-9, 3e-10]})).notes[0]
    with pytest.raises(InputError, match="x was lost by rounding"):
        read(dump({"x": [0.0, 0.0], "f": [1, 2]}, variables={"x": [1e-12, 5e-12]}))


def test_a_tag_builds_nothing(read, tmp_path):
    tagged = f"evaluator: !!python/object/apply:os.mkdir ['{tmp_path / 'made'}']\n"
    assert len(read(tagged + yaml.dump(dump(DATA))).shots) == len(X)
    assert not (tmp_path / "made").exists()


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("", "holds no shots"),
        ({"vocs": OLD, "data": None}, "holds no shots"),
        ({"data": keyed(DATA)}, "lacks 'vocs'"),
        (dump({"f": [1]}), "no data for 'Q:1_B'"),
        (dump({"Q:1/B": [None], "f": [1]}), "should be a number"),
        (dump({"Q:1/B": [1], "f": ["high"]}), "f should hold numbers"),
        ("a: 1\nb: [1\n", "not valid YAML.*line 2"),
        ("data: &a [*a]", "not valid YAML"),
        ("a: 1\na: 2\n", "line 2.*twice"),
        ("[" * 60, "nested more than 50"),
        (ALIASES, "with its aliases"),
        ("#" * 30_000_001, "may have 30000000"),
    ],
    ids=range(12),
)
def test_an_unusable_dump_is_refused_with_the_cause(read, content, reason):
    with pytest.raises(InputError, match=reason):
        read(content)
