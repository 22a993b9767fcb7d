"""From the free parameters to the value of every row and definition."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from semstan.arrays import Floats
from semstan.ir.expressions import Expression, evaluate, names
from semstan.ir.table import Spec


def complete(spec: Spec, parameters: Mapping[int, ArrayLike]) -> Floats:
    """The value of every row, given numbers or arrays of draws by parameter number.

    A parameter that a constraint sets is computed, given or not. Any other that is not given is NaN.
    """
    known = {number: np.asarray(value, dtype=float) for number, value in parameters.items()}
    draws = np.broadcast_shapes(*{value.shape for value in known.values()})
    for constraint in spec.constraints:
        inputs = {str(number): known.get(number, np.nan) for number in constraint.inputs}
        known[constraint.parameter] = np.asarray(evaluate(constraint.expression, inputs))
    values = np.empty((*draws, len(spec.rows)))
    values[...] = [np.nan if row.value is None else row.value for row in spec.rows]
    for number, value in known.items():
        values[..., spec.holders[number]] = value[..., None]
    return values


def value_of(spec: Spec, formula: Expression, values: Floats) -> Floats:
    """A formula of parameters' numbers, with the shape of `values` less its last axis."""
    inputs = {name: values[..., spec.holders[int(name)][0]] for name in names(formula)}
    return evaluate(formula, inputs) + np.zeros(values.shape[:-1])


def defined(spec: Spec, values: Floats) -> dict[str, Floats]:
    """The value of each `:=`, with the shape of `values` less its last axis."""
    known = {row.label: values[..., index] for index, row in reversed(list(enumerate(spec.rows))) if row.label}
    for definition in spec.definitions:
        known[definition.name] = evaluate(definition.expression, known) + np.zeros(values.shape[:-1])
    return {definition.name: known[definition.name] for definition in spec.definitions}
