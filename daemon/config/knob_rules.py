"""The rules between a knob and the quantities that it drives. Each yields (key, rule)."""

from collections.abc import Iterator

from shotloop.daemon.config.parameters import ParameterSpec
from shotloop.daemon.config.wiring import Output
from shotloop.drivers import Quantity
from shotloop.drivers.members import Member

Mistakes = Iterator[tuple[str, str]]

# As a share of a knob's range, the coarsest rounding that the log may leave out.
UNLOGGED_ROUNDING = 0.01
# A share of the range that no round step can hit.
_OFF_ANY_GRID = 0.1353353


def approach_mistakes(spec: ParameterSpec) -> Mistakes:
    if spec.approach and spec.kind != "number":
        yield ".approach", f"a {spec.kind} cannot have one"
    elif spec.approach and not spec.overshoot:
        yield ".overshoot", "is required with approach: somewhat more than the backlash"
    elif spec.overshoot and not spec.approach:
        yield ".approach", 'is required with overshoot: "below" or "above"'
    elif spec.overshoot and spec.overshoot >= spec.width:
        yield ".overshoot", f"{spec.overshoot:g} must be less than the knob's range, {spec.width:g}"


def conversion_mistakes(spec: ParameterSpec, output: Output) -> Mistakes:
    try:
        output.spec.check()
    except ValueError as error:
        yield "", str(error)
    table = [row[0] for row in output.spec.calibration or ()]
    for key, value in spec.stated_values:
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
    for key, value in spec.stated_values:
        try:
            quantity.check(output.as_sent(quantity, value))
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
        between = spec.bounds[0] + _OFF_ANY_GRID * spec.width
        try:
            if spec.is_ramped or not spec.grid:
                quantity.check(output.as_sent(quantity, between))
        except ValueError as error:
            yield "", f"{reference} does not take every value ({error}); give the knob `choices`"


def _hidden_rounding(spec: ParameterSpec, output: Output, quantity: Quantity) -> float:
    """The step to which values are rounded on their way, if the log would be wrong by it."""
    if spec.choices:
        values = [choice for choice in spec.choices if not isinstance(choice, str)]
    else:
        (low, high), step = spec.bounds, spec.grid or _OFF_ANY_GRID * spec.width
        values = [high, *(low + n * step for n in range(8) if low + n * step <= high)]
        values += [low * 1.234567] if spec.log and not spec.grid else []
    for value in values:
        sent = output.to_quantity(value)
        grid = quantity.rounding(sent) if isinstance(quantity, Member) else 0.0
        if grid := 1.0 if quantity.kind == "integer" else grid:
            error = abs(output.to_knob(round(sent / grid) * grid) - value)
            size = abs(value) if spec.log else max(values) - min(values) or abs(value)
            if error > UNLOGGED_ROUNDING / 2 * size:
                return grid
    return 0.0
