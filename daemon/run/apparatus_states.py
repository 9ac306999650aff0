"""The states of the apparatus, and every way from one to another."""

from enum import Enum, auto


class Mode(Enum):
    DISCONNECTED = auto()  # the next shot must begin by connecting
    CONNECTING = auto()
    READY = auto()  # between shots
    FIRING = auto()
    WAITING = auto()  # for a `wait` interlock
    CHECKING = auto()  # back at the last good setting, to see whether the wait is over
    MOVING = auto()  # to the best setting
    HOLDING = auto()  # there
    GOING_SAFE = auto()
    SAFE = auto()  # every safe value, if there are any, is applied
    UNSAFE = auto()  # some could not be, and are tried again


class Trigger(Enum):
    # A job is sent.
    CONNECT = auto()
    FIRE = auto()
    CHECK = auto()
    MOVE = auto()
    MAKE_SAFE = auto()
    # It ends.
    DONE = auto()
    FAILED = auto()
    BLOCKED = auto()  # by a `wait` interlock
    # A run starts, a person resumes it, or the apparatus process is replaced.
    DISCONNECT = auto()


_M, _T = Mode, Trigger
# Every state with no job can go safe, and a job is interrupted to get there.
_AT_REST = {_T.MAKE_SAFE: _M.GOING_SAFE, _T.MOVE: _M.MOVING}

TRANSITIONS: dict[Mode, dict[Trigger, Mode]] = {
    _M.DISCONNECTED: _AT_REST | {_T.CONNECT: _M.CONNECTING},
    _M.CONNECTING: {_T.DONE: _M.READY, _T.FAILED: _M.DISCONNECTED},
    _M.READY: _AT_REST | {_T.FIRE: _M.FIRING, _T.DISCONNECT: _M.DISCONNECTED},
    _M.FIRING: {_T.DONE: _M.READY, _T.FAILED: _M.READY, _T.BLOCKED: _M.WAITING},
    _M.WAITING: _AT_REST
    | {_T.CHECK: _M.CHECKING, _T.FIRE: _M.FIRING, _T.DISCONNECT: _M.DISCONNECTED},
    _M.CHECKING: {_T.DONE: _M.READY, _T.FAILED: _M.READY, _T.BLOCKED: _M.WAITING},
    _M.MOVING: {_T.DONE: _M.HOLDING, _T.FAILED: _M.DISCONNECTED},
    _M.HOLDING: _AT_REST | {_T.CONNECT: _M.CONNECTING},
    _M.GOING_SAFE: {_T.DONE: _M.SAFE, _T.FAILED: _M.UNSAFE},
    _M.SAFE: _AT_REST | {_T.CONNECT: _M.CONNECTING},
    _M.UNSAFE: _AT_REST | {_T.CONNECT: _M.CONNECTING},
}
