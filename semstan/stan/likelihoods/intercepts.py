"""Random intercepts with complete data: one pooled cross-product, and one for each distinct cluster size."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.data.sample import weights_of
from semstan.data.sufficient import square_root
from semstan.ir.table import BETWEEN, WITHIN
from semstan.planning.plan import Plan
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render


class InterceptsLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.of_rows, self.of_clusters = structure.normal_outcomes(WITHIN), structure.normal_outcomes(BETWEEN)
        parts = [*map(structure.spec.parts_above, self.of_rows), *((node,) for node in self.of_clusters)]
        self.within = Regression(cells, structure.normal(WITHIN), [(node,) for node in self.of_rows], "_within")
        self.between = Regression(cells, structure.normal(BETWEEN), parts, "_between")
        outcomes = [*self.of_rows, *self.of_clusters]
        self.code = render("likelihoods/intercepts", within=self.within, between=self.between, outcomes=outcomes)

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        table, q = rows.table(self.within.known, self.of_rows)[:, 1:], len(self.within.known)
        sizes, own = np.bincount(rows.cluster), rows.unit_weights(WITHIN)  # which sum to the sizes
        weighted = table if own is None else table * own[:, None]
        means = np.column_stack([np.bincount(rows.cluster, column) for column in weighted.T]) / sizes[:, None]
        within = square_root(table - means[rows.cluster], rows.weights).T
        clusters = rows.one_per_cluster
        weights = clusters.unit_weights(BETWEEN)
        between = np.column_stack([clusters.table(self.between.known, ()), means, clusters.outcomes(self.of_clusters)])
        distinct, kind = np.unique(sizes, return_inverse=True)
        counts = np.bincount(kind, weights)
        roots = np.array([square_root(between[sizes == n], weights_of(weights, sizes == n)).T for n in distinct])
        return {
            "within_df": counts @ (distinct - 1),
            "within_y": within[q:],
            "within_x": within[:q],
            "S": len(distinct),
            "cluster_size": distinct,
            "clusters": counts,
            "between_y": roots[:, -len(self.between.targets) :],
            "between_x": roots[:, : -len(self.between.targets)],
        }
