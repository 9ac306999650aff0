"""A real daemon in a folder of its own, for tests that use shotloop as a lab would."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

from shotloop.daemon import BusError, Client, open_log

SHOTLOOP = str(Path(sys.executable).with_name("shotloop"))
# The data of an `ended` event, for logs that tests write themselves.
RESULT = {"cause": "finished", "reason": "done", "shots": 0, "start": {}}
RESULT |= dict.fromkeys(["best", "confirmation", "parked"])


def free_bus():
    """Two free ports in a row, below those that the system hands out by itself."""
    while True:
        port = random.SystemRandom().randrange(12000, 32000, 2)
        with socket.socket() as commands, socket.socket() as events:
            try:
                commands.bind(("127.0.0.1", port))
                events.bind(("127.0.0.1", port + 1))
            except OSError:
                continue
        return f"tcp://127.0.0.1:{port}"


def eventually(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


class Lab:
    program = (SHOTLOOP,)

    def __init__(self, folder):
        self.folder, self.bus = folder, free_bus()
        self.config = folder / "experiment.toml"
        self.client = Client(self.bus, timeout=60)
        self.environment = os.environ | {
            "SHOTLOOP_BUS": self.bus,
            "SHOTLOOP_LOCKS": str(folder / "locks"),
        }
        self.daemon = None

    def write(self, text, daemon="", **files):
        """The experiment file, and Python files beside it."""
        self.config.write_text(f'{text}\n[daemon]\nbus = "{self.bus}"\n{daemon}\n')
        for name, source in files.items():
            (self.folder / f"{name}.py").write_text(source)
        return self

    def patch(self, process, source):
        """Run `source` first in each "daemon", "apparatus" or "trainer" from now on."""
        word = "serve" if process == "daemon" else f"shotloop.daemon.{process}"
        text = f"import sys\nif {word!r} in sys.orig_argv:\n    exec({source!r}, {{}})\n"
        (self.folder / "sitecustomize.py").write_text(text)
        # A cached copy would hide an edit of the same length in the same second.
        self.environment |= {"PYTHONPATH": str(self.folder), "PYTHONDONTWRITEBYTECODE": "1"}

    def launch(self, command, *options):
        # Pipes, and not files, so that a test may limit the size of the daemon's files.
        self.daemon = subprocess.Popen(
            [*self.program, command, self.config, *options],
            env=self.environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self.connect()

    def connect(self):
        self.client.close()
        eventually(self._answers)
        return self.client

    def _answers(self):
        assert self.daemon.poll() is None, "the daemon exited"
        with Client(self.bus, timeout=0.3) as client, contextlib.suppress(BusError):
            return client.status()

    def serve(self, *options):
        return self.launch("serve", *options)

    def cli(self, *arguments):
        command = [*self.program, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, cwd=self.folder, capture_output=True, text=True
        )

    def until(self, condition=None, **wanted):
        """Wait for a status that has these values, and meets the condition."""
        deadline = time.monotonic() + 60
        while True:
            status = self.client.status()
            if wanted.items() <= status.items() and (condition is None or condition(status)):
                return status
            assert time.monotonic() < deadline, f"the status stayed {status}"[:2000]
            time.sleep(0.01)

    def more_shots(self, count):
        goal = self.client.status()["shots"] + count
        return self.until(lambda status: status["shots"] >= goal)

    def log(self):
        """The latest run's log, once the run is over."""
        return open_log(self.until(state="idle")["log"])

    def logs(self):
        return sorted((self.folder / "data").glob("*.h5"))

    def close(self):
        self.client.close()
        if self.daemon:
            self.daemon.kill()
            self.daemon.wait()
            self.daemon.stdout.close()
        # Or the apparatus would go on trying to reach instruments that have gone with the test.
        shutil.rmtree(self.folder / "locks", ignore_errors=True)
