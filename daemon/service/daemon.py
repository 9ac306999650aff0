"""The main loop. A turn listens, lets the state machine decide, commits, and only then acts."""

import logging
import math
import os
import time
from collections.abc import Callable
from typing import Any

import zmq

from shotloop.daemon.apparatus.hardware_record import HardwareRecord
from shotloop.daemon.bus.access import Bus
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.codec import as_json
from shotloop.daemon.core.enums import PauseCause, State
from shotloop.daemon.core.records import Event, Shot
from shotloop.daemon.core.status import Status
from shotloop.daemon.log.journal import without_arrays
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.run.outbox import Clock, Outbox
from shotloop.daemon.run.status import status_of
from shotloop.daemon.service.apparatus_proxy import ApparatusProxy
from shotloop.daemon.service.hooks import Hooks
from shotloop.daemon.service.notify import Notifier
from shotloop.daemon.service.requests import Requests
from shotloop.daemon.service.storage import NUMBERS_SKIPPED, DataFolder
from shotloop.daemon.service.streamer_proxy import StreamerProxy
from shotloop.daemon.service.supervisor import Role, Supervisor
from shotloop.daemon.service.trainer_proxy import TrainerProxy

logger = logging.getLogger(__name__)

INSPECT_EVERY = 0.05
REPORT_EVERY = 1.0
RETRY_COMMIT_EVERY = 0.5
# A hold with images rolls its log over by size, long before it has enough shots.
FULL_BYTES = 500_000_000
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_LEVELS = {"shot": logging.DEBUG, "unsafe": logging.CRITICAL} | dict.fromkeys(
    [
        *("attempt", "failed", "pausing", "paused", "waiting", "drift", "no_signal", "not_moved"),
        *("trainer", "streamer", "refused", "queue", "unattended", "damaged", "notice"),
        *("unstored", "disturbed", "interlock", "crossed", "unmet", "code"),
    ],
    logging.WARNING,
)


class Daemon:
    """Does the state machine's I/O: the bus, the data folder and the three children."""

    def __init__(
        self, experiment: Experiment, bus: Bus, supervisor: Supervisor, record: HardwareRecord
    ) -> None:
        self.experiment, self.bus, self.supervisor = experiment, bus, supervisor
        self.notifier = Notifier()
        self.clock = Clock(time.monotonic(), time.time())
        self.outbox = Outbox(self.clock)
        storage = self.storage = DataFolder(experiment)
        manager = self.manager = RunManager(
            experiment, self.outbox, storage.persistent, storage, energised=record.energised
        )
        self.requests = Requests(bus.commands, manager, storage, self.status)
        self.apparatus = None
        if manager.controller:
            child = supervisor.add("apparatus", _apparatus_role(experiment, record))
            self.apparatus = ApparatusProxy(child, manager.controller)
        child = supervisor.add(
            "trainer", _role("trainer", ipc.FromTrainer, experiment.optimizer.threads)
        )
        self.trainer = TrainerProxy(child, manager, storage)
        child = supervisor.add("streamer", _role("streamer", ipc.FromStreamer, 1))
        self.streamer = StreamerProxy(child, manager, storage)
        self.hooks = Hooks(experiment)
        proxies: list[Any] = [self.apparatus, self.trainer, self.streamer]
        self._proxies = {proxy.child: proxy for proxy in proxies if proxy}
        self.signalled = False
        self.sequence = 0
        self.write_error = ""
        self._next_inspection = self._next_report = self._next_commit = 0.0
        self._poller = zmq.Poller()
        for socket in (supervisor.socket, bus.commands):
            self._poller.register(socket, zmq.POLLIN)

    def restore(self, *, resume: bool) -> None:
        header, damage = self.storage.recover()
        self.manager.tick(time.monotonic(), time.time())
        if header and self.storage.journal:
            records = self.storage.journal.records(traces=False)
            self.manager.restore(header, records, resume=resume, damage=damage)
        else:
            self.manager.restore_idle(resume=resume)
            if damage:
                self.outbox.announce("damaged", damage, alert=True)
        if damage:
            self.storage.persistent.next_shot += NUMBERS_SKIPPED
            self.outbox.save_persistent = True

    def run_until(self, done: Callable[[], bool]) -> None:
        self._act()
        while not done():
            self._listen()
            self._act()

    def shut_down(self, *, make_safe: bool = True) -> None:
        """Make the apparatus safe and close the log, however long the ramps take."""
        self.notifier.stopping()
        self.manager.shut_down(make_safe=make_safe)
        self.run_until(lambda: self.manager.at_rest and self.log_is_settled)
        if apparatus := self.apparatus:
            self.run_until(lambda: apparatus.closes_within(4 * self.experiment.io_allowance))
        if self.storage.has_retired:
            self.trainer.child.close()
            self.storage.delete_retired()

    def announce_exit(self) -> None:
        """Publish the last status, which a subscriber would be too late to ask for."""
        self.outbox.announce("exiting", "the daemon is exiting", status=self.status())
        self._publish()

    @property
    def log_is_settled(self) -> bool:
        """The log is closed, or cannot be: the journal then waits for the next daemon."""
        return self.manager.log_is_closed or self._cannot_write

    @property
    def _cannot_write(self) -> bool:
        return bool(self.write_error) or self.streamer.child.failing

    @property
    def has_finished(self) -> bool:
        """No run is going on or due, and the last one's log is as closed as it can be."""
        run = self.manager.run
        stuck = self._cannot_write and run and run.state.result
        return self.manager.state is State.IDLE or bool(stuck)

    def note_signal(self) -> None:
        """A second Ctrl-C changes nothing: the safe ramp is never cut short."""
        self.signalled = True

    def status(self) -> Status:
        status, children = status_of(self.manager), self.supervisor.children
        status.trainer, status.sequence = self.trainer.status(), self.sequence
        status.processes = {"daemon": os.getpid()} | {k: v.pid for k, v in children.items()}
        status.storage_error = self.write_error or self.streamer.error or None
        return status

    def _listen(self) -> None:
        clock = self.clock
        wait = min(clock.wake, self._next_inspection) - time.monotonic()
        ready = dict(self._poller.poll(max(0, math.ceil(1000 * wait))))
        clock.wake = math.inf
        self.manager.tick(time.monotonic(), time.time())
        if self.supervisor.socket in ready:
            for child, message in self.supervisor.receive():
                self._proxies[child].handle(message)
            if (run := self.manager.run) and self.storage.log and self.manager.log_is_closed:
                self.hooks.hand_over(run, self.storage.log)
        if self.bus.commands in ready:
            self.requests.take()
        if clock.now >= self._next_inspection:
            self._next_inspection = clock.now + INSPECT_EVERY
            self._inspect()

    def _inspect(self) -> None:
        now, manager = self.clock.now, self.manager
        self.notifier.beat(now)
        for proxy in self._proxies.values():
            proxy.inspect()
        if now >= self._next_report:
            self._next_report, run = now + REPORT_EVERY, manager.active
            shots = f", {run.state.stats.rows} shots" if run else ""
            self.notifier.status(f"{manager.state}{shots}")
            if manager.stopping:
                self.notifier.extend(10 * REPORT_EVERY)
            if run and self._journal_is_in_place and (shortage := self.storage.shortage()):
                run.pause(PauseCause.STORAGE, shortage)

    def _act(self) -> None:
        self.manager.advance()
        news = self._commit()
        if self.write_error:
            self._hold_fire()
        if self.apparatus:
            self.apparatus.instruct(self.storage.log)
        if self._cannot_write:
            why = self.write_error or self.streamer.error
            self.manager.succession.hold_back(PauseCause.STORAGE, why)
        if not self.write_error:
            self._roll_over()
            self.trainer.instruct(news=news)
            try:
                self.streamer.instruct()
            except OSError as error:
                logger.error("cannot update the data folder: %s", error)
        self.requests.answer(self.write_error)
        self._publish()

    def _roll_over(self) -> None:
        """After the shot has been sent, so that it does not wait for the new journal."""
        run, limit = self.manager.active, self.experiment.daemon.shots_per_log
        is_due = run and (run.state.stats.rows >= limit or self.storage.size > FULL_BYTES)
        if is_due and not (self.outbox.records or self.storage.is_rolling_over):
            self.manager.roll_over()

    def _commit(self) -> bool:
        """Whether any record was committed. What cannot be is kept, and tried again."""
        outbox, storage = self.outbox, self.storage
        if self.write_error and self.clock.now < self._next_commit:
            return False
        news = bool(outbox.records)
        try:
            if not self._journal_is_in_place:
                self._put_journal_back()
            if outbox.records:
                storage.commit(outbox.records)
                outbox.records.clear()
            if outbox.save_persistent:
                storage.save()
                outbox.save_persistent = False
        except OSError as error:
            self.write_error, self._next_commit = str(error), self.clock.now + RETRY_COMMIT_EVERY
            return False
        self.write_error = ""
        return news

    @property
    def _journal_is_in_place(self) -> bool:
        return self.storage.journal is None or self.storage.journal.is_in_place

    def _put_journal_back(self) -> None:
        # They have the deleted files open, and closing those would delete the new ones by name.
        self.trainer.restart()
        self.streamer.restart()
        self.storage.put_back()
        message = "the run's journal was deleted, and has been written again with nothing lost"
        run = self.manager.active
        (run.emit_event if run else self.outbox.announce)("damaged", message, alert=True)

    def _hold_fire(self) -> None:
        manager = self.manager
        if manager.active:
            manager.active.pause(PauseCause.STORAGE, self.write_error)
        if manager.controller:
            manager.controller.recall_shot("its setting could not be committed")

    def _publish(self) -> None:
        outbox = self.outbox
        # A result is not told to anyone before it is on the disk.
        held = [event for event in outbox.events if event.kind == "shot" and self.write_error]
        for event in outbox.events:
            if not held or event.kind != "shot":
                self.sequence += 1
                self.bus.events.send(as_json(_published(event, self.sequence)))
                level = _LEVELS.get(event.kind, logging.INFO)
                logger.log(level, "%s: %s", event.kind, event.message)
        outbox.events = held
        for event in outbox.alerts:
            self.hooks.alert(event.data.get("cause", event.kind), event.message)
        outbox.alerts.clear()


def _role(name: str, says: Any, threads: int) -> Role:
    limits = dict.fromkeys(THREAD_LIMITS, str(threads))
    return Role(f"shotloop.daemon.{name}", says, environment=limits)


def _apparatus_role(experiment: Experiment, record: HardwareRecord) -> Role:
    return Role(
        "shotloop.daemon.apparatus",
        ipc.FromApparatus,
        arguments=[str(record.path)],
        greeting=ipc.Configure(experiment.text, str(experiment.folder)),
        folder=experiment.folder,
        # It runs in another folder, where a relative path would mean other locks.
        environment={"SHOTLOOP_LOCKS": str(record.path.parent)},
        keeps_spare=bool(experiment.instruments),
        may_be_suspended_for=0.3 if experiment.instruments else 5.0,
    )


def _published(event: Event, sequence: int) -> dict[str, Any]:
    data = event.data
    if isinstance(shot := data.get("shot"), Shot):
        data = data | {"shot": without_arrays(shot)}
    known = {"sequence": sequence, "event": event.kind, "time": event.time}
    return known | {"message": event.message} | data
