import gc
import itertools
import math

import numpy as np
import pytest
from health_alarms import READINGS, SEARCHERS, Run
from hypothesis import given, settings
from hypothesis import strategies as st

from shotloop.daemon.run.health import HealthMonitor, review
from shotloop.daemon.run.health.finding import Sample

ONSET = 200


def lost(number, signal):
    return signal * (number < ONSET)


def kinds(run):
    return [finding.kind for _, finding in run.findings]


def until_suspicious(run):
    while run.watch.suspicion is None:
        run.take(1)
        assert len(run.costs) < 1000
    return run


@pytest.mark.parametrize("reading", READINGS)
def test_healthy_runs_are_never_paused_and_spend_few_references(reading):
    cases = zip(itertools.cycle(["broad", "narrow", "one knob", "cliff"]), SEARCHERS)
    runs = [
        Run(landscape, reading, searcher, seed).take(400)
        for seed, (landscape, searcher) in enumerate(cases)
    ]
    # Skewed noise now and then sets too good a baseline, which is reported as a drift.
    allowed = {"drift"} if reading == "skewed" else set()
    assert {kind for run in runs for kind in kinds(run)} <= allowed
    assert {finding.kind for run in runs for finding in run.review()} <= allowed
    assert sum(run.references for run in runs) < 0.03 * 400 * len(runs)


def test_a_converged_noiseless_run_costs_ever_fewer_references():
    run = Run("broad", "noiseless", "climb").take(4000)
    assert len(set(run.costs[-400:])) <= 2
    assert not run.findings
    assert run.references < 20


def test_a_cost_that_never_varied_is_not_called_stuck():
    run = Run("flat", "noiseless", "random").take(300)
    assert (run.findings, run.references, run.review()) == ([], 0, [])


def test_one_lucky_shot_sets_no_expectation():
    run = Run("flat", "3% noise", "random", illness=lambda n, s: 50 if n == 30 else s).take(400)
    assert (run.findings, run.review()) == ([], [])


@pytest.mark.parametrize("reading", ["noiseless", "3% noise", "20% noise", "background"])
@pytest.mark.parametrize("searcher", ["climb", "half wide", "random"])
def test_a_stuck_reading_is_found_within_ten_shots(reading, searcher):
    run = Run("broad", reading, searcher, seed=2, stuck_at=ONSET).take(ONSET + 10)
    [(_, finding)] = run.findings
    assert (finding.kind, finding.since) == ("stuck", ONSET)
    assert f"{run.costs[ONSET]:.10g}" in finding.message
    assert run.watch.wanted is None


def test_a_stuck_reading_is_reported_once_and_again_three_shots_after_each_resume():
    run = Run(stuck_at=ONSET).take(300).take(100)
    assert kinds(run) == ["stuck"]
    for _ in range(3):
        run.watch.acknowledge()
        number, finding = run.take(3).findings[-1]
        assert (number, finding.kind, finding.since) == (len(run.costs) - 1, "stuck", ONSET)


@pytest.mark.parametrize("fault", [{"stuck_at": 40}, {"dead_at": 40}])
@pytest.mark.parametrize("references", [True, False])
def test_resume_pauses_again_unless_the_reading_is_mended(fault, references):
    run = Run("broad", "loss", "half wide", seed=1, **fault).take(80)
    run.watch.acknowledge()
    run.take(4, references=references)
    assert kinds(run) == ["stuck", "stuck"]
    assert run.findings[-1][1].since <= 40

    run.stuck_at = run.dead_at = None
    run.watch.acknowledge()
    # The made-up searcher would go on trusting the false costs, which the daemon discards.
    run.search = SEARCHERS["half wide"](run.points[0], run.rng)
    run.next_point = next(run.search)
    assert kinds(run.take(200)) == ["stuck", "stuck"]


def test_resume_pauses_again_on_a_count_that_stays_at_zero():
    run = Run("broad", "counts", "half wide", seed=1, illness=lost).take(ONSET + 20)
    run.watch.acknowledge()
    assert kinds(run.take(3)) == ["collapse", "collapse"]


def test_a_reading_that_sticks_in_the_confirmation_is_found_without_references():
    run = Run("broad", searcher="half wide", seed=1).take(60)
    best, start = run.points[int(np.argmin(run.costs))], run.points[0]
    repeats = enumerate([best, start, start, best] * 3, 60)
    found = [run.watch.update(number, point, point, -5.0) for number, point in repeats]
    assert [(finding.kind, finding.since) for finding in found if finding] == [("stuck", 60)]


@pytest.mark.parametrize("onset", [3, 6, 9])
@pytest.mark.parametrize("searcher", ["tiny steps", "widening", "climb", "half wide"])
@pytest.mark.parametrize("fault", ["stuck", "lost", "dead"])
def test_faults_in_the_first_ten_shots_are_found(fault, searcher, onset):
    keys = {
        "stuck": {"stuck_at": onset},
        "lost": {"illness": lambda n, s: s * (n < onset)},
        "dead": {"reading": "loss", "dead_at": onset},
    }
    [(_, finding)] = Run(searcher=searcher, seed=onset, **keys[fault]).take(60).findings
    assert finding.kind == "collapse" if fault == "lost" else finding.kind == "stuck"
    assert finding.since <= onset


@pytest.mark.parametrize("level", [0, 0.5, -7])
@pytest.mark.parametrize("noise", [1e-4, 0.02])
def test_a_dead_detector_that_looks_like_a_record_is_stuck(level, noise):
    run = Run("broad", "loss", "half wide", seed=1, dead_at=ONSET)
    run.dead = lambda rng: rng.normal(level, noise)
    [(_, finding)] = run.take(ONSET + 40).findings
    assert finding.kind == "stuck"
    assert ONSET - 5 <= finding.since <= ONSET


@pytest.mark.parametrize("searcher", SEARCHERS)
@pytest.mark.parametrize("reading", ["3% noise", "loss"])
def test_a_true_improvement_does_not_pause(reading, searcher):
    run = Run("broad", reading, searcher, seed=1, illness=lambda n, s: s * (1 if n < 60 else 1.6))
    assert kinds(run.take(300)) == []


def test_review_finds_a_stuck_reading_within_ten_shots():
    run = Run(searcher="half wide", seed=1, stuck_at=ONSET).take(ONSET + 10, references=False)
    assert [(finding.kind, finding.since) for finding in run.review()] == [("stuck", ONSET)]


@pytest.mark.parametrize("reading", ["noiseless", "3% noise", "counts", "bad shots", "saturated"])
def test_a_lost_signal_is_a_collapse_until_it_returns(reading):
    run = Run("broad", reading, "half wide", seed=1, illness=lost).take(ONSET + 40)
    [(_, finding)] = run.findings
    assert finding.kind == "collapse"
    assert ONSET - 15 <= finding.since <= ONSET + 5

    reference = run.watch.wanted
    assert kinds(run.take(30)) == ["collapse"]
    assert all(point is reference for point in run.points[-30:])
    run.illness = None
    assert kinds(run.take(10)) == ["collapse", "recovered"]
    assert run.watch.wanted is None
    assert kinds(run.take(200)) == ["collapse", "recovered"]


def test_a_floor_high_above_zero_is_learnt_from_the_run():
    run = Run("narrow", "background", "half wide", illness=lost).take(ONSET + 40)
    assert kinds(run) == ["collapse"]


def test_a_slow_fade_is_a_drift_and_then_a_collapse():
    def fade(number, signal):
        return signal * np.clip(1 - (number - ONSET) / 300, 0, 1)

    watched = Run(searcher="half wide", illness=fade).take(600)
    unwatched = Run(searcher="half wide", illness=fade).take(600, references=False)
    for found in (kinds(watched), [finding.kind for finding in unwatched.review()]):
        assert found[-1] == "collapse"
        assert set(found[:-1]) == {"drift"}


def test_a_partial_loss_is_reported_once_and_does_not_pause():
    run = Run(illness=lambda n, s: s * (1 if n < ONSET else 0.6)).take(1500)
    assert kinds(run) == ["drift"]
    assert run.references < 0.03 * 1500


def test_an_optimum_that_moves_is_no_collapse():
    run = Run("broad", searcher="half wide").take(ONSET)
    run.optimum = run.optimum + 0.2
    assert "collapse" not in kinds(run.take(400))


def test_review_sees_a_signal_go_and_come_back():
    run = Run(searcher="half wide", illness=lambda n, s: s * (not ONSET <= n < 400))
    collapse, recovery = run.take(500, references=False).review()
    assert (collapse.kind, recovery.kind) == ("collapse", "recovered")
    assert abs(collapse.since - ONSET) < 10
    assert 400 <= recovery.since < 415


def test_an_acknowledged_collapse_is_the_new_normal():
    run = Run(illness=lost).take(300)
    run.watch.acknowledge()
    assert run.watch.wanted is None
    assert kinds(run.take(300)) == ["collapse"]


def test_ordinary_shots_may_arrive_while_a_reference_is_wanted():
    run = until_suspicious(Run(illness=lost).take(ONSET))
    assert abs(run.watch.suspicion.since - ONSET) < 10
    for _ in range(10):
        run.take(3, references=False).take(1)
    assert kinds(run) == ["collapse"]


def test_references_in_flight_after_the_verdict_are_ignored():
    run = until_suspicious(Run(searcher="restarts", seed=1))
    reference = run.watch.wanted
    assert run.take(12).watch.wanted is None
    assert [run.watch.update(n, reference, None, n, reference=True) for n in range(15)] == [
        None
    ] * 15


def test_a_reference_that_cannot_be_had_is_given_up():
    run = until_suspicious(Run(illness=lost))
    elsewhere = run.watch.wanted + 0.2
    assert not any(run.watch.update(n, elsewhere, None, n, reference=True) for n in range(12))
    assert run.watch.wanted is None


def test_memory_is_bounded():
    def remembered():
        return sum(type(thing) is Sample for thing in gc.get_objects())

    before, watch, rng = remembered(), HealthMonitor(), np.random.default_rng(0)
    for number in range(5000):
        watch.update(number, rng.random(3), None, rng.normal())
    assert remembered() - before < 400


costs = st.sampled_from([None, math.nan, -math.inf, 0.0, 1.0]) | st.floats()
stretches = st.tuples(costs, st.sampled_from([0, 1]), st.integers(1, 40), st.booleans())


@settings(max_examples=60)
@given(st.lists(stretches, max_size=12))
def test_any_costs_give_orderly_findings(history):
    watch, rng, numbers, collapsed = (
        HealthMonitor(),
        np.random.default_rng(0),
        itertools.count(),
        False,
    )
    table = []
    for level, noise, length, acknowledge in history:
        for number in itertools.islice(numbers, length):
            wanted = watch.wanted
            point = rng.random(2) if wanted is None else wanted
            cost = None if level is None else level + noise * rng.normal()
            table.append((number, point, cost))
            if finding := watch.update(number, point, point, cost, reference=wanted is not None):
                assert finding.since <= number
                assert (finding.kind == "recovered") == collapsed
                collapsed = finding.kind == "collapse"
            assert (watch.wanted is not None) == (collapsed or watch.suspicion is not None)
        if acknowledge:
            watch.acknowledge()
            collapsed = False
    columns = [[row[column] for row in table] for column in range(3)]
    assert all(finding.since < len(table) for finding in review(*columns))


def test_a_reading_that_freezes_while_a_converged_run_is_checked_spoils_no_earlier_shot():
    rng, monitor, frozen, found = np.random.default_rng(0), HealthMonitor(), None, None
    for number in range(400):
        wanted = monitor.wanted
        x = wanted["x"] if wanted else rng.uniform() if number < 12 else rng.normal(0.2, 0.01)
        cost = -np.exp(-10 * (x - 0.2) ** 2) + rng.normal(0, 0.01)
        if wanted and frozen is None:
            frozen = number
        cost = cost if frozen is None else -0.99
        if found := monitor.update(number, [x], {"x": x}, cost, reference=bool(wanted)):
            break
    assert (found.kind, found.since) == ("stuck", frozen)
    assert number - frozen < 10


@pytest.mark.parametrize(("seed", "explores"), [(583, True), (651, False)])
def test_a_lucky_stretch_of_pure_noise_is_no_signal_to_lose(seed, explores):
    """Each has a dozen neighbours that are both low and alike."""
    rng, watch = np.random.default_rng(seed), HealthMonitor()
    best, lowest = np.full(63, 0.5), np.inf
    for number in range(1000):
        if (point := (wanted := watch.wanted)) is None:
            point = rng.random(63) if explores else np.clip(rng.normal(best, 0.02), 0, 1)
        if (cost := rng.normal()) < lowest:
            best, lowest = point, cost
        finding = watch.update(number, point, point, cost, reference=wanted is not None)
        assert finding is None or finding.kind == "drift"
