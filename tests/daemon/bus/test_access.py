import contextlib
import json
import random
import socket
import stat
import subprocess
import sys

import pytest
import zmq

from shotloop.daemon.bus.access import bind_bus, check_access
from shotloop.daemon.bus.keys import add_client

# Milliseconds to wait for a message that should come, and for one that should not.
PATIENCE, SILENCE = 20_000, 300


@pytest.fixture
def context():
    context = zmq.Context()
    yield context
    context.destroy(linger=0)


@pytest.fixture
def bound(context):
    """Binds a bus to free ports, and gives it with its command port."""
    with contextlib.ExitStack() as stack:

        def bind(host="127.0.0.1", **access):
            for port in random.sample(range(20_000, 30_000), 50):
                with contextlib.suppress(OSError):
                    bus = bind_bus(context, f"tcp://{host}:{port}", **access)
                    return stack.enter_context(bus), port
            pytest.fail("no free port")

        yield bind


@pytest.fixture
def keys(tmp_path):
    add_client(tmp_path / "keys", "lab", tmp_path / "lab.key")
    return tmp_path / "keys"


def connect(context, kind, port, *, key=None, source="127.0.0.1"):
    client = context.socket(kind)
    client.linger = 0
    if key is not None:
        found = {name: text.encode() for name, text in json.loads(key.read_text()).items()}
        client.curve_publickey, client.curve_secretkey = found["public"], found["secret"]
        client.curve_serverkey = found["server"]
    client.connect(f"tcp://{source}:0;127.0.0.1:{port}")
    return client


def heard(context, bus, port, wait, message=b"{}", **client):
    with connect(context, zmq.REQ, port, **client) as sender:
        # If the refusal comes first, there is no peer, and a blocking send would wait for ever.
        with contextlib.suppress(zmq.Again):
            sender.send(message, zmq.NOBLOCK)
        return bool(bus.commands.poll(wait)) and bus.commands.recv_multipart()[-1] == message


def hears_events(context, bus, port, wait, **client):
    with connect(context, zmq.SUB, port + 1, **client) as listener:
        listener.subscribe(b"")
        for _ in range(wait // 20):
            bus.events.send(b"event")
            if listener.poll(20):
                return True
    return False


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_plain_local_client_is_served(context, bound, host):
    bus, port = bound(host)
    assert heard(context, bus, port, PATIENCE)
    assert hears_events(context, bus, port, PATIENCE)


def test_an_http_post_is_not_taken_for_a_command(context, bound):
    def arrives(router, port, wait):
        # The oldest framing reads "P" as a length, and so skips 81 bytes as the peer's identity.
        head = b"POST / HTTP/1.1\r\nHost: localhost\r\nX: ".ljust(77, b"x") + b"\r\n\r\n"
        with socket.create_connection(("127.0.0.1", port)) as browser:
            browser.sendall(head + b"\x01\x01\x03\x00{}")
            return bool(router.poll(wait))

    with context.socket(zmq.ROUTER) as undefended:
        assert arrives(undefended, undefended.bind_to_random_port("tcp://127.0.0.1"), PATIENCE)
    bus, port = bound()
    assert not arrives(bus.commands, port, SILENCE)


def test_an_oversize_frame_is_dropped(context, bound):
    bus, port = bound(max_frame=1000)
    assert not heard(context, bus, port, SILENCE, b"x" * 1001)
    assert heard(context, bus, port, PATIENCE, b"x" * 1000)


def test_only_listed_keys_get_in_and_the_list_is_live(context, bound, keys, tmp_path, caplog):
    bus, port = bound(keys=keys)
    key = tmp_path / "new.key"
    add_client(keys, "new", key)
    assert heard(context, bus, port, PATIENCE, key=key)
    assert hears_events(context, bus, port, PATIENCE, key=key)

    (keys / "clients" / "new.pub").unlink()
    for client in ({"key": key}, {}):
        assert not heard(context, bus, port, SILENCE, **client)
        assert not hears_events(context, bus, port, SILENCE, **client)
    assert heard(context, bus, port, PATIENCE, key=tmp_path / "lab.key")
    assert caplog.text.count("its key is not listed") == 1


def test_nobody_gets_in_once_the_gate_is_gone(context, bound, keys, tmp_path):
    bus, port = bound(keys=keys)
    bus._gate.close()
    assert not heard(context, bus, port, SILENCE, key=tmp_path / "lab.key")


def test_an_unreadable_list_admits_nobody_until_it_is_mended(context, bound, keys, tmp_path):
    bus, port = bound(keys=keys)
    listing = keys / "clients" / "lab.pub"
    listing.rename(tmp_path / "aside")
    listing.mkdir()
    assert not heard(context, bus, port, SILENCE, key=tmp_path / "lab.key")
    listing.rmdir()
    (tmp_path / "aside").rename(listing)
    assert heard(context, bus, port, PATIENCE, key=tmp_path / "lab.key")


def test_only_allowed_addresses_and_this_computer_get_in(context, bound):
    bus, port = bound(allow=["127.0.0.2", "127.0.1.0/24"])
    assert not heard(context, bus, port, SILENCE, source="127.0.0.3")
    assert not hears_events(context, bus, port, SILENCE, source="127.0.0.3")
    for source in ("127.0.0.1", "127.0.0.2", "127.0.1.9"):
        assert heard(context, bus, port, PATIENCE, source=source)


def test_keys_and_addresses_together_must_both_be_right(context, bound, keys, tmp_path):
    bus, port = bound(keys=keys, allow=["127.0.0.2"])
    assert not heard(context, bus, port, SILENCE, source="127.0.0.3", key=tmp_path / "lab.key")
    assert not heard(context, bus, port, SILENCE, source="127.0.0.2")
    assert heard(context, bus, port, PATIENCE, source="127.0.0.2", key=tmp_path / "lab.key")


@pytest.mark.parametrize(("shift", "purpose"), [(0, "commands"), (-1, "events")])
def test_a_busy_port_is_named(context, bound, shift, purpose):
    _, port = bound()
    with pytest.raises(OSError, match=f"{purpose} on tcp://127.0.0.1:{port}: .* Another daemon"):
        bind_bus(context, f"tcp://127.0.0.1:{port + shift}")


@pytest.mark.parametrize("text", [None, "", "[]", '{"public": "a", "secret": "b"}'])
def test_damaged_server_keys_stop_the_daemon(context, keys, text):
    (keys / "server.json").unlink()
    if text is not None:
        (keys / "server.json").write_text(text)
    with pytest.raises(ValueError, match="Cannot read the daemon's keys"):
        bind_bus(context, "tcp://127.0.0.1:20000", keys=keys)


@pytest.mark.parametrize("host", ["*", "0.0.0.0", "192.0.2.1", "[::]"])
def test_another_address_needs_keys_or_a_list(host, tmp_path):
    address = f"tcp://{host}:5710"
    with pytest.raises(ValueError, match="shotloop keys"):
        check_access(address, None, [])
    check_access(address, tmp_path, [])
    check_access(address, None, ["192.0.2.7"])


@pytest.mark.parametrize(
    ("address", "allow", "complaint"),
    [
        ("127.0.0.1:5710", [], "must look like"),
        ("ipc:///tmp/bus", [], "must look like"),
        ("tcp://127.0.0.1:65535", [], "must look like"),
        ("tcp://127.0.0.1:0", [], "must look like"),
        ("tcp://127.lab.example:5710", [], "an IP address"),
        ("tcp://*:5710", ["lab-pc"], "neither an IP address"),
        ("tcp://*:5710", ["0.0.0.0/0"], "admits everybody"),
    ],
)
def test_mistakes_are_explained(address, allow, complaint):
    with pytest.raises(ValueError, match=complaint):
        check_access(address, None, allow)


def test_secret_keys_are_private_and_never_replaced(keys, tmp_path):
    secrets = [keys / "server.json", tmp_path / "lab.key"]
    before = [path.read_text() for path in secrets]
    assert [stat.S_IMODE(path.stat().st_mode) for path in secrets] == [0o600, 0o600]
    add_client(keys, "second", tmp_path / "second.key")
    for name, file in [("lab", "other.key"), ("other", "lab.key"), ("../up", "up.key")]:
        with pytest.raises(ValueError, match=r"exists|cannot name"):
            add_client(keys, name, tmp_path / file)
    assert [path.read_text() for path in secrets] == before
    assert sorted(path.name for path in keys.glob("clients/*")) == ["lab.pub", "second.pub"]


def test_binding_needs_nothing_slow():
    code = "import sys, shotloop.daemon.bus.access; print({'asyncio', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
