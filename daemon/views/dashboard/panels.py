"""The tiles and lists of the dashboard that come straight from the daemon's status."""

import json
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.views.common.amounts import chance, count, exact, span
from shotloop.daemon.views.common.markup import Html, bar, button, join, table, tag, tile
from shotloop.daemon.views.common.objective import Objective, best_called
from shotloop.daemon.views.common.shots import FEWEST_TO_FIT, Shots
from shotloop.daemon.views.dashboard.headline import Status, age, clock, is_holding, overdue

_NAME_AND_ADDRESS = re.compile(r"^\S+ \(\S+\), ")
_STEERING = [
    "stop",
    "extend",
    "set_strategy",
    "discard",
    "shoot",
    "freeze",
    "release",
    "set_bounds",
]


def commands(status: Status) -> list[str]:
    """Those that make sense now. With no run, abort still applies the safe values."""
    state, allowed = status["state"], ["abort", "queue"]
    if status["phase"] in ("parking", "closing"):
        return allowed
    if status["best"] and (status["instruments"] or status["kind"] == "instruments"):
        allowed.append("go_to_best")
    if state == "idle":
        return [*allowed, "start"]
    return [*allowed, *_STEERING, "pause" if state == "running" else "resume"]


def best_title(status: Status, goal: RunGoal) -> str:
    unmet = bool(status["best"] and status["best"]["unmet"])
    return best_called(goal, held=is_holding(status), unmet=unmet)


def tiles(
    status: Status, shots: Shots, objective: Objective, goal: RunGoal, *, alive: bool
) -> Html:
    if not status["log"]:
        return Html()
    pace = _time(status) if alive else tile("Time left", "–")
    return join(
        _progress(status),
        _latest(status, shots, objective, alive),
        pace,
        _best(status, objective, goal),
    )


def _progress(status: Status) -> Html:
    # A run from before the daemon's start has only its count of rows.
    spent, budget = status["spent"] or status["shots"], status["budget"]
    shots = join(f"{spent:,}", budget and tag("small", f" of {budget:,}"))
    share = spent / budget if budget else 0.0
    if status["remaining"] is not None and (whole := status["elapsed"] + status["remaining"]):
        timed = status["steering"]["stop"]["duration"]
        share = max(share, status["elapsed"] / whole) if timed else share
    counts = [f"{status[key]:,} {key}" for key in ("bad", "failed") if status[key]]
    counts += [f"{status['pending']:,} pending"] if status["pending"] > 1 else []
    counts += [f"{status['fallbacks']:,} without the model"] if status["fallbacks"] else []
    return tile("Shots", shots, bar(share) if budget or share else None, " · ".join(counts))


def _latest(status: Status, shots: Shots, objective: Objective, alive: bool) -> Html:
    if not len(shots):
        return tile("Last shot", "–")
    outcome = (
        objective.written(shots.cost[-1]) if shots.status[-1] == "ok" else str(shots.status[-1])
    )
    when, past = "", tag("span.past", "past a limit · ") if shots.crossed[-1] else None
    if moment := status["last_shot"]:
        when = f", {age(moment)} ago" if alive else f", at {clock(moment)}"
    return tile("Last shot", outcome, past, f"shot {shots.number[-1]}{when}")


def _time(status: Status) -> Html:
    left, pace = status["remaining"], status["seconds_per_shot"]
    details = [f"a shot every {span(pace)}"] if pace else []
    if left is None or status["state"] != "running" or overdue(status):
        if status["elapsed"] is None:
            return tile("Time left", "–", *details)
        return tile("Time so far", span(max(1, round(status["elapsed"])), whole=True), *details)
    if left < 6 * 86400:
        end = datetime.now() + timedelta(seconds=left)
        details.insert(0, f"until {end:{'%a ' if left > 43200 else ''}%H:%M}")
    return tile("Time left", span(max(1, round(left)), whole=True), " · ".join(details))


def _best(status: Status, objective: Objective, goal: RunGoal) -> Html:
    best, title = status["best"], f"{best_title(status, goal)} {objective.name}"
    if not best or best["cost"] is None:
        return tile(title, "–")
    bases = {
        "model": "the model's estimate",
        "measured": "a single shot, which may be luck",
        "confirmed": "the mean of its repeats",
    }
    known = best["basis"] == "confirmed" or (
        best["basis"] == "model" and status["shots"] >= FEWEST_TO_FIT
    )
    error = best["uncertainty"] if known else None
    basis, unmet = bases[best["basis"]], best["unmet"] and tag("p.past", best["unmet"])
    if best["confidence"] is not None and not unmet:
        basis += f"; {chance(best['confidence'])} sure to meet the limits"
    return tile(title, objective.written(best["cost"], error), basis, unmet)


def knobs(status: Status, parameters: Mapping[str, Mapping[str, Any]], goal: RunGoal) -> Html:
    """`parameters` come from the log, so they are empty where it cannot be read."""
    now, best = status["apparatus"]["values"] or {}, (status["best"] or {}).get("values", {})
    steering = status["steering"] if status["state"] != "idle" else None
    rows = []
    for name in parameters or now | best:
        keys = parameters.get(name, {})
        values = (_brief(side.get(name), keys.get("units", "")) for side in (now, best))
        rows.append([name, *values, *_search(name, keys, steering or {})])
    if not rows:
        return tag("p.note", "They show here once a run has begun.")
    return table(
        "knobs", ["Parameter", "Last sent to", best_title(status, goal), "Searched", ""], rows
    )


def _search(name: str, keys: Mapping[str, Any], steering: Mapping[str, Any]) -> tuple[str, Html]:
    """Where the parameter is searched, and the buttons that change that."""
    units, choices = keys.get("units", ""), keys.get("choices")
    about = {"data_name": name, "data_units": units, "data_choices": json.dumps(choices or [])}
    if name in steering.get("frozen", {}):
        frozen = tag("strong", "frozen at ", _brief(steering["frozen"][name], units))
        return frozen, button("Release", data_action="release", name="release", **about)
    freeze = button("Freeze", data_action="ask", name="freeze", **about)
    if choices:
        return ", ".join(map(str, choices)), freeze
    ends = steering.get("bounds", {}).get(name) or (keys.get("min"), keys.get("max"))
    bounds = button("Bounds", data_action="ask", name="set_bounds", **about)
    limits = "" if ends[0] is None else join(_brief(ends[0], units), " to ", _brief(ends[1], units))
    return limits, join(freeze, bounds)


def _brief(value: Any, units: str) -> str:
    if not isinstance(value, list):
        return "–" if value is None else exact(value, units)
    text = f"{len(value)} knots, {min(value):.3g} … {max(value):.3g} {units}"
    return tag("span", text, title=exact(value, units))


def queue(status: Status) -> Html:
    entries = (
        tag(
            "li",
            tag("span", ", ".join(f"{k} = {json.dumps(v)}" for k, v in plan.items()) or "as usual"),
            button("Remove", data_action="unqueue", data_index=index, name="queue"),
        )
        for index, plan in enumerate(status["queue"])
    )
    return join(tag("h3", "Queued runs"), tag("ol.queue", *entries)) if status["queue"] else Html()


def instruments(status: Status, *, alive: bool) -> Html:
    entries = []
    for name, about in status["instruments"].items():
        state, tone = count(about["faults"], "fault"), "warn" if about["faults"] else "good"
        if not about["responding"]:
            state, tone = "not responding", "alarm"
        elif about["identity"] is None:
            state, tone = "not connected yet", "calm"
        fault = _NAME_AND_ADDRESS.sub("", about["last_fault"] or "")
        entries.append((name, state, tone, fault or about["identity"]))
    if status["kind"] != "instruments":
        kinds = {"external": "the lab's own sequencer", "files": "exchange files"}
        entries.append(("shots by", kinds.get(status["kind"], f"a {status['kind']}"), "calm", None))
    if trainer := status["trainer"]:
        restarts = trainer["restarts"] and f"restarted {count(trainer['restarts'], 'time')}"
        tone = "good" if trainer["state"] in ("ready", "starting") and not restarts else "warn"
        detail = trainer["error"] or restarts or "fits the model and proposes the shots"
        entries.append(("trainer", trainer["state"], "alarm" if trainer["error"] else tone, detail))
    return tag(
        "ul.instruments",
        *(
            tag(
                "li",
                tag("strong", name),
                tag("span", state if alive or tone == "alarm" else "–"),
                detail and tag("span.note", detail, title=detail),
                data_tone=tone if alive or tone == "alarm" else "calm",
            )
            for name, state, tone, detail in entries
        ),
    )
