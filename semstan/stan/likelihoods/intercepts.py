"""Random intercepts with complete data: one pooled cross-product, and one for each distinct cluster size."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.data.sufficient import square_root
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.planning.plan import Plan
from semstan.stan.declarations import Declaration
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import appended
from semstan.stan.names import comment
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import render


class InterceptsLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        spec = structure.spec
        self.rowwise, self.clusterwise = structure.normal_outcomes(WITHIN), structure.normal_outcomes(BETWEEN)
        parts = [(Node(node.name, BETWEEN),) if spec.is_split(node.name) else () for node in self.rowwise]
        self.within = Regression(cells, structure.normal(WITHIN), [(node,) for node in self.rowwise], "_within")
        self.between = Regression(
            cells, structure.normal(BETWEEN), parts + [(node,) for node in self.clusterwise], "_between"
        )
        p, extra, q = len(self.rowwise), len(self.clusterwise), len(self.within.known)
        # The cluster means' regression on (1, between predictors, means of within predictors).
        slopes = ["mu_between + " + self._padded("mu_within", f"rep_vector(0, {extra})")]
        slopes += ["Pi_between"] * bool(self.between.known)
        slopes += [self._padded("Pi_within", f"rep_matrix(0, {extra}, {q})")] * bool(q)
        self.predictors = 1 + len(self.between.known) + q
        width = self.predictors + p + extra
        self.code = render(
            "intercepts",
            within=str(self.within.code()),
            between=str(self.between.code()),
            slopes=appended("col", slopes) if len(slopes) > 1 else f"to_matrix({slopes[0]})",
            p=p,
            q=q,
            extra=extra,
            predictors=self.predictors,
        )
        y = comment(", ".join(node.name for node in (*self.rowwise, *self.clusterwise)))
        self.declarations = [
            Declaration("real<lower=0>", "within_df", "rows minus clusters"),
            Declaration(
                f"matrix[{p}, {q + p}]", "within_y", "a root of the cross-product of deviations from cluster means"
            ),
            *[Declaration(f"matrix[{q}, {q + p}]", "within_x")] * bool(q),
            Declaration("int<lower=1>", "S", "distinct cluster sizes"),
            Declaration("vector[S]", "cluster_size"),
            Declaration("vector[S]", "clusters", "how many have each size"),
            Declaration(f"array[S] matrix[{p + extra}, {width}]", "between_y", f"a root for the cluster means of {y}"),
            Declaration(
                f"array[S] matrix[{self.predictors}, {width}]",
                "between_x",
                "the same root's rows for 1 and the predictors",
            ),
        ]

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        table, q = rows.table(self.within.known, self.rowwise)[:, 1:], len(self.within.known)
        sizes = np.bincount(rows.cluster)
        means = np.column_stack([np.bincount(rows.cluster, column) for column in table.T]) / sizes[:, None]
        within = square_root(table - means[rows.cluster]).T
        clusters = rows.one_per_cluster
        between = np.column_stack([clusters.table(self.between.known, ()), means, clusters.outcomes(self.clusterwise)])
        distinct, counts = np.unique(sizes, return_counts=True)
        roots = np.array([square_root(between[sizes == size]).T for size in distinct])
        return {
            "within_df": len(rows) - len(sizes),
            "within_y": within[q:],
            "within_x": within[:q],
            "S": len(distinct),
            "cluster_size": distinct,
            "clusters": counts,
            "between_y": roots[:, self.predictors :],
            "between_x": roots[:, : self.predictors],
        }

    def _padded(self, name: str, zeros: str) -> str:
        return f"append_row({name}, {zeros})" if self.clusterwise else name
