"""The main loop. A turn listens, lets the state machine decide, commits, and only then acts."""

import contextlib
import logging
import math
import os
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import zmq

from shotloop.daemon.bus import messages
from shotloop.daemon.bus.access import Bus, bind_bus
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import platform
from shotloop.daemon.core.records import Event, Shot
from shotloop.daemon.run.station import Station
from shotloop.daemon.run.status import status_of
from shotloop.daemon.run.turn import Turn
from shotloop.daemon.service.alerts import alert
from shotloop.daemon.service.locks import lock_data_folder, lock_instruments
from shotloop.daemon.service.notify import Notifier
from shotloop.daemon.service.requests import Requests
from shotloop.daemon.service.storage import DataFolder, save_memory
from shotloop.daemon.service.supervisor import Supervisor
from shotloop.daemon.service.training import Training

logger = logging.getLogger(__name__)

INSPECT_EVERY = 0.05
REPORT_EVERY = 1.0
RETRY_COMMIT_EVERY = 0.5
THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_LEVELS = {"shot": logging.DEBUG, "unsafe": logging.CRITICAL} | dict.fromkeys(
    [
        *("attempt", "failed", "paused", "waiting", "drift", "no_signal"),
        *("trainer", "streamer", "refused", "queue"),
    ],
    logging.WARNING,
)


@contextlib.contextmanager
def open_daemon(experiment: Experiment) -> Iterator["Daemon"]:
    """Take the data folder, the instruments and the bus, and start the children."""
    settings = experiment.daemon
    keys = experiment.path(settings.keys) if settings.keys else None
    with (
        lock_data_folder(experiment.data_folder),
        lock_instruments(experiment),
        zmq.Context() as context,
        bind_bus(context, settings.bus, keys=keys, allow=settings.allow) as bus,
        contextlib.closing(Supervisor(context)) as supervisor,
    ):
        daemon = Daemon(experiment, bus, supervisor)
        with platform.noting_signals(daemon.note_signal):
            try:
                yield daemon
            except BaseException:
                if daemon.station.run and not daemon.station.run.result:
                    supervisor.close()
                    _make_safe_unaided(experiment)
                raise


def _make_safe_unaided(experiment: Experiment) -> None:
    """The main loop itself has failed in mid-run, so nothing of it can be relied on."""
    from shotloop.daemon.apparatus.safe_state import make_safe

    for why in make_safe(experiment).failures.values():
        logger.critical("the apparatus is NOT at its safe values: %s", why)


class Daemon:
    def __init__(self, experiment: Experiment, bus: Bus, supervisor: Supervisor) -> None:
        self.experiment, self.bus, self.supervisor = experiment, bus, supervisor
        self.notifier = Notifier()
        self.turn = Turn(time.monotonic(), time.time())
        self.storage = DataFolder(experiment)
        self.station = Station(experiment, self.turn, self.storage.memory, self.storage)
        self.requests = Requests(bus.commands, self.station, self.storage, self.status)
        self.apparatus = None
        if not experiment.shot.external:
            self.apparatus = supervisor.add(
                "apparatus",
                "shotloop.daemon.apparatus",
                greeting={"text": experiment.text, "folder": str(experiment.folder)},
                folder=experiment.folder,
                keep_spare=bool(experiment.instruments),
            )
        threads = dict.fromkeys(THREAD_LIMITS, str(experiment.optimizer.threads))
        trainer = supervisor.add("trainer", "shotloop.daemon.trainer", environment=threads)
        self.training = Training(trainer, self.station, self.storage)
        one_thread = dict.fromkeys(THREAD_LIMITS, "1")
        self.streamer = supervisor.add(
            "streamer", "shotloop.daemon.streamer", environment=one_thread
        )
        self.signalled = False
        self.sequence = 0
        self.write_error = self.stream_error = ""
        self._next_inspection = self._next_report = self._next_commit = 0.0
        self._poller = zmq.Poller()
        for socket in (supervisor.socket, bus.commands):
            self._poller.register(socket, zmq.POLLIN)

    def restore(self, *, resume: bool) -> None:
        if (header := self.storage.recover()) and self.storage.journal:
            records = self.storage.journal.records(traces=False)
            self.station.restore(header, records, resume=resume)

    def run_until(self, done: Callable[[], bool]) -> None:
        self._act()
        while not done():
            self._listen()
            self._act()

    def shut_down(self, *, make_safe: bool = True) -> None:
        """Make the apparatus safe and close the log, however long the ramps take."""
        self.notifier.stopping()
        self.station.shut_down(make_safe=make_safe)
        self.run_until(lambda: self.station.at_rest and self.log_is_settled)

    @property
    def log_is_settled(self) -> bool:
        """The log is closed, or cannot be: the journal then waits for the next daemon."""
        return self.station.log_is_closed or self._cannot_write

    @property
    def _cannot_write(self) -> bool:
        return bool(self.write_error) or self.streamer.failing

    @property
    def has_finished(self) -> bool:
        """No run is going on or due, and the last one's log is as closed as it can be."""
        run = self.station.run
        return self.station.state == "idle" or bool(self._cannot_write and run and run.result)

    def note_signal(self) -> None:
        """A second Ctrl-C changes nothing: the safe ramp is never cut short."""
        self.signalled = True

    def status(self) -> dict[str, Any]:
        children = self.supervisor.children
        return status_of(self.station) | {
            "trainer": self.training.status(),
            "processes": {"daemon": os.getpid()} | {role: c.pid for role, c in children.items()},
            "storage_error": self.write_error or self.stream_error or None,
            "sequence": self.sequence,
        }

    def _listen(self) -> None:
        turn = self.turn
        wait = min(turn.wake, self._next_inspection) - time.monotonic()
        ready = dict(self._poller.poll(max(0, math.ceil(1000 * wait))))
        turn.now, turn.wall, turn.wake = time.monotonic(), time.time(), math.inf
        for role, message in self.supervisor.receive() if self.supervisor.socket in ready else ():
            if role == "trainer":
                self.training.hear(message)
            elif role == "apparatus" and self.station.operator:
                self.station.operator.hear(message)
            elif message["kind"] == "failed":
                self.stream_error = f"cannot write the log: {message['message']}"
            else:
                self.stream_error = ""
                if message["kind"] == "sealed":
                    self.streamer.trust()
                self.storage.hear(message)
        if self.bus.commands in ready:
            self.requests.take()
        if turn.now >= self._next_inspection:
            self._next_inspection = turn.now + INSPECT_EVERY
            self._inspect()

    def _inspect(self) -> None:
        now, station = self.turn.now, self.station
        self.notifier.beat(now)
        self.training.inspect()
        if self.apparatus and station.operator and (why := self.apparatus.inspect(now)):
            station.operator.jobs.lost(f"the apparatus process {why}")
        if why := self.streamer.inspect(now):
            self.storage.streamer_lost()
            if self.streamer.failing and not self.stream_error:
                self.stream_error = f"the streamer {why}, again and again"
            self.turn.announce(
                "streamer", self.stream_error or f"the streamer {why}; restarting it"
            )
        if now >= self._next_report:
            self._next_report = now + REPORT_EVERY
            run = station.active
            self.notifier.status(
                f"{station.state}, {run.tally.rows} shots" if run else station.state
            )
            if station.stopping:
                self.notifier.extend(10 * REPORT_EVERY)
            if run and not run.wants_safe and (shortage := self.storage.shortage()):
                run.hold("storage", shortage)

    def _act(self) -> None:
        turn, station, storage = self.turn, self.station, self.storage
        station.advance()
        news = self._commit()
        if self.apparatus:
            if turn.restart_apparatus:
                self.apparatus.replace()
            for message in turn.to_apparatus:
                self.apparatus.send(message)
                if message["kind"] == "interrupt":
                    self.apparatus.interrupt()
        turn.restart_apparatus = False
        turn.to_apparatus.clear()
        if not self.write_error:
            self.training.instruct(news=news)
            self._stream()
        self.requests.answer(self.write_error)
        self._publish()
        if turn.save_memory:
            turn.save_memory = False
            with self._reporting_errors():
                save_memory(storage.folder, storage.memory)

    def _commit(self) -> bool:
        """Whether anything was committed. What cannot be is kept, and holds back the next shot."""
        turn = self.turn
        if not turn.records or (self.write_error and turn.now < self._next_commit):
            if self.write_error:
                self._hold_fire()
            return False
        try:
            self.storage.commit(turn.records)
        except OSError as error:
            self.write_error, self._next_commit = str(error), turn.now + RETRY_COMMIT_EVERY
            self._hold_fire()
            return False
        self.write_error = ""
        turn.records.clear()
        return True

    def _hold_fire(self) -> None:
        station = self.station
        if station.active:
            station.active.hold("storage", self.write_error)
        if station.operator:
            station.operator.jobs.recall("fire", "its setting could not be committed")

    def _stream(self) -> None:
        station, storage, run = self.station, self.storage, self.station.run
        if run is None or self.turn.records:
            return
        seal = run.result is not None or station.at_rest
        if self.streamer.process and (order := storage.next_order(seal=seal)):
            self.streamer.send(order)
        # The journal stays for as long as a late tell may need it.
        if run.result and storage.sealed and (station.stopping or not run.overdue):
            with self._reporting_errors():
                storage.retire()

    def _publish(self) -> None:
        turn = self.turn
        # A result is not told to anyone before it is on the disk.
        held = [event for event in turn.events if event.kind == "shot"] if self.write_error else []
        for event in turn.events:
            if not held or event.kind != "shot":
                self.sequence += 1
                self.bus.events.send(messages.encode(_published(event, self.sequence)))
                logger.log(
                    _LEVELS.get(event.kind, logging.INFO), "%s: %s", event.kind, event.message
                )
        turn.events = held
        while turn.alerts:
            alert(self.experiment, turn.alerts.pop(0))

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            logger.error("cannot update the data folder: %s", error)


def _published(event: Event, sequence: int) -> dict[str, Any]:
    data = event.data
    if isinstance(shot := data.get("shot"), Shot):
        small = {k: v for k, v in shot.readings.items() if not isinstance(v, np.ndarray)}
        data = data | {"shot": vars(shot) | {"readings": small}}
    return {
        "sequence": sequence,
        "event": event.kind,
        "time": event.time,
        "message": event.message,
    } | data
