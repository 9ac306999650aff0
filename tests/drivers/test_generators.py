"""What a generator really plays, whatever its last user left and however quietly it objects."""

import numpy as np
import other_models
import pytest

from shotloop.drivers import Curve, InstrumentError, TransportError
from shotloop.simulators.instruments.syntax import ScpiError

MAKES = ["keysight-33500", "rigol-dg1000z"]
TIMES = np.linspace(0, 0.1, 4)
KNOTS = [2.0, 3.0, 1.0, 0.5]
CURVE = Curve(TIMES, KNOTS)


@pytest.fixture
def live(simulated):
    """A generator at its most awkward, with its outputs on."""

    def start(name, **options):
        generator, instrument, bench = simulated(name, worst_case=True, **options)
        for n in instrument.channels:
            generator.set(f"ch{n}.high_impedance", True)
            generator.set(f"ch{n}.output", True)
        return generator, instrument, bench

    return start


def play(generator, instrument, times=TIMES):
    generator.do("ch1.trigger")
    return pytest.approx(instrument.played(1, times), abs=1e-3)


@pytest.mark.parametrize("name", MAKES)
@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("ch1.burst_phase", 90.0),
        ("ch1.polarity", "INV"),
        ("ch1.mode", "GAT"),
        ("ch1.trigger_delay", 0.02),
        ("ch1.sum", True),
        ("ch1.unit", "VRMS"),
        ("ch1.track", "ON"),
        ("ch2.track", "ON"),
        ("ch1.coupled", True),
        ("ch1.clocks_coupled", True),
        ("ch1.high", 2.5),
    ],
)
def test_a_leftover_setting_changes_neither_channel(live, name, setting, value):
    generator, instrument, bench = live(name)
    generator.set("ch1.waveform", CURVE)
    generator.set("ch2.waveform", Curve([0, 1], [-1, 0]))
    other = instrument.output("ch2.waveform"), instrument.state["ch2.rate"]
    bench.turn("device", setting, value)
    generator.set("ch1.waveform", CURVE)
    assert play(generator, instrument) == KNOTS
    assert instrument.output("ch2.waveform") == pytest.approx(other[0])
    assert instrument.state["ch2.rate"] == other[1]


@pytest.mark.parametrize("name", MAKES)
def test_a_gate_is_kept_if_it_was_asked_for_and_on_the_way_to_safety(live, name):
    generator, _, bench = live(name)
    bench.turn("device", "ch1.mode", "GAT")
    generator.set("ch1.waveform", 0.0)
    assert generator.get("ch1.gated")
    generator.set("ch1.gated", True)
    generator.set("ch1.trigger_delay", 0.25)
    generator.set("ch1.waveform", CURVE)
    assert (generator.get("ch1.gated"), generator.get("ch1.trigger_delay")) == (True, 0.25)


@pytest.mark.parametrize("name", MAKES)
@pytest.mark.parametrize(
    ("setting", "limits", "message"),
    [("ch1.high", (-2, 2), "0.5 and 2 V, not 0.5 and 3 V"), ("ch1.rate", (0, 100), "100 samples")],
)
def test_an_upload_notices_silent_clamping(live, name, setting, limits, message):
    generator, _, bench = live(name)
    bench.impair("device", setting, limits=limits)
    with pytest.raises(InstrumentError, match=message):
        generator.set("ch1.waveform", CURVE)


@pytest.mark.parametrize("name", MAKES)
def test_an_amplitude_is_from_peak_to_peak_in_any_unit(live, name):
    generator, _, bench = live(name)
    bench.turn("device", "ch1.unit", "VRMS")
    assert generator.get("ch1.amplitude") == pytest.approx(
        bench.true_value("device", "ch1.amplitude")
    )
    generator.set("ch1.amplitude", 1.0)
    assert bench.true_value("device", "ch1.amplitude") == 1.0


@pytest.mark.parametrize("name", MAKES)
def test_a_level_outlasts_a_change_of_the_expected_load(simulated, name):
    generator, instrument, _ = simulated(name)
    generator.set("ch1.waveform", 1.5)
    generator.set("ch1.high_impedance", True)
    generator.set("ch1.output", True)
    assert instrument.output("ch1.waveform") == pytest.approx(1.5)


@pytest.mark.parametrize("name", MAKES)
def test_later_curves_do_not_interrupt_the_output(live, name):
    generator, instrument, bench = live(name)
    generator.set("ch1.waveform", CURVE)
    before = len(bench.record("glitch"))
    for scale in (0.05, 0.9, 0, 0.2):
        generator.set("ch1.waveform", Curve(TIMES, scale * CURVE.values[::-1]))
        assert play(generator, instrument) == list(scale * CURVE.values[::-1])
    assert len(bench.record("glitch")) == before


def test_the_same_curve_is_sent_again_only_if_the_generator_has_lost_it(live):
    generator, instrument, bench = live("keysight-33500", serial=True)
    for _ in range(3):
        generator.set("ch1.waveform", CURVE)
    assert len(bench.record("set", quantity="ch1.name")) == 1
    bench.power_cycle("device", {"ch1.load": 9.9e37, "ch1.output": True})
    generator.set("ch1.waveform", CURVE)
    assert play(generator, instrument) == KNOTS


@pytest.mark.parametrize("knots", [KNOTS[::-1], [1.0] * 4])
def test_a_full_memory_is_cleared_with_the_output_off(live, knots):
    generator, instrument, bench = live("keysight-33500")
    instrument.capacity = 2500
    generator.set("ch1.waveform", CURVE)
    generator.set("ch1.waveform", Curve(TIMES, [0, 1, 2, 3]))
    before = len(bench.record("glitch"))
    generator.set("ch1.waveform", Curve(TIMES, knots))
    assert [event.value for event in bench.record("set", quantity="ch1.output")] == [1, 0, 1]
    assert len(bench.record("glitch")) == before
    assert play(generator, instrument) == knots


def test_no_curve_is_loaded_behind_an_output_that_a_failed_upload_left_off(live):
    generator, instrument, bench = live("keysight-33500")
    instrument.capacity = 1500
    generator.set("ch1.waveform", Curve(TIMES, [0, 1, 2, 3]))
    bench.inject("device", "drop", on="VOL:CLE")
    with pytest.raises(TransportError):
        generator.set("ch1.waveform", CURVE)
    generator.open()
    with pytest.raises(InstrumentError, match=r"left ch1.output off"):
        generator.set("ch1.waveform", CURVE)
    generator.set("ch1.output", True)
    generator.set("ch1.waveform", CURVE)
    assert play(generator, instrument) == KNOTS


def test_a_short_curve_is_sampled_for_the_model_s_clock(live):
    generator, instrument, _ = live("keysight-33500", model=other_models.Keysight33511B)
    generator.set("ch1.waveform", Curve(TIMES * 1e-5, KNOTS))
    assert play(generator, instrument, TIMES * 1e-5) == KNOTS
    with pytest.raises(InstrumentError, match=r"33511B.*does not have it"):
        generator.get("ch2.output")


def test_a_trigger_that_would_be_ignored_is_an_error(live):
    generator, _, bench = live("rigol-dg1000z")
    generator.set("ch1.waveform", CURVE)
    bench.turn("device", "ch1.output", False)
    with pytest.raises(InstrumentError, match=r"ch1.output is OFF"):
        generator.do("ch1.trigger")


def test_an_old_entry_in_the_error_queue_is_not_taken_for_a_full_memory(live):
    generator, instrument, bench = live("keysight-33500")
    generator.set("ch1.waveform", 3.0)
    instrument.complain(ScpiError(-222, "Somebody's slip at the front panel"))
    generator.set("ch1.waveform", CURVE)
    assert [event.value for event in bench.record("set", quantity="ch1.output")] == [True]
    assert play(generator, instrument) == KNOTS
