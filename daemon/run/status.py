"""The state machine's part of the answer to `status`."""

from shotloop.daemon.core.enums import PauseCause, Phase, ShotStatus, State
from shotloop.daemon.core.formatting import KNOBS_ON_THEIR_WAY
from shotloop.daemon.core.status import ApparatusStatus, InstrumentStatus, Safety, Status
from shotloop.daemon.run.apparatus_states import Mode
from shotloop.daemon.run.manager import RunManager
from shotloop.daemon.run.run import Run

_ENDS_PAUSE = {PauseCause.COLLAPSE: "the signal to return", PauseCause.SILENCE: "the lab"}


def status_of(manager: RunManager) -> Status:
    experiment, controller, log = manager.experiment, manager.controller, manager.storage.log
    status = Status(
        state=manager.state,
        name=experiment.name,
        kind=experiment.shot.kind,
        apparatus=_apparatus(manager),
        waiting_for=_waiting_for(manager) or None,
        parked=controller.hardware.final if controller else None,
        queue=manager.persistent.queue,
        result=manager.result,
    )
    if manager.run:
        _add_run(status, manager, manager.run)
    elif result := status.result:
        status.cause, status.reason = result.cause, result.reason
        status.shots, status.best = result.shots, result.best
    status.log = str(log) if log and (manager.run or status.result) else None
    if status.apparatus.state is Safety.UNSAFE:
        status.advice = "Check the instruments by hand; their safe values are still being tried."
    return status


def _add_run(status: Status, manager: RunManager, run: Run) -> None:
    state, stats = run.state, run.state.stats
    if cause := state.ending or state.pause:
        status.cause, status.reason = cause.cause, cause.reason
    if state.pause and not state.ending:
        status.advice = state.pause.cause.policy.advice
    if not state.result:
        status.elapsed, status.remaining = run.elapsed, stats.seconds_left(state.rules, run.elapsed)
        status.stop_requested = state.stop_requested
    status.stage = state.header.stage or None
    status.phase = None if status.state is State.IDLE else _phase(run)
    status.since, status.last_shot = state.since, state.last_shot
    status.best, status.steering, status.budget = run.best, state.settings, state.rules.shots
    status.shots, status.spent, status.pending = stats.rows, stats.spent, len(state.pending)
    status.bad, status.failed = stats.statuses[ShotStatus.BAD], stats.statuses[ShotStatus.FAILED]
    status.fallbacks, status.seconds_per_shot = stats.fallbacks, stats.seconds_per_shot
    away = manager.controller.hardware.unresponsive if manager.controller else set()
    for name in run.experiment.instruments:
        identity, fault = state.header.instruments.get(name), stats.last_fault.get(name)
        responding = name not in away
        status.instruments[name] = InstrumentStatus(identity, stats.faults[name], fault, responding)


def _apparatus(manager: RunManager) -> ApparatusStatus:
    if controller := manager.controller:
        return controller.hardware.status(going_safe=controller.is_going_safe)
    position = manager.run.state.position if manager.run else manager.persistent.position
    message = "there is nothing to make safe, as the lab's own sequencer sets the knobs"
    return ApparatusStatus(Safety.LEFT, message, position.sent)


def _phase(run: Run) -> Phase:
    state = run.state
    if state.ending:
        return Phase.CLOSING if state.result else Phase.PARKING
    if not state.connected:
        return Phase.STARTING
    return Phase.CONFIRMING if state.confirmation else Phase.OPTIMISING


def _waiting_for(manager: RunManager) -> str:
    run, controller = manager.run, manager.controller
    if controller and controller.is_moving:
        return KNOBS_ON_THEIR_WAY
    if run is None or manager.state is State.IDLE:
        return ""
    state = run.state
    if state.result:
        return "the log to be written"
    if controller and state.ending and controller.mode is Mode.UNSAFE:
        return "the instruments to take their safe values"
    if (state.ending or manager.state is State.PAUSING) and state.pending:
        return "the present shot to end" if controller else "the lab to tell"
    if state.pause and not state.ending:
        return _ENDS_PAUSE.get(state.pause.cause, "resume")
    if controller is None:
        return "the lab to tell" if state.pending else run.waiting_for or "the lab to ask"
    if controller.mode is Mode.CONNECTING:
        return "the apparatus to connect"
    blocked = controller.shots and controller.shots.blocked
    return f"the apparatus: {blocked}" if blocked else run.waiting_for
