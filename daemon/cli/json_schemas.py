"""JSON Schemas of the experiment file and of the bus's messages, generated from the models."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, TypeAdapter, create_model
from pydantic.json_schema import GenerateJsonSchema

from shotloop.daemon.bus.messages import COMMANDS
from shotloop.daemon.config.experiment import Experiment
from shotloop.daemon.core.schema import Model
from shotloop.daemon.core.status import Status


class Success(Model):
    """The reply to a command that was carried out."""

    id: Any
    """The request's id, or null."""
    ok: Literal[True]
    result: dict[str, Any] | list[dict[str, Any]] | None
    """The command's own result, or else the status."""


class Error(Model):
    code: str
    """Stable, for programs."""
    message: str
    """For people."""


class Failure(Model):
    """The reply to a command that was refused."""

    id: Any
    ok: Literal[False]
    error: Error


class Event(BaseModel):
    """What the daemon publishes. Each kind of event adds keys of its own."""

    model_config = ConfigDict(extra="allow", use_attribute_docstrings=True)

    sequence: int
    """Rises by one, so that a gap shows."""
    event: str
    time: float
    """Unix seconds."""
    message: str


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def json_schema(name: str) -> dict[str, Any]:
    """`name` is experiment, request, reply, status or event."""
    shapes = {
        "experiment": Experiment,
        "request": _any_request(),
        "reply": Success | Failure,
        "status": Status,
        "event": Event,
    }
    generated = TypeAdapter(shapes[name]).json_schema(schema_generator=_WithoutFieldTitles)
    return {"$schema": GenerateJsonSchema.schema_dialect, **generated, "title": f"shotloop {name}"}


def _any_request() -> Any:
    union: Any = None
    for name, model in COMMANDS.items():
        command: Any = Literal[name]
        request = create_model(
            name, __base__=model, __doc__=model.__doc__, command=(command, ...), id=(Any, None)
        )
        union = union | request if union else request
    return union
