"""Ask for a setting, measure it, tell the cost."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .context import Context
from .data import Estimate, Observation, clock_time, repeats
from .goal import Formula, Goal, Limit, Objective
from .models.limits import LimitedCube, LimitModel
from .models.readings import ReadingLog
from .records import Best, Proposal, Shot
from .shot_table import ShotTable
from .space import AnyParameter, Array, Constraint, Setting, Space, UnitCube, Values
from .strategies.auto.strategy import Auto
from .strategies.base import Suggestion
from .strategies.limit_keeper import LimitKeeper
from .strategies.registry import check_strategy, strategy_class
from .strategies.trade_off.base import TradeOffStrategy

_FEWEST_FOR_NOISE = 10
_KEPT_OF_A_HOLD = 2000  # shots


class Optimizer:
    """Proposes settings, and learns from their costs. The same seed and calls give the same run."""

    def __init__(
        self,
        space: Space | Iterable[AnyParameter],
        strategy: str = "auto",
        seed: int = 0,
        *,
        constraints: Iterable[Constraint | str] = (),
        maximize: bool = False,
        options: Mapping[str, Any] | None = None,
        context: Iterable[str] = (),
        objective: Objective | None = None,
        limits: Iterable[Limit] = (),
        keep_shots: int | None = None,
    ) -> None:
        """With `keep_shots`, `shots` and `save` have only so many of the latest."""
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise ValueError(f"seed must be a whole number, 0 or more, not {seed!r}")
        if isinstance(space, Space) and constraints:
            raise ValueError("give constraints to the Space, or give a list of parameters here")
        self.space = space if isinstance(space, Space) else Space(space, constraints)
        self._seed, self._goal = int(seed), Goal(objective, limits, -1 if maximize else 1)
        settings = check_strategy(strategy, options, self.space, self._goal.is_trade_off)
        kind = strategy_class(strategy, self._goal.is_trade_off)
        self._context = Context(context, strategy)
        self._history = kind.history_type(self.space.dim)
        if self._goal.limits and settings.get("scouting", False) is None:
            settings["scouting"] = False
        self._cube_type = LimitedCube if self._goal.limits else UnitCube
        cube = self._cube_type(self.space)
        self._strategy = kind(cube, self._history, settings, seed)
        self._strategy.goal = self._goal
        self._readings = ReadingLog(self._goal)
        self._begin_run()
        self._arguments = {
            "strategy": strategy,
            "options": dict(options or {}),
            "keep_shots": keep_shots,
        }
        most = _KEPT_OF_A_HOLD if strategy == "hold" and keep_shots is None else keep_shots
        self._table = ShotTable(self.space, self._context.names, self._goal, most)
        self._frozen: Values = {}
        self._asked = 0
        # Settings by proposal number, in order. max_step counts from the last one.
        self._trail: dict[int, Values] = {}
        self._told_of_moves = False
        self._destination: Suggestion | None = None

    def _begin_run(self) -> None:
        self._keeper = LimitKeeper(self._readings, self.space.dim) if self._goal.limits else None
        if isinstance(self._strategy, Auto):
            self._strategy.readings = self._readings

    @property
    def shots(self) -> list[Shot]:
        """All that were told or observed, in order. A hold keeps only its latest."""
        return self._table.shots()

    @property
    def model_free(self) -> bool:
        """Whether the next proposal needs none of the pending results."""
        return self._owes_start() or (self._strategy.model_free and not self._keeper)

    @property
    def settled(self) -> bool:
        """Whether the model sees nothing left to gain, so that a re-tune can stop."""
        return self._strategy.settled

    @property
    def exhausted(self) -> bool:
        """Whether a grid has proposed all its points. Further proposals repeat its best."""
        return self._strategy.exhausted

    @property
    def scales(self) -> Array:
        """For each column, the share of its range that the latest model found to be in use."""
        return self._strategy.scales

    def ask(self, context: Mapping[str, float | None] | None = None) -> Proposal:
        """The next setting to measure, given the context. It may be called again before `tell`."""
        self._strategy.context = readings = self._context.readings(context)
        cube, roams = self._strategy.cube, self._strategy.roams
        if self._owes_start():
            suggestion, target = Suggestion(cube.start, "start", insist=True), cube.space.start
        else:
            # A restarted run has more shots than proposals, so it draws new numbers.
            rng = np.random.default_rng([self._seed, self._history.begun, self._asked])

            def lead() -> Suggestion:
                return self._destination or self._strategy.suggest(rng)

            suggestion = self._keeper.suggest(self._strategy, lead, rng) if self._keeper else lead()
            target = self._strategy.setting_for(suggestion)
            self._readings.keep(cube, readings)
        position = next(reversed(self._trail.values()), target)
        values = cube.space.toward(position, target)
        # `max_step` or the trust region may have moved it from where the keeper put it.
        if self._keeper and suggestion.source != "start" and (values != target or not roams):
            values = self._keeper.step(cube, position, target)
        walking = suggestion.insist and values not in (target, position)
        self._destination = suggestion if walking else None
        self._asked += 1
        self._trail[self._asked] = copy.deepcopy(values)
        self._history.pending[self._asked] = self.space.encode(values)
        return Proposal(values, "walk" if walking else suggestion.source, self._asked, readings)

    def tell(
        self,
        proposal: Proposal,
        cost: float | None = None,
        uncertainty: float | None = None,
        *,
        readings: Mapping[str, Any] | None = None,
        time: float | None = None,
    ) -> None:
        """Report a proposal's cost and its standard deviation. None or NaN is a bad shot.

        With an objective, `readings` give the cost where none is given, and NaN marks a bad shot
        that has readings. `time` is the shot's clock time in seconds, if it is known.
        """
        cost, deviation, numbers = self._goal.read(
            proposal.values, cost, uncertainty, readings, complete=True
        )
        clock = clock_time(time)
        if proposal.number not in self._history.pending:
            raise ValueError(
                f"proposal {proposal.number} is not pending: it was told or withdrawn already;"
                " use observe() for a repeat"
            )
        x = self._history.pending.pop(proposal.number)
        shot = Observation(x, cost, deviation, clock, proposal.context, numbers)
        self._learn(shot, proposal.values, proposal.source)
        if math.isnan(cost) and self._destination and self._destination.source == "scout":
            self._destination = None  # a scout does not walk on into lost shots
        if proposal.number in self._trail:
            self._trail = {n: v for n, v in self._trail.items() if n >= proposal.number}

    def observe(
        self,
        values: Setting,
        cost: float | None = None,
        uncertainty: float | None = None,
        *,
        readings: Mapping[str, Any] | None = None,
        time: float | None = None,
        context: Mapping[str, float | None] | None = None,
        source: str = "",
    ) -> None:
        """Report a shot that was not proposed here. It may lie outside the bounds."""
        self._check(values)
        if not isinstance(source, str):
            raise ValueError(f"source must be text, not {source!r}")
        cost, deviation, numbers = self._goal.read(
            dict(values), cost, uncertainty, readings, complete=False
        )
        clock = clock_time(time)
        self._strategy.context = known = self._context.readings(context, optional=True)
        shot = Observation(self.space.encode(values), cost, deviation, clock, known, numbers)
        self._learn(shot, values, source)
        if not self._history.pending and not self._told_of_moves:
            self._stand_at(values)

    def _learn(self, shot: Observation, values: Setting, source: str) -> None:
        self._table.append(shot, values, source)
        # The history has every shot, so it keeps only the readings that are objectives.
        objectives = {n: v for n, v in shot.readings.items() if n in self._goal.senses}
        self._history.append(shot._replace(readings=objectives))
        self._readings.append(shot)
        if self._keeper:
            self._keeper.note(shot)

    def new_run(self) -> None:
        """Mark the shots so far as an earlier run. Pending proposals are withdrawn."""
        for number in self._history.pending:
            self._trail.pop(number, None)
        if not self._asked and not self._told_of_moves:
            self._trail = {}  # an old log does not say where the apparatus is now
        self._history.new_run()
        self._readings.new_run()
        self._table.run += 1
        self._strategy, self._destination = self._strategy.new_run(), None
        self._begin_run()

    def withdraw(self, proposal: Proposal) -> None:
        """Forget a proposal that will never be measured."""
        if self._history.pending.pop(proposal.number, None) is not None:
            self._trail.pop(proposal.number, None)

    def moved_to(self, values: Setting) -> None:
        """Say that the apparatus went elsewhere, so that `max_step` counts from there."""
        self._check(values)
        self._stand_at(values)
        self._told_of_moves = True

    def freeze(self, name: str, value: Any) -> None:
        """Hold a parameter at a value in all later proposals."""
        self._hold(self._frozen | {name: value})

    def release(self, name: str) -> None:
        if name not in self._frozen:
            raise ValueError(f"{name!r} is not frozen")
        self._hold({key: value for key, value in self._frozen.items() if key != name})

    def best(self, context: Mapping[str, float | None] | None = None) -> Best | None:
        """The model's choice, which need not be a measured setting; None before a good shot.

        It is for the latest context, unless another is given.
        """
        if context is not None:
            self._strategy.context = self._context.readings(context)
        if not self._history.good_count:
            return None
        keeper, strategy = self._keeper, self._strategy
        return self._described(*(keeper.best(strategy) if keeper else (strategy.best(), None)))

    def front(self, context: Mapping[str, float | None] | None = None) -> list[Best]:
        """The settings that no other beats in every objective, from the best in the first on.

        With one objective, or while no setting surely meets the limits, it is `best` alone.
        """
        best, strategy = self.best(context), self._strategy
        limits = strategy.cube.limits if isinstance(strategy.cube, LimitedCube) else None
        if (
            best is None
            or not isinstance(strategy, TradeOffStrategy)
            or (self._keeper and not limits)
        ):
            return [best] if best else []
        return [self._described(point, limits) for point, _ in strategy.front()] or [best]

    def _described(self, choice: Estimate, limits: LimitModel | None) -> Best:
        strategy, space, readings = self._strategy, self._strategy.cube.space, {}
        values = space.setting_near(choice.x)
        x = space.encode(values)
        if self._readings.today:
            models = self._readings.models(strategy.cube, strategy.context)
            readings = {n: v for n, v in models.expected(x).items() if n not in self._goal.knobs}
        if isinstance(strategy, TradeOffStrategy):
            readings |= strategy.expected(x)
        readings = limits.on_limits(readings) if limits else readings
        confidence = float(limits.probability(x[None])[0]) if limits else float(not self._keeper)
        return Best(values, self._goal.sign * choice.cost, choice.uncertainty, readings, confidence)

    def noise(self) -> float | None:
        """One shot's standard deviation near the best setting, as all the shots suggest it."""
        return self._strategy.noise() if self._history.good_count >= _FEWEST_FOR_NOISE else None

    def reading_noise(self) -> dict[str, float]:
        """One shot's standard deviation of each limited reading, once the shots can tell it."""
        if self._readings.today < _FEWEST_FOR_NOISE:
            return {}
        models = self._readings.models(self._strategy.cube, self._strategy.context)
        return {
            name: float(np.nanmedian(column))
            for block in models.blocks(self._goal.limited)
            for name, column in block.columns(block.gp.noise_deviations[None]).items()
            if np.isfinite(column).any()
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its arguments and shots as JSON. Pending proposals are left out."""
        from .saving import Saved

        Saved.of(
            self.space,
            self._goal,
            seed=self._seed,
            context=list(self._context.names),
            frozen=self._frozen,
            position=next(reversed(self._trail.values()), None),
            run=self._table.run,
            shots=self.shots,
            **self._arguments,
        ).write(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], objective: Formula | None = None) -> Optimizer:
        """One that has seen the saved shots. A function is not saved, so it is given again."""
        from .saving import Saved, blamed_on

        with blamed_on(path):
            saved = Saved.read(path)
            optimizer = cls(saved.space.build(), **saved.arguments(objective))
            saved.replay(optimizer.observe, optimizer._go_to_run)
            optimizer._hold(saved.frozen)
            if saved.position:
                optimizer._check(saved.position)
                optimizer._stand_at(saved.position)
        return optimizer

    def _stand_at(self, values: Setting) -> None:
        self._trail = {0: self.space.values(self.space.vector(values))}

    def _go_to_run(self, run: int) -> None:
        if run != self._table.run:
            self.new_run()
            self._table.run = run

    def _owes_start(self) -> bool:
        """After a warm start, a working point that the user gave is still measured first."""
        if not self._history.begun or self._asked:
            return not self._history.begun
        if self._strategy.resumes:
            return False
        cube = self._strategy.cube
        is_given = self.space.has_given_start and cube.space.start == self.space.whole.start
        return is_given and not len(repeats(self._history.shots.x, cube.start))

    def _hold(self, frozen: Values) -> None:
        self._strategy.cube = self._cube_type(self.space.narrowed(frozen=frozen))
        self._frozen, self._destination = frozen, None

    def _check(self, values: Setting) -> None:
        if problems := self.space.malformed(values):
            raise ValueError("; ".join(problems))
