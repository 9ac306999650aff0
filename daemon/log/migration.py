"""Reads the first release's journal, version 1, as today's records."""

from collections.abc import Iterator

from msgspec import convert

from shotloop.daemon.core import records as r
from shotloop.daemon.core.codec import unpack
from shotloop.daemon.core.enums import EndCause, PauseCause
from shotloop.daemon.core.records import Event, Record
from shotloop.daemon.core.results import RunResult
from shotloop.daemon.log.journal import Journal

_KINDS: dict[str, type[Record]] = {
    "Header": r.Header,
    "Shot": r.Shot,
    "Attempt": r.Attempt,
    "Event": r.Event,
    "Readings": r.ReadingsKept,
    "Steering": r.RunSettings,
}


def records_of_version_1(journal: Journal) -> Iterator[Record]:
    for kind, body, traces in journal.db.execute("SELECT kind, body, traces FROM entries"):
        fields = unpack(body)
        if traces:
            fields["readings"] |= unpack(traces)
        if kind == "Setting":
            yield r.ShotIssued(fields["number"], convert(fields, r.ShotRequest), fields["started"])
        else:
            yield (record := convert(fields, _KINDS[kind]))
            if isinstance(record, Event) and (change := change_told_by(record)):
                yield change
            elif isinstance(record, r.RunSettings):
                # In version 1, any steering ended a confirmation.
                yield r.ConfirmationDropped()


def change_told_by(event: Event) -> Record | None:
    """The change of state that an event announces. Version 1 and the log hold only the events."""
    match event.kind:
        case "connected":
            return r.Connected()
        case "paused" | "pausing":
            return r.Paused(PauseCause(event.data["cause"]), event.message)
        case "resumed":
            return r.Resumed()
        case "stopping":
            return r.StopRequested()
        case "confirming":
            return convert(event.data | {"reason": event.message}, r.ConfirmationBegun)
        case "searching":
            return r.ConfirmationDropped()
        case "clock":
            return r.ClockJumped(event.data["seconds"])
        case "ending":
            return r.Ending(EndCause(event.data["cause"]), event.message)
        case "ended":
            return convert(event.data, RunResult)
    return None
