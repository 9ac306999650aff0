import json
import os
import re
import shutil
import subprocess

import pytest

from shotloop.daemon.cli.service_files import keys, systemd
from shotloop.daemon.core.errors import InputError

needs_systemd = pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")

EXPERIMENT = """
name = "mot"
[daemon]
data = "logs"
[instruments.supply]
driver = "rigol-dp800"
address = "TCPIP::192.0.2.10::5555::SOCKET"
[parameters.coil]
sets = "supply.ch1.current"
min = 0.5
max = 2.5
safe = 0.0
max_slew = 0.01
[shot]
read = { current = "supply.ch1.current" }
[objective]
maximize = "current"
"""


def write(tmp_path, folder="lab", text=EXPERIMENT, **options):
    config = tmp_path / folder / "experiment.toml"
    config.parent.mkdir()
    config.write_text(text)
    systemd(config, out=tmp_path / "etc", **options)
    return config


def drop_in(tmp_path):
    [path] = tmp_path.glob("etc/systemd/system/*.d/experiment.conf")
    return dict(re.findall(r"^(\w+)=(.*)$", path.read_text(), re.MULTILINE))


def analyze(tmp_path, *arguments, level="info", unit="shotloop@mot.service"):
    unit = tmp_path / "etc/systemd/system" / unit
    return subprocess.run(
        ["systemd-analyze", *arguments, unit],
        env=os.environ | {"SYSTEMD_LOG_LEVEL": level},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_the_drop_in_follows_the_experiment(tmp_path, capsys):
    config = write(tmp_path, user="ada", writable=[tmp_path / "images"])
    settings = drop_in(tmp_path)
    assert settings["ExecStart"].endswith(f"/shotloop serve {config}")
    assert settings["ExecStopPost"].endswith(f"/shotloop safe {config}")
    assert settings["ReadWritePaths"] == f"-{config.parent / 'logs'} -{tmp_path / 'images'}"
    assert settings["RequiresMountsFor"] == f"{config.parent / 'logs'} {tmp_path / 'images'}"
    assert settings["User"] == "ada"
    assert int(settings["TimeoutStopSec"]) > 2.5 / 0.01
    assert "sudo systemctl enable --now shotloop@mot.service" in capsys.readouterr().out


def test_the_service_is_not_given_the_folder_of_the_experiment_file(tmp_path):
    with pytest.raises(InputError, match="a folder of its own"):
        write(tmp_path, text=EXPERIMENT.replace('"logs"', '"."'))


def test_exchange_files_can_be_written(tmp_path):
    text = "[parameters.x]\nmin = 0\nmax = 1\n[shot.files]\ninput = 'swap/in.txt'"
    config = write(tmp_path, text=text)
    assert f"-{config.parent / 'swap'}" in drop_in(tmp_path)["ReadWritePaths"].split()


def test_a_folder_that_the_service_cannot_enter_is_pointed_out(tmp_path, capsys):
    tmp_path.chmod(0o700)
    write(tmp_path)
    assert f"cannot enter {tmp_path}," in capsys.readouterr().err


@pytest.mark.parametrize("mistake", [{"folder": "a\nUser=root"}, {"user": "a\nUser=root"}])
def test_no_name_can_add_a_line_to_the_unit(tmp_path, mistake):
    with pytest.raises(InputError):
        write(tmp_path, **mistake)
    assert not (tmp_path / "etc").exists()


@needs_systemd
def test_the_template_alone_is_valid_and_the_check_can_fail(tmp_path):
    systemd(out=tmp_path / "etc")
    assert analyze(tmp_path, "verify", "--recursive-errors=no").returncode == 0
    template = tmp_path / "etc/systemd/system/shotloop@.service"
    template.write_text(template.read_text().replace("KillMode=", "KilMode="))
    assert analyze(tmp_path, "verify", "--recursive-errors=no").returncode != 0


@needs_systemd
@pytest.mark.parametrize("folder", ["lab", "Rb lab's 100%i µK"])
def test_systemd_reads_the_paths_as_they_are(tmp_path, folder):
    config = write(tmp_path, folder)
    result = analyze(tmp_path, "verify", "--recursive-errors=no", level="debug")
    assert result.returncode == 0, result.stdout
    assert f"WorkingDirectory: {config.parent}\n" in result.stdout
    assert f"ReadWritePaths: -/run/lock/shotloop -{config.parent / 'logs'}\n" in result.stdout
    [serve] = re.findall(r"Command Line: \S+ serve (.*)", result.stdout)
    assert serve.strip('"') == str(config)


@needs_systemd
def test_the_timer_has_its_time_and_reaches_the_daemon(tmp_path, capsys):
    text = EXPERIMENT.replace("[daemon]", '[daemon]\nbus = "tcp://*:5720"\nkeys = "keys"')
    key = tmp_path / "the timer's 100%.key"
    write(tmp_path, text=text, daily="Mon..Fri 6:30", key=key)
    assert "enable --now shotloop-retune@mot.timer" in capsys.readouterr().out
    timer, service = (
        analyze(tmp_path, "verify", "--recursive-errors=no", level="debug", unit=unit)
        for unit in ("shotloop-retune@mot.timer", "shotloop-retune@mot.service")
    )
    assert timer.returncode == service.returncode == 0, timer.stdout + service.stdout
    assert re.findall("OnCalendar: (.*)", timer.stdout) == ["Mon..Fri *-*-* 06:30:00"]
    assert "Environment: SHOTLOOP_BUS=tcp://127.0.0.1:5720\n" in service.stdout
    assert f"Environment: SHOTLOOP_KEY={key}\n" in service.stdout


@pytest.mark.parametrize("time", ["25:00", "soon", "06:30\nUnit=other.service", ""])
def test_a_time_that_is_none_is_refused(tmp_path, time):
    with pytest.raises(InputError, match="like 06:30"):
        write(tmp_path, daily=time)


@needs_systemd
def test_exposure_is_three_or_lower(tmp_path):
    write(tmp_path)
    result = analyze(tmp_path, "security", "--offline=true")
    assert float(re.search(r"Overall exposure level for \S+: ([\d.]+)", result.stdout)[1]) <= 3.0


@pytest.mark.skipif(not shutil.which("systemd-sysusers"), reason="needs systemd")
def test_sysusers_would_make_the_account(tmp_path):
    systemd(out=tmp_path / "etc")
    command = ["systemd-sysusers", "--dry-run", f"--root={tmp_path}"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.search(r"Creating user '?shotloop", result.stderr)


def test_keys_writes_one_small_file_for_the_client(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    keys(tmp_path / "keys", "camera")
    mine = json.loads((tmp_path / "camera.key").read_text())
    assert mine.keys() == {"public", "secret", "server"}
    assert mine["server"] == json.loads((tmp_path / "keys/server.json").read_text())["public"]
    assert mine["secret"] not in capsys.readouterr().out
