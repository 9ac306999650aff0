"""Times the report on long logs and on a year of them, and how soon the dashboard shows a new shot.

    python benchmarks/views.py

The dashboard's part needs Chromium and playwright.
"""

import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from shotloop.daemon import BusError, Client
from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.log.summary import summaries_in
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views.dashboard.launch import dashboard_beside

SHOTLOOP = Path(sys.executable).with_name("shotloop")
QUIET_BROWSER = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# Notes when a frame that holds each shot has been painted.
NOTE_FRAMES = """() => {
  window.shown = {};
  const plot = document.querySelector('#cost .plot');
  plot.on('plotly_afterplot', () => {
    const latest = Math.max(...plot.data.map((trace) => (trace.meta ? trace.x.at(-1) : 0)));
    requestAnimationFrame(() => setTimeout(() => (shown[latest] ??= Date.now() / 1000)));
  });
}"""


def bowl(x):
    """Its first few parameters matter most."""
    return ((x - 0.3) ** 2 / (1 + np.arange(x.shape[-1]))).sum(axis=-1)


def write_made_up_log(path, shots, dimension):
    """A run that closes in on the bottom of a noisy bowl, with a few bad shots."""
    random = np.random.default_rng(0)
    left = np.exp(-4 * np.arange(shots) / max(shots, 1))[:, None]
    x = 0.3 - 0.8 * left + (0.05 + 0.25 * left) * random.standard_normal((shots, dimension))
    x = x.clip(-1, 1)
    x[:1] = -0.5
    costs = bowl(x) + 0.02 * random.standard_normal(shots)
    costs[1:][random.random(len(costs[1:])) < 0.01] = np.nan
    sources = random.choice(["gp", "net", "fallback"], shots, p=[0.7, 0.25, 0.05])
    sources[:20], sources[:1] = "design", "start"
    names = [f"knob{i + 1}" for i in range(dimension)]
    limits = {"min": -1, "max": 1, "start": -0.5, "units": "V"}
    began = time.time() - 2 * shots
    records = [
        Shot(
            number,
            dict(zip(names, x[number].tolist(), strict=True)),
            cost,
            status="bad" if np.isnan(cost) else "ok",
            source=str(sources[number]),
            started=began + 2 * number,
            finished=began + 2 * number + 1.9,
        )
        for number, cost in enumerate(costs.tolist())
    ]
    write_log(path, Header("bowl", dict.fromkeys(names, limits), began), records)


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_BROWSER
        )


def time_report(folder, shots, dimension):
    log, out = folder / "bowl.h5", folder / "report.html"
    write_made_up_log(log, shots, dimension)
    began, used = time.perf_counter(), os.times().children_user
    subprocess.run([SHOTLOOP, "report", log, "--out", out], check=True, capture_output=True)
    seconds, megabytes = time.perf_counter() - began, out.stat().st_size / 1e6
    print(
        f"report, {shots:,} shots of {dimension} parameters: {seconds:.1f} s "
        f"({os.times().children_user - used:.1f} s of processor), {megabytes:.1f} MB"
    )


def time_days(folder, days=365):
    """A year of logs that have no result file, so that each must be opened."""
    (data := folder / "year").mkdir()
    write_made_up_log(first := data / "0.h5", 300, 10)
    for day in range(1, days):
        shutil.copy(first, data / f"{day}.h5")
    for kind in ("with no result files", "with them"):
        used, command = os.times().children_user, [SHOTLOOP, "report", data]
        subprocess.run([*command, "--out", folder / "year.html"], check=True, capture_output=True)
        print(
            f"report of {days} logs, {kind}: {os.times().children_user - used:.1f} s of processor"
        )
        for run in summaries_in(data)[0]:
            run.save()


@contextmanager
def external_lab(folder, dimension):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        bus = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    knobs = "".join(f"[parameters.knob{i}]\nmin = -1\nmax = 1\n" for i in range(dimension))
    (config := folder / "lab.toml").write_text(
        f'{knobs}[shot]\nexternal = true\n[optimizer]\nstrategy = "de"\n[daemon]\nbus = "{bus}"\n'
    )
    command = [SHOTLOOP, "serve", config, "--start"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        try:
            with Client(bus, timeout=30) as lab:
                while lab.status()["state"] != "running":
                    time.sleep(0.1)
                yield lab
        except BusError as error:
            sys.exit(f"the daemon failed: {error}")
        finally:
            daemon.terminate()


def take_shot(settings, lab):
    number, values = next(settings)
    told = time.time()
    lab.tell(number, bowl(np.array(list(values.values()))))
    return number, told


def time_dashboard(folder, earlier=5000, timed=40, dimension=63):
    """From `tell` to the painted frame, with the analysis at work beside it."""
    with external_lab(folder, dimension) as lab, chromium() as browser:
        settings = lab.settings()
        for _ in range(earlier):
            take_shot(settings, lab)
        with dashboard_beside(lab.address) as address:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(address)
            page.wait_for_selector("#cost .point")
            page.evaluate(NOTE_FRAMES)
            delays = []
            for pause in np.random.default_rng(0).uniform(0.3, 0.9, timed):
                number, told = take_shot(settings, lab)
                time.sleep(pause)
                while not (shown := page.evaluate("(shot) => shown[shot]", number)):
                    time.sleep(0.05)
                delays.append(shown - told)
    print(
        f"dashboard, {timed} shots after {earlier:,} of {dimension} parameters: a shot shows in "
        f"{statistics.median(delays):.2f} s (median), {max(delays):.2f} s at worst"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        time_report(Path(temporary), 1000, 63)
        time_report(Path(temporary), 100_000, 63)
        time_days(Path(temporary))
        time_dashboard(Path(temporary))
