"""Works our own apparatus for a run: connects, fires, waits for interlocks, backs off, parks."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.config.parameters import space_from
from shotloop.daemon.core.link import Message
from shotloop.daemon.core.records import Readings, Values
from shotloop.daemon.run.jobs import Jobs
from shotloop.daemon.run.ledger import Flight
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.turn import Memory, Turn

# Seconds between asking a job to end and killing it: short if the safe values are waiting.
URGENT_GRACE, GRACE = 0.2, 2.0
FIRST_BACKOFF, LONGEST_BACKOFF = 0.05, 5.0
CHECK_INTERLOCKS_EVERY = 0.5
RETRY_SAFE_EVERY = 30.0
ALERT_AFTER_WAITING = 300.0
ANALYSIS_ALLOWANCE = 300.0
# Most cost functions return before their readings are worth a commit of their own.
SAVE_READINGS_AFTER = 0.05
PARKING_TRIES = 3


class Operator:
    def __init__(self, experiment: Experiment, turn: Turn, memory: Memory) -> None:
        self.experiment, self.turn, self.memory = experiment, turn, memory
        halts = any(spec.action == "halt" for spec in experiment.interlocks.values())
        self.jobs = Jobs(turn, if_unreadable="halt" if halts else "wait")
        self.run: Run | None = None
        self.parked: dict[str, Any] | None = None
        """How the apparatus was left, while nothing has moved since."""
        self.blocked = ""
        self._safe_requested = self._reached = self._parking_safely = False
        self._energised = False
        self._destination: Values | None = None
        self._flight: Flight | None = None
        self._setbacks = self._parking_tries = 0
        self._next_try = self._next_check = self._retry_safe = -math.inf
        self._save_readings = self._alert_at = math.inf

    def attach(self, run: Run) -> None:
        self.run, self._safe_requested = run, False
        self._start_afresh()

    def _start_afresh(self) -> None:
        """The next shot must begin by connecting."""
        self._reached, self.blocked, self._setbacks = False, "", 0
        self._next_try, self._alert_at = -math.inf, math.inf

    def make_safe(self) -> None:
        """Apply the safe values afresh, whatever we believe the instruments to be doing."""
        self._safe_requested, self._destination = True, None
        if not self._parking_safely:
            self.parked = None

    def go_to(self, values: Values) -> None:
        self._destination, self._safe_requested = values, False

    @property
    def is_safe(self) -> bool:
        """Whether the safe values have been applied, as far as the instruments would let us."""
        return bool(self.parked and self.parked["safe"]) and self.jobs.job is None

    @property
    def busy(self) -> bool:
        owed = self._destination is not None or (self._safe_requested and not self.is_safe)
        return owed or (self.jobs.job is not None and self.jobs.job.kind != "check")

    def hear(self, message: Message) -> None:
        if self.jobs.job is None or message["job"] != self.jobs.job.number:
            return
        if message["kind"] != "readings":
            self.jobs.hear(message)
        elif self._flight:
            self._flight.readings = message["readings"]
            self._save_readings = self.turn.now + SAVE_READINGS_AFTER
            self.jobs.allow("analysis", self.experiment.shot.timeout or ANALYSIS_ALLOWANCE)

    def advance(self) -> None:
        self.jobs.advance()
        run = self.run if self.run and not self.run.result else None
        ending = run.ending.kind if run and run.ending else ""
        urgent = self._safe_requested or ending in ("aborted", "interrupted")
        urgent |= bool(run and run.wants_safe and run.pause and run.pause.kind != "storage")
        if self.jobs.job:
            if urgent and not self._parking_safely:
                self.jobs.interrupt(URGENT_GRACE if self.experiment.declares_safe else GRACE)
            if run and self._flight and self.turn.reached(self._save_readings):
                self._save_readings = math.inf
                run.record(Readings(self._flight.number, self._flight.readings))
        elif urgent or (run and run.wants_safe):
            self._keep_safe(run)
        elif run and ending:
            self._finish(run)
        elif self._destination is not None:
            values, self._destination = self._destination, None
            self._submit("move", self._moved, values=values)
        elif run:
            self._work(run)
        elif self._energised and self._interlocks_are_due():
            # A run has left the knobs at its best setting.
            self._submit("check", self._checked_while_idle)

    def _submit(self, kind: str, on_end: Any, **arguments: Any) -> None:
        if kind not in ("park", "check"):
            self.parked = None
        self._energised |= kind in ("fire", "move") and self.experiment.declares_safe
        seconds = self.experiment.shot_timeout if kind == "fire" else self.experiment.io_allowance
        self.jobs.submit(kind, seconds, on_end, **arguments)

    def _interlocks_are_due(self) -> bool:
        return bool(self.experiment.interlocks) and self.turn.reached(self._next_check)

    def _tell(self, kind: str, message: str, **data: Any) -> None:
        """An event goes in the run's log if there is one to go in."""
        if self.run and not self.run.result:
            self.run.note(kind, message, **data)
        else:
            self.turn.announce(kind, message, **data)

    # Shots

    def _work(self, run: Run) -> None:
        if not self._reached:
            if not run.pause and self.turn.reached(self._next_try):
                self._submit("connect", partial(self._connected, run))
            elif self._energised and self._interlocks_are_due():
                self._submit("check", self._checked_while_idle)
            return
        if self.blocked and run.out_of_time:
            run.end("finished", f"the time ran out while waiting: {self.blocked}")
        if self.turn.reached(self._alert_at):
            self._alert_at = math.inf
            run.note("waiting", f"still waiting after five minutes: {self.blocked}", alert=True)
        if self.turn.reached(self._next_try) and (flight := run.take()):
            self._flight, self._save_readings = flight, math.inf
            fired = partial(self._fired, run, flight)
            self._submit("fire", fired, number=flight.number, values=flight.order.values)
        elif run.ending:
            self._finish(run)
        elif self._interlocks_are_due():
            # A coil goes on heating between shots.
            self._submit("check", partial(self._checked, run))

    def _connected(self, run: Run, message: Message) -> None:
        if message["kind"] != "done":
            self._back_off()
            if message["kind"] != "interrupted" and self._setbacks > self.experiment.shot.retries:
                run.hold("failure", message["message"])
            return
        result = message["result"]
        parameters = run.header.parameters
        if not run.connected:
            remembered = self.memory.starts
            starts = result["starts"] | {
                k: remembered[k] for k in result["at_safe"] if k in remembered
            }
            parameters = {
                k: ({"start": starts[k]} if k in starts else {}) | v for k, v in parameters.items()
            }
            try:
                run.planner.steer(space_from(parameters, run.header.constraints), run.steering)
            except ValueError as error:
                advice = "give `start` in the experiment file, or move the knob and resume"
                run.hold("failure", f"cannot start from the present setting: {error}; {advice}")
                return
            remembered |= {k: v for k, v in starts.items() if k in self.experiment.safe_values}
            self.turn.save_memory = True
        header = replace(run.header, parameters=parameters, instruments=result["identities"])
        if header != run.header:
            run.record(header)
        self._reached, self._setbacks = True, 0
        run.note("connected", "the apparatus is ready")

    def _fired(self, run: Run, flight: Flight, message: Message) -> None:
        self._flight, self._next_check = None, self.turn.now + CHECK_INTERLOCKS_EVERY
        kind = message["kind"]
        if kind == "done":
            self._setbacks = 0
            self._unblock(run)
            run.complete(flight, **message["result"])
            return
        flight.readings = message.get("readings") or flight.readings
        stage, why, instrument = message["stage"], message["message"], message["instrument"]
        if stage == "analysis" and kind in ("fault", "interrupted"):
            why = f"the cost function did not finish: {why}"
            run.complete(flight, status="failed", note=why, readings=flight.readings)
        elif kind == "fault" and not self.experiment.shot.files:
            run.fail(flight, stage, why, instrument)
        else:
            run.retake(flight, stage, why, instrument)
        self._back_off()
        if kind == "fault" and stage != "analysis" and self.experiment.shot.files:
            # The files carry no shot number, so a late answer would pass for the retake's.
            run.hold("failure", why)
        self._heed(run, kind, why)

    def _back_off(self) -> None:
        delay = FIRST_BACKOFF * 2 ** min(self._setbacks, 20)
        self._next_try = self.turn.now + min(delay, LONGEST_BACKOFF)
        self._setbacks += 1

    def _checked(self, run: Run, message: Message) -> None:
        self._next_check = self.turn.now + CHECK_INTERLOCKS_EVERY
        kind = message["kind"]
        if kind in ("halt", "wait"):
            self._heed(run, kind, message["message"])
        elif math.isinf(self._next_try):
            self._next_try = self.turn.now
            self._unblock(run)

    def _checked_while_idle(self, message: Message) -> None:
        self._next_check = self.turn.now + CHECK_INTERLOCKS_EVERY
        if message["kind"] == "halt":
            self._halt(message["message"])

    def _halt(self, why: str) -> None:
        if self.run and not self.run.result:
            self.run.hold("interlock", why)
        else:
            self.turn.announce("interlock", why, alert=True)
            self.make_safe()

    def _moved(self, message: Message) -> None:
        if (kind := message["kind"]) == "done":
            self._tell("moved", "the knobs are at the best setting")
        elif kind != "interrupted":
            self._tell("not_moved", f"could not go to the best setting: {message['message']}")
            if kind == "halt":
                self._halt(message["message"])

    def _heed(self, run: Run, kind: str, why: str) -> None:
        if kind == "halt":
            run.hold("interlock", why)
        elif kind in ("wait", "not_ready"):
            if not self.blocked:
                run.note("waiting", why)
                self._alert_at = self.turn.now + ALERT_AFTER_WAITING
            self.blocked = why
            if kind == "wait":
                self._next_try = math.inf

    def _unblock(self, run: Run) -> None:
        if self.blocked:
            self.blocked, self._alert_at = "", math.inf
            run.note("ready", "the apparatus is ready again")

    # Parking

    def _keep_safe(self, run: Run | None) -> None:
        self._destination = None
        if not self.is_safe or (self.turn.reached(self._retry_safe) and not (run and run.ending)):
            # Until the starts have been read, there is nowhere for the other knobs to return to.
            self._park(run.whole_space.start if run and run.connected else {}, safe=True)
        if self.is_safe and run and run.ending:
            run.close(self.parked)

    def _finish(self, run: Run) -> None:
        if self.parked is None:
            values = run.planner.within_limits(run.best)
            safe = self.experiment.declares_safe and run.rules.at_end == "safe"
            self._park(values if self._reached else {}, safe=safe or not self._reached)
        if self.parked is not None:
            if self.parked["failures"] and not self.parked["safe"]:
                self.make_safe()
            else:
                self._safe_requested = self.parked["safe"]
                run.close(self.parked)

    def _park(self, values: Values, *, safe: bool) -> None:
        self._start_afresh()
        self._retry_safe = math.inf
        self._energised &= not safe
        if self.experiment.instruments:
            self._parking_safely = safe
            self._submit("park", partial(self._parked, values, safe), values=values, safe=safe)
        else:
            self.parked = {"safe": safe, "read_back": {}, "failures": {}}

    def _parked(self, values: Values, safe: bool, message: Message) -> None:
        self._parking_safely = False
        self._parking_tries += 1
        if message["kind"] == "interrupted":
            return
        if message["kind"] != "done" and self._parking_tries < PARKING_TRIES:
            self._park(values, safe=safe)
            return
        self._parking_tries = 0
        result = message.get("result") or {"failures": {"apparatus": message["message"]}}
        if result.get("hung"):
            self.jobs.restart("")
        if unknown := result.get("before", {}).keys() - self.memory.starts.keys():
            self.memory.starts |= {name: result["before"][name] for name in unknown}
            self.turn.save_memory = True
        failures, earlier = result["failures"], self.parked
        self.parked = {"safe": safe, "read_back": result.get("read_back", {}), "failures": failures}
        place = "its safe values" if safe else "the best setting"
        if not failures:
            self._tell("parked", f"the apparatus is at {place}", **self.parked)
            return
        self._retry_safe = self.turn.now + RETRY_SAFE_EVERY
        if not earlier or earlier["failures"].keys() != failures.keys():
            why = f"the apparatus is NOT at {place}: {'; '.join(failures.values())}"
            self._tell("unsafe", why, alert=True, **self.parked)
