"""Times the daily routine, on a small lab and on one ten times the usual size or at the limit.

    python benchmarks/routine.py

Needs Chromium and playwright.
"""

import itertools
import time
from dataclasses import replace

import numpy as np
from figures import print_table
from measuring import chromium, duration, seconds, seconds_to_draw, shotloop
from served_daemon import ServedDaemon, knobs
from threadpoolctl import threadpool_limits

from shotloop.daemon import open_log
from shotloop.daemon.core.codec import plain
from shotloop.daemon.core.enums import Basis, EndCause
from shotloop.daemon.core.records import Event, Header, Shot
from shotloop.daemon.core.results import Best, RunResult
from shotloop.daemon.log.summary import summaries_in, summary_of
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.views.dashboard.launch import dashboard_beside
from shotloop.optimizer import Optimizer, Parameter

KNOBS = {f"p{i}": {"min": 0.0, "max": 1.0, "start": 0.5} for i in range(10)}
FILE = 'shot.function = "lab.py:shot"\nstop.confirm = 0\n' + knobs(len(KNOBS))
SHOT = """
import math, random, time
def shot(values):
    time.sleep(%g)
    return -math.exp(-sum((x - 0.55) ** 2 for x in values.values()) / 0.1) + random.gauss(0, 0.01)
"""
WHOLE_DAYS = 40  # a history reads no more logs than these, so the earlier ones are links


def a_day(rng, shots=150):
    """Settings that close in on a peak that has moved a little, and their costs."""
    steps = np.geomspace(0.1, 0.02, shots)[:, None] * rng.normal(size=(shots, len(KNOBS)))
    points = (rng.normal(0.55, 0.03, len(KNOBS)) + steps).clip(0, 1)
    costs = -np.exp(-(steps**2).sum(axis=1) / 0.1) + rng.normal(0, 0.01, shots)
    return [dict(zip(KNOBS, x, strict=True)) for x in points.tolist()], costs.tolist()


def write_days(folder, days):
    rng, earliest = np.random.default_rng(0), None
    folder.mkdir()
    for day in range(days):
        created = time.time() - 86400 * (day + 1)
        path = folder / time.strftime("run_%Y-%m-%d_%H-%M-%S.h5", time.localtime(created))
        settings, costs = a_day(rng)
        best = Best(settings[-1], costs[-1], 0.005, Basis.CONFIRMED)
        if day < WHOLE_DAYS:
            shots = list(map(Shot, itertools.count(), settings, costs))
            result = RunResult(EndCause.FINISHED, "", len(shots), best, settings[0], None, None)
            ended = Event(created, "ended", "", plain(result))
            write_log(path, Header("run", KNOBS, created), [*shots, ended])
            earliest = summary_of(path)
        else:
            path.hardlink_to(earliest.log)
        replace(earliest, log=str(path), created=created, best=best).save()


def between_runs(lab):
    """The median time from the last shot of one run to the first of the next."""
    lab.until(lambda status: status["state"] == "idle" and not status["queue"])
    ends = []
    for run in summaries_in(lab.data)[0]:
        with open_log(run.log) as log:
            ends.append((log.shots["started"][0], log.shots["finished"][-1]))
    return np.median([after[0] - before[1] for before, after in itertools.pairwise(ends)])


def stages(count, browser):
    tables = (
        f'[[stages]]\nname = "s{i}"\nknobs = ["p{i % 10}"]\nshots = 3\n' for i in range(count)
    )
    with ServedDaemon(FILE + "".join(tables), lab=SHOT % 0) as lab:
        lab.until(lambda status: status["trainer"]["state"] == "ready")
        yield "`check`", shotloop("check", lab.config, env=lab.environment).seconds
        lab.client.start()
        yield "From one stage's last shot to the next one's first", between_runs(lab)


def queue(count, browser):
    with ServedDaemon(FILE, lab=SHOT % 0) as lab:
        lab.until(lambda status: status["trainer"]["state"] == "ready")
        runs = [{"shots": 2, "freeze": {"p0": run / count}} for run in range(count)]
        text = "".join(f"[[runs]]\nshots = 2\nfreeze.p0 = {run['freeze']['p0']}\n" for run in runs)
        (file := lab.folder / "queue.toml").write_text(text)
        yield "`shotloop queue`", shotloop("queue", file, env=lab.environment).seconds
        yield "`queue`, over the bus", seconds(lambda: lab.client.call("queue", runs=runs), 3)
        yield "`status`, over the bus", seconds(lab.client.status, 100)
        lab.client.call("queue", runs=runs[:10])
        lab.client.start()
        yield "From one run's last shot to the next one's first", between_runs(lab)


def in_the_library(days):
    rng = np.random.default_rng(0)
    history = [a_day(rng) for _ in range(days)]
    with threadpool_limits(1):
        began = time.process_time()
        optimizer = Optimizer([Parameter(name, **keys) for name, keys in KNOBS.items()])
        for settings, costs in history:
            list(map(optimizer.observe, settings, costs))
            optimizer.new_run()
        optimizer.tell(optimizer.ask(), -0.8)
        optimizer.ask()
        return time.process_time() - began


def days(count, browser):
    in_the_library(1)  # so that it does not pay for loading libraries
    yield "Library: `observe` them all, and two proposals", in_the_library(count)
    text = FILE + 'optimizer = { warm_start = "recent", from_best = true }'
    lab = ServedDaemon(text, lab=SHOT % 0.2)
    write_days(lab.data, count)
    page = lab.folder / "runs.html"
    for command in (["check", lab.config], ["best", lab.data], ["runs", lab.data]):
        yield f"`{command[0]}`", shotloop(*command, env=lab.environment).seconds
    yield "`report` of the folder", shotloop("report", lab.data, "--out", page).seconds
    yield "Its page", seconds_to_draw(browser, page.as_uri())
    with lab, lab.client.subscribe() as events:
        lab.until(lambda status: status["trainer"]["state"] == "ready")
        began = time.time()
        lab.client.start()
        shots = (event["shot"] for event in events if event["event"] == "shot")
        yield "From a warm `start` to the first shot", next(shots)["started"] - began
        proposed = next(shot for shot in shots if shot["source"] not in ("fallback", "start"))
        yield "To the first shot that a model chose", proposed["started"] - began
        lab.client.pause()
        with dashboard_beside(lab.bus) as address, browser.new_page() as page:
            page.goto(address)
            page.wait_for_selector("#cost .point")
            began = time.perf_counter()
            page.get_by_text("Earlier runs", exact=True).click()
            page.wait_for_selector("#runs tbody tr")
            yield "The dashboard's **Earlier runs**", time.perf_counter() - began


def rows(browser):
    for title, measure, sizes in (
        ("{} and {} stages", stages, (2, 50)),
        ("{} and {} queued runs", queue, (2, 100)),
        ("{} and {:,} earlier days", days, (3, 3650)),
    ):
        title, (small, large) = title.format(*sizes), (dict(measure(n, browser)) for n in sizes)
        for what in small:
            yield title, what, duration(small[what]), duration(large[what])
            title = ""


if __name__ == "__main__":
    with chromium() as browser:
        print_table(["With", "What", "Small", "Large"], rows(browser))
