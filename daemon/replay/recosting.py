"""Writes a log again, with the costs of another objective."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from shotloop.daemon.config.objective import ObjectiveSpec
from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import BadShot, InputError
from shotloop.daemon.core.records import Record, Shot, ShotResult
from shotloop.daemon.log.layout import Layout
from shotloop.daemon.log.reader import Log
from shotloop.daemon.log.summary import drop_summary
from shotloop.daemon.log.writer import LogWriter
from shotloop.daemon.objective.evaluate import evaluate
from shotloop.daemon.objective.logged import outcome_of
from shotloop.daemon.objective.user_functions import describe
from shotloop.daemon.replay.choosing import load_cost

# The others quote costs of the old objective.
_EVENTS_KEPT = ("started", "discarded", "steered", "failed", "clock")


def write_recosted(log: Log, objective: ObjectiveSpec, out: Path) -> list[ShotResult]:
    """Returns each row's result, without readings. Raises InputError if none gets a cost."""
    function = load_cost(objective.function) if objective.function else None
    header = replace(log.header, objective=objective.of_cost, trade_off={}, origin=log.path.name)
    layout = Layout(header)
    # A failed shot with an attempt of its number was spoilt; any other only lacked its cost.
    spoilt = {attempt.number for attempt in log.attempts}
    results = []
    for shots in log.whole_rows():
        for shot in shots:
            stays = shot.status is ShotStatus.BAD or shot.number in spoilt
            old = ShotResult(shot.status, note=shot.note)
            results.append(old if stays else _recosted(shot, log, objective, function))
        layout.fit(list(_with(shots, results[-len(shots) :])))
    if not any(result.status is ShotStatus.OK for result in results):
        failed_first = sorted(results, key=lambda result: result.status is not ShotStatus.FAILED)
        why = next((result.note for result in failed_first if result.note), "it has no good shot")
        raise InputError(f"no shot of {log.path.name} gets a cost: {why}")
    others: list[Record] = [*log.attempts, *(e for e in log.events if e.kind in _EVENTS_KEPT)]
    layout.fit(others)
    out.parent.mkdir(parents=True, exist_ok=True)
    writer = LogWriter(out, layout)
    for shots in log.whole_rows():
        writer.append(list(_with(shots, results[writer.shots : writer.shots + len(shots)])))
    writer.append(others)
    writer.publish(live=False)
    drop_summary(out)
    writer.verify()
    return results


def _recosted(
    shot: Shot, log: Log, objective: ObjectiveSpec, function: Callable[..., Any] | None
) -> ShotResult:
    outcome = outcome_of(shot, log.header, objective.needs(shot.readings))
    try:
        if function:
            outcome.absorb(function(dict(outcome.readings)))
    except BadShot as error:
        return ShotResult(ShotStatus.BAD, note=str(error))
    except Exception as error:
        return ShotResult(ShotStatus.FAILED, note=f"the cost function raised {describe(error)}")
    try:
        return replace(evaluate(outcome, objective, shot.values), readings={})
    except ValueError as error:
        return ShotResult(ShotStatus.FAILED, note=str(error))


def _with(shots: list[Shot], results: list[ShotResult]) -> Iterator[Shot]:
    for shot, new in zip(shots, results, strict=True):
        yield replace(
            shot, status=new.status, cost=new.cost, uncertainty=new.uncertainty, note=new.note
        )
