"""What each bus command does to the state machine. Each is safe to repeat."""

from typing import Any

from shotloop.daemon.bus import messages as m
from shotloop.daemon.bus.arrays import unpacked
from shotloop.daemon.core.enums import EndCause, PauseCause, Source, State
from shotloop.daemon.core.errors import Refused, refusing
from shotloop.daemon.core.records import Cancelled, Queued, ShotRequest
from shotloop.daemon.core.results import Best
from shotloop.daemon.objective.outcome import Outcome
from shotloop.daemon.run.front import point_of
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.run.plans import first_records
from shotloop.daemon.run.steering import Steering

MAX_MANUAL_SHOTS = 1000
MAX_ID = 1000


class Commands(Steering):
    """A method for each command. One that returns None is answered with the status."""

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
            self.manager.succession.follow_queue(False)
            self.manager.succession.drop()
            run.request_stop("the run will confirm its best setting, and stop")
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
        outcome.readings = unpacked(command.readings)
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

    def queue(self, command: m.Queue) -> None:
        manager = self.manager
        for number, plan in enumerate(command.runs):
            with refusing("bad_argument", f"runs[{number}]: "):
                first_records(manager.experiment, plan, 0.0, {})
                for name in plan.warm_start:
                    manager.storage.inside(name)
        manager.persistent.queue = [plan.model_dump(exclude_defaults=True) for plan in command.runs]
        manager.outbox.save_persistent = True
        manager.succession.follow_queue(True)

    def _external(self) -> RunManager:
        if self.manager.controller:
            raise Refused("wrong_kind", "ask and tell need `external = true` under [shot]")
        return self.manager


def _why_no_shot(manager: RunManager) -> str:
    if (run := manager.run) is None:
        return "no run has been started"
    if cause := run.state.ending or run.state.pause:
        return cause.reason
    return "the daemon is stopping" if manager.stopping else f"waiting for {run.waiting_for}"
