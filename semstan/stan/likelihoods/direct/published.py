"""Data that are only a published covariance matrix, perhaps with means."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.planning.plan import Plan
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render
from semstan.stan.textbook.implied import ImpliedMoments


class PublishedLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        self.outcomes = self.structure.normal_outcomes()
        self.moments = ImpliedMoments(cells, self.structure.normal(), [(node,) for node in self.outcomes])
        self.code = render("textbook/published", outcomes=self.outcomes, moments=self.moments)

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        table, p = np.column_stack([rows.outcomes(self.outcomes), rows.design(self.moments.known)]), len(self.outcomes)
        mean, cov = table.mean(axis=0), np.atleast_2d(np.cov(table.T))
        x_mean = mean[p:] if len(mean) != p + 1 else mean[p]
        return {"N": len(rows), "y_mean": mean[:p], "x_mean": x_mean, "S": cov}
