"""The report says "too few shots" or "no effect seen" where the data support no more."""

import re

import numpy as np
import pytest
from lab import RESULT
from report_claims import tally

from shotloop.daemon.core.records import Event, Shot
from shotloop.simulators import load_simulator

UNIT = {"min": -1, "max": 1}


def uniform(names, count, seed=0):
    points = np.random.default_rng(seed).uniform(-1, 1, (count, len(names)))
    return [dict(zip(names, point, strict=True)) for point in points.tolist()]


def words(report):
    return " ".join(re.sub("<[^>]*>", " ", "".join(report.parts().values())).split())


def told(kind, values, cost, time=1.0, uncertainty=None, **data):
    best = {"values": values, "cost": cost, "uncertainty": uncertainty, "basis": "model"}
    return Event(time, kind, "on request", RESULT | {"cause": "aborted", "best": best} | data)


def test_a_few_runs_of_the_benchmark_have_findings_and_hardly_a_false_one(tmp_path):
    counts = tally(range(2000, 2010), tmp_path).values()
    assert max(n["false runs"] for n in counts) <= 2
    assert sum(n["found"] for n in counts) > 0.4 * sum(n["there"] for n in counts)


@pytest.mark.parametrize("shots", [3, 12, 60])
def test_pure_noise_gives_no_gain_effect_coupling_or_drift(report_of, shots):
    for seed in range(3):
        costs = np.random.default_rng(seed).normal(1000, 100, shots)
        settings = uniform("ab", shots, seed)
        lucky = told("ended", settings[costs.argmin()], costs.min(), uncertainty=1.0)
        report = report_of({"a": UNIT, "b": UNIT}, settings, costs.tolist(), [lucky])
        run = report.analysis
        assert run.gain.verdict == ("within noise" if shots == 60 else "too few shots")
        assert not run.couplings and not (run.drift and run.drift.size)
        assert "importance" not in report.figures
        assert ("Gain None seen" if shots == 60 else "Gain Too few shots") in words(report)


def test_independent_knobs_of_a_peak_are_not_coupled_and_an_idle_one_has_no_tolerance(report_of):
    settings, random = uniform(["a", "b", "idle"], 150), np.random.default_rng(1)
    costs = [random.normal(-np.exp(-2 * (v["a"] ** 2 + v["b"] ** 2)), 0.02) for v in settings]
    report = report_of(dict.fromkeys(settings[0], UNIT), settings, costs)
    assert report.analysis.landscape.slices["idle"].reaches == {}
    assert "No effect seen: idle." in words(report) and "No coupling is seen" in words(report)


def test_each_of_two_coupled_pairs_is_shown(report_of):
    settings = uniform("abcd", 150)
    costs = [
        a * a + b * b + a * b + c * c + d * d - c * d for a, b, c, d in map(dict.values, settings)
    ]
    report = report_of(dict.fromkeys("abcd", UNIT), settings, costs)
    assert "raise a, lower b" in words(report) and "raise c, raise d" in words(report)
    assert {"coupling", "coupling/2"} <= report.figures.keys()


def test_the_noise_is_that_at_the_best_and_no_placeholder_lowers_an_error(report_of):
    random, shots = np.random.default_rng(0), []
    for number, a in enumerate([0.4, *random.uniform(-1, 1, 199)]):
        signal = 1000 * np.exp(-8 * a**2)
        shots.append(Shot(number, {"a": a}, random.normal(-signal, 0.1 * signal + 1), 1e-3))
    run = report_of({"a": UNIT}, [], [], shots).analysis
    assert run.noise.size == pytest.approx(100, rel=0.35)
    assert run.start.uncertainty == pytest.approx(29, rel=0.5)


def test_the_knobs_progress_is_not_taken_for_drift(report_of):
    """No setting is visited twice, and the model cannot follow the kinks."""
    random = np.random.default_rng(0)
    path = np.linspace(-0.9, 0.5, 150)[:, None] + random.normal(0, 0.08, (150, 12))
    names = [f"k{i}" for i in range(12)]
    settings = [dict(zip(names, x, strict=True)) for x in path.clip(-1, 1).tolist()]
    costs = np.abs(path - 0.5).sum(axis=1) ** 0.5 + random.normal(0, 0.02, 150)
    assert report_of(dict.fromkeys(names, UNIT), settings, costs.tolist()).analysis.drift.size == 0


@pytest.mark.parametrize("seed", [14, 15])
def test_a_path_with_scouts_far_from_it_shows_no_drift(report_of, seed):
    bowl, random = load_simulator("quadratic", seed, {"drift": 0}), np.random.default_rng(seed)
    left, bottom = np.exp(-np.arange(65) / 12)[:, None], np.array([*bowl.optimum().values()])
    path = bottom * (1 - left) + random.normal(0, 0.02 + 0.1 * left, (65, 10))
    path[40:54] = random.uniform(-1, 1, (14, 10))
    settings = [dict(zip(bowl.start, x, strict=True)) for x in path.clip(-1, 1).tolist()]
    costs = [bowl(values)["cost"] for values in settings]
    assert report_of(dict.fromkeys(bowl.start, UNIT), settings, costs).analysis.drift.size == 0


def test_a_narrow_line_gets_the_digits_that_its_tolerance_needs(report_of):
    centre, random = 6.834_682_611e9, np.random.default_rng(0)
    offsets = random.uniform(-4e5, 4e5, 80)
    settings = [{"f": centre + offset} for offset in offsets.tolist()]
    costs = (offsets / 4e5) ** 2 + random.normal(0, 0.005, 80)
    knob = {"f": {"min": 6.78e9, "max": 6.89e9, "units": "Hz"}}
    report = report_of(knob, settings, costs.tolist(), [told("ended", {"f": centre}, 0.0)])
    shown = float(re.search(r"f \S+ (\S+) \S+ GHz", words(report))[1]) * 1e9
    assert abs(shown - centre) < 4e3  # a tenth of the true tolerance


def test_a_paused_runs_best_is_the_daemons_until_shots_follow(report_of):
    shots = [Shot(n, v, v["a"] ** 2, finished=n) for n, v in enumerate(uniform("a", 20))]
    for paused_at, is_daemons in ((25.0, True), (15.0, False)):
        pause = told("paused", {"a": 0.123}, 0.02, paused_at)
        report = report_of({"a": UNIT}, [], [], [*shots, pause])
        assert (report.analysis.best.values == {"a": 0.123}) == is_daemons
        assert ("report's choice" in words(report).replace("&#x27;", "'")) != is_daemons
    assert re.search(r"paused: on request · written \d{4}", report.html())


def test_the_report_tells_what_the_log_knows_of_its_shots(report_of):
    parameters = {"a": UNIT, "held": {"min": 0, "max": 20, "start": 10}}
    shots = [
        Shot(n, v | {"held": 12.0}, v["a"] ** 2, source="gp" if n else "start")
        for n, v in enumerate(uniform("a", 20))
    ]
    shots += [Shot(n, shots[0].values, status="bad", note="no atoms") for n in (20, 21)]
    rehearsal = {"name": "lab-rehearsal", "experiment": 'daemon.data = "data/rehearsal"'}
    report = report_of(parameters, [], [], shots, **rehearsal)
    assert report.warnings[0].title == "Rehearsal"
    for told_of in ("costs are made up", "bad 2 no atoms", "held 12.00 12.00", "every shot"):
        assert told_of in words(report)
    assert f"lowest single shot was number {report.analysis.lowest}" in words(report)


def test_a_waveform_matters_as_a_whole_and_where_it_does(report_of):
    random, wave = np.random.default_rng(0), UNIT | {"knots": 6}
    points = random.uniform(-1, 1, (200, 2, 6))
    settings = [{"ramp": ramp, "idle": idle} for ramp, idle in points.tolist()]
    costs = (points[:, 0, 4:] ** 2).sum(axis=1) + random.normal(0, 0.01, 200)
    report = report_of({"ramp": wave, "idle": wave}, settings, costs.tolist(), tolerance=0.1)
    assert report.analysis.landscape.waveforms == {"ramp": pytest.approx(1, abs=0.1), "idle": 0}
    shown = {t.name: t for t in report.figures["waveform/ramp"].data if t.visible is not False}
    assert list(shown["effect seen"].x) == [4, 5] and set(shown["tolerance"].x) == {4, 5}
