"""The daemon's state machine, driven by hand: no process, no file and no clock."""

from pathlib import Path

from shotloop.daemon.bus import messages
from shotloop.daemon.core.records import Header
from shotloop.daemon.run.commands import Commands
from shotloop.daemon.run.station import Station
from shotloop.daemon.run.status import status_of
from shotloop.daemon.run.turn import Memory, Turn


class Folder:
    """Stands in for the data folder, whose journal is a list."""

    log, sealed = Path("run.h5"), True

    def __init__(self):
        self.journal = []

    def begin(self, name):
        self.journal = []

    def inside(self, name):
        return Path(name)

    def warm_start_log(self, path):
        return str(path)


class Driven:
    def __init__(self, experiment):
        self.experiment, self.folder, self.memory = experiment, Folder(), Memory()
        self.boot(Turn(0.0, 1e9))

    def boot(self, turn):
        self.turn, self.job = turn, None
        self.station = Station(self.experiment, turn, self.memory, self.folder)

    def act(self):
        turn = self.turn
        self.station.advance()
        for record in turn.records:
            self.commit(record)
        self.job = None if turn.restart_apparatus else self.job
        for message in turn.to_apparatus:
            if message["kind"] != "interrupt":
                self.begin_job(message)
        turn.records, turn.to_apparatus, turn.restart_apparatus = [], [], False
        messages.encode(status_of(self.station))

    def commit(self, record):
        self.folder.journal.append(record)

    def begin_job(self, job):
        assert self.job is None
        self.job = job

    def command(self, command, **arguments):
        name, parsed = messages.parse({"command": command} | arguments)
        try:
            return getattr(Commands(self.station), name)(parsed)
        finally:
            self.act()

    def wait(self, seconds):
        self.turn.now += seconds
        self.turn.wall += seconds
        self.act()

    def trainer_says(self, kind, **fields):
        common = {"run": "run", "epoch": self.station.run.steering.epoch, "seen": 0}
        self.station.hear_trainer({"kind": kind} | common | fields)
        self.act()

    def propose(self, **values):
        self.trainer_says("proposal", name="p", values=values, source="gp", more_soon=False)

    def answer(self, **message):
        job, self.job = self.job, None
        self.station.operator.hear({"job": job["job"]} | message)
        self.act()

    def finish_job(self, cost=0.0):
        results = {
            "fire": {"status": "ok", "cost": cost},
            "connect": {"identities": {}, "starts": {}, "at_safe": []},
        }
        self.answer(kind="done", result=results.get(self.job["kind"], {"failures": {}}))

    def restart(self, resume):
        journal = list(self.folder.journal)
        self.boot(Turn(self.turn.now, self.turn.wall))
        header = [record for record in journal if isinstance(record, Header)][-1]
        self.station.restore(header, journal, resume=resume)
        self.act()
