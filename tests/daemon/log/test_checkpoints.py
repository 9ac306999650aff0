import random
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

from shotloop.daemon.core.records import Event
from shotloop.daemon.log.journal import Checkpointer, Journal

CHECKPOINTING = """
import contextlib, pathlib, sqlite3, sys
from shotloop.daemon.log.journal import Checkpointer
checkpointer = Checkpointer(pathlib.Path(sys.argv[1]))
checkpointer._mover.execute("PRAGMA synchronous = OFF")
print(flush=True)
while True:
    with contextlib.suppress(sqlite3.OperationalError):
        checkpointer.checkpoint()
"""


def test_no_commit_is_lost_to_a_checkpoint_that_is_held_up_at_any_moment(tmp_path):
    """The checkpointer is stopped round each commit, as it might be on a busy computer."""
    rng, journal, sizes = random.Random(0), Journal(tmp_path / "a.journal", create=True), []
    journal.db.execute("PRAGMA synchronous = OFF")
    journal.db.execute("PRAGMA busy_timeout = 20")

    def commit(size):
        with suppress(sqlite3.OperationalError):  # it was stopped while it held a lock
            journal.commit([Event(0.0, "notice", "x" * size)])
            sizes.append(size)

    command = [sys.executable, "-c", CHECKPOINTING, journal.path]
    with closing(journal), subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            for _ in range(3000):
                time.sleep(rng.uniform(0, 5e-4))
                child.send_signal(signal.SIGSTOP)
                commit(rng.choice([10, 30_000]))
                child.send_signal(signal.SIGCONT)
                if rng.random() < 0.5:
                    commit(1)
            assert child.poll() is None
            assert len(sizes) > 3000
        finally:
            child.kill()
        with closing(Journal(journal.path)) as again:
            assert [len(event.message) for event in again.records()] == sizes


def test_the_write_ahead_log_starts_over_after_a_checkpoint(tmp_path):
    path = tmp_path / "a.journal"
    with closing(Journal(path, create=True)) as journal, closing(Checkpointer(path)) as mover:
        for _ in range(30):
            journal.commit([Event(0.0, "notice", "x" * 100_000)])
            mover.checkpoint()
        assert path.with_suffix(".journal-wal").stat().st_size < 300_000
