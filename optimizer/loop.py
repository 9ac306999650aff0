"""The loop of asking, measuring and telling, in one call."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

from .goal import Limit, Objective
from .optimizer import Optimizer
from .records import Result
from .space import AnyParameter, Constraint, Space, Values

Measurement = float | tuple[float, float] | Mapping[str, Any] | None


def minimize(
    function: Callable[[Values], Measurement],
    space: Space | Iterable[AnyParameter],
    shots: int = 100,
    strategy: str = "auto",
    seed: int = 0,
    *,
    constraints: Iterable[Constraint | str] = (),
    maximize: bool = False,
    options: Mapping[str, Any] | None = None,
    objective: Objective | None = None,
    limits: Iterable[Limit] = (),
) -> Result:
    """Tune a function of a setting. It returns a cost, (cost, uncertainty), or None if bad.

    With an objective, it returns the readings. An exception that ends the run, Ctrl-C included,
    carries the shots so far as its `shots`.
    """
    if not isinstance(shots, Integral) or shots < 1:
        raise ValueError(f"shots must be a whole number, 1 or more, not {shots!r}")
    optimizer = Optimizer(
        space,
        strategy,
        seed,
        constraints=constraints,
        maximize=maximize,
        options=options,
        objective=objective,
        limits=limits,
    )
    try:
        return _run(optimizer, function, shots, objective is not None)
    except BaseException as error:
        vars(error)["shots"] = taken = optimizer.shots
        with contextlib.suppress(AttributeError):  # a frozen dataclass takes no note
            error.add_note(f"minimize took {len(taken)} shots, which are this exception's .shots")
        raise


def _run(
    optimizer: Optimizer, function: Callable[[Values], Measurement], shots: int, has_objective: bool
) -> Result:
    for _ in range(shots):
        proposal = optimizer.ask()
        result = function(copy.deepcopy(proposal.values))
        if not isinstance(result, Mapping):
            optimizer.tell(proposal, *(result if isinstance(result, tuple) else (result,)))
        elif not has_objective:
            raise ValueError(
                "the function returned readings, so say what to tune with objective=...,"
                " such as objective={'atoms': 'maximize'}"
            )
        else:
            optimizer.tell(proposal, readings=result)
        if optimizer.exhausted:
            break
    if (best := optimizer.best()) is None:
        raise ValueError(f"none of the {shots} shots gave a cost")
    return Result(**vars(best), shots=optimizer.shots)
