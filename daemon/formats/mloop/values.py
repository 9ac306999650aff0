"""Turns a syntax tree into data. Only what is listed here is allowed, and nothing is run."""

import ast
import logging
import math
import operator
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

# How many values one text may make by repeating and computing, beyond those that it spells out.
MAX_MADE = 1_000_000

_MODULES = ("np", "numpy", "math", "logging")
_LEVELS = {name.lower(): level for name, level in logging.getLevelNamesMapping().items()}
# Looked up in lower case, for MATLAB's NaN and LabVIEW's TRUE.
_WORDS = {"true": True, "false": False, "none": None, "nan": math.nan, "pi": math.pi}
_WORDS |= {"inf": math.inf, "infinity": math.inf}
_ATTRIBUTES = _WORDS | _LEVELS | {"true_": True, "false_": False, "e": math.e}
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["float", "float16", "float32", "float64", "longdouble"], float),
    **{f"{sign}int{bits}": int for sign in ("", "u") for bits in ("", 8, 16, 32, 64)},
    **dict.fromkeys(["bool", "bool_"], bool),
    **dict.fromkeys(["str_", "PosixPath", "WindowsPath"], str),
    **{name: getattr(math, name) for name in ("sqrt", "exp", "log", "log10")},
}
_FILLS = {"zeros": 0.0, "ones": 1.0}


class NotAllowed(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


class Reader:
    """Works out one text's values, within its limit on their number."""

    def __init__(self, lists: deque[list[float]]) -> None:
        """`lists` holds what each `...` in the tree stands for, in the order of the text."""
        self._lists, self._made = lists, 0

    def keywords(self, call: ast.Call) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for keyword in call.keywords:
            if keyword.arg is None:
                raise NotAllowed(keyword.lineno, "expected key = value")
            if keyword.arg in entries:
                raise NotAllowed(keyword.lineno, f"{keyword.arg} is given twice")
            try:
                with np.errstate(all="ignore"):
                    entries[keyword.arg] = self._value(keyword.value)
            except RecursionError:
                raise NotAllowed(keyword.lineno, "the value is nested too deeply") from None
            except (ArithmeticError, TypeError, ValueError) as error:
                problem = f"{keyword.arg} cannot be worked out ({str(error)[:100]})"
                raise NotAllowed(keyword.lineno, problem) from None
        return entries

    def _value(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value) if value is ...:
                return self._lists.popleft()
            case ast.Constant(value) if not isinstance(value, bytes):
                return _bounded(value)
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item) for item in items]
            case ast.Dict(keys, items) if None not in keys:
                return {self._value(k): self._value(v) for k, v in zip(keys, items, strict=True)}
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                factor = -1 if isinstance(sign, ast.USub) else 1
                return self._arithmetic(node, operator.mul, factor, self._value(operand))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return self._combine(node, self._value(left), self._value(right))
            case ast.Name(name) if name.lower() in _WORDS:
                return _WORDS[name.lower()]
            case ast.Name(name):
                raise NotAllowed(node.lineno, f"{name[:40]} is not a value; put a text in quotes")
            case ast.Attribute() if _name(node).lower() in _ATTRIBUTES:
                return _ATTRIBUTES[_name(node).lower()]
            case ast.Call():
                return self._call(node)
        assert node is not None
        raise _refusal(node)

    def _call(self, node: ast.Call) -> Any:
        name = _name(node.func)
        if name == "dict" and not node.args:
            return self.keywords(node)
        if len(node.args) != 1 or not all(map(_is_dtype, node.keywords)):
            raise _refusal(node)
        if name in ("array", "asarray"):
            return _array(self._value(node.args[0]))
        if name in _FILLS:
            length = operator.index(self._value(node.args[0]))
            self._make(node, length)
            return np.full(length, _FILLS[name])
        if name in _FUNCTIONS and np.isscalar(argument := self._value(node.args[0])):
            return _bounded(_FUNCTIONS[name](argument))
        raise _refusal(node)

    def _combine(self, node: ast.BinOp, left: Any, right: Any) -> Any:
        match node.op, left, right:
            case ast.Mult(), int(), list():
                return self._combine(node, right, left)
            case ast.Mult(), list(), int():
                self._make(node, _size(left) * max(right, 1))
                return left * right
            case (ast.Add(), list(), list()) | (ast.Add(), str(), str()):
                self._make(node, len(left) + len(right))
                return left + right
            case ast.Pow(), int(), int():
                power = math.pow(left, right)
                return int(power) if power.is_integer() and abs(power) < 2**53 else power
        return self._arithmetic(node, _OPERATORS[type(node.op)], left, right)

    def _arithmetic(self, node: ast.expr, apply: Callable[..., Any], left: Any, right: Any) -> Any:
        if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
            left, right = np.asarray(left, dtype=float), np.asarray(right, dtype=float)
            self._make(node, np.broadcast(left, right).size)
            result = apply(left, right)
            return result if result.ndim else float(result)
        if not all(isinstance(side, int | float | complex) for side in (left, right)):
            raise NotAllowed(node.lineno, "arithmetic needs numbers, or an array(...)")
        return _bounded(apply(left, right))

    def _make(self, node: ast.expr, count: int) -> None:
        self._made += max(count, 0)
        if self._made > MAX_MADE:
            raise NotAllowed(node.lineno, f"this would make more than {MAX_MADE} values")


def _array(items: Any) -> Any:
    try:
        return np.asarray(items, dtype=float)
    except (TypeError, ValueError):
        # Texts and ragged rows.
        return items


def _name(node: ast.expr) -> str:
    """`array` for array, np.array and numpy.array alike; empty for anything else."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(module), name) if module in _MODULES:
            return name
    return ""


def _is_dtype(keyword: ast.keyword) -> bool:
    """numpy adds a dtype to some arrays, and a shape to those that are long or empty."""
    parts = list(ast.walk(keyword.value))
    hides_a_list = any(isinstance(part, ast.Constant) and part.value is ... for part in parts)
    plain = ast.Name | ast.Attribute | ast.Constant | ast.Tuple | ast.Load
    known = keyword.arg in ("dtype", "shape")
    return known and not hides_a_list and all(isinstance(part, plain) for part in parts)


def _bounded(value: Any) -> Any:
    """Whole numbers could grow without end."""
    return float(value) if isinstance(value, int) and abs(value) > 2**63 else value


def _size(value: Any) -> int:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return 1 + sum(map(_size, value))
    return 1 + (len(value) if isinstance(value, str) else getattr(value, "size", 0))


def _refusal(node: ast.expr) -> NotAllowed:
    return NotAllowed(
        node.lineno,
        "only numbers, texts, lists, arrays and plain arithmetic are read, so write the value out",
    )
