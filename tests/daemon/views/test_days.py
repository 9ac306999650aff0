"""The report of several logs."""

import json
import re
from datetime import datetime

import h5py
import pytest
from lab import RESULT, eventually
from playwright.sync_api import expect

from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.log.writer import write_log

MARKUP = "<b id=planted>x</b></script>"
KNOBS = {
    "coil": {"min": 0, "max": 0.1, "units": "A"},
    "ramp": {"min": 0, "max": 9, "knots": 3},
    MARKUP: {"choices": ["a", MARKUP]},
}


def write_day(folder, day, objective="power", stage="", ends=True, unmet=""):
    values = {"coil": day / 1000, "ramp": [0.0, 1.0, day], MARKUP: MARKUP}
    best = {"values": values, "cost": -day / 1000, "uncertainty": 1e-5, "basis": "model"}
    best |= {"unmet": unmet}
    end = Event(0.0, "ended", "", RESULT | {"shots": 1, "best": best, "start": values})
    header = Header(
        "trap",
        KNOBS,
        1.8e9 + 86400 * day,
        objective={"maximize": objective},
        stage=stage,
        reading_units={objective: "W"},
    )
    path = folder / f"trap_{9 - day}.h5"
    write_log(path, header, [Shot(0, values, -day / 1000), *[end] * ends])
    return path


@pytest.fixture
def data(lab):
    (data := lab.folder / "days").mkdir()
    for day in (1, 2):
        write_day(data, day)
    write_day(data, 3, unmet="too hot"), write_day(data, 4, ends=False)
    write_day(data, 5, objective="atoms"), write_day(data, 6, stage="molasses")
    (data / "cut.h5").write_bytes((data / "trap_8.h5").read_bytes()[:2000])
    h5py.File(data / "camera.h5", "w").close()
    return data


def test_a_log_whose_time_is_no_date_spoils_no_page(lab, data):
    odd = write_day(data, 10**9)
    assert [lab.cli("report", source).returncode for source in (odd, data)] == [0, 0]


def figures_in(report):
    return json.loads(re.search(r'id="data">(.*?)</script>', report.read_text())[1])["figures"]


def test_a_folder_is_drawn_by_stage_and_objective_and_bad_files_are_named(lab, data, page):
    done = lab.cli("report", data, "--out", out := lab.folder / "days.html")
    assert done.returncode == 0 and "cut.h5" in done.stderr and "camera.h5" in done.stderr
    figures = figures_in(out)
    assert {trace["name"]: trace["y"] for trace in figures["0/signal"]["data"]} == {
        "best, by the model": [1, 2],
        "limits not met": [3],
        "best single shot": [4],
    }
    assert figures["0/signal"]["layout"]["yaxis"]["title"]["text"] == "power (mW)"
    first, last = map(datetime.fromisoformat, figures["1/signal"]["layout"]["xaxis"]["range"])
    assert (last - first).days >= 3  # round its one run
    assert figures["0/knob/coil/A"]["data"][0]["y"] == [1, 2, 4]
    assert [trace["y"] for trace in figures["0/knob/ramp/"]["data"]][1:] == [[1, 1, 1], [1, 2, 4]]

    page.goto(out.as_uri())
    titles = ["trap: power", "trap: atoms", "trap, stage molasses: power"]
    expect(page.locator("main h2")).to_have_text(titles)
    expect(page.locator(".caution")).to_contain_text(["camera.h5", "cut.h5"])
    eventually(lambda: page.evaluate("staleFigures().length === 0"))
    assert page.locator("#planted").count() == 0


def test_a_log_that_is_named_twice_counts_once_and_no_log_is_an_error(lab, data):
    first, second, out = data / "trap_8.h5", data / "trap_7.h5", lab.folder / "days.html"
    assert lab.cli("report", second, first, second, "--out", out).returncode == 0
    assert figures_in(out)["0/signal"]["data"][0]["y"] == [1, 2]
    done = lab.cli("report", data / "cut.h5", data / "absent.h5", "--out", out)
    assert done.returncode == 2 and "no log that can be read" in done.stderr
    assert figures_in(out)["0/signal"]
