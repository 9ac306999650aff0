"""Picks a point of a trade-off's front, and makes a run that tunes on from it."""

from dataclasses import replace

from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.records import Header
from shotloop.daemon.core.results import Best


def point_of(front: list[Best], index: int) -> Best:
    if not front:
        why = "it needs a run with several objectives, and a good shot"
        raise Refused("no_result", f"there is no front: {why}")
    if index >= len(front):
        raise Refused(
            "bad_argument", f"the front has the points 0 to {len(front) - 1}, not {index}"
        )
    return front[index]


def tuning_on(header: Header, point: Best) -> Header:
    """The first objective alone, with the others bound to be no worse than at the point.

    Shots may cross those bounds, unless the file has a limit on every shot for that reading.
    """
    limits, units = dict(header.limits), dict(header.reading_units)
    for text, sense in list(header.trade_off.items())[1:]:
        end = "min" if sense == "maximize" else "max"
        name = f"({text})" if text in limits else text
        limits[name] = {end: point.readings[text], "may_cross": True}
        units |= {name: units[text]} if text in units else {}
    return replace(header, trade_off={}, limits=limits, reading_units=units)
