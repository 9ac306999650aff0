"""Readings of two or more dimensions."""

import json
from pathlib import Path

import h5py
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from shotloop.daemon import open_log
from shotloop.daemon.core.records import Header, Shot
from shotloop.daemon.log.journal import Journal
from shotloop.daemon.objective.outcome import storable
from shotloop.daemon.streamer.stream import LogStream

CAMERA = """
import numpy as np
def shot(values):
    frame = np.zeros((200, 300), np.uint16)
    frame[50:60, 70:90] = 1000 * values["x"]
    return {"frame": frame, "handle": object()}
def cost(readings):
    frame = readings["frame"]
    assert frame.dtype == np.uint16
    frame //= 2
    return -float(frame.max())
"""
TEXT = """
parameters.x = { min = 0, max = 1 }
shot.function = "camera.py:shot"
objective.function = "camera.py:cost"
stop.shots = 5
"""
images = arrays(
    st.sampled_from(["u1", ">u2", "<i4", "<f4", "?"]),
    array_shapes(min_dims=2, max_dims=3, max_side=4),
)


def test_an_image_is_logged_as_it_was_taken_and_what_cannot_be_is_said_once(lab):
    done = lab.write(TEXT, camera=CAMERA).cli("run", lab.config, "--json")
    assert done.stderr.count("the reading 'handle' cannot be logged") == 1
    with h5py.File(json.loads(done.stdout)["log"]) as file:
        frames, expected = file["readings/frame"], (1000 * file["parameters/x"][:]).astype(int)
        assert (frames.dtype, frames.shape) == (np.uint16, (5, 200, 300))
        assert frames.id.get_storage_size() < frames.nbytes / 20
        assert frames[:, 55, 80].tolist() == expected.tolist()
        assert file["shots/cost"][:].tolist() == (-(expected // 2)).tolist()


def test_an_external_lab_can_tell_an_image(lab):
    client = lab.write("parameters.x = { min = 0, max = 1 }\nshot.external = true").serve("--start")
    client.tell(client.ask()["shot"], 1.0, readings={"frame": np.eye(3, dtype=np.uint8)})
    client.stop()
    with lab.log() as log:
        assert log.readings.image("frame", 0).tolist() == np.eye(3).tolist()
        assert "frame" not in log.columns()


@settings(max_examples=25)
@given(st.lists(st.none() | images, min_size=1, max_size=5))
def test_images_of_any_type_shape_and_order_come_back_whole(tmp_path_factory, frames):
    folder = tmp_path_factory.mktemp("images")
    journal = Journal(folder / "a.journal", create=True)
    journal.commit([Header("a", {"x": {"min": 0, "max": 1}}, 0.0)])
    stream = LogStream(journal.path, folder / "a.h5")
    for number, frame in enumerate(frames):
        readings = storable({} if frame is None else {"frame": frame.T})[0]
        journal.commit([Shot(number, {"x": 0.5}, readings=readings)])
        stream.catch_up()
    stream.seal()
    with open_log(folder / "a.h5") as log:
        for frame, row in zip(frames, next(log.whole_rows()), strict=True):
            found = list(row.readings.values())
            assert [each.dtype.name for each in found] == (
                [] if frame is None else [frame.dtype.name]
            )
            np.testing.assert_equal(found, [] if frame is None else [frame.T])


def test_a_log_of_format_2_opens():
    """Never write this file again."""
    with open_log(Path(__file__).parent / "log" / "format_2.h5") as log:
        assert log.readings.image("frame", 0).tolist() == [[0, 1, 2], [3, 4, 5]]
        assert log.readings.image("frame", 1) is None
        assert log.readings.image("frame", 2).tolist() == [[7]]
        assert log.readings["frame"].dtype == np.uint16
