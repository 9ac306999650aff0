"""The progress bar, and the daemon's messages for a terminal or for the systemd journal."""

import logging
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from shotloop.daemon.cli import words
from shotloop.daemon.cli.terminal import printable

_SYSLOG_PRIORITY = {logging.CRITICAL: 2, logging.ERROR: 3, logging.WARNING: 4}


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = printable(self.format(record))
        if "JOURNAL_STREAM" in os.environ:
            line = f"<{_SYSLOG_PRIORITY.get(record.levelno, 6)}>{line}"
        try:
            # Looked up each time, since the progress bar stands in for stderr while it shows.
            print(line, file=sys.stderr, flush=True)
        except OSError:
            # The terminal has gone, and the safe ramp must go on without it.
            return


@contextmanager
def showing_messages(level: int) -> Iterator[None]:
    """They are printed by a thread, so that a stalled terminal or pipe holds up nothing."""
    from logging.handlers import QueueHandler, QueueListener
    from queue import SimpleQueue

    handler = _Lines()
    stamp = "" if "JOURNAL_STREAM" in os.environ else "%(asctime)s "
    handler.setFormatter(logging.Formatter(f"{stamp}%(message)s", "%H:%M:%S"))
    logger = logging.getLogger("shotloop")
    waiting: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logger.handlers, logger.propagate = [QueueHandler(waiting)], False
    logger.setLevel(level)
    printer = QueueListener(waiting, handler)
    printer.start()
    try:
        yield
    finally:
        printer.stop()
        logger.handlers = [handler]


@contextmanager
def progress_bar() -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Gives a function that shows a status."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    def text(field: str) -> TextColumn:
        return TextColumn(f"{{task.fields[{field}]}}", markup=False)

    columns = (text("doing"), BarColumn(), text("shots"), text("best"), text("left"))
    with Progress(*columns, console=Console(stderr=True), refresh_per_second=5) as bar:
        task = bar.add_task("", total=None, doing="", shots="", best="", left="")

        def show(status: Mapping[str, Any]) -> None:
            running, budget, left = (
                status["state"] == "running",
                status["budget"],
                status["remaining"],
            )
            state = status["cause"] if status["result"] else status["state"]
            bar.update(
                task,
                total=budget,
                completed=status["spent"],
                doing=printable(
                    f"{status['stage'] or status['name']}: {status['phase'] if running else state}"
                ),
                shots=f"{status['spent']}{f'/{budget}' if budget else ''} shots",
                best=" ".join(words.best_so_far(status["best"])) if status["best"] else "",
                left=f"{words.duration(left)} left" if running and left is not None else "",
            )

        yield show
