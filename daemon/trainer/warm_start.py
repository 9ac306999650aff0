"""The shots of an earlier log, as this run's parameters describe them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Header, Values
from shotloop.daemon.log.reader import Log, open_log


def check_warm_start(path: Path, parameters: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise InputError if nothing could be learned from the log."""
    with open_log(path) as log:
        _shared_names(log, parameters)


def earlier_shots(
    path: Path, header: Header
) -> tuple[list[tuple[Values, float, float | None]], int]:
    """The (values, cost, uncertainty) that lie within this run's limits, and the log's length.

    A parameter that the log lacks is taken to have stood at its start.
    """
    space = space_from(header.parameters, header.constraints)
    shots = []
    with open_log(path) as log:
        names = _shared_names(log, header.parameters)
        costs, uncertainties = log.cost.tolist(), log.shots["uncertainty"].tolist()
        for old, cost, stated, informative in zip(
            log.settings(), costs, uncertainties, log.informative, strict=True
        ):
            values = space.start | {name: old[name] for name in names}
            if informative and not space.violations(values):
                shots.append((space.snap(values), cost, None if math.isnan(stated) else stated))
        return shots, len(log)


def _shared_names(log: Log, parameters: Mapping[str, Mapping[str, Any]]) -> list[str]:
    old = log.header.parameters
    if not (names := [name for name in parameters if name in old]):
        raise InputError(f"{log.path.name} has none of these parameters, but {', '.join(old)}")
    for name in names:
        then, now = old[name].get("units"), parameters[name].get("units")
        if then and now and then != now:
            raise InputError(f"{log.path.name} has {name} in {then}, but this experiment in {now}")
    return names
