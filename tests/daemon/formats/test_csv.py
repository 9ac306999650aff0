import csv
import io
import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shotloop.daemon import open_log
from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.formats.csv.export import write_csv
from shotloop.daemon.formats.csv.importer import read_csv
from shotloop.daemon.log.writer import write_log


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "shots.csv").write_bytes(text.encode())
        return read_csv(tmp_path / "shots.csv", **options)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "x,cost\n1.5,-1234.5\n2,3\n",
        "\ufeffx,Cost\r\n1.5,-1234.5\r\n2,3",
        "x;cost\n1,5;-1234,5\n2;3\n",
        "x;cost\n1,5;-1.234,5\n2;3\n",
        'x,cost\n1.5,"-1,234.5"\n2,3\n',
        "x\tcost\n1.5\t−1234.5\n2\t3\n",
        "sep=;\nx;cost;;\n1.5;-1234.5;;\n;;;\n2;3\n",
        "Scan of the cost, by night\n\n x , COST (a.u.)\n\n 1.5 , -1234.5\nx , COST (a.u.)\n2,3\n",
        "# x,cost\n1.5,-1234.5\n# relocked\n2,3\n",
        ",x,cost\n0,1.5,-1234.5\n1,2,3\n",
    ],
)
def test_a_table_however_it_was_saved(read, text):
    shots = read(text).shots
    assert [(s.number, s.values, s.cost) for s in shots] == [
        (0, {"x": 1.5}, -1234.5),
        (1, {"x": 2}, 3),
    ]


def test_columns_take_their_roles(read):
    past = read(
        "Shot,Timestamp,detuning (MHz),Atoms,uncer,bad,image\n"
        "7,2025-03-31T14:05:00Z,-12,5e6,1e5,no,a.png\n8,,-13,,,,b.png\n9,,-14,9e9,,TRUE,\n",
        objective={"maximize": "atoms"},
    )
    assert past.parameters == {"detuning": {"min": -14, "max": -12, "units": "MHz"}}
    assert [(shot.number, shot.status) for shot in past.shots] == [
        (7, "ok"),
        (8, "bad"),
        (9, "bad"),
    ]
    first = past.shots[0]
    assert (first.cost, first.uncertainty) == (-5e6, 1e5)
    assert first.readings == {"image": "a.png", "Atoms": 5e6}
    assert first.started == datetime(2025, 3, 31, 14, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("time", ["03/04/2025 14:05", "45730.5"])
def test_times_and_numbers_that_are_in_doubt_are_kept_as_readings(read, time):
    past = read(f"number,timestamp,x,cost\n9,{time},1,2\n4,{time},2,3\n")
    assert (list(past.parameters), [shot.number for shot in past.shots]) == (["x"], [0, 1])
    assert math.isnan(past.shots[0].started)
    assert {k: str(v) for k, v in past.shots[0].readings.items()} == {
        "number": "9.0",
        "timestamp": time,
    }
    assert "timestamp is kept as a reading" in past.notes[1]


def test_an_experiment_names_the_parameters(read):
    known = {"x": {"min": 0.0, "max": 9.0}, "mode": {"choices": ["a", "b"]}}
    past = read("X,mode,temperature,cost\n1,a,20,3\n", known=known)
    assert past.parameters == known
    assert (past.shots[0].values, past.shots[0].readings) == (
        {"x": 1, "mode": "a"},
        {"temperature": 20},
    )
    with pytest.raises(InputError, match="in kHz, but the experiment in Hz"):
        read("x [kHz],cost\n1,3\n", known={"x": {"min": 0.0, "max": 9.0, "units": "Hz"}})


def test_a_doubtful_decimal_mark_is_asked_for(read):
    with pytest.raises(InputError, match=r"line 2: x is '1,234'.*--decimal"):
        read("x;cost\n1,234;5\n")
    assert read("x;cost\n1,234;5\n", decimal=",").shots[0].values == {"x": 1.234}
    assert read("x;cost\n1,234;5\n", decimal=".").shots[0].values == {"x": 1234}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("x,costs\n1,2\n", "did you mean 'costs'"),
        ("", "has no column 'cost'"),
        ("x,cost\n1,2\n,3\n", "line 3: x is empty"),
        ("x,cost\n1,2\n2,3\n3,oops\n", "line 4: cost is 'oops'"),
        ("x,cost\n1,5,2\n", "3 cells under 2 headings"),
        ("x,y,cost\n1,2,3\n1,2\n", "line 3: 2 cells"),
        ("x;cost\n1,5;2.5\n", "--decimal"),
        ("x,x,cost\n1,2,3\n", "another column has that name"),
        ("x,cost,cost\n1,2,3\n", "rename one"),
        ("x,cost,uncer\n1,2,-3\n", "cannot be negative"),
        ("who,cost\nme,2\n", "no column of numbers"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(read, text, reason):
    with pytest.raises(InputError, match=reason):
        read(text)


PARAMETERS = {
    "x": {"min": -1e9, "max": 1e9},
    "cost": {"min": 0.0, "max": 1.0},
    "ramp": {"min": 0.0, "max": 20.0, "knots": 11},
    "mode": {"choices": ["=a", "b"]},
}
texts = st.text("=+-@'\",;\n abcμ", max_size=8).map(lambda text: f"{text}x".strip())


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.none() | st.floats(-1e30, 1e30), texts), min_size=1)
)
def test_export_then_import_changes_nothing(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("csv")
    shots = [
        Shot(
            number + 5,
            {"x": x, "cost": 0.5, "ramp": [float(knot) for knot in range(11)], "mode": "=a"},
            math.nan if cost is None else cost,
            status=ShotStatus.BAD if cost is None else ShotStatus.OK,
            source="model",
            started=1.7e9 + number,
            note=text,
            readings={"@atoms": 2.0, "x": 3.0, "image": text},
        )
        for number, (x, cost, text) in enumerate(rows)
    ]
    write_log(folder / "log.h5", Header("run", PARAMETERS, 0.0), shots)
    with open_log(folder / "log.h5") as log:
        write_csv(log, file := io.StringIO(newline=""))
    for row in csv.reader(io.StringIO(file.getvalue(), newline="")):
        for cell in row:
            assert not cell.startswith(tuple("=+-@")) or math.isfinite(float(cell))
    (folder / "log.csv").write_bytes(file.getvalue().encode())
    np.testing.assert_equal(
        list(map(vars, read_csv(folder / "log.csv").shots)), list(map(vars, shots))
    )


HEADINGS = ["cost", "x", "X", "x[0]", "x[1]", "", "shot", "bad", "started", "a/b", ".", "y (V)"]
CELLS = ["1", "2.5", "1,5", '"1,234"', "", "nan", "1e999", "-1e300", "1e300", "ok", '"', "\0", "#"]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.lists(st.sampled_from(HEADINGS), max_size=3), st.sampled_from(",;"))
def test_any_table_gives_usable_shots_or_a_message(read, data, headings, separator):
    row = st.lists(st.sampled_from(CELLS), min_size=len(headings) + 1, max_size=len(headings) + 1)
    rows = [[*headings, "cost"], *data.draw(st.lists(row, max_size=3))]
    try:
        past = read("\n".join(map(separator.join, rows)))
    except InputError:
        return
    space = space_from(past.parameters, [])
    for shot in past.shots:
        assert not space.violations(shot.values)
        assert math.isfinite(shot.cost) == (shot.status == "ok")
