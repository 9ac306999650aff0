from importlib.metadata import version

import pytest

from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.log.writer import write_log

TEXT = """
shot.external = true
parameters.x = { min = 0, max = 1 }
optimizer.warm_start = ["old.h5", "none/*.h5", "recent"]
"""


def test_check_tries_each_log_that_a_warm_start_names(shotloop, tmp_path):
    def failures(text=TEXT):
        (tmp_path / "lab.toml").write_text(text)
        status, report = shotloop("check", "lab.toml", "--offline", "--json")
        found = {line["key"]: line["text"] for line in report["checks"] if not line["ok"]}
        assert status == bool(found)
        return found

    assert "there is no log at" in failures()["optimizer.warm_start"]
    header = Header("old", {"x": {"min": 0, "max": 1}}, 0.0)
    write_log(tmp_path / "old.h5", header, [Shot(0, {"x": 0.5}, 1.0)])
    assert not failures()
    assert "none of these" in failures(TEXT.replace(".x", ".y"))["optimizer.warm_start"]
    stages = "[[stages]]\nname = 'a'\nshots = 5\n[[stages]]\nwarm_start = 'gone.h5'"
    assert list(failures(TEXT + stages)) == ["stages[1].warm_start"]


def test_check_looks_for_the_program_that_takes_the_shot(shotloop, tmp_path):
    (tmp_path / "lab.toml").write_text('shot.command = "./m"\nparameters.x = { min = 0, max = 1 }')
    status, text = shotloop("check", "lab.toml")
    assert status == 1
    assert "no program './m'" in text
    (tmp_path / "m").touch(0o755)
    assert shotloop("check", "lab.toml")[1].endswith("is good: 1 parameter, 0 instruments.\n")


SENSOR = """
import numpy as np

class Sensor:
    knob, image, word = 0.5, np.full((3, 4), 7, np.uint16), "dark"
    row = property(lambda self: list(range(3000)))
    open = close = lambda self: None
"""
READS = """
objective.maximize = "light"
parameters.x = { sets = "sensor.knob", min = 0, max = 1 }

[instruments.sensor]
driver = "sensor.py:Sensor"
quantities.row = { kind = "trace", interval = 0.5, units = "V" }

[shot.read]
light = { read = "sensor.image", reduce = "mean" }
area = { read = "sensor.row", reduce = "integral", window = [0, 1] }
late = { read = "sensor.row", reduce = "peak", window = [0, 9000] }
word = { read = "sensor.word", reduce = "rms" }
"""


def test_check_reduces_a_reading_as_a_shot_would(shotloop, tmp_path):
    def lines(text):
        (tmp_path / "lab.toml").write_text(text)
        checks = shotloop("check", "lab.toml", "--json")[1]["checks"]
        return {line["key"].rpartition(".")[2]: (line["ok"], line["text"]) for line in checks}

    (tmp_path / "sensor.py").write_text(SENSOR)
    found = lines(READS)
    assert found["light"] == (True, "7, the mean of an array of 3 × 4 uint16")
    assert found["area"] == (True, "1.5 V s, the integral of a trace of 3000 points")
    assert not found["late"][0] and "must lie within the trace" in found["late"][1]
    assert found["word"] == (False, "sensor.word gave 'dark', which has no rms")
    plain = READS.partition("quantities")[0] + '[shot.read]\nlight = "sensor.row"'
    assert lines(plain)["light"] == (True, "a list of 3000 items")


@pytest.mark.parametrize(
    ("table", "words"),
    [('{"speed": "SPEED"}', "'speed' must be a Quantity"), ('["speed"]', "must be a dict")],
)
def test_check_explains_a_driver_s_table_of_the_wrong_shape(shotloop, tmp_path, table, words):
    code = f"from shotloop.drivers import Driver\nclass Fan(Driver): quantities = {table}"
    (tmp_path / "fan.py").write_text(code)
    (tmp_path / "lab.toml").write_text("""
        instruments.fan = { driver = "fan.py:Fan", address = "TCPIP::127.0.0.1::1::SOCKET" }
        parameters.x = { sets = "fan.speed", min = 0, max = 1 }
        shot.read.speed = "fan.speed"
        objective.maximize = "speed"
    """)
    status, text = shotloop("check", "lab.toml", "--offline")
    assert status == 2 and words in text


def test_the_version_is_the_package_s(shotloop):
    assert shotloop("--version") == (0, f"shotloop {version('shotloop')}\n")
