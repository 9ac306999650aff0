"""What the daemon hands to the lab: alerts, and each run's result file and `on_end` command."""

import logging
import threading
from pathlib import Path

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.alerts import ON_END_TIMEOUT, alert, run_command
from shotloop.daemon.core.codec import as_json
from shotloop.daemon.log.summary import RunSummary
from shotloop.daemon.run.run import Run

logger = logging.getLogger(__name__)


class Hooks:
    """The user's commands run on threads, which the daemon never waits for until it exits."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._done: Run | None = None
        self._command: threading.Thread | None = None
        self.error = ""
        """The latest failure, of whichever run."""

    def alert(self, kind: str, message: str) -> None:
        experiment = self._experiment
        if command := experiment.daemon.alert:
            told = command, experiment.folder, experiment.name, kind, message
            threading.Thread(target=alert, args=told).start()

    def hand_over(self, run: Run, log: Path) -> None:
        """Call when the run's log is closed. It acts once for each run that has ended."""
        if run is self._done or run.state.result is None:
            return
        self._done = run
        summary = RunSummary.of(log, run.state.header, run.state.result)
        try:
            file = summary.save()
        except OSError as error:
            self._fail(f"cannot write the result file: {error}")
            return
        if self._experiment.daemon.on_end:
            self._command = threading.Thread(target=self._call, args=(summary, file, self._command))
            self._command.start()

    def wait(self) -> None:
        if self._command:
            self._command.join()

    def _call(self, summary: RunSummary, file: Path, earlier: threading.Thread | None) -> None:
        # In order, or an earlier stage's setting might be the last that the lab gets.
        if earlier:
            earlier.join()
        experiment = self._experiment
        assert experiment.daemon.on_end is not None
        told = {"SHOTLOOP_NAME": experiment.name, "SHOTLOOP_EVENT": str(summary.cause)}
        told |= {"SHOTLOOP_LOG": summary.log, "SHOTLOOP_RESULT": str(file)}
        told |= {"SHOTLOOP_STAGE": summary.stage}
        command, text = experiment.daemon.on_end, as_json(summary, for_people=True)
        if why := run_command(command, experiment.folder, text, told, ON_END_TIMEOUT):
            self._fail(f"the on_end command failed: {why}")

    def _fail(self, why: str) -> None:
        self.error = why
        logger.error("%s", why)
        self.alert("on_end", why)
