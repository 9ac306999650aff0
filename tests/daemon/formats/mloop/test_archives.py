import math

import numpy as np
import pytest
from scipy.io import savemat

from shotloop.daemon import open_log
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.formats.mloop.archives import read_archive, read_archive_for
from shotloop.daemon.formats.mloop.matlab import parse_mat


def controller(shots=3, width=2):
    """An interrupted run, whose second shot was bad though it had the lowest cost."""
    return {
        "archive_type": "controller",
        "out_params": [np.arange(width) + 0.25 * shot for shot in range(shots + 1)],
        "out_type": ["random", "neural_net", "random", "random"][: shots + 1],
        "in_costs": [2.5, -9.0, np.float64(1.5)][:shots],
        "in_uncers": [0.0, 0.0, 0.1][:shots],
        "in_bads": [False, True, False][:shots],
        "in_extras": [{"atoms": 5.0, "image": "a.png"}, {}, {}][:shots],
        "start_datetime": "2025-03-31_14-05",
        "num_params": width,
        "min_boundary": np.zeros(width),
        "max_boundary": np.full(width, 4.0),
        "param_names": ["x", "long name"][:width],
    }


def as_text(entries):
    return "".join(f"{key}={value!r}".replace("\n", "") + "\n" for key, value in entries.items())


def saved(folder, entries, suffix="txt"):
    path = folder / f"archive.{suffix}"
    savemat(path, entries) if suffix == "mat" else path.write_text(as_text(entries))
    return path


@pytest.mark.parametrize("suffix", ["txt", "mat"])
@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("shots", [0, 1, 3])
def test_a_controller_archive_becomes_a_log(tmp_path, suffix, width, shots):
    path = saved(tmp_path, controller(shots, width), suffix)
    read_archive(path).save(tmp_path / "log.h5", path)
    with open_log(tmp_path / "log.h5") as log:
        assert list(log.space.names) == ["x", "long name"][:width]
        assert log.parameters["x"].tolist() == [0, 0.25, 0.5][:shots]
        assert log.shots["source"].tolist() == ["random", "neural_net", "random"][:shots]
        assert log.shots["status"].tolist() == ["ok", "bad", "ok"][:shots]
        np.testing.assert_equal(log.cost, [2.5, math.nan, 1.5][:shots])
        np.testing.assert_equal(log.shots["uncertainty"], [math.nan, math.nan, 0.1][:shots])
        assert not shots or log.rows()[0].readings == {"atoms": 5, "image": "a.png"}


@pytest.mark.parametrize("suffix", ["txt", "mat"])
@pytest.mark.parametrize("indices", [[1], [[], [1]]])
def test_a_learners_stand_in_costs_are_bad_shots(tmp_path, suffix, indices):
    entries = {
        "num_params": 1,
        "param_names": [""],
        "all_params": np.array([[0.0], [1.0], [2.0]]),
        "all_costs": np.array([3.0, 3.0, 1 / 3]),
        "best_cost": 1 / 3,
        "bad_run_indexs": indices if suffix == "txt" else [1],
    }
    shots = read_archive(saved(tmp_path, entries, suffix)).shots
    np.testing.assert_equal([shot.cost for shot in shots], [3, math.nan, 1 / 3])
    assert shots[2].values == {"param1": 2}


def test_an_archive_cut_anywhere_gives_its_right_shots_or_an_error(tmp_path):
    text, path, outcomes = as_text(controller()), tmp_path / "cut.txt", set()
    for length in range(len(text)):
        path.write_text(text[:length])
        try:
            past = read_archive(path)
        except InputError:
            outcomes.add("refused")
            assert length < text.index("in_uncers")
        else:
            outcomes.add("read")
            assert [shot.cost for shot in past.shots[::2]] == [2.5, 1.5]
            assert past.shots[1].status == "bad" or "in_bads" in " ".join(past.notes)
    assert outcomes == {"refused", "read"}


def test_a_labs_own_objects_do_not_cost_it_the_shots(tmp_path):
    past = read_archive(saved(tmp_path, controller() | {"in_extras": [{"camera": object()}] * 3}))
    assert len(past.shots) == 3
    assert "in_extras could not be read" in past.notes[0]


def test_columns_become_the_experiments_waveform(tmp_path):
    past = read_archive_for(saved(tmp_path, controller()), {"ramp": {"knots": 2}})
    assert past.shots[1].values == {"ramp": [0.25, 1.25]}
    assert past.parameters == {"ramp": {"min": 0, "max": 4, "knots": 2}}


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("a.pkl", b"", "could run code"),
        ("a.mat", b"MATLAB 7.3 MAT-file", "-v7"),
        ("a.mat", b"nonsense" * 50, "not a whole .mat"),
        ("a.txt", b"x,cost\n1,2\n", "is it an M-LOOP archive"),
        ("a.txt", b"archive_type='random_learner'", "controller archive"),
        ("a.txt", b"num_params=2\nout_params=[[1,2]]\nin_costs=[1,2]", "lacks a finite setting"),
    ],
)
def test_other_files_are_refused(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=reason):
        read_archive(tmp_path / name)


def test_a_mat_file_may_not_unpack_beyond_the_limit(tmp_path):
    savemat(tmp_path / "a.mat", {"cost": np.zeros(100_000)}, do_compression=True)
    with pytest.raises(InputError, match="unpacks to more than 10000 bytes"):
        parse_mat((tmp_path / "a.mat").read_bytes(), "a.mat", 10_000)
