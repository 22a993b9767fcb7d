"""Linear models of one level: the rows enter through their moments, with a correction for each missingness pattern."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.data.sample import Sample
from semstan.data.sufficient import covariance_root
from semstan.ir.table import ROW_LEVEL
from semstan.planning.plan import Plan
from semstan.stan.categories.marginal import CategorySums
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.missing import MissingPatterns
from semstan.stan.linear.regression import Regression
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render

# Woodbury's identity factorizes a smaller matrix but takes more steps, so it pays only from these sizes on.
WOODBURY_OUTCOMES, WOODBURY_OUTCOMES_PER_FACTOR = 20, 4


class MomentsLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.outcomes, self.columns = structure.normal_outcomes(), Columns(cells, "N")
        if self.weighted and structure.nonnormal:
            self.columns.weigh(ROW_LEVEL)
        self.regression = regression = Regression(cells, structure.normal(), [(node,) for node in self.outcomes])
        incomplete = any(node.name in structure.incomplete for node in self.outcomes)
        self.missing = MissingPatterns(regression) if incomplete else None
        p, factors = len(self.outcomes), regression.factors
        woodbury = factors > 0 and p >= max(WOODBURY_OUTCOMES, WOODBURY_OUTCOMES_PER_FACTOR * factors)
        if not (woodbury or (self.missing and self.missing.factors)):
            factors = 0
        self.sums = CategorySums(regression, self.outcomes, (), factors > 0) if structure.spec.categorical else None
        nonnormal = list(map(self.columns.known_statement, structure.with_density))
        summed: list[Code] = []
        if self.sums:
            self.sums.add({}, False, summed, weighted=self.weighted)
        self.code = render(
            "likelihoods/moments",
            outcomes=self.outcomes,
            weighted=self.weighted,
            factors=factors,
            woodbury=woodbury,
            regression=regression,
            missing=self.missing,
            nonnormal=nonnormal,
            category_sums=[self.sums.prepared(), *summed] if self.sums else [],
            columns=self.columns.declarations,
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        values = {"N": len(rows), "N_weighted": rows.mass} | {
            **self.columns.data(rows),
            **(self.sums.data(rows) if self.sums else {}),
        }
        if not self.outcomes:
            return values
        known, q = self.regression.known, len(self.regression.known)
        places = list(range(q + len(self.outcomes)))
        if self.missing:
            sample, patterns = self.missing.data(rows.table(known, self.outcomes), rows.weights)
            values |= patterns
        elif len(rows) == (sample := rows.dataset.sample.groups[rows.group]).n and all(
            len(product) == 1 and product[0].name not in rows.spec.categories for product in known
        ):  # the group's moments are already computed, which counts with a million rows
            places = [sample.names.index(node.name) for node in (*(product[0] for product in known), *self.outcomes)]
        else:
            sample = Sample.of((), rows.table(known, self.outcomes)[:, 1:], None, rows.weights)
        mean, root = sample.mean[places], covariance_root(sample.raw_cov[np.ix_(places, places)])
        return values | {"y_mean": mean[q:], "y_root": root[q:], "x_mean": mean[:q], "x_root": root[:q]}
