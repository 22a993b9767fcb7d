"""The equations at parameter values: each one's linear predictor and response."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equation, Term
from semstan.ir.families import Response
from semstan.ir.polynomials import product, times, total
from semstan.ir.table import Node

type Lookup = Callable[[int], Floats]  # a row's values, shaped to broadcast against the units


def lookup(values: Floats) -> Lookup:
    """For arrays whose last axis runs over units and whose others are those of the draws."""
    return lambda index: values[..., index, None]


def linear_predictor(equation: Equation, row: Lookup, value: Callable[[Node], Any]) -> Any:
    """An equation without its residual."""

    def multiplied(term: Term) -> Any:
        return term.smooth.at(value(term.factors[0]), row) if term.smooth else product(map(value, term.factors))

    terms = [times(1.0 if term.row is None else row(term.row), multiplied(term)) for term in equation.terms]
    return total(terms if equation.intercept is None else [*terms, row(equation.intercept)])


def response_of(
    equation: Equation,
    row: Lookup,
    predictor: Floats,
    logits: Sequence[Floats] = (),
    effects: Mapping[Node, Floats] = {},
) -> Response:
    """`effects` has the parts of a random log variance."""
    cuts = [row(index) for index in equation.thresholds]
    scale = np.ones(()) if equation.variance is None else np.sqrt(row(equation.variance))
    logs = [effects[part] for part in equation.log_variance_parts if part in effects]
    return Response(
        predictor,
        scale=scale * np.exp(total(logs) / 2) if logs else scale,
        thresholds=np.stack(np.broadcast_arrays(*cuts), axis=-1) if cuts else np.empty(0),
        extra=np.full((), np.nan) if equation.extra is None else row(equation.extra),
        logits=tuple(logits),
    )
