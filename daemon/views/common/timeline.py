"""A run's events as a list, the latest first."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from shotloop.daemon.core.records import Event
from shotloop.daemon.views.common.amounts import when
from shotloop.daemon.views.common.markup import Html, prose, tag

MOST_ENTRIES = 200
LONGEST_MESSAGE = 600
# These may come by the thousand, so each spell of them makes one entry for each kind.
REPETITIVE = {"attempt", "failed", "waiting", "ready"}
_TROUBLE = {
    *("attempt", "collapse", "crossed", "damaged", "disconnected", "discarded", "drift", "failed"),
    *("interlock", "no_signal", "not_moved", "queue", "refused", "restored", "streamer"),
    *("stuck", "trainer", "unattended", "unmet", "unsafe", "waiting"),
}


def timeline(events: Iterable[Event]) -> Html:
    if not (spells := list(_spells(events))[-MOST_ENTRIES:]):
        return tag("p.note", "Nothing has happened yet.")
    return tag("ol.events", *map(_entry, reversed(spells)))


def _spells(events: Iterable[Event]) -> Iterator[list[Event]]:
    for repetitive, stretch in groupby(events, lambda event: event.kind in REPETITIVE):
        spells: dict[object, list[Event]] = {}
        for index, event in enumerate(stretch):
            spells.setdefault(event.kind if repetitive else index, []).append(event)
        yield from sorted(spells.values(), key=lambda spell: spell[-1].time)


def _entry(spell: list[Event]) -> Html:
    event = spell[-1]
    first, last = (when(each.time, "%H:%M:%S") for each in (spell[0], event))
    fault = event.kind == "paused" and event.data.get("cause") != "user"
    again = tag("span.note", f" {len(spell):,} times since {first}")
    return tag(
        "li.trouble" if fault or event.kind in _TROUBLE else "li",
        tag("time", last, title=when(event.time)),
        tag(
            "span",
            tag("strong", event.kind),
            " ",
            prose(event.message[:LONGEST_MESSAGE]),
            again if len(spell) > 1 else None,
        ),
    )
