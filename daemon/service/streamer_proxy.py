"""Keeps the streamer following the journal, and pauses the run if it cannot."""

from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import PauseCause
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.service.storage import DataFolder
from shotloop.daemon.service.supervisor import Child


class StreamerProxy:
    """The daemon's side of the streamer."""

    def __init__(self, child: Child, manager: RunManager, storage: DataFolder) -> None:
        self.child, self.manager, self.storage = child, manager, storage
        self.outbox = manager.outbox
        self.error = ""

    def handle(self, message: ipc.FromStreamer) -> None:
        if isinstance(message, ipc.Crashed):
            self.error = f"cannot write the log: {message.message}"
            return
        self.error = ""
        self.child.note_work(self.outbox.clock.now)
        if isinstance(message, ipc.Sealed):
            self.child.trust()
        self.storage.handle(message)

    def restart(self) -> None:
        self.child.replace()
        self.storage.streamer_lost()

    def inspect(self) -> None:
        was_failing = self.child.failing
        if not (why := self.child.inspect(self.outbox.clock.now)):
            return
        self.storage.streamer_lost()
        run, failing = self.manager.active, self.child.failing
        if failing and not self.error:
            self.error = f"the streamer {why}, again and again"
        message = self.error or f"the streamer {why}; restarting it"
        self.outbox.announce("streamer", message, alert=failing and not was_failing and not run)
        if failing and run:
            run.pause(PauseCause.STORAGE, self.error)

    def instruct(self) -> None:
        """Call after each commit. Raises OSError if a finished journal cannot be deleted."""
        manager, storage, run = self.manager, self.storage, self.manager.run
        storage.delete_retired()
        if run is None or self.outbox.records:
            return
        ended = run.state.result is not None
        if self.child.process and (order := storage.next_order(seal=ended or manager.at_rest)):
            self.child.send(order)
        # The journal stays for as long as a late tell may need it.
        if ended and storage.sealed and (manager.stopping or not run.state.overdue):
            storage.retire()
