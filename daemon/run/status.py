"""The answer to `status`."""

from typing import Any

from shotloop.daemon.run.run import Run
from shotloop.daemon.run.station import Station


def status_of(station: Station) -> dict[str, Any]:
    run, log, operator = station.run, station.storage.log, station.operator
    status: dict[str, Any] = {
        "state": station.state,
        "name": station.experiment.name,
        "kind": station.experiment.shot.kind,
        "log": str(log) if log else None,
        "shots": run.tally.rows if run else 0,
        "phase": _phase(station),
        "waiting_for": _waiting_for(station) or None,
        "parked": operator.parked if operator else None,
        "queue": station.memory.queue,
    }
    return status | (_of_run(run) if run else _OF_NO_RUN)


_OF_NO_RUN: dict[str, Any] = {
    **dict.fromkeys(["cause", "reason", "budget", "elapsed", "remaining", "best", "result"]),
    **dict.fromkeys(["steering", "seconds_per_shot"]),
    **dict.fromkeys(["spent", "pending", "bad", "failed", "fallbacks"], 0),
    "instruments": {},
}


def _of_run(run: Run) -> dict[str, Any]:
    tally, cause, over = run.tally, run.ending or run.pause, run.result is not None
    return {
        "cause": cause.kind if cause else None,
        "reason": cause.reason if cause else None,
        "budget": run.rules.shots,
        "elapsed": None if over else run.elapsed,
        "remaining": None if over else tally.seconds_left(run.rules, run.elapsed),
        "best": run.best,
        "result": run.result,
        "steering": vars(run.steering),
        "seconds_per_shot": tally.seconds_per_shot,
        "spent": tally.spent,
        "pending": len(run.pending),
        "bad": tally.statuses["bad"],
        "failed": tally.statuses["failed"],
        "fallbacks": tally.fallbacks,
        "instruments": {
            name: {
                "identity": run.header.instruments.get(name),
                "faults": tally.faults[name],
                "last_fault": tally.last_fault.get(name),
            }
            for name in run.experiment.instruments
        },
    }


def _phase(station: Station) -> str | None:
    if (run := station.run) is None or station.state == "idle":
        return None
    if run.ending:
        return "closing" if run.result else "parking"
    if not run.connected:
        return "starting"
    return "confirming" if run.confirmation else "optimising"


def _waiting_for(station: Station) -> str:
    run, operator = station.run, station.operator
    if operator and (job := operator.jobs.job) and job.kind in ("connect", "move", "park"):
        return "the apparatus to connect" if job.kind == "connect" else "the knobs to arrive"
    if run is None or station.state == "idle":
        return ""
    if run.result:
        return "the log to be written"
    if run.pause and not run.ending:
        return {"collapse": "the signal to return", "silence": "the lab"}.get(
            run.pause.kind, "resume"
        )
    if operator:
        return f"the apparatus: {operator.blocked}" if operator.blocked else run.waiting_for
    return "the lab to tell" if run.pending else run.waiting_for or "the lab to ask"
