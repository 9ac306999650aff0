"""Any order of commands, faults, delays and restarts, with no process and no file."""

import contextlib
import math
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from shotloop.daemon.bus import messages
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.errors import Refused
from shotloop.daemon.log.records import Attempt, Header, Setting, Shot
from shotloop.daemon.run.commands import Commands
from shotloop.daemon.run.station import Station
from shotloop.daemon.run.status import status_of
from shotloop.daemon.run.turn import Memory, Turn

COMMON = """
constraints = ["x + y <= 1.5"]
stop = { shots = 24 }
optimizer = { seed = 0 }
[parameters.y]
min = 0
max = 1
start = 0.2
%s
[parameters.x]
min = 0
max = 1
start = 0.2
max_step = 0.3
%s
"""
HARDWARE = COMMON % (
    'sets = "supply.ch2.current"',
    """sets = "supply.ch1.current"
safe = 0
[instruments.supply]
driver = "rigol-dp800"
address = "never opened"
[shot]
read = { power = "supply.ch1.measured_power" }
keep_warm = 5
[objective]
maximize = "power"
[interlocks.hot]
read = "supply.ch2.measured_power"
max = 1
""",
)
EXTERNAL = COMMON % ("", "[shot]\nexternal = true\ntimeout = 100\nrepeats = 2")
EXPERIMENTS = [parse_experiment(text, Path()) for text in (HARDWARE, EXTERNAL)]

unit = st.floats(-0.1, 1.1)
commands = st.one_of(
    st.sampled_from(
        ["start", "pause", "resume", "resume", "best", "go_to_best", "stop", "abort"]
    ).map(lambda name: {"command": name}),
    st.just({"command": "stop", "confirm": True}),
    st.just({"command": "start", "from_previous": True}),
    st.just({"command": "queue", "runs": [{"shots": 2}]}),
    st.just({"command": "release", "name": "x"}),
    st.builds(lambda x: {"command": "shoot", "values": {"x": x}}, unit),
    st.builds(lambda x: {"command": "freeze", "name": "x", "value": x}, unit),
    st.builds(lambda y: {"command": "set_bounds", "name": "y", "min": y}, unit),
    st.builds(lambda n: {"command": "discard", "first": 0, "last": n}, st.integers(0, 9)),
    st.builds(lambda n: {"command": "extend", "shots": n}, st.integers(24, 30)),
)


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


class Machine(RuleBasedStateMachine):
    @initialize(experiment=st.sampled_from(EXPERIMENTS))
    def begin(self, experiment):
        self.experiment, self.folder, self.memory = experiment, Folder(), Memory()
        self.rng = np.random.default_rng(0)
        self.issued, self.fired, self.asked = [], set(), []
        self.safe = True
        self.boot(Turn(0.0, 1e9))
        self.command({"command": "start"})

    def boot(self, turn):
        self.turn, self.job = turn, None
        self.station = Station(self.experiment, turn, self.memory, self.folder)

    def act(self):
        turn, station = self.turn, self.station
        station.advance()
        for record in turn.records:
            self.commit(record)
        self.job = None if turn.restart_apparatus else self.job
        for message in turn.to_apparatus:
            if message["kind"] != "interrupt":
                self.begin_job(message)
        self.turn.records, turn.to_apparatus, turn.restart_apparatus = [], [], False
        messages.encode(status_of(station))
        if station.operator and station.state == "idle" and not self.job:
            assert self.safe or station.operator.parked is None

    def commit(self, record):
        journal = self.folder.journal
        if isinstance(record, Setting):
            earlier = [r.values for r in journal if isinstance(r, Setting)][-1:] or [None]
            assert self.experiment.space.violations(record.values, earlier[0]) == []
            if self.station.operator and (
                good := [r for r in journal if getattr(r, "status", "") == "ok"]
            ):
                assert self.experiment.space.violations(record.values, good[-1].values) == []
            assert record.source == "approach" or self.station.run.planner.allows(record.values)
            assert record.number not in self.issued
            self.issued.append(record.number)
        if isinstance(record, Shot):
            assert [r.values for r in self.of(Setting, record.number)] == [record.values]
            assert not self.of(Shot, record.number)
        journal.append(record)

    def of(self, kind, number):
        return [r for r in self.folder.journal if isinstance(r, kind) and r.number == number]

    def begin_job(self, job):
        assert self.job is None
        self.job = job
        if job["kind"] in ("fire", "move"):
            self.safe = False
            assert not (self.station.active and self.station.active.wants_safe)
        if job["kind"] == "fire":
            number = job["arguments"]["number"]
            assert self.of(Setting, number), "a shot was fired before it was committed"
            assert number not in self.fired
            self.fired.add(number)

    @rule(request=commands)
    def any_command(self, request):
        self.command(request)

    def command(self, request):
        name, command = messages.parse(request)
        result = None
        with contextlib.suppress(Refused):
            result = getattr(Commands(self.station), name)(command)
        self.act()
        return result

    @rule(seconds=st.sampled_from([0.1, 4, 200]))
    def wait(self, seconds):
        self.turn.now += seconds
        self.turn.wall += seconds
        self.act()

    @precondition(lambda self: self.station.active)
    @rule(x=unit, y=unit)
    def propose(self, x, y):
        common = {"run": "run", "epoch": self.station.run.steering.epoch, "seen": 0}
        proposal = {"name": "p", "values": {"x": x, "y": y}, "source": "gp", "more_soon": False}
        self.station.hear_trainer({"kind": "proposal"} | common | proposal)
        self.act()

    @precondition(lambda self: self.job)
    @rule(kind=st.sampled_from(["fault", "halt", "wait", "not_ready"]))
    def spoil(self, kind):
        if self.job["kind"] == "park":
            self.safe = True  # It will be reported as unsafe, which is all that can be done.
        kind = kind if self.job["kind"] in ("fire", "check", "move") else "fault"
        self.answer(kind=kind, stage="read", message="spoilt", instrument="supply")

    def answer(self, **message):
        job, self.job = self.job, None
        self.station.operator.hear({"job": job["job"]} | message)
        self.act()

    @rule(count=st.integers(1, 12))
    def work(self, count):
        for _ in range(count):
            if self.station.desk:
                self.ask()
                self.tell(-1, retake=False)
            elif self.job:
                if self.job["kind"] == "park":
                    self.safe = self.job["arguments"]["safe"]
                results = {
                    "fire": {"status": "ok", "cost": self.rng.normal()},
                    "connect": {"identities": {}, "starts": {}, "at_safe": []},
                }
                self.answer(kind="done", result=results.get(self.job["kind"], {"failures": {}}))
            else:
                self.wait(4)

    @precondition(lambda self: self.station.desk)
    @rule()
    def ask(self):
        if (shot := self.command({"command": "ask"})["shot"]) is not None:
            self.asked.append(shot)

    @precondition(lambda self: self.asked)
    @rule(which=st.integers(0, 50), retake=st.booleans())
    def tell(self, which, retake):
        if self.asked:
            shot = self.asked[which % len(self.asked)]
            cost = float(np.random.default_rng(shot).normal())
            told = self.command({"command": "tell", "shot": shot, "cost": cost, "retake": retake})
            if told and not retake:
                assert [row.cost for row in self.of(Shot, shot)] == [cost]

    @rule(resume=st.booleans())
    def restart(self, resume):
        halted, rows = self.station.state == "halted", self.station.run.tally.rows
        journal = list(self.folder.journal)
        self.boot(Turn(self.turn.now, self.turn.wall))
        header = [record for record in journal if isinstance(record, Header)][-1]
        self.station.restore(header, journal, resume=resume)
        self.act()
        assert self.station.run.tally.rows == rows
        assert self.station.state == "halted" or not halted

    def teardown(self):
        """From wherever it has got to, the run can finish, and every shot is accounted for."""
        if not hasattr(self, "station"):
            return
        self.memory.queue = []
        for _ in range(400):
            if self.station.state == "idle":
                break
            self.command({"command": "resume"})
            if self.station.desk:
                self.wait(200 if self.station.run.pending else 1)
            self.work(1)
        assert self.station.state == "idle"
        for setting in (r for r in self.folder.journal if isinstance(r, Setting)):
            assert self.of(Shot, setting.number) or self.of(Attempt, setting.number)
        if self.station.operator:
            assert self.station.run.tally.spent <= (self.station.run.rules.shots or math.inf)
            assert self.station.run.result["parked"] or self.station.run.result["shots"] == 0


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=60, stateful_step_count=30)
