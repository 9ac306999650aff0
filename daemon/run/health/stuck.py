"""Notices a cost that no longer responds to the setting."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from shotloop.daemon.core.results import Objective
from shotloop.daemon.run.health import thresholds as t
from shotloop.daemon.run.health.baseline import span
from shotloop.daemon.run.health.finding import Finding, Sample
from shotloop.daemon.run.health.plateau import Plateau, find_plateau, find_streak


class _Cleared(NamedTuple):
    """A plateau that proved real, and the count of shots until which it is left alone."""

    level: float
    exact: bool
    until: int


class StuckCheck:
    """Tells a frozen reading, a dead detector or a lost signal from a real plateau.

    A floor, a ceiling and a converged run also give level costs. So a plateau only raises a
    `suspicion`, which reference shots settle: shots at settings that used to be off the plateau.
    With `offline` there are none, and only equal costs that the history cannot explain are found.
    """

    def __init__(self, objective: Objective, *, offline: bool) -> None:
        self._objective = objective
        self._offline = offline
        self._history: list[Sample] = []
        self._cleared: deque[_Cleared] = deque(maxlen=t.FIRST_WINDOW)
        self._count = self._streak = 0
        self._drop_suspicion()

    def _drop_suspicion(self) -> None:
        self.plateau: Plateau | None = None  # suspect, or `confirmed`
        self.confirmed = self._resumed = False
        self._targets: list[Sample] = []
        self._results: list[tuple[Sample, float]] = []  # each reference's earlier shot and new cost

    @property
    def wanted(self) -> Sample | None:
        if self.plateau is None or self.confirmed:
            return None
        return self._targets[len(self._results) % len(self._targets)]

    @property
    def suspicion(self) -> Finding | None:
        if self.plateau is None or self.confirmed:
            return None
        return _finding(self.plateau, "though it used to vary", self._objective)

    def acknowledge(self) -> None:
        """Check a confirmed plateau afresh, since the fault may not have been mended."""
        if self.confirmed and self._targets:
            self.confirmed, self._resumed, self._results = False, True, []

    def forget(self, since: int) -> None:
        """Drop any suspicion, and the shots from this number on."""
        self._drop_suspicion()
        self._drop_shots(since)

    def _drop_shots(self, since: int) -> None:
        while self._history and self._history[-1].number >= since:
            self._history.pop()
        self._streak = 0

    def update(self, shot: Sample, *, reference: bool) -> Finding | None:
        """Take a shot. A bad one neither lengthens a plateau nor ends it."""
        self._count += 1
        if self._froze_on_plateau(shot):
            self._drop_suspicion()
        plateau, good = self.plateau, shot.cost < math.inf
        if plateau and good and not plateau.noise and shot.cost != plateau.level:
            self._clear(plateau, t.SHORTEST_WAIT if reference else 0)
        elif self.confirmed:
            return None
        elif plateau and (earlier := self._repeated(plateau, shot, reference)):
            if good:
                self._remember(shot)  # it may be the first shot of a fault
            return self._settle(plateau, earlier, shot.cost)
        if not good:
            return None
        self._remember(shot)
        if self._offline:
            return self._judge_offline() if self._streak >= t.SHORTEST_PLATEAU else None
        if self.plateau is None:
            self._suspect()
        return None

    def _froze_on_plateau(self, shot: Sample) -> bool:
        """Equal costs while a noisy plateau is being checked are a later fault, not proof of it."""
        plateau = self.plateau
        if not plateau or not plateau.noise or self.confirmed:
            return False
        repeats = self._streak + 1 >= t.SHORTEST_STREAK and shot.cost == self._history[-1].cost
        return repeats and len({s.cost for s in plateau.shots}) > len(plateau.shots) / 2

    def _remember(self, shot: Sample) -> None:
        history = self._history
        self._streak = self._streak + 1 if history and history[-1].cost == shot.cost else 1
        history.append(shot)
        if len(history) > t.MEMORY:
            del history[t.WINDOW]  # the opening stays: a converged run has no others that differ

    def _repeated(self, plateau: Plateau, shot: Sample, reference: bool) -> Sample | None:
        """The earlier shot that this one tests. The confirmation's repeats serve as references."""
        if reference or self._resumed:
            return self.wanted
        setting = shot.point.tobytes()
        differed = [] if plateau.noise else plateau.outside(plateau.before)
        return next((earlier for earlier in differed if earlier.point.tobytes() == setting), None)

    def _suspect(self) -> None:
        exact = self._streak >= t.SHORTEST_STREAK
        if not exact and (self._count % (t.STRIDE // 2) or len(self._history) < t.SHORTEST_PLATEAU):
            return
        shots = self._history
        plateau = find_streak(shots) if exact else find_plateau(shots)
        # A plateau that reaches the gap in the history has no known start.
        if not plateau.before or len(plateau.shots) >= t.MEMORY - t.WINDOW:
            return
        if exact and not span(plateau.shots):  # repeats of one setting
            return
        if self._must_wait(plateau) or not plateau.is_significant():
            return
        if contrast := plateau.contrast():
            # A recent setting goes first: it is near, and in a healthy run it clears the suspicion.
            # The most distant follows, as the likeliest to differ whatever has drifted.
            recent, here = plateau.outside(plateau.before[-t.WINDOW :]), shots[-1].point
            distant = max(plateau.outside(plateau.before), key=lambda s: math.dist(s.point, here))
            self.plateau, self._targets = plateau, [recent[len(recent) // 4], distant, *contrast]

    def _times_cleared(self, plateau: Plateau) -> list[_Cleared]:
        near = max(t.BAND * plateau.noise, 0.01 * abs(plateau.level - self._history[0].cost))
        return [
            cleared
            for cleared in self._cleared
            if cleared.exact == (not plateau.noise) and abs(cleared.level - plateau.level) <= near
        ]

    def _must_wait(self, plateau: Plateau) -> bool:
        """Rations references: by level, and by asking more of a plateau after each false one."""
        if any(self._count < cleared.until for cleared in self._times_cleared(plateau)):
            return True
        alike = [c for c in self._cleared if c.exact == (not plateau.noise)]
        waiting = sum(self._count < cleared.until for cleared in alike)
        return len(plateau.shots) < t.SHORTEST_STREAK * (1 + waiting)

    def _clear(self, plateau: Plateau, wait: int) -> None:
        if wait and not self._resumed and not self.confirmed:
            wait = min(wait << len(self._times_cleared(plateau)), t.LONGEST_WAIT)
            self._cleared.append(_Cleared(plateau.level, not plateau.noise, self._count + wait))
        self._drop_suspicion()

    def _settle(self, plateau: Plateau, earlier: Sample, cost: float) -> Finding | None:
        """Judge by the references so far. One that gives what it gave clears the suspicion."""
        self._results.append((earlier, cost))
        count = len(self._results)
        strays = sum(not plateau.holds(cost) for _, cost in self._results)
        pairs = [(old.cost, cost) for old, cost in self._results if cost < math.inf]
        old, new = np.array(pairs).reshape(-1, 2).T - plateau.level
        far = np.maximum(t.RESPONSE * abs(old), t.CLEAR * plateau.noise)
        returned = (np.sign(old) * new > far).any()
        # The new costs' slope against the old is near 1 if all is well, and 0 if they are stuck.
        # Among the poor and good shots it is taken about their mean, which drift does not affect.
        if not plateau.fell_to_zero and len(old) > 3:
            old, new = old[2:] - old[2:].mean(), new[2:]
        weight, error = old @ old, plateau.noise * math.sqrt(old @ old)
        enough = weight >= t.EVIDENCE * plateau.blur**2 or count >= 2 * t.MOST_REFERENCES
        responds = old @ new > t.RESPONSE * weight + (0 if enough else error)
        if returned or strays > 1 + count // 6 or (responds and weight > t.BAND * error):
            # Noise can cause the last two, so they buy only a short wait.
            self._clear(plateau, t.SHORTEST_WAIT if returned else t.STRIDE)
            return None
        fewest = t.NOISY_REFERENCES if plateau.noise else t.EXACT_REFERENCES
        if self._resumed:
            done = count - 2 * strays >= t.EXACT_REFERENCES + bool(plateau.noise)
            return self._confirm(plateau, "and still is") if done else None
        if not enough or count - strays < fewest:
            return None
        first = self._results[0][0]
        return self._confirm(
            plateau, f"even at the setting of shot {first.number}, which gave {first.cost:.6g}"
        )

    def _judge_offline(self) -> Finding | None:
        streak = find_streak(self._history)
        costs = [shot.cost for shot in streak.before]
        # Floors and ceilings lie at the ends of the range, and a coarse reading repeats itself.
        if len(costs) < t.SHORTEST_PLATEAU or not min(costs) < streak.level < max(costs):
            return None
        offsets = np.array([shot.point for shot in streak.shots]) - streak.shots[0].point
        moves = np.count_nonzero(np.linalg.norm(offsets, axis=1) > t.WIDE / 3)
        coarse = len(set(costs)) < len(costs) / 2 or np.mean(np.diff(costs) == 0) > 0.1
        if coarse or moves < t.SHORTEST_PLATEAU // 2 or not streak.is_significant():
            return None
        return self._confirm(streak, "though the settings differ and it used to vary")

    def _confirm(self, plateau: Plateau, contrast: str) -> Finding:
        self.plateau, self.confirmed = plateau, True
        self._drop_shots(plateau.since)
        return _finding(plateau, contrast, self._objective)


def _finding(plateau: Plateau, contrast: str, of: Objective) -> Finding:
    since, level, noise = plateau.since, plateau.level, plateau.noise
    cost = of.amount(level, error=noise) if noise else f"exactly {of.amount(level, 10)}"
    return Finding(
        "stuck", f"The {of.name} has been stuck at {cost} since shot {since}, {contrast}.", since
    )
