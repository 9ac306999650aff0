"""Gets back in step with an instrument, whatever its last user left behind."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from shotloop.drivers.errors import Silence, TransportError

if TYPE_CHECKING:
    from shotloop.drivers.driver import Link

_PROMPT = 0.15  # seconds without an answer before an unfinished upload is suspected
QUIET = 0.05  # seconds of silence after which no stray reply is expected
_ROUNDS = 4


def resynchronise(transport: Link, identify: bytes, largest_upload: int) -> bytes:
    """Ask for the identity until the same answer comes twice with nothing after it.

    Instruments answer in order, so by then every late reply has come and gone.
    """
    previous = _first_answer(transport, identify, largest_upload)
    for _ in range(_ROUNDS):
        asked = time.monotonic()
        transport.write(identify)
        answer = transport.read_line()
        lag = min(2 * (time.monotonic() - asked), transport.timeout)
        if not transport.is_stream:
            if answer == previous:
                return answer
        elif answer != previous:
            transport.drain(QUIET + lag)
        elif not transport.drain(0.002 + lag):
            return answer
        previous = answer
    raise TransportError(f"the answer to {identify.decode()} keeps changing: {previous[:60]!r}")


def _first_answer(transport: Link, identify: bytes, largest_upload: int) -> bytes:
    # No terminator goes first: it would complete half a command, such as "VOLT 15" of "VOLT 15e-3".
    # Joined to the query, the half is a syntax error, which is harmless.
    if transport.take_unread():
        transport.drain(QUIET)
    transport.write(identify)
    if not transport.is_stream:
        return transport.read_line()
    try:
        with transport.patience(min(_PROMPT, transport.timeout)):
            return transport.read_line()
    except Silence:
        pass
    # The query may have been swallowed. Spaces fill up an unfinished block and are otherwise idle.
    if largest_upload:
        transport.write(b" " * largest_upload)
    transport.write(identify)
    answer = transport.read_line()
    transport.drain(QUIET)  # if the instrument was only busy, it answers both queries
    return answer
