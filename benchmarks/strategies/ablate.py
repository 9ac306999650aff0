"""Shots that `auto` needs on the problems of families.py, as it is and with other constants.

    python ablate.py
    python ablate.py roughness=0.001 "sweep_below=0 zoom=0.001" --families rough uneven

A figure is the geometric mean of the shots needed to reach each level of regret. A ratio above 1
means that the change costs shots; its standard error is over pairs of runs.
"""

import argparse
import dataclasses
import json

import families
import numpy as np
import scoring
from plotting import print_table

from shotloop.optimizer.tuning import TUNING


def scores(names, seeds):
    """ln(shots) and the last regret, for each family and seed."""
    return np.array(
        [[scoring.score(families.make(name, seed), seed) for seed in seeds] for name in names]
    )


def about(name):
    return families.FAMILIES[name].__doc__.splitlines()[0].removesuffix(".")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("changes", nargs="*", help="each is one or more of name=value")
    parser.add_argument("--families", nargs="+", default=list(families.FAMILIES))
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 8], metavar=("FROM", "TO"))
    args = parser.parse_args()
    defaults, seeds = dataclasses.asdict(TUNING), range(*args.seeds)
    base = scores(args.families, seeds)
    if not args.changes:
        rows = zip(args.families, base.transpose(0, 2, 1), strict=True)
        print_table(
            ["Kind", "What it is", "Shots", "Runs that end above 0.3"],
            [
                [f"`{name}`", about(name), round(np.exp(logs.mean())), sum(regrets > 0.3)]
                for name, (logs, regrets) in rows
            ],
        )
    for change in args.changes:
        pairs = (item.split("=") for item in change.split())
        scoring.set_constants(defaults | {name: json.loads(value) for name, value in pairs})
        more = (scores(args.families, seeds) - base)[..., 0]
        ratio = np.exp(more.mean())
        error = ratio * more.std() / np.sqrt(more.size)
        print(f"- `{change}`, on {', '.join(args.families)}: {ratio:.2f} ± {error:.2f}", flush=True)


if __name__ == "__main__":
    main()
