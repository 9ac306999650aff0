"""Takes a shot through M-LOOP's two files: we write the setting, the experiment the cost.

The files carry no shot number, so only their timing ties an answer to its setting.
"""

import contextlib
import json
import math
import os
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError, NotReady
from shotloop.daemon.core.files import draft_of
from shotloop.daemon.core.records import Values
from shotloop.daemon.formats.mloop.matlab import format_mat, parse_mat
from shotloop.daemon.formats.mloop.shots import MAX_REPLY_BYTES, as_returned, flatten, format_input
from shotloop.daemon.formats.mloop.syntax import parse
from shotloop.daemon.formats.text import decode
from shotloop.daemon.objective.outcome import ShotFault

# Seconds for which an answer must stay unchanged: usually; if it ends in the middle of a line,
# where more digits may follow; and if its writer still has it open or it cannot be read.
QUIET, QUIET_IN_MID_LINE, QUIET_IN_DOUBT = 0.1, 0.5, 5.0
# An answer that we gave up on is expected until this many shot lengths after its setting.
LATE_FACTOR, ASSUMED_SHOT = 3, 20.0
# The share of a range by which a repeated setting is changed.
NUDGE = 1e-9


@dataclass
class _Memory:
    """Kept in the data folder, since a deadline or Ctrl-C ends this process."""

    sent: list[float] = field(default_factory=list)
    on_offer: bool = False
    """Whether that setting has been neither answered nor withdrawn."""
    expected_until: float = 0.0
    last_shot_took: float | None = None
    client_keeps_input: bool = False


class Exchange:
    """Offers one setting at a time, and claims only an answer that must be that setting's."""

    def __init__(self, experiment: Experiment) -> None:
        assert experiment.shot.files is not None
        self.experiment, self.poll = experiment, experiment.shot.files.poll
        self.input = experiment.path(experiment.shot.files.input)
        self.output = experiment.path(experiment.shot.files.output)
        self._memory_file = experiment.data_folder / "exchange.json"
        self.memory, self._said_why = _Memory(), False
        with contextlib.suppress(OSError, ValueError, TypeError):
            self.memory = _Memory(**json.loads(self._memory_file.read_bytes()))

    def acquire(self, number: int, values: Values) -> Any:
        try:
            self._clear_the_way(number)
            return self._exchange(self._distinct(values))
        except OSError as error:
            raise ShotFault(f"cannot use the exchange files: {error}") from None

    @property
    def _shot_length(self) -> float:
        """Seconds within which the experiment should answer."""
        deadline, last = self.experiment.shot_timeout, self.memory.last_shot_took
        return deadline if math.isfinite(deadline) else 2 * last if last else ASSUMED_SHOT

    def _exchange(self, numbers: list[float]) -> Any:
        began, self._said_why = time.time(), False
        until = began + LATE_FACTOR * self._shot_length
        self._remember(sent=numbers, on_offer=True, expected_until=until)
        self._publish(format_mat(numbers) if _is_mat(self.input) else format_input(numbers))
        try:
            result = self._await_answer()
        except InputError as error:
            # The answer stays, and is set aside before the next shot.
            raise ShotFault(str(error)) from None
        except BaseException:
            self._withdraw()
            raise
        self.output.unlink(missing_ok=True)
        took, kept = time.time() - began, self.input.exists()
        self._remember(
            on_offer=False, expected_until=0.0, last_shot_took=took, client_keeps_input=kept
        )
        return result

    def _clear_the_way(self, number: int) -> None:
        """An answer to an earlier setting, there already or still to come, is not this shot's."""
        memory = self.memory
        if self.output.exists():
            self._set_aside(number)
            return
        if memory.on_offer:
            # We were killed, and the experiment may have taken that setting only a moment ago.
            memory.expected_until = max(memory.expected_until, time.time() + self._shot_length)
            self._withdraw()
        if time.time() >= memory.expected_until:
            return
        # The first time, say at once why nothing happens. Later, wait, but within the deadline.
        until = min(memory.expected_until, time.time() + self.experiment.shot_timeout / 2)
        while self._said_why and time.time() < until and not self.output.exists():
            time.sleep(self.poll)
        self._said_why = True
        clock = time.strftime("%H:%M:%S", time.localtime(memory.expected_until))
        raise NotReady(f"an earlier shot is unanswered; its answer is awaited until {clock}")

    def _set_aside(self, number: int) -> None:
        next(data for data, quiet in self._watch() if quiet >= self._quiet_needed(data))
        folder = self.experiment.data_folder / "unclaimed"
        folder.mkdir(exist_ok=True)
        kept = shutil.move(self.output, folder / f"before-shot-{number}-{self.output.name}")
        print(f"an earlier {self.output.name} was moved to {kept}", file=sys.stderr)

    def _distinct(self, values: Values) -> list[float]:
        """Some clients notice a new shot only by its values, so a repeat differs by a hair."""
        numbers = flatten(values, self.experiment)
        if any(isinstance(number, str) for number in numbers):
            raise ShotFault(f"{self.input.name} holds only numbers; number the choices")
        if numbers != self.memory.sent:
            return numbers
        space = self.experiment.space
        vector, region = space.vector(values), space.region
        for index, column in enumerate(space.columns):
            for sign in () if column.choice or region.step[index] else (1, -1):
                moved = vector.copy()
                hair = NUDGE * (abs(moved[index]) if column.log else region.width[index])
                moved[index] += sign * max(hair, math.ulp(moved[index]))
                if not space.violations(nudged := space.values(moved)):
                    return flatten(nudged, self.experiment)
        # Away from zero, a whole number is still itself after int() or round().
        return [numbers[0] + math.copysign(math.ulp(numbers[0] or 1), numbers[0]), *numbers[1:]]

    def _publish(self, data: bytes) -> None:
        """The file appears whole, and yet raises the events that writing it in place would."""
        draft = self.input.with_name(".shotloop-draft")
        draft.unlink(missing_ok=True)
        draft.write_bytes(data)
        # The service's umask would keep it from the lab's own account. The folder says who may.
        draft.chmod(0o644 | (draft.parent.stat().st_mode & 0o022))
        # An access time of zero shows later that nobody has read it.
        os.utime(draft, (0, time.time()))
        try:
            os.link(draft, self.input)
            draft.unlink()
        except OSError:
            # The client left the last one there, or the file system has no links.
            draft.replace(self.input)
        with contextlib.suppress(OSError), self.input.open("r+b"):
            self.input.chmod(self.input.stat().st_mode)

    def _withdraw(self) -> None:
        """Leave the experiment no setting to fire, unless it counts on finding the file."""
        memory = self.memory
        with contextlib.suppress(OSError):
            # Not every disk records reading, so this is trusted only before any sign of a client.
            if memory.last_shot_took is None and self.input.stat().st_atime == 0:
                memory.expected_until = 0.0
            if not memory.client_keeps_input:
                self.input.unlink()
        self._remember(on_offer=False)

    def _await_answer(self) -> dict[str, Any]:
        for data, quiet in self._watch():
            if data.strip() and quiet >= self._quiet_needed(data):
                try:
                    return as_returned(self._parse(data), self.experiment, self.output.name)
                except InputError:
                    if quiet >= QUIET_IN_DOUBT:
                        raise
        raise AssertionError("the watch never ends")

    def _watch(self) -> Iterator[tuple[bytes, float]]:
        """At each look, what the answer holds and for how many seconds it has held that."""
        seen, since = b"", time.monotonic()
        while True:
            data = b""
            with contextlib.suppress(*platform.NOT_YET_WRITTEN), self.output.open("rb") as file:
                data = file.read(MAX_REPLY_BYTES + 1)
            if data != seen:
                seen, since = data, time.monotonic()
            yield data, time.monotonic() - since
            time.sleep(min(self.poll, QUIET / 4) if data else self.poll)

    def _quiet_needed(self, data: bytes) -> float:
        if platform.is_being_written(self.output):
            return QUIET_IN_DOUBT
        ends_well = _is_mat(self.output) or data.lower().endswith((b"\n", b"true", b"false"))
        return QUIET if ends_well else QUIET_IN_MID_LINE

    def _parse(self, data: bytes) -> dict[str, Any]:
        if len(data) > MAX_REPLY_BYTES:
            raise InputError(f"{self.output.name} has more than {MAX_REPLY_BYTES} bytes")
        if _is_mat(self.output):
            return parse_mat(data, self.output.name, MAX_REPLY_BYTES)
        return parse(decode(data, self.output.name)[0], self.output.name)

    def _remember(self, **changes: Any) -> None:
        vars(self.memory).update(changes)
        draft = draft_of(self._memory_file)
        draft.write_text(json.dumps(asdict(self.memory)))
        draft.replace(self._memory_file)


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"
