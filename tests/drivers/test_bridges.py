"""PyMeasure's and QCoDeS's own drivers, against our simulated instruments and pyvisa-sim."""

from importlib import resources
from pathlib import Path

import pytest
from pymeasure.instruments import Instrument, SCPIMixin

from shotloop.daemon.apparatus.preflight import preflight
from shotloop.daemon.config.load import parse_experiment
from shotloop.drivers import DriverError, InstrumentError, TransportError
from shotloop.drivers.device import DeviceOptions
from shotloop.drivers.loading import device_class, load_class
from shotloop.simulators import Bench
from shotloop.simulators.instruments.rig import Rig
from shotloop.simulators.instruments.srs import SG384, SR830
from shotloop.simulators.instruments.supplies import KeysightE36313A

KEITHLEY = """
spec: "1.0"
devices:
  source:
    eom:
      GPIB INSTR: {q: "\\r\\n", r: "\\n"}
    dialogues:
      - {q: "*IDN?", r: "KEITHLEY INSTRUMENTS INC.,MODEL 2400,1,C30"}
      - {q: "SYST:ERR?", r: '0,"No error"'}
      - {q: ":FORMAT:ELEMENTS VOLTAGE, CURRENT, RESISTANCE, TIME, STATUS"}
    properties:
      output:
        default: 0
        getter: {q: "OUTPUT?", r: "{}"}
        setter: {q: "OUTPUT {}"}
resources:
  GPIB0::24::INSTR: {device: source}
"""


@pytest.fixture
def connect():
    devices = []

    def connect(driver, address="", **options):
        cls = load_class(driver, Path()) if isinstance(driver, str) else driver
        devices.append(device_class(cls)("it", cls, DeviceOptions(address, **options)))
        devices[-1].open()
        return devices[-1]

    yield connect
    for device in devices:
        device.close()


@pytest.fixture
def bench():
    instruments = {"supply": KeysightE36313A(), "lock_in": SR830(), "rf": SG384()}
    with Bench(instruments | {"rig": Rig({"level": 0.0})}) as bench:
        yield bench


def qcodes_simulation(name):
    return f"{resources.files('qcodes.instrument.sims') / name}@sim"


def test_pymeasure_channels_have_their_own_ranges(connect, bench):
    supply = connect("pymeasure:keysight.KeysightE36312A", bench.addresses["supply"])
    assert "E36313A" in supply.identity
    assert [supply.quantities[f"ch_{n}.voltage_setpoint"].max for n in (1, 2)] == [6, 25]
    assert not supply.quantities["ch_1.voltage"].writable
    assert not any(name.startswith(("channels", "adapter")) for name in supply.quantities)
    supply.set("ch_2.voltage_setpoint", 12.5)
    supply.set("ch_2.output_enabled", True)
    state = bench.instruments["supply"].state
    assert (state["ch2.voltage"], state["ch2.output"]) == (12.5, True)
    assert supply.get("ch_2.voltage_setpoint") == 12.5
    supply.close()
    assert state["ch2.output"]


def test_pymeasure_against_pyvisa_sim(connect, tmp_path):
    (tmp_path / "keithley.yaml").write_text(KEITHLEY)
    backend = f"{tmp_path / 'keithley.yaml'}@sim"
    source = connect("pymeasure:keithley.Keithley2400", "GPIB0::24::INSTR", backend=backend)
    assert "MODEL 2400" in source.identity and source.get("source_enabled") is False
    source.do("enable_source")
    assert source.get("source_enabled") is True


@pytest.mark.parametrize(
    ("quantity", "value", "message"),
    [("sine_voltage", 6, "above the maximum of 5"), ("time_constant", 0.2, "would send 0.3")],
)
def test_what_pymeasure_would_clip_is_not_sent(connect, bench, quantity, value, message):
    bench.instruments["lock_in"].use_gpib()
    lock_in = connect("pymeasure:srs.SR830", bench.addresses["lock_in"])
    with pytest.raises(ValueError, match=message):
        lock_in.set(quantity, value)
    assert not bench.record("set")


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('sets = "it.time_constant"\nmin = 0.1\nmax = 3', "does not take every value"),
        ('sets = "it.time_constant"\nchoices = [0.1, 0.2]', "would send 0.3"),
        ('sets = "it.sine_voltage"\nmin = 1\nmax = 6', "above the maximum"),
        ('sets = "it.sine_voltage"\nmin = 1\nmax = 1.01', "too coarse"),
    ],
)
def test_a_knob_that_pymeasure_would_alter_fails_the_check(bench, tmp_path, keys, words):
    bench.instruments["lock_in"].use_gpib()
    text = f"""
        objective.maximize = "x"
        shot.read.x = "it.x"
        instruments.it.driver = "pymeasure:srs.SR830"
        instruments.it.address = "{bench.addresses["lock_in"]}"
        [parameters.k]
    """
    [failed] = [each for each in preflight(parse_experiment(text + keys, tmp_path)) if not each.ok]
    assert words in failed.text


class Homemade(SCPIMixin, Instrument):
    level = Instrument.setting('SET "level",%.1f', "")
    count = Instrument.setting('SET "level",%d', "")
    missing = Instrument.setting('SET "missing",%g', "")
    hushed = Instrument.setting('SET "missing",%g', "", check_set_errors=True)
    reading = Instrument.measurement('GET? "level"', "")

    def __init__(self, adapter, **keywords):
        super().__init__(adapter, "homemade", **keywords)


@pytest.mark.parametrize("quantity", ["missing", "hushed"])
def test_an_instrument_s_objection_is_a_fault_though_pymeasure_only_logs_it(
    connect, bench, quantity
):
    rig = connect(Homemade, bench.addresses["rig"])
    with pytest.raises(InstrumentError, match="Illegal parameter"):
        rig.set(quantity, 1)
    assert rig.is_open


def test_a_command_s_format_is_known_to_round(connect, bench):
    rig = connect(Homemade, bench.addresses["rig"])
    assert rig.quantities["level"].rounding(0.14) == 0.1
    assert rig.quantities["missing"].rounding(6.8e9) == 1e4
    with pytest.raises(ValueError, match="not a whole number"):
        rig.set("count", 2.7)


def test_a_reply_that_is_lost_or_astray_closes_the_line(connect, bench):
    rig = connect(Homemade, bench.addresses["rig"], timeout=0.2)
    rig.do("write", 'SET "level",1')
    rig.object.write('GET? "level"')
    with pytest.raises(TransportError, match="identity was answered"):
        rig.synchronise()
    assert not rig.is_open
    rig.open()
    bench.switch_off("rig")
    with pytest.raises(DriverError, match="reading reading"):
        rig.get("reading")
    assert not rig.is_open


def test_qcodes_against_a_simulated_instrument_can_be_opened_twice(connect, bench):
    options = {"arguments": {"terminator": "\r\n"}}
    source = connect("qcodes:stanford_research.SG384", bench.addresses["rf"], **options)
    assert source.quantities["frequency"].units == "Hz"
    source.set("frequency", 80e6)
    assert bench.instruments["rf"].state["frequency"] == source.get("frequency") == 80e6
    with pytest.raises(ValueError, match="maximum"):
        source.set("frequency", 1e12)
    source.close()
    assert "SG384" in source.open()


def test_qcodes_channels_against_pyvisa_sim(connect):
    backend = qcodes_simulation("Keithley_2600.yaml")
    source = connect("qcodes:keithley.Keithley2600", "GPIB::1::INSTR", backend=backend)
    source.set("smub.nplc", 2.0)
    assert source.get("smub.nplc") == 2
    assert source.quantities["smua.output"].kind == "switch"
    assert source.quantities["smua.reset"].kind == "action"
    with pytest.raises(ValueError, match="is not in"):
        source.set("smua.mode", "power")


def test_a_qcodes_parameter_that_only_remembers_is_no_read_back(connect):
    from qcodes.instrument import Instrument

    class Dds(Instrument):
        def __init__(self, name):
            super().__init__(name)
            self.add_parameter("frequency", set_cmd=lambda value: None)

    assert not connect(Dds).quantities["frequency"].readable


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("pymeasure:keithly.Keithley2400", "did you mean 'keithley'"),
        ("pymeasure:keithley.Keithley24000", "did you mean 'Keithley2400'"),
        ("qcodes:Keithley2600", "a maker and a class"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(ValueError, match=message):
        load_class(name, Path())


def test_a_qcodes_delegate_of_what_only_remembers_is_no_read_back():
    qcodes = pytest.importorskip("qcodes")
    from shotloop.drivers.qcodes_bridge import QcodesDevice

    class Dac(qcodes.instrument.Instrument):
        def __init__(self, name):
            super().__init__(name)
            for kind, query in ("blind", None), ("seen", lambda: 1.0):
                source = self.add_parameter(kind, set_cmd=lambda _: None, get_cmd=query)
                self.add_parameter(
                    f"{kind}_gate", qcodes.parameters.DelegateParameter, source=source
                )

    device = QcodesDevice("dac", Dac, DeviceOptions())
    device.open()
    readable = {name for name, row in device.quantities.items() if row.readable}
    device.close()
    assert readable == {"seen", "seen_gate"}
