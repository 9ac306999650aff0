"""A run as its records tell it. Live or restored from the journal, `apply` alone changes it."""

from collections import OrderedDict, deque
from dataclasses import replace
from typing import Any, NamedTuple

from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.config.search import StopSpec
from shotloop.daemon.core import records as r
from shotloop.daemon.core.enums import ShotStatus, Source
from shotloop.daemon.core.goal import RunGoal, crossed
from shotloop.daemon.core.observation import known, trainable
from shotloop.daemon.core.records import (
    Position,
    Record,
    Shot,
    ShotIssued,
    ShotRequest,
    Values,
)
from shotloop.daemon.core.results import Best, RunResult
from shotloop.daemon.run.confirmation import Confirmation
from shotloop.daemon.run.crossings import Crossings
from shotloop.daemon.run.stats import RunStats

REMEMBERED_SHOTS = 10_000
# The stage of an attempt whose result may still come.
EXPIRED = "expired"

_CHANGES_OF_STATE = ("started", "pausing", "paused", "resumed", "ending", "ended")


class Told(NamedTuple):
    """What became of a shot. One that was retaken has no status."""

    status: ShotStatus | None
    cost: float | None
    values: Values
    """Those that the goal needs, and the context of its `ask`, to judge a repeated `tell`."""
    goal: RunGoal


class RunState:
    """All of a run that a restart must bring back."""

    def __init__(self, header: r.Header) -> None:
        self.header, self.goal = header, RunGoal.of(header)
        self.whole_space = self.space = space_from(header.parameters, header.constraints)
        """The file's limits, and those narrowed by steering."""
        self.settings, self.rules = r.RunSettings("", {}, {}), StopSpec()
        self.stats = RunStats(header.spent_before)
        self.queue: deque[ShotRequest] = deque()
        """Retakes, repeats and manual shots. They go before any proposal."""
        self.pending: dict[int, ShotIssued] = {}
        self.overdue: OrderedDict[int, ShotIssued] = OrderedDict()
        """Shots that we gave up waiting for. A late result is still kept."""
        self.told: OrderedDict[int, Told] = OrderedDict()
        self.last_number: int | None = None
        self.position = Position()
        self.last_good: Values | None = None
        self.crossings = Crossings()
        self._good_start: Values | None = None
        self.context: dict[str, float] = {}
        self.context_reads = self.context_reads_at_issue = 0
        self.reading_names: set[str] = set()
        self.connected = self.stop_requested = False
        self.confirmation: Confirmation | None = None
        self.rejections = 0
        """Confirmations that were dropped, as their best setting was beyond a limit."""
        self.pause: r.Paused | None = None
        self.ending: r.Ending | None = None
        self.result: RunResult | None = None
        self.since = header.created
        self.last_shot: float | None = None
        self._clock_jumps = 0.0

    def seconds_at(self, wall: float) -> float:
        """The run's own time, which setting the computer's clock does not change."""
        return self.header.elapsed_before + wall - self.header.created - self._clock_jumps

    @property
    def start_as_good(self) -> Best | None:
        """The start, if its repeats have shown that it needs no search."""
        return self.stats.start_check.passed(self.settings, self.goal)

    def allows(self, values: Values) -> bool:
        return not self.space.violations(values)

    def within_limits(self, values: Values | None) -> Values:
        """A setting as the limits now allow it, or the start for none."""
        if values is None:
            return self.space.start
        return values if self.allows(values) else self.space.nearest(values)

    def trains(self, shot: Shot) -> bool:
        return bool(trainable(shot.number, shot.status, shot.source, self.settings.discarded))

    def may_be_best(self, shot: Shot) -> bool:
        limits = self.goal.all_limits
        is_beyond = (limits and crossed(limits, shot.measures)) or self.crossings.at(shot.values)
        return not is_beyond and self.trains(shot)

    def apply(self, record: Record) -> None:
        match record:
            case ShotIssued():
                self.pending[record.number] = record
                self.position = Position(record.request.values, self.position.fired)
                self.last_number = max(self.last_number or 0, record.number)
                self._unqueue(record.request)
                self.context_reads_at_issue = self.context_reads
            case Shot():
                self._apply_shot(record)
            case r.ContextRead(values):
                self.context |= values
                self.context_reads += 1
            case r.EarlierShots(overdue, told):
                self.overdue |= {shot.number: shot for shot in overdue}
                self.told |= {number: Told(*fate, self.goal) for number, fate in told.items()}
            case r.Attempt():
                self._apply_attempt(record)
            case r.Event(time, kind):
                self.since = time if kind in _CHANGES_OF_STATE else self.since
            case r.Queued(request, first):
                self.queue.appendleft(request) if first else self.queue.append(request)
            case r.Cancelled(request):
                self._unqueue(request)
            case r.ReadingsKept(number, readings):
                self.pending[number] = replace(self.pending[number], readings=readings)
            case Position():
                self.position = record
            case r.Header():
                if record.continues != self.header.continues:
                    self.stats, self._clock_jumps = RunStats(record.spent_before), 0.0
                    self.context_reads = self.context_reads_at_issue = 0
                self.header, self.goal = record, RunGoal.of(record)
                self.whole_space = space_from(record.parameters, record.constraints)
                self.space = self.settings.narrow(self.whole_space)
            case r.RunSettings():
                self._apply_settings(record)
            case r.Connected():
                self.connected = True
            case r.Paused():
                self.pause = record
            case r.Resumed():
                self.pause = None
                self.stats.restart()
            case r.StopRequested():
                self.stop_requested = True
            case r.ConfirmationBegun():
                self.confirmation = Confirmation(record, self.last_number or 0, self.goal)
                self.confirmation.start_breach = self.crossings.at(record.start)
                if self.goal.hard_limits:
                    self.confirmation.start_is_known = record.start == self._good_start
                self.queue = deque(item for item in self.queue if item.source == Source.MANUAL)
            case r.ConfirmationDropped():
                self.rejections += bool(self.confirmation and self.confirmation.breach)
                self.confirmation = None
            case r.ClockJumped(seconds):
                self._clock_jumps += seconds
                for shots in (self.pending, self.overdue):
                    shots |= {n: replace(s, started=s.started + seconds) for n, s in shots.items()}
            case r.Ending():
                self.ending = record
            case RunResult():
                self.result = record

    def _apply_shot(self, shot: Shot) -> None:
        self._settle(shot.number, self._told(shot, shot.status, known(shot.cost)))
        self.crossings.add(shot, self.goal)
        if shot.status is ShotStatus.FAILED:
            self._doubt_position()
        else:
            self.position = Position(self.position.sent, shot.values)
        if shot.crossed:
            self._choose_lowest()
            if self.last_good == shot.values:
                self.last_good = self.crossings.retreat()
        elif shot.status is ShotStatus.OK:
            self.last_good = shot.values
            if self.goal.hard_limits and shot.values == self.space.start:
                self._good_start = shot.values
        self.last_shot = shot.finished
        self.reading_names.update(shot.readings)
        self.stats.count(shot, self.seconds_at(shot.finished), trains=self.may_be_best(shot))
        if self.confirmation and self.trains(shot):
            self.confirmation.add(shot)

    def _apply_attempt(self, attempt: r.Attempt) -> None:
        if attempt.stage == EXPIRED:
            _remember(self.overdue, attempt.number, self.pending.pop(attempt.number))
        else:
            # A failed shot's last attempt is logged after its row.
            told = self.told.get(attempt.number) or self._told(attempt, None, None)
            self._settle(attempt.number, told)
            self._doubt_position()
            self.stats.count_attempt(attempt)

    def _told(self, row: Shot | r.Attempt, status: ShotStatus | None, cost: float | None) -> Told:
        needed = {k: row.values[k] for k in self.goal.needs if k in row.values}
        return Told(status, cost, needed | self.goal.context_in(row.readings), self.goal)

    def _settle(self, number: int, told: Told) -> None:
        self.pending.pop(number, None)
        self.overdue.pop(number, None)
        _remember(self.told, number, told)

    def _doubt_position(self) -> None:
        self.position = replace(self.position, unsure=not self.pending)

    def _apply_settings(self, settings: r.RunSettings) -> None:
        self.settings, self.rules = settings, StopSpec(**settings.stop)
        self.space = settings.narrow(self.whole_space)
        self.queue = deque(request for request in self.queue if self.allows(request.values))
        self._choose_lowest()
        self.crossings.restrict(lambda shot: self.trains(shot) and self.allows(shot.values))
        if self.confirmation:
            self.confirmation.restrict(self.trains, self.allows)

    def _choose_lowest(self) -> None:
        self.stats.choose_lowest(lambda shot: self.may_be_best(shot) and self.allows(shot.values))

    def _unqueue(self, request: ShotRequest) -> None:
        if request in self.queue:
            self.queue.remove(request)


def _remember(recent: OrderedDict[int, Any], number: int, value: object) -> None:
    recent[number] = value
    if len(recent) > REMEMBERED_SHOTS:
        recent.popitem(last=False)
