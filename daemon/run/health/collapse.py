"""Notices costs that keep falling short of the baseline: a drift, or a collapse."""

import math
from collections import deque

import numpy as np

from shotloop.daemon.run.health.baseline import Baseline, find_baseline, scatter
from shotloop.daemon.run.health.finding import Finding, Sample

WINDOW = 48  # a baseline is drawn from this many shots in a row
FIRST_WINDOW = 16
STRIDE = 8  # shots between searches for a better baseline
RECENT = 20  # a suspicion arises when no more than LUCKY of this many shots come up to it
LUCKY = 2
FEWEST_REFERENCES = 5  # enough for a collapse that stands twice as far out of the noise
MOST_REFERENCES = 12
STANDARD_ERRORS = 4.0
SHORTEST_QUIET, LONGEST_QUIET = 50, 400  # shots between suspicions while the run explores
SAME_SETTING = 0.01  # in the unit cube; leaves room for rounding to an instrument's resolution


class CollapseCheck:
    """Costs alone cannot tell a lost signal from an optimiser that has gone exploring.

    So they only raise a `suspicion`, which shots at the baseline's setting settle. With `alone`
    there are no reference shots, and the run's own shots near that setting stand in for them.
    """

    def __init__(self, *, alone: bool) -> None:
        self._alone = alone
        self._window: deque[Sample] = deque(maxlen=WINDOW)
        self._recent: deque[float] = deque(maxlen=RECENT)
        self._evidence: deque[Sample] = deque(maxlen=MOST_REFERENCES)
        self.forget()

    def forget(self) -> None:
        """Take whatever comes next as normal."""
        self.baseline: Baseline | None = None
        self._window.clear()
        self._count = 0
        self._poor = self._worst = -math.inf
        self._reported = 0.0
        self._quiet = SHORTEST_QUIET
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.suspicion: Finding | None = None
        self.collapsed = False
        self._recent.clear()
        self._evidence.clear()
        self._short_since: int | None = None
        self._excused = 0.0
        self._quiet_until = 0
        self._strays = 0

    @property
    def wanted(self) -> Sample | None:
        unsettled = self.suspicion is not None or self.collapsed
        return self.baseline.shot if self.baseline is not None and unsettled else None

    def see(self, shot: Sample) -> Finding | None:
        """Take an ordinary shot."""
        self._count += 1
        self._recent.append(shot.cost)
        baseline = self.baseline
        if baseline is not None and self.collapsed:
            back = self._alone and self._shortfall(baseline) < baseline.collapse / 2
            return self._recover(baseline, shot, shot.number) if back else None
        self._window.append(shot)
        if self.suspicion is None and self._count % STRIDE == 0:
            self._raise_baseline()
        if baseline is None or baseline is not self.baseline:
            return None
        if shot.cost <= baseline.expected + baseline.drift / 2:
            self._short_since = None
        elif self._short_since is None:
            self._short_since = shot.number
        self._suspect(baseline)
        return self._stand_in(baseline, shot) if self._alone else None

    def see_reference(self, shot: Sample) -> Finding | None:
        """Take a reference shot. One that was still in flight when all was settled is ignored."""
        baseline = self.baseline
        if baseline is None or self.wanted is None:
            return None
        if baseline.distance(shot) > SAME_SETTING:
            # The setting can no longer be had, as when a knob has been frozen.
            self._strays += 1
            if self._strays >= MOST_REFERENCES and not self.collapsed:
                self.forget()
            return None
        self._evidence.append(shot)
        if self.suspicion is not None:
            return self._settle(baseline, self.suspicion.since)
        last = list(self._evidence)[-2:]
        if len(last) == 2 and all(s.cost - baseline.expected < baseline.collapse / 2 for s in last):
            return self._recover(baseline, shot, last[0].number)
        return None

    def declare_collapse(self) -> None:
        """Wait for the signal to come back."""
        self.drop_suspicion()
        self.collapsed = True

    def drop_suspicion(self) -> None:
        self.suspicion = None
        self._evidence.clear()
        self._strays = 0

    def _raise_baseline(self) -> None:
        costs = sorted(shot.cost for shot in self._window if shot.cost < math.inf)
        if len(self._window) < FIRST_WINDOW or len(costs) < FIRST_WINDOW // 4:
            return
        self._poor = max(self._poor, costs[len(costs) * 2 // 3])
        self._worst = max(self._worst, costs[-2])
        old = self.baseline
        # Shots from a collapse that has just begun would pass for scatter.
        if old is not None and min(list(self._recent)[-3:]) > old.expected + old.drift:
            return
        new = find_baseline(list(self._window), self._poor, self._worst)
        if new is not None and (old is None or old.yields_to(new)):
            self.baseline, self._reported = new, 0.0
            self._evidence.clear()

    def _shortfall(self, baseline: Baseline) -> float:
        """How far the best recent costs, but for the luckiest, fall short."""
        if len(self._recent) < RECENT:
            return 0.0
        return sorted(self._recent)[LUCKY] - baseline.expected

    def _suspect(self, baseline: Baseline) -> None:
        shortfall = self._shortfall(baseline)
        if shortfall <= baseline.drift / 2:
            self.drop_suspicion()
            self._excused, self._quiet_until = 0.0, 0
        elif self.suspicion is None and shortfall > baseline.drift:
            worse = shortfall > self._excused + baseline.drift
            if worse or self._count >= self._quiet_until:
                self.suspicion = Finding(
                    "collapse" if shortfall > baseline.collapse else "drift",
                    f"{RECENT - LUCKY} of the last {RECENT} shots fell short of the cost of "
                    f"{baseline.expected:.4g} that settings like shot {baseline.shot.number}'s "
                    "used to give.",
                    self._onset(),
                )

    def _onset(self) -> int:
        first_recent = self._window[-min(RECENT - LUCKY, len(self._window))].number
        return first_recent if self._short_since is None else min(self._short_since, first_recent)

    def _stand_in(self, baseline: Baseline, shot: Sample) -> Finding | None:
        """A shot nearby says less than a reference, so it takes more of them, over longer."""
        evidence = self._evidence
        if self._short_since is None:
            evidence.clear()
            return None
        # Repeats of one poor setting are one piece of evidence, unless it is the baseline's.
        repeat = bool(evidence) and np.array_equal(shot.point, evidence[-1].point)
        if baseline.distance(shot) > (0.0 if repeat else baseline.radius):
            return None
        evidence.append(shot)
        lasting = len(self._window) == WINDOW and self._short_since <= self._window[0].number
        if self.suspicion is None or len(evidence) < MOST_REFERENCES or not lasting:
            return None
        return self._judge(baseline, self.suspicion.since)

    def _settle(self, baseline: Baseline, since: int) -> Finding | None:
        """One reference that brings no news ends the matter, so a healthy run pays one shot."""
        if self._is_news(baseline, self._evidence[-1].cost - baseline.expected):
            if len(self._evidence) < FEWEST_REFERENCES:
                return None
            finding = self._judge(baseline, since)
            if finding is not None or len(self._evidence) < MOST_REFERENCES:
                return finding
        self._excuse(baseline)
        return None

    def _is_news(self, baseline: Baseline, shortfall: float) -> bool:
        return self._is_lost(baseline, shortfall) or shortfall > self._reported + baseline.drift

    def _is_lost(self, baseline: Baseline, shortfall: float) -> bool:
        """While other settings still do well, the optimum has moved and the run should go on."""
        lately = sorted(list(self._recent)[RECENT // 2 :])[LUCKY] - baseline.expected
        return min(shortfall, lately + baseline.scatter) > baseline.collapse

    def _judge(self, baseline: Baseline, since: int) -> Finding | None:
        costs = sorted(shot.cost for shot in self._evidence)
        median = costs[(len(costs) - 1) // 2]
        shortfall = median - baseline.expected
        noise = max(baseline.scatter, scatter(costs))
        # The baseline was picked for being the best, so its own error counts twice.
        error = noise * math.sqrt(1 / len(costs) + 2 / baseline.neighbours)
        early = len(costs) < MOST_REFERENCES
        if early and not self._is_lost(baseline, costs[0] - baseline.expected):
            return None
        margin = STANDARD_ERRORS * error * (2 if early else 1)
        if shortfall <= margin or not self._is_news(baseline, shortfall):
            return None
        which = "shots near" if self._alone else "reference shots at"
        outcome = "were bad" if math.isinf(median) else f"gave a cost of about {median:.4g}"
        facts = (
            f"{len(costs)} {which} the setting of shot {baseline.shot.number} {outcome}, "
            f"where it used to give {baseline.expected:.4g} ± {baseline.scatter:.2g}."
        )
        if self._is_lost(baseline, shortfall):
            self.declare_collapse()
            return Finding("collapse", f"The signal has collapsed: {facts}", since)
        self._reported = shortfall
        self._excuse(baseline)
        return Finding("drift", f"The experiment has drifted: {facts}", since)

    def _excuse(self, baseline: Baseline) -> None:
        """Leave the run alone for a while, unless it gets worse."""
        self.drop_suspicion()
        self._excused = self._shortfall(baseline)
        self._quiet_until = self._count + self._quiet
        self._quiet = min(2 * self._quiet, LONGEST_QUIET)

    def _recover(self, baseline: Baseline, shot: Sample, since: int) -> Finding:
        self._start_afresh()
        self._window.clear()
        return Finding(
            "recovered",
            f"The signal is back: shot {shot.number} gave a cost of {shot.cost:.4g}, against "
            f"{baseline.expected:.4g} before the collapse.",
            since,
        )
