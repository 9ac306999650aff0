"""What modelling the readings gains, on random problems with a formula or a limit.

    python readings.py formulas
    python readings.py limits --families wall band --seeds 0 20 caution=1

A figure is the geometric mean of the shots needed to reach each level of regret, with proposals
made one shot ahead. `name=value` changes a constant of the readings' models.
"""

import argparse
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import families
import numpy as np
from families import rotation
from problem import log_uniform
from scipy.optimize import minimize
from scoring import LEVELS

from shotloop.optimizer import Limit, Optimizer, Parameter, Space
from shotloop.optimizer.tuning import READINGS
from shotloop.simulators.physics.beamline import Beamline


@dataclass(frozen=True)
class Problem:
    start: np.ndarray
    true: Callable  # the noise-free readings of x; None is a bad shot
    noisy: Callable  # a measurement of (true readings, rng)
    formula: Callable
    shots: int
    lowest: float | None = None  # by default, what searches without noise find
    limit: Limit | None = None
    tolerance: float = 0.0  # the limited reading's noise; within it no crossing is counted

    def cost(self, x):
        return math.inf if (readings := self.true(x)) is None else float(self.formula(readings))

    def excess(self, x):
        return self.limit.excess(self.true(x)[self.limit.name]) if self.limit else -math.inf

    def solved(self, starts):
        rules = [{"type": "ineq", "fun": lambda x: -self.excess(x)}] if self.limit else []
        ends = [
            minimize(self.cost, x, bounds=[(0, 1)] * len(x), constraints=rules, method="SLSQP")
            for x in starts
        ]
        return replace(self, lowest=min(end.fun for end in ends if self.excess(end.x) < 1e-3))

    def loosened(self, factor, rng):
        low = rng.random(len(self.start)) * (1 - 1 / factor)
        return replace(
            self, start=low + self.start / factor, true=lambda x: self.true((x - low) * factor)
        )


def rms(read):
    return np.sqrt(np.mean(read["errors"] ** 2))


def response(rng, bend=0.1, saturation=20.0):
    """Nearly linear errors, with glitches, lost shots far out, and bounds that may be loose."""
    dim = round(log_uniform(rng, 3, 30))
    count = round(dim * rng.uniform(0.7, 2))
    matrix = rotation(rng, dim) * np.arange(1, dim + 1) ** -rng.uniform(0.3, 1.5)
    matrix = matrix @ rng.standard_normal((dim, count))
    centre = rng.uniform(0.3, 0.7, dim)
    start = np.clip(centre + log_uniform(rng, 0.05, 0.2) * rng.standard_normal(dim), 0, 1)
    matrix /= rms({"errors": (start - centre) @ matrix})
    noise, mixing = log_uniform(rng, 0.005, 0.05), rotation(rng, count)

    def true(x):
        errors = (x - centre) @ matrix
        errors = saturation * np.tanh((errors + bend * (errors @ mixing) ** 2) / saturation)
        return {"errors": errors} if np.abs(errors).max() < 12 else None

    def noisy(readings, rng):
        glitches = rng.random(count) < 0.02 / count
        return {"errors": rng.normal(readings["errors"], noise + glitches)}

    formula = rng.choice([rms, rms, lambda read: np.abs(read["errors"]).max()])
    problem = Problem(start, true, noisy, formula, 40 + 5 * dim, 0.0)
    return problem.loosened(rng.choice([1, 1, 5, 30]), rng)


def saturating(rng):
    """Errors that level off soon, as on a quadrant photodiode."""
    return response(rng, bend=0.3, saturation=rng.uniform(0.7, 2))


def beam(rng):
    """Our beam line, from a random start to a spot of a given place and size."""
    line = Beamline(int(rng.integers(1000)), drift=0)
    space = Space(Parameter(knob.name, knob.min, knob.max) for knob in line.parameters)
    names, aim = ("x", "y", "size_x", "size_y"), rng.uniform(0.3, 0.7, space.dim)
    order = rng.choice([1, 2])

    def true(x):
        return line.true_readings(space.decode(x))

    def noisy(readings, rng):
        return {name: rng.normal(readings[name], 0.01) for name in names}

    wanted = [true(aim)[name] for name in names]

    def formula(read):
        return np.linalg.norm([read[n] - w for n, w in zip(names, wanted, strict=True)], order)

    return Problem(rng.uniform(0.15, 0.85, space.dim), true, noisy, formula, 80, 0.0)


def peak(rng):
    """A signal of 1 at its best, and where that is."""
    dim = round(log_uniform(rng, 2, 13))
    axes = rotation(rng, dim) * log_uniform(rng, 1, 4, dim)
    centre = rng.uniform(0.25, 0.75, dim)
    start = np.clip(centre + log_uniform(rng, 0.08, 0.25) * rng.standard_normal(dim), 0.02, 0.98)
    axes *= math.sqrt(rng.uniform(0.7, 2)) / np.linalg.norm((start - centre) @ axes)
    shape, noise = rng.choice(list(families.PEAKS.values())), log_uniform(rng, 0.005, 0.03)

    def noisy(readings, rng):
        return readings | {"signal": readings["signal"] * rng.normal(1, noise)}

    def true(x):
        return {"signal": -shape(float(np.sum(((x - centre) @ axes) ** 2)))}

    return Problem(start, true, noisy, lambda read: -read["signal"], 40 + 10 * dim, -1.0), centre


def ratio(rng):
    """A signal over its monitor. Modelling the readings cannot help."""
    problem, _ = peak(rng)

    def noisy(readings, rng):
        power = rng.normal(1, 0.1)
        return {"signal": power * problem.noisy(readings, rng)["signal"], "monitor": power}

    return replace(
        problem,
        true=lambda x: problem.true(x) | {"monitor": 1.0},
        noisy=noisy,
        formula=lambda read: -read["signal"] / read["monitor"],
    )


def shortfall(rng):
    """The distance of a peaked signal from a value that it never reaches. It cannot help either."""
    wanted = rng.uniform(1.05, 1.5)
    return replace(
        peak(rng)[0], formula=lambda read: abs(read["signal"] - wanted), lowest=wanted - 1
    )


def penalty(rng):
    """A peaked signal, less a penalty on two linear errors."""
    problem, centre = peak(rng)
    matrix = rng.standard_normal((len(centre), 2))
    matrix *= log_uniform(rng, 0.3, 2) / np.linalg.norm((problem.start - centre) @ matrix)

    def noisy(readings, rng):
        return problem.noisy(readings, rng) | {"errors": rng.normal(readings["errors"], 0.02)}

    return replace(
        problem,
        true=lambda x: problem.true(x) | {"errors": (x - centre) @ matrix},
        noisy=noisy,
        formula=lambda read: np.sum(read["errors"] ** 2) - read["signal"],
    )


def limited(rng, load, limit=None):
    """`load(a, b)` is a reading of two coordinates that go from 0 at the start to 1 at the peak."""
    problem, centre = peak(rng)
    way, noise = centre - problem.start, log_uniform(rng, 0.005, 0.03)
    across = rng.standard_normal((2, len(way)))
    across -= np.outer(across @ way, way) / (way @ way)
    across *= rng.uniform(0.3, 1.2) / np.linalg.norm(across, axis=1, keepdims=True)
    axes = (way + across * np.linalg.norm(way)) / (way @ way)

    def noisy(readings, rng):
        return problem.noisy(readings, rng) | {"load": rng.normal(readings["load"], noise)}

    both = replace(
        problem,
        true=lambda x: problem.true(x) | {"load": load(*(axes @ (x - problem.start)))},
        noisy=noisy,
        limit=limit or Limit("load", max=1),
        tolerance=noise,
    )
    return both.solved([problem.start, centre, *rng.random((6, len(way)))])


def gentle(rng):
    at = rng.uniform(0.4, 0.8)
    return limited(rng, lambda a, b: 0.6 + 0.4 * a / at + 0.05 * b**2)


def wall(rng):
    """Nearly nothing, until either of two apertures is scraped."""
    at, steep = rng.uniform(0.5, 0.8, 2), log_uniform(rng, 4, 12)
    return limited(rng, lambda *ab: 0.1 + float(np.logaddexp(0, steep * (ab - at)).sum()))


def band(rng):
    return limited(rng, lambda a, b: 0.5 * (a - b) + 0.4 * a, Limit("load", min=-0.2, max=0.2))


def loose(rng):
    return gentle(rng).loosened(log_uniform(rng, 3, 30), rng)


def outside(rng):
    """The start breaks the limit, and the peak keeps it."""
    at = rng.uniform(0.1, 0.4)
    return limited(rng, lambda a, b: 1 + 0.6 * (0.5 * b - a + at))


FORMULAS = (response, saturating, beam, penalty, ratio, shortfall)
LIMITS = (gentle, wall, band, loose, outside)


def run(problem, seed, modelled=True, may_cross=False):
    """ln(shots) as in families.py; shots fired, and past the limit; and the last best setting."""
    space = Space(Parameter(f"x{i}", 0, 1, float(x)) for i, x in enumerate(problem.start))
    rng, limit = np.random.default_rng(seed), problem.limit
    optimizer = Optimizer(
        space,
        seed=seed,
        objective=problem.formula if modelled and not limit else None,
        limits=[replace(limit, may_cross=may_cross)] if limit else [],
    )
    proposal, regrets, crossed = optimizer.ask(), [], []
    while len(regrets) < problem.shots:
        following, x = optimizer.ask(), space.encode(proposal.values)
        crossed.append(problem.excess(x) > problem.tolerance)
        readings = (true := problem.true(x)) and problem.noisy(true, rng)
        optimizer.tell(proposal, readings and float(problem.formula(readings)), readings=readings)
        best, proposal = optimizer.best(), following
        x = space.encode(best.values) if best else problem.start
        regret = (problem.cost(x) - problem.lowest) / (problem.cost(problem.start) - problem.lowest)
        regrets.append(1.0 if problem.excess(x) > problem.tolerance else min(regret, 9))
        if len(regrets) > 6 and max(regrets[-6:]) < LEVELS[-1] and not limit:
            break
    needed = 1 + (np.array(regrets) > LEVELS[:, None]).sum(axis=1)
    missed = np.clip(np.median(regrets[-5:]) / LEVELS, 1, 9) ** 0.5
    once_in = crossed[crossed.index(False) :] if False in crossed else crossed
    return np.log(needed * missed).mean(), len(once_in), sum(once_in), problem.excess(x) > 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["formulas", "limits", "may-cross"])
    parser.add_argument("changes", nargs="*")
    parser.add_argument("--families", nargs="+")
    parser.add_argument("--seeds", type=int, nargs=2, default=[0, 8], metavar=("FROM", "TO"))
    parser.add_argument("--no-baseline", action="store_true", help="skip runs on the cost alone")
    parser.add_argument("--shots", type=int, help="instead of each problem's budget")
    args = parser.parse_intermixed_args()
    for name, value in (change.split("=") for change in args.changes):
        getattr(READINGS, name)
        object.__setattr__(READINGS, name, json.loads(value))
    for number, family in enumerate(FORMULAS if args.task == "formulas" else LIMITS):
        if args.families and family.__name__ not in args.families:
            continue
        problems = {s: family(np.random.default_rng([number, s])) for s in range(*args.seeds)}
        problems = {s: replace(p, shots=args.shots or p.shots) for s, p in problems.items()}
        soft = args.task == "may-cross"
        logs, shots, crossed, wrong = np.transpose(
            [run(p, s, True, soft) for s, p in problems.items()]
        )
        line = f"{family.__name__:11} {np.exp(logs.mean()):5.1f} shots"
        if args.task != "formulas":
            line += (
                f", {crossed.sum() / shots.sum():.1%} past the limit, {wrong.sum():.0f} end past it"
            )
        elif not args.no_baseline:
            gains = [run(p, s, False)[0] for s, p in problems.items()] - logs
            error = gains.std() / math.sqrt(len(gains))
            line += f", {np.exp(gains.mean()):.2f} times fewer than on the cost (± {error:.0%})"
        print(line, np.exp(logs).round().astype(int), flush=True)


if __name__ == "__main__":
    main()
