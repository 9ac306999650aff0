"""The tests' lab, for benchmarks that kill its daemon at any moment and keep what it printed."""

import subprocess
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from lab import SHOTLOOP, Lab, eventually

__all__ = ["ServedDaemon", "eventually"]


class ServedDaemon(Lab):
    def __init__(self, folder, text, **files):
        super().__init__(Path(folder))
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
