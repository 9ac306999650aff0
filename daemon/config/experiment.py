"""The experiment file's tables. The rules that span several keys are in `rules`."""

import hashlib
import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PrivateAttr

from shotloop.daemon.bus.client import DEFAULT_BUS
from shotloop.daemon.config.instruments import (
    InstrumentSpec,
    InterlockSpec,
    split_reference,
)
from shotloop.daemon.config.objective import ContextSpec, LimitSpec, ObjectiveSpec
from shotloop.daemon.config.parameters import ParameterSpec, build_space
from shotloop.daemon.config.search import OptimizerSpec, StopSpec
from shotloop.daemon.config.shot import Command, ShotSpec
from shotloop.daemon.config.stages import MAX_STAGES, StageSpec, in_order
from shotloop.daemon.config.wiring import Output
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.schema import Count, Index, Model, Name, NonNegative, Positive
from shotloop.drivers import Quantity
from shotloop.drivers.loading import file_of
from shotloop.optimizer import Space


class DaemonSpec(Model):
    bus: str = DEFAULT_BUS
    """Where commands are taken. Events are published on the next port."""
    data: str = "data"
    """The folder for logs, relative to this file."""
    keys: str | None = None
    """A folder of CURVE keys, which other computers need."""
    allow: list[str] = []
    """Addresses that may connect without CURVE."""
    resume: bool = False
    """Carry on an interrupted run without waiting for a person."""
    alert: Command | None = None
    """A command to run when the experiment needs attention."""
    on_end: Command | None = None
    """A command to run when a run has ended and its log is closed."""
    safe_timeout: NonNegative = 60.0
    """Seconds for which a program that is ending keeps trying to apply the safe values."""
    shots_per_log: Annotated[Count, Field(ge=100)] = 20_000
    """A hold goes on in a new log after this many shots."""


class HealthSpec(Model):
    watch: bool = True
    """Look out for stuck readings, a collapse and drift."""
    retry: Positive = 60.0
    """Seconds between reference shots after a collapse."""
    safe_after: Positive = 1800.0
    """Seconds after which a collapse that lasts makes the apparatus safe."""
    silence: Positive | None = None
    """Pause when an external client says nothing for this many seconds."""


class SimulationSpec(Model):
    """Records which simulator stands behind the instruments, for `replay`."""

    name: str
    seed: Index = 0
    options: dict[str, Any] = {}


class Experiment(Model):
    """A shotloop experiment file."""

    name: Name = "run"
    """Begins the name of each log."""
    constraints: list[str] = []
    """Linear rules between parameters, such as "t1 + 1e-3 <= t2"."""
    daemon: DaemonSpec = Field(default_factory=DaemonSpec)
    optimizer: OptimizerSpec = Field(default_factory=OptimizerSpec)
    instruments: dict[Name, InstrumentSpec] = {}
    parameters: dict[Name, ParameterSpec] = {}
    shot: ShotSpec = Field(default_factory=ShotSpec)
    objective: ObjectiveSpec = Field(default_factory=ObjectiveSpec)
    limits: dict[str, LimitSpec] = {}
    context: dict[Name, ContextSpec] = {}
    interlocks: dict[Name, InterlockSpec] = {}
    stop: StopSpec = Field(default_factory=StopSpec)
    stages: Annotated[list[StageSpec], Field(max_length=MAX_STAGES), BeforeValidator(in_order)] = []
    """Runs that follow one another, each from the best setting so far."""
    health: HealthSpec = Field(default_factory=HealthSpec)
    simulation: SimulationSpec | None = None

    _text: str = PrivateAttr("")
    _folder: Path = PrivateAttr(Path())
    _file: Path | None = PrivateAttr(None)

    @property
    def text(self) -> str:
        return self._text

    @property
    def folder(self) -> Path:
        """What the file's relative paths start from."""
        return self._folder

    @property
    def file(self) -> Path | None:
        """Where it was read from, unless it was made by a program."""
        return self._file

    @property
    def addresses(self) -> dict[str, str]:
        """What tells each instrument from any other. With no address, its class and arguments."""

        def described(spec: InstrumentSpec) -> str:
            file, given = file_of(spec.driver, self.folder), sorted(spec.arguments.items())
            cls = f"{file.resolve()}:{spec.driver.rpartition(':')[2]}" if file else spec.driver
            return ", ".join([cls, *(f"{key} = {value!r}" for key, value in given)])

        return {name: spec.address or described(spec) for name, spec in self.instruments.items()}

    @property
    def data_folder(self) -> Path:
        return self.path(self.daemon.data)

    def path(self, relative: str) -> Path:
        return self.folder / Path(relative).expanduser()

    def stage(self, name: str) -> StageSpec | None:
        return next((stage for stage in self.stages if stage.label == name), None)

    def at_stage(self, name: str) -> "Experiment":
        """The file as a run of that stage sees it; the file itself if it has no such stage."""
        return self.with_stage(stage) if (stage := self.stage(name)) else self

    def with_stage(self, stage: StageSpec) -> "Experiment":
        # The copy shares what is cached, and these two must be the whole file's.
        _ = self.tables, self.fingerprint
        numeric = [name for name, spec in self.parameters.items() if not spec.choices]
        own = {
            "objective": stage.objective or self.objective,
            "limits": self.limits | stage.limits,
            "shot": self.shot.model_copy(update={"repeats": stage.repeats or self.shot.repeats}),
            "optimizer": stage.optimizer(self.optimizer, numeric),
            "stop": stage.stop(self.stop),
        }
        return self.model_copy(update=own)

    @cached_property
    def cost_functions(self) -> dict[str, str]:
        """Those of the file and of its stages, by their key."""
        objectives = {f"stages[{i}].": stage.objective for i, stage in enumerate(self.stages)}
        return {
            f"{key}objective.function": objective.function
            for key, objective in ({"": self.objective} | objectives).items()
            if objective and objective.function
        }

    @cached_property
    def space(self) -> Space:
        return build_space(self.parameters, self.constraints)

    @cached_property
    def has_foreign_code(self) -> bool:
        return any(spec.is_foreign for spec in self.instruments.values())

    @cached_property
    def tables(self) -> dict[str, Mapping[str, Quantity]]:
        """Each instrument's quantities. A foreign driver's are added by the process that has it."""
        return {}

    def table(self, instrument: str) -> Mapping[str, Quantity] | None:
        spec = self.instruments[instrument]
        if instrument not in self.tables and not spec.is_foreign:
            self.tables[instrument] = spec.driver_class().quantities
        return self.tables.get(instrument)

    def knows(self, reference: str) -> bool:
        instrument, quantity = split_reference(reference)
        return quantity in (self.table(instrument) or ())

    def quantity(self, reference: str) -> Quantity:
        instrument, name = split_reference(reference)
        if name not in (table := self.table(instrument) or {}):
            raise ValueError(f"{instrument} has no quantity {name!r}; {suggest(name, table)}")
        return table[name]

    def overruled_by(self, reference: str) -> list[str]:
        """The other quantities that setting this one changes."""
        instrument = split_reference(reference)[0]
        changes = self.quantity(reference).changes if self.knows(reference) else ()
        return [f"{instrument}.{other}" for other in changes]

    @cached_property
    def outputs(self) -> dict[str, Output]:
        """What the knobs drive. An output has its knob's name, unless the knob has several."""
        return {
            knob if len(specs) == 1 else f"{knob} ({spec.to})": Output(knob, spec)
            for knob, specs in ((k, p.outputs) for k, p in self.parameters.items())
            for spec in specs
        }

    def by_output(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """From values by knob."""
        return {name: values[out.knob] for name, out in self.outputs.items() if out.knob in values}

    @cached_property
    def knobs_of(self) -> dict[str, list[str]]:
        """The outputs that each instrument is driven by."""
        driven = {name: output.instrument for name, output in self.outputs.items()}
        return {each: [k for k in driven if driven[k] == each] for each in self.instruments}

    @cached_property
    def context_reads(self) -> dict[str, str]:
        """The context that instruments give, each as instrument.quantity."""
        return {name: spec.read for name, spec in self.context.items() if spec.read}

    @cached_property
    def halting_interlocks(self) -> list[str]:
        return [name for name, spec in self.interlocks.items() if spec.action == "halt"]

    @cached_property
    def safe_values(self) -> dict[str, float | str]:
        return {name: spec.safe for name, spec in self.parameters.items() if spec.safe is not None}

    @cached_property
    def declares_safe(self) -> bool:
        return bool(self.safe_values) or any(spec.safe for spec in self.instruments.values())

    @cached_property
    def io_allowance(self) -> float:
        """Seconds in which every instrument can be reached, or found to be dead."""
        return 5 + 4 * sum(spec.timeout for spec in self.instruments.values())

    @cached_property
    def shot_timeout(self) -> float:
        # Exchange files and external labs cannot be told to give up, so they get no deadline.
        defaults = {"instruments": self.io_allowance, "function": 300.0, "command": 300.0}
        return self.shot.timeout or defaults.get(self.shot.kind, math.inf)

    @property
    def longest_ramp(self) -> float:
        """Seconds that the slowest knob may need to reach its safe value or its start."""
        seconds = (
            (spec.extent[1] - spec.extent[0] + 2 * (spec.overshoot or 0)) / spec.max_slew
            for spec in self.parameters.values()
            if spec.max_slew
        )
        return max(seconds, default=0.0)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when shots taken so far, or their limits, would mean something else.

        Defaults are left out, so that a release with a new key does not change it.
        """
        meaning = self.model_dump_json(
            include={
                "parameters": True,
                "constraints": True,
                "objective": True,
                "limits": True,
                "context": True,
                "stages": {"__all__": {"name", "knobs", "objective", "limits"}},
                "shot": {"external", "function", "command", "files", "read"},
            },
            exclude_defaults=True,
        )
        return hashlib.sha256(meaning.encode()).hexdigest()
