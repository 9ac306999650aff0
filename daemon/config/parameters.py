"""A parameter as the experiment file and the log describe it, and its place in the search space."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from shotloop.daemon.config.wiring import Calibration, OutputSpec
from shotloop.daemon.core.schema import Model, Number, Positive
from shotloop.optimizer import Choice, Parameter, Space, Waveform

MAX_DIMENSIONS = 2000

_KEYS_OF_KIND = {
    "choice": {"choices"},
    "waveform": {"min", "max", "knots", "times", "duration", "pinned", "max_slope", "max_step"},
    "number": {"min", "max", "log", "integer", "step", "max_step", "max_slew"},
}

# The keys that speak of the hardware, of which the search knows nothing.
WIRING_KEYS = ("sets", "safe", "scale", "offset", "calibration", "approach", "overshoot")

Side = Annotated[
    Literal["below", "above"], BeforeValidator(lambda v: v.lower() if isinstance(v, str) else v)
]


class ParameterSpec(Model):
    min: Number | list[Number] | None = None
    """The lowest value allowed; for a waveform, one for all knots or one for each."""
    max: Number | list[Number] | None = None
    """The highest value allowed."""
    start: Number | str | list[Number] | None = None
    """The working point. By default the instrument's present value, or the middle of the range."""
    units: str = ""
    log: bool = False
    """Search on a logarithmic scale."""
    integer: bool = False
    step: Positive | None = None
    """Only multiples of this above `min`."""
    choices: list[int | Number | str] | None = None
    """Makes the parameter categorical."""
    knots: Annotated[int, Field(ge=2, le=MAX_DIMENSIONS)] | None = None
    """Makes the parameter a waveform with this many knots."""
    duration: Positive | None = None
    """Seconds over which a waveform's knots are evenly spread."""
    times: list[Number] | None = None
    """The time of each knot in seconds, instead of `duration`."""
    pinned: list[int] = []
    """Knots, counted from 0, that stay at their start."""
    max_slope: Positive | None = None
    """A waveform's steepest slope, in units per second."""
    max_step: Positive | None = None
    """The largest change from one shot to the next."""
    max_slew: Positive | None = None
    """The fastest change, in units per second. Moves are ramped."""
    sets: str | Annotated[list[str | OutputSpec], Field(min_length=1, max_length=100)] | None = None
    """The quantity that this knob drives, as instrument.quantity; or a list of them."""
    scale: Number | None = None
    """The quantity is scale × knob + offset."""
    offset: Number | None = None
    calibration: Calibration | None = None
    """Or else pairs of [knob, quantity], joined by straight lines."""
    approach: Side | None = None
    """Against backlash, the side from which every value is reached."""
    overshoot: Positive | None = None
    """How far a move from the other side goes past its value before it turns back."""
    safe: Number | str | None = None
    """Where the knob goes on abort, on a fatal fault and when the service stops."""

    @property
    def kind(self) -> str:
        if self.choices is not None:
            return "choice"
        return "number" if self.knots is None and self.times is None else "waveform"

    @property
    def bounds(self) -> tuple[float, float]:
        """Of a number, or of all a waveform's knots."""
        low, high = self.min, self.max
        assert low is not None and high is not None
        low = min(low) if isinstance(low, list) else low
        return low, max(high) if isinstance(high, list) else high

    @property
    def width(self) -> float:
        low, high = self.bounds
        return high - low

    @property
    def extent(self) -> tuple[float, float]:
        """The bounds, and the way from them to the safe value."""
        ends = (*self.bounds, self.safe) if isinstance(self.safe, float) else self.bounds
        return min(ends), max(ends)

    @property
    def grid(self) -> float:
        """The step between the values that it may take, or 0."""
        return self.step or float(self.integer)

    @property
    def dimensions(self) -> int:
        return len(self.knot_times) if self.kind == "waveform" else 1

    @property
    def is_ramped(self) -> bool:
        return self.kind == "number" and bool(self.max_slew or self.max_step)

    @property
    def stated_values(self) -> Iterator[tuple[str, Any]]:
        """The extremes of what it may be sent to, each with its key."""
        for key in ("min", "max", "safe", "choices"):
            given: Any = getattr(self, key)
            values = given if isinstance(given, list) else [given] * (given is not None)
            yield from ((key, value) for value in values)

    @property
    def outputs(self) -> list[OutputSpec]:
        """One that has no conversion of its own takes the knob's."""
        shared = {"scale": self.scale, "offset": self.offset, "calibration": self.calibration}
        entries = [self.sets] if isinstance(self.sets, str) else self.sets or []
        specs = [OutputSpec(to=each) if isinstance(each, str) else each for each in entries]
        return [spec if spec.converts else spec.model_copy(update=shared) for spec in specs]

    @property
    def knot_times(self) -> list[float]:
        if self.times is not None:
            return self.times
        knots = self.knots or 2
        return [(self.duration or 1.0) * i / (knots - 1) for i in range(knots)]

    def build(self, name: str) -> Parameter | Choice | Waveform:
        """Raises ValueError with the rule that is broken."""
        keys: dict[str, Any] = self.model_dump(exclude_defaults=True, exclude={*WIRING_KEYS})
        if stray := keys.keys() - _KEYS_OF_KIND[self.kind] - {"start", "units"}:
            raise ValueError(f"a {self.kind} cannot have {', '.join(sorted(stray))}")
        if self.kind == "choice":
            return Choice(name, **keys)
        if self.min is None or self.max is None:
            raise ValueError("needs both min and max, or choices")
        if isinstance(self.start, str):
            raise ValueError(f"start should be a number, not the text {self.start!r}")
        if self.kind == "number":
            if any(isinstance(value, list) for value in keys.values()):
                raise ValueError("only a waveform takes a list of values; give it knots")
            keys.pop("max_slew", None)
            return Parameter(name, **keys)
        if keys.pop("duration", None) and self.times:
            raise ValueError("give duration or times, not both")
        times = self.knot_times
        keys |= {"knots": self.knots or len(times), "times": times}
        return Waveform(name, **keys)


def build_space(parameters: Mapping[str, ParameterSpec], constraints: Sequence[str] = ()) -> Space:
    return Space([spec.build(name) for name, spec in parameters.items()], constraints)


def describe(parameters: Mapping[str, ParameterSpec]) -> dict[str, dict[str, Any]]:
    """Plain data for a log's header."""
    return {name: spec.model_dump(exclude_defaults=True) for name, spec in parameters.items()}


def starting_at(
    described: Mapping[str, Mapping[str, Any]], starts: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    return {
        name: {**keys, **({"start": starts[name]} if name in starts else {})}
        for name, keys in described.items()
    }


def space_from(described: Mapping[str, Mapping[str, Any]], constraints: Sequence[str]) -> Space:
    specs = {name: ParameterSpec.model_validate(keys) for name, keys in described.items()}
    return build_space(specs, constraints)
