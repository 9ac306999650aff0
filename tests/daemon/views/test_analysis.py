"""What the analysis says of landscapes and logs whose answers are known."""

import math
import re

import hypothesis
import numpy as np
import pytest
from hypothesis import HealthCheck, given
from hypothesis import strategies as st
from lab import RESULT

from shotloop.daemon.core.records import Attempt, Event, Shot
from shotloop.daemon.log.reader import open_log
from shotloop.daemon.replay.twin import Twin
from shotloop.optimizer import Optimizer, Parameter, Space
from shotloop.simulators import load_simulator

UNIT = {"min": -1, "max": 1, "start": -0.6}


def scattered(names, count, start=-0.6):
    points = np.random.default_rng(0).uniform(-1, 1, (count, len(names)))
    points[0] = start
    return [dict(zip(names, point, strict=True)) for point in points.tolist()]


def noisy(costs, noise):
    return (costs + noise * np.random.default_rng(1).standard_normal(len(costs))).tolist()


def ended(values, cost):
    best = {"values": values, "cost": cost, "uncertainty": 0.0, "basis": "model"}
    return Event(1.0, "ended", "done", RESULT | {"best": best})


def titles(report):
    return [warning.title for warning in report.warnings]


def test_importance_tolerance_and_coupling_of_a_known_bowl(report_of):
    def bowl(a, b, c, d, idle):
        return 4 * a**2 + b**2 + 0.5 * (c**2 + d**2) - 0.8 * c * d

    names = ["a", "b", "c", "d", "idle"]
    settings = scattered(names, 250)
    costs = noisy(np.array([bowl(**values) for values in settings]), 0.005)
    bottom = ended(dict.fromkeys(names, 0.0), 0.0)
    report = report_of(dict.fromkeys(names, UNIT), settings, costs, [bottom])

    slices, gain = report.analysis.landscape.slices, bowl(**settings[0])
    for name, curvature in {"a": 4, "b": 1, "c": 0.5, "d": 0.5}.items():
        cut = slices[name]
        assert cut.importance == pytest.approx(curvature / 6, abs=0.02)
        for reach in (cut.down, cut.up):
            assert reach.distance == pytest.approx(math.sqrt(0.01 * gain / curvature), rel=0.2)
    assert not slices["idle"].seen and slices["idle"].down is slices["idle"].up is None
    (pair,) = report.analysis.couplings
    assert set(pair.columns) == {2, 3} and pair.together
    assert pair.strength == pytest.approx(0.8, abs=0.1)
    assert report.analysis.validation.explained > 0.99
    assert report.warnings == []


def test_the_fibre_simulator_is_explained_as_its_optics_predict(report_of):
    fibre = load_simulator("fibre", 1, {"drift": 0})
    knobs = {k.name: {"min": k.min, "max": k.max, "start": k.start} for k in fibre.parameters}
    top, random = fibre.optimum(), np.random.default_rng(0)
    settings = [fibre.start] + [
        {
            k.name: float(np.clip(random.normal(top[k.name], width * k.max), k.min, k.max))
            for k in fibre.parameters
        }
        for width in np.geomspace(0.2, 0.04, 300)
    ]
    costs = [fibre.cost(fibre(values)) for values in settings]
    report = report_of(knobs, settings, costs, [ended(top, fibre.true_cost(top))])

    landscape = report.analysis.landscape
    gain = fibre.true_cost(fibre.start) - fibre.true_cost(top)
    for name, cut in landscape.slices.items():
        offsets = np.linspace(0, 3, 600)
        rise = [
            fibre.true_cost(top | {name: top[name] + x}) - fibre.true_cost(top) for x in offsets
        ]
        true = np.interp(0.01 * gain, rise, offsets)
        assert (cut.down.distance + cut.up.distance) / 2 == pytest.approx(true, rel=0.35), name
    labels = report.analysis.space.labels
    pairs = {tuple(labels[c] for c in p.columns): p.together for p in report.analysis.couplings}
    assert pairs == {("mirror1_x", "mirror2_x"): False, ("mirror1_y", "mirror2_y"): False}


def test_every_kind_of_parameter_is_sliced_in_its_own_terms(report_of):
    parameters = {
        "gain": {"min": 1e-3, "max": 10, "log": True},
        "count": {"min": 0, "max": 20, "integer": True},
        "mode": {"choices": ["slow", "fast", 3]},
        "order": {"choices": [1, 2]},
        "ramp": {"min": 0, "max": 1, "knots": 3, "duration": 0.02, "start": 0.5, "pinned": [0]},
    }
    random = np.random.default_rng(0)
    settings = [
        {
            "gain": 10 ** random.uniform(-3, 1),
            "count": int(random.integers(21)),
            "mode": ["slow", "fast", 3][random.integers(3)],
            "order": int(random.integers(1, 3)),
            "ramp": [0.5, *random.random(2).tolist()],
        }
        for _ in range(120)
    ]
    costs = [
        (math.log10(v["gain"]) + 1) ** 2 + (v["count"] - 7) ** 2 / 50 + 3 * (v["mode"] != 3)
        for v in settings
    ]
    report = report_of(parameters, settings, costs)

    slices = report.analysis.landscape.slices
    assert set(slices) == {"gain", "count", "mode", "order", "ramp[1]", "ramp[2]"}
    lowest = {name: cut.positions[np.argmin(cut.cost)] for name, cut in slices.items()}
    assert lowest["gain"] == pytest.approx(0.1, rel=0.4)
    assert abs(lowest["count"] - 7) <= 1 and lowest["mode"] == "3"
    assert np.allclose(slices["count"].positions, slices["count"].positions.round())
    assert report.analysis.start.cost == costs[0]
    assert report.figures["slice/gain"].layout.xaxis.type == "log"
    ramp = report.figures["waveform/ramp"]
    assert list(ramp.data[1].x) == [0, 10, 20] and ramp.layout.xaxis.title.text == "time (ms)"


def test_a_slice_ends_at_a_constraint(report_of):
    settings = [v for v in scattered(["a", "b"], 120) if v["a"] + v["b"] <= 0.5]
    costs = [v["a"] ** 2 + v["b"] ** 2 for v in settings]
    report = report_of({"a": UNIT, "b": UNIT}, settings, costs, constraints=["a + b <= 0.5"])
    edge = 0.5 - report.analysis.best.values["b"]
    assert edge - 0.06 < report.analysis.landscape.slices["a"].positions.max() <= edge


def test_a_tolerance_ends_at_a_cliff_of_bad_shots(report_of):
    settings = scattered(["a", "edge"], 100)
    costs = [v["a"] ** 2 if v["edge"] < 0.7 else math.nan for v in settings]
    best = ended({"a": 0.0, "edge": 0.0}, 0.0)
    report = report_of({"a": UNIT, "edge": UNIT}, settings, costs, [best])
    cut = report.analysis.landscape.slices["edge"]
    assert 0.6 < cut.up.distance < 0.7 and not cut.up.at_least
    assert cut.down.at_least and cut.bad[-1] and cut.importance > 0.05


def test_a_best_setting_on_a_bound_is_a_warning(report_of):
    settings = [*scattered(["a", "b"], 40), {"a": 1.0, "b": 0.0}]
    costs = [v["b"] ** 2 - v["a"] for v in settings]
    report = report_of({"a": UNIT, "b": UNIT}, settings, costs, [ended(settings[-1], -1.0)])
    assert titles(report) == ["Best setting on a bound"]
    assert report.warnings[0].message.startswith("a (max). ")


def test_a_stuck_reading_is_found_in_an_imported_log(report_of):
    settings = scattered(["a", "b"], 90)
    costs = noisy(np.array([v["a"] ** 2 + v["b"] ** 2 for v in settings]), 0.01)
    costs[60:] = [0.5] * 30
    report = report_of({"a": UNIT, "b": UNIT}, settings, costs, origin="old.csv")
    assert "since shot 60" in dict(report.warnings)["Stuck readings"]
    assert report.analysis.fitted.tolist() == list(range(60))


def test_a_run_that_was_not_watched_loses_each_spell_of_a_stuck_reading(report_of):
    settings = scattered(["a", "b"], 90)
    costs = noisy(np.array([v["a"] ** 2 + v["b"] ** 2 for v in settings]), 0.01)
    costs[40:55] = costs[70:85] = [0.5] * 15
    costs[45] = math.nan
    unwatched = "[Health]\nWatch = false"
    report = report_of({"a": UNIT, "b": UNIT}, settings, costs, experiment=unwatched)
    assert report.analysis.left_out == [(40, 54), (70, 84)]


def test_the_answer_of_an_imported_log_comes_from_before_its_collapse(report_of):
    widths = np.r_[np.ones(30), np.full(270, 0.1)]
    settings = [
        {k: v * w for k, v in s.items()} for s, w in zip(scattered("ab", 300), widths, strict=True)
    ]
    costs = np.array([-math.exp(-4 * (v["a"] ** 2 + v["b"] ** 2)) for v in settings])
    costs[150:] = 0
    report = report_of({"a": UNIT, "b": UNIT}, settings, noisy(costs, 0.02), origin="old.csv")
    assert titles(report) == ["Collapse"]
    assert report.analysis.left_out == [(150, 299)]
    assert report.analysis.best.cost == pytest.approx(-1, abs=0.05)


def test_what_the_daemon_found_is_a_warning_and_its_shots_are_not_fitted(report_of):
    settings = scattered(["a"], 40)
    costs = [v["a"] ** 2 for v in settings[:30]] + [-5.0] * 10
    events = [
        Event(1.0, "drift", "The signal is fading.", {"since": 28}),
        Event(1.0, "collapse", "The signal has collapsed.", {"since": 30}),
        Event(1.0, "discarded", "", {"first": 30, "last": 39}),
    ]
    report = report_of({"a": UNIT}, settings, costs, events, experiment='name = "run"')
    assert titles(report) == ["Collapse"]
    assert report.analysis.best.cost == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("creep", [0.0, 0.3])
def test_noise_and_drift_are_told_apart(report_of, creep):
    settings = [values for values in scattered(["a", "b"], 80) for _ in range(2)]
    costs = np.array([v["a"] ** 2 + v["b"] ** 2 for v in settings]) + np.linspace(0, creep, 160)
    report = report_of({"a": UNIT, "b": UNIT}, settings, noisy(costs, 0.02))
    assert report.analysis.noise.size == pytest.approx(0.02, rel=0.25)
    assert report.analysis.drift.size == pytest.approx(creep, rel=0.3)
    assert ("Drift" in titles(report)) == bool(creep)


def test_a_few_huge_penalties_do_not_discredit_the_model(report_of):
    settings = scattered(["a", "b"], 200)
    costs = noisy(np.array([v["a"] ** 2 + v["b"] ** 2 for v in settings]), 0.02)
    costs[10::30] = [1e9] * 7
    report = report_of({"a": UNIT, "b": UNIT}, settings, costs)
    assert report.warnings == [] and report.analysis.noise.size < 0.1


def test_pure_noise_is_not_passed_off_as_a_landscape(report_of):
    report = report_of({"a": UNIT, "b": UNIT}, scattered(["a", "b"], 80), noisy(np.zeros(80), 1))
    assert "Uncertain model" in titles(report)


def test_duty_cycle_retries_and_traces(report_of):
    trace = np.zeros(100_000)
    trace[31_415] = 7.0
    readings = {"probe": trace, "probe.start": 0.0, "probe.interval": 1e-6}
    more = [
        Shot(0, {"a": -0.6}, 2.0, started=0, finished=2),
        Shot(1, {"a": 0.2}, 1.0, started=1, finished=3, readings=readings),
        Shot(2, {"a": 0.4}, 3.0, started=9, finished=10),
        *(Attempt(n, {"a": 0.0}, 4, 5, "reading", f"timeout {n}", "meter") for n in (3, 4)),
    ]
    report = report_of({"a": UNIT}, [], [], more, instruments={"meter": "M", "supply": "S"})
    assert report.diagnostics.duty.share == pytest.approx(0.4)
    assert report.diagnostics.retries == [("meter", 2, "timeout 4"), ("supply", 0, "")]
    (best,) = report.figures["trace/probe"].data
    assert len(best.x) < 2000 and best.x[np.argmax(best.y)] == pytest.approx(31.415)


@pytest.mark.parametrize(
    ("costs", "says"),
    [
        ([], "no best setting"),
        ([math.nan] * 30, "Every shot was bad"),
        ([1.0], "needs 10 good shots"),
        ([0.0] * 30, "every good shot had the same cost"),
        ([math.nan, *range(29)], "its shots were bad"),
    ],
)
def test_a_log_with_little_in_it_says_so(report_of, costs, says):
    settings = scattered(["a", "b"], 30)[: len(costs)]
    assert says in report_of({"a": UNIT, "b": UNIT}, settings, list(map(float, costs))).html()


@hypothesis.settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([1e-30, 1.0, 1e30]),
    st.sampled_from([0.0, 1e6]),
    st.sampled_from([1, 2, 24]),
    st.sampled_from([0.0, 0.5]),
    st.sampled_from([{}, {"integer": True}, {"step": 0.5}, {"log": True}]),
)
def test_any_log_gives_valid_figures(report_of, size, offset, distinct, bad, kind):
    random = np.random.default_rng(0)
    knobs = random.integers(1, 9, (distinct, 2))[np.arange(24) % distinct].astype(float)
    costs = size * (offset + knobs[:, 0] + random.normal(size=24))
    costs[random.random(24) < bad] = np.nan
    parameters = dict.fromkeys("ab", {"min": 1, "max": 8} | kind)
    report = report_of(parameters, [{"a": a, "b": b} for a, b in knobs.tolist()], costs.tolist())
    assert {"cost", "answer"} & set(report.figures)
    assert not re.search(r"\b(nan|inf)\b", "".join(report.parts().values()))


def test_a_setting_never_gains_on_itself(report_of):
    start = {"a": -0.6}
    end = ended(start, 0.0)
    sides = {
        name: {"values": start, "cost": cost, "uncertainty": 0.01, "repeats": 3, "bad": 0}
        for name, cost in (("start", 1.0), ("best", 0.0))
    }
    end.data["confirmation"] = sides | {"verdict": "better", "message": "It is lower."}
    report = report_of({"a": UNIT}, [start] * 6, [1.0, 0.0] * 3, [end])
    assert not report.analysis.has_gained
    assert "The best setting is the start" in report.parts()["summary"]


def test_a_constant_cost_is_not_put_down_to_too_few_shots(report_of):
    parts = report_of({"a": UNIT}, scattered("a", 30), [1.0] * 30).parts()
    assert "every good shot had the same cost" in parts["explanation"]
    assert "too few shots" not in parts["summary"]


@pytest.mark.parametrize(
    ("steering", "ruled_out"),
    [
        ({"bounds": {"a": [0.5, 1]}}, True),
        ({"frozen": {"a": 0.5}}, True),
        ({"bounds": {"a": [-1, 0.5]}}, False),
    ],
)
def test_a_record_shot_that_steering_ruled_out_is_not_called_luck(report_of, steering, ruled_out):
    events = [Event(0.5, "steered", "", steering), ended({"a": 0.5}, 0.25)]
    report = report_of({"a": UNIT}, [{"a": -0.6}, {"a": 0.0}], [0.36, 0.0], events)
    assert ("ruled out" in report.parts()["summary"]) == ruled_out


def test_the_start_and_the_best_images_share_a_colour_scale(report_of):
    shots = [
        Shot(number, {"a": a}, a**2, readings={"cloud": np.full((300, 20), level)})
        for number, (a, level) in enumerate([(-0.6, 2.0), (0.0, 9.0), (0.9, 50.0)])
    ]
    report = report_of({"a": UNIT}, [], [], shots)
    for side, level in (("start", 2), ("best", 9)):
        image = report.figures[f"image/cloud/{side}"].data[0]
        assert (image.zmin, image.zmax, image.z.shape) == (2, 9, (100, 20))
        assert (image.z == level).all()
        assert f"image/cloud/{side}" in report.parts()["explanation"]


def test_after_a_knock_the_report_and_the_twin_describe_the_apparatus_as_it_now_is(report_of):
    space, rng = Space([Parameter(name, -1, 1, 0) for name in "ab"]), np.random.default_rng(0)
    optimizer = Optimizer(space, seed=0, options={"scouting": False})
    for number in range(130):
        proposal, top = optimizer.ask(), (0.2, -0.15) if number < 90 else (-0.15, 0.15)
        signal = math.exp(-3 * math.dist(proposal.values.values(), top) ** 2)
        optimizer.tell(proposal, rng.normal(-signal, 0.01))
    shots = [Shot(n, s.values, s.cost, source=s.source) for n, s in enumerate(optimizer.shots)]
    report = report_of({"a": UNIT, "b": UNIT}, [], [], shots)
    assert "Jump" in titles(report) and report.analysis.left_out == [(0, 89)]
    assert report.analysis.best.values == pytest.approx({"a": -0.15, "b": 0.15}, abs=0.08)
    with open_log(report.analysis.path) as log:
        twin = Twin(log)
    assert twin.left_out == [{"kind": "jump", "first": 0, "last": 89}]
    assert twin.space.start == {"a": 0, "b": 0}
    old_top = space.encode({"a": 0.2, "b": -0.15})
    assert twin.judge(old_top)["cost"] == pytest.approx(-math.exp(-3 * 0.2125), abs=0.03)
