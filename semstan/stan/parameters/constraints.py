"""The steps that compute the parameters that equalities set, and that enforce the inequalities no bound ensures."""

from collections.abc import Iterator, Mapping
from math import sqrt

from semstan.ir.expressions import Expression as Formula
from semstan.stan.algebra import constant, scalar, total
from semstan.stan.expressions import Expression, Name, at, call, joined
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.formulas import stan_formula
from semstan.stan.parameters.step import Step
from semstan.stan.templates import macros
from semstan.stan.types import stan_type


def inequalities(cells: Cells) -> Step:
    slacks = [_written(cells, formula) for formula in cells.parameters.limits.unsolved]
    return Step(macros("parameters/constraints").slacks(slacks))


def equalities(cells: Cells, centred: Mapping[Name, Expression]) -> Iterator[Step]:
    """With one group. An intercept in a constraint takes no shift, so it is read from its `centred` vector."""
    spec = cells.parameters.spec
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
        write = macros("parameters/constraints").equality
        yield Step(
            write(kind, name, value, spec.row_name(row), len(numbers) if row.hidden else None), {source: numbers}
        )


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
