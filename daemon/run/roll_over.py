"""Takes a hold on into a new journal and log, between two of its shots or during one."""

from dataclasses import replace
from pathlib import Path

from shotloop.daemon.config.parameters import starting_at
from shotloop.daemon.core import records as r
from shotloop.daemon.core.codec import plain
from shotloop.daemon.core.enums import EndCause, PauseCause
from shotloop.daemon.core.results import RunResult
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.storage import Storage

ROLLED_OVER = "rolled_over"
CARRIED_SHOTS = 1000


def roll_over(run: Run, storage: Storage) -> Path | None:
    """The new log, unless the run is no hold or is about to end."""
    state, full = run.state, storage.log
    is_ending = state.stop_requested or state.confirmation
    if is_ending or not (full and state.settings.holds) or run.cause is PauseCause.STORAGE:
        return None
    header, settings, rest = _carried_over(run, full.name)
    try:
        log = storage.roll_over([header, settings, *rest])
    except OSError as error:
        run.pause(PauseCause.STORAGE, f"cannot begin the next log: {error}")
        return None
    run.model.roll_over()
    state.apply(header)
    state.apply(settings)
    run.outbox.announce(ROLLED_OVER, f"logging to {log}", log=str(log), full=str(full))
    return log


def _carried_over(run: Run, full_log: str) -> tuple[r.Header, r.RunSettings, list[r.Record]]:
    """All that a restart needs of the full log. The last record, an event, holds its result."""
    state, now = run.state, run.clock.wall
    header = replace(
        state.header,
        parameters=starting_at(state.header.parameters, run.model.best_values()),
        created=now,
        code=state.header.code[-1:],
        continues=full_log,
        spent_before=state.stats.spent,
        elapsed_before=run.elapsed,
    )
    oldest = min(state.pending, default=run.persistent.next_shot)
    discarded = [span for span in state.settings.discarded if span[1] >= oldest]
    settings = replace(state.settings, discarded=discarded, warm_start=[], history=[])
    rest: list[r.Record] = [r.Connected(), r.ContextRead(dict(state.context))]
    if run.experiment.shot.external:
        overdue = list(state.overdue.values())[-CARRIED_SHOTS:]
        told = {number: fate[:3] for number, fate in list(state.told.items())[-CARRIED_SHOTS:]}
        rest.append(r.EarlierShots(overdue, told))
    rest += [*state.pending.values(), *map(r.Queued, state.queue)]
    rest += [state.position, *filter(None, [state.pause])]
    why = "the log is full, and the hold goes on in the next"
    start = state.whole_space.start
    result = RunResult(EndCause.FINISHED, why, state.stats.rows, run.best, start, None, None)
    # A journal is mended from its log, which has the settings only in this event.
    rest.append(r.Event(now, "started", f"continuing {full_log}", plain({"steering": settings})))
    rest.append(r.Event(now, ROLLED_OVER, f"{full_log} is full", plain({"result": result})))
    return header, settings, rest
