"""Data folders left by a kill in mid-run, one for each journal version. Never write them again."""

import shutil
from pathlib import Path

import pytest

from shotloop.daemon import open_log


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
