"""What the commands that speak to a daemon share: --bus, --key and --json."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from shotloop.daemon.bus.client import DEFAULT_BUS, Client
from shotloop.daemon.cli import words
from shotloop.daemon.cli.options import AsJson, BusAddress, KeyFile, show


@dataclass
class Remote:
    bus: BusAddress = DEFAULT_BUS
    key: KeyFile = None
    as_json: AsJson = False

    def client(self) -> Client:
        return Client(self.bus, key=self.key)

    def send(
        self, command: str, describe: Callable[[Any], str] = words.status, /, **arguments: Any
    ) -> Any:
        """Print the result, and return it."""
        with self.client() as client:
            result = client.call(command, **arguments)
        show(result, describe, self.as_json)
        return result


def with_remote(command: Any) -> Callable[..., None]:
    """Turn a command's first parameter, a `Remote`, into the options that make one."""
    _, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(Remote).parameters

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        command(Remote(*map(given.pop, shared)), **given)

    with_options.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    return with_options
