"""The steps that compute the parameters that equalities set, and those that inequalities bound.

Where a parameter's bounds depend on others, what is sampled is its distance from its one bound, or its share of the
way from the lower to the upper. Stan's own bounds can't serve, since those of one vector may not depend on each other.
An intercept in a constraint is not shifted by centring, so it is read from its `centred` vector, before that step.
"""

from collections.abc import Iterator, Mapping
from math import sqrt

import numpy as np

from semstan.analysis.limits import Limit
from semstan.arrays import Floats
from semstan.ir import formulas
from semstan.ir.expressions import Call
from semstan.ir.expressions import Expression as Formula
from semstan.ir.table import Spec
from semstan.ir.values import value_of
from semstan.stan.algebra import constant, scalar, total
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, at, call, infix, joined, negated
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.formulas import stan_formula
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import SD_SYMBOLS
from semstan.stan.templates import macros
from semstan.stan.types import stan_type


def inequalities(cells: Cells) -> Step:
    """Rejects what breaks those that no bound ensures."""
    slacks = [_written(cells, formula) for formula in cells.parameters.limits.unsolved]
    return Step(macros("parameters/constraints").slacks(slacks))


def equalities(cells: Cells, centred: Mapping[Name, Expression]) -> Iterator[Step]:
    """With one group, each is a variable of its own."""
    spec, write = cells.parameters.spec, macros("parameters/constraints")
    for constraint in spec.constraints:
        row, name = spec.row_of(constraint.parameter), cells.constraint_name(constraint.parameter)
        numbers, source = [weight for _, weight in constraint.weights], joined(name, "_weights")
        # A hidden row's weights come from the data, which the program's text must not depend on.
        weights = [scalar(at(source, i)) if row.hidden else constant(number) for i, number in enumerate(numbers, 1)]
        terms = (cells.value(p) * weight for (p, _), weight in zip(constraint.weights, weights, strict=True))
        linear = constant(constraint.constant) + total(terms)
        value = (linear if constraint.formula is None else _written(cells, constraint.formula)).replaced(centred)
        kind = stan_type("real", lower=row.lower, upper=row.upper)
        if row.is_variance:
            kind, value = stan_type("real", lower=sqrt(max(row.lower, 0)), upper=sqrt(row.upper)), call("sqrt", value)
        n_weights = len(numbers) if row.hidden else None
        yield Step(write.equality(kind, name, value, spec.row_name(row), n_weights), {source: numbers})


def equalities_in_groups(cells: Cells) -> Iterator[Step]:
    """With several groups, they are entries of `values`, and one matrix product sets all that are linear."""
    spec, write = cells.parameters.spec, macros("parameters/constraints")
    constraints, positions = spec.constraints, cells.positions
    if any(constraint.formula is None for constraint in constraints):
        inputs = sorted({parameter for constraint in constraints for parameter, _ in constraint.weights})
        data = {
            "constraint_constant": [constraint.constant for constraint in constraints],
            "constraint_inputs": [positions[parameter] for parameter in inputs],
            "constraint_weights": [[dict(c.weights).get(parameter, 0.0) for parameter in inputs] for c in constraints],
        }
        yield Step(write.linear_in_groups(positions[constraints[0].parameter], len(constraints), len(inputs)), data)
    for constraint in constraints:
        row = spec.row_of(constraint.parameter)
        kind = stan_type("real", lower=row.lower, upper=row.upper)
        value = None if constraint.formula is None else _written(cells, constraint.formula)
        yield Step(write.equality_in_groups(kind, positions[constraint.parameter], value, spec.row_name(row)))


def _written(cells: Cells, formula: Formula) -> Expression:
    return stan_formula(formula, lambda parameter: cells.value(int(parameter)))


def bounded(cells: Cells, centred: Mapping[Name, Expression]) -> Iterator[Step]:
    """Each after those in its bounds."""

    def on_table_scale(parameter: str) -> Expression:
        reference = cells.references[int(parameter)].replaced(centred)
        return call("square", reference) if cells.parameters.spec.row_of(int(parameter)).is_variance else reference

    vectors = {vector.limit: vector for vector in cells.parameters.vectors}
    write = macros("parameters/constraints")
    for limit in cells.parameters.limits.bounded:
        vector, line = vectors[limit], _line(limit)
        origin, slope = (stan_formula(formula, on_table_scale) for formula in line)
        width = slope if limit.is_two_sided and line[1] not in (1, -1) else None
        side: Code | None = None
        if limit.side is not None:  # the bound is a lower one or an upper one by the sign of this
            side = write.side(joined(vector.name, "_side"), slope)
            slope = side.name
        step = vector.plain_name if line[1] in (1, -1) else infix(slope, "*", vector.plain_name)
        if line[0] == 0:
            value = negated(step) if line[1] == -1 else step
        else:
            value = infix(origin, "-" if line[1] == -1 else "+", step)
        kind = stan_type("vector", 1) if vector.shape is None else stan_type("real")
        own, is_sd = cells.references[limit.parameter], vector.symbol in SD_SYMBOLS
        yield Step(write.bounded(kind, vector.name, own, value, width, is_sd, side, line[0] == 0, limit.is_two_sided))


def place_in_bounds(spec: Spec, limit: Limit, values: Floats) -> Floats:
    """The distance or the share at the table's values."""
    origin, slope = _line(limit)
    place = formulas.call("/", formulas.call("-", str(limit.parameter), origin), slope)
    return np.atleast_1d(value_of(spec, place, values))


def _line(limit: Limit) -> tuple[Formula, Formula]:
    """The parameter is the first of these, plus the second times what is sampled."""
    if limit.lower is None:
        assert limit.upper is not None
        return limit.upper, -1.0
    if limit.side is not None:
        size = limit.side
        if isinstance(size, Call) and size.function == "-" and len(size.arguments) == 1:
            (size,) = size.arguments
        return limit.lower, formulas.call("/", limit.side, formulas.call("abs", size))
    width = 1.0 if limit.upper is None else formulas.simplified(formulas.call("-", limit.upper, limit.lower))
    return limit.lower, width
