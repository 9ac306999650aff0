"""Formulas of readings and parameters. They are parsed into a tree, and never run as code."""

import ast
import functools
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shotloop.daemon.core.errors import suggest

MAX_LENGTH = 2000
MAX_DEPTH = 200

Scope = Mapping[str, Any]
_Term = Callable[[Scope], Any]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_ELEMENTWISE = ("abs", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "tanh", "arctan")
# These take all the numbers of all their arguments.
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ("min", "max", "sum", "mean", "median", "std")},
    "rms": lambda numbers: np.sqrt(np.mean(numbers**2)),
    "norm": np.linalg.norm,
    "hypot": np.linalg.norm,
}
# A name in backticks; a bare one beyond ASCII, which Python would respell; the sign of a power.
_RESPELT = re.compile(r"`([^`]+)`|(\w*[^\W\x00-\x7f]\w*)|\^")


class Formula:
    """Raises ValueError, naming the formula, if it cannot be read or gives no one number."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.names: list[str] = []
        """The readings and parameters that it uses."""
        if len(text) > MAX_LENGTH:
            raise ValueError(f"a formula may have {MAX_LENGTH} characters, not {len(text)}")
        source = _RESPELT.sub(
            lambda m: "**" if m[0] == "^" else f"({m[1] or m[2]!r})", text.strip()
        )
        try:
            self._term = self._parse(ast.parse(source, mode="eval").body, 0)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            example = (
                "write it like 'atoms / monitor', with a name such as `feed rate` in backticks"
            )
            raise ValueError(f"the formula {text!r} cannot be read; {example}") from None
        except ValueError as error:
            raise ValueError(f"the formula {text!r} {error}") from None

    def __call__(self, scope: Scope) -> float:
        if (value := self.numbers(scope)).size != 1:
            advice = "reduce them to one, as with rms() or mean()"
            raise ValueError(f"the formula {self.text!r} gives {value.size} numbers; {advice}")
        return float(value.item())

    def numbers(self, scope: Scope) -> NDArray[np.float64]:
        for name in self.names:
            if name not in scope:
                rule = f"{name!r} is no reading or parameter; {suggest(name, scope)}"
                raise ValueError(f"in the formula {self.text!r}, {rule}")
        try:
            with np.errstate(all="ignore"):
                return np.asarray(self._term(scope))
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"the formula {self.text!r} cannot be worked out: {error}") from None

    def _parse(self, node: ast.expr, depth: int) -> _Term:
        if depth > MAX_DEPTH:
            raise ValueError(f"is nested more than {MAX_DEPTH} deep; a long sum can use sum()")
        parse = functools.partial(self._parse, depth=depth + 1)
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                constant = float(number)
                return lambda _: constant
            case ast.Name(id="pi"):
                return lambda scope: np.asarray(scope.get("pi", math.pi), dtype=float)
            case ast.Name() | ast.Attribute() | ast.Constant(value=str()):
                if (name := _name(node)) not in self.names:
                    self.names.append(name)
                return lambda scope: np.asarray(scope[name], dtype=float)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _applied(_OPERATORS[type(op)], [parse(left), parse(right)])
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _applied(_OPERATORS[type(op)], [parse(operand)])
            case ast.List(items):
                return _applied(_joined, list(map(parse, items)))
            case ast.Subscript(value, index):
                whole, part = parse(value), _index(index)
                return lambda scope: _part_of(whole(scope), part)
            case ast.Call(ast.Name(function), arguments, []):
                return _applied(_function(function, len(arguments)), list(map(parse, arguments)))
        raise ValueError(f"has {ast.unparse(node)!r}, but may have only arithmetic and functions")


@functools.lru_cache(maxsize=64)
def parse_formula(text: str) -> Formula:
    return Formula(text)


def names_in(text: str) -> list[str]:
    """What a formula uses. Text that is no formula can only be a reading's name."""
    try:
        return parse_formula(text).names
    except ValueError:
        return [text]


def value_of(text: str, scope: Scope, what: str) -> Any:
    """Text that is exactly a name means that name. `what` begins the message if there is none."""
    if text in scope:
        return scope[text]
    if names_in(text) == [text]:
        hint = suggest(text, scope)
        raise ValueError(f"{what} {text!r} is neither a reading nor a formula of them; {hint}")
    return parse_formula(text).numbers(scope)


def _applied(function: Callable[..., Any], terms: list[_Term]) -> _Term:
    return lambda scope: function(*[term(scope) for term in terms])


def _joined(*parts: Any) -> Any:
    return np.concatenate([np.ravel(part) for part in parts])


def _part_of(array: Any, index: Any) -> Any:
    """numpy would cut a range short at the array's end, and the sum of nothing is 0."""
    part = np.asarray(array)[index]
    for size, cut in zip(np.shape(array), np.index_exp[index], strict=False):
        if isinstance(cut, slice) and max(abs(cut.start or 0), abs(cut.stop or 0)) > size:
            raise ValueError(f"a range reaches beyond an array whose shape is {np.shape(array)}")
    if not part.size:
        raise ValueError("a range holds no point")
    return part


def _function(name: str, arguments: int) -> Callable[..., Any]:
    if name in _REDUCTIONS and arguments:
        return lambda *parts: _REDUCTIONS[name](_joined(*parts))
    if name in _ELEMENTWISE and arguments == 1:
        function: Callable[..., Any] = getattr(np, name)
        return function
    if name in (*_REDUCTIONS, *_ELEMENTWISE):
        raise ValueError(f"gives {name}() {arguments} arguments")
    raise ValueError(f"has no function {name!r}; {suggest(name, [*_ELEMENTWISE, *_REDUCTIONS])}")


def _name(node: ast.expr) -> str:
    """A dot belongs to the name, as in `trace.clipped`."""
    match node:
        case ast.Name(name) | ast.Constant(str() as name):
            return name
        case ast.Attribute(before, after):
            return f"{_name(before)}.{after}"
    raise ValueError(f"has {ast.unparse(node)!r} before a dot")


def _index(node: ast.expr | None) -> Any:
    match node:
        case None:
            return None
        case ast.Constant(int() as number):
            return int(number)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() as number)):
            return -number
        case ast.Slice(first, end, step):
            return slice(_index(first), _index(end), _index(step))
        case ast.Tuple(items):
            return tuple(map(_index, items))
    raise ValueError("may have only whole numbers and ranges, such as 2:5, in square brackets")
