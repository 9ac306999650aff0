"""Decides which setting comes next, within the limits, and keeps track of the best so far."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from shotloop.daemon.core.link import Message
from shotloop.daemon.core.records import Steering, Values
from shotloop.daemon.run.tally import Tally
from shotloop.daemon.run.turn import Turn
from shotloop.optimizer import Space

# How long a proposal that needs no model, or the last word on the best setting, is waited for.
PATIENCE = 3.0


@dataclass
class Order:
    """A setting that is to be fired."""

    values: Values
    source: str
    seen: int = 0
    proposal: str | None = None
    failures: int = 0


class Planner:
    def __init__(self, turn: Turn, tally: Tally, space: Space, seed: int) -> None:
        self.turn, self.tally, self.space = turn, tally, space
        self.orders: deque[Order] = deque()
        """Retakes, repeats and manual shots. They go before any proposal."""
        self.proposals: deque[Order] = deque()
        self.previous: Values | None = None
        self.has_begun = False
        self.last_fired: Values | None = None
        self.unsure = False
        """The last attempt gave no result, so the rig is at `previous` or still at `last_fired`."""
        self.exhausted = False
        self.trainer_is_well = True
        self.last_was_fallback = False
        self.model: Message = {"best": None, "rows": -1, "seen": 0}
        self.has_step_limits = bool(np.isfinite(space.max_step).any())
        self._rng = np.random.default_rng(seed)
        self._more_soon = True
        self._waiting_since: float | None = None

    def steer(self, space: Space, steering: Steering) -> None:
        self.space = steering.narrow(space)
        self.orders = deque(order for order in self.orders if self.allows(order.values))

    def forget_model(self) -> None:
        """A new optimiser is being built, and will propose these again if it wants them."""
        self.proposals.clear()
        self.exhausted = False
        self.model = self.model | {"rows": -1}

    def allows(self, values: Values) -> bool:
        return not self.space.violations(values)

    def hear(self, message: Message) -> str:
        """Take a message from the trainer. Returns what is wrong with it, if anything."""
        if message["kind"] == "best":
            self.model = message
        elif message["kind"] == "rested":
            self.exhausted = message["exhausted"]
        elif message["kind"] == "proposal":
            order = Order(message["values"], message["source"], message["seen"], message["name"])
            self._more_soon = message["more_soon"]
            if broken := self.space.violations(order.values):
                self.drop(order)
                return "; ".join(broken)
            order.values = self.space.snap(order.values)
            self.proposals.append(order)
        return ""

    def drop(self, order: Order) -> None:
        if order.proposal:
            self.turn.to_trainer.append({"kind": "drop", "proposal": order.proposal})

    def propose(self, *, may_wait: bool) -> Order | None:
        """The trainer's next proposal, or else a small step from the best setting."""
        if self.proposals:
            self._waiting_since, self.last_was_fallback = None, False
            return self.proposals.popleft()
        if may_wait and self._more_soon and self.be_patient():
            return None
        self._more_soon, self.last_was_fallback = False, True
        if self.previous is None or not self.has_begun:
            return Order(self.space.start, "start")
        lowest = self.tally.lowest
        # Without a model's guidance, following each new low still goes downhill.
        newer = lowest and self.tally.rows - self.tally.since_lowest > self.model["rows"]
        centre = lowest.values if lowest and newer else self.best_values()
        values = self.space.near(centre, self._rng)
        if self.has_step_limits:
            values = self.space.toward(self.previous, values)
            # Just after steering, the new limits may be more than a step away.
            return Order(values, "fallback" if self.allows(values) else "approach")
        return Order(values, "fallback")

    def be_patient(self) -> bool:
        """True for a short while, for an answer that the trainer should have at once."""
        if self._waiting_since is None:
            self._waiting_since = self.turn.now
        if self.trainer_is_well and not self.turn.reached(self._waiting_since + PATIENCE):
            return True
        self._waiting_since = None
        return False

    def within_reach(self, order: Order) -> Order:
        """The order, or a shot on the way to it if it is more than the largest step away."""
        if self.previous is None or not self.has_step_limits:
            return order
        if self.unsure and order.values not in (self.previous, self.last_fired):
            self.orders.appendleft(order)
            return Order(self.last_fired or self.previous, "approach")
        values = self.space.toward(self.previous, order.values)
        if values == order.values:
            return order
        if values == self.previous:
            self.drop(order)
        else:
            self.orders.appendleft(order)
        return Order(values, "approach")

    def steps_between(self, first: Values, second: Values) -> int:
        if not self.has_step_limits:
            return 1
        space = self.space
        steps = np.abs(space.vector(first) - space.vector(second)) / space.max_step
        return max(1, math.ceil(steps.max()))

    @property
    def model_is_current(self) -> bool:
        return bool(self.model["rows"] == self.tally.rows)

    def best(self, *, final: bool = False) -> dict[str, Any] | None:
        """The model's estimate, unless it has missed a shot that did better.

        It usually catches up within a few shots, which only a final answer cannot wait for.
        """
        lowest, estimate, rows = self.tally.lowest, self.model["best"], self.model["rows"]
        unseen = self.tally.rows - rows
        behind = final or (rows >= 0 and unseen > max(5, rows / 4))
        better = lowest and estimate and lowest.cost < estimate["cost"]
        missed = behind and better and self.tally.since_lowest < unseen
        if estimate and not missed:
            known = {key: _finite(estimate[key]) for key in ("cost", "uncertainty")}
            return {"values": estimate["values"], **known, "basis": "model"}
        if lowest:
            known = {"cost": lowest.cost, "uncertainty": _finite(lowest.uncertainty)}
            return {"values": lowest.values, **known, "basis": "measured"}
        return None

    def within_limits(self, best: dict[str, Any] | None) -> Values:
        """A best setting as the limits now allow it, or the start if there is none."""
        if best is None:
            return self.space.start
        return best["values"] if self.allows(best["values"]) else self.space.nearest(best["values"])

    def best_values(self) -> Values:
        return self.within_limits(self.best())


def _finite(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None
