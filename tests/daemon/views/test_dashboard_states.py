"""What the dashboard shows of a real daemon, in a real browser."""

from urllib.parse import urlsplit

from dashboard_user import (
    EXTERNAL,
    dashboard,
    shows,
    shows_dots,
    steer,
    take_shots,
)
from lab import eventually
from playwright.sync_api import expect

from shotloop.daemon.views import Report
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.dashboard.feed import LOG_LAG
from shotloop.daemon.views.dashboard.launch import dashboard_beside
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig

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
        signal = Objective("signal", "V", maximized=True, size=2)
        expect(page.locator("#now")).to_contain_text(signal.written(best["cost"])[:3])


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
