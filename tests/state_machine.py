"""The daemon's state machine, driven by hand: no process, no file and no clock."""

import copy
from pathlib import Path

from shotloop.daemon.bus import messages
from shotloop.daemon.core import ipc
from shotloop.daemon.core.codec import as_json, pack, unpack
from shotloop.daemon.core.enums import Basis, ShotStatus
from shotloop.daemon.core.records import Event, Header, ShotRequest, ShotResult
from shotloop.daemon.core.results import Best
from shotloop.daemon.run.commands import Commands
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.run.outbox import Clock, Outbox
from shotloop.daemon.run.persistent import PersistentState
from shotloop.daemon.run.status import status_of


class Folder:
    """Stands in for the data folder. Only what was committed or saved outlives a restart."""

    log, sealed = Path("run.h5"), True

    def __init__(self):
        self.journal, self.saved, self.events = [], PersistentState(), []

    def begin(self, header):
        self.journal, self.log = [], Path(f"run{len(self.events)}.h5")
        return self.log

    def roll_over(self, records):
        self.begin(records[0])
        self.journal += [unpack(pack(record), type(record)) for record in records]
        return self.log

    def inside(self, name):
        return Path(name)

    def last_best(self, experiment):
        return None

    def warm_start_log(self, path, header):
        return str(path)


class Driven:
    def __init__(self, experiment):
        self.experiment, self.folder, self.clock = experiment, Folder(), Clock(0.0, 1e9)
        self.energised = False
        self.boot()

    def boot(self):
        self.outbox, self.job = Outbox(self.clock), None
        self.persistent = copy.deepcopy(self.folder.saved)
        self.manager = RunManager(
            self.experiment, self.outbox, self.persistent, self.folder, energised=self.energised
        )

    @property
    def state(self):
        return self.manager.run.state

    @property
    def status(self):
        return status_of(self.manager)

    def events(self):
        return [event.kind for event in self.outbox.events if event.kind != "shot"]

    def act(self):
        outbox = self.outbox
        self.manager.advance()
        for record in outbox.records:
            self.commit(unpack(pack(record), type(record)))
        if outbox.save_persistent:
            self.folder.saved = copy.deepcopy(self.persistent)
        self.job = None if outbox.restart_apparatus else self.job
        for message in outbox.to_apparatus:
            if not isinstance(message, ipc.Interrupt):
                self.begin_job(message)
        outbox.records, outbox.to_apparatus = [], []
        outbox.restart_apparatus = outbox.save_persistent = False
        as_json(self.status)

    def commit(self, record):
        self.folder.journal.append(record)
        self.folder.events += [record] if isinstance(record, Event) else []

    def begin_job(self, job):
        assert self.job is None
        self.job = job
        self.energised |= isinstance(job, ipc.Fire | ipc.Move)

    def command(self, command, id=None, **arguments):
        name, parsed = messages.parse({"command": command} | arguments)
        try:
            return getattr(Commands(self.manager), name)(parsed, *([id] if id else []))
        finally:
            self.act()

    def wait(self, seconds, clock_set_by=0):
        self.manager.tick(self.clock.now + seconds, self.clock.wall + seconds + clock_set_by)
        self.act()

    def trainer_says(self, message):
        message.run, message.epoch = self.folder.log.stem, self.state.settings.epoch
        self.manager.handle_trainer(message)
        self.act()

    def propose(self, **values):
        request = ShotRequest(values, "gp", 0, "p")
        self.trainer_says(ipc.Proposed(request, more_soon=False, rows=self.state.stats.rows))

    def estimate(self, cost, **values):
        rows = self.state.stats.rows
        self.trainer_says(ipc.Estimate(Best(values, cost, 1.0, Basis.MODEL), rows, rows))

    def answer(self, message):
        job, self.job = self.job, None
        message.job = job.job
        self.energised &= not (isinstance(message, ipc.SafeReport) and not message.failures)
        self.manager.controller.handle(message)
        self.act()

    def fail_job(self, failure, stage="read", message="spoilt", **details):
        self.answer(ipc.JobFailed(failure, stage, message, **details))

    def finish_job(self, cost=0.0):
        now = self.clock.wall
        ends = {
            ipc.Fire: ipc.Measured(ShotResult(ShotStatus.OK, cost), now, now),
            ipc.Connect: ipc.Identified({}, {}, []),
            ipc.Move: ipc.Arrived({}),
            ipc.MakeSafe: ipc.SafeReport(),
        }
        self.answer(ends[type(self.job)])

    def restart(self, resume):
        journal = list(self.folder.journal)
        self.boot()
        header = [record for record in journal if isinstance(record, Header)][-1]
        self.manager.restore(header, journal, resume=resume)
        self.act()
