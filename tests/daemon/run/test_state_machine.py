"""Any order of commands, faults, delays and restarts, with no process and no file."""

import contextlib
import math
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.records import Attempt, Setting, Shot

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


class Audited(Driven):
    """Checks each record and each job as it leaves the state machine."""

    def __init__(self, experiment):
        super().__init__(experiment)
        self.issued, self.fired, self.safe = set(), set(), True

    def of(self, kind, number=None):
        found = [record for record in self.folder.journal if isinstance(record, kind)]
        return [record for record in found if number in (None, record.number)]

    def act(self):
        super().act()
        if self.station.operator and self.station.state == "idle" and not self.job:
            assert self.safe or self.station.operator.parked is None

    def commit(self, record):
        if isinstance(record, Setting):
            good = [shot for shot in self.of(Shot) if shot.status == "ok" and self.station.operator]
            assert self.experiment.space.violations(record.values) == []
            for earlier in self.of(Setting)[-1:] + good[-1:]:
                assert self.experiment.space.violations(record.values, earlier.values) == []
            assert record.source == "approach" or self.station.run.planner.allows(record.values)
            assert record.number not in self.issued
            self.issued.add(record.number)
        if isinstance(record, Shot):
            assert [r.values for r in self.of(Setting, record.number)] == [record.values]
            assert not self.of(Shot, record.number)
        super().commit(record)

    def begin_job(self, job):
        super().begin_job(job)
        if job["kind"] in ("fire", "move"):
            self.safe = False
            assert not (self.station.active and self.station.active.wants_safe)
        if job["kind"] == "fire":
            number = job["arguments"]["number"]
            assert self.of(Setting, number), "a shot was fired before it was committed"
            assert number not in self.fired
            self.fired.add(number)

    def answer(self, **message):
        if self.job["kind"] == "park":
            # One that fails is reported as unsafe, which is all that can be done.
            self.safe = self.job["arguments"]["safe"]
        super().answer(**message)


class Machine(RuleBasedStateMachine):
    lab = None

    @initialize(experiment=st.sampled_from(EXPERIMENTS))
    def begin(self, experiment):
        self.lab, self.asked, self.rng = Audited(experiment), [], np.random.default_rng(0)
        self.lab.command("start")

    @rule(request=commands)
    def command(self, request):
        with contextlib.suppress(Refused):
            self.lab.command(**request)

    @rule(seconds=st.sampled_from([0.1, 4, 200]))
    def wait(self, seconds):
        self.lab.wait(seconds)

    @rule(x=unit, y=unit)
    def propose(self, x, y):
        self.lab.propose(x=x, y=y)

    @precondition(lambda self: self.lab.job)
    @rule(kind=st.sampled_from(["fault", "halt", "wait", "not_ready"]))
    def spoil(self, kind):
        kind = kind if self.lab.job["kind"] in ("fire", "check", "move") else "fault"
        self.lab.answer(kind=kind, stage="read", message="spoilt", instrument="supply")

    @rule(count=st.integers(1, 12))
    def work(self, count):
        for _ in range(count):
            if self.lab.station.desk:
                self.ask()
                self.tell(-1, retake=False)
            elif self.lab.job:
                self.lab.finish_job(self.rng.normal())
            else:
                self.lab.wait(4)

    @precondition(lambda self: self.lab.station.desk)
    @rule()
    def ask(self):
        if (shot := self.lab.command("ask")["shot"]) is not None:
            self.asked.append(shot)

    @precondition(lambda self: self.asked)
    @rule(which=st.integers(0, 50), retake=st.booleans())
    def tell(self, which, retake):
        if self.asked:
            shot = self.asked[which % len(self.asked)]
            cost, journal = float(np.random.default_rng(shot).normal()), self.lab.folder.journal
            with contextlib.suppress(Refused):
                self.lab.command("tell", shot=shot, cost=cost, retake=retake)
                rows = [row for row in journal if isinstance(row, Shot) and row.number == shot]
                assert [row.cost for row in rows] == ([] if retake else [cost])

    @rule(resume=st.booleans())
    def restart(self, resume):
        halted, rows = self.lab.station.state == "halted", self.lab.station.run.tally.rows
        self.lab.restart(resume)
        assert self.lab.station.run.tally.rows == rows
        assert self.lab.station.state == "halted" or not halted

    def teardown(self):
        """From wherever it has got to, the run can finish, and every shot is accounted for."""
        if (lab := self.lab) is None:
            return
        station, lab.memory.queue = lab.station, []
        for _ in range(400):
            if station.state == "idle":
                break
            self.command({"command": "resume"})
            if station.desk:
                lab.wait(200 if station.run.pending else 1)
            self.work(1)
        assert station.state == "idle"
        for setting in lab.of(Setting):
            assert lab.of(Shot, setting.number) or lab.of(Attempt, setting.number)
        if station.operator:
            assert station.run.tally.spent <= (station.run.rules.shots or math.inf)
            assert station.run.result["parked"]


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=60, stateful_step_count=30)
