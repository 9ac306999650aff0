"""Simulated instruments on a GPIB bus, behind an adapter that follows the Prologix manual."""

import os
import re
import select
import socket
import threading
import time
import tty
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from shotloop.drivers import Curve, InstrumentError, TransportError, load_driver
from shotloop.simulators.instruments.syntax import take_message
from shotloop.simulators.stand_ins import MODELS

BUS = {8: "srs-sr830", 5: "rigol-dp800", 10: "keysight-33500", 7: "keysight-infiniivision"}
LINE = re.compile(rb"((?:\x1b.|[^\x1b\r\n])*+)[\r\n]", re.DOTALL)


class Adapter:
    def __init__(self):
        self.instruments = {number: MODELS[name]() for number, name in BUS.items()}
        self.instruments[8].use_gpib()
        self.settings = {"addr": "8", "auto": "0", "eos": "0", "savecfg": "1", "read_tmo_ms": "500"}
        self.replies = {}
        self.ready_at = {}  # when a slow instrument will talk
        self.lag = 0.0  # of the next reply, on its way back
        self.saves = 0
        self.closing = threading.Event()

    def serve(self, descriptor):
        received = b""
        while not self.closing.is_set():
            if select.select([descriptor], [], [], 0.02)[0]:
                if not (data := os.read(descriptor, 65_536)):
                    return
                received += data
            while found := LINE.match(received):
                received = received[found.end() :]
                os.write(descriptor, self.answer(found[1]))

    def answer(self, line):
        number = int(self.settings["addr"])
        if not line.startswith(b"++"):
            data = re.sub(rb"\x1b(.)|\+", lambda found: found[1] or b"", line, flags=re.DOTALL)
            message = take_message(bytearray(data + b"\n"))
            if message and number in self.instruments:
                self.replies[number] = self.instruments[number].execute(message)
            return b""
        name, _, argument = line[2:].decode().partition(" ")
        if name == "ver":
            return b"Prologix GPIB-USB Controller version 6.107\r\n"
        if name == "read":
            if time.monotonic() < self.ready_at.get(number, 0):
                return b""
            lag, self.lag = self.lag, 0
            time.sleep(lag)
            return self.replies.pop(number, b"")
        if name == "clr":
            self.replies.pop(number, None)
        else:
            self.settings[name] = argument
            self.saves += self.settings["savecfg"] == "1"
        return b""


@pytest.fixture(params=["socket", "serial"])
def adapter(request, stack):
    adapter = Adapter()
    if request.param == "serial":
        near, far = os.openpty()
        tty.setraw(far)
        stack.callback(os.close, near)
        stack.callback(os.close, far)
        adapter.address = f"ASRL{os.ttyname(far)}::INSTR"
        thread = threading.Thread(target=adapter.serve, args=[near])
    else:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(0.02)
        adapter.address = f"TCPIP::127.0.0.1::{listener.getsockname()[1]}::SOCKET"

        def one_client_at_a_time():
            while not adapter.closing.is_set():
                with suppress(OSError), listener.accept()[0] as client:
                    adapter.serve(client.fileno())

        thread = threading.Thread(target=one_client_at_a_time)
    thread.start()
    stack.callback(thread.join)
    stack.callback(adapter.closing.set)
    return adapter


@pytest.fixture
def connect(adapter, stack):
    def start(number):
        address = f"GPIB0::{number}::INSTR via {adapter.address}"
        driver = load_driver(BUS[number])("device", address, timeout=20)
        stack.callback(driver.close)
        driver.open()
        return driver

    return start


def test_instruments_share_the_adapter_from_their_own_threads(adapter, connect):
    def exercise(job):
        driver, quantity, value = job
        driver.set(quantity, value)
        return {driver.get(quantity) for _ in range(20)}

    jobs = [
        (connect(8), "amplitude", 0.5),
        (connect(5), "ch1.voltage", 2),
        (connect(10), "ch1.frequency", 2e6),
    ]
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(exercise, jobs)) == [{value} for _, _, value in jobs]
    jobs[0][0].close()
    assert jobs[1][0].get("ch1.voltage") == 2
    assert adapter.saves == 0


def test_blocks_go_both_ways(adapter, connect):
    generator, scope = connect(10), connect(7)
    knots, times = np.random.default_rng(0).uniform(-2, 2, 50), np.linspace(0, 1, 50)
    generator.set("ch1.high_impedance", True)
    generator.set("ch1.output", True)
    generator.set("ch1.waveform", Curve(times, knots))
    generator.do("trigger")
    assert adapter.instruments[10].played(1, times) == pytest.approx(knots, abs=1e-5)
    adapter.instruments[7].source = lambda channel: (np.array([-5e-3, 5e-3]), np.array([-5, 5]))
    scope.arm(["ch1.trace"])
    scope.do("trigger")
    trace = scope.get("ch1.trace")
    assert trace.values == pytest.approx(1000 * trace.times, abs=0.021)


def test_a_slow_instrument_is_waited_for_and_holds_up_no_other(adapter, connect):
    lock_in, supply = connect(8), connect(5)
    adapter.ready_at[8] = np.inf
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(lock_in.get, "amplitude")
        while 8 not in adapter.replies:
            time.sleep(0.01)
        time.sleep(0.05)
        assert supply.get("ch1.current") == 3
        assert not slow.done()
        adapter.ready_at.clear()
        assert slow.result() == 1


def test_a_late_reply_never_reaches_another_instrument(adapter, connect):
    lock_in, supply = connect(8), connect(5)
    adapter.lag = 0.7
    with suppress(TransportError):
        assert lock_in.get("amplitude") == 1
    assert supply.get("ch1.current") == 3
    lock_in.open()
    assert lock_in.get("frequency") == 1000


def test_an_absent_instrument_is_told_from_an_absent_adapter(adapter):
    address = f"GPIB0::22::INSTR via {adapter.address}"
    with pytest.raises(TransportError, match="though the adapter answers"):
        load_driver("keysight-3446x")("meter", address, timeout=0.5).open()


def test_a_lock_in_is_not_left_mute_by_an_adapter_taken_for_its_serial_port(adapter):
    with pytest.raises(InstrumentError, match=f"via {adapter.address}"):
        load_driver("srs-sr830")("lock_in", adapter.address, timeout=20).open()
    assert adapter.instruments[8].state["interface"] == 1
