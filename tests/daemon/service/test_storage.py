"""Stored data is never replaced by less, and never silently absent."""

import contextlib
import shutil
import sqlite3
import sys

import numpy as np
import pytest
from lab import eventually

from shotloop.daemon import BusError, open_log

EXTERNAL = """
optimizer.strategy = "random"
shot.external = true
parameters.x = { min = 0, max = 1 }
parameters.y = { min = 0, max = 1 }
"""
ALERT = f"""alert = ["{sys.executable}", "-c", "print(input(), file=open('alerts', 'a'))"]"""


def take(client, count):
    told = {}
    for _ in range(count):
        shot = client.ask()
        told[shot["shot"]] = cost = shot["values"]["x"]
        client.tell(shot["shot"], cost, readings={"trace": np.arange(1 + shot["shot"] % 3)})
    return told


def logged(path):
    with contextlib.suppress(ValueError), open_log(path) as log:
        return dict(zip(log.shots["number"].tolist(), log.cost.tolist(), strict=True))


def alerted(lab, words):
    path = lab.folder / "alerts"
    return eventually(lambda: path.exists() and words in path.read_text())


@pytest.mark.parametrize("pattern", ["*.journal", "*-wal", "*.h5", "the folder", "emptied"])
def test_files_that_are_deleted_in_mid_run_are_written_again(lab, pattern):
    client = lab.write(EXTERNAL, ALERT).serve("--start")
    told = take(client, 5)
    eventually(lambda: logged(client.status()["log"]) == told)
    if pattern == "the folder":
        shutil.rmtree(lab.folder / "data")
    elif pattern == "emptied":
        lab.logs()[0].write_bytes(b"")
    else:
        next((lab.folder / "data").glob(pattern)).unlink()
    told |= take(client, 5)
    if pattern not in ("*.h5", "emptied"):
        alerted(lab, "was deleted")
    client.stop()
    assert logged(lab.until(state="idle")["log"]) == told


def flip_a_cost(journal):
    with contextlib.closing(sqlite3.connect(journal)) as db, db:
        row, body = db.execute("SELECT id, body FROM entries WHERE kind = 'shot'").fetchall()[2]
        db.execute("UPDATE entries SET body = ? WHERE id = ?", (body[:-9] + b"x" + body[-8:], row))


def lose_the_end(journal):
    with contextlib.closing(sqlite3.connect(journal)) as db, db:
        db.execute("DELETE FROM entries WHERE id > 8")


def overwrite(journal):
    for file in journal.parent.glob("*.journal*"):
        file.write_bytes(b"not a database" * 500)


def delete(journal):
    for file in journal.parent.glob("*.journal*"):
        file.unlink()


@pytest.mark.parametrize("damage", [flip_a_cost, lose_the_end, overwrite, delete])
def test_a_damaged_journal_is_mended_from_its_log(lab, damage):
    client = lab.write(EXTERNAL, ALERT + "\nresume = true").serve()
    client.start(shots=40)
    told = take(client, 6)
    client.call("freeze", name="y", value=0.25)
    client.call("discard", first=1, last=2)
    told |= take(client, 2)
    path = client.status()["log"]
    eventually(lambda: logged(path) == told)
    lab.daemon.kill()
    lab.daemon.wait()
    damage(next(lab.folder.glob("data/*.journal")))

    status = lab.serve().status()
    assert (status["state"], status["shots"], status["budget"]) == ("paused", 8, 40)
    assert (status["steering"]["frozen"], status["steering"]["discarded"]) == (
        {"y": 0.25},
        [[1, 2]],
    )
    alerted(lab, "was mended from the log")
    client.resume()
    later = take(client, 2)
    assert min(later) > max(told)
    client.stop()
    assert logged(lab.until(state="idle")["log"]) == told | later
    with open_log(path) as log:
        np.testing.assert_equal(log.readings["trace"][:2], [[0, np.nan, np.nan], [0, 1, np.nan]])


def test_a_queue_that_cannot_be_stored_is_not_acknowledged(lab):
    client = lab.write(EXTERNAL).serve()
    obstacle = lab.folder / "data" / ".memory.json.draft"
    lab.until(lambda _: (lab.folder / "data" / "memory.json").exists())
    obstacle.mkdir()
    with pytest.raises(BusError) as refusal:
        client.call("queue", runs=[{"shots": 3}])
    assert refusal.value.code == "storage"
    assert (client.best(), client.front()) == (None, []), "queries need no disk"
    obstacle.rmdir()
    lab.until(storage_error=None)
    lab.daemon.kill()
    assert lab.serve().status()["queue"] == [{"shots": 3}]
