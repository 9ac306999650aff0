"""Results as text for a terminal."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

# What `status` is waiting for during a move that is no shot.
KNOBS_ON_THEIR_WAY = "the knobs to arrive"


def plain(text: object) -> str:
    """An instrument's reply must not be able to send the terminal escape codes."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in str(text))


def value(given: Any) -> str:
    if isinstance(given, list):
        return "[" + ", ".join(f"{knot:.4g}" for knot in given) + "]"
    # Enough digits for a hertz in 6.8 GHz, where the number is that large.
    return f"{given:.{12 if abs(given) >= 1e6 else 6}g}" if isinstance(given, float) else str(given)


def cost(estimate: Mapping[str, Any]) -> str:
    if estimate["cost"] is None:
        return "bad"
    error = f" ± {estimate['uncertainty']:.2g}" if estimate["uncertainty"] else ""
    return f"{estimate['cost']:.5g}{error}"


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e9))))


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return plain("\n".join(lines))


def best(estimate: Mapping[str, Any] | None) -> str:
    if estimate is None:
        return "There is no best setting before the first good shot."
    rows = [[name, value(given)] for name, given in estimate["values"].items()]
    return table([*rows, ["cost", f"{cost(estimate)} ({estimate['basis']})"]])


def status(now: Mapping[str, Any]) -> str:
    detail = now["reason"] or now["phase"]
    rows = [[now["name"], now["state"] + (f": {detail}" if detail else "")]]
    if now["log"]:
        budget = f" ({now['spent']} of {now['budget']})" if now["budget"] else ""
        counts = "".join(
            f", {now[key]} {key}" for key in ("bad", "failed", "fallbacks") if now[key]
        )
        rows.append(["shots", f"{now['shots']}{budget}{counts}"])
    if now["best"]:
        rows.append(["best cost", cost(now["best"])])
    if now["remaining"] is not None:
        rows.append(["time left", duration(now["remaining"])])
    trainer, apparatus = now["trainer"], now["apparatus"]
    optional = {
        "waiting for": now["waiting_for"],
        "NOT SAFE" if apparatus["state"] == "unsafe" else "apparatus": apparatus["message"],
        "what to do": now["advice"],
        "trainer": trainer["error"] or (trainer["state"] if trainer["state"] != "ready" else None),
        "storage": now["storage_error"],
        "queued runs": len(now["queue"]),
        "log": now["log"],
    }
    return table(rows + [[name, str(text)] for name, text in optional.items() if text])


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
        rows.append(["cost", cost(confirmation["start"]) if confirmation else "", cost(found), ""])
        lines += ["", *curves, table(rows), ""]
        lines.append(
            confirmation["message"] if confirmation else "This was not confirmed by repeats."
        )
    parked = ended["parked"] or {}
    lines += [sentence(parked[key]) for key in ("missed", "message") if parked.get(key)]
    return plain("\n".join(lines))


def sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:]}."
