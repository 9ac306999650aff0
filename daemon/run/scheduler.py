"""Decides which setting comes next, within the limits."""

import math
from collections.abc import Callable

import numpy as np

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.enums import PAUSE_SOURCES, Source
from shotloop.daemon.core.records import Cancelled, Queued, Record, ShotRequest, Values
from shotloop.daemon.run.model_view import ModelView
from shotloop.daemon.run.state import RunState

# As a share of the part of each range that is in use.
FALLBACK_STEP = 0.02


class ShotScheduler:
    """Chooses a request in each phase of a run. A queued one leaves the queue when it is issued."""

    def __init__(
        self,
        experiment: Experiment,
        state: RunState,
        model: ModelView,
        record: Callable[[Record], None],
    ) -> None:
        self._experiment, self._state, self._model, self._record = experiment, state, model, record
        self._rng = np.random.default_rng(state.header.seed)
        self._has_step_limits = bool(np.isfinite(state.whole_space.max_step).any())

    def in_search(self, reference: Values | None) -> ShotRequest | None:
        """A queued shot, a reference shot, a proposal or a fallback; None to await the model."""
        state, model, shot = self._state, self._model, self._experiment.shot
        if state.queue:
            return state.queue[0]
        if reference and Source.REFERENCE not in self._promised():
            return ShotRequest(reference, Source.REFERENCE)
        if state.stats.start_check.is_due(state.settings, len(state.pending)):
            request = ShotRequest(state.space.start, Source.START)
        elif model.proposals:
            request = model.pop()
        elif self._experiment.optimizer.wait_for_model or (
            not shot.external and model.is_worth_waiting_for()
        ):
            return None
        elif fallback := self._fallback():
            request = fallback
        else:
            return None
        for _ in range(shot.repeats - 1 if request.source != Source.APPROACH else 0):
            self._record(Queued(ShotRequest(request.values, Source.REPEAT)))
        return request

    def in_confirmation(self, reference: Values | None, shots_left: float) -> ShotRequest | None:
        state, promised = self._state, self._promised()
        assert state.confirmation is not None
        if state.queue:
            return state.queue[0]
        source, settings = state.confirmation.next_source(promised), state.confirmation.settings
        # Other shots may have eaten into the budget, and the last one must still be at the best.
        here, best_values = state.position.sent or state.space.start, settings[Source.CONFIRM_BEST]

        def leaves_room(visit: Values) -> bool:
            return self.steps(here, visit) + self.steps(visit, best_values) <= shots_left

        is_due = Source.REFERENCE not in promised
        if reference and is_due and (source is None or leaves_room(reference)):
            return ShotRequest(reference, Source.REFERENCE)
        if source is None:
            return None
        if not leaves_room(settings[source]):
            source = Source.CONFIRM_BEST
        values = settings[source]
        if source == Source.CONFIRM_BEST and state.goal.context:
            # What is confirmed is the best setting for each shot's context.
            model = self._model
            if self._experiment.optimizer.wait_for_model and not (promised or model.knows_context):
                return None
            best = model.best()
            values = state.within_limits(best.values) if best and not best.unmet else values
        return ShotRequest(values, source)

    def queued_in_pause(self) -> ShotRequest | None:
        allowed = (Source.MANUAL, Source.RETREAT, *PAUSE_SOURCES)
        return next((request for request in self._state.queue if request.source in allowed), None)

    def within_reach(self, request: ShotRequest) -> ShotRequest:
        """The request, or a shot on the way to it if it is more than the largest step away."""
        position = self._state.position
        if position.sent is None or not self._has_step_limits:
            return request
        if position.unsure and request.values not in (position.sent, position.fired):
            values = position.fired or position.sent
        else:
            values = self._state.space.toward(position.sent, request.values)
            if values == request.values:
                return request
            if values == position.sent:
                # No step leads nearer.
                self._record(Cancelled(request))
                self._model.withdraw(request)
                return ShotRequest(values, Source.APPROACH)
        if request not in self._state.queue:
            self._record(Queued(request, first=True))
        return ShotRequest(values, Source.APPROACH)

    def steps(self, origin: Values, target: Values) -> int:
        """The shots that it takes from one setting to a shot at another."""
        if not self._has_step_limits:
            return 1
        space = self._state.space
        steps = np.abs(space.vector(target) - space.vector(origin)) / space.max_step
        return max(1, math.ceil(steps.max()))

    def _fallback(self) -> ShotRequest | None:
        """The start, or later a small step from the best setting.

        There is no step while holding, nor with a limit on every shot. None if all may cross one.
        """
        state, centre = self._state, self._model.fall_back()
        if state.position.sent is None or state.last_number is None:
            return ShotRequest(state.space.start, Source.START)
        if state.goal.hard_limits:
            untried = None if state.stats.rows or state.header.continues else state.space.start
            if (values := self._model.known_good() or untried) is None:
                return None
        elif state.settings.holds:
            knows = self._model.has_spoken
            values = (
                self._model.best_values() if knows else state.within_limits(state.position.sent)
            )
        else:
            values = state.space.near(
                centre, self._rng, FALLBACK_STEP * np.asarray(self._model.scales or 1)
            )
        if self._has_step_limits:
            values = state.space.toward(state.position.sent, values)
            # Just after steering, the new limits may be more than a step away.
            if not state.allows(values):
                return ShotRequest(values, Source.APPROACH)
        return ShotRequest(values, Source.FALLBACK)

    def _promised(self) -> list[str]:
        return [shot.request.source for shot in self._state.pending.values()]
