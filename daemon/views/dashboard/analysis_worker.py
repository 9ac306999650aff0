"""Analyses logs in a process of its own, so that no fit can hold up a new shot.

A request and its reply are each one line of JSON.
"""

import contextlib
import json
import subprocess
import sys
import threading
import time
from typing import Any

from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.views.common.markup import card, join, tag
from shotloop.daemon.views.common.theme import as_json
from shotloop.daemon.views.dashboard.feed import Feed, Followed
from shotloop.daemon.views.dashboard.launch import child
from shotloop.daemon.views.dashboard.page_cache import PageCache

LOWEST_PRIORITY = 19
LOOK_EVERY = 0.2
SHORTEST_REST = 2.0
REST_FACTOR = 3  # times the processor time that the last analysis took
AFTER_A_CRASH = 10.0


class AnalysisWorker(threading.Thread):
    """Keeps the page's analysis current. It works only while a page is open."""

    def __init__(self, feed: Feed, cache: PageCache) -> None:
        super().__init__(daemon=True)
        self.feed, self.cache = feed, cache
        self._done: object = None

    @property
    def has_work(self) -> bool:
        run = self.feed.followed
        return self.cache.watched and run.readable and self._news(run) != self._done

    def run(self) -> None:
        while True:
            self._wait_for_work()
            with contextlib.suppress(OSError), child("analysis_worker") as process:
                while True:
                    self._analyse(process, self._wait_for_work())
            self._deliver(self.feed.followed, _failure("Its process ended, and will be restarted."))
            time.sleep(AFTER_A_CRASH)

    def _news(self, run: Followed) -> object:
        latest = self.feed.events[-1:]
        return run.log, latest, [run.status.get(key) for key in ("shots", "state", "best")]

    def _wait_for_work(self) -> Followed:
        while not self.has_work:
            time.sleep(LOOK_EVERY)
        return self.feed.followed

    def _analyse(self, process: subprocess.Popen[str], run: Followed) -> None:
        news, status = self._news(run), run.status
        discarded = max((e.time for e in self.feed.events if e.kind == "discarded"), default=0)
        reply = _ask(process, "parts", run.log, self.feed.daemons_word(run))
        self._deliver(run, reply)
        # The log lags the bus a little, and then the work must be done again.
        current = reply["shots"] >= status["shots"] and reply["as_of"] >= discarded
        self._done = news if current else None
        rested = time.monotonic() + max(SHORTEST_REST, REST_FACTOR * reply["seconds"])
        while time.monotonic() < rested and run is self.feed.followed:
            # A run that has ended has the processor to spare, and a reader waiting.
            if status["state"] != "idle" and run.status["state"] == "idle":
                return
            time.sleep(LOOK_EVERY)

    def _deliver(self, run: Followed, reply: dict[str, Any]) -> None:
        with self.feed.posting:
            if run is self.feed.followed:
                run.left_out = reply["left_out"]
                self.cache.post(**reply["parts"])


def whole_report(log: str, word: dict[str, Any]) -> str:
    """The HTML file. Raises InputError for a log that cannot be read."""
    with child("analysis_worker") as process:
        reply = _ask(process, "html", log, word)
    if "error" in reply:
        raise InputError(reply["error"])
    return str(reply["html"])


def _ask(process: subprocess.Popen[str], *request: Any) -> dict[str, Any]:
    assert process.stdin is not None and process.stdout is not None
    print(as_json(request), file=process.stdin)
    if not (line := process.stdout.readline()):
        raise OSError("the analysis ended without an answer")
    return dict(json.loads(line))


def _failure(why: str) -> dict[str, Any]:
    parts = {"explanation": {"html": card("The analysis failed", why)}}
    nothing = {"left_out": None, "shots": -1, "as_of": 0, "seconds": 0}
    return {"error": why, "parts": parts} | nothing


def _answer(wanted: str, path: str, word: dict[str, Any]) -> dict[str, Any]:
    from shotloop.daemon.views.analysis.warnings import UNSAFE
    from shotloop.daemon.views.report import sections
    from shotloop.daemon.views.report.document import Report

    began = time.process_time()
    try:
        report = Report(path, **word)
    except InputError as error:
        return _failure(str(error))
    if wanted == "html":
        return {"html": report.html()}
    run, html = report.analysis, report.parts()
    # The log's word on safety is old, and the headline has the daemon's present one.
    html["warnings"] = sections.warnings(w for w in report.warnings if w.title != UNSAFE)
    if len(run.shots) and not run.result:
        as_of = tag("p.note", f"From here on, the page is as of shot {run.shots.number[-1]}.")
        html["summary"] = join(as_of, html["summary"])
    parts: dict[str, Any] = {name: {"html": part} for name, part in html.items()}
    parts["explanation"]["figures"] = {k: v for k, v in report.figure_data.items() if k != "cost"}
    return {
        "parts": parts,
        "left_out": run.left_out,
        "shots": len(run.shots),
        "as_of": max([run.header.created, *(event.time for event in run.events)]),
        "seconds": time.process_time() - began,
    }


if __name__ == "__main__":
    platform.lower_priority(LOWEST_PRIORITY)
    # When the dashboard goes, so does this, without a word.
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError), open(1, "wb") as replies:
        for request in sys.stdin.buffer:
            replies.write(as_json(_answer(*json.loads(request))).encode() + b"\n")
            replies.flush()
