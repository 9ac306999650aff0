import contextlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shotloop.drivers import Curve, Overload, Quantity, Trace, TransportError, setting
from shotloop.simulators.instruments.syntax import take_message

LEVEL = setting("LEV", units="A", min=0, max=3)


@pytest.mark.parametrize(
    ("quantity", "value", "message"),
    [
        (LEVEL, 3.0000001, "3.0000001 A is above the maximum of 3 A"),
        (LEVEL, -1, "-1 A is below the minimum of 0 A"),
        (LEVEL, math.nan, "not a finite number"),
        (LEVEL, 10**400, "not a finite number"),
        (LEVEL, "1;*RST", "not a finite number"),
        (LEVEL, True, "not a finite number"),
        (setting("N", "integer"), 1.5, "not a whole number"),
        (setting("N", choices=(1, 10)), 5, "not one of 1, 10"),
        (setting("OUTP", "switch"), "off", "not true or false"),
        (setting("MODE", "text", choices=("BUS",)), "EXT", "not one of BUS"),
        (setting("ARB", "waveform", max=1), Curve([0, 1], [0, 2]), "above the maximum"),
        (setting("MODE", "text", choices=("A;*RST",)), "A;*RST", "taken for a command"),
        (Quantity(get="X?"), 1, "read-only"),
    ],
)
def test_refusals(quantity, value, message):
    with pytest.raises(ValueError, match=message):
        quantity.check(value)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs a `get`"),
        ({"set": "VOLT"}, "where the value goes"),
        ({"set": "VOLT {value:d}"}, "does not fit"),
        ({"kind": "action", "set": "TRIG {value}"}, "cannot take"),
        ({"get": "X?", "reply": "x"}, "brackets"),
        ({"get": "X?", "min": 2, "max": 1}, "above max"),
        ({"get": "X?", "choices": ["a"]}, "must be numbers"),
        ({"kind": "text", "get": "X?", "choices": [1]}, "must be text"),
    ],
)
def test_bad_declarations(keys, message):
    with pytest.raises(ValueError, match=message):
        Quantity(**keys)


@given(st.floats(-1e37, 1e37))
def test_a_number_loses_no_digit(number):
    quantity = setting("X")
    assert quantity.parse(quantity.command(quantity.check(np.float64(number)))[2:]) == number


@given(st.text() | st.text(";,\n\"'#12a{}"))
def test_text_stays_one_argument_of_one_command(text):
    quantity = Quantity("text", set='NAME "{value}"')
    with contextlib.suppress(ValueError):
        sent = bytearray(quantity.command(quantity.check(text)).encode() + b"\n")
        [command] = take_message(sent)
        assert (command.header, command.arguments, sent) == ("NAME", [f'"{text}"'], b"")


@pytest.mark.parametrize("reply", ["", "1.2.3", "1_0", "1.5 V", "1,5", "ERROR", "1e"])
def test_what_is_not_plainly_a_number_is_garbled(reply):
    with pytest.raises(TransportError):
        LEVEL.parse(reply)


@pytest.mark.parametrize("reply", ["9.9E37", "-9.90000000E+37", "9.91e37", "INF", "NaN", "1e999"])
def test_overloads(reply):
    with pytest.raises(Overload):
        LEVEL.parse(reply)


def test_a_value_within_a_wordy_reply():
    assert Quantity(get="T?", reply=r"T=(\S+) C").parse("T=21.5 C") == 21.5


def test_agreement():
    assert LEVEL.agrees(1.0004, 1.0)
    assert not LEVEL.agrees(0, 0.01)
    assert LEVEL.agrees(0, 1e-5)
    assert setting("X", tolerance=0.1).agrees(0, 0.05)
    mode = setting("MODE", "text")
    assert mode.agrees("immediate", "IMM")
    assert mode.agrees("CHANnel1", "CHAN1")
    assert not mode.agrees("VOLT", "VOLT:AC")
    assert not mode.agrees("LOCKED", "LOCKING")


def test_reductions_over_a_window():
    trace = Trace([1, 2, 3, 4, 9], start=-0.1, interval=0.1)
    assert trace.reduce("mean", (0, 0.2)) == 3
    assert trace.reduce("peak") == 9
    assert trace.reduce("integral", (0, 0.2)) == pytest.approx(0.9)
    assert np.sum(trace) == 19


@pytest.mark.parametrize("window", [(-0.3, 0.1), (0, 0.6), (0.01, 0.02)])
def test_a_window_must_lie_within_the_trace(window):
    with pytest.raises(ValueError, match=r"runs from -0.1 to 0.3 s"):
        Trace([1, 2, 3, 4, 9], start=-0.1, interval=0.1).reduce("mean", window)


@pytest.mark.parametrize("knots", [([0], [1]), ([0, 0], [1, 2]), ([0, 1], [1, math.nan])])
def test_bad_curves(knots):
    with pytest.raises(ValueError, match="curve"):
        Curve(*knots)
