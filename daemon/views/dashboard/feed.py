"""Follows the daemon as an ordinary bus client, and keeps the live parts of the page current."""

import contextlib
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shotloop.daemon.bus.client import BusError, Client, Subscription
from shotloop.daemon.core.records import Event
from shotloop.daemon.log.reader import LogError, open_log
from shotloop.daemon.views.common.cost_figure import cost_figure, cost_note
from shotloop.daemon.views.common.markup import plot, tag
from shotloop.daemon.views.common.shots import Objective, Shots
from shotloop.daemon.views.common.timeline import MOST_EVENTS, timeline
from shotloop.daemon.views.dashboard import live
from shotloop.daemon.views.dashboard.page_cache import PageCache

ASK_AT_MOST_EVERY = 0.1
ASK_AT_LEAST_EVERY = 0.4
SILENCE = 2.0  # seconds without an answer, after which the daemon counts as gone
# Rows fetched over the bus at a time. A long answer would keep the daemon from a shot.
PAGE = 100


@dataclass
class Followed:
    """One run. The analyst's thread reads it, and sets only `overlay`."""

    log: str | None = None
    readable: bool = False
    shots: Shots = field(default_factory=Shots)
    objective: Objective = field(default_factory=Objective)
    status: dict[str, Any] = field(default_factory=dict)
    overlay: dict[str, Any] | None = None
    """What the analysis adds to the cost figure."""


class Feed(threading.Thread):
    def __init__(self, bus: str, key: Path | None, cache: PageCache) -> None:
        super().__init__(daemon=True)
        self.client, self.cache = Client(bus, timeout=SILENCE, key=key), cache
        self.followed = Followed()
        self.events: list[Event] = []
        self.posting = threading.Lock()
        """Held to post about a run, so that nothing of an old one can land on a new one."""
        self._drawn: object = None
        self._heard: float | None = None
        self._connected = False

    def run(self) -> None:
        try:
            self._follow()
        finally:
            # A page that went on saying "running" would be worse than none.
            banner = "The dashboard has failed; its terminal says why. The run is not affected."
            self.cache.post(control={"state": "disconnected", "banner": banner, "buttons": []})

    def _follow(self) -> None:
        with self.client.subscribe() as subscription:
            while True:
                began = time.monotonic()
                try:
                    self._update(subscription)
                except BusError:
                    self._miss_daemon()
                time.sleep(max(0.0, began + ASK_AT_MOST_EVERY - time.monotonic()))
                subscription.socket.poll(int(1000 * ASK_AT_LEAST_EVERY))

    def _update(self, subscription: Subscription) -> None:
        status, self._heard = self.client.status(), time.time()
        if status["log"] != self.followed.log:
            with self.posting:
                self.followed = Followed(status["log"])
                self.cache.post(warnings={"html": ""}, explanation={"html": ""})
        run = self.followed
        run.status = status
        if not run.readable or not self._connected:
            self._read_log(run)
        self._connected = True
        rows: list[dict[str, Any]] = []
        while event := subscription.next(0):
            if event["event"] != "shot":
                self._note([Event(event["time"], event["event"], event["message"])])
            elif event["row"] == len(run.shots) + len(rows):
                rows.append(event["shot"])
        if (known := len(run.shots) + len(rows)) < status["shots"]:
            rows += self.client.shots(known, PAGE)["shots"]
        if rows:
            run.shots = run.shots.extended(rows)
        with self.posting:
            self._post(run, live.control(status))

    def _miss_daemon(self) -> None:
        """`shotloop run` exits as its run ends, so the last word may be in the log alone."""
        run, self._connected = self.followed, False
        if not run.status:
            self.cache.post(control=live.disconnected(self.client.address, None, ended=False))
            return
        result = self._read_log(run) or run.status["result"]
        run.status = live.last_word(run.status, result, run.shots)
        troubles = live.control(run.status)["banner"]
        control = live.disconnected(self.client.address, self._heard, ended=bool(result))
        if troubles:
            control |= {"banner": f"{troubles} {control['banner']}", "ended": False}
        with self.posting:
            self._post(run, control)

    def _read_log(self, run: Followed) -> dict[str, Any] | None:
        """Gives the run's result. A new log is slow to appear, and a remote one never does."""
        with contextlib.suppress(LogError, OSError), open_log(run.log or "") as log:
            if len(log) > len(run.shots):
                run.shots = Shots.of_log(log)
            run.objective, run.readable = Objective.of_header(log.header), True
            self._note(log.events)
            return log.result
        return None

    def _note(self, events: list[Event]) -> None:
        distinct = {(e.time, e.kind, e.message): e for e in self.events + events[-MOST_EVENTS:]}
        self.events = sorted(distinct.values(), key=lambda event: event.time)[-MOST_EVENTS:]

    def _post(self, run: Followed, control: dict[str, Any]) -> None:
        parts: dict[str, Any] = {
            "control": control,
            "now": {"html": live.now(run.status, run.shots, run.objective)},
            "instruments": {"html": live.instruments(run.status)},
            "events": {"html": timeline(self.events)},
        }
        if (overlay := run.overlay) is None:
            parts["answer"] = {"html": live.plain_answer(run.status, run.readable)}
        if self._drawn != (drawn := (run.log, len(run.shots), run.objective, overlay)):
            self._drawn, parts["cost"] = drawn, _cost(run, overlay or {})
        self.cache.post(**parts)


def _cost(run: Followed, overlay: dict[str, Any]) -> dict[str, Any]:
    if not len(run.shots):
        return {"html": tag("p.empty", "No shots yet")}
    return {
        "html": tag("div", tag("p.note", cost_note(run.shots)), plot("cost", "large")),
        "figures": {"cost": cost_figure(run.shots, run.objective, **overlay)},
    }
