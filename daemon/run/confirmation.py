"""Ends a run with interleaved repeats of the best setting and the start, and judges the gain."""

import math
import statistics
from collections.abc import Iterable
from typing import Any

from shotloop.daemon.core.records import Shot, Values

BEST, START = "confirm-best", "confirm-start"
LARGEST_SHARE = 0.2


def affordable_repeats(wanted: int, budget: float, steps_apart: int) -> tuple[int, int]:
    """How many repeats of each setting fit in a fifth of the budget, and the shots they take."""
    for repeats in range(wanted, 1, -1):
        shots = 2 * repeats + (steps_apart - 1) * (repeats + 1)
        if shots <= LARGEST_SHARE * budget:
            return repeats, shots
    return 0, 0


class Confirmation:
    def __init__(self, reason: str, best: Values, start: Values, repeats: int) -> None:
        self.reason, self.repeats = reason, repeats
        self.settings = {BEST: best, START: start}
        self._shots: dict[str, list[Shot]] = {BEST: [], START: []}

    def next_source(self, promised: Iterable[str]) -> str | None:
        """Best, start, start, best: a steady drift cancels, and the knobs travel half as much."""
        sources = list(promised)
        best, start = (len(self._shots[side]) + sources.count(side) for side in (BEST, START))
        if min(best, start) >= self.repeats:
            return None
        if best == start:
            return START if best % 2 else BEST
        return BEST if best < start else START

    def see(self, shot: Shot) -> None:
        if shot.source in self._shots:
            self._shots[shot.source].append(Shot(shot.number, {}, shot.cost, status=shot.status))

    def summary(self) -> dict[str, Any] | None:
        """None unless the best setting was repeated often enough to say anything."""
        best, start = self._side(BEST), self._side(START)
        if best["repeats"] + best["bad"] < 2:
            return None
        verdict, message = _judge(best, start)
        return {"best": best, "start": start, "verdict": verdict, "message": message}

    def _side(self, source: str) -> dict[str, Any]:
        shots = self._shots[source]
        costs = [shot.cost for shot in shots if shot.status == "ok"]
        return {
            "values": self.settings[source],
            "cost": statistics.mean(costs) if costs else None,
            "uncertainty": statistics.stdev(costs) / len(costs) ** 0.5 if len(costs) > 1 else None,
            "repeats": len(costs),
            "bad": sum(shot.status == "bad" for shot in shots),
        }


def _judge(best: dict[str, Any], start: dict[str, Any]) -> tuple[str, str]:
    if best["repeats"] < 2 or start["repeats"] < 2:
        counts = f"{best['bad']} bad shots at the best setting and {start['bad']} at the start"
        if best["bad"] >= 2 and start["repeats"] >= 2:
            return "worse", f"The best setting did not hold up: there were {counts}."
        if start["bad"] >= 2 and best["repeats"] >= 2:
            return "better", f"The best setting works where the start does not: {counts}."
        return "unknown", f"Too few repeats were good to compare the two, with {counts}."
    gain = start["cost"] - best["cost"]
    error = math.hypot(best["uncertainty"], start["uncertainty"])
    # Welch's degrees of freedom, since noise usually grows with the signal.
    shares = [
        (side["uncertainty"] / (error or 1)) ** 4 / (side["repeats"] - 1) for side in (best, start)
    ]
    figures = f"{abs(gain):.4g} ± {error:.2g}"
    if abs(gain) <= _student_95(1 / (sum(shares) or 1)) * error:
        return (
            "within_noise",
            f"The gain over the start, {gain:.4g} ± {error:.2g}, is within noise.",
        )
    if gain > 0:
        return "better", f"The best setting's cost is lower than the start's by {figures}."
    return "worse", f"The start's cost is lower by {figures}, so the start is kept as the best."


def _student_95(freedom: float) -> float:
    """Student's two-sided 95% point, to 1%. scipy would take the daemon half a second to load."""
    return 1.96 + 2.4 / freedom + 2.4 / freedom**2 + 3 / freedom**3 + 2.95 / freedom**4
