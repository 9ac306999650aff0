"""The bus's guard must not shut out the daemon's own children."""

import json

import pytest

TEXT = """
optimizer = { strategy = "random", wait_for_model = true }
shot.function = "rig.py:shot"
parameters.x = { min = 0, max = 1 }
stop.shots = 3
"""


@pytest.mark.timeout(60)
@pytest.mark.parametrize("guard", ['keys = "keys"', 'allow = ["192.0.2.7"]'])
def test_a_run_is_taken_and_logged_behind_a_guarded_bus(lab, guard):
    lab.write(TEXT, guard, rig="def shot(values): return values['x']")
    assert lab.cli("keys", "keys", "console").returncode == 0
    assert lab.cli("run", lab.config).returncode == 0
    assert json.loads(lab.cli("runs", "--json").stdout)[0]["shots"] == 3
