"""Arithmetic on labelled parameters, as in `indirect := a*b`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from types import ModuleType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Call:
    """An operator (`+`, `^`, `>`, ...) or a function (`sqrt`, ...) applied to its arguments.

    An operator with more than two arguments applies from left to right, and `-` with one negates it.
    """

    function: str
    arguments: tuple["Expression", ...]


type Expression = float | str | Call


def special() -> ModuleType:
    import scipy.special  # slow to import, and printing Stan code has no use for it

    return scipy.special


# Of one argument, under R's names.
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh")},
    "atanh": np.arctanh,
    "plogis": lambda x: special().expit(x),
    "qlogis": lambda x: special().logit(x),
    "pnorm": lambda x: special().ndtr(x),
    "qnorm": lambda x: special().ndtri(x),
}
# Of any number of arguments.
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def evaluate(expression: Expression, values: Mapping[str, Any]) -> Any:
    """Elementwise over arrays. Where the result is undefined, as for the root of a negative draw, it is NaN."""
    if isinstance(expression, str):
        return values[expression]
    if not isinstance(expression, Call):
        return expression
    arguments = (evaluate(argument, values) for argument in expression.arguments)  # one array of draws at a time
    with np.errstate(all="ignore"):
        if expression.function in FUNCTIONS:
            return FUNCTIONS[expression.function](*arguments)
        if expression.function == "-" and len(expression.arguments) == 1:
            return np.negative(*arguments)
        return reduce(OPERATORS[expression.function], arguments)


def walk(expression: Expression) -> Iterator[Expression]:
    """An expression and all its parts, each call before its arguments."""
    waiting = [expression]
    while waiting:
        yield (part := waiting.pop())
        if isinstance(part, Call):
            waiting += reversed(part.arguments)


def names(expression: Expression) -> list[str]:
    """The names that an expression needs values for, each once."""
    return list(dict.fromkeys(part for part in walk(expression) if isinstance(part, str)))
