"""The plain marginal program of a mixture of rows: a row's density in each class as textbooks state it."""

from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.planning.mixture import completed
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.algebra import Sum
from semstan.stan.code import Code
from semstan.stan.likelihoods.direct.rows import RowsLikelihood, moderators_of, suits_rows
from semstan.stan.mixture.by_unit import for_completions
from semstan.stan.mixture.loops import ClassLoop
from semstan.stan.mixture.summed import SummedLikelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros
from semstan.stan.textbook.outcomes import log_densities


def suits_textbook(structure: Structure, plan: Plan) -> bool:
    """Not where each row would have a covariance matrix of its own."""
    return suits_rows(completed(structure), plan) and bool(plan.quadrature or not moderators_of(structure, None))


class TextbookMixture(SummedLikelihood):
    common = RowsLikelihood.common

    def __init__(self, cells: Cells, plan: Plan) -> None:
        self.one = one = _InClass(for_completions(cells), plan)
        super().__init__(cells, one.plan)
        self._membership(one.columns, lambda node: one.columns.predictor(node, {}))
        factor = one.factor and cells.variable(one.factor)
        opening = macros("mixture/textbook").opening(one.columns.declarations.values(), one.normal, plan.exact, factor)
        self.code = self._summed(ClassLoop(cells), opening, [one.code])

    def _data(self, rows: Rows, adaptation: None, nodes: int) -> tuple[dict[Any, Any], Ints]:
        values = self.one.data(rows, None, nodes)
        return values, np.argsort(values["completion"])


class _InClass(RowsLikelihood):
    """Its `code` adds each row's log density to `log_p`."""

    def _statements(self, moderators: object) -> Code:
        return self._summed(None)

    def _summed(self, value: Sum | None) -> Code:
        write, factor = macros("mixture/textbook"), self.factor
        statements = log_densities(self.columns, self.separate, self.values)
        if not factor:
            return write.densities(self.normal, statements, None)
        name, for_each_row = self.cells.variable(factor), self.values[factor].filled("N")
        return write.over_grid(self.normal, statements, name, value, self.cells.sd(factor), for_each_row)
