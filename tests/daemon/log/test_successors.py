"""Windows' rule that an open file can be neither replaced nor deleted, imposed on any system."""

import random
from pathlib import Path

import pytest

from shotloop.daemon.core import platform
from shotloop.daemon.log import successors


@pytest.fixture
def held(monkeypatch):
    held = set()

    def refusing(method):
        def call(*paths):
            if held & set(map(Path, paths)):
                raise PermissionError
            return method(*paths)

        return call

    monkeypatch.setattr(platform, "RENAMES_OPEN_FILES", False)
    monkeypatch.setattr(platform, "_FILE_PATIENCE", 0)
    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    return held


def test_the_newest_version_is_found_whatever_readers_hold(tmp_path, held):
    rng, log, draft = random.Random(0), tmp_path / "a[1].h5", tmp_path / "draft"
    places = set()
    for version in map(str, range(100)):
        draft.write_text(version)
        places.add(place := successors.put_in_place(draft, log))
        assert place.read_text() == version
        held ^= {rng.choice(sorted(tmp_path.iterdir()))}
        assert successors.is_free(log) == (log not in held)
        if rng.random() < 0.3:
            successors.promote_all(tmp_path)
        assert successors.newest(log).read_text() == version
    assert len(places) > 2
    held.clear()
    assert not successors.promote_all(tmp_path)
    assert (list(tmp_path.iterdir()), log.read_text()) == ([log], "99")
