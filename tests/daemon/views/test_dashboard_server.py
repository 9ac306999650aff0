"""The dashboard's server: who may use it, and what it gives with no browser."""

import json
import sys
from urllib.parse import quote, urlsplit

from dashboard_user import (
    EXTERNAL,
    PIXEL,
    dashboard,
    request,
    take_shots,
)
from lab import eventually, free_bus

from shotloop.daemon.views.dashboard.launch import dashboard_beside

# The command as it runs on a computer that lacks the daemon's files.
ELSEWHERE = """
from shotloop.daemon.cli.main import main
from shotloop.daemon.log import reader
reader.open_log = lambda path, real=reader.open_log: real(f"{path}.absent")
main()
"""


def test_with_the_log_out_of_reach_the_shots_come_over_the_bus(lab):
    client = lab.write(EXTERNAL).serve()
    client.start()
    take_shots(client, 130)
    with dashboard(lab, "--port", "0", program=[sys.executable, "-c", ELSEWHERE]) as address:

        def parts():
            return json.loads(request(address, "GET", "/news")[1])["parts"]

        eventually(lambda: "shot 129" in parts().get("now", {}).get("html", ""))
        traces = parts()["cost"]["figures"]["cost"]["data"]
        assert sum(len(trace["x"]) for trace in traces if "meta" in trace) == 130
        assert "cannot be read from here" in parts()["summary"]["html"]


def test_every_route_needs_the_token_and_serves_only_the_data_folder(lab):
    client = lab.write(EXTERNAL).serve()
    log, data = lab.folder / client.start()["log"], lab.folder / "data"
    for picture in (data / "in.gif", lab.folder / "out.gif"):
        picture.write_bytes(PIXEL)
    (data / "link.gif").symlink_to(lab.folder / "out.gif")
    outside = {"up": "../out.gif", "whole": str(lab.folder / "out.gif"), "link": "link.gif"}
    take_shots(client, 1, inside="in.gif", text="memory.json", **outside)
    with dashboard(lab, "--port", "0") as address:
        token = {"Authorization": f"Bearer {address.partition('#token=')[2]}"}
        own = token | {"Origin": f"http://{urlsplit(address).netloc}"}
        image = "/shot/0/image?reading="
        eventually(lambda: request(address, "GET", f"{image}inside", **own)[0] == 200)
        routes = [("GET", path) for path in ("/runs", "/report", "/best", "/shot/0", image)]
        for headers in (
            {},
            {"Authorization": "Bearer wrong"},
            token | {"Origin": "http://elsewhere.example"},
            token | {"Origin": "http://127.0.0.1:1"},
            token | {"Origin": "null"},
            token | {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        ):
            for route in (*routes, ("POST", "/command/pause")):
                assert request(address, *route, **headers)[0] == 403
        assert request(address, "GET", "/news", Host="127.0.0.1.elsewhere.example")[0] == 403

        (lab.folder / "out.h5").write_bytes(log.read_bytes())
        logs = ("../out.h5", str(lab.folder / "out.h5"), "memory.json", "\0")
        for path in [image + name for name in (*outside, "text")] + [
            f"/{route}?log={quote(name)}" for route in ("report", "shot/0") for name in logs
        ]:
            assert request(address, "GET", path, **own)[0] == 409, path

        assert request(address, "GET", "/command/pause", **own)[0] == 405
        assert request(address, "POST", "/command/tell", **own)[0] == 404
        for body in ("[]", "{", '{"shots": "many"}', '{"command": "abort"}'):
            assert request(address, "POST", "/command/extend", body, **own)[0] == 409
        assert client.status()["state"] == "running"
        assert request(address, "POST", "/command/pause", **own)[0] == 204
        assert client.status()["state"] == "paused"


def test_a_busy_port_is_refused_in_words(lab):
    with dashboard_beside(free_bus()) as address:
        refused = lab.cli("dashboard", "--port", urlsplit(address).port)
    assert refused.returncode == 1 and "choose another --port" in refused.stderr
