import math
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shotloop.daemon import open_log
from shotloop.daemon.core import platform
from shotloop.daemon.core.records import Attempt, Event, Header, ReadingsKept, Shot
from shotloop.daemon.log.columns import LogError
from shotloop.daemon.log.journal import Journal
from shotloop.daemon.log.layout import Layout
from shotloop.daemon.log.recovery import recover
from shotloop.daemon.log.summary import summary_of
from shotloop.daemon.log.writer import LogWriter, write_log
from shotloop.daemon.streamer.stream import LogStream

HEADER = Header(
    "µ-trap",
    {
        "tiny": {"min": 1e-9, "max": 1e-6, "log": True, "units": "s"},
        "count": {"min": 1, "max": 9, "integer": True},
        "shape": {"choices": ["sine", "Gauß", 3]},
        "coil": {"min": 0, "max": 5, "knots": 3, "units": "A"},
    },
    created=1.0,
    experiment="# " + "long " * 20_000,
    reading_units={"power": "W"},
)
VALUES = {"tiny": 1.234567890123e-8, "count": 4, "shape": "Gauß", "coil": [0.1, 0.2, 0.3]}


def shot(number, **readings):
    return Shot(number, VALUES, -float(number), 0.5, "ok", "gp", 1.0, 2.0, readings=readings)


def test_a_finished_log_has_the_documented_datasets_for_plain_h5py(tmp_path):
    attempt = Attempt(1, VALUES | {"shape": 3}, 1.0, 2.0, "read", "no reply", "meter", {"t": 1.0})
    event = Event(3.0, "paused", "why", {"cause": "user"})
    first = shot(0, power=2.0, trace=np.arange(4.0), image="a.png")
    write_log(tmp_path / "a.h5", HEADER, [first, attempt, event, shot(2, trace=np.ones(2))])
    with h5py.File(tmp_path / "a.h5") as file:
        assert file.attrs["format_version"] == 2
        assert file["shots/number"][:].tolist() == [0, 2]
        assert file["shots/status"][0] == b"ok"
        assert file["parameters/count"].dtype == np.float64
        assert file["parameters/coil"].shape == (2, 3)
        assert file["readings/power"].attrs["units"] == b"W"
        np.testing.assert_equal(file["readings/trace"][1], [1, 1, np.nan, np.nan])
    with open_log(tmp_path / "a.h5") as log:
        assert (log.header, log.attempts, log.events) == (HEADER, [attempt], [event])
        assert log.settings() == [VALUES, VALUES]
        assert log.table()["coil[2]"].tolist() == [0.3, 0.3]
        assert log.readings["image"].tolist() == ["a.png", ""]


readings = st.dictionaries(
    st.sampled_from(["a", "b"]),
    st.floats(allow_nan=False)
    | st.text("aé\n", min_size=1, max_size=9)
    | st.lists(st.floats(0, 1), min_size=1, max_size=5).map(np.array),
)


@settings(max_examples=12)
@given(st.lists(readings, min_size=1, max_size=5))
def test_readings_that_appear_grow_or_change_kind_are_all_streamed(tmp_path_factory, rows):
    folder = tmp_path_factory.mktemp("stream")
    journal = Journal(folder / "a.journal", create=True)
    journal.commit([HEADER])
    stream = LogStream(journal.path, folder / "a.h5")
    for number, row in enumerate(rows):
        journal.commit([shot(number, **row)])
        stream.catch_up()
    stream.seal()
    with open_log(folder / "a.h5") as log:
        for row, logged in zip(rows, log.rows(traces=True), strict=True):
            for name, value in row.items():
                kept = [
                    v for k, v in logged.readings.items() if k[0] == name and type(v) is type(value)
                ]
                found = kept[0][: len(value)] if isinstance(value, np.ndarray) else kept[0]
                np.testing.assert_equal(found, value)


@pytest.mark.parametrize("as_on_windows", [False, True])
def test_a_live_log_is_read_from_another_process(tmp_path, monkeypatch, as_on_windows):
    monkeypatch.setattr(platform, "RENAMES_OPEN_FILES", not as_on_windows)
    journal = Journal(tmp_path / "a.journal", create=True)
    journal.commit([HEADER, shot(0)])
    stream = LogStream(journal.path, tmp_path / "a.h5")
    journal.commit([shot(1)])
    stream.catch_up()
    read = "import sys; from shotloop.daemon import open_log; print(open_log(sys.argv[1]).cost)"
    printed = subprocess.check_output([sys.executable, "-c", read, tmp_path / "a.h5"], text=True)
    assert printed.split() == ["[-0.", "-1.]"]
    stream.seal()


def test_without_traces_a_journal_still_gives_rows_and_all_that_awaits_its_cost(tmp_path):
    readings = {"orbit": np.ones(24), "trace": np.ones(257), "image": np.ones((2, 2))}
    journal = Journal(tmp_path / "run.journal", create=True)
    journal.commit([Shot(0, {}, readings=readings), ReadingsKept(1, readings)])
    found = [set(record.readings) for record in journal.records(traces=False)]
    assert (found, journal.shots(0, 1)[0].readings) == ([{"orbit"}, set(readings)], {})
    journal.close()


def test_the_best_of_a_log_with_no_end_is_within_its_limits(tmp_path):
    goal = {"objective": {"maximize": "atoms"}, "limits": {"max(orbit)": {"max": 2.5}}}
    header = Header("run", {"x": {"min": 0, "max": 9}}, 0.0, **goal)
    shots = [
        Shot(n, {"x": n}, -n, readings={"atoms": float(n), "orbit": np.array([0.0, n])})
        for n in range(5)
    ]
    write_log(tmp_path / "run.h5", header, shots)
    best = summary_of(tmp_path / "run.h5").best
    assert (best.values, best.readings, best.objective.maximized) == ({"x": 2}, {"atoms": 2}, True)


def test_the_journal_pages_through_many_shots(tmp_path):
    journal = Journal(tmp_path / "a.journal", create=True)
    journal.commit([r for n in range(2500) for r in (shot(n), Event(0.0, "x", ""))])
    for first in (0, 999, 1000, 2001, 2499):
        assert [s.number for s in journal.shots(first, 2)] == list(range(2500))[first : first + 2]
    assert journal.shots(9000, 5) == []


@pytest.mark.parametrize("dataset", ["shots/cost", "parameters/coil", "committed/shots"])
def test_verification_notices_a_wrong_value_and_a_missing_row(tmp_path, dataset):
    writer = LogWriter(tmp_path / "a.h5", Layout(HEADER))
    writer.append([shot(0), shot(1)])
    writer.publish(live=False)
    writer.verify()
    with h5py.File(tmp_path / "a.h5", "r+") as file:
        file[dataset][-1] = 1
    with pytest.raises(OSError, match="differs"):
        writer.verify()


def test_discarded_failed_and_keep_warm_shots_are_not_informative(tmp_path):
    shots = [shot(n) for n in range(5)]
    shots[0].status, shots[0].cost, shots[1].source = "failed", math.nan, "keep-warm"
    write_log(
        tmp_path / "a.h5", HEADER, [*shots, Event(0, "discarded", "", {"first": 3, "last": 3})]
    )
    assert open_log(tmp_path / "a.h5").informative.tolist() == [False, False, True, False, True]


def test_a_log_of_format_version_1_still_opens_whole():
    with open_log(Path(__file__).with_name("format_1.h5")) as log:
        good, bad = log.rows(traces=True)
        assert (good.number, good.values, good.cost, good.uncertainty) == (0, VALUES, -2.5, 0.5)
        assert (good.source, good.seen, good.started, good.finished) == ("gp", 7, 1.0, 2.0)
        np.testing.assert_equal(good.readings, {"image": "a.png", "power": 2.5, "trace": [0, 1, 2]})
        assert (bad.number, bad.status, bad.note) == (2, "bad", "no cloud")
        assert log.attempts == [Attempt(1, VALUES, 2.0, 3.0, "read", "no reply", "meter")]
        assert log.result == {"cause": "finished"}
        assert (log.header.name, log.header.seed) == ("µ-trap", 5)
        assert (log.header.experiment, log.header.instruments) == ("# text", {"meter": "PM100D"})
        assert (log.space.dim, log.readings.units("power")) == (8, "W")


def test_a_log_that_cannot_be_read_names_the_cause(tmp_path):
    path = tmp_path / "a.h5"

    def refused(words):
        with pytest.raises(LogError, match=words):
            open_log(path)

    refused("no log")
    write_log(path, HEADER, [shot(0)])
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    refused("upgrade")
    path.write_bytes(path.read_bytes()[:-2000])
    refused("truncated")
    h5py.File(path, "w").close()
    refused("not a shotloop log")
    path.write_text("cost,x")
    refused("not an HDF5 file")


def test_one_long_trace_takes_no_room_in_the_other_rows(tmp_path):
    rows = [shot(n, trace=np.ones(200_000 if n == 290 else 10)) for n in range(300)]
    rows[5].readings["once"] = np.ones(100_000)
    write_log(tmp_path / "a.h5", HEADER, rows)
    assert (tmp_path / "a.h5").stat().st_size < 12_000_000
    with open_log(tmp_path / "a.h5") as log:
        assert np.nansum(log.readings.read("trace", 289, 292), axis=1).tolist() == [10, 2e5, 10]
        assert np.isnan(log.readings.read("once", 0, 1)).all()


def test_a_damaged_log_that_was_never_closed_is_refused_and_does_not_hang(tmp_path):
    data = (Path(__file__).parents[1] / "service").glob("crashed_0_1_0/*.h5")
    damaged = bytearray(next(data).read_bytes())
    damaged[damaged.index(b"OHDR") + 12] ^= 1
    (tmp_path / "a.h5").write_bytes(damaged)
    with pytest.raises(LogError, match="damaged"):
        open_log(tmp_path / "a.h5")


def test_a_nan_that_was_read_is_not_taken_for_padding(tmp_path):
    rows = [
        {"trace": np.array([1, np.nan]), "power": math.nan},
        {"trace": np.ones(300), "power": 1.0},
        {"trace": np.full(3, np.nan)},
        {},
    ]
    write_log(tmp_path / "a.h5", HEADER, [shot(n, **row) for n, row in enumerate(rows)])
    with open_log(tmp_path / "a.h5") as log:
        np.testing.assert_equal([each.readings for each in next(log.whole_rows())], rows)


def test_a_sound_journal_is_taken_up_whatever_became_of_its_log(tmp_path):
    records = [HEADER, shot(0), Event(3.0, "notice", "", {"key": 1})]
    journal = Journal(tmp_path / "a.journal", create=True)
    journal.commit(records)
    journal.close()
    write_log(log := tmp_path / "a.h5", HEADER, records[1:])
    log.write_bytes(log.read_bytes().replace(b'{"key"', b'\xff"key"'))
    journal, damage = recover(journal.path)
    assert (list(journal.records()), damage) == (records, "")
    journal.close()
