import json
import subprocess
import time

import numpy as np
import pytest
from lab import SHOTLOOP

from shotloop.daemon import open_log
from shotloop.daemon.bus import ports
from shotloop.daemon.bus.client import DEFAULT_BUS
from shotloop.daemon.cli import mloop

CONFIG = """
num_params = 2
min_boundary = [-1, -10]
max_boundary = [1, 10]
first_params = [0.9, 8]
"""


def test_a_client_that_only_notices_changed_values_gets_every_shot(lab):
    (lab.folder / "exp_config.txt").write_text(
        CONFIG + "controller_type = 'random'\nmax_num_runs = 20\ntrust_region = [0.1, 3]"
    )
    source, seen = lab.folder / "exp_input.txt", []
    with subprocess.Popen(
        [SHOTLOOP, "mloop", "--json"], cwd=lab.folder, env=lab.environment, stdout=subprocess.PIPE
    ) as lab.daemon:
        try:
            while lab.daemon.poll() is None:
                time.sleep(0.005)
                if source.exists():
                    sliced = source.read_text().strip().replace(" ", "")[14:-2]
                    if [setting := list(map(float, sliced.split(",")))] != seen[-1:]:
                        seen.append(setting)
                        answer = f"cost = {sum(setting)}\nbad = False"
                        (lab.folder / "exp_output.txt").write_text(answer)
        finally:
            lab.daemon.kill()
        result = json.load(lab.daemon.stdout)
    with open_log(result["log"]) as log:
        settings = np.column_stack(list(log.parameters.values()))
        costs, sources = log.cost, log.shots["source"].tolist()
    assert (result["cause"], len(seen), seen[0]) == ("finished", 20, [0.9, 8])
    assert sources.count("confirm-start") == 2
    np.testing.assert_allclose(settings, seen, atol=1e-8)
    assert costs.tolist() == list(map(sum, seen))
    for row in (row for row, name in enumerate(sources) if name == "random"):
        distance = abs(settings[row] - settings[costs[:row].argmin()])
        assert (distance <= np.array([0.1, 3]) + 1e-9).all()


def test_the_printed_file_runs_and_stops_at_the_target(lab):
    (lab.folder / "other.txt").write_text(
        CONFIG + "interface_type = 'test'\ncontroller_type = 'differential_evolution'\n"
        "target_cost = 10\nvisualizations = False"
    )
    printed = lab.cli("mloop", "-c", "other.txt", "--print")
    assert printed.stderr == "These keys have no effect here: visualizations.\n"
    lab.config.write_text(printed.stdout)
    with open_log(json.loads(lab.cli("run", lab.config, "--json").stdout)["log"]) as log:
        assert log.cost[0] == pytest.approx(64.81)
        assert log.cost[-1] <= 10 < log.cost[:-1].min()


@pytest.mark.parametrize("is_taken", [False, True])
def test_it_takes_the_usual_port_or_says_which_other(shotloop, tmp_path, monkeypatch, is_taken):
    other, served = "tcp://127.0.0.1:12000", []
    monkeypatch.delenv("SHOTLOOP_BUS", raising=False)
    monkeypatch.setattr(ports, "free_bus", lambda wish=None: other if is_taken else wish or other)
    monkeypatch.setattr(mloop, "run_once", lambda file, **how: served.append(file.daemon.bus))
    (tmp_path / "exp_config.txt").write_text(CONFIG + "interface_type = 'test'")
    printed = shotloop("mloop")[1]
    assert served == [other if is_taken else DEFAULT_BUS]
    assert (f"--bus {other}" in printed) == is_taken


def test_a_missing_program_is_found_before_the_run(shotloop, tmp_path):
    (tmp_path / "exp_config.txt").write_text("interface_type = 'shell'")
    status, text = shotloop("mloop")
    assert status == 2 and "there is no program './run_exp'" in text


def test_import_and_export_replace_nothing_unasked(shotloop, lab):
    (lab.folder / "old.csv").write_text("x,cost\n1,5\n2,-3\n")
    summary = shotloop("import", "old.csv", "--out", "log.h5", "--json")[1]
    assert (summary["shots"], summary["lowest_cost"], summary["lowest_shot"]) == (2, -3, 1)
    assert "--force" in shotloop("import", "old.csv", "--out", "log.h5")[1]
    assert "being read" in shotloop("export", "log.h5", "--out", "log.h5", "--force")[1]
    assert lab.cli("export", "log.h5").stdout.splitlines()[2] == "1,2.0,-3.0,,ok,imported,,,0,"
