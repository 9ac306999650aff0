"""The dashboard's process: a thread follows the bus, another the analysis, and one serves."""

import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from shotloop.daemon.core import platform

USUAL_PORT = 8710
NICENESS = 5
# How long a dashboard that is to close waits for these, in seconds.
LAST_WORD, LAST_ANALYSIS = 5.0, 20.0


def serve_dashboard(
    bus: str,
    key: Path | None,
    port: int | None,
    announce: Callable[[str], object],
    wait_for_end: Callable[[], object] = lambda: threading.Event().wait(),
) -> None:
    """Serve until interrupted, or until `wait_for_end` returns and the page has the result.

    With no port, take the usual one, or any if that is busy.
    """
    platform.lower_priority(NICENESS)
    token = secrets.token_urlsafe(16)
    with _listen(port) as listener:
        # After the #, the token reaches the page's script but no request line or referrer.
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/#token={token}")
        import uvicorn

        from shotloop.daemon.views.dashboard.analysis_worker import AnalysisWorker
        from shotloop.daemon.views.dashboard.feed import Feed
        from shotloop.daemon.views.dashboard.page_cache import PageCache
        from shotloop.daemon.views.dashboard.server import make_app

        feed = Feed(bus, key, cache := PageCache())
        worker = AnalysisWorker(feed, cache)
        app = make_app(feed, token)
        settings = uvicorn.Config(app, log_level="warning", lifespan="off", proxy_headers=False)
        server = uvicorn.Server(settings)

        def close() -> None:
            wait_for_end()
            if cache.watched and feed.exited.wait(LAST_WORD):
                _wait_until(lambda: not worker.has_work, LAST_ANALYSIS)
                cache.post(closed=True)
                _wait_until(lambda: cache.is_delivered, LAST_WORD)
            server.should_exit = True

        for thread in (feed, worker, threading.Thread(target=close, daemon=True)):
            thread.start()
        server.run([listener])


def _wait_until(condition: Callable[[], bool], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise OSError(f"cannot listen on port {port}: {error}; choose another --port") from None


if __name__ == "__main__":
    # The parent ends it by closing the pipe, which a parent that dies does too.
    serve_dashboard(sys.argv[1], None, 0, lambda link: print(link, flush=True), sys.stdin.read)
