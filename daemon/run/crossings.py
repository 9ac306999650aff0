"""Which settings crossed a limit that binds every shot, and which are known not to."""

import hashlib
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shotloop.daemon.core.enums import ShotStatus
from shotloop.daemon.core.goal import RunGoal
from shotloop.daemon.core.records import Shot, Values

# Only recent shots are trusted to be within the limits still.
TRUSTED_SHOTS = 50
REMEMBERED_SETTINGS = 10_000


class Crossings:
    """A part of a run's state. A setting is judged by its latest shot."""

    def __init__(self) -> None:
        self.in_a_row = 0
        """Shots that have crossed since the last good one that did not."""
        self._breaches: dict[bytes, str] = {}
        self._within: deque[tuple[Shot, list[float]]] = deque(maxlen=TRUSTED_SHOTS)
        """Each with its margin to each limit."""

    def add(self, shot: Shot, goal: RunGoal) -> None:
        if not goal.hard_limits:
            return
        key = _key(shot.values)
        if shot.crossed:
            self.in_a_row += 1
            self._breaches[key] = shot.crossed
            if len(self._breaches) > REMEMBERED_SETTINGS:
                del self._breaches[next(iter(self._breaches))]
            self.restrict(lambda other: other.values != shot.values)
        elif shot.status is ShotStatus.OK:
            margins = [-limit.excess(shot.measures.get(limit.name)) for limit in goal.hard_limits]
            if not all(margin >= 0 for margin in margins):
                return
            self.in_a_row = 0
            self._breaches.pop(key, None)
            self._within.append((replace(shot, readings={}), margins))

    def restrict(self, keeps: Callable[[Shot], bool]) -> None:
        kept = [entry for entry in self._within if keeps(entry[0])]
        self._within = deque(kept, maxlen=TRUSTED_SHOTS)

    def at(self, values: Values) -> str:
        """In words, what this setting crossed when it was last fired, if anything."""
        return self._breaches.get(_key(values), "") if self._breaches else ""

    def retreat(self) -> Values | None:
        """The lowest cost among the half of the recent shots that kept farthest from a limit."""
        if not self._within:
            return None
        margins = np.clip([margins for _, margins in self._within], 0, 1e300)
        room = (margins / np.maximum(margins.max(axis=0), 1e-300)).min(axis=1)
        far = room >= np.median(room)
        shots = [shot for (shot, _), is_far in zip(self._within, far, strict=True) if is_far]
        return min(shots, key=lambda shot: shot.cost).values


def _key(values: Values) -> bytes:
    """Short, as there may be thousands of parameters. Not `hash`, for which -1 is -2."""
    plain = [(k, v if isinstance(v, str) else np.add(v, 0.0).tolist()) for k, v in values.items()]
    return hashlib.sha256(repr(sorted(plain)).encode()).digest()
