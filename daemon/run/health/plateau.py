"""Finds where the latest costs stopped varying, and says whether that needs explaining."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from shotloop.daemon.run.health import thresholds as t
from shotloop.daemon.run.health.baseline import scatter, span
from shotloop.daemon.run.health.finding import Sample


@dataclass(frozen=True)
class Plateau:
    """The latest shots, whose costs share a level, and the shots before them.

    `noise` is their standard deviation, which is zero for a streak of equal costs.
    """

    before: list[Sample]
    shots: list[Sample]
    level: float
    noise: float

    def holds(self, cost: float) -> bool:
        return abs(cost - self.level) <= t.BAND * self.noise

    def outside(self, shots: Sequence[Sample]) -> list[Sample]:
        """Those whose costs are off the plateau, the farthest first."""
        off = (shot for shot in shots if not self.holds(shot.cost))
        return sorted(off, key=lambda shot: -abs(shot.cost - self.level))

    @property
    def since(self) -> int:
        """The first shot that may belong here. Better to discard a good one than keep a stuck."""
        start = len(self.before)
        for index in reversed(range(start)):
            if index < start - 2:
                break
            if abs(self.before[index].cost - self.level) <= t.CLEAR * self.noise:
                start = index
        return (self.before + self.shots)[start].number

    def is_significant(self) -> bool:
        """Whether the earlier costs were off the plateau too often to have been outliers."""
        windows = (self.before[-t.FIRST_WINDOW :], self.before[-t.WINDOW :])
        return any(self._exceeds_outliers(window, self.level) for window in windows)

    def _exceeds_outliers(self, shots: Sequence[Sample], centre: float) -> bool:
        """Whether no steady rate of outliers explains both these costs and the plateau's."""
        size, after = len(shots), len(self.shots) + t.EXACT_REFERENCES
        off = sum(abs(shot.cost - centre) > t.BAND * self.noise for shot in shots)
        if off < 2 or off / size <= self._strays / after:
            return False
        # Two binomial probabilities, at the rate that makes their product largest.
        rate = (off + self._strays) / (size + after)
        likelihood = (size + after) * (rate * math.log(rate) + (1 - rate) * math.log(1 - rate))
        ways = math.comb(size, off) * math.comb(after, self._strays)
        return math.log(ways) + likelihood < math.log(t.CHANCE / len(self.before) ** 2)

    @cached_property
    def _strays(self) -> int:
        return sum(not self.holds(shot.cost) for shot in self.shots)

    @cached_property
    def blur(self) -> float:
        """The noise, or half the resolution of a coarse reading, which hides that much."""
        shots = self.before[-t.WINDOW :]
        costs = {shot.cost for shot in shots}
        if len(costs) >= len({shot.point.tobytes() for shot in shots}) and self.level not in costs:
            return self.noise
        return max(self.noise, float(np.diff(sorted({*costs, self.level})).min()) / 2)

    @cached_property
    def step(self) -> float:
        """How far the cost jumped to get here; zero if it crept."""
        gaps = [abs(shot.cost - self.level) for shot in self.before[-t.FIRST_WINDOW :]]
        last, usual = max(gaps[-2:]), _median(gaps)
        return min(last, usual) if last > usual / 2 else 0.0

    @property
    def fell_to_zero(self) -> bool:
        """Whether the cost stepped to nothing. A run's opening may make up for a small step."""
        count = len(self.before)
        least = max(t.CLEAR * math.sqrt(2 / count), t.BAND) if count < t.FIRST_WINDOW else t.CLEAR
        return self.step > least * self.blur and abs(self.level) < t.NEAR_ZERO * self.step

    def contrast(self) -> list[Sample]:
        """Poor and good shots by turns, to fire again; none if drift could explain the plateau.

        Drift takes every setting to one new level only if their costs never differed. So either
        they differed from shot to shot, or the cost came here in a step that needs explaining.
        """
        before, band = self.before, t.BAND * self.blur
        costs = np.array([shot.cost for shot in before])
        better = self.level < _median(costs.tolist())
        if better and self._is_settling():
            return []
        for size in (t.FIRST_WINDOW, t.WINDOW):
            for window in (before[-size:], before[:size]):
                centre = _median([shot.cost for shot in window])
                rough = _roughness(window) > band and span(window) > t.WIDE / 30
                if rough and self._exceeds_outliers(window, centre):
                    return _extremes(window)
        # Most of a block of shots must be as poor, or as good, so that outliers do not count.
        size = min(t.STRIDE, len(before))
        blocks = np.sort(sliding_window_view(costs, size))
        lows, highs = blocks[:, size // 3], blocks[:, -1 - size // 3]
        poor, good = int(lows.argmax()), int(highs.argmin())
        differed = lows[poor] - highs[good] > band
        if len(before) < t.FIRST_WINDOW:
            differed = np.ptp(costs) > 2 * band
        stepped, steps = self.step > 2 * band, np.diff(costs)
        if not self.noise and (not band or (differed and min(-steps.min(), steps.max()) > band)):
            suspect = True
        elif differed and span(before) > t.WIDE / 10:
            suspect = stepped or self.fell_to_zero
        else:
            # Only the plateau's own settings can tell, so a change for the better is given time.
            wide = span(self.shots) > max(t.WIDE, 4 * span(before))
            ripe = wide or not better or len(self.shots) > t.PATIENCE
            suspect = ((self.fell_to_zero and ripe) or (stepped and wide)) and not self._responds()
        return _extremes(before[poor : poor + size] + before[good : good + size]) if suspect else []

    def _is_settling(self) -> bool:
        """Whether the cost is creeping on to a target or a ceiling. A detector dies at once."""
        if not self.noise:
            return self.level == min(s.cost for s in self.before) and span(self.before) < t.WIDE
        costs, half = [shot.cost for shot in self.shots], len(self.shots) // 2
        return bool(np.mean(costs[:half]) - np.mean(costs[half:]) > self.noise / 2)

    def _responds(self) -> bool:
        """Whether the costs stray further from the first as the settings do: a true response."""
        first, shots = self.shots[0], self.shots[1:]
        moves = np.array([math.dist(shot.point, first.point) for shot in shots])
        changes = np.array([abs(shot.cost - first.cost) for shot in shots])
        covariance = (moves - moves.mean()) @ changes / math.sqrt(len(shots))
        return bool(covariance > 2 * moves.std() * changes.std())


def find_streak(shots: list[Sample]) -> Plateau:
    """The equal costs with which these shots end."""
    start = len(shots) - 1
    while start and shots[start - 1].cost == shots[-1].cost:
        start -= 1
    return Plateau(shots[:start], shots[start:], shots[-1].cost, 0.0)


def find_plateau(shots: list[Sample]) -> Plateau:
    """The longest stretch at the end that stays at the last costs' level, but for outliers."""
    costs = np.array([shot.cost for shot in shots])
    start = len(shots) - t.SHORTEST_PLATEAU
    for _ in range(2):
        latest = costs[start:]
        ordered = np.sort(latest).tolist()
        level, noise = _median(ordered), scatter(ordered) or math.inf
        # The scatter of a few costs is rough, so it only picks those that give the mean and noise.
        kept = latest[np.abs(latest - level) <= t.CLEAR * noise]
        level, noise = float(kept.mean()), float(kept.std(ddof=1))
        # A cumulative sum, backwards: three costs in the band make up for one outside it.
        inside = np.abs(costs - level) <= t.BAND * noise
        scores = np.where(inside[::-1], 1, -3).cumsum()
        start = len(shots) - max(int(scores.argmax()) + 1, t.SHORTEST_PLATEAU)
    return Plateau(shots[:start], shots[start:], level, noise)


def _roughness(shots: Sequence[Sample]) -> float:
    """How far consecutive costs commonly rose and fell. A trend or one outlier adds nothing."""
    steps = sorted(b.cost - a.cost for a, b in pairwise(shots))
    cut = max(len(steps) // 5, 1)
    return max(min(-steps[cut], steps[-1 - cut]), 0.0) if len(steps) > 2 else 0.0


def _extremes(shots: Sequence[Sample]) -> list[Sample]:
    """Poor and good shots by turns, from the outside in, leaving out the likeliest outliers."""
    ranked = sorted(shots, key=lambda shot: shot.cost)
    depths = range(len(ranked) // 8, len(ranked) // 3 + 1)
    return [ranked[index] for depth in depths[:4] for index in (-1 - depth, depth)]


def _median(numbers: Sequence[float]) -> float:
    return sorted(numbers)[len(numbers) // 2]
