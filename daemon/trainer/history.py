"""Picks the earlier logs that a run learns from, and gives them to its optimiser."""

import glob
from collections.abc import Callable, Iterator
from pathlib import Path

from shotloop.daemon.config.search import RECENT
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Header, RunSettings, Shot
from shotloop.daemon.log.columns import naming_damage
from shotloop.daemon.log.history import newest_first
from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.trainer.warm_start import EarlierRun, earlier_run

# The other strategies take earlier shots for their own, which another day's would mislead.
KEEP_RUNS_APART = ("auto", "hold")
# Of a history, the latest runs are read until there are so many, or so many shots.
MOST_RUNS, MOST_SHOTS = 30, 6000
MOST_OPENED, MOST_NAMED = 1000, 20
# A hold's shots lie round one moving point, so only the latest say anything.
# A hold that learns from tunings keeps no more of theirs either.
HOLD_SHOTS = 400
# What a data folder has beside its logs.
_OUR_OTHER_FILES = ("*.result.json", "memory.json", "*.journal*", "*.damaged", "*.html")


def teach(
    log: Path,
    header: Header,
    settings: RunSettings,
    learn: Callable[[Shot], None],
    new_run: Callable[[], None],
) -> list[str]:
    """Give the run whose log this is its earlier runs, oldest first. Returns notices."""
    runs, notices = [], []
    for path in map(Path, settings.warm_start):
        try:
            runs.append(named_run(path, header))
            notices.append("; ".join(runs[-1].account))
        except InputError as error:
            notices.append(f"no warm start: {error}")
    keeps_apart = settings.strategy in KEEP_RUNS_APART
    if settings.history and keeps_apart:
        found, account = _history(log, header, settings)
        runs, notices = runs + found, notices + account
    elif settings.history:
        notices.append(f"the strategy {settings.strategy} learns only from logs that are named")
    for run in sorted(runs, key=lambda run: run.created) if keeps_apart else runs:
        for shot in run.shots:
            learn(shot)
        if keeps_apart and run.shots:
            new_run()
    return notices


def named_run(path: Path, header: Header) -> EarlierRun:
    with naming_damage(path), open_log(path) as log:
        searched = _rows_before_hold(log)
        only_held = range(max(0, len(log) - HOLD_SHOTS), len(log))
        return earlier_run(log, header, range(searched) or only_held)


def _history(
    own: Path, header: Header, settings: RunSettings
) -> tuple[list[EarlierRun], list[str]]:
    runs: list[EarlierRun] = []
    faults, shots = [], 0
    matched = {path for pattern in settings.history for path in _matches(pattern)}
    recent = set(own.parent.glob("*.h5")) if RECENT in settings.history else set()
    candidates = (matched | recent) - {own, *map(Path, settings.warm_start)}
    most = HOLD_SHOTS if settings.holds else MOST_SHOTS
    for path in newest_first(candidates)[:MOST_OPENED]:
        if len(runs) >= MOST_RUNS or shots >= most:
            break
        try:
            with naming_damage(path), open_log(path) as log:
                if not _suits(log.header, header, matched=path in matched, holds=settings.holds):
                    continue
                end = _rows_before_hold(log)
                run = earlier_run(log, header, range(max(0, end - most), end))
        except InputError as error:
            faults.append(f"passed over: {error}")
            continue
        runs += [run] if run.shots else []
        shots += len(run.shots)
    if len(faults) > MOST_NAMED:
        faults[MOST_NAMED:] = [f"{len(faults) - MOST_NAMED} more files were passed over"]
    if not runs:
        places = (str(own.parent) if each == RECENT else each for each in settings.history)
        return [], [*faults, f"there is no earlier run to learn from in {', '.join(places)}"]
    count = f"{len(runs)} earlier runs" if len(runs) > 1 else "1 earlier run"
    remarks = dict.fromkeys(remark for run in runs for remark in run.account[1:])
    account = f"learned from {shots} shots of {count}, up to {runs[0].name}"
    return runs, [*faults, "; ".join([account, *(f"for one or more, {each}" for each in remarks)])]


def _matches(pattern: str) -> Iterator[Path]:
    # Not pathlib, which takes no absolute pattern.
    for path in map(Path, glob.iglob(pattern, recursive=True) if pattern != RECENT else ()):  # noqa: PTH207
        if path.is_file() and not any(map(path.match, _OUR_OTHER_FILES)):
            yield path.resolve()


def _suits(then: Header, now: Header, *, matched: bool, holds: bool) -> bool:
    """A pattern may reach another experiment's logs.

    A hold's own stage has only holds, so it takes the stages that have its objective.
    """
    is_ours = then.name == now.name and not then.origin
    same_stage = then.stage == now.stage or not (then.stage and now.stage)
    is_like = same_stage or (holds and then.objective == now.objective)
    return (matched or is_ours) and is_like and not then.continues


def _rows_before_hold(log: Log) -> int:
    """All of them, unless the run ended as a hold."""
    began = None
    for event in log.events:
        steering = event.data.get("steering", event.data)
        if event.kind in ("started", "steered") and "strategy" in steering:
            began = (began or event.time) if steering["strategy"] == "hold" else None
    return len(log) if began is None else int((log.shots["started"] < began).sum())
