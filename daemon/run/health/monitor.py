"""Notices a sick experiment from its shots: a stuck reading, a collapse or a drift."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shotloop.daemon.core.results import Objective
from shotloop.daemon.run.health.baseline import Baseline
from shotloop.daemon.run.health.collapse import CollapseCheck
from shotloop.daemon.run.health.finding import Finding, Sample
from shotloop.daemon.run.health.stuck import StuckCheck
from shotloop.daemon.run.health.thresholds import BAND


class HealthMonitor:
    """Follows a run shot by shot, and asks for reference shots when it has a suspicion.

    With `offline` it asks for none, and finds what it can from the run's own shots.
    """

    def __init__(self, objective: Objective | None = None, *, offline: bool = False) -> None:
        self._objective, self._offline = objective or Objective(), offline
        self._stuck = StuckCheck(self._objective, offline=offline)
        self._collapse = CollapseCheck(self._objective, offline=offline)

    @property
    def wanted(self) -> Any | None:
        """The values at which to take a reference shot: now, or after a collapse now and then."""
        shot = self._stuck.wanted or self._collapse.wanted
        return None if shot is None else shot.values

    @property
    def suspicion(self) -> Finding | None:
        """What the data suggest, and reference shots have yet to settle."""
        return self._stuck.suspicion or self._collapse.suspicion

    @property
    def baseline(self) -> Baseline | None:
        return self._collapse.baseline

    @property
    def wants_baseline(self) -> bool:
        """Whether `wanted` need only be a good setting, and not that very one."""
        return self._stuck.wanted is None and self._collapse.wanted is not None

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
        if cost is None or not math.isfinite(cost):
            cost = math.inf
        else:
            cost = min(max(float(cost), -1e150), 1e150)  # so that squares stay finite
        shot = Sample(number, np.array(point, dtype=float), values, cost)
        stuck, collapse = self._stuck, self._collapse
        # A reference belongs to the check that asked for it.
        for_stuck = reference and stuck.wanted is not None
        if not collapse.collapsed:
            if finding := stuck.update(shot, reference=for_stuck):
                return self._classify(finding)
            if for_stuck or stuck.confirmed:
                return None
        finding = collapse.update_reference(shot) if reference else collapse.update(shot)
        if finding and (finding.kind == "recovered" or collapse.collapsed):
            stuck.forget(finding.since)
        return finding

    def acknowledge(self) -> None:
        """A person has resumed the run: check a stuck reading again, and accept a collapse."""
        plateau = self._stuck.plateau
        if self._collapse.collapsed:
            self._collapse.forget()
            if plateau is None or plateau.noise:
                self._stuck = StuckCheck(self._objective, offline=self._offline)
        self._stuck.acknowledge()

    def _classify(self, finding: Finding) -> Finding:
        """A plateau at the poor end of the costs is a lost signal, which may come back."""
        plateau, baseline = self._stuck.plateau, self._collapse.baseline
        assert plateau is not None
        level, off = plateau.level, plateau.outside(plateau.before)
        better = [shot for shot in off if shot.cost < level]
        if plateau.noise:
            at_floor = len(better) > 0.8 * len(off)
        else:
            at_floor = len(better) == len(off) and (not level or len(off) < len(plateau.before))
        if not at_floor:
            # The baseline may have been drawn from the stuck costs.
            self._collapse.forget()
            return finding
        if baseline is None or baseline.expected > level - BAND * plateau.noise:
            good = better[len(better) // 4]
            baseline = Baseline(good, good.cost, plateau.noise, 1, 0.0, level, level, True)
        self._collapse.declare_collapse(replace(baseline, poor=level, worst=level, explored=True))
        message = f"The signal has collapsed, or its reading has failed. {finding.message}"
        return replace(finding, kind="collapse", message=message)
