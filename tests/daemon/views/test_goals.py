"""What the report says of runs with limits, a trade-off, context, a hold or a scan."""

import itertools
import math
import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lab import RESULT

from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views import Report

SQUARE = {name: {"min": 0, "max": 1, "start": 0.1} for name in "xy"}
HOT = {"objective": {"maximize": "signal"}, "limits": {"heat": {"max": 0.5}}}


@pytest.fixture
def run_of(tmp_path):
    """`read` gives a shot's readings from its number and setting; "signal" is maximised."""

    def run_of(read, settings=60, more=(), source="gp", parameters=SQUARE, **header):
        random = np.random.default_rng(0)
        if isinstance(settings, int):
            settings = [(0.1, 0.1), *random.uniform(0, 1, (settings, 2)).tolist()]
        shots = []
        for number, setting in enumerate(settings):
            readings = read(number, *setting)
            readings["signal"] += 0.005 * random.standard_normal()
            values = dict(zip(parameters, setting, strict=True))
            shots.append(
                Shot(number, values, -readings["signal"], source=source, readings=readings)
            )
        header = Header("lab", parameters, 0.0, **{"objective": HOT["objective"]} | header)
        write_log(tmp_path / "run.h5", header, [*shots, *more])
        return Report(tmp_path / "run.h5")

    return run_of


def words(report):
    return re.sub(r"\s*<[^>]+>\s*", " ", "".join(report.parts().values()))


def heated(_, x, y):
    return {"signal": x - (y - 0.5) ** 2, "heat": x, "row": np.array([x, -y])}


def best(x, **keys):
    known = {"values": {"x": x, "y": 0.5}, "cost": -x, "uncertainty": 0.01, "basis": "model"}
    return known | keys


def ended(**result):
    return [Event(1.0, "ended", "", RESULT | result)]


@pytest.mark.parametrize(
    "limits",
    [{"heat": {"max": 0.5}}, {"2 * heat + 0 * y": {"max": 1}}, {"row": {"min": -2, "max": 0.5}}],
)
def test_no_shot_past_a_limit_is_called_the_best_or_the_highest(run_of, limits):
    report = run_of(heated, limits=limits)
    run = report.analysis
    assert 0.35 < run.best.values["x"] <= 0.5 and run.setting(run.record)["x"] <= 0.5
    assert np.array_equal(run.shots.crossed, run.points[:, 0] > 0.5)
    assert "1 of 1 shot there met the limits" in words(report)
    (rings,) = (t for t in report.figures["cost"].data if t.name == "past a limit")
    assert list(rings.x) == np.flatnonzero(run.shots.crossed).tolist()
    ((text, keys),) = limits.items()
    lines = report.figures[f"reading/{text}"].layout.shapes
    assert [line.y0 for line in lines] == list(keys.values())


def test_a_tolerance_ends_at_the_limit_and_the_daemon_s_confidence_is_given(run_of):
    known = best(0.45, readings={"heat": 0.4512}, confidence=0.99999)
    report = run_of(heated, more=ended(best=known), **HOT)
    assert 0.02 < report.analysis.landscape.slices["x"].reaches[0.2][1].distance <= 0.05
    assert "with a confidence of 99.9%" in words(report)
    assert re.search(r"heat\s+0.1000\s+0.4512\s+≤ 0.5000", words(report))
    assert report.warnings == []


@pytest.mark.parametrize(
    ("limit", "more", "why"),
    [
        (-1, (), "No shot has met all the limits."),
        (0.5, ended(unmet="too few met it"), "Too few met it."),
        (0.5, ended(best=best(0.49, unmet="heat is unsure")), "Heat is unsure."),
        (
            0.5,
            ended(best=best(0.9, readings={"heat": 0.9})),
            "Heat is 0.9, above its limit of 0.5.",
        ),
    ],
)
def test_limits_that_are_not_met_leave_no_best_setting(run_of, limit, more, why):
    report = run_of(heated, 15, more, limits={"heat": {"max": limit}})
    assert dict(report.warnings)["Limits not met"] == why
    assert not report.analysis.has_gained
    assert not re.search("Best (signal|setting)|best values|meets the limits", words(report))


def test_repeats_of_another_setting_neither_confirm_the_best_nor_deny_its_gain(run_of):
    start, repeated = (best(x, repeats=4, bad=0) for x in (0.1, 0.52))
    confirmation = {"start": start, "best": repeated, "verdict": "unknown", "message": "Too hot."}
    report = run_of(heated, more=ended(best=best(0.45), confirmation=confirmation), **HOT)
    assert "Too hot." in words(report) and "Confirmed" not in words(report)
    assert report.analysis.has_gained


def test_a_trade_off_shows_its_front_and_claims_no_best(run_of):
    front = [best(x, readings={"signal": x, "heat": x}) for x in (0.9, 0.5, 0.2)]
    front[0]["unmet"] = "too hot"
    senses = {"signal": "maximize", "heat": "minimize"}
    report = run_of(heated, 30, ended(best=front[1], front=front), trade_off=senses)
    shots, points = report.figures["front"].data
    assert len(shots.x) == 31 and list(points.x) == list(points.y) == [0.9, 0.5, 0.2]
    assert "Chosen setting" in words(report) and words(report).count("Go there") == 2
    assert not re.search("Best s|Gain|Tolera|ighest s", words(report))


def test_context_is_neither_drift_nor_noise(run_of):
    def read(number, x, y):
        room = 20 + number / 50 + 0.5 * math.sin(number / 2)
        return {"signal": 1 - (x - 0.6) ** 2 - (y - 0.5) ** 2 + 0.2 * (room - 20), "room": room}

    settings = np.random.default_rng(1).uniform(0, 1, (70, 2)).tolist() + [(0.6, 0.5)] * 20
    blind, run = (run_of(read, settings, context=names).analysis for names in ([], ["room"]))
    assert blind.drift.size > 0.1 or blind.noise.size > 0.03
    assert run.drift.size == 0 and run.noise.size < 0.015 and not run.findings
    assert run.best.cost == pytest.approx(-read(89, 0.6, 0.5)["signal"], abs=0.03)
    assert run.gain.verdict == "other context" and run.record is None


def test_a_hold_is_judged_by_what_it_delivered(run_of):
    path = [(0.2 + number / 200, 0.5) for number in range(100)]
    report = run_of(lambda n, x, y: {"signal": 2.0 if n < 50 else 1.0}, path, source="rest")
    assert re.search(r"Mean signal\s+1.50", words(report)) and report.warnings == []
    assert report.figures["knob/x"].data[0].y[-1] == pytest.approx(0.695)
    assert not re.search("Best s|Gain|Tolera|Drift|Noise|oo few", words(report))


def test_a_scan_is_a_curve_a_map_or_a_curve_for_each_knob(run_of):
    parameters = SQUARE | {"mode": {"choices": ["a", "b", "c"]}}

    def scan(*levels):
        points = list(itertools.product(*levels)) * 2
        np.random.default_rng(0).shuffle(points)

        def read(_, x, y, mode):
            return {"signal": x + 10 * y + 100 * (mode == "c")}

        figures = run_of(read, points, source="grid", parameters=parameters).figure_data
        return {name: drawn["data"][0] for name, drawn in figures.items() if "scan" in name}

    (curve,) = scan([0, 0.5, 1], [0.1], "a").values()
    assert curve["x"].tolist() == [0, 0.5, 1] and curve["y"] == pytest.approx([1, 1.5, 2], abs=0.02)
    (surface,) = scan([0.0, 1.0], [0.1], "ac").values()
    assert surface["y"].tolist() == ["a", "c"]
    assert surface["z"] == pytest.approx(np.array([[1, 2], [101, 102]]), abs=0.02)
    each = scan([0.0, 1.0], [0.0, 1.0], "ab")
    assert list(each) == ["scan/x", "scan/y", "scan/mode"]
    assert each["scan/y"]["y"] == pytest.approx([0.5, 10.5], abs=0.02)


@pytest.mark.parametrize(
    ("limit", "shape"), [("2 * heat", (1,)), ("2 * max(heat)", (1,)), ("heat", (1, 3))]
)
def test_a_limit_is_judged_without_the_padding_of_shorter_rows_and_images(run_of, limit, shape):
    def read(number, x, y):
        heat = np.full((1 + number % 3, *shape[1:]), 1 + (x > 0.5), "u2" if shape[1:] else float)
        return {"signal": x, "heat": heat}

    bounds = {"min": 0.5, "max": 1.5 if limit == "heat" else 3}
    run = run_of(read, 8, limits={limit: bounds}).analysis
    assert np.array_equal(run.allowed, run.points[:, 0] <= 0.5)
    assert np.array_equal(run.shots.crossed, ~run.allowed)


def test_every_place_for_a_figure_has_one_although_no_setting_meets_the_limits(run_of):
    report = run_of(heated, 35, limits={"heat": {"max": -1}})
    places = set(re.findall('data-figure="(.*?)"', "".join(report.parts().values())))
    assert "accuracy" in places and places <= report.figure_data.keys()


def test_a_grid_whose_points_share_no_level_gets_curves_and_not_a_huge_map(run_of):
    figures = run_of(lambda *_: {"signal": math.pi}, 101, source="grid").figure_data
    assert [name for name in figures if "scan" in name] == ["scan/x", "scan/y"]


ODD = st.sampled_from([0.0, 1.0, -2.5, 1e99, 1e-99, math.inf, math.nan])


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    numbers=st.lists(st.tuples(ODD, ODD), max_size=13),
    limit=st.sampled_from(["x", "row", "said", "absent", "x / room", "rms(row)", "1 +"]),
    source=st.sampled_from(["gp", "grid", "rest"]),
    trade_off=st.sampled_from([{}, {"signal": "maximize", "x * y": "minimize", "no": "minimize"}]),
)
def test_any_readings_give_a_page(run_of, numbers, limit, source, trade_off):
    def read(number, x, y):
        first, second = numbers[number]
        row = np.array([first, second][: 1 + number % 2])
        return {"signal": x, "x": first, "room": second, "row": row, "said": "hot"}

    goal = {"limits": {limit: {"max": 0.5}}, "context": ["room", "lost"], "trade_off": trade_off}
    points = [(n / 13, n % 2) for n in range(len(numbers))]
    report = run_of(read, points, source=source, **goal)
    assert not re.search(r"\b(nan|inf)\b", words(report)) and report.html()
    assert report.analysis.best is None or limit not in ("said", "absent", "1 +")
