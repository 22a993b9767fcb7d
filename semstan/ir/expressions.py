"""Arithmetic on labelled parameters, as in `indirect := a*b`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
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


def _special(name: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        import scipy.special  # slow to import, and few models ask for it

        return getattr(scipy.special, name)(x)

    return function


# Of one argument, under R's names.
FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh")},
    "atanh": np.arctanh,
    "plogis": _special("expit"),
    "qlogis": _special("logit"),
    "pnorm": _special("ndtr"),
    "qnorm": _special("ndtri"),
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


def names(expression: Expression) -> list[str]:
    """The names that an expression needs values for, each once."""
    if isinstance(expression, Call):
        return list(dict.fromkeys(name for argument in expression.arguments for name in names(argument)))
    return [expression] if isinstance(expression, str) else []
