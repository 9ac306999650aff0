"""Any order of commands, faults, delays and restarts, with no process and no file."""

import contextlib
import math
from pathlib import Path

import msgspec
import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from state_machine import Driven

from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core import ipc
from shotloop.daemon.core.errors import Refused
from shotloop.daemon.core.records import Attempt, Paused, Shot, ShotIssued
from shotloop.daemon.run.state import RunState

EXAMPLES = settings().max_examples * 3 // 5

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
# The cost of a shot is noise, so any setting may cross this.
LIMITED = EXTERNAL + "\n[limits.cost]\nmax = 0.8"
EXPERIMENTS = [parse_experiment(text, Path()) for text in (HARDWARE, EXTERNAL, LIMITED)]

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
        self.rows_of_all_runs = []
        self.issued, self.fired, self.paused_at = set(), set(), 0

    def of(self, kind, number=None):
        found = [record for record in self.folder.journal if isinstance(record, kind)]
        return [record for record in found if number in (None, record.number)]

    def act(self):
        super().act()
        status, controller = self.status, self.manager.controller
        if controller and status.state == "idle" and not self.job:
            assert not self.energised or status.apparatus.state in ("live", "unsafe")
        assert not self.energised or status.apparatus.state != "safe"
        if status.state == "paused" and isinstance(self.job, ipc.Fire):
            assert self.job.number >= self.paused_at or status.cause != "user"

    def commit(self, record):
        if isinstance(record, ShotIssued):
            values, space = record.request.values, self.experiment.space
            good = [shot.values for shot in self.of(Shot) if shot.status == "ok"]
            sent = [earlier.request.values for earlier in self.of(ShotIssued)]
            assert space.violations(values) == []
            for earlier in sent[-1:] + (good[-1:] if self.manager.controller else []):
                assert space.violations(values, earlier) == []
            assert record.request.source == "approach" or self.state.allows(values)
            if record.request.source in ("fallback", "repeat", "reference", "confirm-start"):
                crossings = [shot.crossed for shot in self.of(Shot) if shot.values == values]
                assert not any(crossings[-1:]), record
            assert record.number not in self.issued
            self.issued.add(record.number)
        if isinstance(record, Shot):
            assert [r.request.values for r in self.of(ShotIssued, record.number)] == [record.values]
            assert not self.of(Shot, record.number)
            self.rows_of_all_runs.append(record)
        if isinstance(record, Paused) and record.settled:
            self.paused_at = max(self.issued, default=-1) + 1
        super().commit(record)

    def begin_job(self, job):
        super().begin_job(job)
        if isinstance(job, ipc.Fire | ipc.Move):
            assert not (self.manager.active and self.manager.active.wants_safe)
        if isinstance(job, ipc.Fire):
            assert job.number not in self.fired
            self.fired.add(job.number)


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
    @rule(failure=st.sampled_from(ipc.Failure), moved=st.booleans())
    def spoil(self, failure, moved):
        if isinstance(self.lab.job, ipc.MakeSafe):
            self.lab.answer(ipc.SafeReport(failures={"supply": "no answer"}))
        elif failure not in ("wait", "not_ready") or isinstance(self.lab.job, ipc.Fire):
            self.lab.fail_job(failure, instrument="supply", moved=moved)

    @precondition(lambda self: self.lab.manager.controller)
    @rule(failure=st.sampled_from([None, ipc.Failure.HALT, ipc.Failure.UNATTENDED]))
    def lose_the_process_or_hear_its_guard(self, failure):
        if failure:
            self.lab.manager.controller.handle(ipc.WentSafe(failure, "the guard says so"))
        else:
            self.lab.job = None
            self.lab.manager.controller.process_lost("it was killed")
        self.lab.act()

    @rule(count=st.integers(1, 12))
    def work(self, count):
        for _ in range(count):
            if self.lab.manager.session:
                self.ask()
                self.tell(-1, retake=False)
            elif self.lab.job:
                self.lab.finish_job(self.rng.normal())
            else:
                self.lab.wait(4)

    @precondition(lambda self: self.lab.manager.session)
    @rule()
    def ask(self):
        if (shot := self.lab.command("ask")["shot"]) is not None:
            self.asked.append(shot)

    @precondition(lambda self: self.asked)
    @rule(which=st.integers(0, 50), retake=st.booleans())
    def tell(self, which, retake):
        if self.asked:
            shot = self.asked[which % len(self.asked)]
            cost = float(np.random.default_rng(shot).normal())
            with contextlib.suppress(Refused):
                self.lab.command("tell", shot=shot, cost=cost, retake=retake)
                rows = [row for row in self.lab.rows_of_all_runs if row.number == shot]
                assert [row.cost for row in rows] == ([] if retake else [cost])

    @rule(resume=st.booleans())
    def restart(self, resume):
        halted, rows = self.lab.manager.state == "halted", self.lab.state.stats.rows
        self.lab.restart(resume)
        assert self.lab.state.stats.rows == rows
        assert self.lab.manager.state == "halted" or not halted

    @invariant()
    def the_journal_alone_gives_the_state(self):
        restored = RunState(self.lab.folder.journal[0])
        for record in self.lab.folder.journal:
            restored.apply(record)
        assert described(restored) == described(self.lab.state)

    def teardown(self):
        """From wherever it has got to, the run can finish, and every shot is accounted for."""
        if (lab := self.lab) is None:
            return
        manager, lab.persistent.queue = lab.manager, []
        for _ in range(400):
            if manager.state == "idle":
                break
            self.command({"command": "resume"})
            if manager.session:
                lab.wait(200 if lab.state.pending else 1)
            if manager.active and lab.state.goal.limits:
                lab.propose(**lab.state.within_limits({"x": self.rng.uniform(0, 0.7), "y": 0.5}))
            self.work(1)
        assert manager.state == "idle"
        for issued in lab.of(ShotIssued):
            assert lab.of(Shot, issued.number) or lab.of(Attempt, issued.number)
        if manager.controller:
            assert lab.state.stats.spent <= (lab.state.rules.shots or math.inf)
            assert lab.state.result.parked


def described(state):
    """Everything that a state holds, as text, in which NaN equals itself."""
    parts = [state, state.stats, state.confirmation or state.stats]
    hidden = ("space", "whole_space", "stats", "confirmation")
    return [repr(plain_data(v)) for part in parts for k, v in vars(part).items() if k not in hidden]


def plain_data(value):
    def plain(other):
        if isinstance(other, np.generic | np.ndarray):
            return other.tolist()
        return getattr(other, "__dict__", None) or list(other)

    return msgspec.to_builtins(value, enc_hook=plain, order="deterministic")


TestMachine = Machine.TestCase
# Shrinking a failure would take longer than a test may.
TestMachine.settings = settings(
    max_examples=EXAMPLES, stateful_step_count=30, phases=[Phase.generate]
)
