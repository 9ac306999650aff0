"""Teaches an optimiser one run's shots, and proposes ahead of them."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from shotloop.daemon.config.parameters import space_from, starting_at
from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import ShotStatus, Source
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.observation import known, trainable
from shotloop.daemon.core.records import (
    Attempt,
    ContextRead,
    Header,
    Record,
    RunSettings,
    Shot,
    ShotIssued,
    ShotRequest,
)
from shotloop.daemon.log.journal import Journal
from shotloop.daemon.trainer.learner import Learner
from shotloop.optimizer import Proposal

MOST_AHEAD = 16
MODEL_FREE_AHEAD = 256
# An occasional refit is slower than a proposal, so what the last one used up is kept in reserve.
MOST_IN_RESERVE, RESERVE_DECAY = 4, 0.99
# Waiting proposals are made afresh once the context has moved by this share of its range so far.
STALE_CONTEXT = 0.1


class Trainer:
    """An optimiser that follows a journal. A new one is built whenever the run is steered."""

    def __init__(self, send: Callable[[ipc.Message], None], order: ipc.Train) -> None:
        self._link, self._wait_for_model = send, order.wait_for_model
        self._journal = Journal(Path(order.journal))
        header, settings = self._journal.latest(Header), self._journal.latest(RunSettings)
        assert header is not None and settings is not None
        self._settings, self._run = settings, self._journal.path.stem
        if header.continues and (latest := self._journal.latest(Shot)):
            # The hold's survey is in an earlier log, so it makes another where it now stands.
            header = replace(header, parameters=starting_at(header.parameters, latest.values))
        space = settings.narrow(space_from(header.parameters, header.constraints))
        caution = {"scouting": False} if order.cautious and settings.strategy == "auto" else {}
        options = caution | settings.options
        self._learner = Learner(RunGoal.of(header), space, settings.strategy, header.seed, options)
        self._optimizer = self._learner.optimizer
        self.wanted: ipc.Wanted | None = None
        self._last_issued: int | None = None
        self._context_is_asked = False
        self._context_range: dict[str, tuple[float, float]] = {}
        self._proposed_for = dict(self._learner.context)
        self._may_settle = bool(settings.stop.get("when_settled"))
        self._read = 0
        self._rows = self._seen = self._context_reads = 0
        self._reported: int | None = None
        self._open: dict[str, Proposal] = {}
        self._waiting: set[str] = set()
        self._in_flight: dict[int, str | None] = {}
        self._taken = self._burst = self._last_burst = 0
        self._reserve = 0.0
        if settings.warm_start or settings.history:
            from shotloop.daemon.trainer.history import teach

            log, new_run = self._journal.path.with_suffix(".h5"), self._optimizer.new_run
            for notice in teach(log, header, settings, self._learn, new_run):
                self._send(ipc.Notice(notice))
        self._catch_up()
        self._taken = 0

    def work(self) -> None:
        """Bring the model up to date, top up the daemon's proposals, and report the best."""
        self._catch_up()
        if self.wanted and self.wanted.after != self._last_issued:
            self.wanted = None
        if not (self._wait_for_model and self._in_flight) or (self.wanted and self.wanted.ahead):
            self._propose()
            self._report_best()
        self._send(ipc.Idle(self._optimizer.exhausted))

    def roll_over(self, path: Path) -> bool:
        """Go on in that journal with the same optimiser, if it continues this one."""
        journal = Journal(path)
        header, settings = journal.latest(Header), journal.latest(RunSettings)
        assert header is not None and settings is not None
        if (Path(header.continues).stem, settings.epoch) != (self._run, self._settings.epoch):
            journal.close()
            return False
        self._catch_up()
        self._journal.close()
        self._journal, self._run = journal, path.stem
        self._read, self._rows, self._context_reads, self._reported = 0, 0, 0, None
        return True

    def withdraw(self, name: str) -> None:
        """The daemon will never fire this proposal."""
        self._waiting.discard(name)
        if proposal := self._open.pop(name, None):
            self._optimizer.withdraw(proposal)

    def close(self) -> None:
        self._journal.close()

    def _propose(self) -> None:
        # Shots may come faster than fits, or in bursts. Then one fit must serve several.
        self._reserve = max(min(self._taken, MOST_IN_RESERVE), RESERVE_DECAY * self._reserve)
        ahead = min(MOST_AHEAD, max(1, self._taken, self._last_burst, round(self._reserve)))
        self._taken = 0
        optimizer, supersedes = self._optimizer, self._context_has_moved()
        for name in list(self._waiting) if supersedes else ():
            self.withdraw(name)
        while not optimizer.exhausted and self._wants_proposal(ahead):
            if not self._waiting:
                self._proposed_for = dict(self._learner.context)
            proposal, name = self._learner.ask(), secrets.token_hex(6)
            self._open[name] = proposal
            self._waiting.add(name)
            request = ShotRequest(proposal.values, proposal.source, self._seen, name)
            # After a grid's last point, word that it is complete comes soon too.
            more_soon = optimizer.model_free or optimizer.exhausted
            self._send(ipc.Proposed(request, more_soon, self._rows, supersedes))
            supersedes = False

    def _context_has_moved(self) -> bool:
        if self._wait_for_model or self._optimizer.exhausted or not self._waiting:
            return False
        for name, (low, high) in self._context_range.items():
            then, now = self._proposed_for[name], self._learner.context[name]
            if then is None or abs((now or 0) - then) > STALE_CONTEXT * (high - low):
                return True
        return False

    def _wants_proposal(self, ahead: int) -> bool:
        if self._wait_for_model:
            if self.wanted and self.wanted.ahead:
                return not self._waiting
            # The lab's next `ask` will bring the context that the proposal is to be for.
            return not self._open and bool(self.wanted or not self._context_is_asked)
        return len(self._waiting) < (MODEL_FREE_AHEAD if self._optimizer.model_free else ahead)

    def _report_best(self) -> None:
        if self._reported != self._rows:
            self._reported, learner = self._rows, self._learner
            best, of_readings = learner.best(), (learner.front(), learner.reading_noise())
            noise, scales = self._optimizer.noise(), self._optimizer.scales.tolist()
            settled = self._may_settle and self._optimizer.settled
            counts = self._rows, self._seen
            self._send(
                ipc.Estimate(
                    best, *counts, noise, scales, *of_readings, settled, self._context_reads
                )
            )

    def _send(self, message: ipc.TrainerMessage) -> None:
        message.run, message.epoch = self._run, self._settings.epoch
        self._link(message)

    def _catch_up(self) -> None:
        kinds = (ContextRead, ShotIssued, Attempt, Shot)
        for last, records in self._journal.batches(self._read, kinds=kinds, traces=False):
            self._read = last
            for record in records:
                self._follow(record)

    def _follow(self, record: Record) -> None:
        match record:
            case ContextRead(values, asked):
                self._context_reads += 1
                self._reported = None
                if self._learner.context:
                    self._follow_context(values, asked)
            case ShotIssued(number, request):
                self._last_issued = number
                name = self._in_flight[number] = request.proposal
                self._waiting.discard(name or "")
                if name or request.source == Source.FALLBACK:
                    self._taken += 1
                    self._burst += 1
                if name not in self._open and not self._waiting:
                    self._optimizer.moved_to(request.values)
            case Attempt():
                self._in_flight.pop(record.number, None)
            case Shot():
                self._rows += 1
                self._last_burst, self._burst = self._burst or self._last_burst, 0
                name = self._in_flight.pop(record.number, None) or ""
                # A shot with no cost that crossed a limit still shows where the limit lies.
                if record.crossed and record.status is ShotStatus.FAILED:
                    record = replace(record, status=ShotStatus.BAD)
                if trainable(record.number, record.status, record.source, self._settings.discarded):
                    self._learn(record, self._open.pop(name, None))
                else:
                    self.withdraw(name)

    def _follow_context(self, values: dict[str, float], asked: bool) -> None:
        self._context_is_asked |= asked
        self._learner.context |= values
        for name, value in values.items():
            low, high = self._context_range.get(name, (value, value))
            self._context_range[name] = min(low, value), max(high, value)

    def _learn(self, shot: Shot, proposal: Proposal | None = None) -> None:
        self._seen += 1
        # A run that waits for the model must repeat exactly, which clock times would not.
        time = None if self._wait_for_model else known(shot.finished)
        self._learner.learn(shot, proposal, time)
