"""Linear constraints between parameters, read from text without evaluating it."""

from __future__ import annotations

import ast
import math
import re
from dataclasses import dataclass

MAX_LENGTH = 2000
_CONSTANT = ""  # the key of a sum's constant term; no parameter has an empty name
# A name in backticks, or a bare one beyond ASCII: Python would turn its micro sign into a mu.
_NAME = re.compile(r"`([^`]+)`|(\w*[^\W\x00-\x7f]\w*)")

_Sum = dict[str, float]


@dataclass(frozen=True)
class Constraint:
    """The sum of weight times value over `terms` is at most `limit`."""

    terms: tuple[tuple[str, float], ...]
    limit: float
    text: str

    @classmethod
    def parse(cls, text: str) -> Constraint:
        """Read an inequality such as `t1 + 1e-3 <= t2` or `coil[3] >= 0.5 * coil[2]`.

        A name that is not an identifier goes in backticks.
        """
        if not isinstance(text, str) or len(text) > MAX_LENGTH:
            raise ValueError(f"a constraint must be text of at most {MAX_LENGTH} characters")
        try:
            quoted = _NAME.sub(lambda name: f"({name[1] or name[2]!r})", text.strip())
            terms = _excess(ast.parse(quoted, mode="eval").body)
        except (SyntaxError, RecursionError, MemoryError, OverflowError):
            raise ValueError(
                f"constraint {text!r} cannot be read; write it like 't1 + 1e-3 <= t2',"
                " with a name such as `feed rate` in backticks"
            ) from None
        except ValueError as error:
            raise ValueError(f"constraint {text!r}: {error}") from None
        limit = -terms.pop(_CONSTANT, 0.0)
        return cls(tuple(terms.items()), limit, text.strip())

    def __str__(self) -> str:
        return self.text


def _excess(node: ast.expr) -> _Sum:
    """The side that must be smaller, minus the other."""
    match node:
        case ast.Compare(left=small, ops=[ast.LtE()], comparators=[large]):
            pass
        case ast.Compare(left=large, ops=[ast.GtE()], comparators=[small]):
            pass
        case _:
            raise ValueError("it must hold exactly one <= or >=")
    terms = {k: w for k, w in _add(_linear(small), _linear(large), -1).items() if w}
    if not all(map(math.isfinite, terms.values())):
        raise ValueError("its numbers must be finite")
    if _is_constant(terms):
        raise ValueError("it must depend on a parameter")
    return terms


def _linear(node: ast.expr) -> _Sum:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return {_CONSTANT: float(number)}
        case ast.Name(id=name) | ast.Constant(value=str() as name) if name:
            return {name: 1.0}
        case ast.Subscript(
            value=ast.Name(id=name) | ast.Constant(value=str() as name),
            slice=ast.Constant(value=int() as knot),
        ):
            return {f"{name}[{knot}]": 1.0}
        case ast.UnaryOp(op=ast.UAdd() | ast.USub() as op, operand=operand):
            return _add({}, _linear(operand), _sign(op))
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
            return _add(_linear(left), _linear(right), _sign(op))
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            factor, other = sorted((_linear(left), _linear(right)), key=_is_constant, reverse=True)
            if _is_constant(factor):
                return _add({}, other, factor[_CONSTANT])
        case ast.BinOp(left=left, op=ast.Div(), right=right):
            if _is_constant(divisor := _linear(right)) and divisor[_CONSTANT]:
                return _add({}, _linear(left), 1 / divisor[_CONSTANT])
    raise ValueError(
        f"'{ast.unparse(node)}' is not linear; use sums of parameters (or knots, such as coil[3])"
        " times numbers, with a name such as `coil.x` in backticks"
    )


def _sign(op: ast.AST) -> int:
    return -1 if isinstance(op, ast.USub | ast.Sub) else 1


def _is_constant(terms: _Sum) -> bool:
    return terms.keys() <= {_CONSTANT}


def _add(left: _Sum, right: _Sum, weight: float) -> _Sum:
    return {k: left.get(k, 0.0) + weight * right.get(k, 0.0) for k in left | right}
