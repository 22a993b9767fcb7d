"""Interval arithmetic: limits on a formula's value, from those on its parameters."""

from collections.abc import Callable
from functools import reduce
from math import inf

import numpy as np

from semstan.ir.expressions import Call, Expression, evaluate
from semstan.ir.formulas import DOMAINS, call

type Interval = tuple[float, float]
type Ranges = Callable[[int], Interval]

ANYTHING = (-inf, inf)


def interval(formula: Expression, ranges: Ranges) -> Interval:
    """No value lies outside it, though it may be wider than it need be."""
    if not isinstance(formula, Call):
        return ranges(int(formula)) if isinstance(formula, str) else (formula, formula)
    function, parts = formula.function, [interval(argument, ranges) for argument in formula.arguments]
    if function == "-":
        negated = [(-high, -low) for low, high in parts]
        function, parts = "+", negated if len(parts) == 1 else [parts[0], *negated[1:]]
    if function == "/":
        function, parts = "*", [parts[0], *map(_reciprocal, parts[1:])]
    if function in ("*", "^"):
        return reduce(_product if function == "*" else _power, parts)
    if function == "abs":
        return _absolute(parts[0])
    if function in ("sin", "cos", "tan"):
        return ANYTHING if function == "tan" else (-1.0, 1.0)
    # All the rest rise with each argument.
    ends = np.clip(np.array(parts).T, *DOMAINS.get(function, ANYTHING))
    low, high = (float(evaluate(call(function, *end), {})) for end in ends)
    return (low, high) if low <= high else ANYTHING


def sign(formula: Expression, ranges: Ranges) -> int:
    """1 if the value is never negative, -1 if it is never positive, and else 0."""
    low, high = interval(formula, ranges)
    return 1 if low >= 0 else -1 if high <= 0 else 0


def _product(one: Interval, other: Interval) -> Interval:
    corners = [a * b if a and b else 0.0 for a in one for b in other]
    return min(corners), max(corners)


def _reciprocal(part: Interval) -> Interval:
    low, high = part
    if low < 0 < high:
        return ANYTHING
    return 1 / high if high else -inf, 1 / low if low else inf


def _absolute(part: Interval) -> Interval:
    return max(part[0], -part[1], 0.0), max(-part[0], part[1])


def _power(base: Interval, exponent: Interval) -> Interval:
    power = exponent[0]
    if power != exponent[1]:
        return 0.0, inf
    if power < 0:
        return _reciprocal(_power(base, (-power, -power)))
    ends = base if power % 2 == 1 else _absolute(base)
    low, high = (float(evaluate(call("^", float(end), power), {})) for end in ends)
    return low, high
