"""Tabulate and plot the runs that compare.py recorded."""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from compare import SHOTS, read_runs
from contenders import PEERS
from plotting import IMAGES, panels, print_table, save


def final(curve):
    return float(curve[-len(curve) // 10 :].mean())


def shots_to_match(ours, theirs):
    """The shots that each needs to come within 5% of the peer's whole gain, as text."""
    level = final(theirs) + 0.05 * (theirs[0] - final(theirs))
    counts = [np.argmax(c <= level) + 1 if c.min() <= level else "never" for c in (ours, theirs)]
    return "{} against {}".format(*counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--images", type=Path, default=IMAGES)
    args = parser.parse_args()
    runs = defaultdict(list)
    for row in read_runs(args.runs):
        runs[tuple(row["key"][1:])].append(row["curve"])
    medians = {key: np.median(curves, axis=0) for key, curves in runs.items()}
    tuners = sorted({tuner for _, tuner in runs}, key=lambda name: (name in PEERS, name))

    def result(key):
        return f"{final(medians[key]):.4g} ({len(runs[key])})" if key in medians else "not run"

    def race(simulator, peer):
        keys = [(simulator, "auto-ahead"), (simulator, peer)]
        return shots_to_match(*map(medians.get, keys)) if medians.keys() >= set(keys) else "not run"

    print_table(["Tuner", *SHOTS], [[t, *(result((s, t)) for s in SHOTS)] for t in tuners])
    print()
    print_table(["auto against", *SHOTS], [[p, *(race(s, p) for s in SHOTS)] for p in PEERS])

    figure, (*axes, key_panel) = panels(3, 2)
    for panel, simulator in zip(axes, SHOTS, strict=True):
        for colour, tuner in enumerate(tuners):
            style = {"color": f"C{colour}", "linestyle": "--" if tuner in PEERS else "-"}
            panel.plot(medians.get((simulator, tuner), []), label=tuner, **style)
        panel.set(title=simulator, xlabel="shots", ylabel="true cost")
    key_panel.legend(*axes[0].get_legend_handles_labels(), loc="center", frameon=False)
    key_panel.set_axis_off()
    save(figure, args.images, "convergence")


if __name__ == "__main__":
    main()
