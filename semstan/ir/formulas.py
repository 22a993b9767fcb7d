"""Algebra on formulas: expressions in which each name is the number of a parameter or of a row."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import reduce
from math import inf, isfinite, prod
from operator import xor

import numpy as np

from semstan.ir.expressions import Call, Expression, evaluate, names, walk

MOST_TERMS, DEEPEST = 2_000, 60

# Where each function is defined. A power with a fractional exponent needs a positive base too.
DOMAINS = dict.fromkeys(("sqrt", "log", "log2", "log10"), (0.0, inf)) | {
    "atanh": (-1.0, 1.0),
    "qlogis": (0.0, 1.0),
    "qnorm": (0.0, 1.0),
}
_NEUTRAL = {"+": 0, "-": 0, "*": 1, "/": 1, "^": 1}  # the right operand that changes nothing
CONSTANT = -1

# Weights by row or by parameter, with the constant under its own key. Nothing has a weight of zero.
type Linear = dict[int, float]


def call(function: str, *arguments: Expression) -> Call:
    return Call(function, arguments)


def substituted(formula: Expression, meaning: Mapping[str, Expression]) -> Expression:
    if isinstance(formula, Call):
        return Call(formula.function, tuple(substituted(argument, meaning) for argument in formula.arguments))
    return meaning[formula] if isinstance(formula, str) else formula


def combined(terms: Iterable[tuple[float, Linear]]) -> Linear:
    """A weighted sum. What cancels to within rounding is dropped."""
    total: Linear = {}
    size: Linear = {}
    for factor, form in terms:
        for key, weight in form.items():
            total[key] = total.get(key, 0.0) + factor * weight
            size[key] = max(size.get(key, 0.0), abs(factor * weight))
    return {key: weight for key, weight in total.items() if not isfinite(weight) or abs(weight) > 1e-12 * size[key]}


def unknowns(form: Linear) -> list[int]:
    return [key for key in form if key != CONSTANT]


def linear(expression: Expression, meaning: Callable[[str], Linear | None]) -> Linear | None:
    """An expression as a weighted sum; None if it is not linear."""
    if isinstance(expression, str):
        return meaning(expression)
    if not isinstance(expression, Call):
        return {CONSTANT: expression} if expression else {}
    parts = [part for argument in expression.arguments if (part := linear(argument, meaning)) is not None]
    if len(parts) < len(expression.arguments):
        return None
    function, varying = expression.function, [part for part in parts if unknowns(part)]
    numbers = [part.get(CONSTANT, 0.0) for part in parts if not unknowns(part)]
    if not varying:
        return linear(float(evaluate(Call(function, tuple(numbers)), {})), meaning)
    if function in ("+", "-"):
        signs = [-1.0 if function == "-" and (place or len(parts) == 1) else 1.0 for place in range(len(parts))]
        return combined(zip(signs, parts, strict=True))
    if function == "*" and len(varying) == 1:
        return combined([(prod(numbers), varying[0])])
    if function == "/" and len(varying) == 1 and unknowns(parts[0]):
        return combined([(float(evaluate(Call("/", (1.0, *numbers)), {})), parts[0])])
    return None


def as_linear(formula: Expression) -> Linear | None:
    return linear(formula, lambda name: {int(name): 1.0})


def from_linear(form: Linear) -> Expression:
    def term(key: int) -> Expression:
        size = abs(form[key])
        return size if key == CONSTANT else str(key) if size == 1 else call("*", size, str(key))

    if not unknowns(form):
        return form.get(CONSTANT, 0.0)
    added, taken = ([term(key) for key in form if (form[key] > 0) == side] for side in (True, False))
    if not added:
        return call("-", _joined("+", taken))
    return _joined("-", [_joined("+", added), *taken])


def simplified(formula: Expression) -> Expression:
    """With the linear parts collected, and no adding of 0 or multiplying by 1."""
    if not isinstance(formula, Call):
        return formula
    function, arguments = formula.function, [simplified(argument) for argument in formula.arguments]
    if (form := as_linear(call(function, *arguments))) is not None:
        return from_linear(form)
    first, *rest = arguments
    if (function == "*" and 0 in arguments) or (function == "/" and first == 0 and 0 not in rest):
        return 0.0
    if function in ("+", "*"):
        return _joined(function, [argument for argument in arguments if argument != _NEUTRAL[function]])
    if function == "-" and first == 0 and len(rest) == 1:
        return call("-", *rest)
    if function in ("-", "/", "^") and rest:
        return _joined(function, [first, *(argument for argument in rest if argument != _NEUTRAL[function])])
    return call(function, *arguments)


def is_small(formula: Expression) -> bool:
    """Whether it is within the limits. Definitions that build on one another can expand to any size."""
    level, count = [formula], 0
    for _ in range(DEEPEST):
        level = [argument for part in level if isinstance(part, Call) for argument in part.arguments]
        count += len(level)
        if not level or count > MOST_TERMS:
            return not level
    return False


def domain(formula: Expression) -> Iterator[Expression]:
    """The formulas that must be positive for this one to be defined."""
    for part in walk(formula):
        if isinstance(part, Call):
            first, last = part.arguments[0], part.arguments[-1]
            fractional = part.function == "^" and not (isinstance(last, float) and last.is_integer())
            yield from between(first, *((0.0, inf) if fractional else DOMAINS.get(part.function, (-inf, inf))))


def divisors(formula: Expression) -> list[Expression]:
    quotients = (part for part in walk(formula) if isinstance(part, Call) and part.function == "/")
    return [divisor for quotient in quotients for divisor in quotient.arguments[1:]]


def is_finite(formula: Expression) -> bool:
    """Whether its numbers are finite, and it does not divide by the number 0."""
    return 0 not in divisors(formula) and all(isfinite(part) for part in walk(formula) if isinstance(part, float))


def is_identity(formula: Expression) -> bool:
    """Whether it is 0 everywhere, as an equality is that follows from the ones before it."""
    points = np.random.default_rng(0).uniform(-1, 1, (len(names(formula)), 64)) * np.geomspace(1e-3, 10, 64)
    positive = np.arange(64) % 2 == 0  # half of them, so that roots and logs have values
    values = evaluate(formula, dict(zip(names(formula), np.where(positive, np.abs(points), points), strict=True)))
    return bool(np.isfinite(values).any() and (np.abs(values[np.isfinite(values)]) < 1e-9).all())


def between(formula: Expression, low: float, high: float) -> Iterator[Expression]:
    """The formulas that must be positive for this one to lie in a range."""
    if low > -inf:
        yield call("-", formula, float(low))
    if high < inf:
        yield call("-", float(high), formula)


def formula_parity(formula: Expression, parity: Mapping[str, int], conditions: list[int]) -> int:
    """The set of latents, one bit each, whose reflection changes a formula's sign, given that set for each parameter.

    That holds if an even number are reflected in each set that this adds to `conditions`.
    """
    if not isinstance(formula, Call):
        return parity[formula] if isinstance(formula, str) else 0
    function, last = formula.function, formula.arguments[-1]
    first, *others = parts = [formula_parity(argument, parity, conditions) for argument in formula.arguments]
    if function in ("*", "/"):
        return reduce(xor, parts)
    if function in ("+", "-", "sin", "tan", "tanh", "atanh"):
        conditions += [first ^ other for other in others]
        return first
    if function == "^" and len(parts) == 2 and isinstance(last, float) and last.is_integer():
        return first if last % 2 else 0
    if function not in ("abs", "cos"):
        conditions += parts
    return 0


def _joined(operator: str, operands: list[Expression]) -> Expression:
    return operands[0] if len(operands) == 1 else call(operator, *operands)
