"""The life of one run, whatever takes its shots: issue, settle, retry, pause, confirm, end."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import records as r
from shotloop.daemon.core.codec import plain
from shotloop.daemon.core.enums import EndCause, PauseCause, ShotStatus, Source
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.records import (
    MAX_READINGS,
    Readings,
    Record,
    Shot,
    ShotIssued,
    ShotRequest,
    Values,
)
from shotloop.daemon.core.results import Best, FinalState, RunResult
from shotloop.daemon.run.conclusion import Conclusion
from shotloop.daemon.run.confirmation import BEST
from shotloop.daemon.run.health_watch import HealthWatch
from shotloop.daemon.run.limit_watch import breach_of, respond_to_limits
from shotloop.daemon.run.model_view import ModelView
from shotloop.daemon.run.outbox import Outbox
from shotloop.daemon.run.persistent import PersistentState
from shotloop.daemon.run.scheduler import ShotScheduler
from shotloop.daemon.run.start_check import GONE, signal_is_gone
from shotloop.daemon.run.state import RunState

# Seconds by which the wall clock may stray from the monotonic one before it counts as set.
CLOCK_JUMP = 2.0
# Of readings that cannot be stored. Each shot's note says so in any case.
MOST_WARNINGS = 20


class Run:
    """Makes a run's decisions. Each one is a record, which `record` journals and applies."""

    def __init__(
        self, experiment: Experiment, outbox: Outbox, persistent: PersistentState, header: r.Header
    ) -> None:
        self.experiment, self.outbox, self.clock = experiment, outbox, outbox.clock
        self.persistent = persistent
        self.state = RunState(header)
        self.model = ModelView(self.state, outbox)
        self.scheduler = ShotScheduler(experiment, self.state, self.model, self.record)
        self.health, self._conclusion = HealthWatch(self), Conclusion(self)
        self.waiting_for = ""
        self._unstored: set[str] = set()
        self._unread_context: set[str] = set()
        self._next_start = self._next_pause_shot = -math.inf
        self._clock_offset = self.clock.wall - self.clock.now

    def record(self, record: Record) -> None:
        self.outbox.records.append(record)
        self.state.apply(record)

    def emit_event(self, kind: str, message: str, /, *, alert: bool = False, **data: Any) -> None:
        """Log an event, and publish it."""
        self.record(self.outbox.announce(kind, message, alert=alert, **plain(data)))

    def replay(self, records: Iterable[Record]) -> None:
        """Bring back the state that a journal holds."""
        for record in records:
            self.state.apply(record)
            if isinstance(record, Shot):
                self.health.remember(record)
        if (last := self.state.last_number) is not None:
            self.persistent.next_shot = max(self.persistent.next_shot, last + 1)
        self.health.start_over()

    def check_clock(self) -> None:
        jump = self.clock.wall - self.clock.now - self._clock_offset
        if abs(jump) > CLOCK_JUMP and not self.state.result:
            self._clock_offset += jump
            self.record(r.ClockJumped(jump))
            self.emit_event("clock", f"the clock was set by {jump:+.0f} s", seconds=jump)

    @property
    def elapsed(self) -> float:
        return self.state.seconds_at(self.clock.wall)

    @property
    def out_of_time(self) -> bool:
        return self.elapsed >= (self.state.rules.duration or math.inf)

    @property
    def cause(self) -> PauseCause | None:
        """Why it is paused."""
        return self.state.pause.cause if self.state.pause else None

    @property
    def wants_safe(self) -> bool:
        return self.cause is not None and self.cause.policy.makes_safe

    @property
    def may_move_knobs(self) -> bool:
        return not self.wants_safe and self.cause is not PauseCause.DISTURBED

    # Issuing shots

    def take(self, ask_id: Any = None, context: Readings | None = None) -> ShotIssued | None:
        """Issue the next shot, or say in `waiting_for` why there is none."""
        self.waiting_for = ""
        if self.state.ending or not self.may_move_knobs or not self.state.connected:
            return None
        if not self.clock.reached(self._next_start):
            self.waiting_for = "the shot period"
            return None
        request = self._request_in_pause() if self.state.pause else self._request()
        return self.issue(request, ask_id, context) if request else None

    def note_context(self, readings: Readings, *, asked: bool = False) -> None:
        context = self.state.goal.context_in(readings)
        if not context.items() <= self.state.context.items():
            self.record(r.ContextRead(context, asked))

    def issue(
        self, request: ShotRequest, ask_id: Any = None, context: Readings | None = None
    ) -> ShotIssued:
        """The request, or a step on the way to it."""
        request = self.scheduler.within_reach(request)
        number, now = self.persistent.next_shot, self.clock.now
        self.persistent.next_shot += 1
        self.record(shot := ShotIssued(number, request, self.clock.wall, ask_id, context or {}))
        if period := self.experiment.shot.period:
            # Keep to the grid, so that small delays do not add up.
            on_time = now - self._next_start < period / 2
            self._next_start = (self._next_start if on_time else now) + period
        return shot

    def _request(self) -> ShotRequest | None:
        self.advance()
        state = self.state
        if state.ending or self.budget_left <= 0 or state.start_as_good:
            request, wanted = None, "the results of pending shots"
        elif self.state.confirmation:
            request = self.scheduler.in_confirmation(self.health.reference(), self.budget_left)
            wanted = "the results of pending shots" if self.state.pending else "the model"
        else:
            searching = not self._conclusion.stop_reason()
            request = self.scheduler.in_search(self.health.reference()) if searching else None
            wanted = "the model"
        self.waiting_for = "" if request else wanted
        return request

    def _request_in_pause(self) -> ShotRequest | None:
        if request := self.scheduler.queued_in_pause():
            return request
        if self.state.pending or not self.clock.reached(self._next_pause_shot):
            return None
        self._schedule_pause_shot()
        if self.cause is PauseCause.COLLAPSE and (wanted := self.health.reference()):
            return ShotRequest(wanted, Source.RECOVERY)
        if self.experiment.shot.keep_warm and (values := self.model.known_good()):
            return ShotRequest(values, Source.KEEP_WARM)
        return None

    def _schedule_pause_shot(self) -> None:
        retry = self.experiment.health.retry if self.cause is PauseCause.COLLAPSE else math.inf
        keep_warm = self.experiment.shot.keep_warm or math.inf
        self._next_pause_shot = self.clock.now + min(retry, keep_warm)

    @property
    def budget_left(self) -> float:
        state = self.state
        return (state.rules.shots or math.inf) - state.stats.spent - len(state.pending)

    # Settling them

    def complete(
        self, pending: ShotIssued, result: r.ShotResult, times: tuple[float, float] | None = None
    ) -> None:
        request, stats = pending.request, self.state.stats
        started, finished = times or (pending.started, self.clock.wall)
        readings, unstored = result.readings, result.unstored
        if surplus := self.surplus_readings(readings):
            readings = {name: value for name, value in readings.items() if name not in surplus}
            unstored += f" A run may have {MAX_READINGS} reading names; the new ones were left out."
        if unstored and len(self._unstored) < MOST_WARNINGS and unstored not in self._unstored:
            message = f"shot {pending.number}: {unstored.strip()}"
            self.emit_event("unstored", message, alert=not self._unstored, shot=pending.number)
            self._unstored.add(unstored)
        note = "; ".join(filter(None, [result.note, unstored.strip()]))
        figures = result.cost, result.uncertainty, result.status, request.source, started, finished
        shot = Shot(pending.number, request.values, *figures, request.seen, note, readings)
        shot.measures, shot.crossed = result.measures, breach_of(self, result.measures)
        self.record(shot)
        self.outbox.announce("shot", "", row=stats.rows - 1, shot=shot)
        self._follow_context(shot, pending)
        respond_to_limits(self, shot)
        if shot.status is not ShotStatus.FAILED:
            self.health.update(shot)
            return
        self.emit_event("failed", f"shot {shot.number} failed: {note}", shot=shot.number)
        if (count := stats.failed_in_a_row) >= self.experiment.shot.max_failures:
            self.pause(PauseCause.FAILURE, f"{count} shots in a row failed: {note}")

    def _follow_context(self, shot: Shot, pending: ShotIssued) -> None:
        """What an `ask` gave may have been overtaken by a later one."""
        if not self.state.goal.context:
            return
        self.note_context({k: v for k, v in shot.readings.items() if k not in pending.context})
        for name in self.state.goal.context if shot.status is ShotStatus.OK else ():
            if not isinstance(shot.readings.get(name), float) and name not in self._unread_context:
                self._unread_context.add(name)
                hint = suggest(name, shot.readings.keys() - {name})
                why = f"shot {shot.number} gave no number for the context {name!r}"
                self.emit_event("notice", f"{why}; of its readings, {hint}", alert=True)

    def complete_as_failed(self, pending: ShotIssued, why: str, readings: Readings) -> None:
        self.complete(pending, r.ShotResult(ShotStatus.FAILED, note=why, readings=readings))

    def surplus_readings(self, readings: Readings) -> set[str]:
        names = self.state.reading_names
        new = readings.keys() - names
        return new if len(names) + len(new) > MAX_READINGS else set()

    def abandon(self, pending: ShotIssued, stage: str, message: str, instrument: str = "") -> None:
        """The attempt gave no result."""
        number, values = pending.number, pending.request.values
        times = pending.started, self.clock.wall
        self.record(r.Attempt(number, values, *times, stage, message, instrument, pending.readings))
        self.outbox.announce("attempt", message, shot=number, stage=stage, instrument=instrument)

    def retake(self, request: ShotRequest) -> None:
        """Its setting goes again, under a new number."""
        if self.state.crossings.at(request.values) and request.source != Source.MANUAL:
            self.model.withdraw(request)
        elif self.state.allows(request.values) or request.source == Source.APPROACH:
            self.record(r.Queued(request, first=True))

    def retry(self, request: ShotRequest) -> bool:
        """Retake it after a fault. False if its retries are spent."""
        if may := request.failures < self.experiment.shot.retries:
            self.retake(replace(request, failures=request.failures + 1))
        return may

    # Steering

    def retrain(self, **changes: Any) -> None:
        """Change what the model knows or may do."""
        state = self.state
        self.record(replace(state.settings, epoch=state.settings.epoch + 1, **changes))
        self.model.reset(distrust="discarded" in changes)
        if state.confirmation and not state.allows(state.confirmation.settings[BEST]):
            self.drop_confirmation("the setting that was being confirmed is ruled out")

    def discard(self, first: int, last: int, *, misled: bool = False) -> None:
        """`misled` says that these shots were wrong enough to have misled the model."""
        state, lowest = self.state, self.state.stats.lowest
        if [first, last] in state.settings.discarded:
            return
        message = f"the model will not learn from shots {first} to {last}"
        self.emit_event("discarded", message, first=first, last=last)
        self.retrain(discarded=[*state.settings.discarded, [first, last]])
        if confirmation := state.confirmation:
            lost = lowest and lowest is not state.stats.lowest and lowest.shot
            chosen_by_it = lost and lost.number <= confirmation.chosen_after
            if chosen_by_it or (misled and first <= confirmation.chosen_after):
                self.drop_confirmation("the best setting was chosen by shots now discarded")

    def extend(self, rules: dict[str, Any]) -> None:
        settings = self.state.settings
        if settings.stop | rules != settings.stop:
            self.state.stats.check_extension(rules, self.elapsed)
            self.record(replace(settings, stop=settings.stop | rules))
            self.emit_event("steered", f"the stop rules now have {rules}", **rules)
            if self.state.confirmation and not self._conclusion.stop_reason():
                self.drop_confirmation("the new stop rules leave room to search")

    def request_stop(self, message: str) -> None:
        if not self.state.stop_requested:
            self.record(r.StopRequested())
            self.emit_event("stopping", message)

    def drop_confirmation(self, why: str) -> None:
        self.record(r.ConfirmationDropped())
        self.emit_event("searching", f"the confirmation is dropped, as {why}")

    # Pausing and ending

    def pause(self, cause: PauseCause, reason: str) -> None:
        state = self.state
        if state.result or (self.cause and self.cause.policy.gravity >= cause.policy.gravity):
            return
        lets_finish = cause is PauseCause.USER or not (
            cause.policy.interrupts or self.experiment.shot.external
        )
        settled = not (state.pending and lets_finish)
        self._note_pause(r.Paused(cause, reason, settled), alert=cause is not PauseCause.USER)
        self._schedule_pause_shot()

    def _note_pause(self, pause: r.Paused, *, alert: bool) -> None:
        self.record(pause)
        kind = "paused" if pause.settled else "pausing"
        self.emit_event(kind, pause.reason, alert=alert, cause=pause.cause, best=self.best)

    def resume(self, reason: str) -> None:
        if self.state.pause and not self.state.ending:
            self.record(r.Resumed())
            self.emit_event("resumed", reason)

    def connect(self, message: str) -> None:
        if not self.state.connected and (position := self._inherited_position()):
            self.record(position)
        self.record(r.Connected())
        self.emit_event("connected", message)

    def _inherited_position(self) -> r.Position | None:
        """Knobs that no instrument of ours drives are still where the last run left them."""
        space, last = self.state.whole_space, self.persistent.position
        loose = [name for name, spec in self.experiment.parameters.items() if not spec.sets]

        def now_at(values: Values | None) -> Values | None:
            if not (values and loose and values.keys() >= set(loose)):
                return None
            values = space.start | {name: values[name] for name in loose}
            return None if space.violations(values) else values

        sent = now_at(last.sent)
        return r.Position(sent, now_at(last.fired), last.unsure) if sent else None

    def advance(self) -> None:
        """Apply the stop rules, and what time does to a pause."""
        state = self.state
        if state.ending:
            return
        if pause := state.pause:
            if not pause.settled and not state.pending:
                self._note_pause(replace(pause, settled=True), alert=False)
            if self.out_of_time and pause.cause.policy.ends_by_itself:
                self.end(EndCause.FINISHED, f"the time ran out during a pause: {pause.reason}")
            self.health.advance()
            return
        if state.connected:
            self._conclusion.advance()

    def end(self, cause: EndCause, reason: str) -> None:
        """Take no more shots. An abort overrides a gentler ending."""
        ending = self.state.ending
        overrides = not ending or (cause is EndCause.ABORTED and ending.cause is not cause)
        if overrides and not self.state.result:
            self.health.conclude()
            self.record(r.Ending(cause, reason))
            self.emit_event("ending", reason, cause=cause)

    @property
    def best(self) -> Best | None:
        return self.result.best

    @property
    def result(self) -> RunResult:
        """As far as it is known."""
        return self.state.result or self._conclusion.result(None)

    def close(self, final: FinalState | None = None) -> None:
        """The apparatus is at rest: write the last word."""
        if (result := self._conclusion.result(final)).unmet:
            self.emit_event("unmet", result.unmet, alert=True, limits=list(self.state.goal.limits))
        if signal_is_gone(self.state.settings, result.confirmation):
            self.emit_event("no_signal", GONE, alert=True)
        self.record(result)
        self.emit_event("ended", result.reason, **vars(result))
