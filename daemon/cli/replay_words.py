"""What `replay` found, as text for a terminal."""

from collections.abc import Mapping
from typing import Any

from shotloop.daemon.cli import words


def comparison(result: Mapping[str, Any]) -> str:
    spec, first = result["simulator"], result["first_disagreement"]
    settings = ", ".join(f"{k} {v}" for k, v in ({"seed": spec["seed"]} | spec["options"]).items())
    against = f"{spec['name']} ({settings})"
    if first:
        lines = [
            f"MISMATCH: {result['disagreeing']} of {result['shots']} shots disagree with {against}."
        ]
        lines.append(f"The first is shot {first['shot']}:")
        lines += [f"  {_difference(found)}" for found in first["differences"]]
    else:
        lines = [f"Matched: all {result['shots']} shots agree with {against}."]
    rows = [["residuals", "disagree", "mean", "rms", "largest", ""]]
    for name, found in result["residuals"].items():
        figures = (_figure(found[key]) for key in ("mean", "rms", "largest"))
        rows.append([name, str(found["disagreeing"]), *figures, found["units"]])
    lines += ["", words.table(rows), ""]
    if result["head_start"]:
        lines.append(f"The bench had fired {result['head_start']} shots before this run.")
    if result["lost"]:
        lines.append(f"Shots left out, as they failed or were out of range: {result['lost']}.")
    if skipped := result["not_compared"]:
        hint = " Name the cost function with --cost." if "cost" in skipped else ""
        lines.append(f"Not compared: {', '.join(skipped)}.{hint}")
    return words.plain("\n".join([*lines, f"New log: {result['out']}"]))


def _difference(found: Mapping[str, Any]) -> str:
    name = found["name"] + ("" if found["sample"] is None else f"[{found['sample']}]")
    then, now = (
        "nothing" if found[side] is None else repr(found[side]) for side in ("recorded", "replayed")
    )
    return f"{name} was {then}, and replays as {now}"


def _figure(number: float | None, digits: int = 3) -> str:
    return "-" if number is None else f"{number:.{digits}g}"
