"""A hold's log that has rolled over. The streamer closes it while the shots go on."""

from msgspec import convert

from shotloop.daemon.core import ipc
from shotloop.daemon.core.records import Event, Header
from shotloop.daemon.core.results import RunResult
from shotloop.daemon.log.journal import Journal
from shotloop.daemon.log.summary import RunSummary
from shotloop.daemon.run.roll_over import ROLLED_OVER


class FullLog:
    """Its result is in the next journal, so a crash between the two loses nothing."""

    def __init__(self, journal: Journal, successor: Journal) -> None:
        self.journal, self.log = journal, journal.path.with_suffix(".h5")
        events = (each for _, batch in successor.batches(kinds=[Event]) for each in batch)
        self._event = next(e for e in events if isinstance(e, Event) and e.kind == ROLLED_OVER)
        self.sealed = False

    def order_to_seal(self) -> ipc.Stream:
        """Gives the log its last event, unless an earlier daemon did."""
        if not self.journal.is_in_place:
            from shotloop.daemon.log.recovery import rewrite

            self.journal = rewrite(self.journal.path, self.journal.records(), self.journal)
        result, last = self._event.data["result"], self.journal.latest(Event)
        if last is None or last.kind != "ended":
            self.journal.commit([Event(self._event.time, "ended", result["reason"], result)])
        return ipc.Stream(str(self.journal.path), str(self.log), seal=True)

    def save_result(self) -> None:
        header = self.journal.latest(Header)
        assert header is not None
        RunSummary.of(self.log, header, convert(self._event.data["result"], RunResult)).save()
