"""Passes the controller's jobs to the apparatus process, and heartbeats to its guard."""

import os
from pathlib import Path

from shotloop.daemon.core import ipc
from shotloop.daemon.run.apparatus_controller import ApparatusController
from shotloop.daemon.service.device_closer import REPLACEMENT_GRACE, DeviceCloser
from shotloop.daemon.service.supervisor import Child

HEARTBEAT_EVERY = 0.2
# Code that never lets go of Python's interpreter lock stops the guard's threads too.
MOST_UNANSWERED = 15


class ApparatusProxy:
    """The daemon's side of the apparatus process."""

    def __init__(self, child: Child, controller: ApparatusController) -> None:
        self.child, self.controller, self.outbox = child, controller, controller.outbox
        needed = controller.experiment.has_foreign_code
        self.closer = DeviceCloser(child, self.outbox.clock, needed=needed)
        self._next_beat = 0.0
        self._unanswered: int | None = None
        """None until this process has answered once."""

    def handle(self, message: ipc.FromApparatus) -> None:
        if isinstance(message, ipc.Heartbeat):
            self._unanswered = 0
            self.child.note_work(self.outbox.clock.now)
        elif isinstance(message, ipc.CloseDevices):
            self.closer.stop_waiting()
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
        matters = controller.experiment.halting_interlocks and controller.whereabouts.energised
        if self._unanswered is not None and matters and not (job and job.stage == "load"):
            self._unanswered += 1
            if self._unanswered > MOST_UNANSWERED:
                why = (
                    f"no interlock could be read for {MOST_UNANSWERED * HEARTBEAT_EVERY:g} s, "
                    "as one call held Python's interpreter lock; run such work in another process"
                )
                controller.replace_process(why, ipc.Failure.HALT)
                self.closer.stop_waiting()  # it could not hear the request

    def instruct(self, log: Path | None) -> None:
        """Call after each commit."""
        outbox = self.outbox
        if outbox.restart_apparatus and self.closer.closes_within(REPLACEMENT_GRACE):
            self.child.replace()
            outbox.restart_apparatus, self._unanswered, self._next_beat = False, None, 0.0
        if self.closer.has_asked:
            return
        messages, outbox.to_apparatus = outbox.to_apparatus, []
        for message in messages:
            if isinstance(message, ipc.Fire) and log:
                message.log = os.fsencode(log.absolute())
        if not all(map(self.child.send, messages)):
            self.controller.process_lost("no apparatus process could be started")
