"""A client of the shotloop daemon. It needs only pyzmq: copy this one file wherever you like.

with Client() as lab:
    lab.start()
    for shot, values in lab.settings():
        lab.tell(shot, run_experiment(values))
"""

# Control systems run old Pythons, so this file keeps to what 3.8 can run.
from __future__ import annotations

import base64
import json
import math
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import zmq

DEFAULT_BUS = "tcp://127.0.0.1:5710"
# Two of the reasons that `ask` gives for having no shot.
_AWAITS_MODEL = "waiting for the model"
_AWAITS_RESULTS = "waiting for the results of pending shots"
_MAX_PENDING = 1000
# Arrays of so many numbers go as bytes, if all of them then fit in a message.
_PACKED_FROM, _MOST_PACKED_BYTES = 1000, 20_000_000


class BusError(Exception):
    """The daemon refused a command, or did not answer (`code` is then "no_answer")."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Client:
    """Each method sends one command and returns its result. Use one client per thread."""

    def __init__(
        self, address: str = DEFAULT_BUS, *, timeout: float = 5.0, key: Path | str | None = None
    ) -> None:
        """`key` is a file from `shotloop keys`, for a daemon on another computer."""
        self.address, self.timeout = address, timeout
        self._keys = json.loads(Path(key).read_text(encoding="utf-8-sig")) if key else None
        self._socket: zmq.Socket[bytes] | None = None
        self._ask_id: str | None = None
        self._untold: deque[int] = deque(maxlen=_MAX_PENDING)
        self._tells_late = False

    def call(self, command: str, **arguments: Any) -> Any:
        """Send any command. Arguments that are None are left out."""
        given = {name: value for name, value in arguments.items() if value is not None}
        request = json.dumps(_plain({"command": command, **given}), allow_nan=False)
        socket = self._socket or self._connect(zmq.REQ, self.address)
        self._socket = None
        try:
            socket.send_string(request)
            reply = json.loads(socket.recv())
            self._socket = socket
        except zmq.Again:
            raise BusError(
                "no_answer",
                f"no daemon answered at {self.address} within {self.timeout:g} s; "
                "is `shotloop serve` running there?",
            ) from None
        finally:
            # A socket that missed its reply would take it for the next one.
            if self._socket is None:
                socket.close()
        if not reply["ok"]:
            raise BusError(reply["error"]["code"], reply["error"]["message"])
        return reply["result"]

    def status(self) -> Any:
        return self.call("status")

    def start(self, **plan: Any) -> Any:
        return self.call("start", **plan)

    def pause(self) -> Any:
        return self.call("pause")

    def resume(self) -> Any:
        return self.call("resume")

    def stop(self, *, confirm: bool = False) -> Any:
        return self.call("stop", confirm=confirm)

    def abort(self) -> Any:
        return self.call("abort")

    def best(self) -> Any:
        return self.call("best")

    def front(self) -> Any:
        return self.call("front")

    def shots(self, first: int = 0, limit: int | None = None) -> Any:
        return self.call("shots", first=first, limit=limit)

    def ask(self, context: dict[str, Any] | None = None, *, ahead: bool = False) -> Any:
        """After a time-out, asking again gets the shot whose reply was lost, and no second one."""
        self._ask_id = self._ask_id or uuid.uuid4().hex
        answer = self.call("ask", id=self._ask_id, context=context, ahead=ahead or None)
        self._ask_id = None
        if answer["shot"] is not None:
            self._untold.append(answer["shot"])
        elif answer["state"] == "idle":
            self._untold.clear()
        return answer

    def tell(
        self,
        shot: int,
        cost: float | None = None,
        *,
        uncertainty: float | None = None,
        readings: dict[str, Any] | None = None,
        bad: bool = False,
        retake: bool = False,
    ) -> Any:
        """Report a shot. A cost of NaN, or none at all, is a bad shot."""
        if _plain(cost) is None and not retake and (cost is not None or not readings):
            cost, bad = None, True
        answer = self.call(
            "tell",
            shot=shot,
            cost=cost,
            uncertainty=uncertainty,
            readings=_packed(readings) if isinstance(readings, dict) else readings,
            bad=bool(bad),
            retake=bool(retake),
        )
        if shot in self._untold:
            self._tells_late |= shot != self._untold[-1]
            self._untold.remove(shot)
        return answer

    def settings(
        self,
        poll: float = 0.02,
        *,
        while_waiting: Callable[[], object] | None = None,
        context: Callable[[], dict[str, Any]] | None = None,
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        """Yield (shot, values) until the daemon is idle, waiting through pauses.

        If your results come some shots late, it ends once the run lacks only those: tell them
        after the loop. `while_waiting` is called at each poll that gave no shot, and
        `context` before each `ask`.
        """
        pending, since, ahead = 0, 0.0, False
        results_due = time.monotonic() + self.timeout
        while True:
            ahead = ahead or (self._tells_late and bool(self._untold))
            answer = self.ask(context() if context else None, ahead=ahead)
            if answer["shot"] is not None:
                pending, ahead, given = 0, False, time.monotonic()
                yield answer["shot"], answer["values"]
                now = time.monotonic()
                results_due = now + max(self.timeout, 2 * (now - given))
                continue
            if answer["state"] == "idle":
                return
            if answer["reason"] == _AWAITS_MODEL and self._untold and not ahead:
                # The model awaits a result, which may come only with further shots.
                ahead = time.monotonic() > results_due
            if answer["reason"] != _AWAITS_RESULTS or not self._untold:
                pending = 0
            elif self._tells_late:
                # The results come through this client, so none can while it waits here.
                return
            elif len(self._untold) > 1:
                # Another program may be telling. Wait for as long as it keeps the lab's pace.
                status = self.status()
                if status["pending"] != pending:
                    pending, since = status["pending"], time.monotonic()
                patience = max(self.timeout, 10 * (status["seconds_per_shot"] or 0))
                if pending > 1 and time.monotonic() - since > patience:
                    return
            if while_waiting:
                while_waiting()
            time.sleep(poll)

    def subscribe(self) -> Subscription:
        """Listen to the daemon's events from now on."""
        host, _, port = self.address.rpartition(":")
        return Subscription(self._connect(zmq.SUB, f"{host}:{int(port) + 1}"))

    def close(self) -> None:
        if self._socket is not None:
            self._socket.close()
            self._socket = None

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _connect(self, kind: int, address: str) -> zmq.Socket[bytes]:
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger = 0
        socket.sndtimeo = socket.rcvtimeo = int(1000 * self.timeout)
        socket.ipv6 = "[" in address
        if kind == zmq.REQ:
            # Otherwise a command sent to a stopped daemon is carried out when it next starts.
            socket.immediate = 1
        if self._keys:
            socket.curve_publickey = self._keys["public"].encode()
            socket.curve_secretkey = self._keys["secret"].encode()
            socket.curve_serverkey = self._keys["server"].encode()
        try:
            socket.connect(address)
        except zmq.ZMQError:
            socket.close()
            raise BusError("bad_address", f"{address!r} is not like {DEFAULT_BUS}") from None
        return socket


class Subscription:
    """The event stream. Iterate over it, or call `next` with a time limit."""

    def __init__(self, socket: zmq.Socket[bytes]) -> None:
        self.socket = socket
        socket.subscribe(b"")

    def next(self, timeout: float | None = None) -> Any:
        """The next event, or None if none came in time."""
        if self.socket.poll(None if timeout is None else int(1000 * timeout)):
            return json.loads(self.socket.recv())
        return None

    def __iter__(self) -> Iterator[Any]:
        while True:
            yield self.next()

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _packed(readings: dict[str, Any]) -> dict[str, Any]:
    """With long numpy arrays in base64. A subclass may mean more than its bytes, as with a mask."""
    arrays = {
        name: value.astype(value.dtype.newbyteorder("<"), copy=False)
        for name, value in readings.items()
        if type(value).__name__ == "ndarray"
        and value.size >= _PACKED_FROM
        and value.dtype.char in "fdbhilqBHILQ"
    }
    if sum(array.nbytes for array in arrays.values()) > _MOST_PACKED_BYTES:
        return readings
    packed = dict(readings)
    for name, array in arrays.items():
        text = base64.b64encode(array.tobytes()).decode()
        packed[name] = {"dtype": array.dtype.name, "shape": array.shape, "base64": text}
    return packed


def _plain(value: Any) -> Any:
    """Strict JSON's view of a value: numpy becomes lists and floats, NaN becomes null."""
    if hasattr(value, "tolist"):
        # A long trace with nothing to replace should not be walked point by point.
        if getattr(getattr(value, "dtype", None), "kind", "") == "f" and math.isfinite(
            value.sum(axis=None)
        ):
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value
