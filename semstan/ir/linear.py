"""Expressions as weighted sums of free parameters, where they are that."""

from collections.abc import Callable, Iterable
from math import isfinite, prod

from semstan.ir.expressions import Call, Expression, evaluate

CONSTANT = -1

# Weights by row or by parameter, with the constant under its own key. Nothing has a weight of zero.
type Linear = dict[int, float]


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
    """None for an expression that is not linear."""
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
