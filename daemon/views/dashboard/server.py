"""The dashboard's web server, and who may use it."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from shotloop.daemon.bus.client import BusError, Client
from shotloop.daemon.views.common.markup import asset
from shotloop.daemon.views.dashboard.page_cache import PageCache

# A request for news is held this long, so the page can tell a quiet server from a dead one.
PATIENCE = 1.5

_LOCAL_NAMES = ("127.0.0.1", "localhost", "[::1]")
_COMMANDS: dict[str, tuple[str, dict[str, Any]]] = {
    "pause": ("pause", {}),
    "resume": ("resume", {}),
    "stop": ("stop", {}),
    "confirm-and-stop": ("stop", {"confirm": True}),
    "abort": ("abort", {}),
}
_FILES = {
    "/": ("dashboard/dashboard.html", "text/html"),
    "/style.css": ("common/style.css", "text/css"),
    "/dashboard.js": ("dashboard/dashboard.js", "text/javascript"),
    "/figures.js": ("common/figures.js", "text/javascript"),
    "/plotly.min.js": ("plotly.min.js", "text/javascript"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data: blob:; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _LocalOnly:
    """Refuses other sites' pages, also where their name has been made to resolve to loopback."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers, app = Headers(scope=scope), self.app
        host = headers.get("host", "")
        name, _, port = host.rpartition(":")
        # Any port will do, since an ssh tunnel may arrive from another.
        if (name if port.isdecimal() else host).lower() not in _LOCAL_NAMES:
            app = PlainTextResponse("Open the dashboard at 127.0.0.1 or localhost.", 403)
        elif headers.get("origin", f"http://{host}") != f"http://{host}":
            app = PlainTextResponse("Only the dashboard's own page may ask this.", 403)
        await app(scope, receive, send)


def make_app(cache: PageCache, bus: str, key: Path | None, token: str) -> Starlette:
    def news(request: Request) -> Response:
        data = cache.news(request.query_params.get("after", ""), PATIENCE)
        return Response(data, media_type="application/json", headers=_HEADERS)

    def command(request: Request) -> Response:
        given = request.headers.get("authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {token}".encode()):
            refusal = "This page's token is wrong. Open the address that the dashboard printed."
            return PlainTextResponse(refusal, 403)
        if (known := _COMMANDS.get(request.path_params["name"])) is None:
            return PlainTextResponse(f"The commands are {', '.join(_COMMANDS)}.", 404)
        try:
            with Client(bus, key=key) as client:
                client.call(known[0], **known[1])
        except BusError as error:
            return PlainTextResponse(str(error), 503 if error.code == "no_answer" else 409)
        return Response(status_code=204)

    routes = [Route(path, _file(*served)) for path, served in _FILES.items()]
    routes += [Route("/news", news), Route("/command/{name}", command, methods=["POST"])]
    return Starlette(routes=routes, middleware=[Middleware(_LocalOnly)])


def _file(name: str, kind: str) -> Callable[[Request], Response]:
    content = asset(name).encode()
    return lambda _: Response(content, media_type=kind, headers=_HEADERS)
