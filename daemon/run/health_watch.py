"""Shows a run's shots to the health monitor, and acts on what it finds."""

import math
from collections import deque
from typing import TYPE_CHECKING

from shotloop.daemon.core.enums import PAUSE_SOURCES, PauseCause, ShotStatus, Source
from shotloop.daemon.core.records import Shot, Values
from shotloop.daemon.run.health import Finding, HealthMonitor
from shotloop.daemon.run.health.context import precedent

if TYPE_CHECKING:
    from shotloop.daemon.run.run import Run

BAD_BEFORE_ALERT = 20
# After a restart or steering, the monitor learns what is normal from this many of the latest shots.
WATCHED_AGAIN = 300
# A hold that has lost its peak gets this many shots to find it, before that counts as a collapse.
SEARCH_ALLOWED = 300
# Its search is over after so many of its shots that are no part of one.
SEARCH_OVER_AFTER = 20


class HealthWatch:
    """Discards the shots of a sick experiment, and pauses and resumes its run."""

    def __init__(self, run: "Run") -> None:
        self._run, self._monitor = run, HealthMonitor(run.state.goal.objectives[0])
        self._recent: deque[Shot] = deque(maxlen=WATCHED_AGAIN)
        self._safe_at = math.inf
        self._was_stuck = False
        self._searched = self._since_search = 0
        self._stuck_at: float | None = None
        """The cost that stuck, until a shot gives another."""

    @property
    def suspects_stuck(self) -> bool:
        return bool((suspicion := self._monitor.suspicion) and suspicion.kind == "stuck")

    def reference(self) -> Values | None:
        """Where the monitor wants a shot. If steering has put that out of reach, it starts over."""
        state = self._run.state
        if self._monitor.wanted is not None and not self._may_fire(self._monitor.wanted):
            self.start_over()
        wanted: Values | None = self._monitor.wanted
        if wanted is None or not (state.goal.context and self._monitor.baseline):
            return wanted
        if like := precedent(self._good_shots(), state.context):
            return like.values if self._monitor.wants_baseline else wanted
        return wanted if self._run.cause is PauseCause.COLLAPSE else None

    def remember(self, shot: Shot) -> None:
        light = Shot(shot.number, shot.values, shot.cost, status=shot.status, source=shot.source)
        light.readings = self._run.state.goal.context_in(shot.readings)
        self._recent.append(light)

    def _may_fire(self, values: Values) -> bool:
        return self._run.state.allows(values) and not self._run.state.crossings.at(values)

    def _good_shots(self) -> list[Shot]:
        state, level = self._run.state, self._good_cost()
        good = (shot for shot in self._recent if shot.cost <= level and state.trains(shot))
        return [shot for shot in good if not state.crossings.at(shot.values)]

    def _good_cost(self) -> float:
        baseline = self._monitor.baseline
        return baseline.expected + baseline.collapse / 2 if baseline else math.inf

    def _may_be_the_contexts_doing(self, shot: Shot) -> bool:
        goal = self._run.state.goal
        if not (goal.context and self._monitor.baseline) or shot.cost <= self._good_cost():
            return False
        return precedent(self._good_shots(), goal.context_in(shot.readings)) is None

    def start_over(self) -> None:
        """Learn what is normal from the recent shots that still count and could be fired again."""
        state = self._run.state
        self._monitor = HealthMonitor(state.goal.objectives[0])
        for shot in self._recent:
            if state.trains(shot) and self._may_fire(shot.values):
                self._examine(shot)

    def acknowledge(self) -> None:
        """A person has resumed the run."""
        self._monitor.acknowledge()

    def update(self, shot: Shot) -> None:
        run, statuses = self._run, self._run.state.stats.statuses
        if run.state.settings.holds and self._leaves_to_search(shot):
            return
        self.remember(shot)
        all_bad = shot.status is ShotStatus.BAD and not statuses[ShotStatus.OK]
        if all_bad and statuses[ShotStatus.BAD] == BAD_BEFORE_ALERT:
            message = f"{BAD_BEFORE_ALERT} shots have been bad and none good; the search goes on"
            run.emit_event("no_signal", message, alert=True)
        if run.state.goal.context and self._monitor.baseline and not run.cause:
            # The context has left the good shots behind for so long that this is the new normal.
            level = self._good_cost()
            if not any(earlier.cost <= level for earlier in reversed(self._recent)):
                self.start_over()
                return
        if shot.cost == self._stuck_at:
            run.discard(shot.number, shot.number)
        else:
            self._stuck_at = None
        if (finding := self._examine(shot)) and not run.state.ending:
            self._stuck_at = shot.cost if finding.kind == "stuck" else None
            self._respond(finding)

    def _leaves_to_search(self, shot: Shot) -> bool:
        """Whether the shot is of a hold's search, in which a lost signal is no news."""
        if shot.source in PAUSE_SOURCES or not (self._searched or shot.source == "search"):
            return False
        self._searched += 1
        self._since_search += shot.source != Source.FALLBACK
        self._since_search *= shot.source != "search"
        if self._searched > SEARCH_ALLOWED:
            # It searches only now and then from here on.
            self._searched *= self._since_search < SEARCH_ALLOWED
            return False
        if self._since_search >= SEARCH_OVER_AFTER:
            # The peak is found, and what was normal belongs to its old place.
            self._searched = 0
            self._recent.clear()
            self.start_over()
        return True

    def advance(self) -> None:
        run = self._run
        if run.cause is PauseCause.COLLAPSE and run.clock.reached(self._safe_at):
            seconds = run.experiment.health.safe_after
            run.pause(PauseCause.LOST, f"the signal has been gone for {seconds:g} s")

    def conclude(self) -> None:
        """The run is ending. After a stuck reading, shots under suspicion cannot be its result."""
        if self._was_stuck and self.suspects_stuck and (suspicion := self._monitor.suspicion):
            self._discard_since(suspicion.since)

    def _examine(self, shot: Shot) -> Finding | None:
        run = self._run
        is_retry = shot.source == Source.RECOVERY and run.cause is PauseCause.COLLAPSE
        if not run.experiment.health.watch or (shot.source in PAUSE_SOURCES and not is_retry):
            return None
        if not is_retry and self._may_be_the_contexts_doing(shot):
            return None
        monitor, values, has_context = self._monitor, shot.values, bool(run.state.goal.context)
        reference = shot.source in (Source.REFERENCE, Source.RECOVERY)
        if reference and has_context and monitor.wants_baseline:
            values = monitor.wanted or values  # the shot stood in for it
        point = run.state.whole_space.encode(values)
        finding = monitor.update(shot.number, point, values, shot.cost, reference=reference)
        return None if finding and finding.kind == "drift" and has_context else finding

    def _respond(self, finding: Finding) -> None:
        run, pauses = self._run, finding.kind in (PauseCause.STUCK, PauseCause.COLLAPSE)
        run.emit_event(finding.kind, finding.message, alert=not pauses, since=finding.since)
        if pauses:
            self._was_stuck |= finding.kind == "stuck"
            self._safe_at = run.clock.now + run.experiment.health.safe_after
            self._discard_since(finding.since)
            run.pause(PauseCause(finding.kind), finding.message)
        elif finding.kind == "recovered" and run.cause is PauseCause.COLLAPSE:
            run.resume("the signal is back")

    def _discard_since(self, first: int) -> None:
        self._run.discard(first, self._run.persistent.next_shot - 1, misled=True)
