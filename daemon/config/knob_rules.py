"""The rules between a knob and the quantities that it drives. Each yields (key, rule)."""

from collections.abc import Iterator
from typing import Any

from shotloop.daemon.config.parameters import ParameterSpec
from shotloop.daemon.config.wiring import Output
from shotloop.drivers import Quantity
from shotloop.drivers.members import Member

Mistakes = Iterator[tuple[str, str]]

# As a share of a knob's range, the coarsest rounding that the log may leave out.
COARSEST_ROUNDING = 0.01
# A share of the range that no round step can hit.
_OFF_ANY_GRID = 0.1353353


def stated_values(spec: ParameterSpec) -> Iterator[tuple[str, Any]]:
    """The extremes of what the knob may be sent to, each with its key."""
    for key in ("min", "max", "safe", "choices"):
        given: Any = getattr(spec, key)
        values = given if isinstance(given, list) else [given] * (given is not None)
        yield from ((key, value) for value in values)


def as_sent(output: Output, quantity: Quantity, value: Any) -> Any:
    """A knob's value in the quantity's units. Counts and steps come whole."""
    sent = output.to_quantity(value)
    return round(sent) if output.spec.converts and quantity.kind == "integer" else sent


def approach_mistakes(spec: ParameterSpec) -> Mistakes:
    if spec.approach and spec.kind != "number":
        yield ".approach", f"a {spec.kind} cannot have one"
    elif spec.approach and not spec.overshoot:
        yield ".overshoot", "is required with approach: somewhat more than the backlash"
    elif spec.overshoot and not spec.approach:
        yield ".approach", 'is required with overshoot: "below" or "above"'
    elif spec.overshoot and spec.overshoot >= (width := _width(spec)):
        yield ".overshoot", f"{spec.overshoot:g} must be less than the knob's range, {width:g}"


def conversion_mistakes(spec: ParameterSpec, output: Output) -> Mistakes:
    try:
        output.spec.check()
    except ValueError as error:
        yield "", str(error)
    table = [row[0] for row in output.spec.calibration or ()]
    for key, value in stated_values(spec):
        if isinstance(value, str):
            if output.spec.converts or (key == "safe" and spec.kind != "choice"):
                yield f".{key}", f"should be a number, not the text {value!r}"
        elif table and not min(table) <= value <= max(table):
            reach = f"{min(table):g} to {max(table):g}"
            yield f".{key}", f"{value:g} is outside the calibration, which runs from {reach}"


def quantity_mistakes(spec: ParameterSpec, output: Output, quantity: Quantity) -> Mistakes:
    reference, converts = output.reference, output.spec.converts
    if converts and quantity.kind in ("switch", "text"):
        yield ".sets", f"{reference} is a {quantity.kind}, which cannot be scaled"
        return
    for key, value in stated_values(spec):
        try:
            quantity.check(as_sent(output, quantity, value))
        except ValueError as error:
            yield f".{key}", f"at {value:g}, for {reference}: {error}" if converts else str(error)
    if spec.kind == "waveform" and not (spec.duration or spec.times):
        yield "", "needs a duration or times, in seconds"
    if spec.kind == "waveform":
        return
    if quantity.kind in ("integer", "switch") and not converts:
        if spec.kind == "number" and not spec.integer:
            yield "", f"{reference} takes whole numbers; set integer = true"
    elif step := _hidden_rounding(spec, output, quantity):
        advice = "give the knob a `step` or `choices` that land on them"
        yield "", f"{reference} is sent in steps of {step:g}, too coarse for this range; {advice}"
    elif isinstance(quantity, Member) and spec.kind == "number":
        # Or a ramp would be refused half way, even on its way to the safe value.
        is_smooth = spec.max_slew or spec.max_step or not (spec.step or spec.integer)
        assert isinstance(spec.min, float)
        try:
            if is_smooth:
                quantity.check(as_sent(output, quantity, spec.min + _OFF_ANY_GRID * _width(spec)))
        except ValueError as error:
            yield "", f"{reference} does not take every value ({error}); give the knob `choices`"


def _hidden_rounding(spec: ParameterSpec, output: Output, quantity: Quantity) -> float:
    """The step to which values are rounded on their way, if the log would be wrong by it."""
    if spec.choices:
        values = [choice for choice in spec.choices if not isinstance(choice, str)]
    else:
        assert isinstance(spec.min, float) and isinstance(spec.max, float)
        step = spec.step or spec.integer or _OFF_ANY_GRID * _width(spec)
        places = (spec.min + n * step for n in range(8))
        values = [spec.max, *(place for place in places if place <= spec.max)]
        values += [spec.min * 1.234567] if spec.log and not (spec.step or spec.integer) else []
    for value in values:
        sent = output.to_quantity(value)
        grid = quantity.rounding(sent) if isinstance(quantity, Member) else 0.0
        if grid := 1.0 if quantity.kind == "integer" else grid:
            error = abs(output.to_knob(round(sent / grid) * grid) - value)
            size = abs(value) if spec.log else max(values) - min(values) or abs(value)
            if error > COARSEST_ROUNDING / 2 * size:
                return grid
    return 0.0


def _width(spec: ParameterSpec) -> float:
    assert isinstance(spec.min, float) and isinstance(spec.max, float)
    return spec.max - spec.min
