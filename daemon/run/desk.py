"""Serves a lab whose own sequencer takes the shots: `ask`, `tell`, and a client gone silent."""

import math
from collections import deque
from collections.abc import Collection
from typing import Any

from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.records import MAX_READINGS
from shotloop.daemon.objective.outcome import Outcome
from shotloop.daemon.run.ledger import Flight
from shotloop.daemon.run.run import Run

MAX_PENDING = 1000
# A client is late when it takes ten times as long as it lately has, and at least a minute.
LATE_FACTOR, LATE_AT_LEAST = 10, 60.0
LATE_BEFORE_ANY_SHOT = 1800.0


class Desk:
    def __init__(self, run: Run) -> None:
        self.run, self.turn = run, run.turn
        self._heard = self.turn.now
        self._gaps: deque[float] = deque(maxlen=200)
        self._latencies: deque[float] = deque(maxlen=50)
        self._overtaken_before = 0
        """The lab has told a later shot than these, or is waiting for them to be out of the way."""

    def ask(self) -> Flight | None:
        self._hear()
        if len(self.run.pending) >= MAX_PENDING:
            raise Refused("too_many_pending", f"{MAX_PENDING} shots await a tell; tell some first")
        flight = self.run.take()
        if flight is None:
            self._overtaken_before = self.run.memory.next_shot
        return flight

    def tell(self, number: int, outcome: Outcome) -> dict[str, Any]:
        run = self.run
        flight = run.pending.get(number) or run.overdue.get(number)
        if flight is None and number not in run.told:
            raise Refused("unknown_shot", f"shot {number} was not given out in this run")
        result = self._checked(outcome)
        if flight is None:
            status = "retake" if outcome.retake else result["status"]
            if run.told[number] != (status, result["cost"] if status == "ok" else None):
                then, cost = run.told[number]
                earlier = f"a cost of {cost}" if then == "ok" else f"{then!r}"
                raise Refused("conflict", f"shot {number} was already told, with {earlier}")
            return {"shot": number, "counted": False}
        self._hear()
        self._latencies.append(self.turn.wall - flight.started)
        self._overtaken_before = max(self._overtaken_before, number)
        flight.readings = result["readings"]
        if not outcome.retake:
            run.complete(flight, **result)
        elif number in run.overdue:
            run.abandon(flight, "not_ready", "the lab was not ready")
        else:
            run.retake(flight, "not_ready", "the lab was not ready")
        return {"shot": number, "counted": True}

    @property
    def farewell(self) -> float:
        """Seconds to stay after a run: for the shot that the lab still holds, or its next ask."""
        return 2.0 + (3 * max(self._latencies, default=LATE_AT_LEAST) if self.run.overdue else 0)

    def advance(self) -> None:
        run = self.run
        if run.result:
            return
        if not run.connected:
            run.note("connected", "waiting for the lab to ask for a shot")
        if run.ending:
            for flight in list(run.pending.values()):
                run.abandon(flight, "expired", "the run ended before the lab told of it")
            run.close()
            return
        self._expire()
        if run.pause:
            self._heard = self.turn.now
        elif (quiet := self.turn.now - self._heard) > self._silence_limit():
            run.hold("silence", f"the lab has neither asked nor told for {quiet:.0f} s")

    def _checked(self, outcome: Outcome) -> dict[str, Any]:
        """Nothing is half kept: a tell that is refused can be mended and sent again."""
        try:
            outcome.conclude(self.run.experiment.objective)
        except ValueError as error:
            raise Refused("bad_argument", str(error)) from None
        result = outcome.result()
        if result["note"]:
            raise Refused("bad_argument", result["note"])
        if self.run.surplus_readings(result["readings"]):
            raise Refused("too_large", f"a run may have {MAX_READINGS} different reading names")
        return result

    def _hear(self) -> None:
        self._gaps.append(self.turn.now - self._heard)
        self._heard = self.turn.now
        if self.run.pause and self.run.pause.kind == "silence":
            self.run.resume("the lab is back")

    def _silence_limit(self) -> float:
        if limit := self.run.experiment.health.silence:
            return limit
        if not self.run.experiment.health.watch:
            return math.inf
        return _late([*self._gaps, *self._latencies] if self._latencies else [])

    def _expire(self) -> None:
        """Give up on the oldest shot if it is past its deadline, or plainly lost."""
        run = self.run
        if (flight := next(iter(run.pending.values()), None)) is None:
            return
        age = self.turn.wall - flight.started
        overtaken = flight.number < self._overtaken_before and age > _late(self._latencies)
        if overtaken or age > run.experiment.shot_timeout:
            message = f"the lab did not tell of it within {age:.3g} s"
            flight.order.failures += 1
            if flight.order.failures <= run.experiment.shot.retries:
                run.retake(flight, "expired", message)
            else:
                run.abandon(flight, "expired", message)
                run.planner.drop(flight.order)


def _late(usual: Collection[float]) -> float:
    return max(LATE_AT_LEAST, LATE_FACTOR * max(usual)) if usual else LATE_BEFORE_ANY_SHOT
