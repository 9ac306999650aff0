"""What each bus command does to the station. Each is safe to repeat."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from shotloop.daemon.bus import messages as m
from shotloop.daemon.core.errors import Refused, suggest
from shotloop.daemon.objective.outcome import Outcome
from shotloop.daemon.run.health import HealthMonitor
from shotloop.daemon.run.planner import Order
from shotloop.daemon.run.plans import first_records
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.station import Station
from shotloop.optimizer import check_strategy

MAX_MANUAL_SHOTS = 1000
MAX_DISCARDED_SPANS = 1000


class Commands:
    """A method that returns None is answered with the status."""

    def __init__(self, station: Station) -> None:
        self.station = station

    @property
    def run(self) -> Run:
        if (run := self.station.active) is None:
            raise Refused("no_run", "there is no run going on; `start` begins one")
        return run

    def status(self, _: m.Status) -> None:
        pass

    def start(self, plan: m.Plan) -> None:
        station, plain = self.station, not plan.model_fields_set
        if station.state == "idle":
            station.start_queued() if plain and station.memory.queue else station.start(plan)
        elif not station.active:
            raise Refused("busy", "the last run is still ending; wait until the state is idle")
        elif station.state != "running":
            raise Refused("busy", f"a run is {station.state}; `resume` it, or `stop` it first")
        elif not plain and plan != station.plan:
            raise Refused("busy", "a run is going on; `stop` it first, or `queue` this one")

    def pause(self, _: m.Pause) -> None:
        self.run.hold("user", "paused on request")

    def resume(self, _: m.Resume) -> None:
        if self.run.pause:
            self.run.watch.acknowledge()
            self.run.resume("resumed on request")

    def stop(self, command: m.Stop) -> None:
        run = self.station.active
        if run and command.confirm and not run.pause:
            run.stop_request = "stopped on request"
        else:
            self.station.end("stopped", "stopped on request")

    def abort(self, _: m.Abort) -> None:
        self.station.end("aborted", "aborted on request")
        if self.station.operator:
            self.station.operator.make_safe()

    def ask(self, _: m.Ask) -> dict[str, Any]:
        station = self._external()
        run = station.run
        if station.desk and not station.stopping and (flight := station.desk.ask()):
            return {"shot": flight.number, "values": flight.order.values, "state": station.state}
        station.advance()
        best = run.best if run and run.result else None
        return {
            "shot": None,
            "values": best["values"] if best else None,
            "state": station.state,
            "reason": _why_no_shot(station),
            "best": best,
        }

    def tell(self, command: m.Tell) -> dict[str, Any]:
        if (desk := self._external().desk) is None:
            raise Refused(
                "unknown_shot", f"shot {command.shot} was not given out: no run has begun"
            )
        # JavaScript and MATLAB write NaN as null.
        null_cost = command.cost is None and "cost" in command.model_fields_set
        outcome = Outcome(
            command.cost, command.uncertainty, command.bad or null_cost, command.retake
        )
        outcome.readings = command.readings
        return desk.tell(command.shot, outcome)

    def best(self, _: m.Best) -> dict[str, Any] | None:
        return self.station.run.best if self.station.run else None

    def shoot(self, command: m.Shoot) -> dict[str, Any]:
        run, planner = self.run, self.run.planner
        if run.wants_safe or not run.connected:
            raise Refused("not_ready", "the apparatus is not set up for shots; `resume` first")
        manual = [order.values for order in planner.orders if order.source == "manual"]
        if len(manual) >= MAX_MANUAL_SHOTS:
            raise Refused(
                "too_many_pending", f"{MAX_MANUAL_SHOTS} manual shots are waiting already"
            )
        previous = manual[-1] if manual else planner.previous
        values = (previous or planner.space.start) | command.values
        if problems := planner.space.violations(values, previous):
            raise Refused("out_of_limits", "; ".join(problems))
        values = planner.space.snap(values)
        if values not in manual:
            planner.orders.append(Order(values, "manual"))
        return {"values": values}

    def go_to_best(self, _: m.GoToBest) -> dict[str, Any]:
        station, best = self.station, self.best(m.Best())
        if station.operator is None or not station.experiment.instruments:
            raise Refused("wrong_kind", "only instruments can be moved; `best` gives the values")
        if best is None or station.run is None:
            raise Refused("no_result", "there is no best setting before the first good shot")
        if station.state != "idle" and self.run.wants_safe:
            raise Refused("not_ready", "the apparatus is being kept safe; `resume` first")
        values = station.run.planner.within_limits(best)
        if problems := station.experiment.space.violations(values):
            raise Refused("out_of_limits", "; ".join(problems))
        if station.active:
            station.active.hold("user", "paused at the best setting")
        station.operator.go_to(values)
        return {"values": values}

    def freeze(self, command: m.Freeze) -> None:
        name, frozen = self._parameter(command.name), self.run.steering.frozen
        value = self.run.planner.best_values()[name] if command.value is None else command.value
        self._narrow(f"{name} is frozen at {value}", frozen=frozen | {name: value})

    def release(self, command: m.Release) -> None:
        name, frozen = self._parameter(command.name), self.run.steering.frozen
        self._narrow(f"{name} is released", frozen={k: v for k, v in frozen.items() if k != name})

    def set_bounds(self, command: m.SetBounds) -> None:
        name = self._parameter(command.name)
        spec = self.station.experiment.parameters[name]
        low = spec.min if command.min is None else command.min
        high = spec.max if command.max is None else command.max
        bounds = self.run.steering.bounds | {name: [low, high]}
        self._narrow(f"{name} is searched from {low} to {high}", bounds=bounds)

    def extend(self, command: m.Extend) -> None:
        run, rules = self.run, command.model_dump(exclude_none=True)
        if not rules:
            raise Refused("bad_argument", f"give one of {', '.join(m.Extend.model_fields)}")
        if run.steering.stop | rules != run.steering.stop:
            run.record(replace(run.steering, stop=run.steering.stop | rules))
            run.note("steered", f"the stop rules now have {rules}", **rules)

    def set_strategy(self, command: m.SetStrategy) -> None:
        with _refusing("bad_argument"):
            check_strategy(command.strategy, command.options)
        self._steer(f"the strategy is {command.strategy}", **dict(command))

    def discard(self, command: m.Discard) -> None:
        run, latest = self.run, self.station.memory.next_shot - 1
        if not command.first <= command.last <= latest:
            rule = f"first must not be after last, nor last after the latest shot, {latest}"
            raise Refused(
                "bad_argument", f"cannot discard {command.first} to {command.last}: {rule}"
            )
        if len(run.steering.discarded) >= MAX_DISCARDED_SPANS:
            raise Refused("too_large", f"a run may discard {MAX_DISCARDED_SPANS} spans of shots")
        run.discard(command.first, command.last)

    def queue(self, command: m.Queue) -> None:
        station = self.station
        for number, plan in enumerate(command.runs):
            with _refusing("bad_argument", f"runs[{number}]: "):
                first_records(station.experiment, plan, 0.0, {}, [])
                for name in plan.warm_start:
                    station.storage.inside(name)
        station.memory.queue = [plan.model_dump(exclude_defaults=True) for plan in command.runs]
        station.turn.save_memory = station.follows_queue = True

    def _external(self) -> Station:
        if self.station.operator:
            raise Refused("wrong_kind", "ask and tell need `external = true` under [shot]")
        return self.station

    def _parameter(self, name: str) -> str:
        if name not in (names := self.run.whole_space.names):
            raise Refused("bad_argument", f"there is no parameter {name!r}; {suggest(name, names)}")
        return name

    def _narrow(self, message: str, **changes: Any) -> None:
        run = self.run
        wanted = replace(run.steering, **changes)
        with _refusing("out_of_limits"):
            wanted.narrow(run.whole_space)
        collapsed = run.pause and run.pause.kind == "collapse"
        if self._steer(message, **changes) and not collapsed:
            # What was normal may be out of reach now.
            run.watch = HealthMonitor()
        elif collapsed and run.reference() is None:
            run.hold("user", "the reference setting is out of reach now; `resume` carries on")

    def _steer(self, message: str, **changes: Any) -> bool:
        run = self.run
        if changed := replace(run.steering, **changes) != run.steering:
            run.retrain(**changes)
            run.note("steered", message, **changes)
        return changed


def _why_no_shot(station: Station) -> str:
    if (run := station.run) is None:
        return "no run has been started"
    if cause := run.ending or run.pause:
        return cause.reason
    return "the daemon is stopping" if station.stopping else f"waiting for {run.waiting_for}"


@contextmanager
def _refusing(code: str, prefix: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise Refused(code, f"{prefix}{error}") from None
