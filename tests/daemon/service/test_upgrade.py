"""Data folders left by a kill in mid-run, for each journal version. Never write them again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from shotloop.daemon import open_log
from shotloop.daemon.log.summary import summary_of

STAGES = Path(__file__).with_name("crashed_in_stages")


@pytest.mark.parametrize("name", ["crashed_0_1_0", "crashed_journal_2"])
def test_a_run_that_an_earlier_release_left_is_restored_and_carries_on(lab, name):
    crashed = Path(__file__).with_name(name)
    shutil.copytree(crashed, lab.folder / "data")
    with open_log(lab.logs()[0]) as log:
        before, events = log.rows(traces=True), log.events
    client = lab.write((crashed / "experiment.toml").read_text()).serve()

    status = client.status()
    assert (status["state"], status["cause"], status["shots"]) == ("paused", "restart", 11)
    assert status["steering"]["frozen"] == {"y": 0.5}
    assert status["steering"]["discarded"] == [[4, 5]]
    assert status["queue"] == [{"shots": 4}]
    assert client.tell(15, 0.25)["counted"], "the lab still held this shot"
    client.call("queue", runs=[])
    client.resume()
    for shot, values in client.settings():
        assert shot > 15
        assert values["y"] == 0.5
        client.tell(shot, (values["x"] - 0.5) ** 2)

    with lab.log() as log:
        assert log.path.name == lab.logs()[0].name
        assert (log.result["cause"], len(log), len(log.attempts)) == ("finished", 40, 1)
        assert log.events[: len(events)] == events
        assert log.informative.sum() == 38
        for old, new in zip(before, log.rows(0, 11, traces=True), strict=True):
            assert (old.number, old.values, old.cost) == (new.number, new.values, new.cost)
            assert old.readings["trace"].tolist() == new.readings["trace"].tolist()


def readings(shot, values):
    """What the lab of `STAGES` told of each shot. It gave the room with each `ask`."""
    return {
        "atoms": 9 - (values["x"] - 0.5) ** 2 - values["y"],
        "monitor": 2.0,
        "heat": values["x"],
        "orbit": [shot, 1.0, np.nan][: 2 + shot % 2],
        "trace": np.arange(300.0),
        "frame": np.full((40, 25), shot, np.uint16),
        "file": f"{shot}.png",
    }


def assert_whole(log, stage, numbers):
    header, shots = log.header, [shot for batch in log.whole_rows() for shot in batch]
    assert (header.stage, header.context, header.limits["heat"]["max"]) == (stage, ["room"], 2)
    assert (header.objective, log.parameters.units("x")) == ({"maximize": "atoms / monitor"}, "V")
    assert [shot.number for shot in shots] == list(numbers)
    for shot in shots:
        told = readings(shot.number, shot.values)
        np.testing.assert_equal(shot.readings, told | {"room": 21.5})
        assert (shot.cost, shot.readings["frame"].dtype) == (-told["atoms"] / 2, np.uint16)


def test_stored_logs_with_stages_limits_context_and_images_open_whole(tmp_path):
    coarse, fine = sorted(shutil.copytree(STAGES, tmp_path / "data").glob("*.h5"))
    with open_log(coarse) as finished, open_log(fine) as cut_short:
        assert_whole(finished, "coarse", range(6))
        assert_whole(cut_short, "fine", range(6, 9))
        assert (finished.result["cause"], cut_short.result) == ("finished", None)
    saved = summary_of(coarse)
    assert (saved.stage, saved.shots, saved.best.values["y"]) == ("coarse", 6, 0.7)
    assert saved.best.readings["heat"] < 2
    coarse.with_suffix(".result.json").unlink()
    assert summary_of(coarse) == saved


def test_a_stored_journal_with_all_those_is_restored_and_carries_on(lab):
    shutil.copytree(STAGES, lab.folder / "data")
    lab.logs()[1].unlink()  # so that every shot must come from the journal
    client = lab.write((STAGES / "experiment.toml").read_text()).serve()

    status = client.status()
    assert (status["cause"], status["stage"], status["shots"]) == ("restart", "fine", 3)
    assert status["steering"]["frozen"] == {"x": summary_of(lab.logs()[0]).best.values["x"]}
    held = status["apparatus"]["values"]
    assert client.tell(9, readings=readings(9, held))["counted"], "the lab still held this shot"
    client.resume()
    for shot, values in client.settings(context=lambda: {"room": 21.5}):
        client.tell(shot, readings=readings(shot, values))
    with lab.log() as log:
        assert_whole(log, "fine", range(6, 14))
        assert (log.result["cause"], log.result["unmet"]) == ("finished", "")
