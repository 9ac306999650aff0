"""The commands that change how the present run searches."""

from dataclasses import replace
from typing import Any

from shotloop.daemon.bus import messages as m
from shotloop.daemon.core.enums import PauseCause
from shotloop.daemon.core.errors import Refused, refusing, suggest
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.stages import steer_later_stages
from shotloop.optimizer import check_strategy

MAX_DISCARDED_SPANS = 1000


class Steering:
    """A method for each command. `Commands` adds the rest."""

    def __init__(self, manager: RunManager) -> None:
        self.manager = manager

    @property
    def run(self) -> Run:
        if (run := self.manager.active) is None:
            if self.manager.another_follows:
                raise Refused("busy", "one run is giving way to the next; send this again")
            raise Refused("no_run", "there is no run going on; `start` begins one")
        return run

    def freeze(self, command: m.Freeze) -> None:
        name, frozen = self._parameter(command.name), self.run.state.settings.frozen
        best = self.run.best
        at_best = self.run.state.within_limits(best.values if best else None)[name]
        value = at_best if command.value is None else command.value
        self._narrow(f"{name} is frozen at {value}", frozen=frozen | {name: value})
        steer_later_stages(self.run, "freeze", name, value)

    def release(self, command: m.Release) -> None:
        name, frozen = self._parameter(command.name), self.run.state.settings.frozen
        self._narrow(f"{name} is released", frozen={k: v for k, v in frozen.items() if k != name})
        steer_later_stages(self.run, "freeze", name, None)

    def set_bounds(self, command: m.SetBounds) -> None:
        name = self._parameter(command.name)
        spec = self.manager.experiment.parameters[name]
        low = spec.min if command.min is None else command.min
        high = spec.max if command.max is None else command.max
        bounds = self.run.state.settings.bounds | {name: [low, high]}
        self._narrow(f"{name} is searched from {low} to {high}", bounds=bounds)
        steer_later_stages(self.run, "bounds", name, [low, high])

    def extend(self, command: m.Extend) -> None:
        run, rules = self.run, command.model_dump(exclude_none=True)
        if not rules:
            raise Refused("bad_argument", f"give one of {', '.join(m.Extend.model_fields)}")
        run.extend(rules)

    def set_strategy(self, command: m.SetStrategy) -> None:
        state = self.run.state
        with refusing("bad_argument"):
            check_strategy(
                command.strategy, command.options, state.whole_space, bool(state.goal.trade_off)
            )
        self._steer(f"the strategy is {command.strategy}", **dict(command))

    def discard(self, command: m.Discard) -> None:
        run, latest = self.run, self.manager.persistent.next_shot - 1
        if not command.first <= command.last <= latest:
            rule = f"first must not be after last, nor last after the latest shot, {latest}"
            why = f"cannot discard {command.first} to {command.last}: {rule}"
            raise Refused("bad_argument", why)
        span, spans = [command.first, command.last], run.state.settings.discarded
        if not command.undo:
            if len(spans) >= MAX_DISCARDED_SPANS:
                why = f"a run may discard {MAX_DISCARDED_SPANS} spans of shots"
                raise Refused("too_large", why)
            run.discard(command.first, command.last)
        elif span in spans:
            message = f"shots {command.first} to {command.last} are no longer discarded"
            run.emit_event("discarded", message, **dict(command))
            run.retrain(discarded=[each for each in spans if each != span])
        elif near := next((s for s in spans if s[0] <= span[1] and span[0] <= s[1]), None):
            why = f"only a whole span can be undone, such as {near[0]} to {near[1]}"
            raise Refused("bad_argument", why)

    def _parameter(self, name: str) -> str:
        if name not in (names := self.run.state.whole_space.names):
            raise Refused("bad_argument", f"there is no parameter {name!r}; {suggest(name, names)}")
        return name

    def _narrow(self, message: str, **changes: Any) -> None:
        run = self.run
        with refusing("out_of_limits"):
            replace(run.state.settings, **changes).narrow(run.state.whole_space)
        collapsed = run.cause is PauseCause.COLLAPSE
        if self._steer(message, **changes) and not (collapsed or run.cause is PauseCause.STUCK):
            # The monitor's idea of normal may be out of reach now.
            run.health.start_over()
        elif collapsed and run.health.reference() is None:
            run.pause(PauseCause.LOST, "the signal is gone, and its reference setting out of reach")

    def _steer(self, message: str, **changes: Any) -> bool:
        run = self.run
        if changed := replace(run.state.settings, **changes) != run.state.settings:
            run.emit_event("steered", message, **changes)
            run.retrain(**changes)
        return changed
