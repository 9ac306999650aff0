"""Fires a log's settings at a simulator, and compares what comes back.

A simulator's noise and drift depend on a shot's index: how many shots its bench had fired before.
A log does not hold that. A failed attempt may or may not have fired, and the bench may have
served earlier runs, so the indices are found from the readings.
"""

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.errors import BadShot, InputError
from shotloop.daemon.core.records import Shot
from shotloop.daemon.log.reader import Log
from shotloop.daemon.objective.evaluate import result_of
from shotloop.daemon.objective.user_functions import describe
from shotloop.daemon.replay.residuals import Difference, Tolerance, compare
from shotloop.daemon.replay.translation import CostFunction, Translator
from shotloop.simulators import Simulator

# So many shots must agree before we believe in a head start, since counts can agree by chance.
OPENING = 6
_ROWS_AT_ONCE = 2000


def label(reading: str) -> str:
    """Keeps a reading called "cost" apart from the shot's own."""
    return "readings/cost" if reading == "cost" else reading


@dataclass
class Refired:
    shot: Shot
    """As the new log will hold it."""
    differences: list[Difference]
    """Empty if a fault left the recorded shot with nothing to compare."""

    @property
    def agrees(self) -> bool:
        return all(difference.agrees for difference in self.differences)

    @property
    def distance(self) -> tuple[int, float]:
        """Orders candidates by how near they come. The product is free of the readings' units."""
        missed = [difference for difference in self.differences if not difference.agrees]
        return len(missed), math.prod(d.square for d in missed if math.isfinite(d.square))


class Refiring:
    """Fires a log's shots at a simulator, in order."""

    def __init__(
        self,
        log: Log,
        simulator: Simulator,
        *,
        cost: CostFunction | None = None,
        tolerance: Tolerance | None = None,
        ignore: Collection[str] = (),
    ) -> None:
        self._log, self._simulator = log, simulator
        self._tolerance, self._ignore = tolerance or Tolerance(), set(ignore)
        self.translator = Translator(log, simulator, cost)
        self._attempts = {attempt.number for attempt in log.attempts}
        # On real hardware no index is the right one, and the nearest would flatter the simulator.
        self._aligning = log.header.simulation is not None
        self.head_start = 0

    def shots(self, search: int = 0) -> Iterator[Refired]:
        """Each shot in turn. The bench may have fired up to `search` shots before the first."""
        replayed = self._follow(self._recorded(), 0)
        opening = list(islice(replayed, OPENING))
        if self._aligning and len(opening) == OPENING and not all(one.agrees for one in opening):
            recorded = self._log.rows(0, OPENING, traces=True)
            for first in range(1, search + 1):
                if all(one.agrees for one in self._follow(iter(recorded), first)):
                    self.head_start = first
                    return self._follow(self._recorded(), first)
        return chain(opening, replayed)

    def _recorded(self) -> Iterator[Shot]:
        for first in range(0, len(self._log), _ROWS_AT_ONCE):
            yield from self._log.rows(first, first + _ROWS_AT_ONCE, traces=True)

    def _follow(self, shots: Iterator[Shot], first: int) -> Iterator[Refired]:
        """The next shot's index lies from `low` to `high`: a fault widens that, a match narrows."""
        low = high = first
        faults = sorted(self._attempts, reverse=True) if self._aligning else []
        for shot in shots:
            while faults and faults[-1] < shot.number:
                faults.pop()
                high += 1
            if shot.status == "failed" and shot.number in self._attempts:
                yield Refired(replace(shot, readings={}), [])
                continue
            found, low, high = self._narrow(shot, low, high)
            yield found
            low, high = low + 1, high + 1

    def _narrow(self, shot: Shot, low: int, high: int) -> tuple[Refired, int, int]:
        """The shot at the lowest index that agrees, that index, and the highest that agrees."""
        misses = []
        for index in range(low, high + 1):
            if (found := self._fire(shot, index)).agrees:
                higher = (i for i in range(high, index, -1) if self._fire(shot, i).agrees)
                return found, index, next(higher, index)
            misses.append(found)
        if self.translator.was_out_of_range(shot):
            return Refired(misses[0].shot, []), low, high
        nearest = min(range(len(misses)), key=lambda i: misses[i].distance)
        return misses[nearest], low + nearest, low + nearest

    def _fire(self, recorded: Shot, index: int) -> Refired:
        translator = self.translator
        simulated = self._simulate(recorded, index)
        try:
            outcome = translator.outcome(simulated, recorded)
            evaluated = translator.result(outcome, recorded.values)
        except Exception as error:
            raise InputError(f"shot {recorded.number} gives no cost: {describe(error)}") from error
        result = dict(vars(evaluated or result_of(outcome, ShotStatus.OK)))
        del result["unstored"]
        differences = [
            compare(label(name), value, result["readings"].get(name), self._tolerance)
            for name, value in recorded.readings.items()
            if name in translator.given and name not in self._ignore
        ]
        if evaluated:
            if recorded.status != "failed" and translator.knows_cost and "cost" not in self._ignore:
                differences.append(compare("cost", recorded.cost, result["cost"], self._tolerance))
        elif all(found.agrees and not found.largest > 0 for found in differences):
            # Whatever the cost function is, the same readings give the same cost.
            result |= {key: getattr(recorded, key) for key in ("status", "cost", "uncertainty")}
        else:
            result |= translator.borrowed_cost(simulated)
        return Refired(replace(recorded, **result), differences)

    def _simulate(self, shot: Shot, index: int) -> dict[str, Any]:
        try:
            return self._simulator.readings(dict(shot.values), index)
        except BadShot:
            return {"cost": None}
        except (Exception, SystemExit) as error:
            raise InputError(
                f"at shot {shot.number} the simulator raised {describe(error)}"
            ) from error
