"""Passes the controller's jobs to the apparatus process, and heartbeats to its guard."""

from shotloop.daemon.core import ipc
from shotloop.daemon.run.apparatus_controller import ApparatusController
from shotloop.daemon.service.supervisor import Child

HEARTBEAT_EVERY = 0.2
# Code that never lets go of Python's interpreter lock stops the guard's threads too.
MOST_UNANSWERED = 15


class ApparatusProxy:
    """The daemon's side of the apparatus process."""

    def __init__(self, child: Child, controller: ApparatusController) -> None:
        self.child, self.controller, self.outbox = child, controller, controller.outbox
        self._next_beat = 0.0
        self._unanswered: int | None = None
        """None until this process has answered once."""

    def handle(self, message: ipc.FromApparatus) -> None:
        if isinstance(message, ipc.Heartbeat):
            self._unanswered = 0
            self.child.note_work(self.outbox.clock.now)
        else:
            self.controller.handle(message)

    def inspect(self) -> None:
        controller, now = self.controller, self.outbox.clock.now
        if why := self.child.inspect(now):
            self._unanswered = None
            controller.process_lost(f"the apparatus process {why}")
        if now < self._next_beat or self.child.process is None:
            return
        self._next_beat = now + HEARTBEAT_EVERY
        self.child.send(ipc.Heartbeat())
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

    def instruct(self) -> None:
        """Call after each commit."""
        outbox = self.outbox
        if outbox.restart_apparatus:
            self.child.replace()
            outbox.restart_apparatus, self._unanswered, self._next_beat = False, None, 0.0
        messages, outbox.to_apparatus = outbox.to_apparatus, []
        if not all(map(self.child.send, messages)):
            self.controller.process_lost("no apparatus process could be started")
