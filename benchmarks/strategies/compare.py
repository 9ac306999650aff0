"""Run tuners on the simulators, adding a line for each run to a file. Runs in it are not repeated.

python benchmarks/strategies/compare.py runs.jsonl auto optuna cma-es --seeds 3
"""

import argparse
import json
import time
from itertools import product
from pathlib import Path

from contenders import CONTENDERS, Run

SHOTS = {"fibre": 80, "quadratic": 100, "evaporation": 120, "qubit": 120, "mot": 200}


def read_runs(path):
    return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    parser.add_argument("tuners", nargs="+", choices=CONTENDERS)
    parser.add_argument("--simulators", nargs="+", choices=SHOTS, default=list(SHOTS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    done = {tuple(row["key"]) for row in read_runs(args.runs)}
    for key in product(range(args.seeds), args.simulators, args.tuners):
        if key in done:
            continue
        seed, simulator, tuner = key
        run, began = Run(simulator, seed, SHOTS[simulator]), time.perf_counter()
        CONTENDERS[tuner](run)
        with args.runs.open("a") as file:
            print(json.dumps({"key": key, "curve": run.curve[: run.shots]}), file=file)
        print(
            *key, f"ends at {run.curve[-1]:.4g} in {time.perf_counter() - began:.0f} s", flush=True
        )


if __name__ == "__main__":
    main()
