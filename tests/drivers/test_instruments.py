"""Each driver against its simulated instrument."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from shotloop.drivers import DRIVERS, Curve, InstrumentError, Overload, TransportError
from shotloop.simulators.instruments import meters

GENERATORS = ["keysight-33500", "keysight-33600", "rigol-dg1000z"]
SCOPES = ["rigol-ds1000z", "keysight-infiniivision"]


def some_value(quantity):
    if quantity.choices:
        return quantity.choices[1]
    if quantity.kind == "switch":
        return True
    return min(max(2, quantity.min or 0), quantity.max or 2)


@pytest.mark.parametrize("serial", [False, True], ids=["socket", "serial"])
@pytest.mark.parametrize("name", DRIVERS)
def test_every_quantity_is_understood_and_reads_back(simulated, name, serial):
    driver, instrument, _ = simulated(name, serial=serial)
    assert driver.identity == instrument.identity
    special = {"wavelength": 780, "range": 0.01, "outputs": False, "doubler.output": False}
    for key, quantity in driver.quantities.items():
        instrument.reset()
        instrument.state["interface"] = 0
        if key.startswith("doubler"):
            driver.set("frequency", 6e9)
        if quantity.writable:
            value = special.get(key, some_value(quantity))
            driver.set(key, value)
            assert not quantity.readable or driver.agrees(key, value, driver.get(key)), key
        elif quantity.readable and not quantity.armed:
            assert driver.get(key) in (0, "CV"), key
    assert not instrument.errors


@pytest.mark.parametrize("name", ["rigol-dp800", "keysight-e36300"])
def test_a_supply_in_current_limit(simulated, name):
    supply, _, _ = simulated(name)
    for key, value in {"voltage": 5, "current": 0.25, "output": True}.items():
        supply.set(f"ch2.{key}", value)
    assert supply.get("ch2.measured_current") == 0.25
    assert supply.get("ch2.measured_voltage") == 0.25
    assert supply.get("ch1.measured_current") == 0


@pytest.mark.parametrize("name", GENERATORS)
@pytest.mark.parametrize("worst_case", [False, True])
def test_any_curve_is_played_once_as_given(simulated, name, worst_case):
    generator, instrument, bench = simulated(name, worst_case=worst_case)
    generator.set("ch1.high_impedance", True)
    generator.set("ch1.output", True)
    trigger = "ch1.trigger" if name.startswith("rigol") else "trigger"

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.lists(st.floats(-10, 10), min_size=2, max_size=30), st.floats(1e-5, 100))
    def play(knots, duration):
        times = np.linspace(0, duration, len(knots))
        fired = len(bench.record("trigger"))
        generator.set("ch1.waveform", Curve(times, knots))
        assert len(bench.record("trigger")) == fired
        generator.do(trigger)
        assert instrument.state["ch1.cycles"] == 1
        assert instrument.played(1, times) == pytest.approx(knots, abs=20 / 2**14)

    play()


@pytest.mark.parametrize("name", GENERATORS)
def test_levels_never_stray_outside_the_curves_while_changing(simulated, name):
    generator, _, bench = simulated(name)
    for low, high in [(1, 2), (3, 4), (0.5, 0.6), (4, 4), (0, 0), (0, 4)]:
        generator.set("ch1.waveform", Curve([0, 1], [low, high]))
    levels = [e.value for e in bench.record("set") if e.quantity in ("ch1.low", "ch1.high")]
    assert len(levels) == 12
    assert (min(levels), max(levels)) == (0, 4)


def test_a_constant_level_needs_no_trigger(simulated):
    generator, instrument, _ = simulated("keysight-33500")
    generator.set("ch2.output", True)
    generator.set("ch2.waveform", 1.5)
    # Told to expect 50 ohm, it gives an open circuit twice the voltage.
    assert instrument.output("ch2.waveform") == pytest.approx(3.0)


def test_a_curve_beyond_the_load_s_range_is_not_uploaded(simulated):
    generator, instrument, _ = simulated("keysight-33500")
    with pytest.raises(InstrumentError, match="out of range"):
        generator.set("ch1.waveform", Curve([0, 1], [0, 8]))
    assert instrument.state["ch1.shape"] == "SIN"


def test_a_curve_too_short_for_the_clock(simulated):
    generator, _, _ = simulated("keysight-33500")
    with pytest.raises(ValueError, match=r"2.5e\+08 a second"):
        generator.set("ch1.waveform", Curve([0, 1e-9], [0, 1]))


@pytest.mark.parametrize("name", SCOPES)
@pytest.mark.parametrize("worst_case", [False, True])
def test_a_trace_is_in_volts_and_seconds(simulated, name, worst_case):
    scope, instrument, _ = simulated(name, worst_case=worst_case)
    instrument.source = lambda channel: (np.array([-1, 1]), np.array([-200, 200]) + 0.3)
    for key, value in {"ch3.scale": 0.5, "ch3.offset": 0.2, "delay": 1e-3}.items():
        scope.set(key, value)
    scope.arm(["ch3.trace"])
    scope.do("trigger")
    trace = scope.get("ch3.trace")
    assert trace.values == pytest.approx(0.3 + 200 * trace.times, abs=0.011)
    assert trace.reduce("mean", (0, 2e-3)) == pytest.approx(0.5, abs=0.002)
    assert not trace.clipped
    scope.set("ch3.scale", 0.1)
    scope.arm(["ch3.trace"])
    scope.do("trigger")
    assert scope.get("ch3.trace").clipped


@pytest.mark.parametrize("name", SCOPES)
def test_a_trace_is_never_stale(simulated, name):
    scope, instrument, _ = simulated(name)
    instrument.arming_time = 0.03
    for volts in (1.0, 2.0):
        instrument.source = lambda channel, volts=volts: volts
        scope.arm(["ch1.trace"])
        instrument.external_trigger()
        assert scope.get("ch1.trace").reduce("mean") == pytest.approx(volts)
    with pytest.raises(InstrumentError, match="old one"):
        scope.get("ch1.trace")
    scope.arm(["ch1.trace"])
    scope.timeout = 0.05
    with pytest.raises(InstrumentError, match="saw no trigger"):
        scope.get("ch1.trace")


@pytest.mark.parametrize("name", SCOPES)
def test_a_scope_that_is_stopped_by_hand_gives_no_old_trace(simulated, name):
    scope, instrument, _ = simulated(name)
    instrument.source = lambda channel: 1.0
    scope.arm(["ch1.trace"])
    instrument.external_trigger()  # an earlier shot, whose trace was never read
    instrument.source = lambda channel: 2.0
    scope.arm(["ch1.trace"])
    instrument.press_stop()
    instrument.external_trigger()
    with pytest.raises(InstrumentError, match="stopped"):
        scope.get("ch1.trace")
    scope.arm(["ch1.trace", "ch2.trace"])
    instrument.external_trigger()
    assert [scope.get(f"ch{n}.trace").reduce("mean") for n in (1, 2)] == pytest.approx([2, 2])


@pytest.mark.parametrize("name", SCOPES)
def test_a_forced_trigger_gives_a_trace_unless_the_scope_was_stopped(simulated, name):
    scope, instrument, _ = simulated(name, worst_case=True)
    instrument.source = lambda channel: 1.0
    scope.arm(["ch1.trace"])
    scope.do("trigger")
    assert scope.get("ch1.trace").reduce("mean") == pytest.approx(1)
    scope.arm(["ch1.trace"])
    instrument.press_stop()
    scope.do("trigger")
    with pytest.raises(InstrumentError, match="stopped"):
        scope.get("ch1.trace")


@pytest.mark.parametrize("source", ["IMM", "EXT"])
@pytest.mark.parametrize(("setting", "value"), [("triggers", 3), ("samples", 1500)])
def test_a_last_user_s_trigger_count_or_a_full_memory_still_gives_a_mean(
    simulated, source, setting, value
):
    meter, instrument, _ = simulated("keysight-3446x")
    instrument.source, instrument.capacity = lambda function: 1.25, 1000
    instrument.self_triggering, instrument.state[setting] = True, value
    meter.set("trigger_source", source)
    assert meter.get("voltage") == 1.25


@pytest.mark.parametrize("source", ["IMM", "EXT"])
@pytest.mark.parametrize("samples", [1, 3])
def test_a_decimal_comma_does_not_pass_for_two_samples(simulated, monkeypatch, source, samples):
    meter, instrument, _ = simulated("keysight-3446x")
    instrument.source, instrument.self_triggering = lambda function: 1.234, True
    meter.set("trigger_source", source)
    meter.set("samples", samples)
    assert meter.get("voltage") == pytest.approx(1.234)
    monkeypatch.setattr(meters, "_digits", lambda value: f"{value:.3E}".replace(".", ","))
    with pytest.raises(TransportError, match=f"{2 * samples} numbers in place of {samples}"):
        meter.get("voltage")


def test_a_channel_that_is_off_gives_an_error(simulated):
    scope, _, _ = simulated("rigol-ds1000z")
    scope.set("ch1.enabled", False)
    scope.arm(["ch1.trace"])
    scope.do("trigger")
    with pytest.raises(InstrumentError, match="switched on"):
        scope.get("ch1.trace")


def test_a_triggered_meter_reads_the_moment_of_the_trigger(simulated):
    meter, instrument, _ = simulated("keysight-3446x")
    meter.set("trigger_source", "external")
    meter.arm(["triggered"])
    instrument.source = lambda function: 2.0
    instrument.external_trigger()
    instrument.source = lambda function: 3.0
    assert meter.get("triggered") == 2.0


def test_a_meter_beyond_its_range(simulated):
    meter, instrument, _ = simulated("keysight-3446x")
    instrument.source = lambda function: -2.0
    meter.set("voltage_range", 1)
    with pytest.raises(Overload, match="reading voltage"):
        meter.get("voltage")
    meter.set("voltage_autorange", True)
    assert meter.get("voltage") == -2


def test_the_lock_in_forgets_overloads_from_before_the_shot(simulated):
    lock_in, instrument, _ = simulated("srs-sr830")
    instrument.source = lambda name: 3e-3 + 4e-3j
    lock_in.set("sensitivity", 2e-3)
    with pytest.raises(Overload):
        lock_in.get("r")
    lock_in.set("sensitivity", 5e-3)
    instrument.status = 1
    lock_in.arm(["r"])
    assert [lock_in.get(name) for name in "xyr"] == pytest.approx([3e-3, 4e-3, 5e-3])


@pytest.mark.parametrize("frequency", [10e6, 3e9, 6.8e9])
def test_the_rf_source_can_be_silenced_at_any_frequency(simulated, frequency):
    source, _, _ = simulated("srs-sg380")
    source.set("frequency", frequency)
    assert source.get("outputs") is True
    source.set("outputs", False)
    assert source.get("outputs") is False
