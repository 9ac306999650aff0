import contextlib
import tomllib

import pytest
import tomlkit
from hypothesis import given
from hypothesis import strategies as st

from shotloop.daemon.config.load import ExperimentError, load_experiment, parse_experiment
from shotloop.daemon.core.errors import InputError

GOOD = """
name = "coil"
constraints = ["coil + 0.1 <= trim"]

[instruments.supply]
driver = "rigol-dp800"
address = "TCPIP::192.0.2.10::5555::SOCKET"
setup = { "ch1.voltage" = 12, "ch1.output" = true }
safe = { "ch1.output" = false }

[instruments.meter]
address = "TCPIP::192.0.2.11::5025::SOCKET"
quantities.power = { get = "MEAS:POW?", units = "W" }

[parameters.coil]
sets = "supply.ch1.current"
min = 0.0
max = 2.5
safe = 0.0
max_slew = 0.5

[parameters.trim]
sets = "supply.ch2.current"
min = 0
max = 3

[shot]
read = { power = "meter.power" }

[objective]
maximize = "power"

[interlocks.hot]
read = "supply.ch1.measured_power"
max = 20
action = "wait"
"""
EXTERNAL = "[shot]\nexternal = true\n[parameters.x]\nmin = 0\nmax = 1\n"


def mistakes(text, folder):
    with pytest.raises(ExperimentError) as raised:
        parse_experiment(text, folder)
    return dict(raised.value.mistakes)


def test_every_mistake_is_reported_together_and_none_twice(tmp_path):
    text = (
        GOOD.replace("max_slew", "max_slue")
        .replace("max = 3\n", "max = 30\n")
        .replace('"meter.power"', '"metre.power"')
        .replace("max = 20", 'max = "hot"')
    ) + "[stop]\nshots = 0\n"
    found = mistakes(text, tmp_path)
    assert found.keys() == {
        "parameters.coil.max_slue",
        "parameters.trim.max",
        "shot.read.power",
        "interlocks.hot.max",
        "stop.shots",
    }
    assert "did you mean 'max_slew'" in found["parameters.coil.max_slue"]
    assert "30 A is above the maximum of 3.2 A" in found["parameters.trim.max"]
    assert "did you mean 'meter'" in found["shot.read.power"]
    assert "number, not 'hot'" in found["interlocks.hot.max"]


@pytest.mark.parametrize(
    ("old", "new", "key", "words"),
    [
        ("[objective]", "[objectve]", "objectve", "did you mean 'objective'"),
        ("min = 0.0", "min = 3.0", "parameters.coil", "min"),
        ("min = 0.0", "min = nan", "parameters.coil.min", "finite"),
        ("min = 0.0", 'min = [0, "a"]', "parameters.coil.min[1]", "number"),
        (
            '"ch1.voltage" = 12',
            '"ch1.current" = 1',
            "instruments.supply.setup.ch1.current",
            "bypass",
        ),
        (
            '"ch1.voltage" = 12',
            '"ch1.voltage" = 99',
            "instruments.supply.setup.ch1.voltage",
            "32 V",
        ),
        ("supply.ch2.current", "supply.ch1.current", "parameters.trim.sets", "already driven"),
        ("supply.ch2.current", "meter.power", "parameters.trim.sets", "cannot be set"),
        ('sets = "supply.ch2.current"', "", "parameters.trim.sets", "required"),
        ('"rigol-dp800"', '"rigol-dp80"', "instruments.supply", "rigol-dp800"),
        ('maximize = "power"', 'maximize = "powr"', "objective.maximize", "did you mean 'power'"),
        ('maximize = "power"', 'function = "no.py:cost"', "objective.function", "no file"),
        ("<= trim", "<= tram", "constraints", "tram"),
        (
            'address = "TCPIP::192.0.2.10::5555::SOCKET"',
            "",
            "instruments.supply.address",
            "required",
        ),
        ("max = 20", "", "interlocks.hot", "min or max"),
        (
            "max = 3\n",
            "max = 3\nconstraints = []\n",
            "parameters.trim.constraints",
            "top of the file",
        ),
    ],
)
def test_one_mistake_is_named_alone(tmp_path, old, new, key, words):
    found = mistakes(GOOD.replace(old, new), tmp_path)
    assert list(found) == [key]
    assert words in found[key]


def test_an_external_rig_is_refused_promises_that_we_cannot_keep(tmp_path):
    found = mistakes(EXTERNAL + "safe = 0\nmax_slew = 1\n", tmp_path)
    assert found.keys() == {"parameters.x.safe", "parameters.x.max_slew"}


def test_a_file_as_people_type_and_save_it_means_the_same(tmp_path):
    typed = (
        GOOD.replace("min =", "Min =")
        .replace("[shot]", "[SHOT]")
        .replace('"wait"', '"Wait"')
        .replace('"ch1.voltage"', "ch1.voltage")
        .replace('"ch1.output"', "ch1.output")
    )
    path = tmp_path / "e.toml"
    path.write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_experiment(path).model_dump() == parse_experiment(GOOD, tmp_path).model_dump()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"name = \n", "line 1"),
        ((EXTERNAL + 'units = "µs"').encode("cp1252"), "parameters.x.units: .*not UTF-8"),
        (b"#" * 2_000_000, "may have 1000000"),
        (b"a = " + b"[" * 5000 + b"]" * 5000, "nested"),
        (
            EXTERNAL.encode() + b"knots = 1999\n[parameters.y]\nmin=0\nmax=1\nknots=9",
            "at most 2000",
        ),
    ],
    ids=["syntax", "encoding", "size", "nesting", "dimensions"],
)
def test_an_unusable_file_names_the_cause(tmp_path, content, words):
    (tmp_path / "e.toml").write_bytes(content)
    with pytest.raises(InputError, match=words):
        load_experiment(tmp_path / "e.toml")


def test_safe_values_can_be_reached_though_the_analysis_file_is_gone(tmp_path):
    text = GOOD.replace('maximize = "power"', 'function = "gone.py:cost"') + "[stop]\nshotz = 3"
    assert parse_experiment(text, tmp_path, hardware_only=True).safe_values == {"coil": 0.0}


def places(table, key=()):
    for name, value in table.items():
        yield (*key, name)
        if isinstance(value, dict):
            yield from places(value, (*key, name))


junk = st.recursive(
    st.booleans() | st.integers(-5, 5) | st.floats() | st.sampled_from(["", "a.b", "supply", "/"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


@given(st.lists(st.tuples(st.sampled_from(list(places(tomllib.loads(GOOD)))), junk), max_size=3))
def test_no_damage_escapes_as_a_crash(tmp_path_factory, changes):
    data = tomllib.loads(GOOD)
    for key, value in changes:
        with contextlib.suppress(KeyError, TypeError):
            table = data
            for name in key[:-1]:
                table = table[name]
            table[key[-1]] = value
    try:
        experiment = parse_experiment(tomlkit.dumps(data), tmp_path_factory.getbasetemp())
    except InputError as error:
        assert str(error)
    else:
        assert experiment.space.violations(experiment.space.start) == []
