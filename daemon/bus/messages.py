"""The commands of the bus, as models, and the parser of whatever bytes arrive."""

from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError
from pydantic_core import from_json

from shotloop.daemon.core.codec import as_json
from shotloop.daemon.core.errors import Refused, suggest
from shotloop.daemon.core.schema import (
    Count,
    Index,
    Model,
    NonNegative,
    Number,
    Positive,
    Value,
    dotted,
    explain,
)

MAX_MESSAGE_BYTES = 32_000_000
# Only `tell` carries traces; the rest are refused long before they could hold up a shot.
MAX_COMMAND_BYTES = 1_000_000
MAX_QUEUE = 100
MAX_ROWS = 1000

Bounds = Annotated[list[Number | list[Number]], Field(min_length=2, max_length=2)]


class Status(Model):
    """What the daemon is doing."""


class Pause(Model):
    """Pause after the present shot. The knobs stay where they are."""


class Resume(Model):
    """Carry on after a pause or a halt."""


class Abort(Model):
    """End the run at once, and apply the safe values."""


class Stop(Model):
    """End the run after the present shot."""

    confirm: bool = False
    """First take the confirmation shots."""


class Ask(Model):
    """Get the next setting, for an external rig."""

    context: dict[str, Number | None] = {}
    """The present value of the experiment file's context; null for one that cannot be read."""
    ahead: bool = False
    """With `wait_for_model`, do not wait for the results of pending shots."""


class Tell(Model):
    """Give the result of a shot."""

    shot: Index
    cost: Number | None = None
    """Lower is better. null is a bad shot."""
    uncertainty: NonNegative | None = None
    """The cost's standard deviation."""
    readings: dict[str, Any] = {}
    """Numbers, texts and lists of numbers to log."""
    bad: bool = False
    """The setting is bad."""
    retake: bool = False
    """The apparatus was not ready: give this setting out again."""


class Best(Model):
    """The best setting so far."""


class Front(Model):
    """The best settings of a trade-off."""


class Shots(Model):
    """Rows of the log, without their traces."""

    first: Index = 0
    limit: Annotated[int, Field(ge=1, le=MAX_ROWS)] = MAX_ROWS


class Extend(Model):
    """Set new stop rules. They are totals, so sending them twice does no harm."""

    shots: Count | None = None
    duration: Positive | None = None
    target_cost: Number | None = None
    shots_without_improvement: Count | None = None


class Plan(Extend):
    """Start a run, with choices within the experiment file's limits."""

    strategy: str | None = None
    options: dict[str, Any] | None = None
    seed: Index | None = None
    at_end: Literal["safe", "best"] | None = None
    start: dict[str, Value] = {}
    bounds: dict[str, Bounds] = {}
    freeze: dict[str, Value] = {}
    warm_start: Annotated[list[str], Field(max_length=MAX_QUEUE)] = []
    """Logs in the data folder to learn from."""
    from_previous: bool = False
    """Start at the previous run's best setting, and learn from its log."""
    from_best: bool = False
    """Start at the last best setting, if there is one, without its shots."""
    stage: str | None = None
    """Begin at this one of the file's stages."""
    replace_hold: bool = False
    """If a hold is going on, end it first and leave the knobs on."""
    point: Index | None = None
    """Tune on from this point of the last run's front: the first objective, the others no worse."""


class Queue(Model):
    """Replace the list of runs that follow this one."""

    runs: Annotated[list[Plan], Field(max_length=MAX_QUEUE)]


class Shoot(Model):
    """Take one shot by hand. Parameters that are left out stay as in the previous shot."""

    values: dict[str, Value]


class GoToBest(Model):
    """Pause, and move the knobs to the best setting."""

    point: Index | None = None
    """Go to this point of the front instead, counted from 0."""


class Freeze(Model):
    """Hold a parameter, by default at its best value."""

    name: str
    value: Value | None = None


class Release(Model):
    """Let a frozen parameter move again."""

    name: str


class SetBounds(Model):
    """Search a parameter between new bounds. One that is left out is the experiment file's."""

    name: str
    min: Number | list[Number] | None = None
    max: Number | list[Number] | None = None


class SetStrategy(Model):
    """Go on with another strategy, which learns from the shots so far."""

    strategy: str
    options: dict[str, Any] = {}


class Discard(Model):
    """Keep a span of shot numbers from the model. They stay in the log."""

    first: Index
    last: Index
    undo: bool = False
    """Give the model back a span that was discarded."""


COMMANDS: dict[str, type[Model]] = {
    "status": Status,
    "start": Plan,
    "pause": Pause,
    "resume": Resume,
    "stop": Stop,
    "abort": Abort,
    "ask": Ask,
    "tell": Tell,
    "best": Best,
    "front": Front,
    "shots": Shots,
    "shoot": Shoot,
    "go_to_best": GoToBest,
    "freeze": Freeze,
    "release": Release,
    "set_bounds": SetBounds,
    "extend": Extend,
    "set_strategy": SetStrategy,
    "discard": Discard,
    "queue": Queue,
}


def decode(frames: list[bytes]) -> dict[str, Any]:
    if len(frames) != 1:
        raise Refused("bad_message", f"send one JSON object in one frame, not {len(frames)} frames")
    limit = MAX_MESSAGE_BYTES if b'"tell"' in frames[0] else MAX_COMMAND_BYTES
    if len(frames[0]) > limit:
        raise Refused("too_large", f"the message has {len(frames[0])} bytes, and may have {limit}")
    try:
        request = from_json(frames[0], allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise Refused(
            "bad_message", f"the message is not strict JSON (NaN is not): {error}"
        ) from None
    if not isinstance(request, dict):
        raise Refused("bad_message", 'send a JSON object, such as {"command": "status"}')
    return request


def parse(request: dict[str, Any]) -> tuple[str, Model]:
    name = request.get("command")
    if not isinstance(name, str):
        raise Refused("bad_message", f'the message needs a "command"; {suggest("", COMMANDS)}')
    if name not in COMMANDS:
        raise Refused(
            "unknown_command", f"there is no command {name[:50]!r}; {suggest(name, COMMANDS)}"
        )
    arguments = {key: value for key, value in request.items() if key not in ("id", "command")}
    try:
        return name, COMMANDS[name].model_validate(arguments)
    except ValidationError as error:
        found = explain(error, COMMANDS[name], arguments)
        raise Refused(
            "bad_argument", "; ".join(f"{dotted(k)} {rule}" for k, rule in found.items())
        ) from None


def success(identifier: Any, result: Any) -> bytes:
    return as_json({"id": identifier, "ok": True, "result": result})


def failure(identifier: Any, refusal: Refused) -> bytes:
    error = {"code": refusal.code, "message": str(refusal)[:2000]}
    return as_json({"id": identifier, "ok": False, "error": error})
