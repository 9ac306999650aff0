"""A whole replay against a simulator: the new log, and the verdict."""

import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotloop.daemon.config.experiment import SimulationSpec
from shotloop.daemon.core.errors import InputError, suggest
from shotloop.daemon.core.records import TRACE_PARTS, Event, Record, package_versions
from shotloop.daemon.log.columns import LogError
from shotloop.daemon.log.reader import Log, open_log
from shotloop.daemon.log.writer import write_log
from shotloop.daemon.replay.choosing import load
from shotloop.daemon.replay.refire import Refired, Refiring, label
from shotloop.daemon.replay.residuals import Residuals, Tolerance
from shotloop.daemon.replay.translation import CostFunction
from shotloop.simulators import SIMULATORS

# How many earlier shots of the bench to allow for. A user's simulator may take seconds a shot.
BUILT_IN_SEARCH, OWN_SEARCH = 1000, 10


def replay(
    log: Log,
    spec: SimulationSpec,
    out: Path | None = None,
    *,
    cost: CostFunction | None = None,
    tolerance: Tolerance | None = None,
    ignore: Collection[str] = (),
    search: int | None = None,
) -> dict[str, Any]:
    """Write the replayed log, by default in replays/ beside it, and say how the two compare."""
    if not len(log):
        raise InputError(f"{log.path} has no shots to replay")
    known = ["cost", *log.readings]
    if unknown := [name for name in ignore if name not in known]:
        raise InputError(f"the log has no reading {unknown[0]!r}; {suggest(unknown[0], known)}")
    # In a folder of its own, so that data/*.h5 never mixes simulated shots with real ones.
    out = out or log.path.parent / "replays" / log.path.name
    _check_destination(out, log)
    if search is None:
        search = BUILT_IN_SEARCH if spec.name in SIMULATORS else OWN_SEARCH

    refiring = Refiring(log, load(spec, log), cost=cost, tolerance=tolerance, ignore=ignore)
    shots = list(refiring.shots(search))
    verdict = _verdict(shots, log)
    skipped = _not_compared(log, verdict["residuals"])
    lost = [name for name in skipped if name in refiring.translator.declared and name not in ignore]
    # A simulator that has lost a reading must not pass for the one that made the log.
    if lost and log.header.simulation and spec.name not in SIMULATORS:
        raise InputError(
            f"{spec.name} does not give the log's reading {lost[0]!r}; "
            f"if it never did, pass --ignore {lost[0]}"
        )
    result = verdict | {
        "log": str(log.path),
        "out": str(out),
        "simulator": spec.model_dump(),
        "head_start": refiring.head_start,
        "not_compared": skipped,
    }
    _write(out, log, shots, result)
    return result


def _verdict(shots: Sequence[Refired], log: Log) -> dict[str, Any]:
    residuals: dict[str, Residuals] = defaultdict(Residuals)
    for refired in shots:
        for difference in refired.differences:
            residuals[difference.name].add(difference)
    if not residuals:
        raise InputError(f"no shot of {log.path} has a reading or a cost that can be compared")
    disagreeing = [row for row, refired in enumerate(shots) if not refired.agrees]
    first = None
    if disagreeing:
        refired = shots[disagreeing[0]]
        first = {
            "shot": refired.shot.number,
            "row": disagreeing[0],
            "values": refired.shot.values,
            "differences": [d.described() for d in refired.differences if not d.agrees],
        }
    return {
        "matched": not disagreeing,
        "shots": sum(bool(refired.differences) for refired in shots),
        "lost": sum(not refired.differences for refired in shots),
        "disagreeing": len(disagreeing),
        "first_disagreement": first,
        "residuals": {
            name: found.described() | {"units": log.header.reading_units.get(name, "")}
            for name, found in residuals.items()
        },
    }


def _not_compared(log: Log, compared: Collection[str]) -> list[str]:
    parts = {f"{name}.{part}" for name in log.readings for part in TRACE_PARTS}
    names = [*map(label, log.readings), "cost"]
    return [name for name in names if name not in compared and name not in parts]


def _check_destination(out: Path, log: Log) -> None:
    if not out.exists():
        return
    if out.samefile(log.path):
        raise InputError(f"{out} is the log itself, which replay never changes; give another --out")
    try:
        with open_log(out) as old:
            if any(event.kind == "replayed" for event in old.events):
                return
    except LogError:
        pass
    raise InputError(f"{out} exists and is not an earlier replay; give another --out")


def _write(out: Path, log: Log, shots: Sequence[Refired], result: dict[str, Any]) -> None:
    """The attempts go in too, so that the new log can be replayed in its turn."""
    header = replace(
        log.header,
        instruments={},
        simulation=result["simulator"],
        origin=str(log.path),
        versions=package_versions(),
    )
    message = f"{result['disagreeing']} of {result['shots']} shots disagree with {log.path.name}"
    records: list[Record] = [
        *(refired.shot for refired in shots),
        *(replace(attempt, readings={}) for attempt in log.attempts),
        *(event for event in log.events if event.kind == "discarded"),
        Event(time.time(), "replayed", message, result),
    ]
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_log(out, header, records)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error}; give another --out") from None
