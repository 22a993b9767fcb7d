"""Two probit items alone. Their latent responses are bivariate normal, so a pair of answers is a rectangle."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.data.sufficient import distinct_rows
from semstan.planning.plan import Plan
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render

ORDER = 32  # of the fixed rule in bivariate_Phi, which no finer rule checks, so it is generous


class PairLikelihood(Likelihood):
    common = ("node", "weight")

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.items = structure.nonnormal
        self.regression = Regression(cells, list(structure.system), [(item,) for item in self.items])
        self.code = render(
            "likelihoods/pair",
            items=self.items,
            predictors=self.regression.known_labels,
            regression=self.regression.code(),
            thresholds=[cells.thresholds(item) for item in self.items],
            order=ORDER,
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        """A missing answer lies between the first padded threshold and the last."""
        table = np.column_stack([np.nan_to_num(rows.outcomes(self.items)), rows.design(self.regression.known)])
        table, persons = distinct_rows(table, rows.weights)
        answers, last = table[:, :2].astype(int), [len(rows.spec.categories[item.name]) + 1 for item in self.items]
        node, weight = np.polynomial.legendre.leggauss(ORDER)
        return {
            "N": len(table),
            "persons": persons,
            "low_cut": np.maximum(answers, 1),
            "high_cut": np.where(answers > 0, answers + 1, last),
            "x": table[:, 2:],
            "node": (node + 1) / 2,
            "weight": weight / 2,
        }
