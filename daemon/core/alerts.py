"""Runs the user's alert command."""

import logging
import os
import subprocess
import sys
from pathlib import Path

from shotloop.daemon.core.platform import split_command

logger = logging.getLogger(__name__)

TIMEOUT = 30.0


def alert(command: str | list[str], folder: Path, name: str, event: str, message: str) -> None:
    # The message may quote an instrument, so it never becomes part of a command line.
    message = message.replace("\0", "")
    told = {"SHOTLOOP_NAME": name, "SHOTLOOP_EVENT": event, "SHOTLOOP_MESSAGE": message}
    try:
        subprocess.run(
            split_command(command),
            input=f"{name}: {message}\n".encode(errors="replace"),
            stdout=sys.__stderr__,
            env={**os.environ, **told},
            cwd=folder,
            timeout=TIMEOUT,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        logger.error("the alert command failed: %s", error)
