"""Shows a run's shots to the health monitor, and acts on what it finds."""

import math
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING

from shotloop.daemon.core.enums import PAUSE_SOURCES, PauseCause, ShotStatus, Source
from shotloop.daemon.core.records import Shot, Values
from shotloop.daemon.run.health import Finding, HealthMonitor

if TYPE_CHECKING:
    from shotloop.daemon.run.run import Run

BAD_BEFORE_ALERT = 20
# After a restart or steering, the monitor learns what is normal from this many of the latest shots.
WATCHED_AGAIN = 300


class HealthWatch:
    """Discards the shots of a sick experiment, and pauses and resumes its run."""

    def __init__(self, run: "Run") -> None:
        self._run, self._monitor = run, HealthMonitor()
        self._recent: deque[Shot] = deque(maxlen=WATCHED_AGAIN)
        self._safe_at = math.inf
        self._was_stuck = False
        self._stuck_at: float | None = None
        """The cost that stuck, until a shot gives another."""

    @property
    def suspects_stuck(self) -> bool:
        return bool((suspicion := self._monitor.suspicion) and suspicion.kind == "stuck")

    def reference(self) -> Values | None:
        """Where the monitor wants a shot. If steering has put that out of reach, it starts over."""
        if self._monitor.wanted is not None and not self._run.state.allows(self._monitor.wanted):
            self.start_over()
        wanted: Values | None = self._monitor.wanted
        return wanted

    def remember(self, shot: Shot) -> None:
        self._recent.append(replace(shot, readings={}) if shot.readings else shot)

    def start_over(self) -> None:
        """Learn what is normal from the recent shots that still count and could be fired again."""
        self._monitor, state = HealthMonitor(), self._run.state
        for shot in self._recent:
            if state.trains(shot) and state.allows(shot.values):
                self._examine(shot)

    def acknowledge(self) -> None:
        """A person has resumed the run."""
        self._monitor.acknowledge()

    def update(self, shot: Shot) -> None:
        run, statuses = self._run, self._run.state.stats.statuses
        self.remember(shot)
        all_bad = shot.status is ShotStatus.BAD and not statuses[ShotStatus.OK]
        if all_bad and statuses[ShotStatus.BAD] == BAD_BEFORE_ALERT:
            message = f"{BAD_BEFORE_ALERT} shots have been bad and none good; the search goes on"
            run.emit_event("no_signal", message, alert=True)
        if shot.cost == self._stuck_at:
            run.discard(shot.number, shot.number)
        else:
            self._stuck_at = None
        if (finding := self._examine(shot)) and not run.state.ending:
            self._stuck_at = shot.cost if finding.kind == "stuck" else None
            self._respond(finding)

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
        point = run.state.whole_space.encode(shot.values)
        reference = shot.source in (Source.REFERENCE, Source.RECOVERY)
        return self._monitor.update(shot.number, point, shot.values, shot.cost, reference=reference)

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
