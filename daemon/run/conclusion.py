"""When a run has searched enough, what it then confirms, and what it comes to."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from shotloop.daemon.core import records as r
from shotloop.daemon.core.enums import EndCause, ShotStatus
from shotloop.daemon.core.results import FinalState, RunResult
from shotloop.daemon.run.confirmation import affordable_repeats
from shotloop.daemon.run.limit_watch import second_choice
from shotloop.daemon.run.start_check import AS_GOOD, GONE, signal_is_gone

if TYPE_CHECKING:
    from shotloop.daemon.run.run import Run


class Conclusion:
    """Applies the stop rules. It keeps nothing of its own."""

    def __init__(self, run: "Run") -> None:
        self._run, self._state, self._model = run, run.state, run.model

    def advance(self) -> None:
        """Begin the confirmation, or end the run, if it is time to."""
        state = self._state
        if not state.pending and state.start_as_good:
            self._run.end(EndCause.FINISHED, AS_GOOD)
            return
        # Pending shots are awaited before confirming, unless an external lab has budget left.
        may_begin = not state.pending or self._lab_wants_shots
        if not state.confirmation and may_begin and (reason := self.stop_reason()):
            self._begin_confirmation(reason)
        if state.confirmation and not state.pending:
            doubt = self._run.health.suspects_stuck and self._run.health.reference()
            more = state.queue or doubt or state.confirmation.next_source(())
            is_over = not more or self._run.budget_left <= 0
            if is_over and not (state.confirmation.is_narrow_miss and self._awaits_model()):
                cause = EndCause.STOPPED if state.stop_requested else EndCause.FINISHED
                self._run.end(cause, state.confirmation.reason)

    @property
    def _lab_wants_shots(self) -> bool:
        return self._run.experiment.shot.external and self._run.budget_left > 0

    def stop_reason(self) -> str:
        state = self._state
        if state.stop_requested:
            return "stopped on request"
        if self._model.exhausted and not self._model.proposals and not state.queue:
            return "the grid is complete"
        if state.rules.when_settled and self._model.settled:
            return "there is nothing left to gain"
        reserve = self._affordable()[1] if state.rules.shots or state.rules.duration else 0
        return state.stats.stop_reason(state.rules, len(state.pending), self._run.elapsed, reserve)

    def _affordable(self) -> tuple[int, int]:
        """The confirmation's repeats of each setting, and its shots."""
        state, rules = self._state, self._state.rules
        if (best := self._model.best()) is None:
            return 0, 0
        if best.unmet and state.goal.hard_limits and (best.confidence or 0) < 0.5:
            return 0, 0  # its repeats would cross a limit
        budget = rules.shots or math.inf
        if rules.duration and (pace := state.stats.seconds_per_shot):
            budget = min(budget, rules.duration / pace)
        steps = self._run.scheduler.steps(state.space.start, best.values)
        return affordable_repeats(rules.confirm, budget, steps)

    def _awaits_model(self) -> bool:
        """An external lab must not be refused a shot, so it gets the model's word as it stands."""
        return not self._model.is_current and (
            self._run.experiment.optimizer.wait_for_model
            or (not self._lab_wants_shots and self._model.be_patient())
        )

    def _begin_confirmation(self, reason: str) -> None:
        state, model = self._state, self._model
        if self._awaits_model():
            self._run.waiting_for = "the model"
            return
        for request in state.queue:
            model.withdraw(request)
        best, start = model.best_values(final=True), state.space.start
        repeats = self._affordable()[0]
        plan = r.ConfirmationBegun(reason, best, start, repeats, model.noise)
        if state.goal.limits and (found := model.best(final=True)):
            expected = {k: v for k, v in found.readings.items() if k in state.goal.limits}
            # A model that has been wrong once adds nothing to the confidence.
            confidence, noise = None if state.rejections else found.confidence, model.reading_noise
            plan = replace(plan, expected=expected, confidence=confidence, reading_noise=noise)
        self._run.record(plan)
        self._run.emit_event(
            "confirming", reason, best=best, start=start, repeats=repeats, noise=model.noise
        )

    def result(self, final: FinalState | None) -> RunResult:
        """The result as far as it is known."""
        state = self._state
        best, start = self._model.best(final=state.ending is not None), state.whole_space.start
        best = state.start_as_good or best
        comparison = state.confirmation.comparison() if state.confirmation else None
        if state.confirmation and comparison:
            is_gone = signal_is_gone(state.settings, comparison)
            if is_gone and state.confirmation.start_is_allowed:
                comparison = replace(comparison, message=f"The start is kept, since {GONE}.")
            best = state.confirmation.kept(comparison, in_vain=is_gone) or best
            start = comparison.start.values
            best, comparison = second_choice(self._run, comparison) or (best, comparison)
        unmet = best.unmet if best else ""
        has_measured = state.stats.rows > state.stats.statuses[ShotStatus.FAILED]
        if not best and state.goal.limits and has_measured:
            unmet = f"no shot has met the limits on {', '.join(state.goal.limits)}"
        ending = state.ending or r.Ending(EndCause.FINISHED, "")
        about = ending.cause, ending.reason, state.stats.rows
        return RunResult(*about, best, start, comparison, final, self._model.front, unmet)
