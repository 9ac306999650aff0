"""The CPU time of a trade-off's proposals, after a log of so many shots.

python benchmarks/strategies/trade_off_latency.py
"""

import time

import numpy as np

from shotloop.optimizer import Optimizer, Parameter


def seconds(knobs, objectives, shots):
    """Of the first proposal, which fits from scratch, and of the next ten."""
    rng = np.random.default_rng(0)
    optima = {f"f{i}": rng.uniform(0.3, 0.7, knobs) for i in range(objectives)}
    space = [Parameter(f"x{i}", 0, 1) for i in range(knobs)]
    optimizer = Optimizer(space, objective=dict.fromkeys(optima, "minimize"))

    def readings(values):
        x = np.array(list(values.values()))
        return {name: ((x - at) ** 2).sum() + rng.normal(0, 0.01) for name, at in optima.items()}

    for x in rng.uniform(0.2, 0.8, (shots, knobs)):
        optimizer.observe(values := optimizer.space.decode(x), readings=readings(values))
    times = []
    for _ in range(11):
        began = time.process_time()
        proposal = optimizer.ask()
        times.append(time.process_time() - began)
        optimizer.tell(proposal, readings=readings(proposal.values))
    return times[0], times[1:]


if __name__ == "__main__":
    print("| Knobs | Objectives | Shots | First | Median | Longest of ten |\n" + "| --- " * 6 + "|")
    for case in ((6, 2, 60), (10, 4, 200), (63, 2, 300), (10, 2, 5000), (63, 4, 5000)):
        first, rest = seconds(*case)
        times = (f"{each:.2f} s" for each in (first, np.median(rest), max(rest)))
        print("|", " | ".join([*map(str, case), *times]), "|", flush=True)
