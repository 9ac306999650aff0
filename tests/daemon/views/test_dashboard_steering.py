"""Steering from the dashboard, in a real browser and against a real daemon."""

import json
from urllib.parse import urlsplit

from dashboard_user import (
    EXTERNAL,
    MARKUP,
    PIXEL,
    dashboard,
    fill_in,
    request,
    shows,
    shows_dots,
    steer,
    take_shots,
)
from lab import eventually
from playwright.sync_api import expect

from shotloop.daemon.views import Report
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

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


def dots_in_order(page):
    """Their boxes in the window."""
    script = "(dots) => dots.map((dot) => dot.getBoundingClientRect().toJSON())"
    return sorted(page.locator("#cost .point").evaluate_all(script), key=lambda box: box["x"])


def downloaded(page, button):
    with page.expect_download() as download:
        button.click()
    return download.value.path().read_text()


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
        page.evaluate("ask('discard')")
        fill_in(page, "Give them back", first="4", last="9")
        expect(page.locator("#summary")).not_to_contain_text("left out")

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
