import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shotloop.daemon.bus.messages import COMMANDS, decode, parse, success
from shotloop.daemon.core.codec import as_json
from shotloop.daemon.core.errors import Refused

CODES = {"bad_message", "too_large", "unknown_command", "bad_argument"}
FIELDS = sorted({field for model in COMMANDS.values() for field in model.model_fields})
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=3)
    ),
    max_leaves=6,
)
requests = st.builds(
    lambda name, fields: json.dumps({"command": name} | fields).encode(),
    st.sampled_from(list(COMMANDS)),
    st.dictionaries(st.sampled_from(FIELDS), anything, max_size=3),
)


@given(requests | st.binary() | anything.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_give_a_command_or_a_refusal(data):
    try:
        name, command = parse(decode([data]))
    except Refused as refusal:
        assert refusal.code in CODES
        assert str(refusal)
    else:
        assert isinstance(command, COMMANDS[name])


@pytest.mark.parametrize(
    ("data", "code", "words"),
    [
        (b'{"command": "tell", "shot": 1, "cost": NaN}', "bad_message", "NaN"),
        (b'{"command": "tell", "shot": 1, "cost": 1e999}', "bad_argument", "finite"),
        (
            b'{"command": "tell", "shot": 1, "cost": "0.5"}',
            "bad_argument",
            "cost should be a valid number",
        ),
        (b'{"command": "tell", "shot": 1, "cost": true}', "bad_argument", "number"),
        (b'{"command": "tell", "shot": 1, "cots": 1}', "bad_argument", "did you mean 'cost'"),
        (b'{"command": "tell", "cost": 1}', "bad_argument", "shot is required"),
        (b'{"command": "queue", "runs": [{"shot": 1}]}', "bad_argument", "did you mean 'shots'"),
        (
            b'{"command": "start", "bounds": {"x": [1]}}',
            "bad_argument",
            r"^bounds.x should have at least 2 items, not \[1\]$",
        ),
        (b'{"command": "stauts"}', "unknown_command", "did you mean 'status'"),
        (b"[" * 100_000, "bad_message", "recursion"),
        (b" " * 2_000_000, "too_large", "may have"),
    ],
    ids=range(11),
)
def test_refusals_name_the_cause(data, code, words):
    with pytest.raises(Refused, match=words) as raised:
        parse(decode([data]))
    assert raised.value.code == code


def test_a_whole_number_may_come_as_a_float_as_labview_sends_it():
    assert parse(decode([b'{"command": "tell", "shot": 17.0, "cost": 1}']))[1].shot == 17


def test_replies_are_strict_json():
    assert as_json({"cost": float("nan"), "x": [float("inf")]}) == b'{"cost":null,"x":[null]}'


def test_text_that_is_not_unicode_does_not_spoil_a_reply():
    reply = success(1, {"reason": "cannot open d\udcff"})
    assert decode([reply])["result"] == {"reason": "cannot open d?"}
