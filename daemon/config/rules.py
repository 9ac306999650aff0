"""The rules of an experiment file that span several keys."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from shotloop.daemon.bus.access import check_access
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import ReadingSpec, split_reference
from shotloop.daemon.config.parameters import MAX_DIMENSIONS, ParameterSpec
from shotloop.daemon.core.errors import suggest
from shotloop.daemon.core.formula import parse_formula
from shotloop.daemon.core.schema import MAX_NAME
from shotloop.drivers import REDUCTIONS, Driver, Quantity
from shotloop.optimizer import Constraint, check_strategy


class _AlreadyReported(Exception):
    """The rule depends on something that has its own mistake."""


class Rules:
    def __init__(self, experiment: Experiment, intact: Callable[..., bool]) -> None:
        """`intact(*key)` says whether that part of the file is as the user wrote it."""
        self.experiment, self.intact = experiment, intact
        self.mistakes: list[tuple[str, str]] = []
        self.drivers: dict[str, type[Driver]] = {}
        self.knobs: dict[str, str] = {}

    def check(self) -> list[tuple[str, str]]:
        self.check_drivers()
        self.check_parameters()
        self.check_settings()
        self.check_shot()
        self.check_objective()
        self.check_interlocks()
        self.check_services()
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
        instrument, name = split_reference(reference)
        if instrument not in self.drivers:
            if instrument in self.experiment.instruments or not self.intact("instruments"):
                raise _AlreadyReported
            hint = suggest(instrument, self.experiment.instruments)
            raise ValueError(f"{instrument!r} is not an instrument; {hint}")
        quantities = self.drivers[instrument].quantities
        if name not in quantities:
            if not self.intact("instruments", instrument, "quantities"):
                raise _AlreadyReported
            raise ValueError(f"{instrument} has no quantity {name!r}; {suggest(name, quantities)}")
        return quantities[name]

    def readable(self, reference: str) -> Quantity:
        if not (quantity := self.quantity(reference)).readable:
            raise ValueError(f"{reference} cannot be read")
        return quantity

    def writable(self, reference: str) -> Quantity:
        if not (quantity := self.quantity(reference)).writable or quantity.kind == "action":
            raise ValueError(f"{reference} cannot be set")
        return quantity

    def check_drivers(self) -> None:
        for name, spec in self.experiment.instruments.items():
            self.require("." not in name, f"instruments.{name}", "its name cannot hold a dot")
            with self.at(f"instruments.{name}"):
                if spec.driver != "scpi" or self.intact("instruments", name):
                    self.drivers[name] = spec.driver_class(self.experiment.folder)

    def check_parameters(self) -> None:
        parameters, before = self.experiment.parameters, len(self.mistakes)
        dimensions = sum(
            len(spec.knot_times) if spec.kind == "waveform" else 1 for spec in parameters.values()
        )
        if dimensions > MAX_DIMENSIONS:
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
            for hardware_key in ("sets", "safe", "max_slew"):
                self.require(getattr(spec, hardware_key) is None, f"{key}.{hardware_key}", why)
            moved_elsewhere = shot.kind != "instruments" or not self.intact("shot")
            if self.experiment.instruments and not moved_elsewhere:
                self.require(False, f"{key}.sets", "is required: which quantity does it drive?")
            return
        with self.at(f"{key}.sets"):
            quantity = self.writable(spec.sets)
            if (other := self.knobs.setdefault(spec.sets, name)) != name:
                raise ValueError(f"{spec.sets} is already driven by {other}")
            if (quantity.kind == "waveform") != (spec.kind == "waveform"):
                raise ValueError(f"{spec.sets} takes a {quantity.kind}, not a {spec.kind}")
            self.check_against(key, spec, quantity)

    def check_against(self, key: str, spec: ParameterSpec, quantity: Quantity) -> None:
        for limit in ("min", "max", "safe", "choices"):
            given: Any = getattr(spec, limit)
            with self.at(f"{key}.{limit}"):
                for value in given if isinstance(given, list) else [given] * (given is not None):
                    quantity.check(value)
        if spec.kind == "waveform":
            self.require(spec.duration or spec.times, key, "needs a duration or times, in seconds")
        if quantity.kind in ("integer", "switch") and spec.kind == "number":
            self.require(spec.integer, key, f"{spec.sets} takes whole numbers; set integer = true")
        if not quantity.readable or spec.kind == "waveform":
            unread = f"{spec.sets} cannot be read back"
            self.require(spec.start is not None, f"{key}.start", f"is required, as {unread}")
            self.require(not spec.max_slew, f"{key}.max_slew", f"cannot be kept, as {unread}")

    def check_settings(self) -> None:
        for name, spec in self.experiment.instruments.items():
            for table, settings in (("setup", spec.setup), ("safe", spec.safe)):
                for quantity, value in settings.items():
                    reference = f"{name}.{quantity}"
                    with self.at(f"instruments.{name}.{table}.{quantity}"):
                        self.writable(reference).check(value)
                        if knob := self.knobs.get(reference):
                            raise ValueError(
                                f"would bypass the limits of parameters.{knob}; "
                                "use that parameter's start or safe"
                            )

    def check_shot(self) -> None:
        experiment, shot = self.experiment, self.experiment.shot
        kinds = [key for key in ("external", "function", "command", "files") if getattr(shot, key)]
        self.require(len(kinds) < 2, "shot", f"choose one of {' and '.join(kinds)}")
        if self.intact("shot"):
            rule = "say how a shot is taken: read, function, command, files or external = true"
            self.require(kinds or shot.read, "shot", rule)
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
                if self.quantity(reference).kind != "action":
                    raise ValueError(f"{reference} is not an action")
        for name, reading in shot.readings.items():
            with self.at(f"shot.read.{name}"):
                self.check_reading(name, reading)

    def check_reading(self, name: str, reading: ReadingSpec) -> None:
        kind = self.readable(reading.read).kind
        if reading.reduce is None:
            if reading.window:
                raise ValueError("a window needs reduce")
            if kind in ("trace", "text") and name == self.experiment.objective.reading:
                raise ValueError(f"the objective must be one number, but this is a {kind}")
        elif kind != "trace":
            raise ValueError(f"only a trace can be reduced, and {reading.read} is a {kind}")
        elif reading.reduce not in REDUCTIONS:
            hint = suggest(reading.reduce, REDUCTIONS)
            raise ValueError(f"cannot reduce by {reading.reduce!r}; {hint}")
        elif reading.window and reading.window[0] >= reading.window[1]:
            raise ValueError(f"the window must begin before it ends, not {reading.window}")

    def check_objective(self) -> None:
        objective, shot = self.experiment.objective, self.experiment.shot
        chosen = list(objective.model_dump(exclude_none=True))
        self.require(len(chosen) < 2, "objective", f"choose one of {' and '.join(chosen)}")
        self.check_function("objective.function", objective.function)
        if shot.kind == "instruments" and shot.read and self.intact("objective"):
            self.require(chosen, "objective", "give minimize, maximize or function")
        if (text := objective.reading) and text not in shot.read and self.intact("shot"):
            with self.at(f"objective.{chosen[0]}"):
                self.check_formula(text)

    def check_formula(self, text: str) -> None:
        """Only instruments' readings are known beforehand. Any name may be one of the others'."""
        experiment, shot = self.experiment, self.experiment.shot
        if shot.kind != "instruments":
            if "/" in text or len(text) > MAX_NAME:
                parse_formula(text)
            return
        known = [*shot.read, *experiment.parameters]
        for name in parse_formula(text).names if shot.read and self.intact("parameters") else ():
            # A trace comes with readings such as NAME.clipped.
            if name not in known and name.rpartition(".")[0] not in known:
                raise ValueError(f"{name!r} is not in shot.read; {suggest(name, known)}")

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
                if kind == "trace" or (ranged and kind == "text"):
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
            check_strategy(experiment.optimizer.strategy, experiment.optimizer.options, space)
