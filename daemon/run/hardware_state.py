"""What is known of where the knobs are, and the one sentence that says so."""

from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import formatting, ipc
from shotloop.daemon.core.results import FinalState, Values
from shotloop.daemon.core.status import ApparatusStatus, Safety


class HardwareState:
    """Follows what was sent to the apparatus and what it confirmed. It decides nothing."""

    def __init__(self, experiment: Experiment, *, energised: bool) -> None:
        self._experiment = experiment
        self.energised = energised
        """Something of ours may be on, and has not been made safe since."""
        self.values: Values | None = None
        self.final: FinalState | None = None
        """How the apparatus was left, while nothing has moved since."""
        self.unresponsive: set[str] = set()

    @property
    def failures(self) -> dict[str, str]:
        return self.final.failures if self.final else {}

    def sent_to(self, values: Values, *, by_shot: bool) -> None:
        """Only a shot moves a knob that no instrument of ours drives."""
        self.values = values if by_shot else (self.values or {}) | self._driven(values)
        self.final, self.energised = None, True

    def _driven(self, values: Values) -> Values:
        return {k: v for k, v in values.items() if self._experiment.parameters[k].sets}

    def arrived(self, read_back: dict[str, Any]) -> FinalState:
        message = "the apparatus was left on, at the best setting"
        if not self._experiment.declares_safe:
            message = left_at(self.values)
        self.final = FinalState(safe=False, read_back=read_back, message=message)
        return self.final

    def doubt(self) -> None:
        """The safe values are wanted afresh. A warning stays until they are confirmed."""
        if not self.failures:
            self.final = None

    def made_safe(self, values: Values, report: ipc.SafeReport, missed: str) -> FinalState:
        experiment, failures = self._experiment, report.failures
        read_back = (
            self.final.read_back if self.final and self.failures else {}
        ) | report.read_back
        self.unresponsive = set(failures)
        if failures:
            place = "its safe values" if experiment.declares_safe else "the setting to leave it at"
            message = f"the apparatus is NOT known to be at {place}: {'; '.join(failures.values())}"
        else:
            self.values = (self.values or {}) | self._driven(values) | experiment.safe_values
            self.energised = False
            safe = "the apparatus was left at its safe values"
            message = safe if experiment.declares_safe else left_at(self.values)
        is_safe = experiment.declares_safe and not failures
        self.final = FinalState(is_safe, read_back, failures, message, missed)
        return self.final

    def left_safe(self, why: str) -> FinalState:
        """Not by our doing, so nothing is owed."""
        self.values = None
        self.final = FinalState(False, message=f"the apparatus has left its safe values: {why}")
        return self.final

    def status(self, *, going_safe: bool) -> ApparatusStatus:
        declares_safe = self._experiment.declares_safe
        if final := self.final:
            left = Safety.LIVE if declares_safe else Safety.LEFT
            state = Safety.UNSAFE if final.failures else Safety.SAFE if final.safe else left
            return ApparatusStatus(state, final.message, self.values or None)
        if going_safe and declares_safe:
            state, message = Safety.GOING_SAFE, "the knobs are on their way to their safe values"
        elif self.energised:
            state, message = Safety.LIVE, "the knobs were last sent to a working setting"
            message += "" if declares_safe else ", and no safe values are declared"
        else:
            state, message = Safety.UNTOUCHED, "this daemon has moved nothing yet"
        return ApparatusStatus(state, message, self.values or None)


def left_at(values: Values | None) -> str:
    """For an apparatus with no safe values."""
    if not values:
        return "there is nothing to make safe, as no safe values are declared"
    shown = [f"{name} = {formatting.value(value)}" for name, value in list(values.items())[:6]]
    rest = f" and {len(values) - len(shown)} more" if len(values) > len(shown) else ""
    return f"there is nothing to make safe; the knobs were left at {', '.join(shown)}{rest}"
