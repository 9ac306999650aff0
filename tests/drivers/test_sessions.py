"""Opening: missing libraries, and protocols that would outlast the timeout."""

import importlib.util
import socket
import struct
import threading
from contextlib import suppress

import pytest

from shotloop.drivers import TransportError, load_driver
from shotloop.drivers.transport import Transport

HEADER = struct.Struct("!2sBBIQ")  # of a HiSLIP message
DATA_END = 7


@pytest.mark.parametrize(
    ("modules", "address", "backend", "advice"),
    [
        (["usb"], "USB0::0x1313::0x8078::SERIAL::INSTR", "@py", r"pyusb .*shotloop\[usb\]"),
        (["gpib", "gpib_ctypes"], "GPIB0::8::INSTR", "@py", r"shotloop\[gpib\]"),
        ([], "ASRL/no/such/port::INSTR", "/no/such/libvisa.so@ivi", "VISA library"),
        ([], "PRLGX-ASRL::/no/such/port::INTFC", "@py", "GPIB0::8::INSTR via"),
        ([], "GPIB0::31::INSTR via ASRL/no/such/port::INSTR", "@py", "from 0 to 30"),
    ],
)
def test_the_true_cause_is_named(modules, address, backend, advice):
    if any(map(importlib.util.find_spec, modules)):
        pytest.skip("the library is installed, and a real instrument might answer")
    with pytest.raises(TransportError, match=advice) as failure:
        load_driver("thorlabs-pm100")("meter", address, backend=backend).open()
    assert "cable" not in str(failure.value)


@pytest.mark.parametrize(
    "form", ["TCPIP::127.0.0.1,{}::INSTR", "TCPIP::127.0.0.1::hislip0,{}::INSTR"]
)
def test_opening_gives_up_on_a_silent_peer_by_its_own_timeout(form):
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(TransportError, match=r"no answer within 0.1 s"),
    ):
        Transport(form.format(silent.getsockname()[1]), "@py", 0.1, {})


@pytest.fixture
def hislip(stack):
    """A transport whose peer answers one message with these bytes, or hangs up."""

    def start(reply):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))

        def answer(connection, kind, payload=b""):
            *_, parameter, length = HEADER.unpack(connection.recv(HEADER.size, socket.MSG_WAITALL))
            if length:
                connection.recv(length, socket.MSG_WAITALL)
            if payload is not None:
                echoed = parameter if kind == DATA_END else 0
                connection.sendall(HEADER.pack(b"HS", kind, 0, echoed, len(payload)) + payload)

        def serve():
            with suppress(OSError), listener.accept()[0] as data:
                answer(data, 1)
                with listener.accept()[0] as control:
                    answer(control, 18)
                    answer(control, 16, struct.pack("!Q", 1 << 20))
                    answer(data, DATA_END, reply)
                    if reply is not None:
                        data.recv(1)

        threading.Thread(target=serve, daemon=True).start()
        address = f"TCPIP::127.0.0.1::hislip0,{listener.getsockname()[1]}::INSTR"
        transport = Transport(address, "@py", 20, {"read_termination": "\n"})
        stack.callback(transport.close)
        transport.write(b"DATA?")
        return transport

    return start


def test_a_block_over_hislip(hislip):
    assert hislip(b"#14a\nb\n\n").read_block() == b"a\nb\n"


@pytest.mark.parametrize(("reply", "message"), [(b"#19abc\n", "shorter"), (None, "closed")])
def test_a_block_over_hislip_that_ends_early(hislip, reply, message):
    with pytest.raises(TransportError, match=message):
        hislip(reply).read_block()
