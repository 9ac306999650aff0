"""Notices costs that keep falling short of the baseline: a drift, or a collapse."""

import math
from collections import deque

import numpy as np

from shotloop.daemon.core.results import Objective
from shotloop.daemon.run.health import thresholds as t
from shotloop.daemon.run.health.baseline import Baseline, find_baseline, scatter, span
from shotloop.daemon.run.health.finding import Finding, Sample


class CollapseCheck:
    """Tells a signal that has drifted or collapsed from an optimiser that has gone exploring.

    Poor costs only raise a `suspicion`, which reference shots at the baseline's setting settle.
    With `offline` there are none, and the run's own shots near that setting stand in for them.
    """

    def __init__(self, objective: Objective, *, offline: bool) -> None:
        self._objective, self._offline = objective, offline
        self._window: deque[Sample] = deque(maxlen=t.WINDOW)
        self._recent: deque[float] = deque(maxlen=t.RECENT)
        self._evidence: deque[Sample] = deque(maxlen=t.MOST_REFERENCES)
        self.forget()

    def forget(self) -> None:
        """Take whatever comes next as normal."""
        self.baseline: Baseline | None = None
        self._window.clear()
        self._count = 0
        self._poor = self._worst = -math.inf
        self._explored = False
        self._reported = 0.0
        self._wait = t.SHORTEST_WAIT
        self._reset()

    def _reset(self) -> None:
        self.suspicion: Finding | None = None
        self.collapsed = False
        self._recent.clear()
        self._evidence.clear()
        self._short_since: int | None = None
        self._dismissed_shortfall = 0.0
        self._wait_until = 0
        self._misplaced = 0

    @property
    def wanted(self) -> Sample | None:
        unsettled = self.suspicion is not None or self.collapsed
        return self.baseline.shot if self.baseline is not None and unsettled else None

    def update(self, shot: Sample) -> Finding | None:
        """Take an ordinary shot."""
        self._count += 1
        self._recent.append(shot.cost)
        baseline = self.baseline
        if baseline is not None and self.collapsed:
            back = self._offline and self._shortfall(baseline) < baseline.collapse / 2
            return self._recover(baseline, shot, shot.number) if back else None
        self._window.append(shot)
        if self.suspicion is None and self._count % t.STRIDE == 0:
            self._raise_baseline()
        if baseline is None or baseline is not self.baseline:
            return None
        if shot.cost <= baseline.expected + baseline.drift / 2:
            self._short_since = None
        elif self._short_since is None:
            self._short_since = shot.number
        self._suspect(baseline)
        return self._settle_offline(baseline, shot) if self._offline else None

    def update_reference(self, shot: Sample) -> Finding | None:
        """Take a reference shot. One that was still in flight when all was settled is ignored."""
        baseline = self.baseline
        if baseline is None or self.wanted is None:
            return None
        if baseline.distance(shot) > t.SAME_SETTING:
            # The setting can no longer be had, as when a knob has been frozen.
            self._misplaced += 1
            if self._misplaced >= t.MOST_REFERENCES and not self.collapsed:
                self.forget()
            return None
        self._evidence.append(shot)
        if self.suspicion is not None:
            return self._settle(baseline, self.suspicion.since)
        last = list(self._evidence)[-2:]
        if len(last) == 2 and all(s.cost - baseline.expected < baseline.collapse / 2 for s in last):
            return self._recover(baseline, shot, last[0].number)
        return None

    def declare_collapse(self, baseline: Baseline) -> None:
        """Wait for the signal to come back to this baseline."""
        self.baseline = baseline
        self.drop_suspicion()
        self.collapsed = True

    def drop_suspicion(self) -> None:
        self.suspicion = None
        self._evidence.clear()
        self._misplaced = 0

    def _raise_baseline(self) -> None:
        costs = sorted(shot.cost for shot in self._window if shot.cost < math.inf)
        if len(self._window) < t.FIRST_WINDOW or len(costs) < t.FIRST_WINDOW // 4:
            return
        self._poor = max(self._poor, costs[len(costs) * 2 // 3])
        self._worst = max(self._worst, costs[-2])
        self._explored = self._explored or span(self._window) > 2 * t.WIDE
        old = self.baseline
        # Keep the old baseline while costs are poor: a new collapse would pass for scatter.
        if old is not None and min(list(self._recent)[-3:]) > old.expected + old.drift:
            return
        new = find_baseline(list(self._window), self._poor, self._worst, self._explored)
        if new is not None and (old is None or old.yields_to(new)):
            self.baseline, self._reported = new, 0.0
            self._evidence.clear()

    def _shortfall(self, baseline: Baseline) -> float:
        """How far the best recent costs, but for the luckiest, fall short."""
        if len(self._recent) < t.RECENT:
            return 0.0
        return sorted(self._recent)[t.LUCKY] - baseline.expected

    def _suspect(self, baseline: Baseline) -> None:
        shortfall = self._shortfall(baseline)
        if shortfall <= baseline.drift / 2:
            self.drop_suspicion()
            self._dismissed_shortfall, self._wait_until = 0.0, 0
        elif self.suspicion is None and shortfall > baseline.drift:
            worse = shortfall > self._dismissed_shortfall + baseline.drift
            if worse or self._count >= self._wait_until:
                self.suspicion = Finding(
                    "collapse" if shortfall > baseline.collapse else "drift",
                    f"{t.RECENT - t.LUCKY} of the last {t.RECENT} shots fell short of the "
                    f"{self._objective.name} of {self._objective.amount(baseline.expected)} that "
                    f"settings like shot {baseline.shot.number}'s used to give.",
                    self._onset(),
                )

    def _onset(self) -> int:
        first_recent = self._window[-min(t.RECENT - t.LUCKY, len(self._window))].number
        return first_recent if self._short_since is None else min(self._short_since, first_recent)

    def _settle_offline(self, baseline: Baseline, shot: Sample) -> Finding | None:
        """Judge by shots near the baseline. They say less than references, so it takes more."""
        evidence = self._evidence
        if self._short_since is None:
            evidence.clear()
            return None
        # Repeats of one poor setting are one piece of evidence, unless it is the baseline's.
        repeat = bool(evidence) and np.array_equal(shot.point, evidence[-1].point)
        if baseline.distance(shot) > (0.0 if repeat else baseline.radius):
            return None
        evidence.append(shot)
        lasting = len(self._window) == t.WINDOW and self._short_since <= self._window[0].number
        if self.suspicion is None or len(evidence) < t.MOST_REFERENCES or not lasting:
            return None
        return self._judge(baseline, self.suspicion.since)

    def _settle(self, baseline: Baseline, since: int) -> Finding | None:
        """Judge by references. One normal result clears the suspicion, at the cost of a shot."""
        if self._is_reportable(baseline, self._evidence[-1].cost - baseline.expected):
            if len(self._evidence) < t.FEWEST_REFERENCES:
                return None
            finding = self._judge(baseline, since)
            if finding is not None or len(self._evidence) < t.MOST_REFERENCES:
                return finding
        self._dismiss(baseline)
        return None

    def _is_reportable(self, baseline: Baseline, shortfall: float) -> bool:
        return self._is_lost(baseline, shortfall) or shortfall > self._reported + baseline.drift

    def _is_lost(self, baseline: Baseline, shortfall: float) -> bool:
        """Whether the latest shots lost the signal too. If not, the optimum has only moved."""
        lately = sorted(list(self._recent)[t.RECENT // 2 :])[t.LUCKY] - baseline.expected
        return min(shortfall, lately + baseline.scatter) > baseline.collapse

    def _judge(self, baseline: Baseline, since: int) -> Finding | None:
        costs = sorted(shot.cost for shot in self._evidence)
        median = costs[(len(costs) - 1) // 2]
        shortfall = median - baseline.expected
        noise, is_lost = max(baseline.scatter, scatter(costs)), self._is_lost(baseline, shortfall)
        if is_lost:
            # With no signal the latest shots show the noise. The baseline's own may be a lucky low.
            noise = max(noise, scatter(list(self._recent)))
        # The baseline was picked for being the best, so its own error counts twice.
        error = noise * math.sqrt(1 / len(costs) + 2 / baseline.neighbours)
        early = len(costs) < t.MOST_REFERENCES
        if early and not self._is_lost(baseline, costs[0] - baseline.expected):
            return None
        margin = t.STANDARD_ERRORS * error * (2 if early else 1)
        if shortfall <= margin or not self._is_reportable(baseline, shortfall):
            return None
        which = "shots near" if self._offline else "reference shots at"
        noun, amount = self._objective.noun, self._objective.amount
        outcome = "were bad" if math.isinf(median) else f"gave {noun} of about {amount(median)}"
        facts = (
            f"{len(costs)} {which} the setting of shot {baseline.shot.number} {outcome}, "
            f"where it used to give {amount(baseline.expected, error=baseline.scatter)}."
        )
        if is_lost:
            self.declare_collapse(baseline)
            return Finding("collapse", f"The signal has collapsed: {facts}", since)
        self._reported = shortfall
        self._dismiss(baseline)
        return Finding("drift", f"The experiment has drifted: {facts}", since)

    def _dismiss(self, baseline: Baseline) -> None:
        """Drop the suspicion, and raise no other for a while unless the shortfall grows."""
        self.drop_suspicion()
        self._dismissed_shortfall = self._shortfall(baseline)
        self._wait_until = self._count + self._wait
        self._wait = min(2 * self._wait, t.LONGEST_WAIT)

    def _recover(self, baseline: Baseline, shot: Sample, since: int) -> Finding:
        self._reset()
        self._window.clear()
        noun, amount = self._objective.noun, self._objective.amount
        return Finding(
            "recovered",
            f"The signal is back: shot {shot.number} gave {noun} of {amount(shot.cost)}, against "
            f"{amount(baseline.expected)} before the collapse.",
            since,
        )
