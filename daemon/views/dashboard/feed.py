"""Follows the daemon as an ordinary bus client, and keeps the live parts of the page current."""

import contextlib
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from shotloop.daemon.bus.client import BusError, Client, Subscription
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import Event
from shotloop.daemon.log.columns import LogError
from shotloop.daemon.log.reader import open_log
from shotloop.daemon.views.common.cost_figure import cost_figure, cost_panel
from shotloop.daemon.views.common.markup import Html, card, tag
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.series import series_of
from shotloop.daemon.views.common.shots import Shots
from shotloop.daemon.views.common.timeline import MOST_ENTRIES, REPETITIVE, timeline
from shotloop.daemon.views.dashboard import panels
from shotloop.daemon.views.dashboard.headline import Headline, headline, no_daemon
from shotloop.daemon.views.dashboard.page_cache import PageCache
from shotloop.daemon.views.dashboard.stages import stages, stages_of

ASK_AT_MOST_EVERY = 0.1
ASK_AT_LEAST_EVERY = 0.4
SILENCE = 2.0  # seconds without an answer, after which the daemon counts as gone
# What a daemon did as it started reaches only its log, so that is read again after this long.
LOG_LAG = 2.0
# Rows fetched over the bus at a time. A long answer would keep the daemon from a shot.
PAGE = 100
MOST_REPETITIONS = 5000


@dataclass
class Followed:
    """One run. The analysis worker's thread reads it, and sets only `left_out`."""

    log: str | None = None
    readable: bool = False
    settled: bool = False
    """The log was read with a shot in it, so its header had the units that instruments give."""
    shots: Shots = field(default_factory=Shots)
    objective: Objective = field(default_factory=Objective)
    goal: RunGoal = field(default_factory=RunGoal)
    stages: list[str] = field(default_factory=list)
    parameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    status: dict[str, Any] = field(default_factory=dict)
    left_out: list[list[int]] | None = None
    """The spans of shots that the analysis does not use; None before there is one."""


class Feed(threading.Thread):
    """Turns the daemon's status and events into the parts of the page."""

    def __init__(self, bus: str, key: Path | None, cache: PageCache) -> None:
        super().__init__(daemon=True)
        self.client, self.cache = Client(bus, timeout=SILENCE, key=key), cache
        self._key, self.followed = key, Followed()
        self.events: list[Event] = []
        self.folder: Path | None = None
        """The data folder, once a log in it has been read."""
        self.exited = threading.Event()
        """Set while the page shows the last status of a daemon that exited in order."""
        self.posting = threading.Lock()
        """Held to post about a run, so that nothing of an old one can land on a new one."""
        self._drawn: object = None
        self._heard: float | None = None
        self._connected = False
        self._reread_at: float | None = None

    def run(self) -> None:
        try:
            self._follow()
        finally:
            # A page that went on saying "running" would be worse than none.
            lost = "The dashboard has failed; its terminal says why. The run is not affected."
            self.cache.post(control={"title": "No news", "tone": "alarm", "lost": lost})

    def new_client(self) -> Client:
        """For another thread."""
        return Client(self.client.address, key=self._key)

    def daemons_word(self, run: Followed) -> dict[str, Any]:
        """The best setting and the front, as arguments of a report. Any thread may ask."""
        word = {"best": run.status["best"]}
        if run.goal.trade_off:
            with contextlib.suppress(BusError), self.new_client() as client:
                word["front"] = client.call("front")
        return word

    def _follow(self) -> None:
        with self.client.subscribe() as subscription:
            while True:
                began = time.monotonic()
                self._listen(subscription)
                try:
                    self._ask(subscription)
                except BusError:
                    self._listen(subscription)
                    self._miss_daemon()
                time.sleep(max(0.0, began + ASK_AT_MOST_EVERY - time.monotonic()))
                subscription.socket.poll(int(1000 * ASK_AT_LEAST_EVERY))

    def _listen(self, subscription: Subscription) -> None:
        run, events, rows, last = self.followed, [], list[dict[str, Any]](), None
        while event := subscription.next(0):
            if event["event"] != "shot":
                data = {"cause": event.get("cause")}
                events.append(Event(event["time"], event["event"], event["message"], data))
                last = event["status"] if event["event"] == "exiting" else last
            elif event["row"] == len(run.shots) + len(rows):
                rows.append(event["shot"])
        self._note(events)
        if rows:
            run.shots = run.shots.extended(rows, run.goal.all_limits)
        if last:
            self._connected = False
            self._read_log(self._adopt(last))
            self._post(headline(last, exited=True))
            self.exited.set()

    def _ask(self, subscription: Subscription) -> None:
        status, self._heard = self.client.status(), time.time()
        if not self._connected:
            self._reread_at = time.monotonic() + LOG_LAG
        run, due = self._adopt(status), time.monotonic() > (self._reread_at or float("inf"))
        stale = status["shots"] and not run.settled
        if not run.readable or not self._connected or due or stale:
            self._read_log(run)
        self._connected, self._reread_at = True, None if due else self._reread_at
        self.exited.clear()
        self._listen(subscription)
        if self._connected:
            if len(run.shots) < status["shots"]:
                rows = self.client.shots(len(run.shots), PAGE)["shots"]
                run.shots = run.shots.extended(rows, run.goal.all_limits)
            self._post(headline(status))

    def _adopt(self, status: dict[str, Any]) -> Followed:
        if status["log"] != self.followed.log:
            with self.posting:
                self.followed = Followed(status["log"], status=status)
                self.cache.post(warnings={"html": ""}, explanation={"html": ""})
        self.followed.status = status
        return self.followed

    def _miss_daemon(self) -> None:
        status = self.followed.status
        if self._connected:
            self._connected = False
            self._read_log(self.followed)
            why = "the daemon stopped answering, with no word of an exit"
            self._note([Event(self._heard or time.time(), "disconnected", why)])
        if self.exited.is_set():
            self._post(headline(status, exited=True))
        else:
            self._post(no_daemon(self.client.address, status or None, self._heard))

    def _read_log(self, run: Followed) -> None:
        """A new log is slow to appear, and a remote one never does."""
        with contextlib.suppress(LogError, OSError), open_log(run.log or "") as log:
            goal = RunGoal.of(log.header)
            # Shots that came before the limits were known are fetched again.
            if len(log) > len(run.shots) or goal.limits != run.goal.limits:
                run.shots = Shots.of_log(log, series_of(log, goal.limits).values())
            run.goal, run.stages = goal, stages_of(log.header)
            run.objective, run.parameters = Objective.of(goal), log.header.parameters
            run.readable, run.settled, self.folder = True, len(log) > 0, log.path.parent
            self._note(log.events)

    def _note(self, events: list[Event]) -> None:
        """Retries have a quota of their own, so that they push no other event out."""
        if not events and self.events:
            return
        distinct = {(e.time, e.kind, e.message): e for e in self.events + events}.values()
        repeated = [event for event in distinct if event.kind in REPETITIVE][-MOST_REPETITIONS:]
        others = [event for event in distinct if event.kind not in REPETITIVE][-MOST_ENTRIES:]
        self.events = sorted(repeated + others, key=lambda event: event.time)
        self.cache.post(events={"html": timeline(self.events)})

    def _post(self, top: Headline) -> None:
        run, alive = self.followed, self._connected
        control: dict[str, Any] = {"title": top.title, "tone": top.tone}
        html = {"headline": top.html}
        parts: dict[str, Any] = {"control": control}
        if status := run.status:
            objective, best = run.objective.scaled_to(run.shots.cost), status["best"] or {}
            control |= {
                "name": status["name"],
                "commands": panels.commands(status) if alive else [],
                "readable": run.readable,
                "queue": status["queue"],
                "best": None if best.get("unmet") else best.get("values"),
            }
            html |= {
                "stages": stages(status, run.stages),
                "now": panels.tiles(status, run.shots, objective, run.goal, alive=alive),
                "instruments": panels.instruments(status, alive=alive),
                "knobs": panels.knobs(status, run.parameters, run.goal),
                "queue": panels.queue(status),
            }
            level = best.get("cost") if panels.best_title(status, run.goal) == "Best" else None
            drawn = run.log, len(run.shots), objective, level, run.left_out or ()
            if drawn != self._drawn:
                self._drawn, parts["cost"] = drawn, _cost(run.shots, *drawn[2:])
        with self.posting:
            if run.left_out is None:
                html["summary"] = _before_analysis(run)
            self.cache.post(**parts, **{name: {"html": part} for name, part in html.items()})


def _cost(shots: Shots, objective: Objective, best: float | None, left_out: Any) -> dict[str, Any]:
    if not len(shots):
        return {"html": tag("p.empty", "No shots yet")}
    figure = cost_figure(shots, objective, best, left_out)
    return {"html": cost_panel(shots, objective), "figures": {"cost": figure}}


def _before_analysis(run: Followed) -> Html:
    if not len(run.shots):
        return Html()
    unreadable = f"It needs the log, {run.log}, which cannot be read from here."
    return card("Analysis", "It is on its way." if run.readable else unreadable)
