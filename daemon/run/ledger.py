"""A run as its records tell it. Live or restored from the journal, the same code reads them."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from shotloop.daemon.config.experiment import StopSpec
from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.records import (
    Attempt,
    Event,
    Header,
    Reading,
    Readings,
    Record,
    Setting,
    Shot,
    Steering,
)
from shotloop.daemon.run.confirmation import Confirmation
from shotloop.daemon.run.planner import Order, Planner
from shotloop.daemon.run.tally import Tally
from shotloop.daemon.run.turn import Memory, Turn

REMEMBERED_SHOTS = 10_000

# Pauses that may last until somebody comes in. The apparatus is made safe for them.
SAFE_PAUSES = ("failure", "stuck", "storage", "restart", "interlock")


@dataclass
class Flight:
    """A shot that has been issued and has no result yet."""

    number: int
    order: Order
    started: float
    readings: dict[str, Reading] = field(default_factory=dict)


@dataclass(frozen=True)
class Cause:
    """Why a run is paused, or ending."""

    kind: str
    reason: str


class Ledger:
    def __init__(self, turn: Turn, memory: Memory, header: Header) -> None:
        self.turn, self.memory, self.header = turn, memory, header
        self.whole_space = space_from(header.parameters, header.constraints)
        self.tally = Tally()
        self.planner = Planner(turn, self.tally, self.whole_space, header.seed)
        self.steering = Steering("", {}, {})
        self.rules = StopSpec()
        self.pending: dict[int, Flight] = {}
        self.overdue: OrderedDict[int, Flight] = OrderedDict()
        """Shots that we gave up waiting for. A late result is still kept."""
        self.told: OrderedDict[int, tuple[str, float | None]] = OrderedDict()
        self.reading_names: set[str] = set()
        self.confirmation: Confirmation | None = None
        self.connected = False
        self.pause: Cause | None = None
        self.ending: Cause | None = None
        self.result: dict[str, Any] | None = None

    def record(self, record: Record) -> None:
        self.turn.records.append(record)
        self.apply(record)

    def note(self, kind: str, message: str, /, *, alert: bool = False, **data: Any) -> None:
        """Log an event, and publish it."""
        self.record(self.turn.announce(kind, message, alert=alert, **data))

    def apply(self, record: Record) -> None:
        match record:
            case Setting(number, values, source, started, seen, proposal):
                self.pending[number] = Flight(
                    number, Order(values, source, seen, proposal), started
                )
                self.planner.previous, self.planner.unsure = values, False
                self.planner.has_begun = True
                self.memory.next_shot = max(self.memory.next_shot, number + 1)
            case Shot():
                self._settle(
                    record.number, record.status, record.cost if record.status == "ok" else None
                )
                if record.status != "failed":
                    self.planner.last_fired, self.planner.unsure = record.values, False
                self.reading_names.update(record.readings)
                self.tally.count(record, teaches=self.steering.teaches(record))
                if self.confirmation:
                    self.confirmation.see(record)
            case Attempt(stage="expired"):
                _remember(self.overdue, record.number, self.pending.pop(record.number))
            case Attempt():
                self._settle(record.number, "retake", None)
                self.tally.count_attempt(record)
            case Readings():
                self.pending[record.number].readings = record.readings
            case Header():
                self.header = record
                self.whole_space = space_from(record.parameters, record.constraints)
                self.planner.steer(self.whole_space, self.steering)
            case Steering():
                self._apply_steering(record)
            case Event():
                self._apply_event(record)

    def _settle(self, number: int, status: str, cost: float | None) -> None:
        self.pending.pop(number, None)
        self.overdue.pop(number, None)
        self.planner.unsure = not self.pending
        _remember(self.told, number, (status, cost))

    def _apply_steering(self, steering: Steering) -> None:
        if steering.epoch != self.steering.epoch:
            self.planner.forget_model()
        self.steering, self.rules = steering, StopSpec(**steering.stop)
        self.planner.steer(self.whole_space, steering)
        self.confirmation = None
        lowest, model = self.tally.lowest, self.planner.model
        if lowest and not (steering.teaches(lowest) and self.planner.allows(lowest.values)):
            self.tally.lowest = None
        if model["best"] and not self.planner.allows(model["best"]["values"]):
            model["best"] = None

    def _apply_event(self, event: Event) -> None:
        match event.kind:
            case "connected":
                self.connected = True
            case "paused":
                self.pause = Cause(event.data["cause"], event.message)
            case "resumed":
                self.pause = None
                self.tally.restart()
            case "confirming":
                self.confirmation = Confirmation(event.message, **event.data)
            case "ending":
                self.ending = Cause(event.data["cause"], event.message)
            case "ended":
                self.result = event.data


def _remember(recent: OrderedDict[int, Any], number: int, value: object) -> None:
    recent[number] = value
    if len(recent) > REMEMBERED_SHOTS:
        recent.popitem(last=False)
