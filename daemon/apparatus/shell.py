"""Takes a shot by running a program, which prints its result between two marker lines."""

import os
import subprocess
import sys
from collections import deque
from functools import partial
from typing import IO, Any

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.records import Values
from shotloop.daemon.formats.mloop.shots import MAX_REPLY_BYTES, as_returned, flatten
from shotloop.daemon.formats.mloop.syntax import parse
from shotloop.daemon.objective.outcome import Acquire, ShotFault

_MARKERS = {b"M-LOOP_start": True, b"MLOOP_start": True, b"M-LOOP_end": False, b"MLOOP_end": False}


def shell_acquire(experiment: Experiment) -> Acquire:
    command = experiment.shot.command
    assert command is not None
    words = platform.split_command(command)
    source = f"the output of {words[0]}"

    def acquire(number: int, values: Values) -> Any:
        block = _run([*words, *_arguments(values, experiment)], number, experiment)
        if block is None and not experiment.shot.read:
            raise ShotFault(
                f"{words[0]} printed no result; it should print the lines M-LOOP_start, "
                "cost = ... and M-LOOP_end"
            )
        try:
            return as_returned(parse(block or "", source), experiment, source)
        except InputError as error:
            raise ShotFault(str(error)) from None

    return acquire


def _arguments(values: Values, experiment: Experiment) -> list[str]:
    if experiment.shot.arguments == "direct":
        return [str(value) for value in flatten(values, experiment)]
    arguments = []
    for name in experiment.parameters:
        value = values[name]
        arguments += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return arguments


def _run(words: list[str], number: int, experiment: Experiment) -> str | None:
    """The program stays in our process group, so that a deadline ends its children too."""
    try:
        process = subprocess.Popen(
            words,
            stdout=subprocess.PIPE,
            cwd=experiment.folder,
            env={**os.environ, "SHOTLOOP_SHOT": str(number)},
        )
    except OSError as error:
        raise ShotFault(f"cannot run {words[0]}: {error.strerror}") from None
    with process:
        assert process.stdout is not None
        try:
            block = platform.interruptibly(partial(_read_block, process.stdout))
            status = platform.interruptibly(process.wait)
        except BaseException:
            # The output ends once all who share it have gone. If they linger, the daemon kills.
            platform.ask_group_to_end()
            deque(iter(process.stdout.read1, b""), maxlen=0)  # type: ignore[attr-defined]
            raise
    if status:
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        raise ShotFault(f"{words[0]} {how}")
    return block


def _read_block(output: IO[bytes]) -> str | None:
    """The lines between the markers, or None if there was no marker. Others are passed on."""
    block, inside, marked = bytearray(), False, False
    while line := output.readline(MAX_REPLY_BYTES + 1):
        if (marker := _MARKERS.get(line.partition(b"#")[0].strip())) is not None:
            inside, marked = marker, True
        elif not inside:
            sys.stderr.write(line.decode(errors="replace"))
        elif len(block) <= MAX_REPLY_BYTES:
            block += line
    if len(block) > MAX_REPLY_BYTES:
        raise ShotFault(f"the command's result has more than {MAX_REPLY_BYTES} bytes")
    return block.decode(errors="replace") if marked else None
