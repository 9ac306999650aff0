"""Acts on a shot that crossed a limit, and on a best setting that does not hold up to one."""

from typing import TYPE_CHECKING

from shotloop.daemon.core.enums import Source
from shotloop.daemon.core.goal import crossed
from shotloop.daemon.core.records import Cancelled, Measures, Queued, Shot, ShotRequest

if TYPE_CHECKING:
    from shotloop.daemon.run.run import Run

CLEAR_OF_NOISE = 2.5  # standard deviations
CROSSINGS_BEFORE_ALERT = 20
MOST_REJECTIONS = 2
# A step back, and two repeats each of the best setting and the start.
SHOTS_TO_CONFIRM_AGAIN = 5


def breach_of(run: "Run", measures: Measures) -> str:
    """At a limit that binds, many shots read a little past it by noise alone."""
    goal, noise = run.state.goal, run.model.reading_noise
    limits = [
        limit
        for limit in goal.hard_limits
        if limit.excess(measures.get(limit.name)) > CLEAR_OF_NOISE * noise.get(limit.name, 0)
    ]
    return goal.breaches(limits, measures)


def respond_to_limits(run: "Run", shot: Shot) -> None:
    """Call once the shot is recorded."""
    state = run.state
    if state.ending or not state.goal.limits:
        return
    if shot.crossed:
        _step_back(run, shot)
    may_try_again = state.rejections < MOST_REJECTIONS and not run.out_of_time
    breach = state.confirmation and state.confirmation.breach
    if breach and may_try_again and run.budget_left >= SHOTS_TO_CONFIRM_AGAIN:
        run.drop_confirmation(f"at the best setting {breach}")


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
