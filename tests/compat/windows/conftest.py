"""shotloop in a Windows Python under Wine. The tests and the simulated instruments stay outside."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from lab import Lab

COMPAT = Path(__file__).parents[3] / ".compat"
PYTHON = ("wine", str(COMPAT / "windows" / "python.exe"))
WINE = {
    "WINEPREFIX": str(COMPAT / "wine"),
    "WINEDEBUG": "-all",
    # No offer to download .NET or a browser; and Microsoft's own C runtime, for its signals.
    "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b",
    "WINEPATH": str(COMPAT / "windows" / "Library" / "bin"),
    "DISPLAY": "",
}
HAS_ENDED = """
import _winapi, sys
for pid in map(int, sys.argv[1:]):
    try:
        process = _winapi.OpenProcess(_winapi.SYNCHRONIZE, False, pid)
    except OSError:
        continue
    assert _winapi.WaitForSingleObject(process, 30_000) == 0, f"{pid} is still running"
"""


class WindowsLab(Lab):
    program = (*PYTHON, "-c", "from shotloop.daemon.cli.main import main; main()")

    def __init__(self, folder):
        super().__init__(folder)
        self.environment |= WINE
        self.output = folder / "output.txt"
        self.scripts = []

    def start(self, *command):
        """Under Wine, Python needs pipes for its standard streams."""
        with self.output.open("ab") as output:
            errors = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=output)
        with errors.stdin:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors.stdin}
            process = subprocess.Popen(
                command, env=self.environment, cwd=self.folder, text=True, errors="replace", **pipes
            )
        self.scripts.append(process)
        return process

    def python(self, *arguments):
        return self.start(*PYTHON, *arguments)

    def launch(self, command, *options):
        self.daemon = self.start(*self.program, command, self.config.name, *options)
        return self.connect()

    def cli(self, *arguments):
        command = [*self.program, *arguments]
        options = {"input": "", "capture_output": True, "errors": "replace"}
        return subprocess.run(command, env=self.environment, cwd=self.folder, **options)

    def have_ended(self, *pids):
        return self.python("-c", HAS_ENDED, *map(str, pids)).wait() == 0

    def log_path(self):
        return Path(self.client.status()["log"].removeprefix("Z:").replace("\\", "/"))

    def close(self):
        super().close()
        for process in self.scripts:
            process.kill()
            process.wait()
        print(self.output.read_text(errors="replace") if self.output.exists() else "")


@pytest.fixture(scope="session")
def wineserver():
    """It ends, with itself, every process that ran under it."""
    quiet = {"env": os.environ | WINE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    if not (drive := Path(WINE["WINEPREFIX"], "dosdevices", "n:")).exists():
        # A local folder that Windows takes for a mapped share, from its next start on.
        mapping = [r"HKLM\Software\Wine\Drives", "/v", "n:", "/d", "network", "/f"]
        subprocess.run(["wine", "reg", "add", *mapping], check=True, **quiet)
        subprocess.run(["wineserver", "--wait"], check=True, **quiet)
        (COMPAT / "share").mkdir(exist_ok=True)
        drive.symlink_to(COMPAT / "share")
    with subprocess.Popen(["wineserver", "--foreground", "-p"], **quiet) as server:
        try:
            subprocess.run(["wine", "wineboot"], check=True, **quiet)
            yield
        finally:
            server.send_signal(signal.SIGINT)


@pytest.fixture
def lab(tmp_path, wineserver):
    lab = WindowsLab(tmp_path)
    yield lab
    lab.close()
