"""What the trainer has said of a run. It is not journalled, as a new trainer says it again."""

from collections import deque
from dataclasses import replace

from shotloop.daemon.core import ipc
from shotloop.daemon.core.enums import Basis
from shotloop.daemon.core.goal import RunGoal, outside
from shotloop.daemon.core.observation import known
from shotloop.daemon.core.records import Shot, ShotRequest, Values
from shotloop.daemon.core.results import Best
from shotloop.daemon.run.outbox import Outbox
from shotloop.daemon.run.state import RunState

# How long a proposal that needs no model, or the last word on the best setting, is waited for.
PATIENCE = 3.0


class ModelView:
    """The waiting proposals, and the best setting so far."""

    def __init__(self, state: RunState, outbox: Outbox) -> None:
        self._state, self._outbox = state, outbox
        self.proposals: deque[ShotRequest] = deque()
        self.exhausted = self.settled = False
        self.trainer_is_well = True
        self.was_late = False
        """The last shot of the search was a fallback."""
        self.seen = 0
        self.noise: float | None = None
        self.scales: list[float] | None = None
        self.reading_noise: dict[str, float] = {}
        self.front: list[Best] = []
        self._estimate: Best | None = None
        self._measured: tuple[Shot, RunGoal, Best] | None = None
        """The lowest shot as a best setting, which is asked for several times a shot."""
        self._rows_needed = self.rows_before = self._context_reads = 0
        self._rows: int | None = None
        self._more_soon = True
        self._waiting_since: float | None = None

    @property
    def has_spoken(self) -> bool:
        return self._rows is not None

    @property
    def is_current(self) -> bool:
        return self._rows == self._state.stats.rows

    @property
    def knows_context(self) -> bool:
        """Any reading since the last shot will do, as a lab that waits brings new ones."""
        state = self._state
        return self._context_reads >= min(state.context_reads, state.context_reads_at_issue + 1)

    def handle(self, message: ipc.Proposed | ipc.Estimate | ipc.Idle) -> str:
        """Returns what is wrong with the message, if anything."""
        match message:
            case ipc.Estimate():
                self._estimate, self._rows, self.seen = message.best, message.rows, message.seen
                self.noise, self.scales = message.noise and known(message.noise), message.scales
                self.front, self.reading_noise = message.front, message.reading_noise
                self.settled, self._context_reads = message.settled, message.context_reads
            case ipc.Idle():
                self.exhausted = message.exhausted
            case ipc.Proposed(request=request) if message.rows < self._rows_needed:
                self.withdraw(request)
            case ipc.Proposed(request=request):
                self._more_soon, space = message.more_soon, self._state.space
                if message.supersedes:
                    self._withdraw_all()
                if broken := space.violations(request.values):
                    self.withdraw(request)
                    return "; ".join(broken)
                self.proposals.append(replace(request, values=space.snap(request.values)))
        return ""

    def reset(self, *, distrust: bool = False) -> None:
        """A new optimiser is being built. With `distrust`, the old one knew discarded shots."""
        self.proposals.clear()
        self.exhausted, self.settled, self._rows = False, False, None
        if distrust or (self._estimate and not self._state.allows(self._estimate.values)):
            self._estimate = self.noise = None
            self.reading_noise = {}
        self.front = [p for p in self.front if not distrust and self._state.allows(p.values)]

    def roll_over(self) -> None:
        """Rows will count from the next log's first, so the trainer's of this one are negative."""
        self.rows_before = self._state.stats.rows
        self._rows_needed, self._context_reads = self._rows_needed - self.rows_before, 0
        self._rows = None if self._rows is None else self._rows - self.rows_before

    def outdate_proposals(self) -> None:
        """Take none that was made before the latest shot was known."""
        self._rows_needed = self._state.stats.rows
        self._withdraw_all()

    def _withdraw_all(self) -> None:
        while self.proposals:
            self.withdraw(self.proposals.popleft())

    def withdraw(self, request: ShotRequest) -> None:
        if request.proposal:
            self._outbox.to_trainer.append(ipc.Withdraw(request.proposal))

    def pop(self) -> ShotRequest:
        self._waiting_since, self.was_late = None, False
        return self.proposals.popleft()

    def is_worth_waiting_for(self) -> bool:
        """Whether a proposal that needs no fit is about to come."""
        self._more_soon = self._more_soon and self.be_patient()
        return self._more_soon

    def be_patient(self) -> bool:
        """True for a short while, for an answer that the trainer should have at once."""
        clock = self._outbox.clock
        if self._waiting_since is None:
            self._waiting_since = clock.now
        if self.trainer_is_well and not clock.reached(self._waiting_since + PATIENCE):
            return True
        self._waiting_since = None
        return False

    def fall_back(self) -> Values:
        """No proposal is ready. Returns the setting near which to fire, within limits or not."""
        self._more_soon, self.was_late = False, True
        lowest = self._state.stats.lowest
        # Without a model's guidance, following each new low still goes downhill.
        if lowest and lowest.row >= (self._rows or 0) and not (self._estimate and self._is_subtle):
            return lowest.shot.values
        return best.values if (best := self.best()) else self._state.space.start

    def best(self, *, final: bool = False) -> Best | None:
        """The model's estimate, unless it has missed a shot that did better.

        It usually catches up within a few shots, which only a final answer cannot wait for.
        """
        state, stats, estimate, rows = self._state, self._state.stats, self._estimate, self._rows
        if state.settings.holds and state.last_good and not (estimate or state.goal.limits):
            # Its lowest shot may be hours old.
            return state.goal.best(state.last_good, None, None, Basis.MEASURED, {})
        breach = estimate and not self.is_current and state.crossings.at(estimate.values)
        if (lowest := stats.lowest) is None:
            return replace(estimate, unmet=outside(breach)) if estimate and breach else estimate
        behind = final or (rows is not None and stats.rows - rows > max(5, rows / 4))
        if estimate and not breach:
            is_lower = estimate.cost is None or lowest.cost < estimate.cost
            did_better = estimate.unmet or (is_lower and not self._is_subtle)
            if not (behind and lowest.row >= (rows or 0) and did_better):
                return estimate
        shot, goal = lowest.shot, state.goal
        if not (self._measured and self._measured[0] is shot and self._measured[1] is goal):
            figures = shot.cost, known(shot.uncertainty), Basis.MEASURED
            best = goal.best(shot.values, *figures, shot.readings | shot.measures)
            self._measured = shot, goal, best
        return self._measured[2]

    @property
    def _is_subtle(self) -> bool:
        """Whether one shot's low cost says little: it is at a limit, or of another moment."""
        goal = self._state.goal
        return bool(goal.measured or goal.context or self._state.settings.holds)

    def known_good(self) -> Values | None:
        """The best setting; but with limits on every shot, one that is known to keep to them."""
        state = self._state
        if not state.goal.hard_limits:
            return self.best_values()
        best = self.best()
        is_sure = best and best.confidence and not best.unmet and not state.crossings.in_a_row
        if best and is_sure and state.allows(best.values) and not state.crossings.at(best.values):
            return best.values
        return state.crossings.retreat()

    def best_values(self, *, final: bool = False) -> Values:
        best = self.best(final=final)
        return self._state.within_limits(best.values if best else None)
