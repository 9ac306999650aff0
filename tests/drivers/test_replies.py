"""Whose reply it is, how finely it is given, and what an interruption leaves behind."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from shotloop.daemon.config.instruments import InstrumentSpec
from shotloop.drivers import (
    DRIVERS,
    Quantity,
    TransportError,
    WrongInstrument,
    load_driver,
    scpi_driver,
)
from shotloop.simulators import Bench
from shotloop.simulators.stand_ins import MODELS

USUAL = {b"*IDN?": b"Maker,Box,1,1\n", b"SYST:ERR?": b'0,"No error"\n'}


@pytest.fixture
def box(stack, peer):
    """An open driver whose instrument answers X? with each of the replies in turn."""

    def start(*replies, padding=b"", **queries):
        waiting = list(replies)

        def behave(connection):
            for line in connection.makefile("rb"):
                connection.sendall((USUAL.get(line.strip()) or waiting.pop(0)) + padding)

        driver = scpi_driver({"x": Quantity(get="X?")}, **queries)("box", peer(behave), timeout=20)
        stack.callback(driver.close)
        driver.open()
        return driver

    return start


@pytest.mark.parametrize(
    ("replies", "step"),
    [
        ([], 0.0),
        (["0.50"], 0.01),
        (["0.512345", "0.5"], 1e-6),
        (["0.512345", "0"], 1e-6),
        (["1.234E+00"], 1e-3),
        (["1.234E-03", "+5.000E+02"], 0.1),
        (["12.345", "0.012"], 1e-3),
        (["0.000"], 1e-3),
        (["1200"], 1.0),
    ],
)
def test_resolution(box, replies, step):
    device = box(*(f"{reply}\n".encode() for reply in replies))
    for _ in replies:
        device.get("x")
    assert device.resolution("x") == step


def test_padding_is_no_reply(box):
    device = box(b"1.5\n", b"\0\0002.5\0\n", b"\0#12\0\0\n", padding=b"\0\0\0")
    assert [device.get("x"), device.get("x")] == [1.5, 2.5]
    assert device.query_block("X?") == b"\0\0"
    device.synchronise()


@pytest.mark.parametrize("identify", ["*IDN?", None])
def test_synchronising_finds_replies_that_are_one_behind(stack, peer, identify):
    def behave(connection):
        held = None
        for line in connection.makefile("rb"):
            reply = USUAL.get(line.strip(), b"1\n")
            if held is None and line == b"X?\n":
                held = b"7\n"
            if held is not None:
                reply, held = held, reply
            connection.sendall(reply)

    table = {"x": Quantity(get="X?")}
    device = scpi_driver(table, identify=identify)("box", peer(behave), timeout=20)
    stack.callback(device.close)
    device.open()
    device.synchronise()
    assert device.get("x") == 7
    with pytest.raises(TransportError, match="in step"):
        device.synchronise()
    assert not device.is_open


def test_each_driver_refuses_the_next_one_s_instrument_and_sets_nothing():
    names = list(DRIVERS)
    with Bench({name: MODELS[name]() for name in names}) as bench:
        for name, other in zip(names, names[1:] + names[:1], strict=True):
            if other == "srs-sr830":  # which is mute until greeted
                other = names[0]
            driver = load_driver(name)(name, bench.addresses[other], timeout=20)
            driver.attributes["read_termination"] = bench.instruments[other].terminator.decode()
            with pytest.raises(WrongInstrument) as refusal:
                driver.open()
            assert bench.instruments[other].identity in str(refusal.value)
            assert driver.model_pattern in str(refusal.value)
            assert not driver.is_open
        assert not bench.record("set")


def test_the_key_model_overrides_the_driver_s_own():
    def connect(**keys):
        spec = InstrumentSpec(address=bench.addresses["supply"], timeout=20, **keys)
        driver = spec.build("supply", spec.driver_class())
        driver.open()
        driver.close()

    declared = {"quantities": {"x": {"get": "X?"}}}
    with Bench({"supply": MODELS["rigol-dp800"]()}) as bench:
        connect(driver="keysight-3446x", model="dp832")
        connect(model="DP832", **declared)
        with pytest.raises(WrongInstrument, match=r"DP832.*DP831"):
            connect(model="DP831", **declared)
        with pytest.raises(ValueError, match="regular expression"):
            connect(model="DP(", **declared)


class Interrupted(BaseException):
    pass


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("serial", [False, True], ids=["socket", "serial"])
def test_a_signal_at_any_moment_leaves_the_driver_usable_from_any_thread(simulated, stack, serial):
    def interrupt(*_):
        raise Interrupted

    def read():
        if not supply.is_open:
            supply.open()
        return supply.get("ch2.voltage")

    supply, _, _ = simulated("rigol-dp800", serial=serial)
    supply.set("ch2.voltage", 2)
    stack.callback(signal.signal, signal.SIGALRM, signal.signal(signal.SIGALRM, interrupt))
    moments = random.Random(0)
    with ThreadPoolExecutor(1) as other_thread:
        for _ in range(20):
            with pytest.raises(Interrupted):
                signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-4, 2e-3))
                while True:
                    supply.get("ch1.voltage")
            assert other_thread.submit(read).result(20) == 2
