"""The dashboard's web server, and who may use it."""

import json
import secrets
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from shotloop.daemon.bus import messages
from shotloop.daemon.bus.client import BusError, Client
from shotloop.daemon.core.errors import InputError, Refused
from shotloop.daemon.views.common.markup import asset
from shotloop.daemon.views.common.theme import as_json
from shotloop.daemon.views.dashboard import data_folder
from shotloop.daemon.views.dashboard.analysis_worker import whole_report
from shotloop.daemon.views.dashboard.feed import Feed

# A request for news is held this long, so the page can tell a quiet server from a dead one.
PATIENCE = 1.5

_LOCAL_NAMES = ("127.0.0.1", "localhost", "[::1]")
_COMMANDS = (
    *("start", "pause", "resume", "stop", "abort", "go_to_best", "shoot", "extend"),
    *("freeze", "release", "set_bounds", "set_strategy", "discard", "queue"),
)
_FILES = {
    "/": ("dashboard/dashboard.html", "text/html"),
    "/style.css": ("common/style.css", "text/css"),
    "/dashboard.css": ("dashboard/dashboard.css", "text/css"),
    "/figures.js": ("common/figures.js", "text/javascript"),
    "/page.js": ("common/page.js", "text/javascript"),
    "/dashboard.js": ("dashboard/dashboard.js", "text/javascript"),
    "/steering.js": ("dashboard/steering.js", "text/javascript"),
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


class _Routes:
    """What the page may ask for. All but the news needs the token."""

    def __init__(self, feed: Feed, token: str) -> None:
        self._feed, self._token = feed, token
        self._reporting = threading.Lock()

    def news(self, request: Request) -> Response:
        data = self._feed.cache.news(request.query_params.get("after", ""), PATIENCE)
        headers = _HEADERS | {"X-Token": "good" if self._has_token(request) else "bad"}
        return Response(data, media_type="application/json", headers=headers)

    def guarded(
        self, answer: Callable[[Request, bytes], Response]
    ) -> Callable[[Request], Awaitable[Response]]:
        """Checks the token, and puts refusals into words."""

        async def route(request: Request) -> Response:
            if not self._has_token(request):
                refusal = "this page's token is wrong; open the address that the dashboard printed"
                return PlainTextResponse(refusal, 403, _HEADERS)
            body = b""
            async for chunk in request.stream():
                if len(body := body + chunk) > messages.MAX_COMMAND_BYTES:
                    rule = f"a request may have {messages.MAX_COMMAND_BYTES} bytes"
                    return PlainTextResponse(rule, 413, _HEADERS)
            try:
                response = await run_in_threadpool(answer, request, body)
            except (BusError, Refused, InputError, OSError) as error:
                silent = isinstance(error, BusError) and error.code == "no_answer"
                response = PlainTextResponse(str(error), 503 if silent else 409)
            response.headers.update(_HEADERS)
            return response

        return route

    def command(self, request: Request, body: bytes) -> Response:
        if (name := request.path_params["name"]) not in _COMMANDS:
            return PlainTextResponse(f"the commands are {', '.join(_COMMANDS)}", 404)
        arguments = messages.decode([body or b"{}"])
        with self._feed.new_client() as client:
            if "setting" in arguments:
                arguments["point"] = _point(client, arguments.pop("setting"))
            _, command = messages.parse(arguments | {"command": name})
            client.call(name, **command.model_dump(exclude_unset=True))
        return Response(status_code=204)

    def runs(self, request: Request, _: bytes) -> Response:
        return PlainTextResponse(data_folder.runs(self._folder))

    def report(self, request: Request, _: bytes) -> Response:
        log, run = self._log(request), self._feed.followed
        word = self._feed.daemons_word(run) if Path(run.log or "").name == log.name else {}
        with self._reporting:
            return Response(whole_report(str(log), word), headers={"X-Name": _name(log, ".html")})

    def best(self, request: Request, _: bytes) -> Response:
        log = self._log(request)
        text = json.dumps(data_folder.best_values(log), indent=2) + "\n"
        return Response(text, headers={"X-Name": _name(log, ".best.json")})

    def shot(self, request: Request, _: bytes) -> Response:
        about = data_folder.shot(self._log(request), request.path_params["number"])
        return Response(as_json(about), media_type="application/json")

    def image(self, request: Request, _: bytes) -> Response:
        number, reading = request.path_params["number"], request.query_params.get("reading", "")
        return FileResponse(data_folder.image(self._log(request), number, reading))

    def _has_token(self, request: Request) -> bool:
        given = request.headers.get("authorization", "")
        return secrets.compare_digest(given.encode(), f"Bearer {self._token}".encode())

    @property
    def _folder(self) -> Path:
        if self._feed.folder is None:
            raise InputError("there has been no run yet, or its log cannot be read from here")
        return self._feed.folder

    def _log(self, request: Request) -> Path:
        """The one that the request names, or else the present run's."""
        name = request.query_params.get("log") or Path(self._feed.followed.log or "").name
        return data_folder.log_named(self._folder, name)


def make_app(feed: Feed, token: str) -> Starlette:
    own = _Routes(feed, token)
    reading = {
        "/runs": own.runs,
        "/report": own.report,
        "/best": own.best,
        "/shot/{number:int}": own.shot,
        "/shot/{number:int}/image": own.image,
    }
    routes = [
        *(Route(path, _file(*served)) for path, served in _FILES.items()),
        Route("/news", own.news),
        Route("/command/{name}", own.guarded(own.command), methods=["POST"]),
        *(Route(path, own.guarded(answer)) for path, answer in reading.items()),
    ]
    return Starlette(routes=routes, middleware=[Middleware(_LocalOnly)])


def _point(client: Client, setting: object) -> int:
    """Where this setting is on the front now, which may have changed since the page drew it."""
    settings = [point["values"] for point in client.call("front")]
    if setting not in settings:
        raise InputError("that point is no longer on the front; pause the run, and pick again")
    return settings.index(setting)


def _name(log: Path, suffix: str) -> str:
    """For a download, in a form that a header can hold."""
    return quote(log.stem + suffix)


def _file(name: str, kind: str) -> Callable[[Request], Response]:
    content = asset(name).encode()
    return lambda _: Response(content, media_type=kind, headers=_HEADERS)
