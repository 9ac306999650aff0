"""Passes the controller's jobs to the apparatus process, and heartbeats to its guard."""

import math
import os
from pathlib import Path

from shotloop.daemon.core import ipc
from shotloop.daemon.run.apparatus_controller import ApparatusController
from shotloop.daemon.service.supervisor import Child

HEARTBEAT_EVERY = 0.2
# Code that never lets go of Python's interpreter lock stops the guard's threads too.
MOST_UNANSWERED = 15
# Seconds for a process that is being replaced to close its devices. The safe values may be waiting.
REPLACEMENT_GRACE = 1.0


class ApparatusProxy:
    """The daemon's side of the apparatus process."""

    def __init__(self, child: Child, controller: ApparatusController) -> None:
        self.child, self.controller, self.outbox = child, controller, controller.outbox
        self._closing: int | None = None
        """The process that was last asked to close its devices, and so is of no further use."""
        self._closed_at = -math.inf
        self._next_beat = 0.0
        self._unanswered: int | None = None
        """None until this process has answered once."""

    def handle(self, message: ipc.FromApparatus) -> None:
        if isinstance(message, ipc.Heartbeat):
            self._unanswered = 0
            self.child.note_work(self.outbox.clock.now)
        elif isinstance(message, ipc.CloseDevices):
            self._closed_at = -math.inf
        else:
            self.controller.handle(message)

    def inspect(self) -> None:
        controller, now = self.controller, self.outbox.clock.now
        if why := self.child.inspect(now):
            self._unanswered, self.outbox.restart_apparatus = None, False
            controller.process_lost(f"the apparatus process {why}")
        if now < self._next_beat or self.child.process is None:
            return
        self._next_beat = now + HEARTBEAT_EVERY
        self.child.send(ipc.Heartbeat())
        self.child.tell_spare(ipc.Heartbeat(self.child.process.popen.pid))
        # Importing a large library holds that lock, and a loaded function is not imported again.
        job = controller.jobs.job
        matters = controller.experiment.halting_interlocks and controller.hardware.energised
        if self._unanswered is not None and matters and not (job and job.stage == "load"):
            self._unanswered += 1
            if self._unanswered > MOST_UNANSWERED:
                why = (
                    f"no interlock could be read for {MOST_UNANSWERED * HEARTBEAT_EVERY:g} s, "
                    "as one call held Python's interpreter lock; run such work in another process"
                )
                controller.replace_process(why, ipc.Failure.HALT)
                # It could not hear a request to close its devices.
                self._closing, self._closed_at = self.child.pid, -math.inf

    def closes_within(self, seconds: float) -> bool:
        """Ask the process, once, to close its devices. False while it should be left to live."""
        clock, pid = self.outbox.clock, self.child.pid
        if pid is None or not self.controller.experiment.has_foreign_code:
            return True
        if pid != self._closing:
            self._closing, self._closed_at = pid, clock.now + seconds
            self.child.send(ipc.CloseDevices(patience=seconds / 4))
        return clock.reached(self._closed_at)

    def instruct(self, log: Path | None) -> None:
        """Call after each commit."""
        outbox = self.outbox
        if outbox.restart_apparatus and self.closes_within(REPLACEMENT_GRACE):
            self.child.replace()
            outbox.restart_apparatus, self._unanswered, self._next_beat = False, None, 0.0
        if self._closing and self._closing == self.child.pid:
            return
        messages, outbox.to_apparatus = outbox.to_apparatus, []
        for message in messages:
            if isinstance(message, ipc.Fire) and log:
                message.log = os.fsencode(log.absolute())
        if not all(map(self.child.send, messages)):
            self.controller.process_lost("no apparatus process could be started")
