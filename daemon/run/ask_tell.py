"""Serves a lab whose own sequencer takes the shots: `ask`, `tell`, and a client gone silent."""

import math
from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import PauseCause
from shotloop.daemon.core.errors import Refused, refusing, suggest
from shotloop.daemon.core.goal import RunGoal, without_traces
from shotloop.daemon.core.observation import known
from shotloop.daemon.core.records import MAX_READINGS, ShotIssued, ShotResult, Values
from shotloop.daemon.objective.evaluate import evaluate_for
from shotloop.daemon.objective.outcome import Outcome, storable
from shotloop.daemon.run.run import Run
from shotloop.daemon.run.state import EXPIRED, REMEMBERED_SHOTS, Told

MAX_PENDING = 1000
# A client is late when it takes ten times as long as it lately has, and at least a minute.
LATE_FACTOR, LATE_AT_LEAST = 10, 60.0
LATE_BEFORE_ANY_SHOT = 1800.0


class AskTellSession:
    """One run's dealings with an external lab. `earlier` is the session of the run before."""

    def __init__(self, run: Run, earlier: "AskTellSession | None") -> None:
        self.run, self.state, self.clock = run, run.state, run.clock
        told = {**earlier._told_earlier, **earlier.state.told} if earlier else {}
        self._told_earlier: Mapping[int, Told] = dict(list(told.items())[-REMEMBERED_SHOTS:])
        overdue = {**earlier._overdue_earlier, **earlier.state.overdue} if earlier else {}
        self._overdue_earlier: dict[int, ShotIssued] = dict(list(overdue.items())[-MAX_PENDING:])
        self._heard = self.clock.now
        self._gaps: deque[float] = deque(maxlen=200)
        self._latencies: deque[float] = deque(maxlen=50)
        self._overtaken_before = 0
        """Pending shots below this number may expire early, as the lab has moved on."""

    def ask(
        self, identifier: Any, context: Mapping[str, float | None], *, ahead: bool
    ) -> ShotIssued | None:
        """An `ask` that repeats the id of a pending shot's gets that shot again."""
        run, names = self.run, self.state.goal.context
        for name in context.keys() - names:
            hint = suggest(name, names) if names else "declare it as [context.NAME]"
            raise Refused("bad_argument", f"there is no context {name[:100]!r}; {hint}")
        self._hear()
        pending = self.state.pending.values()
        if identifier is not None and not self.state.ending:
            again = next((shot for shot in pending if shot.ask_id == identifier), None)
            if again:
                return again
        if len(pending) >= MAX_PENDING:
            raise Refused("too_many_pending", f"{MAX_PENDING} shots await a tell; tell some first")
        given = {name: math.nan if value is None else value for name, value in context.items()}
        if not self.state.ending:
            run.note_context(given, asked=True)
        shot = run.take(identifier, given)
        if shot is None:
            self._overtaken_before = run.persistent.next_shot
            if run.experiment.optimizer.wait_for_model and run.waiting_for == "the model":
                run.outbox.to_trainer.append(ipc.Wanted(self.state.last_number, ahead))
        return shot

    def tell(self, number: int, outcome: Outcome) -> bool:
        """Returns whether it counted, which a repeat does not."""
        run, state = self.run, self.state
        shot = state.pending.get(number) or state.overdue.get(number)
        if shot is None and state.header.stage and number in self._overdue_earlier:
            # Its stage gave way to this one unasked, which must not stop the lab's sequencer.
            told = {"cost": outcome.cost, "bad": outcome.bad, "shot": number}
            why = f"shot {number} was told after its run had ended, and does not count"
            light = without_traces(storable(outcome.readings)[0])
            readings = {name: np.asarray(value).tolist() for name, value in light.items()}
            run.emit_event("notice", why, readings=readings, **told)
            return False
        if shot is None:
            self._check_repeat(number, outcome)
            return False
        outcome = replace(outcome, readings=shot.context | outcome.readings)
        result = self._checked(outcome, shot.request.values, state.goal)
        if run.surplus_readings(result.readings):
            raise Refused("too_large", f"a run may have {MAX_READINGS} different reading names")
        self._hear()
        self._latencies.append(self.clock.wall - shot.started)
        self._overtaken_before = max(self._overtaken_before, number)
        if not outcome.retake:
            run.complete(shot, result)
            return True
        # An overdue shot's setting has been given out again already.
        if number in state.pending:
            run.retake(shot.request)
        run.abandon(replace(shot, readings=result.readings), "not_ready", "the lab was not ready")
        return True

    @property
    def farewell(self) -> float:
        """Seconds to stay after a run: for the shot that the lab still holds, or its next ask."""
        return 2.0 + (3 * max(self._latencies, default=LATE_AT_LEAST) if self.state.overdue else 0)

    def advance(self) -> None:
        run, state = self.run, self.state
        if state.result:
            return
        if not state.connected:
            run.connect("waiting for the lab to ask for a shot")
        if state.ending:
            for shot in list(state.pending.values()):
                run.abandon(shot, EXPIRED, "the run ended before the lab told of it")
            run.close()
            return
        self._expire()
        if state.pause and state.pause.settled:
            self._heard = self.clock.now
        elif self._is_silence(quiet := self.clock.now - self._heard):
            self._lab_is_silent(quiet)

    def _lab_is_silent(self, quiet: float) -> None:
        why = f"the lab has neither asked nor told for {quiet:.0f} s"
        if self.run.cause:
            # The pause is waiting for shots that are evidently not being taken.
            self._overtaken_before = self.run.persistent.next_shot
        self.run.pause(PauseCause.SILENCE, why)

    def _check_repeat(self, number: int, outcome: Outcome) -> None:
        if (then := self.state.told.get(number) or self._told_earlier.get(number)) is None:
            raise Refused("unknown_shot", f"shot {number} was not given out in this run")
        result = self._checked(outcome, then.values, then.goal)
        status = None if outcome.retake else result.status
        if (then.status, then.cost) != (status, known(result.cost)):
            what = f"'{then.status or 'retake'}'" if then.cost is None else f"a cost of {then.cost}"
            raise Refused("conflict", f"shot {number} was already told, with {what}")

    def _checked(self, outcome: Outcome, values: Values, goal: RunGoal) -> ShotResult:
        """Nothing is half kept: a tell that is refused can be mended and sent again."""
        with refusing("bad_argument"):
            result = evaluate_for(goal, outcome, values)
        if result.unstored:
            raise Refused("bad_argument", result.unstored)
        return result

    def _hear(self) -> None:
        self._gaps.append(self.clock.now - self._heard)
        self._heard = self.clock.now
        if self.run.cause is PauseCause.SILENCE:
            self.run.resume("the lab is back")

    def _is_silence(self, quiet: float) -> bool:
        health = self.run.experiment.health
        if health.silence:
            return quiet > health.silence
        if not health.watch or quiet <= LATE_AT_LEAST:
            return False
        return quiet > _late([*self._gaps, *self._latencies] if self._latencies else [])

    def _expire(self) -> None:
        """Give up on the oldest shot if it is past its deadline, or plainly lost."""
        run = self.run
        if (shot := next(iter(self.state.pending.values()), None)) is None:
            return
        age = self.clock.wall - shot.started
        overtaken = shot.number < self._overtaken_before and age > _late(self._latencies)
        if overtaken or age > run.experiment.shot_timeout:
            run.abandon(shot, EXPIRED, f"the lab did not tell of it within {age:.3g} s")
            if not run.retry(shot.request):
                run.model.withdraw(shot.request)


def _late(usual: Collection[float]) -> float:
    return max(LATE_AT_LEAST, LATE_FACTOR * max(usual)) if usual else LATE_BEFORE_ANY_SHOT
