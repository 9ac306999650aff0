"""The first records of a hold's next log: all that a restart needs of the log before."""

from dataclasses import replace

from shotloop.daemon.config.parameters import starting_at
from shotloop.daemon.core import records as r
from shotloop.daemon.core.codec import plain
from shotloop.daemon.core.enums import EndCause
from shotloop.daemon.core.results import RunResult
from shotloop.daemon.run.run import Run

ROLLED_OVER = "rolled_over"


def carried_over(run: Run, full_log: str) -> tuple[r.Header, r.RunSettings, list[r.Record]]:
    """The last record is an event that holds the full log's result."""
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
    for shot in state.pending.values():
        about = shot.request, shot.started, shot.ask_id, shot.context
        rest.append(r.ShotIssued(shot.number, *about))
        rest += [r.ReadingsKept(shot.number, shot.readings)] if shot.readings else []
    rest += [*map(r.Queued, state.queue), state.position, *filter(None, [state.pause])]
    why = "the log is full, and the hold goes on in the next"
    start = state.whole_space.start
    result = RunResult(EndCause.FINISHED, why, state.stats.rows, run.best, start, None, None)
    # A journal is mended from its log, which has the settings only in this event.
    rest.append(r.Event(now, "started", f"continuing {full_log}", plain({"steering": settings})))
    rest.append(r.Event(now, ROLLED_OVER, f"{full_log} is full", plain({"result": result})))
    return header, settings, rest
