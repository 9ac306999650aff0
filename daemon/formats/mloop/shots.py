"""One shot in M-LOOP's terms: a flat list of numbers goes out, and a cost dict comes back."""

import reprlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Values

MAX_REPLY_BYTES = 16_000_000

_OWN_KEYS = {"cost": "cost", "uncer": "uncertainty", "bad": "bad"}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def flatten(values: Values, experiment: Experiment) -> list[Any]:
    """The setting in the order of the experiment file, with a waveform's knots in a row."""
    given = (values[name] for name in experiment.parameters)
    return [item for value in given for item in (value if isinstance(value, list) else [value])]


def format_input(numbers: list[float]) -> bytes:
    """Clients slice this line by position. It is M-LOOP's, but for keeping every digit."""
    array = np.array2string(
        np.array(numbers, dtype=float),
        separator=", ",
        floatmode="unique",
        max_line_width=sys.maxsize,
        threshold=sys.maxsize,
    )
    return f"params=array({array})\n".encode()


def as_returned(reply: Mapping[str, Any], experiment: Experiment, source: str) -> dict[str, Any]:
    """What a shot function would have returned. Raises InputError if the reply is not enough."""
    result = {_OWN_KEYS.get(key.lower(), key): value for key, value in reply.items()}
    bad = result.get("bad", False)
    bad = _TRUTHS.get(bad.lower(), bad) if isinstance(bad, str) else bad
    if isinstance(bad, str) or np.size(bad) != 1:
        raise InputError(f"bad in {source} should be True or False, not {reprlib.repr(bad)}")
    result["bad"] = bool(np.any(bad))
    objective, known = experiment.objective, {*result, *experiment.shot.read}
    needs = objective.needs(known) or ["cost"]
    wanted = next((name for name in needs if name not in {*known, *experiment.parameters}), None)
    if wanted and not (
        result["bad"] or result.get("retake") or objective.function or "cost" in result
    ):
        keys = reprlib.repr(list(reply))
        raise InputError(f"{source} needs {wanted} = ... or bad = True, but has only {keys}")
    return result
