"""Where models differ, and where instruments behave awkwardly but lawfully."""

import numpy as np
import other_models
import pytest

from shotloop.drivers import InstrumentError, Quantity, load_driver
from shotloop.simulators.instruments import supplies


@pytest.mark.parametrize(
    ("name", "model", "quantity", "taken", "refused"),
    [
        ("rigol-dg1000z", other_models.RigolDG1032Z, "ch2.frequency", 30e6, 31e6),
        ("keysight-33500", other_models.Keysight33511B, "ch1.frequency", 20e6, 21e6),
        ("keysight-e36300", other_models.KeysightE36311A, "ch2.current", 1.0, 2.0),
        ("keysight-e36300", other_models.KeysightE36311A, "ch3.voltage", -12.0, None),
        ("keysight-e36300", supplies.KeysightE36313A, "ch3.voltage", 12.0, -12.0),
        ("keysight-e36300", supplies.KeysightE36313A, "ch1.current", 0.0, None),
        ("keysight-3446x", other_models.Keysight34461A, "voltage_nplc", 0.02, 0.06),
    ],
)
def test_the_range_is_the_model_s(simulated, name, model, quantity, taken, refused):
    driver, _, bench = simulated(name, model=model, worst_case=True)
    driver.set(quantity, taken)
    assert driver.agrees(quantity, taken, driver.get(quantity))
    if refused is not None:
        for attempt in (driver.check, driver.set):
            with pytest.raises(InstrumentError, match="for this model"):
                attempt(quantity, refused)
    assert len(bench.record("set")) == 1


@pytest.mark.parametrize(("quantity", "value"), [("ch1.phase", -90), ("ch1.amplitude", 1e-3)])
def test_what_a_rigol_would_clamp_is_refused(quantity, value):
    with pytest.raises(ValueError, match="below the minimum"):
        load_driver("rigol-dg1000z").quantities[quantity].check(value)


@pytest.mark.parametrize(
    ("sent", "reply", "same"),
    [
        ("PULS", "PULSE", True),
        ("external", "EXT", True),
        ("CHANnel2", "CHAN2", True),
        ("CHANnel2", "CHAN1", False),
        ("ALTernate", "ALT", True),
        ("CONStant", "'constant'", True),
        ("ON", "1", True),
        ("ON", "0", False),
        ("10", "+1.0E+01", True),
        ("standby", "STANDARD", False),
        ("VOLT", "VOLT:AC", False),
    ],
)
def test_a_respelt_word_agrees(sent, reply, same):
    assert Quantity("text", get="X?").agrees(sent, reply) is same


def test_two_choices_never_agree_with_each_other():
    mode = Quantity("text", "X?", "X {value}", choices=["FASTER", "FAST"])
    assert not mode.agrees("FASTER", "FAST")
    assert mode.check("fast") == "FAST"


def test_a_phase_agrees_a_whole_turn_away():
    phase = load_driver("srs-sr830").quantities["phase"]
    assert phase.agrees(180, -180.0)
    assert not phase.agrees(90, -90.0)


def test_what_a_setting_overrules_is_named_in_full():
    table = load_driver("keysight-33500").quantities
    assert "ch2.amplitude" in table["ch2.waveform"].changes
    assert {name for row in table.values() for name in row.changes} <= table.keys()


def test_an_sg386_s_doubler_counts_as_an_output(simulated):
    source, _, bench = simulated("srs-sg380", model=other_models.SG386)
    for frequency, connector in [(5e9, "rf.output"), (6.835e9, "doubler.output")]:
        source.set("frequency", frequency)
        assert source.get("outputs") is True
        source.set("outputs", False)
        assert (source.get("outputs"), bench.true_value("device", connector)) == (False, False)


def test_a_meter_that_would_not_wait_for_the_trigger_is_not_armed(simulated):
    meter, _, bench = simulated("keysight-3446x")
    with pytest.raises(InstrumentError, match="before the shot's trigger"):
        meter.arm(["triggered"])
    assert not bench.record("reading")


@pytest.mark.parametrize("quantity", ["triggered", "voltage"])
def test_a_missing_trigger_does_not_block_the_meter(simulated, quantity):
    meter, _, _ = simulated("keysight-3446x", worst_case=True)
    meter.set("voltage_nplc", 0.02)
    meter.set("trigger_source", "EXT")
    meter.arm([quantity])
    meter.timeout = 0.02
    with pytest.raises(InstrumentError, match="saw no trigger"):
        meter.get(quantity)
    meter.set("trigger_source", "IMM")
    assert meter.get("voltage") == 0


def test_a_long_integration_is_waited_for(simulated):
    meter, _, bench = simulated("keysight-3446x")
    meter.set("voltage_nplc", 100)
    meter._link()._set_timeout(0.3)
    bench.inject("device", "late", on="READ")
    assert meter.get("voltage") == 0


def test_the_meter_goes_back_to_the_chosen_function(simulated):
    meter, instrument, _ = simulated("keysight-3446x")
    instrument.source = {"RES": 100.0, "CURR": 0.5}.get
    meter.set("function", "CURR")
    assert [meter.get(name) for name in ("resistance", "reading", "function")] == [100, 0.5, "CURR"]


@pytest.mark.parametrize("filled", [range(1200), range(700), range(500, 1200)], ids=str)
def test_a_record_that_does_not_fill_the_screen_keeps_its_times(simulated, filled):
    scope, instrument, _ = simulated("rigol-ds1000z", worst_case=True)
    instrument.filled = filled
    instrument.source = lambda channel: (np.array([-1, 1]), np.array([-400, 400]))
    scope.arm(["ch1.trace"])
    scope.do("trigger")
    trace = scope.get("ch1.trace")
    assert len(trace) == len(filled)
    assert trace.values == pytest.approx(400 * trace.times, abs=0.021)


def test_a_scope_s_leftover_modes_are_undone(simulated):
    scope, instrument, bench = simulated("keysight-infiniivision")
    left = {"timebase_mode": "ROLL", "trigger_mode": "GLIT", "points_mode": "RAW", "points": 50_000}
    for setting, value in left.items():
        bench.turn("device", setting, value)
    scope.set("trigger_source", "EXT")
    scope.arm(["ch1.trace"])
    instrument.external_trigger()
    assert len(scope.get("ch1.trace")) == 1000
    assert instrument.state["points_mode"] == "NORM"


@pytest.mark.parametrize("name", ["rigol-ds1000z", "keysight-infiniivision"])
@pytest.mark.parametrize(
    ("quantity", "division"), [("ch1.offset", 1), ("trigger_level", 1), ("delay", 1e-3)]
)
def test_a_position_agrees_though_the_scope_rounds_it(simulated, name, quantity, division):
    scope, _, bench = simulated(name, worst_case=True)
    bench.impair("device", quantity, step=0.02 * division)
    scope.set(quantity, 0.209 * division)
    assert scope.agrees(quantity, 0.209 * division, scope.get(quantity))
    assert not scope.agrees(quantity, 0.3 * division, scope.get(quantity))
