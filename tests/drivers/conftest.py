import socket
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest

from shotloop.drivers import load_driver
from shotloop.simulators import Bench, Faults
from shotloop.simulators.stand_ins import MODELS

PATIENT = 20  # seconds; for exchanges that are meant to succeed, however loaded the machine


@contextmanager
def _peer(behave):
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def serve():
            with suppress(OSError), listener.accept()[0] as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                behave(connection)

        threading.Thread(target=serve, daemon=True).start()
        yield f"TCPIP::127.0.0.1::{listener.getsockname()[1]}::SOCKET"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def peer(stack):
    """Serves one connection with a function of the socket, and gives its address."""
    return lambda behave: stack.enter_context(_peer(behave))


@pytest.fixture
def transcript(stack, peer):
    """An open driver whose instrument expects exactly these lines.

    A line is a command, or a pair of a query and its reply.
    """

    def start(driver_class, lines, *, end=b"\n"):
        if isinstance(driver_class, str):
            driver_class = load_driver(driver_class)
        pairs = [line if isinstance(line, tuple) else (line, None) for line in lines]
        expected = [_bytes(sent) + b"\n" for sent, _ in pairs]
        heard, opened, finished = [], threading.Event(), threading.Event()

        def behave(connection):
            stream = connection.makefile("rb")
            while stream.peek(1) and not opened.is_set():
                line = stream.readline()
                if b"?" in line:
                    connection.sendall((b"Maker,Model,1,1" if b"IDN" in line else b"0") + end)
            for command, (_, reply) in zip(expected, pairs, strict=True):
                heard.append(stream.read(len(command)))
                if heard[-1] != command:
                    break
                if reply is not None:
                    connection.sendall(_bytes(reply) + end)
            else:
                heard.extend(stream.readlines())
            finished.set()

        def verify():
            driver.close()
            assert finished.wait(PATIENT)
            assert heard == expected

        driver = driver_class("device", peer(behave), timeout=PATIENT)
        driver.model_pattern = ""
        driver.open()
        opened.set()
        stack.callback(verify)
        return driver

    return start


@pytest.fixture
def simulated(stack):
    """An open driver, its simulated instrument, and the bench that serves it."""

    def start(name, *, serial=False, model=None, worst_case=False):
        instrument = (model or MODELS[name])()
        instrument.worst_case = worst_case
        bench = Bench({"device": instrument}, faults=Faults(delay=0.4), serial=["device"] * serial)
        stack.enter_context(bench)
        driver = load_driver(name)("device", bench.addresses["device"], timeout=PATIENT)
        stack.callback(driver.close)
        driver.open()
        return driver, instrument, bench

    return start


def _bytes(text):
    return text if isinstance(text, bytes) else text.encode()
