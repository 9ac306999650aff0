"""Runs the user's alert command, without waiting for it."""

import logging
import os
import subprocess
import sys
import threading

from shotloop.daemon.apparatus.shell import split_command
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.records import Event

logger = logging.getLogger(__name__)

TIMEOUT = 30.0


def alert(experiment: Experiment, event: Event) -> None:
    if command := experiment.daemon.alert:
        # Not a daemon thread: the alert of a failure must get out even as the daemon exits.
        threading.Thread(target=_run, args=(command, experiment, event)).start()


def _run(command: str | list[str], experiment: Experiment, event: Event) -> None:
    # The message may quote an instrument, so it never becomes part of a command line.
    message = event.message.replace("\0", "")
    told = {"SHOTLOOP_NAME": experiment.name, "SHOTLOOP_MESSAGE": message}
    told["SHOTLOOP_EVENT"] = event.data.get("cause", event.kind)
    try:
        subprocess.run(
            split_command(command),
            input=f"{experiment.name}: {message}\n".encode(),
            stdout=sys.__stderr__,
            env={**os.environ, **told},
            cwd=experiment.folder,
            timeout=TIMEOUT,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError) as error:
        logger.error("the alert command failed: %s", error)
