import subprocess
import sys

import pytest

from shotloop.drivers import load_driver

LASER = """
from shotloop.drivers import Driver, Quantity

MILLI = 1e-3

class Laser(Driver):
    quantities = {"power": Quantity(get=lambda driver: 5 * MILLI)}

Other = int
"""


def test_loading_every_table_leaves_pyvisa_alone():
    code = (
        "import sys; from shotloop.drivers import DRIVERS, load_driver;"
        "[load_driver(name) for name in DRIVERS]; sys.exit('pyvisa' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_from_a_file(tmp_path):
    (tmp_path / "laser.py").write_text(LASER)
    assert load_driver("laser.py:Laser", tmp_path)("laser", "").get("power") == 5e-3


def test_a_file_can_import_one_beside_it(tmp_path):
    (tmp_path / "lab_lasers.py").write_text(LASER)
    (tmp_path / "laser.py").write_text("from lab_lasers import Laser")
    assert "power" in load_driver("laser.py:Laser", tmp_path).quantities


def test_from_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "acme_laser.py").write_text(LASER)
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[shotloop.drivers]\nacme-laser = acme_laser:Laser\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "power" in load_driver("acme-laser").quantities


def test_letter_case_does_not_matter():
    assert load_driver("Rigol-DP800") is load_driver("rigol-dp800")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rigol-dp832", "did you mean 'rigol-dp800'"),
        ("laser.py", "must name a file and a class"),
        ("laser.py:Lazer", "did you mean 'Laser'"),
        ("laser.py:Other", "not a subclass"),
        ("missing.py:Laser", "does not exist"),
        ("broken.py:Laser", "ZeroDivisionError"),
    ],
)
def test_mistakes(tmp_path, name, message):
    (tmp_path / "laser.py").write_text(LASER)
    (tmp_path / "broken.py").write_text("1 / 0")
    with pytest.raises(ValueError, match=message):
        load_driver(name, tmp_path)
