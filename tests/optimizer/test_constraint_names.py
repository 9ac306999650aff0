import pytest

from shotloop.optimizer import Constraint, Parameter, Space

NAMES = [
    "MAG:L1:12",
    "feed rate",
    "x-pos",
    "coil.x",
    "t_\u00b5s",
    "lambda",
    "2d",
    "it's #1",
    "a\\n",
]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_can_be_given_in_backticks(name):
    space = Space([Parameter(name, 0, 1), Parameter("b", 0, 1)], [f"2 * `{name}` + b <= 1"])
    assert dict(space.constraints[0].terms) == {name: 2, "b": 1}
    assert space.violations({name: 0.5, "b": 0.5})


def test_knots_and_the_two_signs_for_micro_keep_their_names():
    terms = Constraint.parse("`coil x`[1] + t_\u00b5s <= t_\u03bcs").terms
    assert dict(terms) == {"coil x[1]": 1, "t_\u00b5s": 1, "t_\u03bcs": -1}


@pytest.mark.parametrize("text", ["feed rate <= 1", "coil.x <= 1", "`a <= 1", "a + '' <= 1"])
def test_a_name_that_needs_backticks_is_told_so(text):
    with pytest.raises(ValueError, match="backticks"):
        Constraint.parse(text)
