"""Random tuning problems, on which the constants of `auto` are chosen.

Most are a well in the unit cube with a random dimension, shape, coupling, start and noise, to which
a family adds one difficulty. A problem is fixed by its family and its seed.
"""

import math
from dataclasses import replace

import numpy as np
from physical_families import chirp, control, kinks, orbit, product
from problem import Problem, log_uniform

# The cost at a squared distance q from the optimum, in widths. Peaks rise from -1 to 0.
PEAKS = {
    "gaussian": lambda q: -math.exp(-q),
    "lorentzian": lambda q: -1 / (1 + q),
    "cusp": lambda q: -1 / math.sqrt(1 + 8 * q),
}
BOWLS = {
    "quadratic": lambda q: 0.05 + q,
    "rms": lambda q: math.sqrt(0.003 + q),
    "logarithm": lambda q: math.log(0.3 + q),
}


def rotation(rng, dim):
    """From nearly none to a full one."""
    mixing = rng.choice([0.1, 0.4, 10]) * rng.standard_normal((dim, dim))
    return np.linalg.qr(np.eye(dim) + mixing)[0]


def well(rng, dim=None, *, axes=None, offset=None, shapes=None, depth=None, noise=None, more=None):
    """One peak or bowl, of 2 to 13 knobs.

    `depth` is q at the start; `more(z)` adds to q, at z widths from the optimum.
    """
    dim = dim or round(log_uniform(rng, 2, 13))
    shapes = shapes or PEAKS | BOWLS
    name = str(rng.choice(list(shapes)))
    if axes is None:
        axes = rotation(rng, dim) * log_uniform(rng, 1, rng.choice([2, 5, 12]), dim)
    centre = rng.uniform(0.15, 0.85, dim)
    if offset is None:
        offset = log_uniform(rng, 0.05, 0.25) * rng.standard_normal(dim)
    start = np.clip(centre + offset, 0.02, 0.98)
    axes = axes / np.linalg.norm((start - centre) @ axes)
    axes = axes * math.sqrt(depth or log_uniform(rng, 0.25, 2.5))
    count = axes.shape[1]
    bends = rng.choice([0, 0.15, 0.4]) * rng.standard_normal((count, count)) / math.sqrt(count)
    np.fill_diagonal(bends, 0)
    skews = rng.uniform(-0.3, 0.3, count)
    level = rng.choice([0, 0, 0, -0.2, -3, 1.2]) if name in PEAKS else rng.choice([0, 0, 0, -2, 5])

    def true(x, shot):
        z = (x - centre) @ axes
        z = z * (1 + skews * np.tanh(2 * z)) + np.tanh(z) ** 2 @ np.triu(bends)
        return level + shapes[name](float(z @ z) + (more(z) if more else 0))

    lowest = level + shapes[name](0)
    gain = true(start, 0) - lowest
    noise = noise or log_uniform(rng, 0.003, 0.04)
    relative = name in PEAKS and rng.random() < 0.7

    def noisy(cost, rng):
        share = math.hypot(cost - level, 0.15) if relative else 1
        return cost + noise * gain * share * rng.standard_normal()

    return Problem(start, true, lowest, noisy, 40 + 10 * dim)


def loosened(problem, factors, rng):
    """The same apparatus within wider bounds."""
    low = rng.random(len(factors)) * (1 - 1 / factors)
    return replace(
        problem,
        start=low + problem.start / factors,
        true=lambda x, shot: problem.true((x - low) * factors, shot),
    )


def loose(rng):
    """Bounds 3 to 200 times too wide."""
    problem = well(rng)
    return loosened(problem, np.full(len(problem.start), log_uniform(rng, 3, 200)), rng)


def uneven(rng):
    """Bounds that are too wide by another factor for each knob."""
    problem = well(rng)
    factors = log_uniform(rng, 1, rng.choice([10, 30, 200]), len(problem.start))
    return loosened(replace(problem, shots=problem.shots + 30), factors, rng)


def slow(rng):
    """A `max_step`, with bounds that may be loose."""
    problem, factor = well(rng, rng.integers(1, 7)), log_uniform(rng, 1, 200)
    problem = loosened(problem, np.full(len(problem.start), factor), rng)
    return replace(problem, max_step=min(log_uniform(rng, 0.04, 3) / factor, 0.3))


def floor(rng):
    """No signal at the start."""
    dim = rng.integers(2, 6)
    axes, centre = rotation(rng, dim), rng.uniform(0.12, 0.88, dim)
    axes *= log_uniform(rng, 0.7, 1.4, dim) * rng.uniform(4, 6) * (4 / dim) ** 0.8
    starts = rng.random((200, dim))
    start = starts[np.abs((((starts - centre) @ axes) ** 2).sum(axis=1) - 14).argmin()]
    level, noise = rng.choice([0, 0, -0.3, 2]), log_uniform(rng, 0.003, 0.03)
    return Problem(
        start,
        lambda x, shot: level - math.exp(-np.sum(((x - centre) @ axes) ** 2)),
        level - 1,
        lambda cost, rng: cost + noise * (1 + level - cost) * rng.standard_normal(),
        120,
    )


def rough(rng):
    """Repeatable ripples on a quiet signal."""
    dim = rng.integers(2, 8)
    count, size = rng.integers(1, 4), rng.uniform(0.15, 0.6)
    waves = rng.standard_normal((dim, count)) * log_uniform(rng, 12, 50, count) / math.sqrt(dim)

    def ripples(z):
        return size * np.mean(1 - np.cos(z @ waves)) / 2

    problem = well(rng, dim, depth=rng.uniform(0.8, 2), noise=0.005, more=ripples)
    return replace(problem, shots=problem.shots + 40)


def loud(rng):
    """Heavy noise with a heavy tail."""
    problem = well(rng, rng.integers(2, 10), noise=log_uniform(rng, 0.07, 0.2))

    def noisy(cost, rng):
        return cost + (problem.noisy(cost, rng) - cost) / math.sqrt(rng.chisquare(4) / 4)

    return replace(problem, noisy=noisy, shots=problem.shots + 50)


def edges(rng):
    """Some knobs are best at a bound, and some do nothing."""
    problem = well(rng, rng.integers(2, 7))
    dim, count = len(problem.start), rng.integers(1, 7)
    sides, gains = (
        rng.integers(0, 2, count),
        rng.uniform(0.1, 0.8, count) * (rng.random(count) < 0.7),
    )
    gains *= (problem.true(problem.start, 0) - problem.lowest) / math.sqrt(count)
    return replace(
        problem,
        start=np.r_[problem.start, rng.uniform(0.2, 0.8, count)],
        true=lambda x, shot: problem.true(x[:dim], shot) + gains @ np.abs(x[dim:] - sides),
        shots=problem.shots + 8 * count,
    )


def cliff(rng):
    """Shots are lost where the cost is poor, beyond a wall near the optimum, and at random."""
    problem = well(rng)
    first = problem.true(problem.start, 0)
    limit = first + rng.uniform(0.1, 1) * (first - problem.lowest)

    def true(x, shot):
        return cost if (cost := problem.true(x, shot)) < limit else None

    def noisy(cost, rng):
        return None if rng.random() < 0.05 else problem.noisy(cost, rng)

    return replace(problem, true=true, noisy=noisy)


def drifting(rng):
    """A moving optimum."""
    problem = well(rng, rng.integers(2, 9))
    phases, size = rng.uniform(0, 7, len(problem.start)), rng.uniform(0.02, 0.08)

    def true(x, shot):
        return problem.true(x - size * (np.sin(phases + shot / 60) - np.sin(phases)), shot)

    return replace(problem, true=true)


def wells(rng):
    """Several peaks, of which the highest need not be the nearest."""
    dim = rng.integers(2, 7)
    centres, heights = rng.uniform(0.1, 0.9, (4, dim)), np.r_[1, rng.uniform(0.3, 0.8, 3)]
    widths = log_uniform(rng, 1, 4, (4, dim)) * (6 / dim) ** 0.7

    def true(x, shot):
        return -np.max(heights * np.exp(-np.sum(((x - centres) * widths) ** 2, axis=1)))

    def noisy(cost, rng):
        return cost + 0.01 * rng.standard_normal()

    return Problem(rng.uniform(0.1, 0.9, dim), true, -1, noisy, 50 + 12 * dim)


def many(rng):
    """Sixteen to forty knobs, of which a few combinations may matter most."""
    dim = round(log_uniform(rng, 16, 40))
    axes = rotation(rng, dim) * np.arange(1, dim + 1) ** -rng.uniform(0.3, 1.6)
    problem = well(rng, dim, axes=axes, depth=log_uniform(rng, 0.5, 2))
    factors = np.full(dim, rng.choice([1, 1, 4]))
    return loosened(replace(problem, shots=40 + 4 * dim), factors, rng)


def ramps(rng):
    """Waveforms whose slow modes matter most, and need the largest change."""
    count, knots = rng.integers(1, 4), rng.integers(6, 16)
    dim, orders = count * knots, np.tile(np.arange(1.0, knots + 1), count)
    cosines = np.cos(np.outer(np.arange(knots) + 0.5, np.arange(knots)) * np.pi / knots)
    modes = np.kron(np.eye(count), cosines)
    weights = np.exp(
        0.5 * rng.standard_normal(count)[:, None]
        + rng.normal(0, 1, (count, 1)) * np.linspace(-1, 1, knots)
    )
    axes = weights.reshape(-1, 1) * modes * orders ** -rng.uniform(0.3, 1.3) @ rotation(rng, dim)
    axes *= log_uniform(rng, 1, 4, dim)
    offset = modes @ (orders ** -rng.uniform(0.5, 1.6) * rng.standard_normal(dim))
    offset *= log_uniform(rng, 0.06, 0.25) / np.sqrt(np.mean(offset**2))
    problem = well(rng, dim, axes=axes, offset=offset, depth=log_uniform(rng, 0.5, 2))
    return replace(problem, knots=knots, shots=50 + 3 * dim)


def valley(rng):
    """A curved valley, whose walls may meet in a crease."""
    dim, steepness, power = rng.integers(2, 9), log_uniform(rng, 2, 20), rng.choice([1, 2])

    def walls(z):
        return np.mean(np.abs(z[1:] - z[:-1] - 0.8 * z[:-1] ** 2) ** power) * steepness ** (
            power / 2
        )

    return well(rng, dim, shapes=BOWLS, noise=log_uniform(rng, 0.001, 0.02), more=walls)


def stiff(rng):
    """Strongly coupled knobs: some combinations are 8 to 60 times as sensitive as others."""
    dim = round(log_uniform(rng, 2.5, 10))
    turn, gains = rotation(rng, dim), np.geomspace(1, log_uniform(rng, 8, 60), dim)
    offset = turn @ (rng.standard_normal(dim) * gains**-0.6)
    offset *= log_uniform(rng, 0.08, 0.2) / np.sqrt(np.mean(offset**2))
    depth, noise = log_uniform(rng, 1, 4), log_uniform(rng, 0.003, 0.02)
    return well(rng, dim, axes=turn * gains, offset=offset, depth=depth, noise=noise)


FAMILIES = {
    family.__name__: family
    for family in (
        well,
        loose,
        uneven,
        slow,
        floor,
        rough,
        loud,
        edges,
        cliff,
        drifting,
        wells,
        many,
        ramps,
        valley,
        stiff,
        chirp,
        control,
        orbit,
        kinks,
        product,
    )
}


def make(family, seed):
    return FAMILIES[family](np.random.default_rng([list(FAMILIES).index(family), seed]))
