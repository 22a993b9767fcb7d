"""A categorical covariate's multinomial logit model, where all its predictors are observed.

The log probability of a row's category is that category's logit less the log of the total odds. The first is linear
in the coefficients, so it is summed beforehand. The second is computed once for each distinct row of the predictors,
or for fewer pseudo-rows where there are many.
"""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import categorical_columns, indicators
from semstan.data.pseudo_rows import pseudo_rows
from semstan.data.rows import Rows
from semstan.ir.table import Categorical
from semstan.stan.algebra import ZERO, Sum, vector
from semstan.stan.declarations import Declaration
from semstan.stan.names import comment
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import render

PARTS = ("size", "design", "times", "totals", "terms", "at", "coefficients", "log_total")


class LogitTable:
    def __init__(self, cells: Cells, covariate: Categorical) -> None:
        self.cells, self.covariate = cells, covariate
        self.equations = [cells.system[node] for node in cells.spec.logits(covariate)]
        self.predictors = list(dict.fromkeys(parent for equation in self.equations for parent in equation.parents))
        self.names = {part: cells.names(f"{covariate.name}_{part}", key=covariate) for part in PARTS}
        # Where the completions agree in the predictors, the total odds cancel from their sum.
        varied = categorical_columns(cells.parameters.spec)
        self.total_varies = any(node.name in varied for node in self.predictors)
        self.each = 1 + len(self.predictors)
        self.width = self.each * len(self.equations)

    def code(self) -> str:
        """Adds the probability of every unit's category, which is the reference category where it is missing."""
        values = []
        for equation in self.equations:
            slopes = {term.factors[0]: self.cells.coefficient(term) for term in equation.terms}
            values += [self.cells[equation.intercept], *(slopes.get(node, ZERO) for node in self.predictors)]
        whole = self.names["coefficients"]
        pieces = [f"{whole}[{first + 1}:{first + self.each}]" for first in range(0, self.width, self.each)]
        return render(
            "logit_table",
            name=comment(self.covariate.name),
            predictors=comment(", ".join(["1", *(node.name for node in self.predictors)])),
            width=self.width,
            values=self.cells.vector(values),
            logits=pieces if len(pieces) > 1 else [whole],
            **self.names,
        )

    def of_completions(self) -> Sum:
        """The log probability of each completion's category, less what all of a unit's completions share."""
        names = self.names
        logit = vector(f"{names['terms']} * {names['coefficients']}")
        return logit - vector(f"{names['log_total']}[{names['at']}]") if self.total_varies else logit

    def declarations(self) -> list[Declaration]:
        names, size = self.names, self.names["size"]
        return [
            Declaration("int<lower=1>", size, f"rows that stand for the predictors of {comment(self.covariate.name)}"),
            Declaration(f"matrix[{size}, {self.each}]", names["design"]),
            Declaration(f"vector[{size}]", names["times"], "how often each counts"),
            Declaration(f"vector[{self.width}]", names["totals"], "the predictors' sums, category by category"),
            Declaration(f"matrix[M, {self.width}]", names["terms"], "each completion's predictors, under its category"),
            *([Declaration("array[M] int", names["at"], "its row of the design")] if self.total_varies else []),
        ]

    def data(self, units: Rows, completions: Rows) -> dict[str, Any]:
        own, completed = (rows.table([(node,) for node in self.predictors], ()) for rows in (units, completions))
        rows, weights = pseudo_rows(own)
        design, place = np.unique(
            np.vstack([rows, completed] if self.total_varies else [rows]), axis=0, return_inverse=True
        )
        values = {
            "size": len(design),
            "design": design,
            "times": np.bincount(place[: len(rows)], weights, minlength=len(design)),
            "totals": (self._indicators(units) @ own).ravel(),
            "terms": np.hstack([chosen[:, None] * completed for chosen in self._indicators(completions)]),
            "at": place[len(rows) :] + 1,
        }
        return {self.names[part]: value for part, value in values.items()}

    def _indicators(self, rows: Rows) -> Floats:
        return indicators(self.covariate, np.column_stack([rows.column(name) for name in self.covariate.columns]))
