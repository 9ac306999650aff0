"""Peers that misbehave. Each must end in a TransportError, and none in a wrong value."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from shotloop.drivers import Curve, Overload, Quantity, TransportError, load_driver, scpi_driver
from shotloop.drivers.transport import Transport
from shotloop.simulators import FAULTS

LINES = {"read_termination": "\n", "write_termination": "\n"}


@pytest.fixture
def connect(stack, peer):
    def start(behave, timeout=20):
        transport = Transport(peer(behave), "@py", timeout, LINES)
        stack.callback(transport.close)
        return transport

    return start


def test_a_refused_connection_is_reported_on_opening():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        address = f"TCPIP::127.0.0.1::{bound.getsockname()[1]}::SOCKET"
        meter = load_driver("thorlabs-pm100")("meter", address)
        with pytest.raises(TransportError, match=r"meter \(TCPIP.*cannot connect"):
            meter.open()
    assert not meter.is_open


@pytest.mark.parametrize("address", ["nonsense", "ASRL/no/such/port::INSTR"])
def test_an_unusable_address(address):
    with pytest.raises(TransportError, match="cannot connect"):
        load_driver("thorlabs-pm100")("meter", address).open()


def test_a_misspelt_attribute(peer):
    with pytest.raises(TransportError, match="no attribute 'baud'"):
        Transport(peer(lambda connection: connection.recv(1)), "@py", 20, {"baud": 9600})


def test_a_closed_peer_is_not_mistaken_for_a_slow_one(connect):
    with pytest.raises(TransportError, match="closed the connection"):
        connect(lambda connection: None).read_line()


def test_trickling_bytes_do_not_outlast_the_timeout(connect):
    def trickle(connection):
        while True:
            connection.sendall(b"1")
            time.sleep(0.005)

    with pytest.raises(TransportError, match="no complete answer"):
        connect(trickle, timeout=0.2).read_line()


def test_a_peer_that_stops_reading_does_not_outlast_the_timeout(connect, stack):
    done = threading.Event()
    stack.callback(done.set)
    with pytest.raises(TransportError):
        connect(lambda connection: done.wait(), timeout=0.2).write(b" " * 30_000_000)


def test_writes_are_not_held_back_to_be_joined(connect):
    transport = connect(lambda connection: connection.recv(1))
    assert transport._session.interface.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_block_may_hold_the_terminator(connect):
    transport = connect(lambda peer: peer.sendall(b"#6200000" + b"\n" * 200_001 + b"next\n"))
    assert transport.read_block() == b"\n" * 200_000
    assert transport.read_line() == b"next"


@pytest.mark.parametrize("reply", [b"#0abc\n", b"1.5\n", b"#2xxabc\n", b"#12abc\n", b"#9999999999"])
def test_a_malformed_block(connect, reply):
    with pytest.raises(TransportError, match="block"):
        connect(lambda connection: connection.sendall(reply)).read_block()


def test_a_reply_that_nobody_asked_for_is_not_taken_as_an_answer(peer):
    def echo_twice(connection):
        for _ in connection.makefile("rb"):
            connection.sendall(b"1\n2\n")

    table = {"x": Quantity(get="X?")}
    device = scpi_driver(table, identify=None, errors=None)("device", peer(echo_twice), timeout=20)
    device.open()
    with pytest.raises(TransportError, match="unasked"):
        device.get("x")


@pytest.mark.parametrize("serial", [False, True], ids=["socket", "serial"])
@pytest.mark.parametrize("fault", FAULTS)
def test_after_any_fault_the_next_reading_is_its_own(simulated, fault, serial):
    meter, instrument, bench = simulated("keysight-3446x", serial=serial)
    powers = (n / 1000 for n in range(1, 9))
    instrument.source = lambda name: next(powers)
    meter.set("voltage_nplc", 0.02)
    bench.inject("device", fault, on="READ")
    if fault not in ("garbled", "overload"):
        meter._link()._set_timeout(0.2)
    with pytest.raises(Overload if fault == "overload" else TransportError, match="device"):
        meter.get("reading")
    if fault != "overload":
        with pytest.raises(TransportError, match="closed"):
            meter.get("reading")
    assert meter.open() == instrument.identity
    assert meter.get("reading") == bench.record("reading")[-1].value


def test_a_late_identity_does_not_leave_a_serial_line_one_behind(simulated):
    meter, instrument, bench = simulated("keysight-3446x", serial=True)
    instrument.source = lambda name: 0.25
    bench.inject("device", "late", on="IDN")
    meter.write("*IDN?")
    assert meter.open() == instrument.identity
    assert meter.get("reading") == 0.25


def test_an_instrument_slower_than_the_first_prompt_opens(simulated):
    generator, instrument, bench = simulated("keysight-33500")
    bench.latency = 0.2
    assert generator.open() == instrument.identity
    bench.latency = 0
    assert generator.get("ch1.frequency") == 1000


@pytest.mark.parametrize("serial", [False, True], ids=["socket", "serial"])
@pytest.mark.parametrize(
    ("name", "header"),
    [("keysight-33500", ":DATA:ARB x,"), ("rigol-dg1000z", ":DATA:DAC16 VOLATILE,END,")],
)
def test_opening_recovers_from_half_an_upload(simulated, name, header, serial):
    generator, instrument, _ = simulated(name, serial=serial)
    generator.set("ch1.output", True)
    generator.write(f"{header}#516000abc")
    assert generator.open() == instrument.identity
    generator.set("ch1.output", False)
    assert instrument.state["ch1.output"] is False
    generator.set("ch1.waveform", Curve([0, 1], [0, 1]))


def test_opening_does_not_complete_half_a_command(simulated):
    supply, instrument, _ = simulated("rigol-dp800", serial=True)
    supply._link()._resource.write_raw(b":SOUR1:VOLT 15")  # of 15e-3
    assert supply.open() == instrument.identity
    assert supply.get("ch1.voltage") == 0


def test_an_instrument_that_is_switched_off_and_on(simulated):
    supply, _, bench = simulated("rigol-dp800")
    supply.set("ch1.voltage", 3)
    bench.switch_off("device")
    with pytest.raises(TransportError):
        supply.get("ch1.voltage")
    with pytest.raises(TransportError):
        supply.open()
    bench.switch_on("device")
    supply.open()
    assert supply.get("ch1.voltage") == 0


def test_a_trigger_whose_confirmation_is_lost_is_not_sent_again(simulated):
    generator, _, bench = simulated("keysight-33500")
    generator.set("ch1.waveform", 0.0)
    bench.inject("device", "garbled")
    with pytest.raises(TransportError, match="doing trigger"):
        generator.do("trigger")
    generator.open()
    assert len(bench.record("trigger")) == 1


def test_threads_never_get_each_other_s_answers(simulated):
    supplies = [simulated("rigol-dp800")[0] for _ in range(2)]

    def exercise(job):
        supply, channel = supplies[job % 2], f"ch{job // 2 + 1}.voltage"
        supply.set(channel, job)
        return {supply.get(channel) for _ in range(50)}

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(exercise, range(6))) == [{job} for job in range(6)]


def test_serial_attributes(simulated):
    meter, _, _ = simulated("keysight-3446x", serial=True)
    meter.attributes |= {"baud_rate": 19200, "stop_bits": 2, "parity": "none"}
    meter.open()
    port = meter._link()._session.interface
    assert (port.baudrate, port.stopbits) == (19200, 2)


@pytest.mark.parametrize("errors", [None, "SYST:ERR?"])
def test_another_backend_and_an_instrument_with_no_error_queue(tmp_path, errors):
    definition = tmp_path / "source.yaml"
    definition.write_text(
        """
spec: "1.0"
devices:
  source:
    eom: {GPIB INSTR: {q: "\\n", r: "\\n"}}
    error: ERROR
    dialogues: [{q: "*IDN?", r: "Maker,Source,1,1"}]
    properties:
      level:
        default: 0
        getter: {q: "POW?", r: "{:.2f}"}
        setter: {q: "POW {:f}"}
        specs: {min: -20, max: 10, type: float}
resources: {"GPIB::1::INSTR": {device: source}}
"""
    )
    table = {"level": Quantity(get="POW?", set="POW {value}")}
    source = scpi_driver(table, errors=errors)(
        "source", "GPIB::1::INSTR", backend=f"{definition}@sim"
    )
    assert source.open() == "Maker,Source,1,1"
    source.set("level", -3.5)
    with pytest.raises(TransportError, match="ERROR"):
        source.set("level", 50)
    source.open()
    assert source.get("level") == -3.5
