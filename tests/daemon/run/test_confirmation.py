import numpy as np
import pytest
from scipy import stats

from shotloop.daemon.core.enums import ShotStatus, Verdict
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import ConfirmationBegun, Shot
from shotloop.daemon.run.confirmation import BEST, START, Confirmation, affordable_repeats


def confirm(best, start):
    confirmation = Confirmation(ConfirmationBegun("", {"x": 1}, {"x": 0}, len(best)), 0, RunGoal())
    costs, order = {BEST: list(best), START: list(start)}, []
    while source := confirmation.next_source([]):
        cost = costs[source].pop()
        order.append(source)
        status = ShotStatus.BAD if np.isnan(cost) else ShotStatus.OK
        confirmation.add(Shot(0, {}, cost, status=status, source=source))
    return confirmation.comparison(), order


def test_the_verdict_is_that_of_welchs_test():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(300):
        repeats = rng.integers(2, 8)
        best, start = rng.normal(rng.normal(), rng.uniform(0.1, 2), (2, repeats))
        best += rng.normal(0, 2)
        test = stats.ttest_ind(best, start, equal_var=False)
        if not 0.045 < test.pvalue < 0.055:
            expected = "better" if test.statistic < 0 else "worse"
            verdicts.add(verdict := confirm(best, start)[0].verdict)
            assert verdict == (expected if test.pvalue < 0.05 else "within_noise")
    assert len(verdicts) == 3


@pytest.mark.parametrize(
    ("best", "start", "verdict"),
    [
        ([1.0, 1.0], [2.0, 2.0], "better"),
        ([1.0, 1.0], [1.0, 1.0], "within_noise"),
        ([1.0, 1.1], [np.nan, np.nan], "better"),
        ([np.nan, np.nan], [1.0, 1.1], "worse"),
        ([1.0, np.nan], [1.0, np.nan], "unknown"),
    ],
)
def test_noiseless_and_bad_repeats(best, start, verdict):
    assert confirm(best, start)[0].verdict == verdict


def test_the_order_cancels_a_steady_drift():
    assert confirm([0.0] * 4, [0.0] * 4)[1] == [BEST, START, START, BEST] * 2


def test_it_takes_no_more_than_a_fifth_of_the_budget():
    assert affordable_repeats(5, 200, 1) == (5, 10)
    assert affordable_repeats(5, 30, 1) == (3, 6)
    assert affordable_repeats(5, 19, 1) == (0, 0)
    assert affordable_repeats(5, 100, 4) == (3, 18)


def test_two_repeats_that_happen_to_agree_claim_no_more_than_the_run_s_noise_allows():
    confirmation = Confirmation(
        ConfirmationBegun("", {"x": 1}, {"x": 0}, 2, noise=0.1), 0, RunGoal()
    )
    for source, cost in [(BEST, 0.9), (BEST, 0.9001), (START, 1.0), (START, 1.0001)]:
        confirmation.add(Shot(0, {}, cost, source=source))
    comparison = confirmation.comparison()
    assert comparison.best.uncertainty == pytest.approx(0.1 / 2**0.5, rel=0.1)
    assert comparison.verdict == "within_noise"


def test_the_start_is_never_found_better_or_worse_than_itself():
    confirmation = Confirmation(ConfirmationBegun("", {"x": 0}, {"x": 0}, 5), 0, RunGoal())
    for number in range(10):
        source, cost = [("confirm-best", 1), ("confirm-start", 2)][number % 2]
        confirmation.add(Shot(number, {"x": 0}, cost + number / 100, source=source))
    assert confirmation.comparison().verdict is Verdict.WITHIN_NOISE
