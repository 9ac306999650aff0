"""What each bus command does to the state machine. Each is safe to repeat."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from shotloop.daemon.bus import messages as m
from shotloop.daemon.core.enums import EndCause, PauseCause, Source, State
from shotloop.daemon.core.errors import Refused, suggest
from shotloop.daemon.core.records import Cancelled, Queued, ShotRequest
from shotloop.daemon.core.results import Best
from shotloop.daemon.objective.outcome import Outcome
from shotloop.daemon.run.front import point_of
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.run.plans import first_records
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.stages import steer_later_stages
from shotloop.optimizer import check_strategy

MAX_MANUAL_SHOTS = 1000
MAX_DISCARDED_SPANS = 1000
MAX_ID = 1000


class Commands:
    """A method for each command. One that returns None is answered with the status."""

    def __init__(self, manager: RunManager) -> None:
        self.manager = manager

    @property
    def run(self) -> Run:
        if (run := self.manager.active) is None:
            if self.manager.another_follows:
                raise Refused("busy", "one run is giving way to the next; send this again")
            raise Refused("no_run", "there is no run going on; `start` begins one")
        return run

    def status(self, _: m.Status) -> None:
        pass

    def start(self, plan: m.Plan) -> None:
        manager, plain = self.manager, not plan.model_fields_set
        if manager.state is State.IDLE:
            manager.start_queued() if plain and manager.persistent.queue else manager.start(plan)
        elif not manager.active:
            raise Refused("busy", "the last run is still ending; wait until the state is idle")
        elif manager.state is not State.RUNNING:
            raise Refused("busy", f"a run is {manager.state}; `resume` it, or `stop` it first")
        elif plan.replace_hold and manager.active.state.settings.holds:
            manager.replace_hold(plan)
        elif not plain and plan != manager.plan:
            raise Refused("busy", "a run is going on; `stop` it first, or `queue` this one")

    def pause(self, _: m.Pause) -> None:
        if self.manager.another_follows:
            self.manager.succession.pause_next(True)
        else:
            self.run.pause(PauseCause.USER, "paused on request")

    def resume(self, _: m.Resume) -> None:
        if self.manager.another_follows:
            self.manager.succession.pause_next(False)
        elif self.run.cause:
            self.manager.resume("resumed on request")

    def stop(self, command: m.Stop) -> None:
        run = self.manager.active
        # Only `resume` lifts a pause that a fault caused.
        if run and command.confirm and run.cause in (None, PauseCause.USER):
            self.manager.follow_queue(False)
            self.manager.succession.drop()
            run.request_stop()
            self.manager.resume("resumed for the confirmation")
        else:
            self.manager.end(EndCause.STOPPED, "stopped on request")

    def abort(self, _: m.Abort) -> None:
        self.manager.end(EndCause.ABORTED, "aborted on request")
        if self.manager.controller:
            self.manager.controller.make_safe()

    def ask(self, command: m.Ask, identifier: Any = None) -> dict[str, Any]:
        manager = self._external()
        if len(str(identifier)) > MAX_ID:
            raise Refused("too_large", f"the id of an ask may have {MAX_ID} characters")
        session = None if manager.stopping else manager.session
        if session and (shot := session.ask(identifier, command.context, ahead=command.ahead)):
            answer = {"shot": shot.number, "values": shot.request.values, "state": manager.state}
            return answer | ({"stage": stage} if (stage := self.run.state.header.stage) else {})
        run = manager.run
        manager.advance()
        best = run.state.result.best if run and run.state.result else None
        return {
            "shot": None,
            "values": best.values if best and not best.unmet else None,
            "state": manager.state,
            "reason": _why_no_shot(manager),
            "best": best,
        }

    def tell(self, command: m.Tell) -> dict[str, Any]:
        if (session := self._external().session) is None:
            why = f"shot {command.shot} was not given out: no run has begun"
            raise Refused("unknown_shot", why)
        # JavaScript and MATLAB write NaN as null.
        bad = command.bad or (command.cost is None and "cost" in command.model_fields_set)
        outcome = Outcome(command.cost, command.uncertainty, bad, command.retake)
        outcome.readings = command.readings
        return {"shot": command.shot, "counted": session.tell(command.shot, outcome)}

    def best(self, _: m.Best) -> Best | None:
        run, result = self.manager.run, self.manager.result
        return run.best if run else result.best if result else None

    def front(self, _: m.Front) -> list[Best]:
        run, result = self.manager.run, self.manager.result
        return result.front if result else run.model.front if run else []

    def shoot(self, command: m.Shoot) -> dict[str, Any]:
        run, state = self.run, self.run.state
        if not run.may_move_knobs or not state.connected:
            raise Refused("not_ready", "the apparatus is not set up for shots; `resume` first")
        manual = [request.values for request in state.queue if request.source == Source.MANUAL]
        if len(manual) >= MAX_MANUAL_SHOTS:
            why = f"{MAX_MANUAL_SHOTS} manual shots are waiting already"
            raise Refused("too_many_pending", why)
        previous = manual[-1] if manual else state.position.sent
        values = (previous or state.space.start) | command.values
        if problems := state.space.violations(values, previous):
            raise Refused("out_of_limits", "; ".join(problems))
        values = state.space.snap(values)
        if values not in manual:
            run.record(Queued(ShotRequest(values, Source.MANUAL)))
        return {"values": values}

    def go_to_best(self, command: m.GoToBest) -> dict[str, Any]:
        manager, best = self.manager, self.best(m.Best())
        if command.point is not None:
            if manager.state in (State.RUNNING, State.PAUSING):
                raise Refused("busy", "the front is still changing; `pause`, and list it again")
            best = point_of(self.front(m.Front()), command.point)
        experiment, controller = manager.experiment, manager.controller
        if controller is None or not any(experiment.knobs_of.values()):
            raise Refused("wrong_kind", "only instruments can be moved; `best` gives the values")
        if best is None:
            raise Refused("no_result", "there is no best setting before the first good shot")
        if best.unmet:
            raise Refused("out_of_limits", best.unmet)
        if manager.state is not State.IDLE and self.run.wants_safe:
            raise Refused("not_ready", "the apparatus is being kept safe; `resume` first")
        values = manager.run.state.within_limits(best.values) if manager.run else best.values
        if problems := experiment.space.violations(values):
            raise Refused("out_of_limits", "; ".join(problems))
        if run := manager.active:
            run.pause(PauseCause.USER, "paused to go to the best setting")
            for request in [each for each in run.state.queue if each.source == Source.RETREAT]:
                run.record(Cancelled(request))
        controller.go_to(values)
        return {"values": values}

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
        with _refusing("bad_argument"):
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
        if command.undo:
            spans = run.state.settings.discarded
            overlaps = [s for s in spans if s[0] <= command.last and command.first <= s[1]]
            if overlaps and [command.first, command.last] not in overlaps:
                why = (
                    f"only a whole span can be undone, such as {overlaps[0][0]} to {overlaps[0][1]}"
                )
                raise Refused("bad_argument", why)
            run.undo_discard(command.first, command.last)
            return
        if len(run.state.settings.discarded) >= MAX_DISCARDED_SPANS:
            raise Refused("too_large", f"a run may discard {MAX_DISCARDED_SPANS} spans of shots")
        run.discard(command.first, command.last)

    def queue(self, command: m.Queue) -> None:
        manager = self.manager
        for number, plan in enumerate(command.runs):
            with _refusing("bad_argument", f"runs[{number}]: "):
                first_records(manager.experiment, plan, 0.0, {}, [])
                for name in plan.warm_start:
                    manager.storage.inside(name)
        manager.persistent.queue = [plan.model_dump(exclude_defaults=True) for plan in command.runs]
        manager.outbox.save_persistent = True
        manager.follow_queue(True)

    def _external(self) -> RunManager:
        if self.manager.controller:
            raise Refused("wrong_kind", "ask and tell need `external = true` under [shot]")
        return self.manager

    def _parameter(self, name: str) -> str:
        if name not in (names := self.run.state.whole_space.names):
            raise Refused("bad_argument", f"there is no parameter {name!r}; {suggest(name, names)}")
        return name

    def _narrow(self, message: str, **changes: Any) -> None:
        run = self.run
        with _refusing("out_of_limits"):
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


def _why_no_shot(manager: RunManager) -> str:
    if (run := manager.run) is None:
        return "no run has been started"
    if cause := run.state.ending or run.state.pause:
        return cause.reason
    return "the daemon is stopping" if manager.stopping else f"waiting for {run.waiting_for}"


@contextmanager
def _refusing(code: str, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Refused(code, f"{prefix}{error}") from None
