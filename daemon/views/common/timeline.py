"""A run's events as a list, the latest first."""

from collections.abc import Sequence
from datetime import datetime

from shotloop.daemon.core.records import Event
from shotloop.daemon.views.common.markup import Html, tag

MOST_EVENTS = 200
LONGEST_MESSAGE = 600
_TROUBLE = {
    *("attempt", "collapse", "discarded", "drift", "failed", "paused", "queue", "refused"),
    *("no_signal", "streamer", "stuck", "trainer", "unsafe", "waiting"),
}


def timeline(events: Sequence[Event]) -> Html:
    if not events:
        return tag("p.note", "Nothing has happened yet.")
    return tag("ol.events", *map(_entry, reversed(events[-MOST_EVENTS:])))


def _entry(event: Event) -> Html:
    when = datetime.fromtimestamp(event.time)
    return tag(
        "li.trouble" if event.kind in _TROUBLE else "li",
        tag("time", f"{when:%H:%M:%S}", title=f"{when:%Y-%m-%d}"),
        tag("span", tag("strong", event.kind), " ", event.message[:LONGEST_MESSAGE]),
    )
