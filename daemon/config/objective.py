"""The tables that say what a run is after."""

from collections.abc import Container

from shotloop.daemon.core.formula import parse_formula
from shotloop.daemon.core.schema import Model, Number


class ObjectiveSpec(Model):
    minimize: str | None = None
    """The reading, or formula of readings and parameters, that is the cost."""
    maximize: str | None = None
    """The reading or formula whose negative is the cost."""
    function: str | None = None
    """A Python function of the readings that returns the cost, as file.py:name."""

    @property
    def reading(self) -> str | None:
        """The text of `minimize` or `maximize`."""
        return self.minimize or self.maximize

    def needs(self, readings: Container[str]) -> list[str]:
        """The names that it uses. Text that is exactly one of `readings` means that reading."""
        if self.reading is None or self.reading in readings:
            return [self.reading] if self.reading else []
        try:
            return parse_formula(self.reading).names
        except ValueError:
            return [self.reading]


class LimitSpec(Model):
    min: Number | None = None
    max: Number | None = None
    may_cross: bool = False
    """Shots may cross it, and only the result is bound."""


class ContextSpec(Model):
    read: str | None = None
    """Where it is read before each shot, as instrument.quantity."""
