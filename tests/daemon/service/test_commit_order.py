"""The main loop commits before it acts, shown by holding its journal shut."""

import sqlite3
import time
from contextlib import closing

from lab import eventually

RIG = """
import os, time
def shot(values):
    print(values["x"], file=open("fired", "a"))
    while not os.path.exists("go"):
        time.sleep(0.01)
    return values["x"]
"""
EXPERIMENT = """
parameters.x = { min = 0, max = 1 }
shot = { function = "rig.py:shot", repeats = 3 }
stop.shots = 3
"""


def test_no_shot_is_sent_before_its_setting_is_committed(lab):
    lab.write(EXPERIMENT, rig=RIG).serve("--start")
    fired = lab.folder / "fired"
    eventually(fired.exists)
    with closing(sqlite3.connect(next(lab.folder.glob("data/*.journal")))) as journal:
        journal.execute("BEGIN IMMEDIATE")
        (lab.folder / "go").touch()
        time.sleep(0.7)
        assert len(fired.read_text().split()) == 1
    with lab.log() as log:
        assert len(log) == len(fired.read_text().split()) == 3
