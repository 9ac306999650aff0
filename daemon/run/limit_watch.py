"""Acts on a shot that crossed a limit, and on a best setting that does not hold up to one."""

from dataclasses import replace
from typing import TYPE_CHECKING

from shotloop.daemon.core.enums import Source, Verdict
from shotloop.daemon.core.goal import clearly_crossed, crossed
from shotloop.daemon.core.records import Cancelled, Measures, Queued, Shot, ShotRequest
from shotloop.daemon.core.results import Best, Comparison

if TYPE_CHECKING:
    from shotloop.daemon.run.run import Run

SURE = 0.95
CROSSINGS_BEFORE_ALERT = 20
MOST_REJECTIONS = 2
# A step back, and two repeats each of the best setting and the start.
SHOTS_TO_CONFIRM_AGAIN = 5


def breach_of(run: "Run", measures: Measures) -> str:
    goal = run.state.goal
    if not goal.hard_limits:
        return ""
    return goal.breaches(
        clearly_crossed(goal.hard_limits, measures, run.model.reading_noise), measures
    )


def second_choice(run: "Run", comparison: Comparison) -> tuple[Best, Comparison] | None:
    """The model's word after a narrow miss, for which the start would be a poor exchange."""
    confirmation, best = run.state.confirmation, run.model.best()
    if not (confirmation and confirmation.is_narrow_miss and run.model.is_current and best):
        return None
    if best.unmet or (best.confidence or 0) < SURE or best.values == comparison.best.values:
        return None
    message = (
        f"At the setting that was repeated {confirmation.breach}. The best setting is the model's "
        "next choice, which was not confirmed by repeats."
    )
    return best, replace(comparison, verdict=Verdict.UNKNOWN, message=message)


def respond_to_limits(run: "Run", shot: Shot) -> None:
    """Call once the shot is recorded."""
    state = run.state
    if state.ending or not state.goal.limits:
        return
    if shot.crossed:
        _step_back(run, shot)
    may_try_again = state.rejections < MOST_REJECTIONS and not run.out_of_time
    doubted = state.confirmation if may_try_again else None
    if doubted and doubted.is_in_doubt and run.budget_left >= SHOTS_TO_CONFIRM_AGAIN:
        run.drop_confirmation(f"at the best setting {doubted.breach}")


def _step_back(run: "Run", shot: Shot) -> None:
    """Further crossings in a row leave the model's proposals be, or it could not find a way in."""
    state, goal = run.state, run.state.goal
    is_first = state.crossings.in_a_row == 1
    for request in list(state.queue):
        is_doubtful = is_first or shot.source == Source.APPROACH or request.values == shot.values
        if is_doubtful and request.source != Source.MANUAL:
            run.record(Cancelled(request))
            run.model.withdraw(request)
    breach = shot.crossed
    names = [limit.name for limit in crossed(goal.hard_limits, shot.measures)]
    if is_first:
        run.model.outdate_proposals()
        if values := state.crossings.retreat():
            run.record(Queued(ShotRequest(values, Source.RETREAT), first=True))
        then = "steps back" if values else "looks for a setting within the limits"
        message = f"at shot {shot.number} {breach}; the run {then}"
        run.emit_event("crossed", message, shot=shot.number, limits=names)
    elif state.crossings.in_a_row == CROSSINGS_BEFORE_ALERT:
        message = (
            f"{CROSSINGS_BEFORE_ALERT} shots in a row have crossed a limit, and at the last "
            f"{breach}; the search goes on"
        )
        run.emit_event("unmet", message, alert=True, shot=shot.number, limits=names)
