"""A parameter whose bounds depend on others. What is sampled is its distance from its one bound, or its share of the
way from the lower to the upper. Stan's own bounds can't serve, since those of one vector may not depend on each other.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from semstan.analysis.limits import Limit
from semstan.arrays import Floats
from semstan.ir import formulas
from semstan.ir.expressions import Expression as Formula
from semstan.ir.table import Spec
from semstan.ir.values import value_of
from semstan.stan.expressions import Expression, Name, call, infix
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.formulas import stan_formula
from semstan.stan.parameters.step import Step
from semstan.stan.parameters.vectors import SD_SYMBOLS
from semstan.stan.templates import macros


def bounded(cells: Cells, centred: Mapping[Name, Expression]) -> Iterator[Step]:
    """Each after those in its bounds. An intercept there takes no shift, so it is read from its `centred` vector."""

    def on_table_scale(parameter: str) -> Expression:
        reference = cells.references[int(parameter)].replaced(centred)
        return call("square", reference) if cells.parameters.spec.row_of(int(parameter)).is_variance else reference

    vectors = {vector.limit: vector for vector in cells.parameters.vectors}
    for limit in cells.parameters.limits.bounded:
        vector, line = vectors[limit], _line(limit)
        origin, slope = (stan_formula(formula, on_table_scale) for formula in line)
        place = vector.plain_name
        value = infix(origin, "-" if line[1] == -1 else "+", place if line[1] in (1, -1) else infix(slope, "*", place))
        width = slope if limit.is_two_sided and line[1] not in (1, -1) else None
        yield Step(macros("parameters/constraints").bounded(vector.name, value, width, vector.symbol in SD_SYMBOLS))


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
        return limit.lower, formulas.call("/", limit.side, formulas.call("abs", limit.side))
    return limit.lower, 1.0 if limit.upper is None else formulas.simplified(
        formulas.call("-", limit.upper, limit.lower)
    )
