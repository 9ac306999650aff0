"""The tests' lab, for benchmarks that kill its daemon at any moment and keep what it printed."""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from lab import SHOTLOOP, Lab, eventually

__all__ = ["SHOTLOOP", "ServedDaemon", "eventually", "knobs"]


def knobs(count):
    """Lines of an experiment file, for parameters called p0, p1 and so on."""
    return "".join(f"parameters.p{i} = {{ min = 0, max = 1, start = 0.5 }}\n" for i in range(count))


class ServedDaemon(Lab):
    def __init__(self, text, folder=None, **files):
        """With no folder it makes one, which lasts as long as it does."""
        self._temporary = None if folder else tempfile.TemporaryDirectory()
        super().__init__(Path(folder or self._temporary.name))
        self.data = self.folder / "data"
        self.write(text, **files)

    def __enter__(self):
        self.spawn()
        return self

    def __exit__(self, *_):
        self.kill()

    def spawn(self, *options):
        """Start the daemon without waiting for it. The client's next command will wait."""
        with (self.folder / "daemon.txt").open("a") as output:
            command = [SHOTLOOP, "serve", self.config, *options]
            self.daemon = subprocess.Popen(command, stderr=output, env=self.environment)

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()
        self.client.close()
