"""The report and the dashboard in a real browser, against a real daemon."""

import http.client
import json
import shutil
import subprocess
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from lab import SHOTLOOP, eventually, free_bus
from playwright.sync_api import expect
from views import chromium, write_made_up_log

from shotloop.daemon.core.records import Attempt, Event, Header, Shot
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views import Report
from shotloop.daemon.views.dashboard.launch import dashboard_beside

MARKUP = "<b id=planted>x</b></script><a href='#'>y</a> & $z %{x}"
EXPERIMENT = f"""
name = "trap"
[parameters.detuning]
min = -30e6
max = 0
start = -12e6
units = "Hz"
[parameters.coil]
min = 0
max = 2
units = {json.dumps(MARKUP)}
[shot]
external = true
[optimizer]
strategy = "random"
[stop]
shots = 500
"""
ALL_DRAWN = "[...document.querySelectorAll('.plot')].every((plot) => plot.data)"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("there is no `chromium` on the PATH")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(60_000)
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def take_shots(client, count):
    for _, (number, values) in zip(range(count), client.settings(), strict=False):
        client.tell(number, (values["detuning"] / 1e7 + 1) ** 2 + (values["coil"] - 0.5) ** 2)


def shows_dots(page, count):
    dots = page.locator("#cost .scatterlayer .point")
    expect(dots).to_have_count(count)


@contextmanager
def dashboard(lab, *options):
    command = [SHOTLOOP, "dashboard", *options]
    with subprocess.Popen(
        command, env=lab.environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def request(address, method, path, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request(method, path, headers=headers)
    with connection.getresponse() as reply:
        answer = reply.status, reply.read().decode()
    connection.close()
    return answer


def test_the_report_works_offline_in_a_narrow_dark_window(lab, page):
    write_made_up_log(lab.folder / "bowl.h5", 120, 18)
    assert lab.cli("report", "bowl.h5").returncode == 0
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(address := (lab.folder / "bowl.html").as_uri())

    expect(page.locator("[data-figure=importance] .point")).to_have_count(12)
    page.get_by_text("10 more").click()
    eventually(lambda: page.evaluate(ALL_DRAWN))
    assert page.locator("[data-figure^=slice]").count() == 18
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert asked == [address]


def test_names_and_messages_stay_text_in_a_report(tmp_path, page):
    parameters = {MARKUP: {"min": 0, "max": 1, "units": MARKUP}, "c": {"choices": [MARKUP, "b"]}}
    header = Header(MARKUP, parameters, 0.0, instruments={MARKUP: MARKUP}, origin="old.csv")
    settings = [{MARKUP: n / 20, "c": "b" if n % 3 else MARKUP} for n in range(20)]
    records = [Shot(n, values, (n - 9.0) ** 2, source=MARKUP) for n, values in enumerate(settings)]
    records += [Event(0.0, MARKUP, MARKUP), Attempt(20, settings[0], 0, 1, "", MARKUP, MARKUP)]
    write_log(tmp_path / "run.h5", header, records)
    Report(tmp_path / "run.h5").save(tmp_path / "run.html")
    page.goto((tmp_path / "run.html").as_uri())

    eventually(lambda: page.evaluate(ALL_DRAWN))
    expect(page.locator("h1")).to_have_text(MARKUP)
    expect(page.locator("[data-figure=cost] .legendtext").first).to_have_text(MARKUP)
    assert page.locator("#planted, main a[href], svg a").count() == 0


def test_a_report_never_replaces_a_log(lab):
    write_made_up_log(log := lab.folder / "bowl.h5", 3, 1)
    before = log.read_bytes()
    refused = lab.cli("report", log, "--out", log)
    assert refused.returncode == 2 and "would destroy" in refused.stderr
    assert log.read_bytes() == before


def test_the_dashboard_follows_and_steers_a_run_through_a_restart(lab, page):
    lab.write(EXPERIMENT)
    state, banner = page.locator("#state"), page.locator("#banner")
    with dashboard(lab, "--port", "0") as address:
        page.goto(address)
        expect(banner).to_contain_text(f"no daemon answers at {lab.bus}")
        client = lab.serve()
        expect(state).to_have_text("idle")
        client.start()
        expect(page.locator("#now")).to_contain_text("waiting for the lab to ask")
        take_shots(client, 15)
        shows_dots(page, 15)
        expect(page.locator("#now")).to_contain_text("15 of 500")
        expect(page.locator("[data-figure=importance] .point")).to_have_count(2)
        expect(page.locator("#cost")).to_contain_text("model's best so far")
        expect(page.locator("#answer")).to_contain_text(MARKUP)
        assert page.locator("#planted").count() == 0

        page.get_by_role("button", name="Pause").click()
        lab.until(state="paused")
        expect(page.locator("#events")).to_contain_text("paused on request")

        lab.daemon.kill()
        lab.daemon.communicate()
        expect(state).to_have_text("disconnected")
        expect(page.get_by_role("button", name="Abort")).to_be_disabled()
        lab.serve()
        expect(banner).to_be_hidden()
        page.get_by_role("button", name="Resume").click()
        lab.until(state="running")
        take_shots(client, 2)
        shows_dots(page, 17)

        for button, cause in (("Stop", "stopped"), ("Abort", "aborted")):
            page.get_by_role("button", name=button, exact=True).click()
            page.get_by_role("button", name=f"{button} now").click()
            lab.until(state="idle", cause=cause)
            client.start()
            take_shots(client, 3)
            shows_dots(page, 3)
    expect(banner).to_contain_text("the dashboard does not answer")


def test_the_result_stays_on_the_page_when_run_exits(lab, page):
    client = lab.write(EXPERIMENT).launch("run", "--shots", "8")
    with dashboard_beside(lab.bus) as address:
        page.goto(address.partition("#")[0])
        expect(page.locator("#state")).to_have_text("running")
        expect(page.locator("#read-only")).to_be_visible()
        expect(page.get_by_role("button", name="Pause")).to_be_disabled()
        take_shots(client, 8)
        expect(page.locator("#banner")).to_contain_text("this is the result")
        expect(page.locator("#now")).to_contain_text("Finished")
        expect(page.locator("#now")).to_contain_text("8 of 8")
        expect(page.locator("#answer")).to_contain_text("Start against best")


def test_with_the_log_out_of_reach_the_shots_come_over_the_bus(lab):
    client = lab.write(EXPERIMENT).serve()
    log = lab.folder / client.start()["log"]
    take_shots(client, 130)
    eventually(log.exists)
    log.unlink()
    with dashboard_beside(lab.bus) as address:

        def parts():
            return json.loads(request(address, "GET", "/news")[1])["parts"]

        eventually(lambda: "latest, shot 129" in parts().get("now", {}).get("html", ""))
        assert sum(len(trace["x"]) for trace in parts()["cost"]["figures"]["cost"]["data"]) == 130
        assert "cannot be read from here" in parts()["answer"]["html"]


def test_commands_need_the_token_and_the_dashboards_own_host_and_origin(lab):
    client = lab.write(EXPERIMENT).serve()
    client.start()
    with dashboard_beside(lab.bus) as address:
        host = urlsplit(address).netloc
        token = {"Authorization": f"Bearer {address.partition('#token=')[2]}"}
        for headers in (
            {},
            {"Authorization": "Bearer wrong"},
            token | {"Origin": "http://elsewhere.example"},
            token | {"Origin": "http://127.0.0.1:1"},
            token | {"Origin": "null"},
            token | {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"},
        ):
            assert request(address, "POST", "/command/pause", **headers)[0] == 403
        assert request(address, "GET", "/news", Host="127.0.0.1.elsewhere.example")[0] == 403
        assert request(address, "GET", "/command/pause", **token)[0] == 405
        assert request(address, "POST", "/command/discard", **token)[0] == 404
        assert client.status()["state"] == "running"

        own = token | {"Origin": f"http://{host}"}
        assert request(address, "POST", "/command/pause", **own)[0] == 204
        assert client.status()["state"] == "paused"


def test_a_busy_port_is_refused_in_words(lab):
    with dashboard_beside(free_bus()) as address:
        refused = lab.cli("dashboard", "--port", urlsplit(address).port)
    assert refused.returncode == 1 and "choose another --port" in refused.stderr
