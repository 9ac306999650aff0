"""The families that are small physical models, and no variation of a well."""

import math
from functools import reduce

import numpy as np
from problem import Problem, log_uniform
from scipy.spatial.transform import Rotation


def with_noise(start, true, lowest, shots, rng, knots=0):
    """Noise of 0.3 to 3% of the gain, mostly in proportion to the cost."""
    size, first = log_uniform(rng, 0.003, 0.03), true(start, 0)

    def noisy(cost, rng):
        share = math.hypot(cost / max(abs(first), abs(lowest)), 0.2)
        return cost + size * (first - lowest) * share * rng.standard_normal()

    return Problem(start, true, lowest, noisy, shots, knots)


def chirp(rng):
    """The peak power of a pulse, whose knobs are the orders of its spectral phase."""
    dim, frequency = rng.integers(2, 6), np.linspace(-1, 1, 48)
    spectrum = np.exp(-(np.abs(frequency / 0.6) ** rng.uniform(2, 5)))
    orders = frequency ** np.arange(2, dim + 2)[:, None] * log_uniform(rng, 1, 5, (dim, 1))
    centre = rng.uniform(0.2, 0.8, dim)
    start = np.clip(centre + log_uniform(rng, 0.08, 0.25) * rng.standard_normal(dim), 0.02, 0.98)

    def peak(phase):
        return (
            np.abs(np.fft.fft(spectrum * np.exp(1j * phase), 512)).max() ** 2 / sum(spectrum) ** 2
        )

    gain, first = 1.0, rng.uniform(0.2, 0.6)
    while peak(gain * (start - centre) @ orders) > first and gain < 1000:
        gain *= 1.2
    return with_noise(start, lambda x, shot: -peak(gain * (x - centre) @ orders), -1, 70, rng)


def smooth_ramps(rng, count, knots, size):
    """Random waveforms about zero, whose root mean square is `size`."""
    modes = np.cos(np.outer(np.arange(knots), np.arange(knots) + 0.5) * np.pi / knots)
    ramps = rng.standard_normal((count, knots)) * np.arange(1, knots + 1) ** -1.2 @ modes
    return (ramps * size / np.sqrt(np.mean(ramps**2))).ravel()


def control(rng):
    """Waveforms steer detuned spins to where a hidden pulse would take them."""
    count, knots = rng.integers(1, 3), rng.integers(5, 13)
    start = np.repeat(rng.uniform(0.3, 0.7, count), knots)
    hidden = np.clip(start + smooth_ramps(rng, count, knots, rng.uniform(0.1, 0.25)), 0, 1)
    detunings, drive = rng.uniform(-6, 6, rng.integers(3, 7)), rng.uniform(6, 14)

    def spins(x):
        turns = np.zeros((knots, len(detunings), 3))
        turns[..., :count] = drive * (x.reshape(count, knots).T[:, None] - 0.4)
        turns[..., 2] = detunings
        steps = Rotation.from_rotvec(turns.reshape(-1, 3) / knots).as_matrix()
        return reduce(np.matmul, steps.reshape(knots, -1, 3, 3)[::-1])[..., 2]

    target = spins(hidden)

    def true(x, shot):
        return 0.02 + np.sum((spins(x) - target) ** 2) / (4 * len(detunings))

    return with_noise(start, true, 0.02, 50 + 3 * len(start), rng, knots)


def orbit(rng):
    """The root mean square of linear errors, of which a few modes are resonant."""
    dim = round(log_uniform(rng, 6, 30))
    gains = 1 / np.abs((np.arange(dim) / 2 + 1) ** 2 - rng.uniform(1.2, 3.8))
    response = np.linalg.qr(rng.standard_normal((dim, dim)))[0] * gains / gains.max()
    centre = np.clip(0.5 + log_uniform(rng, 0.05, 0.2) * rng.standard_normal(dim), 0, 1)
    errors = rng.standard_normal(dim) * (gains / gains.max()) ** 0.6
    errors *= np.linalg.norm((0.5 - centre) @ response) / np.linalg.norm(errors)
    centre = np.clip(0.5 + np.linalg.solve(response.T, errors), 0, 1)
    floor = 0.05 * np.linalg.norm((0.5 - centre) @ response)

    def true(x, shot):
        return math.hypot(floor, np.linalg.norm((x - centre) @ response))

    return with_noise(np.full(dim, 0.5), true, floor, 50 + 3 * dim, rng)


def kinks(rng):
    """Waveforms whose errors cost by their size, up to a ceiling, and most at a few moments."""
    count, knots = rng.integers(1, 3), rng.integers(8, 20)
    start = np.concatenate([np.linspace(*rng.uniform(0.15, 0.85, 2), knots) for _ in range(count)])
    size = log_uniform(rng, 0.04, 0.15)
    hidden = np.clip(start + smooth_ramps(rng, count, knots, size), 0, 1)
    weights = np.exp(smooth_ramps(rng, count, knots, 1) + 0.5 * rng.standard_normal(len(start)))
    width = size * rng.uniform(1, 3)

    def true(x, shot):
        return 0.05 + weights @ np.tanh(np.abs(x - hidden) / width) / weights.sum()

    return with_noise(start, true, 0.05, 50 + 3 * len(start), rng, knots)


def product(rng):
    """Independent efficiencies: peaks, flat tops, and rises that saturate before they fall."""
    dim = round(log_uniform(rng, 3, 14))
    centre, kinds = rng.uniform(0.15, 0.85, dim), rng.integers(0, 3, dim)
    start = np.clip(centre + log_uniform(rng, 0.1, 0.3) * rng.standard_normal(dim), 0.02, 0.98)
    gains = log_uniform(rng, 1, 6, dim) * rng.choice([-1, 1], dim)

    def efficiency(z):
        losses = [np.log1p(z**2), z**4, np.exp(np.minimum(-2 * z, 20)) + 2 * z - 1]
        return math.exp(-np.choose(kinds, losses).sum())

    first = rng.uniform(0.08, 0.5)
    gains *= 0.05
    while efficiency((start - centre) * gains) > first:
        gains *= 1.1
    return with_noise(start, lambda x, _: -efficiency((x - centre) * gains), -1, 40 + 8 * dim, rng)
