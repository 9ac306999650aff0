import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from lab import eventually
from scipy.io import loadmat, savemat

from shotloop.daemon.apparatus import exchange
from shotloop.daemon.apparatus.faults import Interrupted
from shotloop.daemon.config.load import parse_experiment
from shotloop.daemon.core.errors import NotReady
from shotloop.daemon.objective.outcome import ShotFault

PARAMETERS = "[parameters.x]\nmin = 0\nmax = 1\n"


class Bench:
    """One shot at a time on a thread, with the test as the experiment."""

    def __init__(self, folder, text=PARAMETERS, suffix="txt"):
        files = f'[shot.files]\ninput = "in.{suffix}"\noutput = "out.{suffix}"\npoll = 0.005\n'
        self.experiment = parse_experiment(text + files, folder)
        self.experiment.data_folder.mkdir(exist_ok=True)
        self.input, self.output = folder / f"in.{suffix}", folder / f"out.{suffix}"

    def fire(self, x=0.5):
        self.input.unlink(missing_ok=True)
        # Each shot has a new `Exchange`, as after a restart of the apparatus.
        acquire = exchange.Exchange(self.experiment).acquire
        shot = ThreadPoolExecutor().submit(acquire, 1, {"x": x})
        eventually(lambda: self.input.exists() or shot.done())
        return shot

    def sent(self, x):
        shot = self.fire(x)
        number = float(self.input.read_text()[14:-3])
        self.output.write_text("cost = 1\n")
        shot.result(60)
        return number


def test_a_leftover_answer_is_kept_aside(tmp_path):
    bench = Bench(tmp_path)
    bench.output.write_text("cost = -99\n")
    shot = bench.fire()
    bench.output.write_text(
        "\ufeffCost = 2;\r\nuncer = 0.5\r\nimage = 'a.png'\r\nbad = false", "utf-8"
    )
    assert shot.result(60) == {"cost": 2, "uncertainty": 0.5, "image": "a.png", "bad": False}
    assert not bench.output.exists()
    assert [path.read_text() for path in tmp_path.glob("data/unclaimed/*")] == ["cost = -99\n"]


def test_an_answer_is_not_taken_while_its_writer_has_it_open(tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "QUIET_IN_DOUBT", 60)
    bench = Bench(tmp_path)
    shot = bench.fire()
    with bench.output.open("w", buffering=1) as file:
        if not exchange.platform.is_being_written(bench.output):
            file.write("cost = 1\n")
            pytest.skip("this system cannot tell that a file is open")
        file.write("cost = 1\n")
        time.sleep(0.4)
        file.write("bad = True\n")
    assert shot.result(60)["bad"]


@pytest.mark.parametrize("beginning", ["", "cost = 1", "uncer = 1\n"])
def test_an_unfinished_answer_is_waited_for(tmp_path, monkeypatch, beginning):
    monkeypatch.setattr(exchange, "QUIET_IN_MID_LINE", 60)
    monkeypatch.setattr(exchange, "QUIET_IN_DOUBT", 60)
    bench = Bench(tmp_path)
    shot = bench.fire()
    bench.output.write_text(beginning)
    time.sleep(0.3)
    bench.output.write_text("cost = 12.5\n")
    assert shot.result(60)["cost"] == 12.5


def test_an_unreadable_answer_is_a_fault_with_its_line(tmp_path, monkeypatch):
    monkeypatch.setattr(exchange, "QUIET_IN_DOUBT", 0.2)
    bench = Bench(tmp_path)
    shot = bench.fire()
    bench.output.write_text("uncer = 1\ncost = 1,5\n")
    with pytest.raises(ShotFault, match=r"out\.txt, line 2.*point"):
        shot.result(60)


@pytest.mark.parametrize(("keys", "x"), [("", 0.0), ("", 1.0), ("integer = true\n", 1)])
def test_a_repeat_differs_by_a_hair(tmp_path, keys, x):
    bench = Bench(tmp_path, PARAMETERS + keys)
    first, second, third = (bench.sent(x) for _ in range(3))
    assert first == third == x != second
    assert second == pytest.approx(x, abs=2e-9)
    assert int(second) == x if keys else 0 <= second <= 1


@pytest.mark.parametrize("was_read", [False, True])
def test_an_abort_withdraws_the_setting_and_expects_an_answer_if_it_was_read(
    tmp_path, monkeypatch, was_read
):
    bench = Bench(tmp_path)

    def abort(_):
        if was_read:
            os.utime(bench.input)
        raise Interrupted

    with monkeypatch.context() as patch:
        patch.setattr(exchange.Exchange, "_await_answer", abort)
        with pytest.raises(Interrupted):
            bench.fire().result(60)
    assert not bench.input.exists()
    if was_read:
        with pytest.raises(NotReady, match="earlier shot"):
            bench.fire().result(60)
        bench.output.write_text("cost = -99\n")
    assert bench.sent(0.25) == 0.25


def test_a_setting_left_by_a_kill_may_have_been_taken_just_now(tmp_path):
    bench = Bench(tmp_path)
    (tmp_path / "data" / "exchange.json").write_text('{"on_offer": true, "expected_until": 1.0}')
    with pytest.raises(NotReady, match="earlier shot"):
        bench.fire().result(60)


def test_mat_files(tmp_path):
    bench = Bench(tmp_path, suffix="mat")
    shot = bench.fire(0.25)
    assert loadmat(bench.input)["params"].tolist() == [[0.25]]
    savemat(bench.output, {"cost": 3.5, "bad": False, "image": "a.png"}, do_compression=True)
    assert shot.result(60) == {"cost": 3.5, "bad": False, "image": "a.png"}


def test_a_time_out_pauses_and_the_late_answer_is_no_cost(lab):
    lab.write(
        PARAMETERS + '[optimizer]\nstrategy = "random"\n[stop]\nshots = 2\n'
        "[shot]\ntimeout = 2\n[shot.files]\n"
    )
    source, answer = lab.folder / "exp_input.txt", lab.folder / "exp_output.txt"
    lab.serve("--start")
    eventually(source.exists)
    source.unlink()
    assert "no result within 2 s" in lab.until(state="paused")["reason"]
    # The run is resumed while the experiment is still at the old shot.
    lab.client.resume()
    lab.until(lambda status: "earlier shot" in (status["waiting_for"] or ""))
    answer.write_text("cost = -99\n")

    def experiment():
        while lab.daemon.poll() is None:
            if not source.exists():
                time.sleep(0.01)
                continue
            x = float(source.read_text()[14:-3])
            source.unlink()
            answer.write_text(f"cost = {x}\n")

    threading.Thread(target=experiment, daemon=True).start()
    # On a busy computer the test's own experiment may miss the deadline too.
    while lab.until(lambda status: status["state"] != "running")["state"] == "paused":
        lab.client.resume()
    with lab.log() as log:
        assert len(log) == 2
        assert log.cost == pytest.approx(log.parameters["x"], abs=1e-8)
