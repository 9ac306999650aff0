"""What the state machine needs of the data folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.records import Header, Record
from shotloop.daemon.run.persistent import PreviousBest


class Storage(Protocol):
    """All of the state machine's I/O goes through this."""

    @property
    def log(self) -> Path | None:
        """The present run's log, or the last one's."""

    @property
    def sealed(self) -> bool:
        """Whether that log is closed, and holds every record."""

    def begin(self, header: Header) -> Path:
        """Make a journal for a new run, and return its log's path. Raises OSError."""

    def roll_over(self, records: Sequence[Record]) -> Path:
        """Go on in a new journal that begins with these, header first. Raises OSError."""

    def warm_start_log(self, path: Path, header: Header) -> str:
        """The log's full path. Raises ValueError if that run could learn nothing from it."""

    def last_best(self, experiment: Experiment) -> PreviousBest | None:
        """Of the experiment's latest run that has one, for the knobs that it still has."""

    def inside(self, name: str) -> Path:
        """A file of the data folder. Raises ValueError for any other place."""
