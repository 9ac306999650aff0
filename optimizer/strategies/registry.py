"""Where each strategy lives, and its options with their defaults and rules. It loads none."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ..space import Choice, Space, is_list, is_number, suggestion
from .base import Strategy

ACQUISITIONS = ("ei", "pi", "pi+ei", "ucb", "gp-ucb", "thompson", "active")
GRID_POINTS = 5
_MOST_HELD = 100  # columns; a shot takes time as their cube


@dataclass(frozen=True)
class Option:
    """A default, the rule for a value in words, and the test of that rule."""

    default: Any
    rule: str
    accepts: Callable[[Any], bool]
    words: tuple[str, ...] = ()  # to suggest for a misspelt value


def _whole(default: int | None, low: int, high: int) -> Option:
    return Option(
        default,
        f"a whole number from {low} to {high}",
        lambda value: type(value) is int and low <= value <= high,
    )


def _share(default: float) -> Option:
    return Option(default, "a number above 0, at most 1", lambda v: is_number(v) and 0 < v <= 1)


def _trust(default: float) -> Option:
    share = _share(default)
    return Option(
        default,
        f"{share.rule}, or a list of those with one for each column",
        lambda value: all(map(share.accepts, value if is_list(value) else [value])),
    )


def _each(one: Option) -> Option:
    return Option(
        one.default,
        f"{one.rule}, or a table of those by parameter",
        lambda v: all(map(one.accepts, v.values() if isinstance(v, Mapping) else [v])),
    )


def _amount(default: float) -> Option:
    return Option(default, "a number, 0 or more", lambda value: is_number(value) and value >= 0)


def _word(*words: str) -> Option:
    rule = f"one of {', '.join(words)}"
    return Option(words[0], rule, lambda value: isinstance(value, str) and value in words, words)


_EVOLUTION = {
    "population": _whole(None, 4, 100_000),
    "mutation": _word("best1", "best2", "rand1", "rand2"),
    "crossover": _share(0.7),
}
OPTIONS: dict[str, dict[str, Option]] = {
    "auto": {
        "first_step": _share(0.08),
        "model": _word("both", "gp", "ensemble"),
        "scouting": Option(None, "true or false", lambda value: type(value) is bool),
        "trust_region": _trust(1.0),
    },
    "sann": {
        "depth": _whole(5, 1, 32),
        "width": _whole(64, 1, 2048),
        "nets": _whole(3, 1, 64),
        "activation": _word("gelu", "relu", "sigmoid"),
        "randomness": _word("bagging", "dropout", "bayes"),
        "opening": _whole(None, 1, 100_000),
        "trust_region": _trust(0.2),
        **_EVOLUTION,
    },
    "gp": {
        "acquisition": _word(*ACQUISITIONS),
        "epsilon": _amount(0.0),
        "lambda": _amount(2.0),
        "opening": _whole(None, 1, 100_000),
        "trust_region": _trust(1.0),
    },
    "de": {"trust_region": _trust(1.0), **_EVOLUTION},
    "random": {"trust_region": _trust(1.0)},
    "grid": {"points": _each(_whole(GRID_POINTS, 2, 10_000))},
    "hold": {},
}
STRATEGIES = tuple(OPTIONS)
_CLASSES = {
    "auto": ("auto.strategy", "Auto"),
    "sann": ("sann", "StochasticNets"),
    "gp": ("gp", "BayesianOptimisation"),
    "de": ("de", "DifferentialEvolution"),
    "random": ("random", "RandomSearch"),
    "grid": ("grid", "GridSearch"),
    "hold": ("hold.strategy", "Hold"),
}
_TRADE_OFFS = {
    "auto": ("trade_off.strategy", "AutoTradeOff"),
    "random": ("trade_off.base", "RandomTradeOff"),
    "grid": ("trade_off.base", "GridTradeOff"),
}


def strategy_class(name: str, trade_off: bool = False) -> type[Strategy]:
    module, attribute = (_TRADE_OFFS if trade_off else _CLASSES)[name]
    found: type[Strategy] = getattr(importlib.import_module(f".{module}", __package__), attribute)
    return found


def check_strategy(
    name: str,
    options: Mapping[str, Any] | None = None,
    space: Space | None = None,
    trade_off: bool = False,
) -> dict[str, Any]:
    """Return all of a strategy's settings, or raise ValueError saying what is wrong with them.

    Given the space, it refuses all that `Optimizer` would, and builds no model.
    """
    if name not in STRATEGIES:
        raise ValueError(
            f"there is no strategy {name!r} (there are {', '.join(STRATEGIES)})"
            + suggestion(name, STRATEGIES)
        )
    if trade_off and name not in _TRADE_OFFS:
        raise ValueError(
            f"strategy {name} follows one objective; for a trade-off use one of"
            f" {', '.join(_TRADE_OFFS)}, or keep one objective and put limits on the others"
        )
    known, options, problems = OPTIONS[name], options or {}, []
    for key, value in options.items():
        if key not in known:
            problems.append(
                f"strategy {name} has no option {key!r} (it has {', '.join(known) or 'none'})"
                + suggestion(key, known)
            )
        elif not known[key].accepts(value):
            rule, hint = known[key].rule, suggestion(value, known[key].words)
            problems.append(f"option {key} of strategy {name} must be {rule}, not {value!r}{hint}")
        elif space is not None and isinstance(value, Mapping):
            ranged = [item.name for item in space.parameters if not isinstance(item, Choice)]
            problems += [
                f"option {key} of strategy {name} names {knob!r}, which is no parameter with a"
                f" range{suggestion(knob, ranged)}"
                for knob in value
                if knob not in ranged
            ]
        elif space is not None and is_list(value) and len(value) != space.dim:
            problems.append(
                f"option {key} of strategy {name} has {len(value)} shares for {space.dim} columns;"
                " give one share, or one for each number, knot and option of a choice"
            )
    if name == "hold" and space is not None and space.dim > _MOST_HELD:
        problems.append(f"strategy hold takes at most {_MOST_HELD} columns, not {space.dim}")
    if problems:
        raise ValueError("; ".join(problems))
    return {key: option.default for key, option in known.items()} | dict(options)
