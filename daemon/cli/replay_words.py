"""What `replay` found, as text for a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from shotloop.daemon.cli import words
from shotloop.daemon.cli.terminal import printable, table

_SICKNESS = {
    "stuck": "the cost was stuck",
    "collapse": "the signal had collapsed",
    "outage": "they fell in an outage",
    "jump": "the apparatus changed suddenly after them",
}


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
    lines += ["", table(rows), ""]
    if result["head_start"]:
        lines.append(f"The bench had fired {result['head_start']} shots before this run.")
    if result["lost"]:
        lines.append(f"Shots left out, as they failed or were out of range: {result['lost']}.")
    if skipped := result["not_compared"]:
        hint = " Name the cost function with --cost." if "cost" in skipped else ""
        lines.append(f"Not compared: {', '.join(skipped)}.{hint}")
    return printable("\n".join([*lines, f"New log: {result['out']}"]))


def twin(result: Mapping[str, Any]) -> str:
    held, start, best = result["held_out"], result["start"], result["best"]
    bad = f", {result['bad']} of them bad" if result["bad"] else ""
    lines = [f"Learned a twin from {result['shots']} shots{bad}."]
    lines += [
        f"Left out shots {span['first']} to {span['last']}: {_SICKNESS[span['kind']]}."
        for span in result["left_out"]
    ]
    rows = [
        ["start", f"{words.cost(start)}, noise {start['noise']:.2g} a shot"],
        ["best logged", f"{words.cost(best)}, noise {best['noise']:.2g} a shot"],
        [
            "drift",
            f"that setting cost {words.cost(result['best_at_first_shot'])} in the first shot used",
        ],
        ["held-out error", f"{held['rms']:.3g} rms, on {held['shots']} shots"],
        ["", f"{held['noise']:.3g} would be noise alone, {held['spread']:.3g} no model at all"],
        ["", f"{held['within_two_deviations']:.0%} lie within two deviations"],
    ]
    lines += ["", table(rows), ""]
    if held["poor"]:
        lines += ["The twin predicts little better than the mean cost, so do not rely on it.", ""]
    if result["thin"]:
        lines += ["The log has few good shots for so many parameters: the twin misses much.", ""]
    if ignored := ", ".join(result["ignored"]):
        lines += [f"The twin has only the cost: nothing here heeds {ignored}.", ""]
    if result["trials"]:
        lines += _trials(result["trials"])
    else:
        lines.append("To try other strategies or budgets on it, add --strategy NAME or --shots N.")
    return "\n".join(lines)


def _trials(trials: Sequence[Mapping[str, Any]]) -> list[str]:
    rows = [["strategy", "shots", "cost", "range of runs", "gain", "far shots", ""]]
    for trial in trials:
        ends = f"{trial['lowest']:.4g} to {trial['highest']:.4g}" if trial["runs"] > 1 else ""
        share = "-" if trial["share"] is None else f"{trial['share']:z.0%}"
        cells = [words.cost(trial), ends, share, f"{trial['far_shots']:.0%}"]
        rows.append([trial["strategy"], str(trial["shots"]), *cells, "FAR" * trial["far"]])
    lines = [table(rows), ""]
    if trials[0]["share"] is None:
        lines.append("The log shows no clear gain over its start to measure these against.")
    else:
        lines.append("A gain of 0% is the start, and 100% is the best logged setting.")
    if any(trial["far"] for trial in trials):
        lines.append("FAR: this rests on settings far from any data, where the twin is guessing.")
    return lines


def _difference(found: Mapping[str, Any]) -> str:
    name = found["name"] + ("" if found["sample"] is None else f"[{found['sample']}]")
    then, now = (
        "nothing" if found[side] is None else repr(found[side]) for side in ("recorded", "replayed")
    )
    return f"{name} was {then}, and replays as {now}"


def _figure(number: float | None) -> str:
    return "-" if number is None else f"{number:.3g}"
