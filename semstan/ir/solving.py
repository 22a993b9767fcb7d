"""An equality or an inequality solved for one of its parameters, by inverting its operations, outermost first.

Interval arithmetic tells the signs that this needs, from the ranges of the parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from math import inf

import numpy as np

from semstan.ir.expressions import Call, Expression, evaluate, names
from semstan.ir.formulas import DOMAINS, between, call, divisors, domain, simplified

_PAIRS = {"exp": "log", "tanh": "atanh", "plogis": "qlogis", "pnorm": "qnorm"}
_INVERSES = _PAIRS | {inverse: function for function, inverse in _PAIRS.items()}
_BASES = {"log2": 2.0, "log10": 10.0}

type Interval = tuple[float, float]
type Ranges = Callable[[int], Interval]

ANYTHING = (-inf, inf)


@dataclass
class Solution:
    """An equality gives `value`. An inequality gives `lower` and `upper` bounds, or else `value` as the one bound,
    which is a lower one where `side` is positive and an upper one elsewhere. `conditions` must be positive too.
    """

    value: Expression | None = None
    side: Expression | None = None
    lower: list[Expression] = field(default_factory=list)
    upper: list[Expression] = field(default_factory=list)
    conditions: list[Expression] = field(default_factory=list)


@dataclass(frozen=True)
class _Inverse:
    """One step, from `f(inner) == y` to `inner == value`. f has its values in `image`, and a slope with the sign of
    `slope`, which is None if f is not monotone.
    """

    inner: Expression
    value: Expression
    slope: Expression | None = 1.0
    image: Interval = ANYTHING


def solve_equality(formula: Expression, name: str, ranges: Ranges) -> Solution | None:
    """`formula == 0`; None unless it has one solution."""
    value: Expression = 0.0
    conditions: list[Expression] = []
    while formula != name:
        step = _inverse(formula, value, name, ranges)
        # a*b == 0 holds on two lines, and a/b == 0 for no b.
        if step is None or (value == 0 and (step.slope is None or not sign(step.slope, ranges))):
            return None
        conditions += between(value, *step.image)
        formula, value = step.inner, simplified(step.value)
    return Solution(value, conditions=conditions)


def singularities(solution: Solution, ranges: Ranges) -> int:
    """At how many points an equality's solution may be undefined or infinite: of `a*b == c`, only `c` has none."""
    assert solution.value is not None
    outside = sum(interval(formula, ranges)[0] < 0 for formula in (*solution.conditions, *domain(solution.value)))
    return outside + sum(not sign(divisor, ranges) for divisor in divisors(solution.value))


def solve_inequality(formula: Expression, name: str, ranges: Ranges) -> Solution | None:
    """`formula > 0`; None unless it holds on one interval."""
    found = Solution()
    return found if _bound(formula, 0.0, 1.0, name, ranges, found) else None


def _bound(formula: Expression, edge: Expression, side: Expression, name: str, ranges: Ranges, found: Solution) -> bool:
    """Add to `found` what `side * (formula - edge) > 0` asks."""
    edge, direction = simplified(edge), sign(side, ranges)
    if formula == name:
        if direction:
            (found.lower if direction > 0 else found.upper).append(edge)
        elif found.value is None:
            found.value, found.side = edge, simplified(side)
        else:
            return False
        return True
    if (step := _inverse(formula, edge, name, ranges)) is None:
        if direction >= 0 or (size := _size(formula, edge)) is None:
            return False
        found.conditions.append(edge)
        inner, most = size
        return all(_bound(inner, call("*", -way, most), way, name, ranges, found) for way in (1.0, -1.0))
    # An edge beyond the image leaves no value, which is a condition on the rest, or every value, which is no bound.
    (low, high), (least, most) = step.image, interval(edge, ranges)
    if step.slope is None or (least < low and direction >= 0) or (most > high and direction <= 0):
        return False
    found.conditions += between(edge, low, high)
    return _bound(step.inner, step.value, call("*", side, step.slope), name, ranges, found)


def _size(formula: Expression, value: Expression) -> tuple[Expression, Expression] | None:
    """For an absolute value or an even power, the argument and its absolute value."""
    match formula:
        case Call("abs", (inner,)):
            return inner, value
        case Call("^", (inner, float(power))) if power > 0 and power % 2 == 0:
            return inner, _root(value, power)
    return None


def _root(value: Expression, power: float) -> Expression:
    return call("sqrt", value) if power == 2 else call("^", value, 1 / power)


def _inverse(formula: Expression, value: Expression, name: str, ranges: Ranges) -> _Inverse | None:
    """One step from `formula == value` towards the name."""
    assert isinstance(formula, Call)
    function, arguments = formula.function, formula.arguments
    at, *again = (place for place, argument in enumerate(arguments) if name in names(argument))
    if again and function == "/" and name in names(divisor := call("*", 1.0, *arguments[1:])):
        return _Inverse(call("-", arguments[0], call("*", value, divisor)), 0.0, float(sign(divisor, ranges)) or None)
    if again:
        parts = _affine(formula, name)
        return _Inverse(call("*", name, parts[0]), call("-", value, parts[1])) if parts and parts[0] != 0 else None
    inner, others = arguments[at], arguments[:at] + arguments[at + 1 :]
    match function:
        case "+":
            return _Inverse(inner, call("-", value, *others))
        case "-" if others and at == 0:
            return _Inverse(inner, call("+", value, *others))
        case "-":
            return _Inverse(inner, call("-", *others, value), -1.0)
        case "*":
            return _Inverse(inner, call("/", value, *others), call("*", 1.0, *others))
        case "/" if at == 0:
            return _Inverse(inner, call("*", value, *others), call("*", 1.0, *others))
        case "/":
            side = sign(formula, ranges)
            slope = call("-", call("/", *others, 1.0)) if side else None
            image = {1: (0.0, inf), -1: (-inf, 0.0), 0: ANYTHING}[side]
            return _Inverse(inner, call("/", *others, value), slope, image)
        case "^" if at == 1 and len(others) == 1 and isinstance(base := others[0], float) and 0 < base != 1:
            return _Inverse(inner, call("/", call("log", value), call("log", base)), base - 1, (0.0, inf))
        case "^" if at == 0 and len(others) == 1 and isinstance(power := others[0], float) and power:
            if not power.is_integer() or sign(inner, ranges) > 0:
                return _Inverse(inner, _root(value, power), power, (0.0, inf))
            if power > 0 and power % 2:
                return _Inverse(inner, call("*", value, call("^", call("abs", value), 1 / power - 1)))
        case "sqrt":
            return _Inverse(inner, call("^", value, 2.0), image=(0.0, inf))
        case "log2" | "log10":
            return _Inverse(inner, call("^", _BASES[function], value))
        case _ if function in _INVERSES:
            return _Inverse(inner, call(_INVERSES[function], value), image=DOMAINS.get(_INVERSES[function], ANYTHING))
    if (size := _size(formula, value)) and (side := sign(size[0], ranges)):
        return _Inverse(size[0], call("*", float(side), size[1]), float(side), (0.0, inf))
    return None


def _affine(formula: Expression, name: str) -> tuple[Expression, Expression] | None:
    """The slope and the intercept of a formula that is a straight line in one name."""
    if not isinstance(formula, Call) or name not in names(formula):
        return (1.0, 0.0) if formula == name else (0.0, formula)
    function, parts = formula.function, [part for one in formula.arguments if (part := _affine(one, name))]
    if len(parts) < len(formula.arguments):
        return None
    slopes, intercepts = zip(*parts, strict=True)
    varying = [place for place, slope in enumerate(slopes) if slope != 0]
    if (function == "*" and len(varying) == 1) or (function == "/" and varying == [0]):
        slopes = tuple(slope if slope != 0 else intercept for slope, intercept in parts)
    elif function not in ("+", "-"):
        return None
    return simplified(call(function, *slopes)), simplified(call(function, *intercepts))


def interval(formula: Expression, ranges: Ranges) -> Interval:
    """Bounds on a formula's value, which may be wider than they need be."""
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
