from importlib.metadata import version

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


def test_the_version_is_the_package_s(shotloop):
    assert shotloop("--version") == (0, f"shotloop {version('shotloop')}\n")
