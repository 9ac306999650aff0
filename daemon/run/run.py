"""The life of one run, whatever takes its shots: issue, settle, retry, pause, confirm, end."""

import math
from dataclasses import replace
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.records import (
    MAX_READINGS,
    PAUSE_SOURCES,
    Attempt,
    Header,
    Setting,
    Shot,
    Values,
)
from shotloop.daemon.run.confirmation import affordable_repeats
from shotloop.daemon.run.health import Finding, HealthMonitor
from shotloop.daemon.run.ledger import SAFE_PAUSES, Cause, Flight, Ledger
from shotloop.daemon.run.planner import Order
from shotloop.daemon.run.turn import Memory, Turn

# A graver pause replaces a lighter one, never the other way round.
_GRAVITY = {"silence": 0, "collapse": 1, "user": 2, "interlock": 4}
_REFERENCES = ("reference", "recovery")
_BAD_BEFORE_ALERT = 20


class Run(Ledger):
    def __init__(self, experiment: Experiment, turn: Turn, memory: Memory, header: Header) -> None:
        super().__init__(turn, memory, header)
        self.experiment = experiment
        self.watch = HealthMonitor()
        self.stop_request = ""
        self.waiting_for = ""
        self._next_start = self._next_pause_shot = -math.inf

    @property
    def elapsed(self) -> float:
        return self.turn.wall - self.header.created

    @property
    def wants_safe(self) -> bool:
        return self.pause is not None and self.pause.kind in SAFE_PAUSES

    @property
    def out_of_time(self) -> bool:
        return self.elapsed >= (self.rules.duration or math.inf)

    @property
    def _lab_wants_shots(self) -> bool:
        return self.experiment.shot.external and self._budget_left() > 0

    # Issuing shots

    def take(self) -> Flight | None:
        """Issue the next shot, or say in `waiting_for` why there is none."""
        self.waiting_for = ""
        if self.ending or self.wants_safe or not self.connected:
            return None
        if not self.turn.reached(self._next_start):
            self.waiting_for = "the shot period"
            return None
        if (order := self._order_in_pause() if self.pause else self._order()) is None:
            return None
        order = self.planner.within_reach(order)
        number, now = self.memory.next_shot, self.turn.now
        self.record(
            Setting(number, order.values, order.source, self.turn.wall, order.seen, order.proposal)
        )
        self.pending[number].order = order
        if period := self.experiment.shot.period:
            # Keep to the grid, so that small delays do not add up.
            on_time = now - self._next_start < period / 2
            self._next_start = (self._next_start if on_time else now) + period
        return self.pending[number]

    def _order(self) -> Order | None:
        self.advance()
        planner = self.planner
        if self.ending or self._budget_left() <= 0:
            self.waiting_for = "the results of pending shots"
            return None
        if self.confirmation:
            return planner.orders.popleft() if planner.orders else self._confirming_order()
        if self._stop_reason():
            self.waiting_for = "the model"
            return None
        if planner.orders:
            return planner.orders.popleft()
        if (wanted := self.reference()) and not self._is_pending("reference"):
            return Order(wanted, "reference")
        shot = self.experiment.shot
        if self.experiment.optimizer.wait_for_model and not planner.proposals:
            order = None
        else:
            order = planner.propose(may_wait=not shot.external)
        if order is None:
            self.waiting_for = "the model"
            return None
        if order.source != "approach":
            planner.orders.extend(Order(order.values, "repeat") for _ in range(shot.repeats - 1))
        return order

    def _confirming_order(self) -> Order | None:
        assert self.confirmation is not None
        promised = (flight.order.source for flight in self.pending.values())
        if source := self.confirmation.next_source(promised):
            return Order(self.confirmation.settings[source], source)
        self.waiting_for = "the results of pending shots"
        return None

    def _order_in_pause(self) -> Order | None:
        orders, keep_warm = self.planner.orders, self.experiment.shot.keep_warm
        for order in orders:
            if order.source in ("manual", *PAUSE_SOURCES):
                orders.remove(order)
                return order
        if self.pending or not self.turn.reached(self._next_pause_shot):
            return None
        if self.pause and self.pause.kind == "collapse" and (wanted := self.reference()):
            self._schedule_pause_shot(collapsed=True)
            return Order(wanted, "recovery")
        if keep_warm:
            self._schedule_pause_shot(collapsed=False)
            return Order(self.planner.best_values(), "keep-warm")
        return None

    def _schedule_pause_shot(self, *, collapsed: bool) -> None:
        retry = self.experiment.health.retry if collapsed else math.inf
        keep_warm = self.experiment.shot.keep_warm or math.inf
        self._next_pause_shot = self.turn.now + min(retry, keep_warm)

    def _is_pending(self, source: str) -> bool:
        return any(flight.order.source == source for flight in self.pending.values())

    def _budget_left(self) -> float:
        return (self.rules.shots or math.inf) - self.tally.spent - len(self.pending)

    # Settling them

    def complete(self, flight: Flight, **result: Any) -> None:
        """Log a result: the fields of `Shot` that the setting does not give."""
        order = flight.order
        result = {"started": flight.started, "finished": self.turn.wall} | result
        shot = Shot(flight.number, order.values, source=order.source, seen=order.seen, **result)
        if surplus := self.surplus_readings(shot.readings):
            shot.readings = {k: v for k, v in shot.readings.items() if k not in surplus}
            shot.note += (
                f" A run may have {MAX_READINGS} reading names; the new ones were left out."
            )
        self.record(shot)
        self.turn.announce("shot", "", row=self.tally.rows - 1, shot=shot)
        statuses = self.tally.statuses
        if shot.status == "bad" and statuses["bad"] == _BAD_BEFORE_ALERT and not statuses["ok"]:
            message = f"{_BAD_BEFORE_ALERT} shots have been bad and none good; the search goes on"
            self.note("no_signal", message, alert=True)
        if shot.status != "failed":
            if finding := self.examine(shot):
                self._respond(finding)
            return
        self.note("failed", f"shot {shot.number} failed: {shot.note}", shot=shot.number)
        if self.tally.failed_in_a_row >= self.experiment.shot.max_failures:
            self.hold("failure", f"{self.tally.failed_in_a_row} shots in a row failed: {shot.note}")

    def surplus_readings(self, readings: dict[str, Any]) -> set[str]:
        new = readings.keys() - self.reading_names
        return new if len(self.reading_names) + len(new) > MAX_READINGS else set()

    def retake(self, flight: Flight, stage: str, message: str, instrument: str = "") -> None:
        """The attempt gave no result. Its setting goes again, under a new number."""
        self.abandon(flight, stage, message, instrument)
        if self.planner.allows(flight.order.values) or flight.order.source == "approach":
            self.planner.orders.appendleft(flight.order)

    def fail(self, flight: Flight, stage: str, message: str, instrument: str = "") -> None:
        """A fault ended the attempt. Retake it, up to a point."""
        flight.order.failures += 1
        if flight.order.failures <= self.experiment.shot.retries:
            self.retake(flight, stage, message, instrument)
            return
        self.complete(flight, status="failed", note=message, readings=flight.readings)
        self.abandon(flight, stage, message, instrument)

    def abandon(self, flight: Flight, stage: str, message: str, instrument: str = "") -> None:
        times = flight.started, self.turn.wall
        number, values = flight.number, flight.order.values
        self.record(Attempt(number, values, *times, stage, message, instrument, flight.readings))
        self.turn.announce("attempt", message, shot=number, stage=stage, instrument=instrument)

    # Health

    def examine(self, shot: Shot) -> Finding | None:
        if not self.experiment.health.watch or shot.source == "keep-warm":
            return None
        point, reference = self.whole_space.encode(shot.values), shot.source in _REFERENCES
        return self.watch.update(shot.number, point, shot.values, shot.cost, reference=reference)

    def reference(self) -> Values | None:
        """Where the watch wants a shot. If steering has put that out of reach, it starts over."""
        if self.watch.wanted is not None and not self.planner.allows(self.watch.wanted):
            self.watch = HealthMonitor()
        wanted: Values | None = self.watch.wanted
        return wanted

    def _respond(self, finding: Finding) -> None:
        if self.ending:
            return
        if finding.kind in ("drift", "recovered"):
            self.note(finding.kind, finding.message, alert=True, since=finding.since)
            if finding.kind == "recovered" and self.pause and self.pause.kind == "collapse":
                self.resume("the signal is back")
            return
        self.note(finding.kind, finding.message, since=finding.since)
        self.discard(finding.since, self.memory.next_shot - 1)
        self.hold(finding.kind, finding.message)

    def discard(self, first: int, last: int) -> None:
        if [first, last] not in (spans := self.steering.discarded):
            message = f"the model will not learn from shots {first} to {last}"
            self.note("discarded", message, first=first, last=last)
            self.retrain(discarded=[*spans, [first, last]])

    def retrain(self, **changes: Any) -> None:
        """Change what the model knows or may do."""
        self.record(replace(self.steering, epoch=self.steering.epoch + 1, **changes))

    # Pausing and ending

    def hold(self, kind: str, reason: str) -> None:
        gravity = _GRAVITY.get(kind, 3)
        if self.result or (self.pause and _GRAVITY.get(self.pause.kind, 3) >= gravity):
            return
        self.note("paused", reason, alert=kind != "user", cause=kind)
        self._schedule_pause_shot(collapsed=kind == "collapse")

    def resume(self, reason: str) -> None:
        if self.pause and not self.ending:
            self.note("resumed", reason)

    def advance(self) -> None:
        """Apply the stop rules."""
        if self.ending or not self.connected:
            return
        if self.pause:
            if self.out_of_time and self.pause.kind in ("collapse", "silence"):
                self.end("finished", f"the time ran out during a pause: {self.pause.reason}")
            return
        # An external lab that asks ahead goes on into the confirmation. Others' shots all count.
        may_begin = not self.pending or self._lab_wants_shots
        if not self.confirmation and may_begin and (reason := self._stop_reason()):
            self._begin_confirmation(reason)
        if self.confirmation and not self.pending:
            more = self.planner.orders or self.confirmation.next_source(())
            if not more or self._budget_left() <= 0:
                self.end("stopped" if self.stop_request else "finished", self.confirmation.reason)

    def _stop_reason(self) -> str:
        planner = self.planner
        if planner.exhausted and not planner.proposals and not planner.orders:
            return "the grid is complete"
        reserve = self._affordable(self.rules.shots or math.inf)[1]
        rule = self.tally.stop_reason(self.rules, len(self.pending), self.elapsed, reserve)
        return self.stop_request or rule

    def _affordable(self, budget: float) -> tuple[int, int]:
        if (best := self.planner.best()) is None:
            return 0, 0
        if self.rules.duration and (pace := self.tally.seconds_per_shot):
            budget = min(budget, self.rules.duration / pace)
        steps = self.planner.steps_between(best["values"], self.planner.space.start)
        return affordable_repeats(self.rules.confirm, budget, steps)

    def _begin_confirmation(self, reason: str) -> None:
        planner = self.planner
        # An external lab must not be refused a shot, so it gets the model's word as it stands.
        if not planner.model_is_current and (
            self.experiment.optimizer.wait_for_model
            or (not self._lab_wants_shots and planner.be_patient())
        ):
            self.waiting_for = "the model"
            return
        for order in [order for order in planner.orders if order.source != "manual"]:
            planner.orders.remove(order)
            planner.drop(order)
        best = planner.within_limits(planner.best(final=True))
        repeats = self._affordable(self.rules.shots or math.inf)[0]
        self.note("confirming", reason, best=best, start=planner.space.start, repeats=repeats)

    def end(self, kind: str, reason: str) -> None:
        """Take no more shots. An abort overrides a gentler ending."""
        if not self.result and (
            not self.ending or (kind == "aborted" and self.ending.kind != kind)
        ):
            self.note("ending", reason, cause=kind)

    @property
    def best(self) -> dict[str, Any] | None:
        best: dict[str, Any] | None = (self.result or self.conclusion())["best"]
        return best

    def conclusion(self) -> dict[str, Any]:
        """The best setting as far as it is known, and the confirmation if there was one."""
        best = self.planner.best(final=self.ending is not None)
        summary = self.confirmation.summary() if self.confirmation else None
        if (
            summary
            and (side := summary["start" if summary["verdict"] == "worse" else "best"])["repeats"]
        ):
            best = {key: side[key] for key in ("values", "cost", "uncertainty")} | {
                "basis": "confirmed"
            }
        start = summary["start"]["values"] if summary else self.whole_space.start
        return {"best": best, "start": start, "confirmation": summary}

    def close(self, parked: dict[str, Any] | None = None) -> None:
        """The apparatus is at rest: write the last word."""
        ending = self.ending or Cause("finished", "")
        outcome: dict[str, Any] = {
            "cause": ending.kind,
            "reason": ending.reason,
            "shots": self.tally.rows,
        }
        self.note("ended", ending.reason, **outcome, **self.conclusion(), parked=parked)
