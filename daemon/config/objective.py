"""The tables that say what a run is after."""

from collections.abc import Container, Iterable, Mapping
from typing import Annotated, Any

from pydantic import Field

from shotloop.daemon.core.formula import names_in
from shotloop.daemon.core.schema import Model, Number

Texts = str | Annotated[list[str], Field(min_length=1)]


class ObjectiveSpec(Model):
    minimize: Texts | None = None
    """The reading, or formula of readings and parameters, that is the cost; or a list of them."""
    maximize: Texts | None = None
    """The reading or formula whose negative is the cost; or a list of them."""
    function: str | None = None
    """A Python function of the readings that returns the cost, as file.py:name."""

    @property
    def senses(self) -> list[tuple[str, str]]:
        """Each reading or formula, with its key. The first gives the cost."""
        given = {"maximize": self.maximize, "minimize": self.minimize}
        lists = {key: [t] if isinstance(t, str) else t or [] for key, t in given.items()}
        return [(text, key) for key, texts in lists.items() for text in texts]

    @property
    def reading(self) -> str | None:
        """The text that gives the cost."""
        return next((text for text, _ in self.senses), None)

    @property
    def of_cost(self) -> dict[str, str]:
        """The table with the first objective alone, as a log's header has it."""
        function = {"function": self.function} if self.function else {}
        return {key: text for text, key in self.senses[:1]} | function

    def needs(self, readings: Container[str]) -> list[str]:
        """The names that the cost uses. Text that is exactly one of `readings` means that one."""
        if self.reading is None or self.reading in readings:
            return [self.reading] if self.reading else []
        return names_in(self.reading)


class LimitSpec(Model):
    min: Number | None = None
    max: Number | None = None
    may_cross: bool = False
    """Shots may cross it, and only the result is bound."""


class ContextSpec(Model):
    read: str | None = None
    """Where it is read before each shot, as instrument.quantity."""


def goal_fields(
    objective: ObjectiveSpec, limits: Mapping[str, LimitSpec], context: Iterable[str]
) -> dict[str, Any]:
    """The tables as the fields of a `Header`, or of a `RunGoal`."""
    return {
        "objective": objective.of_cost,
        "trade_off": dict(objective.senses) if len(objective.senses) > 1 else {},
        "limits": {text: spec.model_dump(exclude_none=True) for text, spec in limits.items()},
        "context": list(context),
    }
