"""Notices a sick experiment from its shots: a stuck reading, a collapse or a drift."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shotloop.daemon.run.health.collapse import CollapseCheck
from shotloop.daemon.run.health.finding import Finding, Sample
from shotloop.daemon.run.health.stuck import StuckCheck


class HealthMonitor:
    """Follows a run shot by shot, and asks for reference shots when it has a suspicion.

    With `alone` it asks for none, and finds what it can from the run's own shots.
    """

    def __init__(self, *, alone: bool = False) -> None:
        self._stuck = StuckCheck(alone=alone)
        self._collapse = CollapseCheck(alone=alone)

    @property
    def wanted(self) -> Any | None:
        """The values at which to take a reference shot: now, or after a collapse now and then."""
        shot = self._stuck.wanted or self._collapse.wanted
        return None if shot is None else shot.values

    @property
    def suspicion(self) -> Finding | None:
        """What the data suggest, and reference shots have yet to settle."""
        return self._stuck.suspicion or self._collapse.suspicion

    def update(
        self,
        number: int,
        point: ArrayLike,
        values: Any,
        cost: float | None,
        *,
        reference: bool = False,
    ) -> Finding | None:
        """Take the next shot: its setting in the unit cube and in real units, and its cost.

        A cost that is None or not finite marks a bad shot. Each finding is returned once.
        """
        cost = float(cost) if cost is not None and math.isfinite(cost) else math.inf
        shot = Sample(number, np.array(point, dtype=float), values, cost)
        see_level = self._collapse.see_reference if reference else self._collapse.see
        if self._collapse.collapsed:
            return see_level(shot)
        if reference and self._stuck.suspicion is not None:
            finding = self._stuck.see_reference(shot)
        else:
            finding = self._stuck.see(shot)
        if finding is not None:
            return self._stuck_or_gone(finding, cost)
        return None if self._stuck.confirmed or self._stuck.suspicion else see_level(shot)

    def acknowledge(self) -> None:
        """A person has resumed the run, so do not raise the same alarm again at once."""
        self._stuck.forgive()
        if self._collapse.wanted is not None:
            self._collapse.forget()

    def _stuck_or_gone(self, finding: Finding, cost: float) -> Finding:
        """A count of zero at every setting is a lost signal, which may come back by itself."""
        baseline = self._collapse.baseline
        if baseline and self._stuck.at_floor() and cost - baseline.expected > baseline.collapse:
            self._collapse.declare_collapse()
            self._stuck.forgive()
            message = f"The signal has collapsed, or its reading has failed. {finding.message}"
            return replace(finding, kind="collapse", message=message)
        self._collapse.drop_suspicion()
        return finding


def review(
    numbers: Iterable[int], points: Iterable[ArrayLike], costs: Iterable[float | None]
) -> list[Finding]:
    """The findings in a finished table of shots, in order. `points` are in the unit cube."""
    watch = HealthMonitor(alone=True)
    shots = zip(numbers, points, costs, strict=True)
    findings = (watch.update(int(number), point, None, cost) for number, point, cost in shots)
    return [finding for finding in findings if finding is not None]
