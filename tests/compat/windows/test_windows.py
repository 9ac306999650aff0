import itertools
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import h5py
import pytest
from lab import eventually

from shotloop.daemon import open_log
from shotloop.daemon.log.columns import LogError
from shotloop.simulators import Bench
from shotloop.simulators.instruments.supplies import RigolDP832

PLAIN = """
optimizer.strategy = "random"
parameters.x = {min = 0, max = 1}
[shot]
"""
COIL = """
optimizer.strategy = "random"
shot.function = "shot.py:shot"
[instruments.supply]
driver = "rigol-dp800"
address = "{supply}"
setup = {{ "ch1.voltage" = 12, "ch1.output" = true }}
safe = {{ "ch1.output" = false }}
[parameters.coil]
sets = "supply.ch1.current"
min = 1.9
max = 2.1
safe = 0.0
max_slew = {slew}
"""
QUICK_SHOT = "import time\ndef shot(values, _):\n    time.sleep(0.05)\n    return values['coil']"


@pytest.fixture
def bench():
    supply = RigolDP832()
    supply.state["ch1.current"] = 2.0
    with Bench({"supply": supply}) as bench:
        yield bench


def start_coil(lab, bench, slew=10, shot=QUICK_SHOT):
    text = COIL.format(slew=slew, **bench.addresses) + "start = 2.0"
    return lab.write(text, "safe_timeout = 0", shot=shot)


def assert_is_ramped_to_safe(bench, slew=10):
    state = bench.instruments["supply"].state
    assert any(event.value >= 1.9 for event in bench.record("set", "supply", "ch1.current"))
    eventually(lambda: state["ch1.current"] == 0 and not state["ch1.output"])
    for before, after in itertools.pairwise(bench.record("set", "supply", "ch1.current")):
        # Windows' clock ticks every 16 ms.
        assert abs(after.value - before.value) <= slew * (after.time - before.time + 0.016) + 1e-3


def test_the_demo_finishes_and_leaves_no_journal(lab):
    done = lab.cli("demo", "fibre", "--shots", "25", "--out", "my demo", "--bus", lab.bus)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    (path,) = (lab.folder / "my demo").glob("*.h5*")
    assert not list(path.parent.glob("*.journal*"))
    with open_log(path) as log:
        assert (len(log), log.result["cause"]) == (25, "finished")
        assert log.result["best"]["cost"] < log.cost[0]
    assert f'my demo\\{path.name}" --out report.html' in done.stdout
    assert lab.cli("report", f"my demo\\{path.name}", "--out", "report.html").returncode == 0


@pytest.mark.parametrize("work", ["time.sleep(600)", "while True: pass"])
def test_an_abort_runs_the_users_finally(lab, work):
    shot = f"""
import time
from pathlib import Path
def shot(values):
    try:
        print("opening the shutter on Γ")
        Path("open").touch()
        {work}
    finally:
        Path("closed").touch()
"""
    client = lab.write(PLAIN + 'function = "shot.py:shot"', shot=shot).serve("--start")
    eventually((lab.folder / "open").exists)
    apparatus = client.status()["processes"]["apparatus"]
    client.abort()
    assert lab.until(state="idle")["processes"]["apparatus"] == apparatus
    assert (lab.folder / "closed").exists()
    assert "opening the shutter on Γ" in lab.output.read_text()


@pytest.mark.parametrize("answer", ["signal.default_int_handler", "signal.SIG_IGN"])
def test_an_abort_asks_a_command_to_end_and_then_kills_it(lab, answer):
    script = f"""
import os, signal, time
from pathlib import Path
signal.signal(signal.SIGINT, {answer})
try:
    Path("pid").write_text(str(os.getpid()))
    while True:
        time.sleep(0.01)
finally:
    Path("closed").touch()
"""
    command = json.dumps([lab.program[1], "script.py"])
    client = lab.write(f"{PLAIN}command = {command}", script=script).serve("--start")
    pid = eventually(lambda: (file := lab.folder / "pid").exists() and file.read_text())
    client.abort()
    lab.until(state="idle")
    assert lab.have_ended(pid)
    assert (lab.folder / "closed").exists() == (answer != "signal.SIG_IGN")


def test_a_crash_leaves_the_apparatus_safe_and_loses_no_shot(lab, bench):
    client = start_coil(lab, bench).serve("--start")
    status = lab.more_shots(10)
    before = client.shots()["shots"]
    lab.daemon.kill()
    assert_is_ramped_to_safe(bench)
    assert lab.have_ended(*status["processes"].values())

    client = lab.serve()
    assert client.status()["cause"] == "restart"
    client.resume()
    lab.more_shots(5)
    client.stop()
    lab.until(state="idle")
    with open_log(lab.log_path()) as log:
        assert len(log) >= len(before) + 5
        assert log.cost[: len(before)].tolist() == [shot["cost"] for shot in before]
    eventually(lambda: not list(lab.folder.glob("data/*.journal*")))


@pytest.mark.parametrize("damage", ["the whole file", "one record"])
def test_a_damaged_journal_is_mended_while_its_log_has_a_reader(lab, damage):
    client = lab.write(PLAIN + "external = true").serve("--start")
    take(client, 5)
    path, children = lab.log_path(), client.status()["processes"].values()
    eventually(lambda: rows_in(path) == 5)
    reader = hold(lab, path)
    lab.daemon.kill()
    assert lab.have_ended(*children)
    with closing(sqlite3.connect(path.with_suffix(".journal"))) as journal, journal:
        journal.execute("UPDATE entries SET body = zeroblob(9) WHERE kind = 'shot'")
    if damage == "the whole file":
        path.with_suffix(".journal").write_bytes(b"not a journal" * 1000)

    client = lab.serve()
    client.resume()
    take(client, 2)
    client.stop()
    lab.until(state="idle")
    assert rows_in(path) == 7
    let_go(reader)


def test_a_crash_during_a_stuck_c_call_leaves_the_apparatus_safe(lab, bench):
    shot = """
import ctypes, time
from pathlib import Path
def shot(values, _):
    while not Path("go").exists():
        time.sleep(0.01)
    Path("stuck").touch()
    ctypes.PyDLL("kernel32").Sleep(600_000)
"""
    client = start_coil(lab, bench, shot=shot).serve("--start")
    eventually(lambda: bench.instruments["supply"].state["ch1.output"])
    # The spare process, started after the first, has had as long as this takes.
    assert lab.cli("check", "--offline", "experiment.toml").returncode == 0
    apparatus = client.status()["processes"]["apparatus"]
    (lab.folder / "go").touch()
    eventually((lab.folder / "stuck").exists)
    lab.daemon.kill()
    assert_is_ramped_to_safe(bench)
    assert lab.have_ended(apparatus)


@pytest.mark.parametrize("slew", [10, 0.25], ids=["a short ramp", "a ramp that outlasts it"])
def test_closing_the_console_makes_the_apparatus_safe(lab, bench, slew):
    start_coil(lab, bench, slew)
    script = str(Path(__file__).with_name("console.py"))
    lab.daemon = lab.python(script, *lab.program[1:], "run", "experiment.toml")
    lab.connect()
    status, path = lab.more_shots(3), lab.log_path()
    assert not status["failed"]
    lab.daemon.communicate("\n")
    assert lab.daemon.returncode == 0
    if slew < 1:
        assert bench.instruments["supply"].state["ch1.current"] > 0
    else:
        with open_log(path) as log:
            assert log.result["cause"] == "aborted"
    assert_is_ramped_to_safe(bench, slew)
    assert lab.have_ended(*status["processes"].values())


def take(client, count, **readings):
    for _, (shot, values) in zip(range(count), client.settings(), strict=False):
        client.tell(shot, values["x"], readings=readings)


def rows_in(path):
    """Outside Wine, `open_log` does not wait out the moment at which a log is replaced."""
    with suppress(LogError), open_log(path) as log:
        return len(log)


def hold(lab, path):
    """A notebook that has the very file open, and reads it again when it is let go."""
    script = (
        "import h5py, sys; cost = h5py.File(sys.argv[1], swmr=True)['shots/cost']\n"
        "before = cost[:].tolist(); print(flush=True); input()\n"
        "assert before and cost[: len(before)].tolist() == before"
    )
    reader = lab.python("-c", script, str(path))
    assert reader.stdout.readline() == "\n"
    return reader


def let_go(reader):
    reader.communicate("\n")
    assert reader.returncode == 0


def test_a_log_widens_under_a_reader(lab):
    client = lab.write(PLAIN + "external = true").serve("--start")
    take(client, 3)
    path, streamer = lab.log_path(), client.status()["processes"]["streamer"]
    eventually(lambda: rows_in(path) == 3)

    reader = hold(lab, path)
    take(client, 2, atoms=1.0)
    eventually(lambda: rows_in(path) == 5)
    (successor,) = path.parent.glob("*.newer*")
    second = hold(lab, successor)
    take(client, 2, atoms=2.0, width=3.0)
    eventually(lambda: rows_in(path) == 7)
    read = "import sys, shotloop.daemon as d; print(*d.open_log(sys.argv[1]).readings['width'])"
    assert lab.python("-c", read, str(path)).communicate()[0].split() == ["nan"] * 5 + ["3.0"] * 2
    let_go(second)
    let_go(reader)
    eventually(lambda: not list(path.parent.glob("*.newer*")))

    reader = hold(lab, path)
    take(client, 1, height=4.0)
    client.stop()
    status = lab.until(state="idle")
    assert (status["storage_error"], status["processes"]["streamer"]) == (None, streamer)
    assert rows_in(path) == 8
    eventually(lambda: "the whole log is in" in lab.output.read_text())
    let_go(reader)
    eventually(lambda: list(path.parent.glob("*.h5*")) == [path])
    with h5py.File(path) as file:
        assert (len(file["shots/cost"]), file["readings/height"][-1]) == (8, 4.0)


@pytest.mark.parametrize("folder", [r"\\localhost\lab\data", r"N:\data"])
def test_a_network_data_folder_is_refused(lab, folder):
    lab.write(PLAIN + "external = true", f"data = '{folder}'")
    for command in ("check", "serve"):
        done = lab.cli(command, "experiment.toml")
        assert done.returncode == 2
        assert f"the data folder {folder} is on a network drive" in done.stderr
    assert not any(Path(lab.environment["WINEPREFIX"], "dosdevices", "n:").iterdir())
