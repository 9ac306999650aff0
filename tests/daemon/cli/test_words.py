"""What the terminal says of a run, and of a command that went wrong."""

import pytest

from shotloop.daemon import BusError, Client
from shotloop.daemon.bus.keys import add_client
from shotloop.daemon.cli import words

KNOBS = """
optimizer.strategy = "random"
parameters.x = { min = 0, max = 1 }
parameters.y = { min = 0, max = 1 }
"""


def test_the_status_shows_what_steering_has_changed(lab):
    client = lab.write(KNOBS + "shot.external = true").serve()
    client.start()
    for (shot, _), cost in zip(client.settings(), [3, 2, 1], strict=False):
        client.tell(shot, cost)
    client.call("set_bounds", name="y", min=0.25)
    client.call("discard", first=0, last=1)
    rows = [line.split(None, 1) for line in lab.cli("freeze", "x", 0.5).stdout.splitlines()]
    wanted = {"strategy": "random", "frozen": "x = 0.5", "bounds": "y from 0.25 to 1"}
    assert (wanted | {"discarded": "0 to 1"}).items() <= dict(rows).items()
    assert "frozen" not in lab.cli("release", "x").stdout
    stopping = client.status() | {"stop_requested": True}
    assert "it stops after the confirmation" in words.status(stopping)
    assert "running" not in lab.cli("abort").stdout.splitlines()[0]


def test_an_earlier_stage_that_outran_the_model_is_told_of():
    assert words.too_fast([(20, 24), (1, 100)], "waiting").startswith("20 shots came too fast")
    assert words.too_fast([(9, 10), (40, 100)], "waiting") == ""


@pytest.mark.parametrize("key", ["keys/clients/console.pub", "keys/server.json"])
@pytest.mark.parametrize("command", ["status", "dashboard", "systemd"])
def test_a_file_of_the_key_folder_is_not_taken_for_a_client_s_key(shotloop, tmp_path, command, key):
    add_client(tmp_path / "keys", "console", tmp_path / "console.key")
    status, printed = shotloop(command, "--key", key)
    assert (status, "is not a client's key" in printed) == (2, True)


def test_silence_may_be_a_missing_key(shotloop, monkeypatch):
    def silent(*arguments, **options):
        raise BusError("no_answer", "no daemon answered")

    monkeypatch.setattr(Client, "call", silent)
    status, printed = shotloop("pause")
    assert (status, "--key" in printed) == (1, True)


@pytest.mark.parametrize("command", ["report", "import"])
def test_a_folder_is_refused_as_the_file_to_write(shotloop, tmp_path, command):
    (tmp_path / "data").mkdir()
    status, printed = shotloop(command, "old", "--out", "data")
    assert (status, "data is a folder" in printed) == (2, True)


def test_an_import_names_the_table_s_columns_and_shows_a_signal_as_itself(shotloop, tmp_path):
    table = "Scan of Monday\ndetuning (MHz);power\n;mW\n-12,5;1,5\n-14;n/a\n-15;3\n"
    (tmp_path / "scan.csv").write_text(table)
    assert "(choose from detuning, power)" in shotloop("import", "scan.csv")[1]
    assert (
        "highest power  3 mW (shot 2)" in shotloop("import", "scan.csv", "--maximize", "power")[1]
    )
    (tmp_path / "bare.csv").write_text("1,2\n3,4\n")
    assert "no header was found" in shotloop("import", "bare.csv")[1]
