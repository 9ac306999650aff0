"""Rewrites an experiment so that it runs against stand-ins, and touches nothing of the real one."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import tomlkit

from shotloop.daemon.apparatus.faults import JobError
from shotloop.daemon.apparatus.instruments import InstrumentSet
from shotloop.daemon.apparatus.setup import setup_of
from shotloop.daemon.bus.ports import free_bus
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.instruments import InterlockSpec, split_reference
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.simulation.example_files import rig_knob, rig_reading
from shotloop.daemon.simulation.tables import DETAILS, learn_tables
from shotloop.drivers import Quantity
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.scopes import Scope
from shotloop.simulators.stand_ins import MODELS, Peak, StandIns

Table = dict[str, Any]

_SCRIPT = """from shotloop.simulators.stand_ins import Peak

peak = Peak({bounds!r}, rising=False)


def shot(values, instruments=None):
    return peak(values)
"""
_TRACE_POINTS = 200


@contextmanager
def dry_run(
    real: Experiment, announce: Callable[[str], object], *, own_function: bool = False
) -> Iterator[Experiment]:
    """The experiment on stand-ins. Its shot function is replaced, unless `own_function` is set."""
    learn_tables(real)
    table = real.model_dump(exclude_unset=True, exclude_none=True, exclude={"simulation"})
    table["name"] = f"{real.name[:90]}-rehearsal"
    table["daemon"] = {"data": str(real.data_folder / "rehearsal")}
    shot_replaced = real.shot.kind != "instruments" and not (real.shot.function and own_function)
    if shot_replaced:
        _replace_shot(table, real)
    # Made-up readings would meet a real limit only by chance.
    limits = [part.pop("limits", None) for part in _parts(table)]

    knobs = {
        output.reference: tuple(sorted(output.to_quantity([*knob.bounds])))
        for output in real.outputs.values()
        if not (knob := real.parameters[output.knob]).choices
    }
    stand_ins = StandIns(
        Peak(knobs, rising=bool(real.objective.maximize) or not real.objective.minimize)
    )
    for name, spec in real.instruments.items():
        declared = table["instruments"][name]
        for key in ("backend", "model", "attributes", "identify", "errors", "arguments"):
            declared.pop(key, None)
        if model := MODELS.get(spec.driver.lower()):
            stand_ins.add(name, model())
        else:
            declared |= {"driver": "scpi", "quantities": _add_rig(stand_ins, real, name)}
    _wire(stand_ins, real)

    with Bench(stand_ins.instruments, keep=100) as bench:
        # Chosen only now, or a stand-in might take its port.
        table["daemon"]["bus"] = free_bus()
        for name, address in bench.addresses.items():
            table["instruments"][name]["address"] = address
        experiment = parse_experiment(tomlkit.dumps(table), real.folder, "the rehearsal")
        _set_as_found(experiment)
        announce(_announcement(experiment, shot_replaced, any(limits)))
        yield experiment


def _replace_shot(table: Table, real: Experiment) -> None:
    """A program, a sequencer or a function may move hardware by itself."""
    bounds = {name: spec.bounds for name, spec in real.parameters.items() if not spec.choices}
    script = Path(table["daemon"]["data"]) / "stand_in.py"
    script.parent.mkdir(parents=True, exist_ok=True)
    script.write_text(_SCRIPT.format(bounds=bounds), encoding="utf-8")
    for key in ("external", "command", "arguments", "files"):
        table["shot"].pop(key, None)
    table["shot"]["function"] = f"{script}:shot"
    table["context"] = {name: keys for name, keys in table.get("context", {}).items() if keys}
    for part in _parts(table):
        part.pop("objective", None)


def _parts(table: Table) -> list[Table]:
    """The file and its stages, each of which may have an objective and limits."""
    return [table, *table.get("stages", ())]


def _add_rig(stand_ins: StandIns, experiment: Experiment, name: str) -> Table:
    """Stand in for an instrument that has no model: the same table, in the plain rig's commands."""
    declared: Table = {}
    knobs: Table = {}
    stand_ins.add(name, rig := Rig())
    for key, quantity in (experiment.table(name) or {}).items():
        if quantity.kind == "action":
            declared[key] = {"kind": "action", "set": "*TRG"}
            continue
        reading = _made_up(quantity, _windows(experiment, f"{name}.{key}"))
        if quantity.writable:
            declared[key], knobs[key] = rig_knob(key, quantity.kind), reading(0.5)
        else:
            declared[key] = rig_reading(key, quantity.kind)
            stand_ins.shape(name, key, reading)
        for detail in DETAILS:
            if (value := getattr(quantity, detail)) is not None:
                declared[key][detail] = value
    rig.state |= knobs
    return declared


def _made_up(quantity: Quantity, windows: list[list[float]]) -> Callable[[float], Any]:
    """A value that the quantity could have, for a signal from 0 to 1."""
    low = quantity.min if quantity.min is not None else min(0, (quantity.max or 1) - 1)
    high = (
        quantity.max
        if quantity.max is not None
        else low + (100 if quantity.kind == "integer" else 1)
    )
    points = max([_TRACE_POINTS, *(int(end / quantity.interval) + 2 for _, end in windows)])

    def value(signal: float) -> Any:
        level = low + signal * (high - low)
        if quantity.choices:
            return quantity.choices[0]
        if quantity.kind == "array":
            return [level] * math.prod(quantity.shape or [points])
        if quantity.kind in ("trace", "waveform"):
            return [level] * points
        return {"text": "OK", "switch": False, "integer": round(level)}.get(quantity.kind, level)

    return value


def _wire(stand_ins: StandIns, experiment: Experiment) -> None:
    for interlock in experiment.interlocks.values():
        stand_ins.hold(*split_reference(interlock.read), _satisfying(interlock))
    for name, instrument in stand_ins.instruments.items():
        if isinstance(instrument, Scope) and (windows := _windows(experiment, f"{name}.")):
            stand_ins.cover(name, windows)


def _satisfying(interlock: InterlockSpec) -> Any:
    limits = [limit for limit in (interlock.min, interlock.max) if limit is not None]
    if len(limits) == 1:
        return limits[0] + (abs(limits[0]) or 1) * (0.1 if interlock.max is None else -0.1)
    return sum(limits) / 2 if limits else interlock.equals


def _windows(experiment: Experiment, prefix: str) -> list[list[float]]:
    readings = experiment.shot.readings.values()
    return [each.window for each in readings if each.window and each.read.startswith(prefix)]


def _set_as_found(experiment: Experiment) -> None:
    """Leave each knob at a working point, as the last person at the bench would have."""
    instruments = InstrumentSet(experiment)
    # What a stand-in refuses here it will refuse in the run, which reports it properly.
    with closing(instruments), suppress(JobError):
        for name in experiment.instruments:
            instruments.open(name)
            for reference, value in setup_of(experiment, name).items():
                instruments.set(reference, value)
        for output in experiment.outputs.values():
            if (quantity := experiment.quantity(output.reference)).kind != "waveform":
                start = experiment.space.start[output.knob]
                instruments.set(output.reference, output.as_sent(quantity, start))


def _announcement(experiment: Experiment, shot_replaced: bool, had_limits: bool) -> str:
    lines = ["Rehearsing on stand-ins: no address in the file is opened, and readings are made up."]
    if had_limits:
        lines.append("The limits on readings are left out.")
    if shot_replaced:
        lines.append("A stand-in also takes the shot and gives the cost.")
    elif own := [
        code for code in (experiment.shot.function, experiment.objective.function) if code
    ]:
        lines.append(f"Your {' and '.join(own)} will run; what it reaches by itself is real.")
    return "\n".join(lines)
