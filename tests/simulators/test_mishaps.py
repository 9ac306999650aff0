"""Power cycles, outages, hands and imperfect knobs, as a driver and the record see them."""

import time
from contextlib import ExitStack, suppress

import pytest

from shotloop.drivers import Quantity, TransportError, load_driver, scpi_driver
from shotloop.simulators import Bench, load_simulator
from shotloop.simulators.instruments.imperfections import Travel
from shotloop.simulators.stand_ins import MODELS

COIL = "ch1.current"


@pytest.fixture
def connect():
    def start(name="rigol-dp800", serial=False):
        bench = stack.enter_context(Bench({"it": MODELS[name]()}, serial=["it"] * serial))
        driver = load_driver(name)("it", bench.addresses["it"], timeout=20)
        stack.callback(driver.close)
        driver.open()
        return driver, bench

    with ExitStack() as stack:
        yield start


@pytest.mark.parametrize("line", ["socket", "adapter", "serial"])
def test_the_record_tells_a_command_from_a_hand_and_from_a_power_cycle(connect, line):
    supply, bench = connect(serial=line == "serial")
    supply.set(COIL, 1.0)
    bench.turn("it", COIL, 1.5)
    assert supply.get(COIL) == 1.5
    bench.power_cycle("it", {COIL: 2.5, "ch1.output": True}, keep_connections=line == "adapter")
    if line == "socket":
        with pytest.raises(TransportError):
            supply.get(COIL)
        supply.open()
    assert (supply.get(COIL), supply.get("ch1.output")) == (2.5, True)
    changes = [(event.kind, event.before, event.value) for event in bench.record(quantity=COIL)]
    assert changes == [("set", 3.0, 1.0), ("panel", 1.0, 1.5), ("reset", 1.5, 2.5)]


@pytest.mark.parametrize("serial", [False, True], ids=["socket", "serial"])
@pytest.mark.parametrize("silent", [False, True], ids=["reset", "silent"])
def test_an_outage_loses_commands_and_keeps_settings(connect, serial, silent):
    supply, bench = connect(serial=serial)
    supply.set(COIL, 1.0)
    supply._link()._set_timeout(supply.timeout / 100)
    bench.outage("it", 600, silent=silent)
    with pytest.raises(
        TransportError, match="no complete answer" if silent or serial else "reset|pipe"
    ):
        supply.set(COIL, 2.0)
    bench.outage("it", 0.05)
    give_up = time.monotonic() + 20
    while not supply.is_open and time.monotonic() < give_up:
        with suppress(TransportError):
            supply.open()
    assert supply.get(COIL) == 1.0


def test_rounding_and_clamping_are_silent(connect):
    supply, bench = connect()
    bench.impair("it", COIL, step=0.25, decimals=1, limits=(0, 2))
    for sent, true, reported in [(1.7, 1.75, 1.8), (3.0, 2.0, 2.0)]:
        supply.set(COIL, sent)
        assert (bench.true_value("it", COIL), supply.get(COIL)) == (true, reported)
        assert bench.record("set")[-1].value == sent
    assert supply.resolution(COIL) == 0.1


def test_a_travel_goes_at_its_speed_and_ends_on_its_target():
    travel = Travel(origin=3.0, target=0.1, speed=2.0, began=10.0)
    assert [travel.position(now) for now in (10, 11, 99)] == [3.0, 1.0, 0.1]


def test_a_shot_sees_a_slow_knob_where_it_is():
    simulator = load_simulator("gold")
    ((name, start),) = simulator.start.items()
    table = {
        "x": Quantity(get=f'GET? "{name}"', set=f'SET "{name}",{{value}}'),
        "fire": Quantity("action", set="*TRG"),
    }
    with Bench(simulator) as bench:
        rig = scpi_driver(table)("rig", bench.addresses["rig"], timeout=20)
        rig.open()
        bench.impair("rig", name, speed=1e-3)
        rig.set("x", start + 1)
        earlier = rig.get("x")
        rig.do("fire")
        (shot,) = bench.record("shot")
        assert start < earlier < shot.value["values"][name] < rig.get("x") < start + 1
        assert shot.settings["rig"] == shot.value["values"]
        bench.turn("rig", name, 0.25)
        assert rig.get("x") == 0.25
        rig.close()


@pytest.mark.parametrize(
    ("name", "reading"),
    [
        ("rigol-dp800", "ch1.measured_current"),
        ("keysight-3446x", "voltage"),
        ("thorlabs-pm100", "power"),
        ("srs-sr830", "aux2.input"),
    ],
)
def test_a_sensor_is_held_and_let_go(connect, name, reading):
    sensor, bench = connect(name)
    bench.hold("it", reading, 0.01)
    assert sensor.get(reading) == 0.01
    bench.hold("it", reading, None)
    assert sensor.get(reading) == 0


def test_a_misspelt_setting_is_refused(connect):
    _, bench = connect()
    with pytest.raises(ValueError, match=r"no 'current'.*ch1.current"):
        bench.power_cycle("it", {"current": 3.0})
    assert not bench.record("reset")
