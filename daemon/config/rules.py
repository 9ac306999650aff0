"""The rules of an experiment file that span several keys."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from shotloop.daemon.bus.access import check_access
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.goal_rules import check_formula, goal_mistakes
from shotloop.daemon.config.instruments import ReadingSpec, split_reference
from shotloop.daemon.config.knob_rules import (
    approach_mistakes,
    conversion_mistakes,
    quantity_mistakes,
)
from shotloop.daemon.config.parameters import MAX_DIMENSIONS, WIRING_KEYS, ParameterSpec
from shotloop.daemon.config.wiring import Output
from shotloop.daemon.core.errors import suggest
from shotloop.drivers import REDUCTIONS, Driver, Quantity
from shotloop.drivers.loading import check_name, file_of
from shotloop.optimizer import Constraint, check_strategy

_NO_NUMBER = ("trace", "text", "array", "waveform")


class _AlreadyReported(Exception):
    """The rule depends on something that has its own mistake, or is not known yet."""


class Rules:
    def __init__(
        self, experiment: Experiment, intact: Callable[..., bool], *, needs_files: bool = True
    ) -> None:
        """`intact(*key)` says whether that part of the file is as the user wrote it."""
        self.experiment, self.intact, self.needs_files = experiment, intact, needs_files
        self.mistakes: list[tuple[str, str]] = []
        self.knobs: dict[str, str] = {}

    def check(self) -> list[tuple[str, str]]:
        self.check_drivers()
        self.check_parameters()
        self.check_settings()
        self.check_shot()
        self.check_objective()
        self.check_context()
        self.check_interlocks()
        self.check_services()
        return self.mistakes

    def check_quantities(self) -> list[tuple[str, str]]:
        """The rules that name quantities, again, for a process that has loaded foreign drivers."""
        for name, spec in self.experiment.parameters.items():
            self.check_knob(name, spec)
        self.check_settings()
        self.check_shot()
        self.check_context()
        self.check_interlocks()
        return self.mistakes

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.mistakes.append((key, str(error)))
        except _AlreadyReported:
            pass

    def require(self, holds: object, key: str, rule: str) -> None:
        if not holds:
            self.mistakes.append((key, rule))

    def quantity(self, reference: str) -> Quantity:
        instrument = split_reference(reference)[0]
        if instrument not in self.experiment.tables:
            if instrument in self.experiment.instruments or not self.intact("instruments"):
                raise _AlreadyReported
            hint = suggest(instrument, self.experiment.instruments)
            raise ValueError(f"{instrument!r} is not an instrument; {hint}")
        if self.experiment.knows(reference) or self.intact("instruments", instrument, "quantities"):
            return self.experiment.quantity(reference)
        raise _AlreadyReported

    def readable(self, reference: str) -> Quantity:
        if not (quantity := self.quantity(reference)).readable:
            raise ValueError(f"{reference} cannot be read")
        return quantity

    def writable(self, reference: str) -> Quantity:
        if not (quantity := self.quantity(reference)).writable or quantity.kind == "action":
            hint = ", as it is an action" if quantity.kind == "action" else ""
            raise ValueError(f"{reference} cannot be set{hint}")
        return quantity

    def action(self, reference: str) -> None:
        if (quantity := self.quantity(reference)).kind != "action":
            raise ValueError(f"{reference} is not an action")
        if quantity.needs_arguments:
            raise ValueError(f"{reference} needs arguments, which only a shot function can give")

    def check_drivers(self) -> None:
        for name, spec in self.experiment.instruments.items():
            self.require("." not in name, f"instruments.{name}", "its name cannot hold a dot")
            if not spec.is_foreign and self.intact("instruments", name):
                self.require(spec.address is not None, f"instruments.{name}.address", "is required")
            with self.at(f"instruments.{name}"):
                spec.check_model()
                if spec.is_foreign:
                    if self.needs_files or not file_of(spec.driver, self.experiment.folder):
                        check_name(spec.driver, self.experiment.folder)
                elif spec.driver != "scpi" or self.intact("instruments", name):
                    spec.check_keys_of(Driver)
                    self.experiment.table(name)

    def check_parameters(self) -> None:
        parameters, before = self.experiment.parameters, len(self.mistakes)
        if (dimensions := sum(spec.dimensions for spec in parameters.values())) > MAX_DIMENSIONS:
            rule = f"at most {MAX_DIMENSIONS} are allowed, knots included, not {dimensions}"
            self.mistakes.append(("parameters", rule))
            return
        for name, spec in parameters.items():
            if self.intact("parameters", name):
                with self.at(f"parameters.{name}"):
                    spec.build(name)
                    self.check_knob(name, spec)
        for index, constraint in enumerate(self.experiment.constraints):
            with self.at(f"constraints[{index}]"):
                Constraint.parse(constraint)
        if self.intact("parameters") and len(self.mistakes) == before:
            self.require(parameters, "parameters", "declare at least one, as [parameters.NAME]")
            with self.at("constraints"):
                if parameters:
                    _ = self.experiment.space.start

    def check_knob(self, name: str, spec: ParameterSpec) -> None:
        key, shot = f"parameters.{name}", self.experiment.shot
        if shot.external or spec.sets is None:
            why = "an external rig's knobs are out of our reach" if shot.external else "needs sets"
            for hardware_key in (*WIRING_KEYS, "max_slew"):
                self.require(getattr(spec, hardware_key) is None, f"{key}.{hardware_key}", why)
            moved_elsewhere = shot.kind != "instruments" or not self.intact("shot")
            if self.experiment.instruments and not moved_elsewhere:
                self.require(False, f"{key}.sets", "is required: which quantity does it drive?")
            return
        self.note(key, approach_mistakes(spec))
        quantities = []
        for output in (Output(name, each) for each in spec.outputs):
            with self.at(f"{key}.sets"):
                if other := self.knobs.get(reference := output.reference):
                    raise ValueError(f"{reference} is already driven by {other}")
                self.knobs[reference] = name
                if self.note(key, conversion_mistakes(spec, output)):
                    continue
                quantity = self.writable(reference)
                if (quantity.kind == "waveform") != (spec.kind == "waveform"):
                    raise ValueError(f"{reference} takes a {quantity.kind}, not a {spec.kind}")
                self.note(key, quantity_mistakes(spec, output, quantity))
                quantities.append(quantity)
        is_read = spec.kind != "waveform" and any(quantity.readable for quantity in quantities)
        if len(quantities) == len(spec.outputs) and not is_read:
            unread = f"{' and '.join(each.to for each in spec.outputs)} cannot be read back"
            self.require(spec.start is not None, f"{key}.start", f"is required, as {unread}")

    def note(self, key: str, found: Iterable[tuple[str, str]]) -> bool:
        """Whether there is any. Only the first is kept for each key."""
        rules = dict(reversed([(key + ending, rule) for ending, rule in found]))
        self.mistakes += [each for each in reversed(rules.items()) if each not in self.mistakes]
        return bool(rules)

    def check_settings(self) -> None:
        for name, spec in self.experiment.instruments.items():
            for quantity in spec.quantities if spec.is_foreign else ():
                with self.at(f"instruments.{name}.quantities.{quantity}"):
                    self.quantity(f"{name}.{quantity}")
            for table, settings in (("setup", spec.setup), ("safe", spec.safe)):
                for quantity, value in settings.items():
                    reference = f"{name}.{quantity}"
                    with self.at(f"instruments.{name}.{table}.{quantity}"):
                        if knob := self.knobs.get(reference):
                            raise ValueError(
                                f"would bypass the limits of parameters.{knob}; "
                                "use that parameter's start or safe"
                            )
                        if value is True and self.quantity(reference).kind == "action":
                            self.action(reference)
                        else:
                            self.writable(reference).check(value)

    def check_shot(self) -> None:
        experiment, shot = self.experiment, self.experiment.shot
        self.require(len(shot.kinds) < 2, "shot", f"choose one of {' and '.join(shot.kinds)}")
        if self.intact("shot"):
            rule = "say how a shot is taken: read, function, command, files or external = true"
            self.require(shot.kinds or shot.read, "shot", rule)
        if shot.external:
            unreachable = {
                "instruments": experiment.instruments,
                "interlocks": experiment.interlocks,
                "objective.function": experiment.objective.function,
                "shot.settle": shot.settle,
            }
            for key, given in unreachable.items():
                self.require(not given, key, "cannot be used with an external rig")
        self.check_function("shot.function", shot.function)
        for reference in shot.triggers:
            with self.at("shot.trigger"):
                self.action(reference)
        for name, reading in shot.readings.items():
            with self.at(f"shot.read.{name}"):
                self.check_reading(name, reading)

    def check_reading(self, name: str, reading: ReadingSpec) -> None:
        kind = self.readable(reading.read).kind
        if reading.reduce is None:
            if reading.window:
                raise ValueError("a window needs reduce")
            if kind in _NO_NUMBER and name in dict(self.experiment.objective.senses):
                raise ValueError(f"the objective must be one number, but this is a {kind}")
            if kind == "text" and name in self.experiment.limits:
                raise ValueError("a limit needs numbers, but this is a text")
        elif kind not in ("trace", "array", "any"):
            raise ValueError(f"only a trace can be reduced, and {reading.read} is a {kind}")
        elif reading.reduce not in REDUCTIONS:
            hint = suggest(reading.reduce, REDUCTIONS)
            raise ValueError(f"cannot reduce by {reading.reduce!r}; {hint}")
        elif kind != "trace" and (reading.window or reading.reduce == "integral"):
            raise ValueError(
                f'that needs times; give {reading.read} kind = "trace" and an interval'
            )
        elif reading.window and reading.window[0] >= reading.window[1]:
            raise ValueError(f"the window must begin before it ends, not {reading.window}")

    def check_objective(self) -> None:
        experiment = self.experiment
        objective, shot = experiment.objective, experiment.shot
        self.check_function("objective.function", objective.function)
        if shot.kind == "instruments" and shot.read and self.intact("objective"):
            self.require(objective.of_cost, "objective", "give minimize, maximize or function")
        for key, rule in goal_mistakes(experiment):
            if self.intact(key.partition(".")[0]) and self.intact("shot"):
                self.mistakes.append((key, rule))
        texts = [(f"objective.{key}", text) for text, key in objective.senses]
        for key, text in [*texts, *((f"limits.{text}", text) for text in experiment.limits)]:
            if all(map(self.intact, ("shot", "parameters", "context"))):
                with self.at(key):
                    check_formula(text, experiment)

    def check_context(self) -> None:
        for name, spec in self.experiment.context.items():
            with self.at(f"context.{name}.read"):
                if spec.read and self.experiment.shot.external:
                    raise ValueError("an external rig gives its context with `ask`; leave this out")
                if spec.read and (quantity := self.readable(spec.read)).kind in _NO_NUMBER:
                    raise ValueError(f"context is one number, but this is a {quantity.kind}")
                if spec.read and quantity.armed:
                    raise ValueError(
                        f"{spec.read} needs a trigger, so cannot be read before a shot"
                    )

    def check_function(self, key: str, reference: str | None) -> None:
        if reference is not None:
            file, _, name = reference.rpartition(":")
            with self.at(key):
                if not file.endswith(".py") or not name.isidentifier():
                    raise ValueError(f"should be like 'analysis.py:cost', not {reference!r}")
                if not (path := self.experiment.path(file)).is_file():
                    raise ValueError(f"there is no file {path}")

    def check_interlocks(self) -> None:
        for name, spec in self.experiment.interlocks.items():
            with self.at(f"interlocks.{name}"):
                kind = self.readable(spec.read).kind
                ranged = spec.min is not None or spec.max is not None
                if ranged == (spec.equals is not None) and self.intact("interlocks", name):
                    raise ValueError("give min or max, or else equals")
                if kind in ("trace", "array") or (ranged and kind == "text"):
                    raise ValueError(f"{spec.read} is a {kind}, which has no min or max")
                if spec.min is not None and spec.max is not None and spec.min > spec.max:
                    raise ValueError(f"min {spec.min} is above max {spec.max}")

    def check_services(self) -> None:
        experiment, daemon = self.experiment, self.experiment.daemon
        with self.at("daemon.bus"):
            keys = experiment.path(daemon.keys) if daemon.keys else None
            check_access(daemon.bus, keys, daemon.allow)
        with self.at("optimizer"):
            has_space = self.intact("parameters") and not any(
                key.startswith(("parameters", "constraints")) for key, _ in self.mistakes
            )
            space = experiment.space if has_space else None
            optimizer, is_trade_off = experiment.optimizer, len(experiment.objective.senses) > 1
            check_strategy(optimizer.strategy, optimizer.options, space, is_trade_off)
