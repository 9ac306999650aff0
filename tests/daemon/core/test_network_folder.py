import pytest

from shotloop.daemon.core import platform
from shotloop.daemon.core.errors import InputError
from shotloop.daemon.core.locks import lock_data_folder


def test_a_data_folder_on_a_network_mount_is_refused_before_it_is_made(tmp_path, monkeypatch):
    mounts = platform.linux_mounts(
        "/dev/sda1 / ext4 rw 0 0\n"
        f"systemd-1 {tmp_path}/lab\\040share autofs rw 0 0\n"
        f"//server/lab {tmp_path}/lab\\040share cifs rw 0 0\n"
        f"tmpfs {tmp_path}/lab\\040share/scratch tmpfs rw 0 0\n"
    )
    monkeypatch.setattr(platform, "linux_mounts", lambda _: mounts)
    (tmp_path / "link").symlink_to("lab share")
    for folder in ("lab share", "lab share/data", "link/data"):
        with pytest.raises(InputError, match="network drive"), lock_data_folder(tmp_path / folder):
            pass
    assert not (tmp_path / "lab share").exists()
    for folder in ("lab share 2", "lab share/scratch/data"):
        with lock_data_folder(tmp_path / folder):
            assert (tmp_path / folder).is_dir()


def test_a_data_folder_that_the_bus_could_not_name_is_refused(tmp_path):
    with pytest.raises(InputError, match="not UTF-8"), lock_data_folder(tmp_path / "d\udcff"):
        pass
