"""Tables as labs keep them: each is read rightly, or refused with its cause."""

import io
import math
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shotloop.daemon import open_log
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.formats.csv.export import write_csv
from shotloop.daemon.formats.csv.importer import read_csv
from shotloop.daemon.log.writer import write_log


@pytest.fixture
def read(tmp_path):
    def read_text(text, saved_as="utf-8", **options):
        (tmp_path / "shots.csv").write_bytes(text.encode(saved_as))
        return read_csv(tmp_path / "shots.csv", **options)

    return read_text


def column(past, name):
    return [(shot.values | shot.readings)[name] for shot in past.shots]


@pytest.mark.parametrize(
    "text",
    [
        "x,cost\nMHz,V\n1,-1\n2,-2\n",
        "x;cost\n[MHz];\n1;-1\n2;-2\n",
        "Objective,cost\n\nx,cost\n1,-1\n2,-2\n",
        "Objective,cost\nShots,2\nx,cost\n1,-1\n2,-2\n",
        "cost,-2\nx,cost\n1,-1\n2,-2\n",
        "Lowest cost\nx,cost,note\n1,-1,high cost\n2,-2,cost\n",
        "x,cost\n# lower cost, better\n1,-1\n# relocked, 3, 4, on\n2,-2\n",
        "x,cost\n1,-1\n#3,-99\n// 4,-99\n% 5,-99\n2,-2\n",
        "time,x,cost\n14:01,1,-1\n# 14:02,3,-99\n14:03,2,-2\n",
        "id,x,cost\n#1,1,-1\n# relocked\n#2,2,-2\n",
        "image,x,cost\n//nas/a.png,1,-1\n,2,-2\n",
        "t,x,cost\n#N/A,1,-1\n#REF!,2,-2\n",
        "shot,x,cost\n1,1,-1\n2,2,-2\nTotal,3,-3\nMean:,1.5,-1.5\nMax,2,-1\n",
        "time,x,cost\n14:01,1,-1\nSubtotal,1,-1\n14:03,2,-2\nGrand total,3,-3\n",
        "x,cost\n1,-1\n2,-2\nTotal\n",
        "x,cost,note\n1,-1\n2,-2,max\n",
        'x,cost,note\n1,-1,5" lens\n2,-2,"one, two\nthree"\n',
        "x,cost,status\n1,-1,COMPLETED\n3,,Running\n2,-2,done\n,,WAITING\n",
        "x,cost,state\n1,-1,COMPLETE\n3,-9,PRUNED\n2,-2,COMPLETE\n",
        "```csv\nx,cost\n1,-1\n2,-2\n```\n",
        "# x cost\n1.0e+00 -1.0e+00\n2.0e+00 -2.0e+00\n# footer\n",
        "# minimise cost\n# x cost\n1 -1\n2 -2\n",
        "# x (MHz) cost\n   1.0   -1.0 \n   2.0   -2.0\n",
        "# x, cost\n1 -1\n2 -2\n",
        "# x cost\n1\t-1\n2\t-2\n",
        "% x cost\n1,-1\n2,-2\n",
        "x,cost,,\n1,-1,door,a\n2,-2,,b\n",
        "x cost\n1 -1\n2 -2\n",
        "run,shot,x,cost\n7,1,1,-1\n7,2,2,-2\n",
        "label,x,cost\n1_0,1,-1\n2_0,2,-2\n",
        "sample,x,cost\n007,1,-1\n012,2,-2\n",
    ],
)
def test_an_everyday_layout_gives_its_two_shots(read, text):
    assert [(s.values, s.cost) for s in read(text).shots] == [({"x": 1}, -1), ({"x": 2}, -2)]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('x,cost,note\n1,-1,"new lens\n2,-2,fine\n', "line 2: a quote"),
        ('x,cost,note\n1,-1,lens\n2,-2,"\n3,-3,"\n4,-4,x\n', "line 3: a quote"),
        ('who\tx\tcost\nme\t1\t-1\n"\t2\t-2\n"\t3\t-3\n', "line 3: a quote"),
        ('x,cost,note\n1,-1,"a\n' + "2,-2,fine\n" * 20_000, "line 2: a quote"),
        ('x,note,cost\n1,a,-1\n2,"b,-2\n', "line 3: 2 cells"),
        ("x,y,cost,atoms\n1,1,-1,500\n2,-2,600\n", "line 3: 3 cells"),
        ("who,x,cost\nme,1,-1\nme,2,-2\nAverage,1.5,-1.5\nme,3,-3\n", "line 4: who is 'Average'"),
        ("x,cost,note\n1,-0.1,\n2,-0.2,\n3,-0.3,total\n", "line 4: .*summary"),
        ("shot,x,cost\n1,1,-0.1\n2,2,-0.2\n,3,-0.3\n", "line 4: .*summary"),
        ("x;cost\n12.500;-1\n13.000;-2\n", "line 2: x is '12.500'.*--decimal"),
        ("x;cost;note\n12.500;-1;v1.2\n", "--decimal"),
        ("x,Cost,COST\n1,2,3\n", "'Cost' or 'COST'.*--minimize"),
        ("x,cost (raw),cost (fit)\n1,2,3\n", "--minimize"),
        ("x,cost\n1,2\n2,1_0\n", "line 3: cost is '1_0'"),
        ("f,cost\n80 MHz,1\n900 kHz,2\n", "line 3: f is '900 kHz'.*in MHz"),
        ("f (Hz),cost\n80 MHz,1\n", "line 2: f is '80 MHz'.*in Hz"),
        ("duty,cost\n45%,1\n0.5,2\n", "line 3: duty is '0.5'"),
        ("x,cost,status\n1,2,ok\n2,3,hmm\n", "line 3: status is 'hmm'"),
        ("1 2\n3 4\n", "--columns"),
    ],
    ids=lambda text: text[:40],
)
def test_a_table_in_doubt_is_refused_with_the_cause(read, text, reason):
    with pytest.raises(InputError, match=reason):
        read(text)


def test_bad_shots_above_a_repeated_header_are_kept(read):
    assert column(read("x,cost\n1,\n2,\nx,cost\n3,-3\n"), "x") == [1, 2, 3]


def test_what_is_left_out_is_noted(read):
    past = read("x,cost,state\n1,-1,COMPLETE\n#2,-9,\n3,,RUNNING\n4,,FAIL\nTotal,-1,\n")
    assert [shot.status for shot in past.shots] == ["ok", "failed"]
    assert past.notes[:3] == [
        "left out as comments: line 3",
        "left out as summaries: line 6",
        "left out as unfinished: line 4",
    ]


def test_names_that_differ_in_case_or_brackets_are_told_apart(read):
    text = "T (K),t (s),power (mW),power (dBm),N,n\n1,2,3,4,5,6\n"
    past = read(text, parameters=["t", "power (dBm)"], objective={"maximize": "n"})
    assert (past.shots[0].values, past.shots[0].cost) == ({"t": 2, "power (dBm)": 4}, -6)
    assert past.shots[0].readings == {"T": 1, "power (mW)": 3, "N": 5, "n": 6}
    with pytest.raises(InputError, match="one column for 'T' and 't'"):
        read("T,cost\n1,2\n", parameters=["T", "t"])


@pytest.mark.parametrize(
    ("text", "options", "x"),
    [
        ("x;cost\n12.500;-1\n", {"decimal": ","}, 12500),
        ("x;cost\n12.500;-1\n", {"decimal": "."}, 12.5),
        ("x;cost\n12.500;-1,5\n", {}, 12500),
        ("x;cost\n12.500;-0.125\n", {}, 12.5),
        ("x;cost\n12,5 MHz;-1\n", {}, 12.5),
        ("x,cost\n12.500,-1\n", {}, 12.5),
        ("12.5 -1\n13 -2\n", {"columns": "x,cost"}, 12.5),
    ],
)
def test_the_file_or_an_option_settles_a_number(read, text, options, x):
    assert read(text, **options).shots[0].values == {"x": x}


def test_units_come_from_cells_or_a_row(read):
    past = read("f,duty,t,cost\n80.1 MHz,45%,5\u00b5s,-1 V\n80.2MHz,50 %,6 \u03bcs,-2 V\n")
    assert [keys["units"] for keys in past.parameters.values()] == ["MHz", "%", "\u00b5s"]
    assert (past.shots[1].values, past.shots[1].cost) == ({"f": 80.2, "duty": 50, "t": 6}, -2)
    past = read("f,g,cost\n(MHz),-,V\n1,2,3\n")
    assert [keys.get("units") for keys in past.parameters.values()] == ["MHz", None]


def test_labels_stay_text(read):
    past = read("a,b,c,cost\n1_0,2b,007,1\n1_1,3c,010,2\n", parameters=["a", "b"])
    assert past.shots[0].values | past.shots[0].readings == {"a": "1_0", "b": "2b", "c": "007"}
    assert "a holds text, so it is taken as a choice" in past.notes[0]
    past = read("a,cost\n1e3,1\n2.0,2\n", known={"a": {"choices": ["1e3", 2]}})
    assert column(past, "a") == ["1e3", 2]


def test_a_column_that_only_looks_like_something_else_is_a_parameter(read):
    assert column(read("state,cost\n1,1\n2,2\n"), "state") == [1, 2]
    past = read("mode,cost\nfast,1\nslow,2\nmean,4\n", parameters=["mode"])
    assert column(past, "mode") == ["fast", "slow", "mean"]


@pytest.mark.parametrize("error", ["#DIV/0!", "#VALUE!", "#NAME?", "#N/A", "#WERT!", "Err:502"])
def test_a_spreadsheet_error_as_the_cost_is_a_bad_shot(read, error):
    assert [shot.status for shot in read(f"cost,x\n{error},1\n-2,2\n").shots] == ["bad", "ok"]


@pytest.mark.parametrize("units", ["\u00b5s", "\u03bcs", "us"])
def test_the_signs_for_micro_agree(read, units):
    known = {"t_\u03bc": {"min": 0.0, "max": 9.0, "units": "\u03bcs"}}
    assert read(f"t_\u00b5 ({units}),cost\n1,2\n", known=known).parameters == known


@pytest.mark.parametrize("saved_as", ["cp1252", "utf-16", "utf-8-sig"])
def test_what_windows_saves(read, saved_as):
    past = read("t (µs)\tcost\tnote\r\n1\t2\tcafé\r\n", saved_as)
    assert (past.parameters["t"]["units"], past.shots[0].note) == ("µs", "café")
    assert any("--encoding" in note for note in past.notes) == (saved_as == "cp1252")


def test_options_settle_an_encoding_and_a_date(read):
    text = "timestamp,ток,cost\n03/04/2025 14:05,1,2\n"
    shot = read(text, "cp1251", encoding="cp1251", time_format="%d/%m/%Y %H:%M").shots[0]
    assert (shot.values, shot.started) == ({"ток": 1}, datetime(2025, 4, 3, 14, 5).timestamp())
    with pytest.raises(InputError, match=r"line 2: timestamp .*%Y"):
        read(text, time_format="%Y")


def test_optunas_and_xopts_tables(read):
    past = read(
        ",number,value,datetime_start,duration,params_x,user_attrs_n,state\n"
        "0,0,0.5,2025-03-31 14:05:00.25,0 days 00:00:01,1.5,7,COMPLETE\n",
        objective={"minimize": "value"},
    )
    assert past.shots[0].values == {"params_x": 1.5}
    assert math.isfinite(past.shots[0].started)
    past = read("xopt_index,x,cost,xopt_runtime,xopt_error\n0,1,2,0.1,False\n1,2,,0.1,True\n")
    assert [(s.values, s.status) for s in past.shots] == [({"x": 1}, "ok"), ({"x": 2}, "failed")]


@settings(max_examples=15, deadline=None)
@given(
    st.lists(st.lists(st.integers(0, 20), min_size=2, max_size=2).map(sorted), max_size=3),
    st.permutations(["discarded", "bad", "state", "shot", "timestamp"]),
)
def test_discarded_shots_stay_discarded(tmp_path_factory, spans, names):
    folder = tmp_path_factory.mktemp("csv")
    knob, *readings = names
    shots = [
        Shot(
            2 * row,
            {knob: float(row)},
            -row,
            note="1,2\n3,4",
            readings=dict.fromkeys(readings, 1.0),
        )
        for row in range(10)
    ]
    events = [Event(0.0, "discarded", "", {"first": a, "last": b}) for a, b in spans]
    write_log(folder / "a.h5", Header("run", {knob: {"min": 0, "max": 9}}, 0.0), shots + events)
    with open_log(folder / "a.h5") as log:
        write_csv(log, file := io.StringIO(newline=""))
        informative = log.informative
    (folder / "a.csv").write_bytes(file.getvalue().encode())
    past = read_csv(folder / "a.csv")
    past.save(folder / "b.h5", folder / "a.csv")
    with open_log(folder / "b.h5") as log:
        assert log.informative.tolist() == informative.tolist()
        np.testing.assert_equal(list(map(vars, log.rows())), list(map(vars, shots)))
    assert past.lowest is None or informative[past.lowest.number // 2]


@pytest.mark.parametrize(
    "rows",
    [
        "Best,1,2,",
        "Somma,6,12,",
        ";4,1,1,\n5,1,1,",
        "-- 4,1,1,\n5,1,1,",
        ",2,4,\n,1,2.6,",
        "4,2,4,average\n5,1,2.6,spread",
    ],
)
def test_a_row_that_may_be_no_shot_is_asked_about(read, rows):
    with pytest.raises(InputError, match=r"line 5: .*put # before"):
        read(f"shot,x,cost,note\n1,1,2,\n2,2,3,\n3,3,7,\n{rows}\n")


def test_states_as_other_programs_spell_them(read):
    past = read(
        "Unnamed: 0,x,cost,state\n0,1,1,TrialState.COMPLETE\n1,2,,TrialState.RUNNING\n"
        "2,3,,In progress\n3,4,0,killed\n"
    )
    found = [(shot.number, shot.values, shot.status) for shot in past.shots]
    assert found == [(0, {"x": 1}, "ok"), (3, {"x": 4}, "failed")]


@pytest.mark.parametrize(
    ("knots", "words"),
    [
        ("c[0],c[1],c[3]", r"lacks the column c\[2\]"),
        ("c[0] (A),c[1] (mA),c[2]", "different units"),
    ],
)
def test_columns_that_make_no_one_waveform_are_refused(read, knots, words):
    with pytest.raises(InputError, match=words):
        read(f"{knots},cost\n1,2,3,4\n")


@pytest.mark.parametrize("unit", ["Gauss", "mL", "mVpp", "kOhm", "G/cm", "mW/cm2", "mW/cm²"])
def test_a_unit_with_no_space_before_it_makes_no_choice(read, unit):
    past = read(f"x,cost\n5{unit},1\n6{unit},2\n", parameters=["x"])
    assert (column(past, "x"), past.parameters["x"]["units"]) == ([5, 6], unit)


def test_a_date_is_no_proof_of_the_decimal_mark(read):
    with pytest.raises(InputError, match="--decimal"):
        read("day;x;cost\n31.03;12.500;1\n01.04;13.250;2\n", parameters=["x"])
    past = read("day;x;cost\n31.03;12.500;1,5\n01.04;13.250;2\n", parameters=["x"])
    assert (column(past, "x"), column(past, "day")) == ([12500, 13250], ["31.03", "01.04"])


@pytest.mark.parametrize("label", ["b.png", "//nas/b.png", "//10.0.0.2/b.png", "//2d-nas/b.png"])
def test_two_slashes_begin_a_comment_unless_they_begin_a_network_path(read, label):
    past = read(f"image,x,cost\na.png,1,-1\n//c.png,9,-9\n//bad shot,9,-9\n{label},2,-2\n")
    assert column(past, "image") == ["a.png", label]


def test_a_row_of_units_must_agree_with_the_headings(read):
    assert read("x (µs),cost\nus,V\n1,-1\n").parameters["x"]["units"] == "µs"
    with pytest.raises(InputError, match="x is in MHz by its heading, but in kHz"):
        read("x (MHz),cost\nkHz,V\n1,-1\n")


@pytest.mark.parametrize("form", ["({})", "{}-"])
def test_a_column_of_accountants_negatives_is_not_dropped_from_the_parameters(read, form):
    with pytest.raises(InputError, match=r"line 2: x is .* expected a number"):
        read(f"x,y,cost\n{form.format(1.5)},1,-1\n{form.format(2.5)},2,-2\n")
