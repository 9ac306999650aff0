"""The report in a real browser: on a desk, on a phone and on paper."""

import json

import numpy as np
import pypdfium2
import pytest
from lab import RESULT, eventually
from playwright.sync_api import expect

from shotloop.daemon.core.records import Attempt, Event, Header, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views import Report

MARKUP = "<b id=planted>x</b></script><a href='#'>y</a> & $z %{x}"
PHONE = {"viewport": {"width": 400, "height": 800}, "is_mobile": True, "has_touch": True}
KNOTS = 18


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A maximised power that depends on one knob, and on the last knots of a waveform."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("report")
    ramp = {"min": -1, "max": 1, "knots": KNOTS, "duration": 0.017, "units": "V"}
    parameters = {"coil": {"min": -1, "max": 1, "units": "A"}, "ramp": ramp}
    shots = []
    for number, x in enumerate(random.uniform(-1, 1, (200, 1 + KNOTS))):
        power = 1e-3 * (4 - x[0] ** 2 - (x[-3:] ** 2).sum() + random.normal(0, 0.01))
        values = {"coil": x[0], "ramp": x[1:].tolist()}
        readings = {"power": power, "room": 20.0 + number / 100}
        shots.append(Shot(number, values, -power, source="gp", readings=readings))
    units = {"power": "W", "room": "°C"}
    header = Header("trap", parameters, 0.0, objective={"maximize": "power"}, reading_units=units)
    write_log(folder / "trap.h5", header, shots)
    Report(folder / "trap.h5").save(folder / "trap.html")
    return folder / "trap.html"


def drawn(page, name, expression):
    plot = page.locator(f"[data-figure='{name}']")
    plot.scroll_into_view_if_needed()
    return eventually(lambda: plot.evaluate(f"(plot) => plot.data && {expression}"))


def test_a_reader_picks_a_tolerance_a_shot_and_readings_and_takes_the_values(report, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(report.as_uri())

    def tolerance(level):
        page.select_option("#level", level)
        text = page.locator(".screen-only tr", has_text="coil").locator(".reach:visible")
        return sum(float(side[1:].split()[0]) for side in text.locator("span").all_inner_texts())

    assert tolerance("0.2") > 1.3 * tolerance("0.05")
    shown = "plot.data.filter((trace) => trace.meta && trace.visible).map(({meta}) => meta.level)"
    eventually(lambda: set(drawn(page, "waveform/ramp", shown)) == {"0.05"})

    assert drawn(page, "cost", "plot.layout.yaxis.title.text") == "power (mW)"
    assert min(drawn(page, "cost", "plot.data[0].y")) > 0
    page.locator("[data-figure=cost] .point").first.click(force=True)
    expect(page.locator("#shot")).to_contain_text("Shot 0")
    expect(page.locator("#shot .pairs p", has_text="room")).to_contain_text("20 °C")
    page.keyboard.press("Escape")

    assert drawn(page, "readings", "plot.data[0].x[100]") == 21
    page.select_option("#up", "room (°C)")
    eventually(lambda: drawn(page, "readings", "plot.data[0].y[100]") == 21)

    with page.expect_download() as download:
        page.get_by_text("Download the best values").click()
    best = json.loads(download.value.path().read_text())
    assert best == Report(report.with_suffix(".h5")).analysis.best.values
    page.get_by_text("Copy the best values").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert json.loads(page.evaluate("navigator.clipboard.readText()")) == best
    assert asked == [report.as_uri()]


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_on_a_phone_a_swipe_scrolls_and_the_tolerances_are_in_view(report, page):
    page.goto(report.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    tolerance = page.locator(".reach:visible").first.bounding_box()
    assert tolerance["x"] + tolerance["width"] <= 400
    order = page.locator(".plot").evaluate_all("(plots) => plots.map((p) => p.dataset.figure)")
    assert order.index("waveform/ramp") < order.index("importance")

    zoom = drawn(page, "cost", "plot.layout.xaxis.range")
    box, top = page.locator("[data-figure=cost]").bounding_box(), page.evaluate("scrollY")
    session, y = page.context.new_cdp_session(page), box["y"] + box["height"] / 2
    for kind, rise in (("touchStart", 0), *(("touchMove", r) for r in (20, 60, 100, 140))):
        points = [{"x": 200, "y": y - rise}]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    eventually(lambda: page.evaluate("scrollY") > top + 50, timeout=10)
    assert drawn(page, "cost", "plot.layout.xaxis.range") == zoom
    assert page.locator(".modebar-btn").count() == 0


@pytest.mark.parametrize("page", [{"color_scheme": "dark"}], indirect=True)
def test_a_print_from_a_wide_dark_window_is_whole_and_light(report, page):
    page.goto(report.as_uri())
    drawn(page, "cost", "true")
    sheets = pypdfium2.PdfDocument(page.pdf(format="A4"))
    texts = [sheet.get_textpage().get_text_bounded() for sheet in sheets]
    assert all(f"ramp[{knot}]" in "".join(texts) for knot in range(KNOTS))
    # The last tick of the waveform's time axis, and of the shots' axis, lie on the paper.
    assert "15" in next(text for text in texts if "time (ms)" in text).split()
    assert "200" in next(text for text in texts if "running median" in text).split()
    for sheet in sheets:
        assert sheet.render(scale=0.3).to_numpy().mean() > 230
    expect(page.locator("details[open]")).to_have_count(0)


def test_names_and_messages_stay_text_in_a_report(tmp_path, page):
    parameters = {MARKUP: {"min": 0, "max": 1, "units": MARKUP}, "c": {"choices": [MARKUP, "b"]}}
    header = Header(MARKUP, parameters, 0.0, instruments={MARKUP: MARKUP}, origin="old.csv")
    settings = [{MARKUP: n / 20, "c": "b" if n % 3 else MARKUP} for n in range(20)]
    records = [
        Shot(n, values, (n - 9.0) ** 2, source=MARKUP, note=MARKUP, readings={"said": MARKUP})
        for n, values in enumerate(settings)
    ]
    records += [Event(0.0, MARKUP, MARKUP), Attempt(20, settings[0], 0, 1, "", MARKUP, MARKUP)]
    write_log(tmp_path / "run.h5", header, records)
    Report(tmp_path / "run.h5").save(tmp_path / "run.html")
    page.goto((tmp_path / "run.html").as_uri())

    eventually(lambda: page.evaluate("staleFigures().length === 0"))
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("[data-figure=cost] .legendtext").first).to_have_text(MARKUP)
    page.locator("[data-figure=cost] .point").nth(5).click(force=True)
    expect(page.locator("#shot .pairs p", has_text="said")).to_contain_text(MARKUP)
    assert page.locator("#planted, a[href]").count() == 0


def test_a_report_replaces_a_report_but_no_log_and_takes_a_tolerance(report, lab):
    log = report.with_suffix(".h5")
    before = log.read_bytes()
    with pytest.raises(ValueError, match="would destroy"):
        Report(log).save(log)
    assert lab.cli("report", log, "--out", log).returncode == 2 and log.read_bytes() == before
    (again := lab.folder / "again.html").write_bytes(report.read_bytes())
    assert lab.cli("report", log, "--out", again, "--tolerance", "3").returncode == 0
    assert 'selected="">3% of the gain' in again.read_text()
    assert "below 100%" in lab.cli("report", log, "--tolerance", "300").stderr


@pytest.mark.parametrize("key", RESULT)
def test_a_result_that_is_not_whole_is_refused_by_name(report_of, key):
    end = Event(1.0, "ended", "", {name: RESULT[name] for name in RESULT if name != key})
    with pytest.raises(ValueError, match=f"run.h5 is damaged at its result: .* `{key}`"):
        report_of({"x": {"min": 0, "max": 1}}, [{"x": 0.5}], [1.0], [end])
