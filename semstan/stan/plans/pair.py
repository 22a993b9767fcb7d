"""Two probit items behind which latent variables are singular, as in a twin model of one ordinal trait.

No grid serves such latents, and two answers say too little about them to sample them well. But the two latent
responses are bivariate normal, so each pair of answers has the probability of a rectangle.
"""

from typing import Any

import numpy as np

from semstan.stan.declarations import Declaration
from semstan.stan.names import comment, listed
from semstan.stan.part import render, text
from semstan.stan.plans.plan import Plan, require
from semstan.stan.regression import Regression
from semstan.stan.rows import Rows
from semstan.stan.structure import Structure

NODES = 32


class PairPlan(Plan):
    description = "Latent variables are integrated out, which leaves a bivariate normal probability for each row."

    def __init__(self, structure: Structure) -> None:
        spec, cells, self.items = structure.spec, structure.cells, structure.items
        require(any(block.redundant for block in cells.parameters.blocks))
        require(not spec.two_level and not spec.categorical and not structure.outcomes())
        require([spec.families[item.name] for item in self.items] == ["probit", "probit"])
        terms = (term for equation in structure.system.values() for term in equation.terms)
        require(all(len(term.factors) == 1 or not structure.unknown(term) for term in terms))
        self.regression = Regression(structure, list(structure.system), [(item,) for item in self.items])
        known = self.regression.known
        thresholds = [cells.thresholds(item) for item in self.items]
        self.code = render("pair", regression=text(self.regression.lines()), items=thresholds, predictors=bool(known))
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

    def data(self, rows: Rows, guide: None, nodes: int) -> dict[str, Any]:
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
