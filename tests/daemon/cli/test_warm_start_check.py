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
