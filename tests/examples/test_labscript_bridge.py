"""The lyse routine against a real daemon and a fake labscript. tests/compat has the real one."""

import ast
import math
import queue
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from lab import eventually

from shotloop.daemon import open_log
from shotloop.daemon.bus import client
from shotloop.daemon.cli.starters import TEMPLATES

EXPERIMENT = """
shot.external = true
optimizer.strategy = "random"
health.watch = false
objective.maximize = "atoms"
parameters.x = { min = 0, max = 1, start = 0.5 }
stop = { shots = 4, confirm = 0 }
"""


class Labscript:
    """runmanager's globals as text, and the files of the shots that it has engaged."""

    def __init__(self, monkeypatch, bus):
        self.bus, self.raw = bus, {"x": "0.1", "shotloop_shot": "-1"}
        self.files, self.engaged = {}, queue.Queue()
        self.lyse = SimpleNamespace(routine_storage=SimpleNamespace(), Run=self.open, path=None)
        remote = SimpleNamespace(
            get_globals=lambda raw: dict(self.raw),
            set_globals=lambda given: self.raw.update({k: repr(v) for k, v in given.items()}),
            n_shots=lambda: 1,
            error_in_globals=lambda: False,
            get_run_shots=lambda: True,
            engage=self.engage,
        )
        utils = SimpleNamespace(get_shot_globals=lambda path: dict(self.files[path]["globals"]))
        modules = {"lyse": self.lyse, "runmanager": SimpleNamespace(remote=remote)}
        modules |= {"labscript_utils.shot_utils": utils, "shotloop_client": client}
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        self.bridge = runpy.run_path(str(TEMPLATES / "shotloop_labscript.py"))

    def open(self, path, no_write):
        return SimpleNamespace(get_attrs=self.files[path].get)

    def engage(self):
        fired = {name: ast.literal_eval(text) for name, text in self.raw.items()}
        self.files[path := f"shot{len(self.files)}.h5"] = {"globals": fired, "/": {}}
        self.engaged.put(path)

    def analyse(self, **results):
        self.lyse.path = self.engaged.get(timeout=20)
        self.files[self.lyse.path]["results/fit"] = results
        self.bridge["tune"]("fit", "atoms", address=self.bus)

    def run(self, *shots):
        self.engage()
        self.analyse(atoms=1.0)
        for results in shots:
            self.analyse(**results)
        eventually(lambda: self.raw["shotloop_shot"] == "-1", timeout=20)


@pytest.fixture
def labscript(lab, monkeypatch):
    return Labscript(monkeypatch, lab.bus)


def test_odd_results_make_bad_shots_and_never_stop_the_loop(lab, labscript):
    limit = "limits.width = { max = 5, may_cross = true }\n"
    lab.write(EXPERIMENT.replace("shots = 4", "shots = 6") + limit).serve("--start")
    labscript.run(
        {"atoms": np.float32(2), "width": 1, "u_atoms": -0.5, "w" * 300: 1.0, "": 2},
        {"atoms": 3.0, "width": math.nan},
        {"atoms": np.array([math.nan]), "width": 1},
        {"atoms": np.array(4.0), "width": np.array([1.0, 2.0]), "locked": np.True_},
        {"width": 1},
        {"atoms": 5.0, "width": 1, "u_atoms": math.inf},
    )
    with lab.log() as log:
        assert list(log.shots["status"]) == ["ok", "bad", "bad", "ok", "bad", "ok"]
        assert log.cost[[0, 3, 5]].tolist() == [-2, -4, -5]


def test_the_loop_goes_on_through_stages(lab, labscript):
    stages = "[[stages]]\nname = 'a'\nshots = 2\n[[stages]]\nname = 'b'\nshots = 2\n"
    lab.write(EXPERIMENT + stages).serve("--start")
    labscript.run(*({"atoms": float(n)} for n in range(4)))
    lab.until(state="idle")
    for path in lab.logs():
        with open_log(path) as log:
            assert len(log) == 2
    assert (len(lab.logs()), labscript.engaged.empty()) == (2, True)


def test_a_setting_that_is_beyond_the_limits_is_not_called_the_best(lab, labscript, capsys):
    # Only the model can name a best setting when no shot has met the limit.
    more = "limits.width = { max = 5, may_cross = true }\noptimizer.wait_for_model = true"
    lab.write(EXPERIMENT + more).serve("--start")
    labscript.run(*({"atoms": float(n), "width": 9} for n in range(4)))
    said = []
    eventually(lambda: said.append(capsys.readouterr().out) or "is over" in "".join(said))
    assert "its last setting, as the best setting is not within the limits" in "".join(said)
