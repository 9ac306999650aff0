"""What the top of the dashboard makes of each state of the daemon."""

import time

import msgspec
import pytest

from shotloop.daemon.core.enums import PauseCause
from shotloop.daemon.core.records import Event, RunSettings
from shotloop.daemon.core.status import ApparatusStatus, InstrumentStatus, Status
from shotloop.daemon.views.common.timeline import timeline
from shotloop.daemon.views.dashboard.headline import headline

LIVE = ApparatusStatus("live", "the knobs are at a working setting")


def status(quiet=0, **fields):
    moment = time.time() - quiet
    usual = {"state": "running", "phase": "optimising", "apparatus": LIVE, "seconds_per_shot": 8}
    known = {"name": "lab", "kind": "function", "since": moment - 60, "last_shot": moment}
    return msgspec.to_builtins(Status(**known | usual | fields))


@pytest.mark.parametrize(
    ("fields", "title", "tone"),
    [
        ({"quiet": 30}, "Optimising", "good"),
        ({"quiet": 22 * 60}, "No shot for 22 min", "warn"),
        ({"state": "pausing", "cause": "user"}, "Pausing after this shot", "asked"),
        ({"steering": RunSettings("hold", {}, {})}, "Holding", "good"),
        ({"stop_requested": True}, "Confirming, then stopping", "asked"),
        ({"phase": "parking", "cause": "stopped"}, "Ending", "asked"),
        ({"state": "halted", "cause": "interlock"}, "Halted", "alarm"),
        ({"instruments": {"meter": InstrumentStatus("M", 0, None, False)}}, "Optimising", "warn"),
        ({"storage_error": "the disk is full"}, "Optimising", "alarm"),
    ],
)
def test_each_state_has_its_title_and_tone(fields, title, tone):
    top = headline(status(**fields))
    assert top.title.startswith(title) and top.tone == tone


@pytest.mark.parametrize("cause", PauseCause)
def test_only_a_pause_that_was_asked_for_looks_calm(cause):
    advice = cause.policy.advice
    top = headline(status(state="paused", cause=cause, reason="<why> `key`", advice=advice))
    assert top.tone == ("asked" if cause == "user" else "alarm")
    for words in ("&lt;why&gt; <code>key</code>", "working setting", advice[:12], "since"):
        assert words in top.html


def test_a_daemon_that_exited_in_mid_run_is_not_optimising():
    top = headline(status(), exited=True)
    assert (top.title, top.tone) == ("Suspended", "warn") and "shotloop serve" in top.html


def test_retries_push_no_other_event_out_of_the_list():
    retries = [Event(1.0 + n, "attempt", f"not ready {n}") for n in range(1000)]
    html = timeline([Event(0.0, "interlock", "too hot"), *retries])
    assert html.count("<li") == 2
    assert all(words in html for words in ("too hot", "not ready 999", "1,000 times"))
