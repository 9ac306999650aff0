"""Where the dashboard's threads leave the latest version of each part of the page."""

import secrets
import threading
import time
from typing import Any

from shotloop.daemon.views.common.theme import as_json

# A page asks at least every few seconds. After this long, nobody is looking.
WATCHED_FOR = 10.0


class PageCache:
    """A page that falls behind skips to the latest version, so nothing queues up for it."""

    def __init__(self) -> None:
        self._parts: dict[str, tuple[int, str]] = {}
        self._version = 0
        self._name = secrets.token_hex(4)
        self._changed = threading.Condition()
        self._asked = -WATCHED_FOR
        self._sent = 0

    @property
    def watched(self) -> bool:
        return time.monotonic() - self._asked < WATCHED_FOR

    @property
    def is_delivered(self) -> bool:
        """Whether a page has been sent the latest version, or none is open."""
        return self._sent == self._version or not self.watched

    def post(self, **parts: Any) -> None:
        encoded = {name: as_json(part) for name, part in parts.items()}
        with self._changed:
            for name, data in encoded.items():
                if name not in self._parts or self._parts[name][1] != data:
                    self._version += 1
                    self._parts[name] = self._version, data
            self._changed.notify_all()

    def news(self, cursor: str, patience: float) -> str:
        """JSON of the parts that changed since the cursor, as soon as there are any."""
        self._asked = time.monotonic()
        name, _, version = cursor.partition("-")
        # A cursor from a dashboard that ran here before has seen nothing of this one.
        seen = int(version[:18]) if name == self._name and version.isdecimal() else 0
        with self._changed:
            self._changed.wait_for(lambda: self._version > seen, patience)
            parts = ",".join(f'"{k}":{data}' for k, (v, data) in self._parts.items() if v > seen)
            self._sent = self._version
            return f'{{"cursor":"{self._name}-{self._version}","parts":{{{parts}}}}}'
