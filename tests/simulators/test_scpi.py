"""The simulated instruments, spoken to in raw SCPI."""

import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shotloop.simulators import Bench, Faults, Knob, Simulator
from shotloop.simulators.instruments.generators import Keysight33522B
from shotloop.simulators.instruments.supplies import RigolDP832
from shotloop.simulators.instruments.syntax import take_message
from shotloop.simulators.stand_ins import MODELS


def say(instrument, text):
    received = bytearray((text if isinstance(text, bytes) else text.encode()) + b"\n")
    replies = b""
    while (message := take_message(received)) is not None:
        replies += instrument.execute(message)
    return replies.decode("latin-1").strip()


@pytest.mark.parametrize(
    "command",
    [
        ":SOUR2:VOLT 1.5",
        "source2:voltage:level:immediate:amplitude +15E-1",
        "SOUR2:CURR 1;VOLT 1.5",
    ],
)
def test_long_short_and_relative_headers(command):
    supply = RigolDP832()
    assert say(supply, command + "\nSOUR2:VOLT?;:VOLT?;:SYST:ERR?") == '1.500;0.000;+0,"No error"'


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("VOLTA 1", -113),
        ("VOLT", -109),
        ("VOLT x", -104),
        ("VOLT 33", -222),
        ("SOUR4:VOLT 1", -114),
    ],
)
def test_a_wrong_command_changes_nothing_and_queues_an_error(command, code):
    supply = RigolDP832()
    assert say(supply, command) == ""
    assert say(supply, "SYST:ERR?").startswith(f"{code},")
    assert supply.state == RigolDP832().state


def test_the_error_queue_overflows():
    supply = RigolDP832()
    say(supply, "X\n" * 30)
    assert [int(say(supply, "SYST:ERR?").split(",")[0]) for _ in range(21)] == [-113] * 19 + [
        -350,
        0,
    ]


def test_an_arb_s_name_cannot_be_reused_until_the_memory_is_cleared():
    generator, upload = Keysight33522B(), b"DATA:ARB a,#232" + bytes(32) + b"\nSYST:ERR?"
    assert say(generator, upload).startswith("+0")
    assert say(generator, upload).startswith("+786")
    assert say(generator, b"DATA:VOL:CLE\n" + upload).startswith("+0")


def test_crossed_levels_move_each_other():
    generator = Keysight33522B()
    assert say(generator, "VOLT:LOW 1\nSYST:ERR?").startswith("-221")
    assert generator.state["ch1.high"] > 1


@given(st.binary(max_size=40), st.integers(0, 60))
def test_a_block_survives_any_content_and_any_split(data, split):
    whole = b"DATA x,#2%02d%s;*WAI\n" % (len(data), data)
    split %= len(whole)
    received = bytearray(whole[:split])
    assert take_message(received) is None
    received += whole[split:]
    assert [command.arguments for command in take_message(received)] == [["x", data], []]


_WORDS = "SOUR3: SOUR1: VOLT DATA:ARB FUNC:ARB OUTP TRIG9 WAV:DATA AUXV ? ; , 1 1e999 MAX #12 \n"


@given(st.sampled_from(list(MODELS)), st.lists(st.sampled_from([*_WORDS.split(" "), " "])))
def test_no_message_breaks_an_instrument(model, words):
    instrument = MODELS[model]()
    say(instrument, "".join(words))
    assert say(instrument, "OUTX 0\n*IDN?") == instrument.identity


def test_a_model_that_raises_is_reported_in_the_error_queue():
    class Fragile(Simulator):
        parameters = (Knob("x", 0, 1, 1.0),)

        def measure(self, values, index, random):
            return {"cost": 1 / values["x"]}

    rig = Bench(Fragile()).instruments["rig"]
    assert "ZeroDivisionError" in say(rig, 'SET "x",0;*TRG;SYST:ERR?')


def faults_of(seed):
    faults = Faults(rate=0.3, kinds=["garbled"], seed=seed)
    with Bench({"supply": RigolDP832()}, faults=faults) as bench:
        port = int(bench.addresses["supply"].split("::")[2])
        with socket.create_connection(("127.0.0.1", port)) as line, line.makefile("rb") as replies:
            line.sendall(b"VOLT?\n" * 200)
            spoilt = [n for n in range(200) if replies.readline() != b"0.000\n"]
        assert len(bench.record("fault")) == len(spoilt)
    return spoilt


def test_faults_come_at_their_rate_and_repeat_with_their_seed():
    assert 40 < len(faults_of(1)) < 80
    assert faults_of(1) == faults_of(1) != faults_of(2)
