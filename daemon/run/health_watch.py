"""Shows a run's shots to the health monitor, and acts on what it finds."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

from shotloop.daemon.core.enums import PauseCause, ShotStatus, Source
from shotloop.daemon.core.records import Shot, Values
from shotloop.daemon.run.health import Finding, HealthMonitor

if TYPE_CHECKING:
    from shotloop.daemon.run.run import Run

BAD_BEFORE_ALERT = 20


class HealthWatch:
    """Discards the shots of a sick experiment, and pauses and resumes its run."""

    def __init__(self, run: "Run") -> None:
        self._run, self._monitor = run, HealthMonitor()
        self._safe_at, self._was_stuck = math.inf, False

    def reference(self) -> Values | None:
        """Where the monitor wants a shot. If steering has put that out of reach, it starts over."""
        if self._monitor.wanted is not None and not self._run.state.allows(self._monitor.wanted):
            self.start_over()
        wanted: Values | None = self._monitor.wanted
        return wanted

    def start_over(self) -> None:
        self._monitor = HealthMonitor()

    def acknowledge(self) -> None:
        """A person has resumed the run."""
        self._monitor.acknowledge()

    def relearn(self, shots: Iterable[Shot]) -> None:
        state = self._run.state
        for shot in shots:
            if state.trains(shot) and state.allows(shot.values):
                self._examine(shot)

    def update(self, shot: Shot) -> None:
        run, statuses = self._run, self._run.state.stats.statuses
        all_bad = shot.status is ShotStatus.BAD and not statuses[ShotStatus.OK]
        if all_bad and statuses[ShotStatus.BAD] == BAD_BEFORE_ALERT:
            message = f"{BAD_BEFORE_ALERT} shots have been bad and none good; the search goes on"
            run.emit_event("no_signal", message, alert=True)
        if (finding := self._examine(shot)) and not run.state.ending:
            self._respond(finding)

    def advance(self) -> None:
        run = self._run
        if run.cause is PauseCause.COLLAPSE and run.clock.reached(self._safe_at):
            seconds = run.experiment.health.safe_after
            run.pause(PauseCause.LOST, f"the signal has been gone for {seconds:g} s")

    def conclude(self) -> None:
        """The run is ending. Shots that are suspected of being stuck cannot be its result."""
        if (suspicion := self._monitor.suspicion) and suspicion.kind == "stuck" and self._was_stuck:
            self._discard_since(suspicion.since)

    def _examine(self, shot: Shot) -> Finding | None:
        run = self._run
        if not run.experiment.health.watch or shot.source == Source.KEEP_WARM:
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
