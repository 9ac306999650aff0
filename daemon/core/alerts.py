"""Runs the user's commands for an alert and for the end of a run."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from shotloop.daemon.core.platform import split_command

logger = logging.getLogger(__name__)

ALERT_TIMEOUT, ON_END_TIMEOUT = 30.0, 300.0

Command = str | list[str]


def alert(command: Command, folder: Path, name: str, event: str, message: str) -> None:
    # The message may quote an instrument, so it never becomes part of a command line.
    message = message.replace("\0", "")
    told = {"SHOTLOOP_NAME": name, "SHOTLOOP_EVENT": event, "SHOTLOOP_MESSAGE": message}
    text = f"{name}: {message}\n".encode(errors="replace")
    if why := run_command(command, folder, text, told, ALERT_TIMEOUT):
        logger.error("the alert command failed: %s", why)


def run_command(
    command: Command, folder: Path, text: bytes, told: Mapping[str, str], seconds: float
) -> str:
    """With `text` on its standard input and `told` in its environment. Returns why it failed."""
    try:
        subprocess.run(
            split_command(command),
            input=text,
            stdout=sys.__stderr__,
            env={**os.environ, **told},
            cwd=folder,
            timeout=seconds,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        return str(error)
    return ""
