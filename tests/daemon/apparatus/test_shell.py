import json
import sys

import pytest
from lab import eventually, is_running

from shotloop.daemon.apparatus.shell import shell_acquire
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.objective.outcome import ShotFault

FILE = f"""
[parameters.ramp]
min = -1
max = 1
knots = 2
[parameters.mode]
choices = ["a; b", "c"]
[shot]
command = {json.dumps([sys.executable, "-S", "program.py"])}
"""


def fire(folder, program, keys=""):
    (folder / "program.py").write_text(program)
    acquire = shell_acquire(parse_experiment(FILE + keys, folder))
    return acquire(17, {"mode": "a; b", "ramp": [-1e-7, 1 / 3]})


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("direct", ["-1e-07", "0.3333333333333333", "a; b"]),
        ("named", ["--ramp", "-1e-07", "0.3333333333333333", "--mode", "a; b"]),
    ],
)
def test_the_setting_goes_out_and_the_blocks_come_back(tmp_path, style, expected):
    program = r"""
import os, sys
print("cost = 99\n M-LOOP_start # here\ncost = 1.5\n\nM-LOOP_end\nchatter\nMLOOP_start")
print("given =", sys.argv[1:], "\nshot =", os.environ["SHOTLOOP_SHOT"])
"""
    result = fire(tmp_path, program, f'arguments = "{style}"')
    assert result == {"cost": 1.5, "bad": False, "given": expected, "shot": 17}


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (r"print('M-LOOP_start\ncost=1'); raise SystemExit(3)", "exited with status 3"),
        ("print('cost = 1')", "printed no result"),
        (r"print('M-LOOP_start\ncots=1')", r"needs cost = .*\['cots'\]"),
        (r"print('M-LOOP_start\ncost=[1')", "line 1"),
        (r"""print('M-LOOP_start\nbad="maybe"')""", "True or False"),
    ],
)
def test_faults(tmp_path, program, reason):
    with pytest.raises(ShotFault, match=reason):
        fire(tmp_path, program)


@pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")
def test_a_deadline_and_an_abort_end_the_commands_children(lab):
    (lab.folder / "hang.sh").write_text("sleep 100 &\necho $! >> pids\nwait\n")
    lab.write('[parameters.x]\nmin = 0\nmax = 1\n[shot]\ncommand = "sh hang.sh"\ntimeout = 2\n')
    (pids := lab.folder / "pids").touch()
    lab.serve("--start")
    eventually(lambda: len(pids.read_text().split()) >= 2)
    eventually(lambda: not is_running(pids.read_text().split()[0]))
    lab.client.abort()
    lab.until(state="idle")
    eventually(lambda: not any(map(is_running, pids.read_text().split())))
