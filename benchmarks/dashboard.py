"""Times the dashboard in a browser, and the report of the same run.

    python benchmarks/dashboard.py

Needs Chromium and playwright.
"""

import time

import numpy as np
from figures import print_table
from measuring import chromium, duration, seconds, shotloop
from served_daemon import ServedDaemon, knobs

from shotloop.daemon.views.dashboard.launch import dashboard_beside

SIZES = ((100, 4), (1000, 63), (20_000, 200))
# Notes when a frame that holds each shot has been painted.
NOTE_FRAMES = """() => {
  window.shown = {};
  const plot = document.querySelector('#cost .plot');
  plot.on('plotly_afterplot', () => {
    const latest = Math.max(...plot.data.map((trace) => (trace.meta ? trace.x.at(-1) : 0)));
    requestAnimationFrame(() => setTimeout(() => (shown[latest] ??= Date.now() / 1000)));
  });
}"""


def shots_of(client):
    """Takes one at each step, on a noisy bowl whose first few parameters matter most."""
    random = np.random.default_rng(0)
    for number, values in client.settings():
        offsets, told = np.array(list(values.values())) - 0.3, time.time()
        cost = (offsets**2 / (1 + np.arange(len(offsets)))).sum() + random.normal(0, 0.005)
        client.tell(number, cost)
        yield number, told


def until_shown(page, shots):
    """From `tell` to the painted frame, with the analysis at work beside it."""
    page.evaluate(NOTE_FRAMES)
    for pause in np.random.default_rng(0).uniform(0.2, 0.6, 20):
        number, told = next(shots)
        time.sleep(pause)
        yield page.wait_for_function("(n) => shown[n]", arg=number).json_value() - told


def timings(browser, count, parameters):
    text = 'shot.external = true\noptimizer.strategy = "de"\nhealth.watch = false\n'
    with ServedDaemon(text + knobs(parameters)) as lab, browser.new_page() as page:
        log, shots = lab.client.start()["log"], shots_of(lab.client)
        for _ in range(count):
            number, _ = next(shots)
        page.set_default_timeout(300_000)

        def until(selector, first=lambda: None):
            return seconds(lambda: (first(), page.wait_for_selector(selector)))

        with dashboard_beside(lab.bus) as address:
            yield "From its launch to the shots", until("#cost .point", lambda: page.goto(address))
            yield "From there to the analysis", until("#summary .answer")
            delays = list(until_shown(page, shots))
            yield "A new shot shows, median of 20", np.median(delays)
            yield "The slowest of them", max(delays)
            click = f"dispatchEvent(new CustomEvent('shot', {{ detail: {number} }}))"
            yield "A shot's details", until("#shot[open]", lambda: page.evaluate(click))
            page.keyboard.press("Escape")
            page.locator("#knobs [name=freeze]").first.click()
            submit = page.get_by_role("button", name="Freeze it")
            yield "**Freeze**, until it shows", until("#knobs [name=release]", submit.click)
        report = shotloop("report", log, "--out", lab.folder / "report.html", env=lab.environment)
        yield "`report`, in CPU time", report.cpu


if __name__ == "__main__":
    with chromium() as browser:
        columns = [dict(timings(browser, *size)) for size in SIZES]
    print_table(
        ["Shots × knobs", *(f"{shots:,} × {parameters}" for shots, parameters in SIZES)],
        ([what, *(duration(column[what]) for column in columns)] for what in columns[0]),
    )
