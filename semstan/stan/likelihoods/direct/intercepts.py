"""Random intercepts of several outcomes, each level with a covariance matrix of its own."""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import run_starts
from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, WITHIN
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.expressions import Name, joined
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.ragged import runs
from semstan.stan.templates import render
from semstan.stan.textbook.implied import ImpliedMoments
from semstan.stan.textbook.normal import X, Y, as_declared

W = Name("w", "predictors")


def suits_intercepts(structure: Structure, plan: Plan) -> bool:
    is_linear = not structure.nonlinear(structure.system) and not structure.spec.categorical
    return plan.method in ("intercepts", "clusters") and is_linear


class TwoLevelLikelihood(Likelihood):
    """Both levels' moments are those of the rows' outcomes and then the clusters' own."""

    template: str

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.of_rows, self.of_clusters = structure.normal_outcomes(WITHIN), structure.normal_outcomes(BETWEEN)
        within = [*((node,) for node in self.of_rows), *(() for _ in self.of_clusters)]
        between = [*map(structure.spec.parts_above, self.of_rows), *((node,) for node in self.of_clusters)]
        self.within = ImpliedMoments(cells, structure.normal(WITHIN), within, "_within")
        self.between = ImpliedMoments(cells, structure.normal(BETWEEN), between, "_between")
        context = {"within": self.within, "between": self.between, "x": X, "y": Y, "w": W, "weighted": self.weighted}
        self.code = render(self.template, of_rows=self.of_rows, of_clusters=self.of_clusters, **context)


class ClusterMeansLikelihood(TwoLevelLikelihood):
    """With complete data, a cluster's mean is independent of the contrasts among its rows."""

    template = "textbook/cluster_means"

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        rows = rows.take(np.argsort(rows.cluster, kind="stable"))
        first, sizes, clusters = run_starts(rows.cluster), np.bincount(rows.cluster), rows.one_per_cluster
        given = rows.unit_weights(WITHIN)
        own = (np.ones(len(rows)) if given is None else given)[:, None]
        later = np.flatnonzero(np.arange(len(rows)) > first[rows.cluster])
        before = (np.cumsum(own, axis=0) - own - first[rows.cluster, None])[later]  # the weight of a row's predecessors

        def split(table: Floats) -> tuple[Floats, Floats]:
            """The clusters' means, and Helmert's contrasts."""
            means = np.add.reduceat(own * table, first) / sizes[:, None]
            deviations = table - means[rows.cluster]
            earlier = np.cumsum(own * deviations, axis=0)[later - 1]  # each whole cluster adds 0
            return means, (deviations[later] - earlier / before) * np.sqrt(own[later] * before / (before + own[later]))

        (y_mean, y), (x_mean, x) = split(rows.outcomes(self.of_rows)), split(rows.design(self.within.known))
        return {
            "J": len(sizes),
            "C": len(y),
            "cluster_size": sizes,
            "sampling_weight": clusters.unit_weights(BETWEEN),
            "contrast_weight": rows.take(later).unit_weights(BETWEEN),
            joined(Y, "_contrast"): y,
            joined(X, "_contrast"): as_declared(x),
            joined(Y, "_mean"): np.column_stack([y_mean, clusters.outcomes(self.of_clusters)]),
            joined(X, "_mean"): as_declared(x_mean),
            W: as_declared(clusters.design(self.between.known)),
        }


class ClusterValuesLikelihood(TwoLevelLikelihood):
    """With missing values, all that was observed in a cluster is one multivariate normal vector."""

    template = "textbook/cluster_values"

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        rows = rows.take(np.argsort(rows.cluster, kind="stable"))
        table = rows.outcomes([*self.of_rows, *self.of_clusters])
        place = np.arange(len(rows)) - run_starts(rows.cluster)[rows.cluster]
        table[place > 0, len(self.of_rows) :] = np.nan  # a cluster's own values count once
        row, variable = np.nonzero(np.isfinite(table))
        sizes = np.unique(rows.cluster[row], return_counts=True)[1]
        return {
            "M": len(row),
            "J": len(sizes),
            **runs("cluster", sizes),
            Y: table[row, variable],
            "variable": variable + 1,
            "row_number": place[row] + 1,
            X: as_declared(rows.design(self.within.known)[row]),
            W: as_declared(rows.design(self.between.known)[row]),
        }
