import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shotloop.daemon.formats.mloop.shots import format_input
from shotloop.daemon.formats.mloop.syntax import TextError, parse


def value(text):
    found = parse(f"x = {text}", "file")["x"]
    return found.tolist() if isinstance(found, np.ndarray) else found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("false", False),
        ("TRUE", True),
        ("np.True_", True),
        ("None", None),
        ("-Inf", -math.inf),
        ("float('inf')", math.inf),
        ("- 123", -123),
        ("1.5E+003;", 1500.0),
        ("2.5, # a comment, with 'a quote", 2.5),
        ("'a # b; c ... [1.5]'", "a # b; c ... [1.5]"),
        (r"'\data\x41'", "\\dataA"),
        (r"'C:\Users\new'", r"C:\Users\new"),
        (r"'shots\today\a.png'", r"shots\today\a.png"),
        (r"'C:\\new\\a.png'", r"C:\new\a.png"),
        (r"'one\ntwo'", "one\ntwo"),
        (r"r'C:\Users'", "C:\\Users"),
        ("array([], dtype=float64)", []),
        ("array([], shape=(0, 2), dtype=float64)", []),
        ("array([[1., 0.],       [0., 1.]])", [[1, 0], [0, 1]]),
        ("array(['a', 'b'], dtype='<U1')", ["a", "b"]),
        ("np.float32(0.5)", 0.5),
        ("2*np.pi", 2 * math.pi),
        ("10**3", 1000),
        ("[0]*3", [0, 0, 0]),
        ("2*[0.5] + [1]", [0.5, 0.5, 1]),
        ("-np.ones(2)*2", [-2, -2]),
        ("np.array([1., 2.])*2", [2, 4]),
        ("logging.DEBUG", 10),
        ("{'a': [1.5], 'b': dict(c=[2.5])}", {"a": [1.5], "b": {"c": [2.5]}}),
        ("[1.5, 2.5,]", [1.5, 2.5]),
        ("[\r\n  1,  # one\r\n\r\n  -2,\r\n]", [1, -2]),
        ("[1\n-2\n3]", [1, -2, 3]),
    ],
)
def test_what_people_write(text, expected):
    assert value(text) == expected


def test_several_entries_on_a_line_and_indentation():
    entries = parse("  a=1, b=NaN; c=3\n\n\td = 4;\r", "file")
    assert math.isnan(entries.pop("b"))
    assert entries == {"a": 1, "c": 3, "d": 4}
    assert parse("", "file") == {}


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("a = 2", "a is given twice"),
        ("x = 1,5", "with a point"),
        ("just words", "line 3"),
        ("5", "key = value"),
        (r"x = '\Users\x'", "backslash"),
        ("x = a", "a is not a value"),
        ("x = [1, 2", "brackets"),
        ("x = 1)", "brackets"),
        ("x = 1)(y=2", "bracket"),
        ("x = 'open", "unterminated"),
        ("x =", "line 3"),
        ("x = 1/0", "cannot be worked out"),
        ("x = array([1., ..., 2.])", "left out"),
        ("x = [i for i in range(3)]", "write the value out"),
        ("x = open('file', 'w')", "write the value out"),
        ("x = __import__('os').getcwd()", "write the value out"),
        ("x = np.load('file')", "write the value out"),
        ("x = (1).real", "write the value out"),
        ("x = lambda: 1", "write the value out"),
    ],
)
def test_the_rest_is_refused_with_its_line(line, reason):
    with pytest.raises(TextError, match=reason) as caught:
        parse(f"# heading\na = [1.5]\n{line}\nz = 1\n", "file")
    assert caught.value.line == 3


@pytest.mark.parametrize(
    "text",
    [
        "[0]*10**12",
        "[[[0]*1000]*1000]*1000",
        "['a'*1000]*1000",
        "9**9**9**9",
        "np.ones(10**12)",
        "array([[1.]]*9000) * array([1.]*9000)",
        "[np.ones(900000)]*1000",
        "[" * 5000 + "]" * 5000,
        "-" * 50_000 + "1",
        "+".join(["1"] * 20_000),
        "[" + "1," * 300_000 + "]",
        "1" + "\n" * 10_000_000,
    ],
    ids=lambda text: ascii(text[:25]),
)
def test_no_expression_takes_much_memory(text):
    tracemalloc.start()
    try:
        with pytest.raises(TextError):
            value(text)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


plain_data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**53), 2**53)
    | st.floats(allow_nan=False)
    | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=10,
)


@given(st.lists(plain_data, max_size=3), st.sampled_from(["\n", "\r\n", ",\n", "; # x\n\n"]))
def test_whatever_python_prints_is_read_back(values, ending):
    entries = {f"key{index}": item for index, item in enumerate(values)}
    assert parse(ending.join(f"{k}={v!r}" for k, v in entries.items()), "file") == entries


PIECES = [
    *"[](){},;:=*+-/.#'\"\\\n \0",
    *["x=", "y=", "1", "2.5", "[1.5]", "9e999", "**", "...", "array(", "np.ones(", "dtype=", "'s'"],
    *["nan", "None", "int(", "dict(", "1j", "np.", "pi"],
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_read_or_refused_with_a_line(text):
    try:
        assert isinstance(parse(f"x={text}", "file"), dict)
    except TextError as error:
        assert 1 <= error.line <= text.count("\n") + 1


def test_the_input_has_the_bytes_that_clients_slice():
    assert format_input([0.5, -0.25]) == b"params=array([ 0.5 , -0.25])\n"
    assert format_input([1, 2]) == b"params=array([1., 2.])\n"
    assert format_input([0.5] * 2000).count(b"0.5") == 2000


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=30))
def test_the_input_keeps_every_digit_on_one_line(numbers):
    (line,) = format_input(numbers).decode().splitlines()
    assert [float(item) for item in line.replace(" ", "")[14:-2].split(",")] == numbers
