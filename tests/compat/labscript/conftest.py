"""The real runmanager, BLACS and lyse, off screen, with dummy devices and their own profile."""

import ast
import configparser
import os
import signal
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from lab import eventually, free_bus

HERE = Path(__file__).parent
BIN = HERE.parents[2] / ".compat" / "labscript" / "bin"
GLOBALS = {
    "shotloop_shot": "-1",
    "x": "0.5",
    "ramp": "(0.1, 0.2, 0.3)",
    "spare": "1",
    "mode": "'a'",
}
SERVERS = ("zlock", "zlog", "BLACS", "lyse", "runmanager", "runviewer", "zprocess_remote")
TICKED = 2
SEQUENCE = """
from labscript import start, stop
from labscript_utils import import_or_reload

import_or_reload("labscriptlib.example_apparatus.connection_table")
start()
for index, level in enumerate(ramp):
    analog_out.constant(0.001 * (index + 1), level)
stop(0.01)
"""
MAKE_GLOBALS = """
import runmanager
runmanager.new_globals_file({path!r})
runmanager.new_group({path!r}, "lab")
for name, value in {values!r}.items():
    runmanager.new_global({path!r}, "lab", name)
    runmanager.set_value({path!r}, "lab", name, value)
"""
SERVE_REMOTE = """
import sys
from runmanager import remote
for line in sys.stdin:
    print(repr(eval(line, vars(remote))), flush=True)
"""


class Suite:
    """The running programs. Each leads a process group, which is ended with it."""

    def __init__(self, home, stack):
        self.home, self.stack = home, stack
        self.ports = {name: free_bus().rpartition(":")[2] for name in SERVERS}
        self.environment = os.environ | {
            # labscript looks for its profile in "~" + LOGNAME, which is then HOME.
            "HOME": str(home),
            "LOGNAME": "/",
            "PYTHONPATH": str(HERE / "site"),
            "PYTHONUNBUFFERED": "1",
            "QT_QPA_PLATFORM": "offscreen",
            "ZLOG_PORT": self.ports["zlog"],
        }
        self.profile = home / "labscript-suite"
        self._earlier_shots, self._earlier_text = set(), 0

    def start(self):
        self.run(BIN / "labscript-profile-create")
        (path,) = set(self.profile.glob("labconfig/*.ini")) - {
            self.profile / "labconfig/example.ini"
        }
        config = configparser.ConfigParser(interpolation=None)
        config.read(path)
        config["ports"].update(self.ports)
        config["servers"].update(zlock="127.0.0.1", runmanager="127.0.0.1")
        with path.open("w") as file:
            config.write(file)
        self.serve("zlock", "-m", "labscript_utils.zlock")
        self.serve("zlog", "-m", "labscript_utils.zlog")

        compile_table = "import labscript_profile.create as c; c.compile_connection_table()"
        self.run(BIN / "python", "-c", compile_table)
        values, sequence = str(self.home / "globals.h5"), self.home / "sequence.py"
        self.run(BIN / "python", "-c", MAKE_GLOBALS.format(path=values, values=GLOBALS))
        sequence.write_text(SEQUENCE)
        save_state(
            self.profile / "app_saved_configs/example_apparatus/runmanager/runmanager.ini",
            h5_files_open=[values],
            active_groups=[(values, "lab")],
            groups_open=[(values, "lab")],
            current_labscript_file=str(sequence),
            is_using_default_shot_output_folder=True,
            send_to_blacs=True,
            send_to_runviewer=False,
            blacs_host="127.0.0.1",
        )
        self.lyse = self.serve("lyse", "-m", "start_lyse")
        self.serve("BLACS", "-m", "start_blacs")
        self.serve("runmanager", "-m", "runmanager")
        self._remote = self.launch("remote", "-c", SERVE_REMOTE, stdout=subprocess.PIPE)
        eventually(lambda: self.remote("get_globals(raw=True)"))

    def run(self, *command):
        subprocess.run(command, env=self.environment, cwd=self.home, check=True, timeout=120)

    def launch(self, name, *arguments, **options):
        with (self.home / f"{name}.txt").open("w") as output:
            process = subprocess.Popen(
                [BIN / "python", *arguments],
                env=self.environment,
                cwd=self.home,
                text=True,
                process_group=0,
                **{"stdin": subprocess.PIPE, "stdout": output, "stderr": output} | options,
            )
        self.stack.enter_context(process)
        self.stack.callback(end, process)
        return process

    def serve(self, name, *arguments):
        process = self.launch(name, *arguments)

        def is_listening():
            assert process.poll() is None, (self.home / f"{name}.txt").read_text()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", int(self.ports[name]))) == 0

        eventually(is_listening)
        return process

    def remote(self, call):
        """Call a function of runmanager.remote, as a person would press its buttons."""
        print(call, file=self._remote.stdin, flush=True)
        return ast.literal_eval(self._remote.stdout.readline())

    def press(self, button):
        before = self.printed.count("pressed ")
        print(button, file=self.lyse.stdin, flush=True)
        eventually(lambda: self.printed.count("pressed ") > before)

    def load_routines(self, singleshot, multishot=()):
        """Each gets a new worker process."""
        lists = {"singleshot": singleshot, "multishot": multishot}
        routines = {kind: [(str(path), TICKED) for path in paths] for kind, paths in lists.items()}
        save_state(self.home / "lyse.ini", **routines)
        self.press(self.home / "lyse.ini")

    def begin_test(self):
        self.press("remove all shots")
        self.remote(f"set_globals({GLOBALS}, raw=True)")
        self.remote("set_run_shots(True)")
        self._earlier_shots.update(self.shot_files)
        self._earlier_text += len(self.printed)

    @property
    def printed(self):
        """What lyse's output box has shown in this test."""
        return (self.home / "output_box.txt").read_text()[self._earlier_text :]

    @property
    def shot_files(self):
        """Every shot that runmanager has made in this test, in order."""
        made = self.home.glob("labscript_shared/**/*_sequence_*.h5")
        return sorted(set(made) - self._earlier_shots)


def save_state(path, **state):
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = [f"[{path.stem}_state]", *(f"{key} = {value!r}" for key, value in state.items())]
    path.write_text("\n".join(lines))


def end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def running_suite(tmp_path_factory):
    with ExitStack() as stack:
        suite = Suite(tmp_path_factory.mktemp("home"), stack)
        suite.start()
        yield suite


@pytest.fixture
def suite(running_suite):
    running_suite.begin_test()
    yield running_suite
    print(running_suite.printed)
