"""What the dashboard serves from the data folder, and from nowhere else."""

from pathlib import Path
from typing import Any

import numpy as np

from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.log.summary import summary_of
from shotloop.daemon.views.common.amounts import when
from shotloop.daemon.views.common.images import image_figures
from shotloop.daemon.views.common.markup import Html, button, join, table, tag
from shotloop.daemon.views.common.objective import Objective
from shotloop.daemon.views.common.shot_details import shot_details, single_values
from shotloop.daemon.views.common.traces import read_traces, trace_figure

MOST_RUNS = 200
# Not SVG, which can hold a script.
IMAGES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp")


def log_named(folder: Path, name: str) -> Path:
    if (path := _inside(folder, folder / name)) is None or path.suffix != ".h5":
        raise InputError(f"the data folder has no log {name!r}")
    return path


def runs(folder: Path) -> Html:
    """A table of the folder's logs, the latest first."""
    logs = [path for path in folder.glob("*.h5") if _inside(folder, path)]
    latest = sorted(logs, key=lambda path: -path.stat().st_mtime)[:MOST_RUNS]
    more = f"The latest {MOST_RUNS} of {len(logs):,}." if len(logs) > MOST_RUNS else None
    headings = ["Log", "Began", "Shots", "Ending", "Best", ""]
    return join(tag("p.note", more), table("runs", headings, map(_run, latest)))


def best_values(path: Path) -> dict[str, Any]:
    if (best := summary_of(path).best) is None:
        raise InputError(f"{path.name} has no good shot, and so no best setting")
    if best.unmet:
        raise InputError(f"{path.name} has no best setting: {best.unmet}")
    return best.values


def shot(path: Path, number: int) -> dict[str, Any]:
    """Its details as page.js shows them, its traces and images, and the image files it names."""
    with open_log(path) as log:
        row = _row(log, number)
        objective = Objective.of(RunGoal.of(log.header)).scaled_to(log.cost)
        details = shot_details(log, np.array([row]), objective, single_values(log))
        traces = read_traces(log, {"": row})
        figures = {name: trace_figure(name, each) for name, each in traces.items()}
        figures |= dict(image_figures(log, row))
        images = list(_images(log, row))
    figures = {f"shot/{name}": figure for name, figure in figures.items()}
    return {"details": details, "figures": figures, "images": images}


def image(path: Path, number: int, reading: str) -> Path:
    """The file that a shot's reading names."""
    with open_log(path) as log:
        if (named := _images(log, _row(log, number)).get(reading)) is None:
            raise InputError(f"shot {number} has no image {reading!r}")
    # A relative path counts from the experiment's folder, which is usually one of these.
    folder = path.parent
    found = (_inside(folder, base / named) for base in (folder, folder.parent))
    if (file := next(filter(None, found), None)) is None or file.suffix.lower() not in IMAGES:
        raise InputError(f"{named} is not in the data folder, and only files there are shown")
    return file


def _inside(folder: Path, path: Path) -> Path | None:
    """The file, if it lies in the folder once links are followed."""
    try:
        real = path.resolve()
        return real if real.is_relative_to(folder.resolve()) and real.is_file() else None
    except (OSError, ValueError, RuntimeError):
        return None


def _row(log: Log, number: int) -> int:
    if not len(rows := np.flatnonzero(log.shots["number"] == number)):
        raise InputError(f"shot {number} is not in the log yet")
    return int(rows[0])


def _images(log: Log, row: int) -> dict[str, str]:
    cells = {name: log.readings.read(name, row, row + 1)[0] for name in single_values(log)}
    return {name: str(cell) for name, cell in cells.items() if str(cell).lower().endswith(IMAGES)}


def _run(path: Path) -> list[str]:
    try:
        run = summary_of(path)
    except InputError:
        return [path.name, "", "", "cannot be read as a log", "", ""]
    cost, buttons = "", [button("Report", data_action="report", data_log=path.name)]
    # Until a run has ended, its log may know only the luckiest shot.
    if run.cause and run.best and run.best.cost is not None:
        objective = Objective.of_summary(run)
        cost = objective.best_of(run)
        if not run.best.unmet:
            cost = f"{objective.name} {cost}"
            buttons.append(button("Best values", data_action="best-of", data_log=path.name))
    return [path.name, when(run.created), f"{run.shots:,}", run.cause or "", cost, join(*buttons)]
