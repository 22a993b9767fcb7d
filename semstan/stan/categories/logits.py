"""The multinomial logit models of incomplete categorical covariates.

The log probability of a unit's category is that category's logit less the log of the total odds.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import categorical_columns, indicators, of_level
from semstan.data.rows import Rows
from semstan.data.sufficient import pseudo_rows
from semstan.ir.table import Node
from semstan.ir.variables import Categorical
from semstan.stan.algebra import ZERO, Sum, total, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, at, call, chained, infix, joined
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class LogitTable:
    """One covariate's model, where all its predictors are observed.

    The logits are linear in the coefficients, so they are summed beforehand. The total odds are computed once for each
    distinct row of the predictors, or for fewer pseudo-rows where there are many.
    """

    def __init__(self, cells: Cells, covariate: Categorical) -> None:
        self.cells, self.covariate, self.name = cells, covariate, Name(covariate.name, covariate)
        self.equations = [cells.system[node] for node in cells.spec.logits(covariate)]
        self.predictors = list(dict.fromkeys(parent for equation in self.equations for parent in equation.parents))
        # Where the completions agree in the predictors, the total odds cancel from their sum.
        self.total_varies = any(node.name in categorical_columns(cells.spec) for node in self.predictors)

    def code(self) -> Code:
        """Adds the probability of every unit's category, which is the reference category where it is missing."""
        cells, values = self.cells, []
        for equation in self.equations:
            slopes = {term.factors[0]: cells.coefficient(term) for term in equation.terms}
            values += [cells[equation.intercept], *(slopes.get(node, ZERO) for node in self.predictors)]
        label, logits = self.covariate.name, len(self.equations)
        write = macros("categories/logits").table
        return write(self.name, label, self.predictors, cells.vector(values), logits, self.total_varies)

    def of_completions(self) -> Sum:
        """The log probability of each completion's category, less what all of a unit's completions share."""
        logit = vector(infix(joined(self.name, "_terms"), "*", joined(self.name, "_coefficients")))
        log_total = vector(at(joined(self.name, "_log_total"), joined(self.name, "_design_row")))
        return logit - log_total if self.total_varies else logit

    def data(self, units: Rows, completions: Rows) -> dict[Name, Any]:
        own, completed = (rows.table([(node,) for node in self.predictors], ()) for rows in (units, completions))
        given = units.unit_weights(self.covariate.level)
        rows, weights = pseudo_rows(own, given)
        every = np.vstack([rows, completed]) if self.total_varies else rows
        design, place = np.unique(every, axis=0, return_inverse=True)
        values = {
            "_size": len(design),
            "_design": design,
            "_count": np.bincount(place[: len(rows)], weights, minlength=len(design)),
            "_totals": (_indicators(self.covariate, units) * (1.0 if given is None else given) @ own).ravel(),
            "_terms": np.hstack([chosen[:, None] * completed for chosen in _indicators(self.covariate, completions)]),
            "_design_row": place[len(rows) :] + 1,
        }
        return {joined(self.name, part): value for part, value in values.items()}


def log_probability(columns: Columns, level: int, logit_of: Callable[[Node], Sum], lines: list[Code]) -> Sum:
    """Of each unit's categories at one level, whatever their predictors."""
    terms, write = [], macros("categories/logits")
    for covariate in of_level(columns.spec, level):
        odds = []
        for place, node in enumerate(columns.spec.logits(covariate)):
            logit = logit_of(node)
            if not (logit.is_simple and logit.is_vector):
                size = columns.size
                lines.append(write.logit(columns.name(node.name), size, columns.suffix, logit.filled(size)))
                logit = vector(lines[-1].name)
            odds.append(call("exp", logit))
            (chosen,) = columns.declare(write.chosen, node.name, partial(_indicators, covariate, place=place))
            terms.append(vector(chosen) * logit)
        terms.append(vector(call("log", chained("+", [1, *odds]))) * -1)
    return total(terms)


def _indicators(covariate: Categorical, rows: Rows, place: int | slice = slice(None)) -> Floats:
    """Categories × rows, without the reference category; or one `place` of that."""
    return indicators(covariate, np.column_stack([rows.column(name) for name in covariate.columns]))[place]
