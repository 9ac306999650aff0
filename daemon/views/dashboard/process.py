"""The dashboard's process: a thread follows the bus, another the analysis, and one serves."""

import secrets
import socket
import sys
from collections.abc import Callable
from pathlib import Path

from shotloop.daemon.core import platform

USUAL_PORT = 8710
NICENESS = 5


def serve_dashboard(
    bus: str, key: Path | None, port: int | None, announce: Callable[[str], object]
) -> None:
    """Serve until interrupted. With no port, take the usual one, or any if that is busy."""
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

        cache = PageCache()
        feed = Feed(bus, key, cache)
        feed.start()
        AnalysisWorker(feed, cache).start()
        app = make_app(cache, bus, key, token)
        settings = uvicorn.Config(app, log_level="warning", lifespan="off", proxy_headers=False)
        uvicorn.Server(settings).run([listener])


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0)
        raise OSError(f"cannot listen on port {port}: {error}; choose another --port") from None


if __name__ == "__main__":
    platform.die_when_closed(sys.stdin.fileno())
    serve_dashboard(sys.argv[1], None, 0, lambda address: print(address, flush=True))
