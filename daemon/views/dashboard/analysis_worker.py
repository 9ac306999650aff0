"""Analyses the live log in a process of its own, so that no fit can hold up a new shot."""

import contextlib
import json
import sys
import threading
import time
from typing import Any

from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.views.common.markup import card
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
    """Works only while a page is open and the run has moved on."""

    def __init__(self, feed: Feed, cache: PageCache) -> None:
        super().__init__(daemon=True)
        self.feed, self.cache = feed, cache
        self._done: object = None

    def run(self) -> None:
        while True:
            self._wait_for_news()
            with contextlib.suppress(OSError), child("analysis_worker") as process:
                assert process.stdin is not None and process.stdout is not None
                while True:
                    run = self._wait_for_news()
                    news, status = self._news(run), run.status
                    print(as_json([run.log, status["best"]]), file=process.stdin)
                    if not (line := process.stdout.readline()):
                        break
                    reply = json.loads(line)
                    # The log lags the bus a little, and then the work must be done again.
                    self._done = news if reply["shots"] >= status["shots"] else None
                    self._deliver(run, reply)
            self._deliver(self.feed.followed, _failure("Its process ended, and will be restarted."))
            time.sleep(AFTER_A_CRASH)

    def _news(self, run: Followed) -> object:
        latest = self.feed.events[-1:]
        return run.log, latest, [run.status.get(key) for key in ("shots", "state", "best")]

    def _wait_for_news(self) -> Followed:
        while True:
            run = self.feed.followed
            if self.cache.watched and run.readable and self._news(run) != self._done:
                return run
            time.sleep(LOOK_EVERY)

    def _deliver(self, run: Followed, reply: dict[str, Any]) -> None:
        with self.feed.posting:
            if run is self.feed.followed:
                run.overlay = reply["overlay"]
                self.cache.post(**reply["parts"])
        rested = time.monotonic() + max(SHORTEST_REST, REST_FACTOR * reply["seconds"])
        # A run that has ended has the processor to spare, and a reader waiting.
        going = run.status.get("state") != "idle"
        while time.monotonic() < rested and run is self.feed.followed:
            if going and run.status["state"] == "idle":
                return
            time.sleep(LOOK_EVERY)


def _failure(why: str) -> dict[str, Any]:
    parts = {"explanation": {"html": card("The analysis failed", why)}}
    return {"parts": parts, "overlay": None, "shots": -1, "seconds": 0}


def _analyse(path: str, best: dict[str, Any] | None) -> dict[str, Any]:
    from shotloop.daemon.views.report.document import Report

    began = time.process_time()
    try:
        report = Report(path, best)
    except InputError as error:
        return _failure(str(error))
    run, figures = report.analysis, report.figure_data
    figures.pop("cost", None)
    parts: dict[str, Any] = {name: {"html": html} for name, html in report.parts().items()}
    parts["explanation"]["figures"] = figures
    overlay = {"estimate": run.running_estimate, "discarded": run.discarded}
    seconds = time.process_time() - began
    return {"parts": parts, "overlay": overlay, "shots": len(run.shots), "seconds": seconds}


if __name__ == "__main__":
    platform.lower_priority(LOWEST_PRIORITY)
    # When the dashboard goes, so does this, without a word.
    with contextlib.suppress(KeyboardInterrupt, BrokenPipeError), open(1, "wb") as replies:
        for request in sys.stdin.buffer:
            replies.write(as_json(_analyse(*json.loads(request))).encode() + b"\n")
            replies.flush()
