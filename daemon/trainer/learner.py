"""Teaches an optimiser one run's shots, and proposes ahead of them."""

import math
import secrets
from pathlib import Path

from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.link import Link
from shotloop.daemon.core.records import Attempt, Header, Record, Setting, Shot, Steering
from shotloop.daemon.log.journal import Journal
from shotloop.optimizer import Optimizer, Proposal

MOST_AHEAD = 16
MODEL_FREE_AHEAD = 256


class Learner:
    def __init__(self, link: Link, journal: Path, wait_for_model: bool) -> None:
        self._link, self._journal, self._wait_for_model = link, Journal(journal), wait_for_model
        header, steering = self._journal.latest(Header), self._journal.latest(Steering)
        assert header is not None and steering is not None
        self._steering, self._run = steering, journal.stem
        space = space_from(header.parameters, header.constraints)
        self._optimizer = Optimizer(
            steering.narrow(space),
            steering.strategy,
            header.seed,
            options=steering.options,
        )
        self._read = 0
        self._rows = self._seen = 0
        self._reported: int | None = None
        self._open: dict[str, Proposal] = {}
        self._waiting: set[str] = set()
        self._in_flight: dict[int, str | None] = {}
        self._taken = self._burst = self._last_burst = 0
        for path in steering.warm_start:
            self._warm_start(Path(path), header)
        self._catch_up()
        self._taken = 0

    def work(self) -> None:
        """Bring the model up to date, top up the daemon's proposals, and report the best."""
        self._catch_up()
        if not (self._wait_for_model and self._in_flight):
            self._propose()
            self._report_best()
        self._send("rested", exhausted=self._optimizer.exhausted)

    def _propose(self) -> None:
        # Shots may come faster than fits, or in bursts. Then one fit must serve several.
        ahead = min(MOST_AHEAD, max(1, self._taken, self._last_burst))
        self._taken = 0
        optimizer = self._optimizer
        while not optimizer.exhausted and self._wants_proposal(ahead):
            proposal, name = optimizer.ask(), secrets.token_hex(6)
            self._open[name] = proposal
            self._waiting.add(name)
            self._send(
                "proposal",
                name=name,
                values=proposal.values,
                source=proposal.source,
                seen=self._seen,
                # After a grid's last point, word that it is complete comes soon too.
                more_soon=optimizer.model_free or optimizer.exhausted,
            )

    def _report_best(self) -> None:
        if self._reported != self._rows:
            self._reported = self._rows
            best = self._optimizer.best()
            estimate = best and {k: getattr(best, k) for k in ("values", "cost", "uncertainty")}
            self._send("best", best=estimate, rows=self._rows, seen=self._seen)

    def drop(self, name: str) -> None:
        """The daemon will never fire this proposal."""
        self._waiting.discard(name)
        if proposal := self._open.pop(name, None):
            self._optimizer.withdraw(proposal)

    def close(self) -> None:
        self._journal.close()

    def _wants_proposal(self, ahead: int) -> bool:
        if self._wait_for_model:
            return not self._open
        return len(self._waiting) < (MODEL_FREE_AHEAD if self._optimizer.model_free else ahead)

    def _send(self, kind: str, **fields: object) -> None:
        self._link.send(kind, run=self._run, epoch=self._steering.epoch, **fields)

    def _catch_up(self) -> None:
        for last, records in self._journal.batches(self._read, traces=False):
            self._read = last
            for record in records:
                self._learn(record)

    def _learn(self, record: Record) -> None:
        match record:
            case Setting(proposal=name):
                self._in_flight[record.number] = name
                self._waiting.discard(name or "")
                if name or record.source == "fallback":
                    self._taken += 1
                    self._burst += 1
                if name not in self._open and not self._waiting:
                    self._optimizer.moved_to(record.values)
            case Attempt():
                self._in_flight.pop(record.number, None)
            case Shot():
                self._rows += 1
                self._last_burst, self._burst = self._burst or self._last_burst, 0
                self._teach(record, self._in_flight.pop(record.number, None) or "")

    def _teach(self, shot: Shot, name: str) -> None:
        if not self._steering.teaches(shot):
            self.drop(name)
            return
        self._seen += 1
        uncertainty = None if math.isnan(shot.uncertainty) else shot.uncertainty
        if proposal := self._open.pop(name, None):
            self._optimizer.tell(proposal, shot.cost, uncertainty)
        else:
            self._optimizer.observe(shot.values, shot.cost, uncertainty)

    def _warm_start(self, path: Path, header: Header) -> None:
        from shotloop.daemon.trainer.warm_start import earlier_shots

        try:
            shots, rows = earlier_shots(path, header)
        except InputError as error:
            self._send("notice", message=f"no warm start: {error}")
            return
        for values, cost, uncertainty in shots:
            self._optimizer.observe(values, cost, uncertainty)
        self._seen += len(shots)
        self._send(
            "notice", message=f"learned from {len(shots)} of the {rows} shots in {path.name}"
        )
