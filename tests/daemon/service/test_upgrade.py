"""A data folder that release 0.1.0 left when it was killed in mid-run. Never write it again."""

import shutil
from pathlib import Path

from shotloop.daemon import open_log

CRASHED = Path(__file__).with_name("crashed_0_1_0")


def test_a_run_that_an_earlier_release_left_is_restored_and_carries_on(lab):
    shutil.copytree(CRASHED, lab.folder / "data")
    with open_log(lab.logs()[0]) as log:
        before, events = log.rows(traces=True), log.events
    client = lab.write((CRASHED / "experiment.toml").read_text()).serve()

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
