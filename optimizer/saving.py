"""An optimiser's arguments and shots as a JSON file. Nothing in it is ever run."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from .goal import Formula, Goal, Limit
from .records import Shot
from .space import Choice, Constraint, Parameter, Space, Values, Waveform

_KINDS = {kind.__name__: kind for kind in (Parameter, Choice, Waveform)}


class SavedSpace(msgspec.Struct):
    parameters: list[tuple[Literal["Parameter", "Choice", "Waveform"], dict[str, Any]]]
    constraints: list[Constraint]
    narrowings: list[tuple[dict[str, Any], dict[str, Any]]]

    @classmethod
    def of(cls, space: Space) -> SavedSpace:
        parameters: list[Any] = [(type(item).__name__, asdict(item)) for item in space.parameters]
        return cls(parameters, list(space.constraints), space.narrowings)

    def build(self) -> Space:
        space = Space([_KINDS[kind](**keys) for kind, keys in self.parameters], self.constraints)
        for bounds, frozen in self.narrowings:
            space = space.narrowed(bounds, frozen)
        return space


class Saved(msgspec.Struct):
    space: SavedSpace
    strategy: str
    options: dict[str, Any]
    seed: int
    maximize: bool
    objective: Literal["function"] | dict[str, str] | None
    limits: list[Limit]
    context: list[str]
    frozen: Values
    position: Values | None  # from which `max_step` counts
    run: int
    shots: list[Shot]
    keep_shots: int | None = None
    format: Literal[1] = 1

    @classmethod
    def of(cls, space: Space, goal: Goal, **rest: Any) -> Saved:
        return cls(
            space=SavedSpace.of(space),
            maximize=goal.sign < 0 and not goal.senses,
            objective="function" if goal.formula else goal.named,
            limits=list(goal.limits),
            **rest,
        )

    def write(self, path: str | os.PathLike[str]) -> None:
        """A crash leaves the old file or the new one."""
        draft = Path(path).with_name(f".{Path(path).name}.draft")
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(self, enc_hook=lambda array: array.tolist()))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Saved:
        return msgspec.json.decode(Path(path).read_text("utf-8-sig"), type=cls)

    def arguments(self, function: Formula | None) -> dict[str, Any]:
        """Of `Optimizer`, after the space."""
        if self.objective == "function" and function is None:
            raise ValueError("its objective was a function; give that again, as objective=...")
        if self.objective != "function" and function is not None:
            raise ValueError("its objective was no function, so leave out objective=...")
        names = ("strategy", "seed", "options", "maximize", "limits", "context", "keep_shots")
        objective = function or self.objective
        return {name: getattr(self, name) for name in names} | {"objective": objective}

    def replay(self, observe: Callable[..., None], go_to_run: Callable[[int], None]) -> None:
        """Tell a new optimiser the shots, each in its run."""
        for shot in self.shots:
            go_to_run(shot.run)
            observe(
                shot.values,
                math.nan if shot.cost is None else shot.cost,  # None would call the objective
                shot.uncertainty,
                readings={name: np.array(value, float) for name, value in shot.readings.items()},
                time=shot.time,
                context=shot.context,
                source=shot.source,
            )
        go_to_run(self.run)


@contextmanager
def blamed_on(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
        raise ValueError(f"{path} cannot be loaded as a saved optimiser: {error}") from None
