"""Two probit items behind which latent variables are singular, as in a twin model of one ordinal trait.

No grid serves such latents, and two answers say too little about them to sample them well. But the two latent
responses are bivariate normal, so each pair of answers has the probability of a rectangle.
"""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.planning.plan import Plan
from semstan.stan.declarations import Declaration
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.names import comment, listed
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import render

NODES = 32


class PairLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.items = structure.nonnormal
        self.regression = Regression(cells, list(structure.system), [(item,) for item in self.items])
        known = self.regression.known
        thresholds = [cells.thresholds(item) for item in self.items]
        self.code = render("pair", regression=str(self.regression.code()), items=thresholds, predictors=bool(known))
        names = comment(", ".join(":".join(node.name for node in product) for product in known))
        self.declarations = [
            Declaration("int<lower=1>", "N", "distinct rows"),
            Declaration("vector[N]", "persons", "who have each"),
            Declaration("array[N, 2] int", "low_cut", f"the padded threshold below the answer to {listed(self.items)}"),
            Declaration("array[N, 2] int", "high_cut", "and the one above it"),
            *([Declaration(f"matrix[N, {len(known)}]", "x", names)] if known else []),
            Declaration(f"row_vector[{NODES}]", "node", "of Gauss-Legendre quadrature", common=True),
            Declaration(f"vector[{NODES}]", "weight", common=True),
        ]

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        """A missing answer lies between the first cut and the last."""
        table = np.column_stack([np.nan_to_num(rows.outcomes(self.items)), rows.design(self.regression.known)])
        table, persons = np.unique(table, axis=0, return_counts=True)
        answers, last = table[:, :2].astype(int), [len(rows.spec.categories[item.name]) + 1 for item in self.items]
        node, weight = np.polynomial.legendre.leggauss(NODES)
        return {
            "N": len(table),
            "persons": persons,
            "low_cut": np.maximum(answers, 1),
            "high_cut": np.where(answers > 0, answers + 1, last),
            "x": table[:, 2:],
            "node": (node + 1) / 2,
            "weight": weight / 2,
        }
