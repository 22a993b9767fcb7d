"""From the free parameters to the value of every row and definition."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from semstan.arrays import Floats
from semstan.ir.expressions import evaluate
from semstan.ir.table import Spec


def complete(spec: Spec, parameters: Mapping[int, ArrayLike]) -> Floats:
    """The value of every row, given numbers or arrays of draws by parameter number.

    A parameter that a constraint sets is computed, given or not. Any other that is not given is NaN.
    """
    known = {number: np.asarray(value, dtype=float) for number, value in parameters.items()}
    draws = np.broadcast_shapes(*{value.shape for value in known.values()})
    for constraint in spec.constraints:
        terms = (weight * known.get(number, np.nan) for number, weight in constraint.weights)
        known[constraint.parameter] = np.asarray(sum(terms, constraint.constant))
    values = np.empty((*draws, len(spec.rows)))
    values[...] = [np.nan if row.value is None else row.value for row in spec.rows]
    for number, value in known.items():
        values[..., spec.holders[number]] = value[..., None]
    return values


def defined(spec: Spec, values: Floats) -> dict[str, Floats]:
    """The value of each `:=`, with the shape of `values` less its last axis."""
    known = {row.label: values[..., index] for index, row in reversed(list(enumerate(spec.rows))) if row.label}
    for definition in spec.definitions:
        known[definition.name] = evaluate(definition.expression, known) + np.zeros(values.shape[:-1])
    return {definition.name: known[definition.name] for definition in spec.definitions}
