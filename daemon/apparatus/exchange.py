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

from shotloop.daemon import posix
from shotloop.daemon.apparatus.outcome import Acquire, ShotFault
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.errors import InputError, NotReady
from shotloop.daemon.files import draft_of
from shotloop.daemon.log.records import Values
from shotloop.daemon.mloop.matlab import format_mat, parse_mat
from shotloop.daemon.mloop.shots import MAX_REPLY_BYTES, flatten, format_input, result_of
from shotloop.daemon.mloop.syntax import parse

# Seconds for which an answer must stay unchanged: usually; if it ends in the middle of a line,
# where more digits may follow; and if its writer still has it open or it cannot be read.
QUIET, QUIET_IN_MID_LINE, QUIET_IN_DOUBT = 0.1, 0.5, 5.0
# An answer that we gave up on is expected until this many shot lengths after its setting.
LATE_FACTOR, ASSUMED_SHOT = 4, 15.0
# The share of a range by which a repeated setting is changed.
NUDGE = 1e-9

# Windows refuses to open a file that is being written.
_NOT_YET = (FileNotFoundError, PermissionError) if os.name == "nt" else (FileNotFoundError,)


@dataclass
class _Memory:
    """Kept in the data folder, since a deadline or Ctrl-C ends this process."""

    sent: list[float] = field(default_factory=list)
    expected_until: float = 0.0
    last_shot_took: float | None = None
    client_keeps_input: bool = False


def exchange_acquire(experiment: Experiment) -> Acquire:
    return Exchange(experiment).acquire


class Exchange:
    def __init__(self, experiment: Experiment) -> None:
        assert experiment.shot.files is not None
        self.experiment, self.poll = experiment, experiment.shot.files.poll
        self.input = experiment.path(experiment.shot.files.input)
        self.output = experiment.path(experiment.shot.files.output)
        self._memory_file = experiment.data_folder / "exchange.json"
        self.memory = _Memory()
        with contextlib.suppress(OSError, ValueError, TypeError):
            self.memory = _Memory(**json.loads(self._memory_file.read_bytes()))

    def acquire(self, number: int, values: Values) -> Any:
        try:
            self._clear_the_way(number)
            return self._exchange(self._distinct(values))
        except OSError as error:
            raise ShotFault(f"cannot use the exchange files: {error}") from None

    def _exchange(self, numbers: list[float]) -> Any:
        memory, began, deadline = self.memory, time.time(), self.experiment.shot_timeout
        length = deadline if math.isfinite(deadline) else memory.last_shot_took or ASSUMED_SHOT
        self._remember(sent=numbers, expected_until=began + LATE_FACTOR * length)
        self._publish(format_mat(numbers) if _is_mat(self.input) else format_input(numbers))
        try:
            result = self._await_answer()
        except InputError as error:
            self._remember(expected_until=0.0)
            raise ShotFault(str(error)) from None
        except BaseException:
            self._withdraw()
            raise
        self.output.unlink(missing_ok=True)
        took, kept = time.time() - began, self.input.exists()
        self._remember(expected_until=0.0, last_shot_took=took, client_keeps_input=kept)
        return result

    def _clear_the_way(self, number: int) -> None:
        """An answer to an earlier setting, there already or still to come, is not this shot's."""
        if self.output.exists():
            next(data for data, quiet in self._watch() if quiet >= self._quiet_needed(data))
            folder = self.experiment.data_folder / "unclaimed"
            folder.mkdir(exist_ok=True)
            kept = shutil.move(self.output, folder / f"before-shot-{number}-{self.output.name}")
            print(f"{self.output.name} answers no setting of ours; see {kept}", file=sys.stderr)
        elif (left := self.memory.expected_until - time.time()) > 0:
            raise NotReady(
                f"the experiment may still be at an earlier shot; giving it {left:.0f} s to "
                f"write {self.output.name}"
            )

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
        try:
            os.link(draft, self.input)
            draft.unlink()
        except OSError:
            # The client left the last one there, or the file system has no links.
            draft.replace(self.input)
        with contextlib.suppress(OSError), self.input.open("r+b"):
            os.utime(self.input)

    def _withdraw(self) -> None:
        """After an abort, the experiment should not find a setting to fire."""
        if not self.memory.client_keeps_input:
            with contextlib.suppress(OSError):
                self.input.unlink()
                self._remember(expected_until=0.0)

    def _await_answer(self) -> dict[str, Any]:
        for data, quiet in self._watch():
            if data.strip() and quiet >= self._quiet_needed(data):
                try:
                    return result_of(self._parse(data), self.experiment, self.output.name)
                except InputError:
                    if quiet >= QUIET_IN_DOUBT:
                        raise
        raise AssertionError("the watch never ends")

    def _watch(self) -> Iterator[tuple[bytes, float]]:
        """At each look, what the answer holds and for how many seconds it has held that."""
        seen, since = b"", time.monotonic()
        while True:
            data = b""
            with contextlib.suppress(*_NOT_YET), self.output.open("rb") as file:
                data = file.read(MAX_REPLY_BYTES + 1)
            if data != seen:
                seen, since = data, time.monotonic()
            yield data, time.monotonic() - since
            time.sleep(min(self.poll, QUIET / 4) if data else self.poll)

    def _quiet_needed(self, data: bytes) -> float:
        if posix.is_being_written(self.output):
            return QUIET_IN_DOUBT
        ends_well = _is_mat(self.output) or data.lower().endswith((b"\n", b"true", b"false"))
        return QUIET if ends_well else QUIET_IN_MID_LINE

    def _parse(self, data: bytes) -> dict[str, Any]:
        if len(data) > MAX_REPLY_BYTES:
            raise InputError(f"{self.output.name} has more than {MAX_REPLY_BYTES} bytes")
        if _is_mat(self.output):
            return parse_mat(data, self.output.name, MAX_REPLY_BYTES)
        return parse(data.decode("utf-8-sig", errors="replace"), self.output.name)

    def _remember(self, **changes: Any) -> None:
        vars(self.memory).update(changes)
        draft = draft_of(self._memory_file)
        draft.write_text(json.dumps(asdict(self.memory)))
        draft.replace(self._memory_file)


def _is_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat"
