"""What a run is after: the objective and the limits, and what they need of a shot's result."""

from __future__ import annotations

import contextlib
import math
import reprlib
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from .space import Array, Values, is_number, suggestion

Formula = Callable[[Mapping[str, Any]], float]
Objective = Formula | Mapping[str, str]

MOST_NUMBERS = 256  # of one reading; a larger array is handed to the formula, but not modelled
MOST_LIMITS = 16
_SIGNS = {"minimize": 1, "maximize": -1}
_HUGE = 1e100  # larger numbers are clipped, so that their squares stay finite


@dataclass(frozen=True)
class Limit:
    """Bounds on a reading, or on each number of a row. `may_cross` binds only the result."""

    name: str
    min: float | None = None
    max: float | None = None
    may_cross: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"a limit needs the name of a reading, not {self.name!r}")
        if self.min is None and self.max is None:
            raise ValueError(f"the limit on {self.name} needs a min, a max or both")
        for key, end in (("min", self.min), ("max", self.max)):
            if end is not None and not is_number(end):
                raise ValueError(f"{key} of the limit on {self.name} must be a number, not {end!r}")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError(
                f"the limit on {self.name} has min {self.min}, which must be below max {self.max}"
            )
        if not isinstance(self.may_cross, bool):
            raise ValueError(
                f"may_cross of the limit on {self.name} must be true or false,"
                f" not {self.may_cross!r}"
            )

    def excess(self, reading: Any) -> float:
        """How far the reading lies beyond the limit; negative within it, and NaN if all unread."""
        lowest, highest = extremes(reading).tolist()
        if math.isnan(lowest):
            return math.nan
        below = -math.inf if self.min is None else float(self.min) - lowest
        return float(max(below, -math.inf if self.max is None else highest - float(self.max)))


def extremes(reading: Any) -> Array:
    """The lowest and highest of the numbers that were read. Only these can cross a limit."""
    numbers = np.asarray(reading, dtype=float).ravel()
    return np.array([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])


class _Scope(dict[str, Any]):
    """What a formula is given. It notes the names that are looked up."""

    def __init__(self, known: Mapping[str, Any], used: dict[str, None]) -> None:
        super().__init__(known)
        self._used = used

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise ValueError(f"the objective needs the reading {name!r}{_among(name, self)}")
        self._used[name] = None
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        if name not in self:
            return default
        return self[name]


class Goal:
    """Turns a shot's readings into its cost, and into the numbers that models learn from."""

    def __init__(
        self, objective: Objective | None = None, limits: Iterable[Limit] = (), sign: int = 1
    ) -> None:
        self.formula = objective if callable(objective) else None
        self.senses = {} if objective is None or callable(objective) else _senses(objective, sign)
        """For objectives given by name: 1 for a reading to minimise, and -1 to maximise."""
        self.named = dict(objective) if isinstance(objective, Mapping) else None
        self.sign = next(iter(self.senses.values()), sign)
        """The cost is this times the objective, or times the first of a trade-off."""
        self.limits = tuple(limits) if isinstance(limits, Iterable) else (limits,)
        if not all(isinstance(limit, Limit) for limit in self.limits):
            raise ValueError(
                f"limits must be a list such as [Limit('loss', max=1)], not {reprlib.repr(limits)}"
            )
        if len(self.limits) > MOST_LIMITS:
            raise ValueError(f"a run may have {MOST_LIMITS} limits, not {len(self.limits)}")
        self.limited = list(dict.fromkeys(limit.name for limit in self.limits))
        self.used: dict[str, None] = {}
        """The readings and parameters that the formula has looked up so far."""
        self.abridged: set[str] = set()
        """Limited readings so large that only their extremes are kept."""
        self.knobs: set[str] = set()
        """Parameters that stand among the readings only because the formula uses them."""

    @property
    def is_trade_off(self) -> bool:
        return len(self.senses) > 1

    def crossed(self, readings: Mapping[str, Any]) -> bool:
        return any(limit.excess(readings.get(limit.name)) > 0 for limit in self.limits)

    def costs(self, rows: Iterable[Mapping[str, Any]]) -> Array:
        """Of predicted readings. Infinite where the formula gives no number, or refuses them."""
        assert self.formula is not None
        costs = []
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            for row in rows:
                try:
                    costs.append(self.sign * np.asarray(self.formula(row), dtype=float).item())
                except Exception:  # it was written for real readings, and these may be absurd
                    costs.append(math.inf)
        return np.where(np.isfinite(costs), costs, math.inf)

    def read(
        self,
        values: Values,
        cost: float | None,
        uncertainty: float | None,
        readings: Mapping[str, Any] | None,
        complete: bool,
    ) -> tuple[float, float, dict[str, Array]]:
        """Check a result: its cost to minimise (NaN if bad), deviation and modelled readings."""
        computed = cost is None and readings is not None and bool(self.formula or self.senses)
        good = computed or is_number(cost)
        numbers = self._numbers({} if readings is None else readings, complete and good)
        if computed:
            cost = self._value(values, readings or {})
        elif good and readings and self.formula:
            # A given cost stands. The formula is called only to see which readings it uses.
            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                self._value(values, readings)
        # Parameters that the formula uses are modelled as readings are, and are soon known exactly.
        if knobs := {n: values[n] for n in self.used if n in values and n not in (readings or {})}:
            self.knobs.update(knobs)
            numbers |= self._numbers(knobs, complete=False)
        return *self._checked(cost, uncertainty), numbers

    def _checked(self, cost: float | None, uncertainty: float | None) -> tuple[float, float]:
        if cost is not None and (isinstance(cost, bool) or not isinstance(cost, Real)):
            raise ValueError(f"cost must be a number, or None for a bad shot, not {cost!r}")
        if cost is None or not is_number(cost):
            return math.nan, 0.0
        if uncertainty is None or uncertainty != uncertainty:  # a log holds NaN for "not stated"
            uncertainty = 0.0
        if not is_number(uncertainty) or uncertainty < 0:
            raise ValueError(f"uncertainty must be a number, 0 or more, not {uncertainty!r}")
        return self.sign * min(max(float(cost), -_HUGE), _HUGE), min(float(uncertainty), _HUGE)

    def _numbers(self, readings: object, complete: bool) -> dict[str, Array]:
        """The readings that can be modelled. If `complete`, none that is needed may be missing."""
        if not isinstance(readings, Mapping):
            raise ValueError(f"readings must map names to numbers, not be {reprlib.repr(readings)}")
        arrays = {name: _as_array(value) for name, value in readings.items()}
        needs = {limit.name: "a limit" for limit in self.limits}
        for name, user in (needs | dict.fromkeys(self.senses, "the objective")).items():
            if name not in arrays:
                if complete:
                    raise ValueError(f"{user} needs the reading {name!r}{_among(name, readings)}")
            elif (array := arrays[name]) is None or (name in self.senses and array.size != 1):
                rule = "a number" if name in self.senses else "a number or a row of numbers"
                raise ValueError(
                    f"the reading {name!r} must be {rule} for {user}, or None if it could not be"
                    f" read, not {reprlib.repr(readings[name])}"
                )
            elif array.size > MOST_NUMBERS:
                arrays[name] = extremes(array)
                self.abridged.add(name)
        return {
            name: np.clip(array, -_HUGE, _HUGE)
            for name, array in arrays.items()
            if isinstance(name, str) and array is not None and array.size <= MOST_NUMBERS
        }

    def _value(self, values: Values, readings: Mapping[str, Any]) -> float | None:
        """The objective of one shot. None, a bad shot, if there is no number."""
        if self.senses:
            found = [_as_array(readings.get(name)) for name in self.senses]
            numbers = [math.nan if each is None else each.item() for each in found]
            return numbers[0] if np.isfinite(numbers).all() else None
        assert self.formula is not None
        scope = {name: _for_formula(value) for name, value in (values | dict(readings)).items()}
        try:
            with np.errstate(all="ignore"):
                value: Any = self.formula(_Scope(scope, self.used))
        except (IndexError, TypeError):  # as when a row that could not be read is indexed
            if all(readings.get(name, 0) is not None for name in self.used):
                raise
            value = math.nan
        value = value.item() if getattr(value, "size", 0) == 1 else value
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ValueError(f"the objective must return one number, not {reprlib.repr(value)}")
        if not is_number(value):
            read = ", ".join(name for name in self.used if name in readings)
            warnings.warn(f"the objective of {read} came to {value}: a bad shot", stacklevel=4)
        return float(value)


def _senses(objective: object, sign: int) -> dict[str, int]:
    if not isinstance(objective, Mapping) or not 1 <= len(objective) <= 4:
        raise ValueError(
            "objective must be a function of the readings, or map one to four readings to"
            f" 'minimize' or 'maximize', not {reprlib.repr(objective)}"
        )
    if sign < 0:
        raise ValueError("the objective says what to maximise, so leave out maximize=True")
    for name, sense in objective.items():
        if not isinstance(sense, str) or sense not in _SIGNS:
            raise ValueError(
                f"the objective's {name!r} must be 'minimize' or 'maximize', not {sense!r}"
                + suggestion(sense, _SIGNS)
            )
    return {name: _SIGNS[sense] for name, sense in objective.items()}


def _as_array(value: object) -> Array | None:
    """None for text and whatever else is not numbers. None and masked points are NaN."""
    try:
        array = np.asanyarray(value)
        if array.dtype == object:
            array = np.array(np.where(np.equal(array, np.array(None)), math.nan, array).tolist())
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in "fiub" or not array.size:
        return None
    return np.where(getattr(value, "_mask", False), math.nan, np.asarray(array, dtype=float))


def _for_formula(value: Any) -> Any:
    """Numbers as numpy's, so that a row takes arithmetic and a division by zero does not raise."""
    return value if (array := _as_array(value)) is None else array[()]


def _among(name: str, known: Mapping[str, Any]) -> str:
    listed = (
        f"this shot has {reprlib.repr(list(known))}" if known else "tell it with readings={...}"
    )
    return f"; {listed}{suggestion(name, [key for key in known if isinstance(key, str)])}"
