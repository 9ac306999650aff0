"""The top of the dashboard: what the daemon does, since when, where the knobs are, what to do.

The sentences are the status's own, which the terminal shows too.
"""

import time
from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, NamedTuple

from shotloop.daemon.core.formatting import sentence
from shotloop.daemon.views.common.amounts import span, when
from shotloop.daemon.views.common.markup import Html, join, prose, tag

Status = Mapping[str, Any]
Tone = Literal["calm", "good", "asked", "warn", "alarm"]

# A shot is overdue after this many times the usual wait, and never sooner than so many seconds.
OVERDUE_FACTOR, OVERDUE_SECONDS, FIRST_SHOT_SECONDS = 5, 10.0, 60.0

_SAFETY: dict[str, tuple[str, Tone]] = {
    "untouched": ("Untouched", "calm"),
    "live": ("Live", "asked"),
    "going_safe": ("Going safe", "warn"),
    "safe": ("Safe", "good"),
    "unsafe": ("NOT SAFE", "alarm"),
    "left": ("Left as they are", "calm"),
}
_WHEN_OVERDUE = "See to what it is waiting for, or abort the run."
_WITHOUT_A_DAEMON = (
    "Check the apparatus. `shotloop safe FILE` applies its safe values, and "
    "`shotloop serve FILE` restores the run."
)


class Headline(NamedTuple):
    title: str
    tone: Tone
    html: Html


def headline(status: Status, *, exited: bool = False) -> Headline:
    """`exited` says that this was the daemon's last status before an orderly exit."""
    title, tone = _title(status)
    details = [status["reason"]]
    if exited and status["state"] != "idle":
        title, tone = "Suspended", "alarm" if tone == "alarm" else "warn"
    elif status["state"] != "paused" and status["waiting_for"] not in (None, "resume"):
        details.append(f"waiting for {status['waiting_for']}")
    label, safety = _SAFETY[status["apparatus"]["state"]]
    trainer = status["trainer"] or {}
    faults = {
        "Not responding": ", ".join(_silent_instruments(status)),
        "Storage": status["storage_error"],
        "Model": trainer.get("error"),
    }
    rows = [_row("Knobs", label, safety, sentence(status["apparatus"]["message"]))]
    rows += [_row(name, "", "alarm", str(text)) for name, text in faults.items() if text]
    advice = status["advice"] or (_WHEN_OVERDUE if overdue(status) else None)
    if exited:
        rows.append(_row("Daemon", "", "calm", "It has exited, and nothing watches the apparatus."))
        # Its advice was for a daemon that still tries, and takes commands.
        advice = _WITHOUT_A_DAEMON if safety == "alarm" or status["state"] != "idle" else None
    if advice:
        rows.append(_row("What to do", "", "calm", advice))
    if safety == "alarm" or status["storage_error"]:
        tone = "alarm"
    elif any(faults.values()) and tone != "alarm":
        tone = "warn"
    # A page may outlive its dashboard, so after an exit it tells no age.
    since = status["since"] and f"since {clock(status['since'])}"
    if quiet := not exited and overdue(status):
        since = f"since {clock(time.time() - quiet)}"
    elif since and not exited:
        since += f", for {age(status['since'])}"
    return _assembled(title, tone, since, " · ".join(filter(None, details)), rows)


def no_daemon(bus: str, last: Status | None, heard: float | None) -> Headline:
    """For a daemon that has fallen silent without a word, or was never there."""
    why = f"no daemon answers at {bus}; still trying"
    if last is None:
        advice = _row("What to do", "", "calm", "Start one with `shotloop serve FILE`.")
        return _assembled("No daemon", "calm", None, why, [advice])
    apparatus = last["apparatus"]
    at_rest = last["state"] == "idle" and apparatus["state"] in ("safe", "untouched", "left")
    since = f"since {clock(heard)}, for {age(heard)}" if heard else None
    known = f"The last word was: {apparatus['message']}."
    if not at_rest:
        known += " They may still be at the values shown below."
    rows = [
        _row("Knobs", "Not known", "warn" if at_rest else "alarm", known),
        _row("What to do", "", "calm", _WITHOUT_A_DAEMON),
    ]
    return _assembled("Daemon lost", "warn" if at_rest else "alarm", since, why, rows)


def _silent_instruments(status: Status) -> list[str]:
    return [name for name, about in status["instruments"].items() if not about["responding"]]


def is_holding(status: Status) -> bool:
    return bool(status["steering"] and status["steering"]["strategy"] == "hold")


def overdue(status: Status) -> float | None:
    """For how long a running daemon has had no shot, if that is far longer than usual."""
    if status["state"] != "running" or not status["since"]:
        return None
    quiet = time.time() - max(status["since"], status["last_shot"] or 0)
    pace = status["seconds_per_shot"]
    limit = max(OVERDUE_FACTOR * pace, OVERDUE_SECONDS) if pace else FIRST_SHOT_SECONDS
    return float(quiet) if quiet > limit else None


def clock(moment: float) -> str:
    return when(
        moment, "%H:%M:%S" if date.fromtimestamp(moment) == date.today() else "%a %d %b, %H:%M"
    )


def age(moment: float) -> str:
    return span(max(1, round(time.time() - moment)), whole=True)


def _title(status: Status) -> tuple[str, Tone]:
    state, cause = status["state"], status["cause"]
    if state == "idle":
        is_early = cause in ("aborted", "interrupted")
        return (cause or "idle").capitalize(), "warn" if is_early else "calm"
    if status["phase"] in ("parking", "closing"):
        return ("Aborting", "warn") if cause == "aborted" else ("Ending", "asked")
    if state == "halted":
        return "Halted by an interlock", "alarm"
    if state != "running" and cause != "user":
        return f"{state.capitalize()} by a fault", "alarm"
    if state != "running":
        return "Paused" if state == "paused" else "Pausing after this shot", "asked"
    if quiet := overdue(status):
        return f"No shot for {span(round(quiet), whole=True)}", "warn"
    if status["stop_requested"]:
        return "Confirming, then stopping", "asked"
    if status["phase"] == "optimising" and is_holding(status):
        return "Holding", "good"
    return status["phase"].capitalize(), "good"


def _row(name: str, label: str, tone: Tone, text: str) -> Html:
    said = tag("dd", label and tag("strong.chip", label), prose(text), data_tone=tone)
    return join(tag("dt", name), said)


def _assembled(title: str, tone: Tone, since: str | None, why: str, rows: list[Html]) -> Headline:
    state = tag(
        "div",
        tag("p.value", title),
        tag("p.note", since),
        tag("p.why", prose(why[:1].upper() + why[1:])),
    )
    return Headline(title, tone, tag("section.headline", state, tag("dl", *rows), data_tone=tone))
