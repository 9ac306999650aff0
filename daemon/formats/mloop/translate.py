"""Says in an experiment file what an M-LOOP config says."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from shotloop.daemon.formats.mloop import landscape
from shotloop.daemon.formats.mloop.config import TRAINING_KEYS, Config
from shotloop.daemon.formats.mloop.names import parameter_names

DATA_FOLDER = "shotloop_data"
# The daemon's fallback shots are steps of a few hundredths of each range.
SMALLEST_REGION_FOR_FALLBACKS = 0.1

_LIKE_FOR_LIKE = {"gaussian_process": "gp", "neural_net": "sann"}
_OTHERS = {"differential_evolution": "de", "random": "random", "nelder_mead": "auto"}

Table = dict[str, Any]


@dataclass
class Translation:
    text: str
    notes: list[str]


def translate(
    path: Path,
    folder: Path,
    *,
    like_for_like: bool = False,
    bus: str | None = None,
    timeout: float | None = None,
) -> Translation:
    """`folder` is where M-LOOP would have been started. A training archive is imported there."""
    config, notes = Config(path), list[str]()
    shot = _shot(config, timeout)
    parameters = _parameters(config, names_are_arguments=shot.get("arguments") == "named")
    config.raise_mistakes()
    optimizer = optimizer_table(config, parameters, notes, like_for_like=like_for_like)
    stop = stop_table(config)
    training = next(filter(None, [config.text(key) for key in TRAINING_KEYS]), None)
    config.raise_mistakes()
    if training:
        optimizer["warm_start"] = [_import_training(folder, training, list(parameters), notes)]
    if config.untaken:
        notes.append(f"These keys have no effect here: {', '.join(config.untaken)}.")
    tables = {
        "name": "mloop",
        "daemon": _given(bus=bus, data=DATA_FOLDER),
        "optimizer": optimizer,
        "parameters": parameters,
        "shot": shot,
        "stop": stop,
    }
    return Translation(tomlkit.dumps({key: table for key, table in tables.items() if table}), notes)


def _given(**keys: Any) -> Table:
    return {key: value for key, value in keys.items() if value is not None}


def _shot(config: Config, timeout: float | None) -> Table:
    interface = config.word("interface_type", "file", "shell", "test")
    if interface == "test":
        return {"function": f"{landscape.__file__}:cost"}
    if interface == "shell":
        if not (words := config.text("command", "./run_exp").split()):
            config.refuse("command", "is empty")
        arguments = config.word("params_args_type", "direct", "named")
        return {"command": words, "arguments": arguments, "timeout": timeout or math.inf}
    if (kind := config.word("interface_file_type", "txt", "mat", "pkl")) == "pkl":
        config.refuse("interface_file_type", "cannot be 'pkl', which runs code; use 'txt' or 'mat'")
    files = {
        "input": f"{config.text('interface_out_filename', 'exp_input')}.{kind}",
        "output": f"{config.text('interface_in_filename', 'exp_output')}.{kind}",
    }
    return _given(timeout=timeout, files=files)


def _parameters(config: Config, *, names_are_arguments: bool) -> dict[str, Table]:
    count = config.count("num_params") or 1
    labels = config.take("param_names")
    labels = [labels] if isinstance(labels, str) else labels
    if labels is not None and (not isinstance(labels, list) or len(labels) != count):
        config.refuse("param_names", f"should be a list of {count} texts, as num_params says")
        labels = None
    try:
        names = parameter_names(labels or [], count)
    except ValueError as error:
        config.refuse("num_params", str(error).removeprefix("num_params "))
        return {}
    if names_are_arguments and labels and any(labels) and names != labels:
        config.refuse("param_names", "must all differ and hold no slash, to name the arguments")
    lows = config.numbers("min_boundary", count) or [-1.0] * count
    highs = config.numbers("max_boundary", count) or [1.0] * count
    starts = config.numbers("first_params", count)
    if config.mistakes:
        return {}
    parameters = {}
    for index, (name, low, high) in enumerate(zip(names, lows, highs, strict=True)):
        start = starts[index] if starts else None
        if low >= high:
            config.refuse("max_boundary", f"{name} has {high}, not above its minimum of {low}")
        elif start is not None and not low <= start <= high:
            config.refuse("first_params", f"{name} has {start}, outside its {low} to {high}")
        parameters[name] = _given(min=low, max=high, start=start)
    return parameters


def optimizer_table(
    config: Config, parameters: dict[str, Table], notes: list[str], *, like_for_like: bool
) -> Table:
    controller = config.word("controller_type", *_LIKE_FOR_LIKE, *_OTHERS)
    strategy = _OTHERS.get(controller) or (_LIKE_FOR_LIKE[controller] if like_for_like else "auto")
    options: Table = {}
    region = None
    if controller == "nelder_mead":
        notes.append("There is no Nelder-Mead strategy here, so `auto` takes its place.")
        if corner := config.numbers("initial_simplex_corner", len(parameters)):
            for keys, start in zip(parameters.values(), corner, strict=True):
                keys.setdefault("start", start)
    elif strategy == "de":
        options = _given(
            population=max(4, (config.count("population_size") or 15) * len(parameters)),
            mutation=config.word("evolution_strategy", "best1", "best2", "rand1", "rand2"),
            crossover=config.positive("cross_over_probability"),
        )
    elif strategy in ("gp", "sann"):
        options = {"opening": config.count("num_training_runs") or max(10, 2 * len(parameters))}
        options |= {"acquisition": "ucb"} if strategy == "gp" else {"trust_region": 1.0}
    if region := _trust_region(config, parameters):
        options["trust_region"] = region if len(set(region)) > 1 else region[0]
    # Only M-LOOP's model controllers ever fire without waiting for their learner.
    waits = controller not in _LIKE_FOR_LIKE or not config.flag("no_delay", default=True)
    waits |= bool(region and min(region) < SMALLEST_REGION_FOR_FALLBACKS)
    return _given(strategy=strategy, wait_for_model=waits or None, options=options or None)


def _trust_region(config: Config, parameters: dict[str, Table]) -> list[float] | None:
    """As shares of the ranges. M-LOOP reads one number as a share, and a list in real units."""
    key = "trust_region"
    if not isinstance(config.take(key), list):
        if (share := config.number(key)) is not None and not 0 < share < 1:
            config.refuse(key, f"as one number is a share of each range, 0 to 1, not {share}")
        return None if share is None else [share] * len(parameters)
    if (distances := config.numbers(key, len(parameters))) is None:
        return None
    shares = []
    for (name, keys), distance in zip(parameters.items(), distances, strict=True):
        width = keys["max"] - keys["min"]
        if not 0 < distance <= width * (1 + 1e-12):
            config.refuse(key, f"{name} has {distance}, and needs above 0, at most {width}")
        shares.append(min(1.0, distance / width))
    return shares


def stop_table(config: Config) -> Table:
    sudden = _given(
        target_cost=config.number("target_cost", unset=-math.inf),
        shots_without_improvement=config.count("max_num_runs_without_better_params"),
    )
    planned = _given(shots=config.count("max_num_runs"), duration=config.positive("max_duration"))
    # Confirmation fits within a known budget, but would come after a stop that cannot be foreseen.
    return planned | sudden | ({"confirm": 0} if sudden else {})


def _import_training(folder: Path, name: str, names: list[str], notes: list[str]) -> str:
    from shotloop.daemon.formats.mloop.archives import read_archive

    archive = folder / name
    past = read_archive(archive, names)
    digest = hashlib.sha256(repr(names).encode() + archive.read_bytes()).hexdigest()[:8]
    log = f"{DATA_FOLDER}/training/{archive.stem}-{digest}.h5"
    past.save(folder / log, archive)
    notes.append(f"The {len(past.shots)} shots of {name} are in {log}, for a warm start.")
    return log
