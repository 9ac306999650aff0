"""What each driver puts on the wire, byte for byte, and what it makes of the replies."""

import struct

import numpy as np
import pytest

from shotloop.drivers import (
    Curve,
    InstrumentError,
    Overload,
    Quantity,
    TransportError,
    scpi_driver,
)

FINE = ("SYST:ERR?", '+0,"No error"')
DONE = ("*OPC?", "1")


def test_rigol_supply(transcript):
    supply = transcript(
        "rigol-dp800",
        [
            *(":SOUR2:CURR 1e-07", FINE),
            *(":OUTP CH2,ON", FINE),
            (":OUTP? CH2", "ON"),
            (":MEAS:CURR? CH2", "0.4998"),
        ],
    )
    supply.set("ch2.current", 1e-7)
    supply.set("ch2.output", True)
    assert supply.get("ch2.output") is True
    assert supply.get("ch2.measured_current") == 0.4998


def test_keysight_supply_reports_every_queued_error(transcript):
    supply = transcript(
        "keysight-e36300",
        [
            "CURR 7.0,(@1)",
            ("SYST:ERR?", '-222,"Data out of range"'),
            ("SYST:ERR?", '-221,"Settings conflict"'),
            FINE,
            ("VOLT? (@3)", "+1.25000000E+01"),
        ],
    )
    with pytest.raises(InstrumentError, match=r"device \(TCPIP.*ch1.current.*-222.*-221"):
        supply.set("ch1.current", 7)
    assert supply.get("ch3.voltage") == 12.5


def test_a_refused_value_sends_nothing(transcript):
    supply = transcript("rigol-dp800", [])
    with pytest.raises(ValueError, match=r"ch3.voltage: 6 V is above the maximum of 5.3 V"):
        supply.set("ch3.voltage", 6)
    with pytest.raises(ValueError, match=r"did you mean 'ch1.current'"):
        supply.get("ch1.curent")
    assert supply.is_open


def test_multimeter(transcript):
    duration = [("SENSe:FUNCtion?", '"VOLT"'), ("SENSe:VOLT:NPLC?", "+1"), ("SAMPle:COUNt?", "+2")]
    once = "TRIGger:COUNt 1"
    meter = transcript(
        "keysight-3446x",
        [
            *(("SENSe:FUNCtion?", '"CURR"'), 'SENSe:FUNCtion "VOLT"', FINE),
            *(("TRIGger:SOURce?", "IMM"), once, *duration, ("READ?", "+1.0E+00,+2.0E+00")),
            *(("TRIGger:SOURce?", "IMM"), once, *duration, ("READ?", "-9.90000000E+37")),
            *(("TRIGger:SOURce?", "BUS"), "ABOR", once, "INIT", FINE, "*TRG", FINE, *duration),
            *(("STAT:OPER:COND?", "+16"), ("STAT:OPER:COND?", "+512")),
            ("FETC?", "+1.0E+00,+2.0E+00"),
        ],
    )
    assert meter.get("voltage") == 1.5
    with pytest.raises(Overload):
        meter.get("reading")
    meter.arm(["triggered"])
    meter.do("trigger")
    assert meter.get("triggered") == 1.5
    with pytest.raises(InstrumentError, match="not armed"):
        meter.get("triggered")


def test_power_meter_gives_watts_whatever_its_display_shows(transcript):
    meter = transcript(
        "thorlabs-pm100",
        [
            *("SENS:CORR:WAV 780.0", FINE),
            *(("SENS:POW:DC:UNIT?", "W"), ("MEAS:POW?", "1.2E-03")),
            *(("SENS:POW:DC:UNIT?", "DBM"), ("MEAS:POW?", "-10")),
        ],
    )
    meter.set("wavelength", 780)
    assert meter.get("power") == 1.2e-3
    assert meter.get("power") == pytest.approx(1e-4)


@pytest.mark.parametrize("name", ["keysight-33500", "keysight-33600"])
def test_keysight_upload(transcript, name, monkeypatch):
    monkeypatch.setattr("secrets.token_hex", lambda size: "0a")
    samples = np.linspace(-1, 1, 1000).astype("<f4").tobytes()
    plain = (
        ":SOUR1:TRACK?;:SOUR2:TRACK?;:SOUR2:VOLT:COUP?;:SOUR2:RATE:COUP?;:TRIG2:SOUR?;:OUTP2:POL?;"
        ":SOUR2:SUM:STAT?;:SOUR2:BURS:MODE?;:SOUR2:BURS:NCYC?;:SOUR2:BURS:PHAS?;"
        ":SOUR2:FUNC:ARB:FILT?"
    )
    found = "OFF;OFF;0;0;{};NORM;0;TRIG;+1.0E+00;+0.0E+00;STEP"
    autorange, playing = ":SOUR2:VOLT:RANG:AUTO", ":SOUR2:FUNC?;:SOUR2:BURS:STAT?"
    last = f"{autorange}?;:OUTP2:MODE?;:TRIG2:DEL?"
    generator = transcript(
        name,
        [
            (":OUTP2:LOAD?", "+9.9E+37"),
            *((plain, found.format("IMM")), ":TRIG2:SOUR BUS", FINE, (plain, found.format("BUS"))),
            ":FORM:BORD SWAP",
            *(b":SOUR2:DATA:ARB S0A,#44000" + samples, "*WAI", FINE),
            *((f"{autorange}?", "1"), (":SOUR2:VOLT:HIGH?", "+5.0E-02")),
            *(":SOUR2:VOLT:HIGH 3.0;:SOUR2:VOLT:LOW 1.0", FINE),
            *(":SOUR2:FUNC:ARB S0A;:SOUR2:FUNC:ARB:SRAT 999.0", (playing, "SIN;0")),
            *(":SOUR2:FUNC ARB", ":SOUR2:BURS:STAT ON", FINE, (playing, "ARB;1"), FINE),
            (":SOUR2:VOLT:LOW?;:SOUR2:VOLT:HIGH?;:SOUR2:FUNC:ARB:SRAT?", "1;3;+9.99E+02"),
            *((last, "1;NORM;+0.0E+00"), f"{autorange} OFF", FINE, (last, "0;NORM;+0.0E+00")),
            *(FINE, "*TRG", FINE),
        ],
    )
    generator.set("ch2.waveform", Curve([0, 1], [1, 3]))
    generator.do("trigger")


def test_rigol_upload(transcript):
    codes = struct.pack("<8192H", *(round(0x3FFF * i / 8191) for i in range(8192)))
    off = (":SOUR1:TRACK?", ":SOUR2:TRACK?", ":SOUR1:VOLT:COUP?", ":SOUR1:FREQ:COUP?")
    burst = [(":SOUR1:FUNC:ARB:MODE?", "SRATE"), (":SOUR1:BURS:STAT?", "ON")]
    autorange = ":SOUR1:VOLT:RANG:AUTO"
    timing = [(":OUTP1:MODE?", "NORMAL"), (":SOUR1:BURS:TDEL?", "0.000000E+00")]
    generator = transcript(
        "rigol-dg1000z",
        [
            (":OUTP1:LOAD?", "INFINITY"),
            *((query, "OFF") for query in off),
            *((":SOUR1:BURS:TRIG:SOUR?", "EXT"), (":OUTP1:POL?", "NORMAL")),
            *((":SOUR1:SUM:STAT?", "OFF"), (":SOUR1:BURS:MODE?", "TRIG")),
            *((":SOUR1:BURS:NCYC?", "1.000000E+00"), (":SOUR1:BURS:PHAS?", "0.000000E+00")),
            *((":SOUR1:BURS:IDLE?", "FPT"), (f"{autorange}?", "ON"), (":SOUR1:VOLT:HIGH?", "2.5")),
            *(":SOUR1:VOLT:LOW -1.0", DONE, ":SOUR1:VOLT:HIGH 1.0", DONE, FINE),
            *(":SOUR1:FUNC USER", DONE, *burst),
            *(b":SOUR1:TRAC:DATA:DAC16 VOLATILE,END,#516384" + codes, DONE),
            *(":SOUR1:FUNC:ARB:SRAT 16382.0", DONE, *burst, FINE),
            *((":SOUR1:VOLT:LOW?", "-1"), (":SOUR1:VOLT:HIGH?", "1")),
            (":SOUR1:FUNC:ARB:SRAT?", "1.638200E+04"),
            *((f"{autorange}?", "ON"), *timing, f"{autorange} OFF", DONE, FINE),
            *((f"{autorange}?", "OFF"), *timing, FINE),
        ],
    )
    generator.set("ch1.waveform", Curve([0, 0.5], [-1, 1]))


def test_rigol_scope_waits_out_the_last_shot_s_stop(transcript):
    preamble = (":WAV:PRE?", "0,0,1200,1,2.000000e-05,-1.456000e-02,0,4.000000e-02,-75,127")
    scope = transcript(
        "rigol-ds1000z",
        [
            *(":STOP", DONE, ":CLE", DONE, ":SING", FINE),
            *((":TRIG:STAT?", "STOP"), (":TRIG:STAT?", "WAIT")),
            *((":TRIG:STAT?", "TD"), (":TRIG:STAT?", "STOP")),
            *(":WAV:SOUR CHAN2", DONE, ":WAV:MODE NORM", DONE, ":WAV:FORM BYTE", DONE, FINE),
            *(":WAV:STAR 1", DONE, ":WAV:STOP 1200", DONE, FINE, preamble, FINE, preamble),
            (":WAV:DATA?", b"#9000000003" + bytes([52, 127, 10])),
        ],
    )
    scope.arm(["ch2.trace"])
    trace = scope.get("ch2.trace")
    assert trace.values == pytest.approx([0, 3, -1.68])
    assert trace.times == pytest.approx([-0.01456, -0.01454, -0.01452])
    assert not trace.clipped


def test_keysight_scope(transcript):
    scope = transcript(
        "keysight-infiniivision",
        [
            *((":STOP;*OPC?;:AER?;:TER?", "1;+1;+1"), ":TIM:MODE MAIN;:TRIG:SWE NORM;:SING", FINE),
            *((":AER?", "+0"), (":AER?", "+1"), (":OPER:COND?", "+40")),
            *((":OPER:COND?", "+8"), (":OPER:COND?", "+4096"), (":TER?", "+1")),
            *(":WAV:SOUR CHAN1;:WAV:FORM BYTE;:WAV:UNS 1;:WAV:POIN:MODE NORM;:WAV:POIN 1000", FINE),
            (":WAV:PRE?", "+0,+0,+3,+1,+1.0E-03,+2.0E-03,+1,+1.0E-02,+5.0E-01,+128"),
            (":WAV:DATA?", b"#800000003" + bytes([128, 138, 255])),
        ],
    )
    scope.arm(["ch1.trace"])
    trace = scope.get("ch1.trace")
    assert trace.values == pytest.approx([0.5, 0.6, 1.77])
    assert trace.times == pytest.approx([1e-3, 2e-3, 3e-3])
    assert trace.clipped


def test_lock_in(transcript):
    lock_in = transcript(
        "srs-sr830",
        [
            *("SENS 17", ("*ESR?", "0"), ("OFLT?", "9")),
            *(("LIAS?", "4"), ("OUTP? 3", "0.00052"), ("LIAS?", "16")),
            *(("OUTP? 1", "0.00109"), ("LIAS?", "5")),
            *(("OUTP? 4", "12"), ("LIAS?", "8")),
            *("FREQ 90000.0000", ("*ESR?", "16")),
        ],
        end=b"\r",
    )
    lock_in.set("sensitivity", 1e-3)
    assert lock_in.get("time_constant") == 0.3
    lock_in.arm(["r"])
    assert lock_in.get("r") == 0.00052
    with pytest.raises(Overload, match="input and output"):
        lock_in.get("x")
    with pytest.raises(InstrumentError, match="not locked"):
        lock_in.get("theta")
    with pytest.raises(InstrumentError, match="out of range"):
        lock_in.set("frequency", 90e3)


def test_rf_source_keeps_every_digit_and_switches_off_every_connector(transcript):
    fine = ("LERR?", "0")
    source = transcript(
        "srs-sg380",
        [
            *("FREQ 6834682610.9", fine),
            *("ENBR 0", "ENBL 0", "ENBH 0", ("LERR?", "11"), fine),
            *(("FREQ?", "6834682610.900000"), ("ENBH?", "0"), fine),
        ],
        end=b"\r\n",
    )
    source.set("frequency", 6834682610.9)
    source.set("outputs", False)


def test_without_an_error_queue_a_complaint_is_noticed(transcript):
    table = {"level": Quantity(get="LEV?", set="LEV {value:.2f}")}
    device = transcript(
        scpi_driver(table, errors=None),
        ["LEV 1.00", ("*IDN?", "Maker,Model,1,1"), "LEV 99.00", ("*IDN?", "ERROR")],
    )
    device.set("level", 1)
    with pytest.raises(TransportError, match="answered the command with 'ERROR'"):
        device.set("level", 99)
    assert not device.is_open


def test_an_endless_error_queue_is_not_followed_for_ever(transcript):
    device = transcript("rigol-dp800", [":OUTP CH1,OFF", *[("SYST:ERR?", '-350,"Overflow"')] * 64])
    with pytest.raises(InstrumentError, match="-350"):
        device.set("ch1.output", False)


@pytest.mark.parametrize("unit", ['"DBM"', "dBm"])
def test_the_power_meter_s_unit_is_known_however_it_is_spelt(transcript, unit):
    meter = transcript("thorlabs-pm100", [("SENS:POW:DC:UNIT?", unit), ("MEAS:POW?", "-10")])
    assert meter.get("power") == pytest.approx(1e-4)


@pytest.mark.parametrize(
    ("name", "quantity", "query", "reply"),
    [
        ("thorlabs-pm100", "power", "SENS:POW:DC:UNIT?", ""),
        ("thorlabs-pm100", "power", "SENS:POW:DC:UNIT?", "1"),
        ("keysight-3446x", "reading", "TRIGger:SOURce?", "ERR"),
        ("keysight-33500", "ch1.gated", ":OUTP1:MODE?", "1"),
        ("keysight-33500", "ch1.high_impedance", ":OUTP1:LOAD?", "0"),
    ],
)
def test_a_reply_that_means_nothing_is_not_taken_for_the_usual_one(
    transcript, name, quantity, query, reply
):
    with pytest.raises(TransportError):
        transcript(name, [(query, reply)]).get(quantity)
