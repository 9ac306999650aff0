import os
import socket
import uuid

import pytest

from shotloop.daemon.service.notify import Notifier


@pytest.fixture(params=["path", "abstract"])
def manager(request, tmp_path, monkeypatch):
    """Returns the messages that a real notify socket has had since the last call."""
    monkeypatch.chdir(tmp_path)
    name = "./notify" if request.param == "path" else f"@shotloop-{uuid.uuid4()}"
    monkeypatch.setenv("NOTIFY_SOCKET", name)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
        line.bind(name.replace("@", "\0"))
        line.setblocking(False)

        def messages():
            heard = []
            while True:
                try:
                    heard.append(line.recv(4096).decode())
                except BlockingIOError:
                    return heard

        yield messages


def test_each_step_of_a_life_is_one_datagram(manager):
    notifier = Notifier()
    notifier.ready()
    notifier.status("running: 3 shots, 5 µK")
    notifier.status("running: 3 shots, 5 µK")
    notifier.stopping()
    notifier.extend(1.5)
    assert manager() == [
        "READY=1",
        "STATUS=running: 3 shots, 5 µK",
        "STOPPING=1",
        "EXTEND_TIMEOUT_USEC=1500000",
    ]


def test_a_status_cannot_smuggle_in_another_assignment(manager):
    Notifier().status("paused\nMAINPID=1")
    assert manager() == ["STATUS=paused MAINPID=1"]


def test_beats_come_four_times_a_period(manager, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "8000000")
    monkeypatch.setenv("WATCHDOG_PID", str(os.getpid()))
    notifier = Notifier()
    for tick in range(800):
        notifier.beat(tick / 100)
    assert manager() == ["WATCHDOG=1"] * 4


@pytest.mark.parametrize("variables", [{}, {"WATCHDOG_USEC": "1000", "WATCHDOG_PID": "1"}])
def test_no_beats_without_a_watchdog_of_our_own(manager, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    Notifier().beat(0.0)
    assert manager() == []


def test_only_the_first_notifier_speaks_so_children_cannot(manager):
    Notifier()
    Notifier().ready()
    assert "NOTIFY_SOCKET" not in os.environ
    assert manager() == []


def test_a_manager_that_stops_reading_holds_nothing_up(manager):
    notifier = Notifier()
    for count in range(3000):
        notifier.status(str(count))
    assert 0 < len(manager()) < 3000
    notifier.status("2999")
    assert manager() == ["STATUS=2999"]
