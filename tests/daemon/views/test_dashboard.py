"""The dashboard in a real browser, against a real daemon."""

import base64
import http.client
import json
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import quote, urlsplit

from lab import SHOTLOOP, eventually, free_bus
from playwright.sync_api import expect

from shotloop.daemon.views import Report
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.dashboard.feed import LOG_LAG
from shotloop.daemon.views.dashboard.launch import dashboard_beside
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

MARKUP = "<b id=planted>x</b></script><a href='#'>y</a> & $z %{x}"
EXTERNAL = f"""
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
seed = 0
[stop]
shots = 500
"""
INSTRUMENT = """
optimizer.strategy = "random"
objective.maximize = "signal"
stop = {{ shots = 6, confirm = 0 }}
parameters.trim = {{ sets = "rig.trim", min = -1, max = 1, safe = 0 }}
shot = {{ trigger = "rig.fire", read = {{ signal = "rig.signal" }} }}
[instruments.rig]
address = "{rig}"
timeout = 0.3
[instruments.rig.quantities]
trim = {{ get = 'GET? "trim"', set = 'SET "trim",{{value}}' }}
fire = {{ kind = "action", set = "*TRG" }}
signal = {{ get = 'READ? "signal"', units = "V" }}
"""
TRADE_OFF = """
optimizer = {{ strategy = "grid", options.points = 15, wait_for_model = true }}
objective = {{ maximize = "signal", minimize = "heat" }}
stop.confirm = 0
parameters.trim = {{ sets = "rig.trim", min = 0, max = 1, safe = 0 }}
shot = {{ trigger = "rig.fire", read = {{ signal = "rig.signal", heat = "rig.heat" }} }}
[instruments.rig]
address = "{rig}"
[instruments.rig.quantities]
trim = {{ get = 'GET? "trim"', set = 'SET "trim",{{value}}' }}
fire = {{ kind = "action", set = "*TRG" }}
signal = {{ get = 'READ? "signal"' }}
heat = {{ get = 'READ? "heat"' }}
"""
METERED = """
optimizer.strategy = "random"
objective.maximize = "power"
stop = { shots = 2, confirm = 0 }
parameters.trim = { sets = "meter.trim", min = 0, max = 1 }
shot.read.power = "meter.power"
[instruments.meter]
driver = "meter.py:Meter"
timeout = 60
quantities.power.units = "W"
"""
SLOW_METER = """
import pathlib, time
class Meter:
    trim, power = 0.5, 0.005
    def open(self):
        while not pathlib.Path(__file__).with_name("warm").exists():
            time.sleep(0.05)
    def close(self):
        pass
"""
# The command as it runs on a computer that lacks the daemon's files.
ELSEWHERE = """
from shotloop.daemon.cli.main import main
from shotloop.daemon.log import reader
reader.open_log = lambda path, real=reader.open_log: real(f"{path}.absent")
main()
"""
PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw==")


def take_shots(client, count, **readings):
    for _, (number, values) in zip(range(count), client.settings(), strict=False):
        cost = (values["detuning"] / 1e7 + 1) ** 2 + (values["coil"] - 0.5) ** 2
        client.tell(number, cost, readings=readings)


def shows_dots(page, count):
    expect(page.locator("#cost .scatterlayer .point")).to_have_count(count)


def dots_in_order(page):
    """Their boxes in the window."""
    script = "(dots) => dots.map((dot) => dot.getBoundingClientRect().toJSON())"
    return sorted(page.locator("#cost .point").evaluate_all(script), key=lambda box: box["x"])


def shows(page, title, tone, *words):
    expect(page.locator("#state")).to_have_text(title)
    expect(page.locator("#state")).to_have_attribute("data-tone", tone)
    for text in words:
        expect(page.locator("#headline")).to_contain_text(text)


def steer(page, opener, submit, within="body", **fields):
    """Press a button, fill in its dialog, and wait for the daemon to accept."""
    page.locator(within).get_by_role("button", name=opener, exact=True).click()
    fill_in(page, submit, **fields)
    expect(page.locator("dialog[open]")).to_have_count(0)


def fill_in(page, submit, **fields):
    for name, text in fields.items():
        page.locator(f"dialog[open] [name='{name}']").fill(text)
    page.locator("dialog[open]").get_by_role("button", name=submit).click()


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text()


@contextmanager
def dashboard(lab, *options, program=(SHOTLOOP,)):
    command = [*program, "dashboard", *options]
    with subprocess.Popen(
        command, env=lab.environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.kill()


def request(address, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=60)
    connection.request(method, path, body, headers)
    with connection.getresponse() as reply:
        answer = reply.status, reply.read().decode(errors="replace")
    connection.close()
    return answer


def test_the_page_steers_all_that_the_command_line_does(lab, page):
    client = lab.write(EXTERNAL).serve()
    with dashboard(lab, "--port", "0") as address:
        page.goto(address)
        shows(page, "Idle", "calm")
        steer(page, "Start", "Start now", shots="400")
        shows(page, "Optimising", "good", "Waiting for the lab to ask", "since")
        (lab.folder / "data" / "cloud.gif").write_bytes(PIXEL)
        stored = {"probe": [0, 1, 4], "frame": [[1, 2], [3, 4]]}
        take_shots(client, 30, atoms=3e6, camera="data/cloud.gif", **stored)
        shows_dots(page, 30)
        expect(page.locator("#now")).to_contain_text("30 of 400")

        page.locator("#cost .plot").scroll_into_view_if_needed()
        start = dots_in_order(page)[0]
        page.mouse.click(start["x"] + start["width"] / 2, start["y"] + start["height"] / 2)
        expect(page.locator("#shot")).to_contain_text("−12 MHz")
        expect(page.locator("#shot .plot .js-line")).to_have_count(1)
        expect(page.locator("#shot .heatmaplayer image")).to_have_count(1)
        expect(page.locator("#shot img")).to_have_js_property("naturalWidth", 1)
        page.keyboard.press("Escape")

        page.get_by_role("button", name="Discard shots").click()
        eventually(lambda: page.evaluate("staleFigures().every((p) => !p.closest('#cost'))"))
        boxes = dots_in_order(page)
        page.mouse.move(boxes[4]["left"] - 2, boxes[4]["y"])
        page.mouse.down()
        page.mouse.move(boxes[9]["right"] + 2, boxes[4]["y"], steps=4)
        page.mouse.up()
        fill_in(page, "Discard them")
        lab.until(lambda status: status["steering"]["discarded"] == [[4, 9]])
        expect(page.locator("#summary")).to_contain_text("6 left out")
        expect(page.locator("#summary")).to_contain_text(MARKUP)

        steer(page, "Extend", "Set the rules", shots="450")
        steer(page, "Strategy", "Set the strategy", strategy="de")
        page.locator("#knobs tr", has_text="detuning").get_by_text("Bounds").click()
        fill_in(page, "Set the bounds", min="-40e6")
        expect(page.locator("dialog[open] .banner")).to_contain_text("within its limits")
        fill_in(page, "Set the bounds", min="-20e6")
        steer(page, "Freeze", "Freeze it", "#knobs tr:has-text('coil')", value=".5")
        expect(page.locator("#knobs")).to_contain_text("frozen at 0.5")
        steer(page, "One shot", "Take the shot", **{"knob-detuning": "-11e6", "knob-coil": "0.5"})
        assert client.ask()["values"] == {"detuning": -11e6, "coil": 0.5}
        steering = client.status()["steering"]
        assert (steering["stop"]["shots"], steering["strategy"]) == (450, "de")
        assert (steering["bounds"], steering["frozen"]) == ({"detuning": [-20e6, 0]}, {"coil": 0.5})
        page.get_by_role("button", name="Release").click()
        lab.until(lambda status: not status["steering"]["frozen"])

        for shots in ("7", "8"):
            steer(page, "Queue a run", "Add to the queue", shots=shots)
            expect(page.locator("#queue")).to_contain_text(f"shots = {shots}")
        page.get_by_role("button", name="Remove").first.click()
        lab.until(queue=[{"shots": 8}])

        # What a reader has selected outlasts an update, and is marked as held.
        page.locator("#now .value").first.select_text()
        selected = page.evaluate("String(getSelection())")
        client.tell(30, 0.5)
        shows_dots(page, 31)
        assert page.evaluate("String(getSelection())") == selected
        expect(page.locator("#now")).to_have_class("tiles held")
        page.evaluate("getSelection().empty()")
        expect(page.locator("#now")).to_contain_text("31 of 450")

        steer(page, "Stop", "Stop now")
        shows(page, "Stopped", "calm")
        best = lab.until(state="idle")["best"]["values"]
        taken = downloaded(page, page.get_by_role("button", name="Download the best values"))
        assert json.loads(taken) == best
        page.get_by_text("Earlier runs", exact=True).click()
        assert (
            json.loads(downloaded(page, page.locator("#runs").get_by_text("Best values"))) == best
        )
        assert "Start against best" in downloaded(page, page.locator("#runs").get_by_text("Report"))
        assert page.locator("#planted").count() == 0


def test_a_pause_a_crash_and_an_old_token_each_look_like_what_they_are(lab, page):
    lab.write(EXTERNAL)
    with dashboard(lab, "--port", "0") as address:
        page.goto(address)
        client = lab.serve("--start")
        take_shots(client, 12)
        page.get_by_role("button", name="Pause").click()
        shows(page, "Paused", "asked", "Paused on request", lab.until(state="paused")["advice"])

        # The terminal, the page and a report from the log alone agree on the best setting.
        def agree():
            status = client.status()
            return Report(status["log"]).analysis.best.values == status["best"]["values"]

        eventually(lab.logs)
        eventually(agree)

        lab.daemon.kill()
        lab.daemon.communicate()
        shows(page, "Daemon lost", "alarm", "may still be at the values", "shotloop safe FILE")
        expect(page.get_by_role("button", name="Abort")).to_be_disabled()
        lab.serve()
        expect(page.locator("#events")).to_contain_text("restored the run with 12 shots")
        expect(page.locator("#events")).to_contain_text("no word of an exit")
        page.get_by_role("button", name="Resume").click()
        shows(page, "Optimising", "good")
        page.get_by_role("button", name="Pause").click()
        lab.until(state="paused")
        steer(page, "Stop", "Confirm, then stop")
        shows(page, "Confirming, then stopping", "asked")
    shows(page, "No news", "alarm")
    with dashboard(lab, "--port", str(urlsplit(address).port)):
        expect(page.locator("#banner")).to_contain_text("old token")
        expect(page.get_by_role("button", name="Abort")).to_be_disabled()


def test_the_warning_of_an_unsafe_apparatus_comes_and_goes_with_the_truth(lab, page):
    rig = Rig({"trim": 0.25})
    rig.source = lambda _: 2 - (rig.state["trim"] - 0.5) ** 2
    with Bench({"rig": rig}) as bench, dashboard(lab, "--port", "0") as address:
        lab.write(INSTRUMENT.format(**bench.addresses), "safe_timeout = 0").serve("--start")
        page.goto(address)
        shows(page, "Finished", "calm", "at its safe values")

        def lose_the_rig_at_the_best_setting():
            steer(page, "Go to the best", "Move the knobs")
            expect(page.locator("#headline")).to_contain_text("left on, at the best setting")
            bench.switch_off("rig")
            steer(page, "Abort", "Abort now")
            shows(page, "Finished", "alarm", "NOT known to be at its safe values")

        lose_the_rig_at_the_best_setting()
        expect(page.locator("#instruments")).to_contain_text("not responding")
        bench.switch_on("rig")
        steer(page, "Abort", "Abort now")
        shows(page, "Finished", "calm", "Safe", "at its safe values")

        lose_the_rig_at_the_best_setting()
        lab.daemon.terminate()
        lab.daemon.communicate()
        shows(page, "Finished", "alarm", "It has exited", "NOT known to be at its safe values")

        # The last result outlasts a restart.
        bench.switch_on("rig")
        best = lab.serve().best()
        page.reload()
        shows_dots(page, 6)
        signal = Objective("signal", "V", maximised=True, size=2)
        expect(page.locator("#now")).to_contain_text(signal.value(best["cost"])[:3])


def test_a_point_of_the_front_is_picked_gone_to_and_tuned_from(lab, page):
    rig = Rig({"trim": 0.25})
    rig.source = lambda name: rig.state["trim"] if name == "signal" else 1 + rig.state["trim"] ** 3
    with Bench({"rig": rig}) as bench, dashboard(lab, "--port", "0") as address:
        client = lab.write(TRADE_OFF.format(**bench.addresses)).serve("--start")
        page.goto(address)
        shows(page, "Finished", "calm")
        front = client.call("front")
        expect(page.locator(".pareto tbody tr")).to_have_count(len(front))
        expect(page.locator("#summary")).not_to_contain_text("From here on")

        page.locator("[data-figure=front]").scroll_into_view_if_needed()
        page.locator("[data-figure=front] .trace").last.locator(".point").last.click(force=True)
        steer(page, "Go there", "Move the knobs", ".pareto tr:focus-within")
        trim = front[-1]["values"]["trim"]
        eventually(lambda: rig.state["trim"] == trim)

        token = {"Authorization": f"Bearer {urlsplit(address).fragment.partition('=')[2]}"}
        gone = request(address, "POST", "/command/go_to_best", '{"setting": {"trim": 2}}', **token)
        assert gone[0] == 409 and "no longer on the front" in gone[1]

        first = client.status()["log"]
        steer(page, "Tune on", "Start now", ".pareto tr:has(#point-2)", shots="3")
        log = lab.until(lambda status: status["log"] != first and status["state"] == "idle")["log"]
        assert Report(log).analysis.start.values == front[2]["values"]


def test_the_page_marks_the_stage_that_is_running_and_a_shot_past_its_limit(lab, page):
    stages = '[[stages]]\nname = "trap"\nshots = 2\nconfirm = 0\n[[stages]]\nscan.coil.points = 5\n'
    stages += "limits.heat.max = 1\n"
    client = lab.write(f'{EXTERNAL}{stages}[[stages]]\nstrategy = "hold"\n').serve("--start")
    with dashboard(lab, "--port", "0") as address:
        page.goto(address)
        expect(page.locator(".stages li")).to_have_text(["Stage 1 of 3: trap", "scan", "hold"])
        take_shots(client, 2)
        expect(page.locator(".stages .now")).to_have_text("Stage 2 of 3: scan")
        expect(page.locator(".stages .done")).to_have_text("trap")
        take_shots(client, 1, heat=2)
        expect(page.locator("#now")).to_contain_text("past a limit")
        expect(page.locator("#cost .legendtext").filter(has_text="past a limit")).to_have_count(1)


def test_the_result_stays_on_the_page_when_the_run_and_its_dashboard_exit(lab, page):
    client = lab.write(EXTERNAL).launch("run", "--shots", "8")
    with dashboard_beside(lab.bus) as address:
        page.goto(address.partition("#")[0])
        shows(page, "Optimising", "good")
        expect(page.locator("#read-only")).to_be_visible()
        expect(page.get_by_role("button", name="Pause")).to_be_disabled()
        take_shots(client, 8)
        lab.daemon.communicate()
    shows(page, "Finished", "calm", "It has exited")
    expect(page.locator("#banner")).to_contain_text("This page keeps the result")
    expect(page.locator("#now")).to_contain_text("8 of 8")
    expect(page.locator("#summary")).to_contain_text("Start against best")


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


def test_units_show_although_the_instrument_opened_after_the_log_was_read(lab, page):
    lab.write(METERED, meter=SLOW_METER).serve()
    with dashboard(lab, "--port", "0") as address:
        page.goto(address)
        shows(page, "Idle", "calm")
        page.wait_for_timeout(1000 * LOG_LAG)
        steer(page, "Start", "Start now")
        expect(page.locator("#knobs")).to_contain_text("0 to 1")
        (lab.folder / "warm").touch()
        shows(page, "Finished", "calm")
        expect(page.locator("#now")).to_contain_text("5.000 mW")
