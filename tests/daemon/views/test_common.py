"""What all pages share: thinning long runs, and writing numbers."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from shotloop.daemon.views.common.amounts import amount, exact, span
from shotloop.daemon.views.common.cost_figure import MOST_DOTS, cost_figure
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.shots import Shots, extremes


def test_a_long_run_is_thinned_but_keeps_its_best_latest_and_marked_shots():
    cost = np.random.default_rng(0).normal(size=100_000)
    status, source = np.full(100_000, "ok", "U9"), np.full(100_000, "gp", "U9")
    cost[[777, 888, 999]], status[999], source[555] = (-9, 1e6, np.nan), "bad", "reference"
    figure = cost_figure(
        Shots(np.arange(100_000), cost, status, source, np.zeros(100_000, bool)), Objective()
    )
    drawn = {trace["name"]: set(trace["x"]) for trace in figure["data"]}
    assert {777, 99_999} <= drawn["gp"] and len(drawn["gp"]) <= MOST_DOTS
    assert (drawn["reference"], drawn["off scale"], drawn["bad"]) == ({555}, {888}, {999})


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=200), st.integers(1, 20))
def test_thinning_keeps_both_extremes(values, bins):
    kept = np.array(values)[extremes(np.array(values), bins)]
    assert (kept.min(), kept.max()) == (min(values), max(values)) and len(kept) <= 2 * bins


def test_amounts_read_as_a_physicist_writes_them():
    assert amount(-0.0042131, "W", 0.0000183) == "−4.213 ± 0.018 mW"
    assert amount(2.5e7, "", 3e5) == "(25.00 ± 0.30) × 10⁶"
    assert amount(1500, "dBm") == "1500 dBm"
    assert amount(0.0) == "0"
    assert exact(6_834_682_611.0, "Hz") == "6.834682611 GHz"
    power = Objective("power", "W", maximized=True, size=4e-3)
    assert (power.written(-4e-4), power.title()) == ("0.4000 mW", "power (mW)")
    assert [span(s) for s in (0.25, 59.7, 3700)] == ["250 ms", "1 min 0 s", "1 h 1 min"]


@given(st.floats(-1e300, 1e300), st.none() | st.floats(0, 1e300), st.sampled_from(["", "V"]))
def test_any_amount_is_short(number, error, units):
    assert len(amount(number, units, error)) < 60
