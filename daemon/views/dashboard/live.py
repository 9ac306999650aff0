"""The parts of the dashboard that come straight from the daemon's status."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from shotloop.daemon.core import formatting
from shotloop.daemon.core.enums import PAUSE_SOURCES
from shotloop.daemon.views.common.amounts import amount, count, span
from shotloop.daemon.views.common.markup import Html, bar, card, join, tag, tile
from shotloop.daemon.views.common.shots import Objective, Shots

Status = Mapping[str, Any]

_NAME_AND_ADDRESS = re.compile(r"^\S+ \(\S+\), ")
_BUTTONS = {
    "running": ["pause", "stop", "abort"],
    "paused": ["resume", "stop", "abort"],
    "halted": ["resume", "stop", "abort"],
    # With no run, abort still takes the knobs to their safe values.
    "idle": ["abort"],
}


def control(status: Status) -> dict[str, Any]:
    """The page's title and colour, its banner, and which buttons make sense."""
    troubles = []
    if failures := (status["parked"] or {}).get("failures"):
        troubles.append(f"The apparatus is NOT known to be safe: {'; '.join(failures.values())}.")
    if status["storage_error"]:
        troubles.append(f"Storage: {status['storage_error']}.")
    return {
        "name": status["name"],
        "state": status["state"],
        "banner": " ".join(troubles),
        "buttons": _BUTTONS.get(status["state"], []),
    }


def disconnected(bus: str, heard: float | None, *, ended: bool) -> dict[str, Any]:
    banner = f"Disconnected: no daemon answers at {bus}. Still trying."
    if ended:
        banner += " Its last run had ended, and this is the result."
    elif heard:
        banner += f" What you see is from {datetime.fromtimestamp(heard):%H:%M:%S}."
    return {"state": "disconnected", "banner": banner, "buttons": [], "ended": ended}


def last_word(status: Status, result: Status | None, shots: Shots) -> dict[str, Any]:
    """The status of a daemon that has gone, as far as its log tells it."""
    gone = {**status, **dict.fromkeys(["waiting_for", "reason", "elapsed", "remaining"])}
    gone["spent"] = int((~np.isin(shots.source, PAUSE_SOURCES)).sum())
    gone["trainer"] = status["trainer"] | {"state": "unknown"}
    if result is None:
        return gone | {"state": "disconnected"}
    ending = {key: result[key] for key in ("cause", "reason", "best", "shots", "parked")}
    return gone | ending | {"state": "idle", "result": result, "pending": 0}


def now(status: Status, shots: Shots, objective: Objective) -> Html:
    return join(_state(status), _progress(status), _time(status), _best(status, shots, objective))


def _state(status: Status) -> Html:
    state, waiting = status["state"], status["waiting_for"]
    if state == "idle" and not status["result"]:
        return tile("State", "Idle", "Begin a run with ", tag("code", "shotloop start"))
    doing = {"running": status["phase"], "idle": status["cause"]}.get(state) or state
    if state == "running" and not waiting:
        waiting = "the shot's result"
    details = [status["reason"], waiting and f"waiting for {waiting}"]
    return tile("State", doing.capitalize(), " · ".join(filter(None, details)))


def _progress(status: Status) -> Html:
    spent, budget = status["spent"], status["budget"]
    shots = join(f"{spent:,}", budget and tag("small", f" of {budget:,}"))
    share = spent / budget if budget else 0.0
    if status["remaining"] is not None and (whole := status["elapsed"] + status["remaining"]):
        timed = status["steering"]["stop"]["duration"]
        share = max(share, status["elapsed"] / whole) if timed else share
    counts = [f"{status[key]:,} {key}" for key in ("bad", "failed") if status[key]]
    counts += [f"{status['pending']:,} pending"] if status["pending"] > 1 else []
    counts += [count(status["fallbacks"], "fallback")] if status["fallbacks"] else []
    return tile("Shots", shots, bar(share) if budget or share else None, " · ".join(counts))


def _time(status: Status) -> Html:
    left, pace = status["remaining"], status["seconds_per_shot"]
    details = [f"a shot every {span(pace)}"] if pace else []
    if left is None or status["state"] != "running":
        if status["elapsed"] is None:
            return tile("Time left", "–", *details)
        return tile("Time so far", span(max(1, round(status["elapsed"]))), *details)
    if left < 6 * 86400:
        end = datetime.now() + timedelta(seconds=left)
        details.insert(0, f"until {end:{'%a ' if left > 43200 else ''}%H:%M}")
    return tile("Time left", span(max(1, round(left))), " · ".join(details))


def _best(status: Status, shots: Shots, objective: Objective) -> Html:
    best, latest = status["best"], ""
    if len(shots):
        outcome = str(shots.status[-1])
        if outcome == "ok":
            outcome = amount(shots.cost[-1], objective.units)
        latest = f"latest, shot {shots.number[-1]}: {outcome}"
    if not best or best["cost"] is None:
        return tile("Best cost", "–", latest)
    # A model of a few shots cannot tell noise from shape, so its error means little.
    error = None if best["basis"] == "model" and len(shots) < 10 else best["uncertainty"]
    return tile("Best cost", amount(best["cost"], objective.units, error), latest)


def instruments(status: Status) -> Html:
    entries = []
    for name, about in status["instruments"].items():
        absent = about["identity"] is None and status["phase"] == "starting"
        state = "connecting" if absent else count(about["faults"], "fault")
        fault = _NAME_AND_ADDRESS.sub("", about["last_fault"] or "")
        entries.append(_entry(name, state, fault, about["identity"], absent))
    if not entries:
        kinds = {"external": "the lab's own sequencer", "files": "exchange files"}
        if status["kind"] != "instruments":
            entries.append(_entry("shots by", kinds.get(status["kind"], f"a {status['kind']}")))
    trainer = status["trainer"]
    trouble = f"restarted {count(trainer['restarts'], 'time')}" if trainer["restarts"] else None
    unwell = trainer["state"] not in ("ready", "starting", "unknown")
    entries.append(_entry("trainer", trainer["state"], trouble, unwell=unwell))
    return tag("ul.instruments", *entries)


def _entry(
    name: str,
    state: str,
    trouble: str | None = None,
    about: str | None = None,
    unwell: bool = False,
) -> Html:
    detail = trouble or about
    return tag(
        "li.trouble" if trouble or unwell else "li",
        tag("strong", name),
        tag("span", state),
        detail and tag("span.note", detail, title=detail),
    )


def plain_answer(status: Status, readable: bool) -> Html:
    """The best setting, until the analysis has a fuller table or where it cannot have one."""
    if not status["best"]:
        return Html()
    note = "The analysis is on its way."
    if not readable:
        note = f"The other figures need the log, {status['log']}, which cannot be read from here."
    values = status["best"]["values"].items()
    pairs = (tag("p", tag("span.note", name), formatting.value(value)) for name, value in values)
    return card("Best setting", note, tag("div.pairs", *pairs))
