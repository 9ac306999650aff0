"""The daemon's replies and a run's result, as text for a terminal."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from textwrap import shorten
from typing import Any

from shotloop.daemon.cli.terminal import printable, table
from shotloop.daemon.core.formatting import sentence, value
from shotloop.daemon.core.results import Objective

# `--json` gives them all.
MOST_READINGS, MOST_OF_A_ROW, LONGEST_LINE = 12, 6, 200


def cost(estimate: Mapping[str, Any]) -> str:
    """A maximised signal as itself, and in its units."""
    if estimate["cost"] is None:
        return "not known" if "basis" in estimate else "bad"
    return _objective(estimate).amount(estimate["cost"], 5, estimate["uncertainty"] or None)


def best_so_far(estimate: Mapping[str, Any]) -> list[str]:
    doubt = ", not within the limits" if estimate["unmet"] else ""
    return [printable(f"best {_objective(estimate).name[:40]}"), printable(cost(estimate) + doubt)]


def _objective(estimate: Mapping[str, Any]) -> Objective:
    return Objective(**estimate.get("objective", {}))


def _reading(given: Any) -> str:
    if not isinstance(given, list):
        return "" if given is None else f"{given:.5g}"
    return value(given) if len(given) <= MOST_OF_A_ROW else f"{min(given):.4g} to {max(given):.4g}"


def _readings(estimate: Mapping[str, Any], *beside: Mapping[str, Any]) -> list[list[str]]:
    """A row for each but the objective: its name, its value in each estimate, and its units."""
    names = [name for name in estimate["readings"] if name != _objective(estimate).name]
    return [
        [
            name,
            *(_reading(each.get("readings", {}).get(name)) for each in (*beside, estimate)),
            estimate["units"].get(name, ""),
        ]
        for name in names[:MOST_READINGS]
    ]


def _on_limits(estimate: Mapping[str, Any]) -> list[str]:
    if estimate["unmet"] or estimate["confidence"] is None:
        return [sentence(estimate["unmet"])] if estimate["unmet"] else []
    percent = min(int(100 * estimate["confidence"]), 99)
    return [f"It meets the limits with a confidence of {percent}%."]


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e9))))


def best(estimate: Mapping[str, Any] | None) -> str:
    if estimate is None:
        return "There is no best setting before the first good shot."
    rows = [[name, value(given)] for name, given in estimate["values"].items()]
    rows.append([_objective(estimate).name, f"{cost(estimate)} ({estimate['basis']})"])
    rows += [[name, f"{number} {units}"] for name, number, units in _readings(estimate)]
    return printable("\n".join([table(rows), *_on_limits(estimate)]))


def front(points: Sequence[Mapping[str, Any]]) -> str:
    if not points:
        return (
            "There is no front: it needs a run with several objectives, and a good shot. "
            "For an earlier run's, give its log or the data folder."
        )
    first = points[0]
    readings, units = list(first["readings"]), first["units"]
    knobs = [name for name, given in first["values"].items() if not isinstance(given, list)]
    knobs = knobs if len(knobs) <= MOST_OF_A_ROW else []
    rows = [["point", *(f"{k} ({units[k]})" if k in units else k for k in readings), *knobs]]
    for index, point in enumerate(points):
        numbers = (_reading(point["readings"].get(name)) for name in readings)
        rows.append([str(index), *numbers, *(value(point["values"][name]) for name in knobs)])
    return table(rows)


def shots(rows: Sequence[Mapping[str, Any]], best: Mapping[str, Any]) -> str:
    objective = _objective(best)
    heading = f"{objective.name} ({objective.units})" if objective.units else objective.name
    lines = [["number", "status", "source", heading, "note"]]
    for shot in rows:
        number = "" if shot["cost"] is None else value(objective.value(shot["cost"]))
        note = "; ".join(filter(None, [shot["note"], shot["crossed"]]))
        lines.append([str(shot["number"]), shot["status"], shot["source"], number, note])
    return table(lines)


def status(now: Mapping[str, Any]) -> str:
    rows = [[now["name"], _doing(now)]]
    rows += [["stage", now["stage"]]] if now["stage"] else []
    if now["log"]:
        budget = f" ({now['spent']} of {now['budget']})" if now["budget"] else ""
        kinds = {"bad": now["bad"], "failed": now["failed"], "by fallback": now["fallbacks"]}
        counts = "".join(f", {count} {kind}" for kind, count in kinds.items() if count)
        rows.append(["shots", f"{now['shots']}{budget}{counts}"])
    if now["best"]:
        rows.append(best_so_far(now["best"]))
    if now["remaining"] is not None:
        rows.append(["time left", duration(now["remaining"])])
    trainer, apparatus = now["trainer"], now["apparatus"]
    optional = _steering(now["steering"]) if now["steering"] and now["state"] != "idle" else {}
    optional |= {
        "waiting for": now["waiting_for"],
        "NOT SAFE" if apparatus["state"] == "unsafe" else "apparatus": apparatus["message"],
        "what to do": now["advice"],
        "trainer": trainer["error"] or (trainer["state"] if trainer["state"] != "ready" else None),
        "storage": now["storage_error"],
        "queued runs": len(now["queue"]),
        "log": now["log"],
    }
    return table(rows + [[name, str(text)] for name, text in optional.items() if text])


def _doing(now: Mapping[str, Any]) -> str:
    if reason := now["reason"]:
        return f"{'ending' if now['state'] == 'running' else now['state']}: {reason}"
    stops = "; it stops after the confirmation" if now["stop_requested"] else ""
    return ": ".join(filter(None, [now["state"], now["phase"]])) + stops


def _steering(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What the steering commands have changed."""
    bounds = settings["bounds"].items()
    listed = {
        "frozen": [f"{name} = {value(held)}" for name, held in settings["frozen"].items()],
        "bounds": [f"{name} from {value(low)} to {value(high)}" for name, (low, high) in bounds],
        "discarded": [f"{first} to {last}" for first, last in settings["discarded"]],
    }
    strategy = {} if settings["strategy"] == "auto" else {"strategy": settings["strategy"]}
    return strategy | {key: shorten(", ".join(each), LONGEST_LINE) for key, each in listed.items()}


def result(ended: Mapping[str, Any], units: Mapping[str, str]) -> str:
    """The start beside the best, and what the confirmation made of them."""
    lines = [f"{ended['cause'].capitalize()} after {ended['shots']} shots: {ended['reason']}."]
    if found := ended["best"]:
        rows = [["", "start", "best", ""]]
        curves = []
        for name, start in ended["start"].items():
            both = value(start), value(found["values"][name])
            if isinstance(start, list):
                title = f"{name} ({units[name]})" if units[name] else name
                curves += [title, f"  start {both[0]}", f"  best  {both[1]}"]
            else:
                rows.append([name, *both, units[name]])
        confirmation = ended["confirmation"]
        objective, before = _objective(found), confirmation["start"] if confirmation else {}
        bare = {"objective": {"maximized": objective.maximized}}
        at_start = cost(before | bare) if before and before["repeats"] + before["bad"] else ""
        rows.append([objective.name, at_start, cost(found | bare), objective.units])
        rows += _readings(found, before)
        lines += ["", *curves, table(rows), ""]
        if confirmation:
            lines.append(confirmation["message"])
        elif found["basis"] != "confirmed":
            lines.append("This was not confirmed by repeats.")
        lines += [line for line in _on_limits(found) if line != lines[-1]]
    elif ended["unmet"]:
        lines.append(sentence(ended["unmet"]))
    if ended["front"]:
        lines += [
            "",
            "The best setting is a compromise. The whole front:",
            front(ended["front"]),
            "",
        ]
    parked = ended["parked"] or {}
    lines += [sentence(parked[key]) for key in ("missed", "message") if parked.get(key)]
    return printable("\n".join(lines))


def too_fast(runs: Iterable[tuple[int, int]], how_to_wait: str) -> str:
    """Advice, if most shots of any run or stage were fallbacks. Each gives (fallbacks, shots)."""
    if hasty := sum(fallbacks for fallbacks, shots in runs if fallbacks > shots / 2 >= 10):
        return (
            f"{hasty} shots came too fast for the model and were fallbacks; "
            f"set {how_to_wait} to make each one count."
        )
    return ""
