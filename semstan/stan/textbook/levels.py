"""Models of two levels in which a cluster's outcomes are multivariate normal."""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import run_starts
from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.algebra import ZERO, Atom, Sum, scalar, total
from semstan.stan.columns import Columns, linear_predictor
from semstan.stan.expressions import Name, joined
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.ragged import runs
from semstan.stan.templates import render
from semstan.stan.textbook.implied import ImpliedMoments, covariance_matrix
from semstan.stan.textbook.normal import X, Y

W = Name("w", "predictors")


def suits_mixed(structure: Structure, plan: Plan) -> bool:
    """A linear mixed model: one outcome, with a random intercept and random slopes of observed variables."""
    return (
        plan.method in ("intercepts", "clusters")
        and not (plan.conditioned or structure.spec.categorical or structure.normal_outcomes(BETWEEN))
        and len(structure.normal(WITHIN)) == 1
        and any(structure.system[node].variance is not None for node in structure.normal(BETWEEN))
        and all(len(loop) == 1 for loop in structure.order)
    )


class MixedLikelihood(Likelihood):
    """Substituting the clusters' equations into that of the rows gives the fixed part, and each effect's column."""

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        (self.outcome,), self.columns = self.structure.normal(WITHIN), Columns(cells, "N")
        self.effects = [node for node in self.structure.normal(BETWEEN) if cells.sd(node)]
        y, design = self.columns.known(self.outcome), []
        mean = total(map(self._value, cells.spec.parts(self.outcome.name)))
        for node in self.effects:
            column, mean = mean.divided(Atom(False, cells.variable(node)))
            design.append(column)
        self.code = render(
            "textbook/mixed",
            y=y,
            outcome=self.outcome.name,
            has_missing=self.outcome.name in self.structure.incomplete,
            mean=mean.filled("N"),
            effects=self.effects,
            design=design,
            Phi=len(design) > 1 and covariance_matrix(cells, "Phi", self.effects),
            sd_effect=cells.sd(self.effects[0]),
            sd=cells.sd(self.outcome),
            columns=self.columns.declarations.values(),
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        kept = np.flatnonzero(np.isfinite(rows.column(self.outcome.name)))
        order = kept[np.argsort(rows.cluster[kept], kind="stable")]
        sizes = np.unique(rows.cluster[kept], return_counts=True)[1]
        return {"N": len(order), "J": len(sizes), **runs("cluster", sizes), **self.columns.data(rows.take(order))}

    def _value(self, node: Node) -> Sum:
        """In terms of the data and the clusters' residuals."""
        if node not in self.cells.system:
            return self.columns.known(node)
        residual = scalar(self.cells.variable(node)) if node in self.effects else ZERO
        return linear_predictor(self.cells, node, self._value) + residual


class ClusterMeansLikelihood(Likelihood):
    """Random intercepts with complete data: a cluster's mean is independent of the contrasts among its rows."""

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.of_rows, self.of_clusters = structure.normal_outcomes(WITHIN), structure.normal_outcomes(BETWEEN)
        within = [*((node,) for node in self.of_rows), *(() for _ in self.of_clusters)]
        between = [*map(structure.spec.parts_above, self.of_rows), *((node,) for node in self.of_clusters)]
        self.within = ImpliedMoments(cells, structure.normal(WITHIN), within, "_within")
        self.between = ImpliedMoments(cells, structure.normal(BETWEEN), between, "_between")
        context = {"within": self.within, "between": self.between, "x": X, "y": Y, "w": W}
        self.code = render("textbook/cluster_means", of_rows=self.of_rows, of_clusters=self.of_clusters, **context)

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        rows = rows.take(np.argsort(rows.cluster, kind="stable"))
        first, sizes, clusters = run_starts(rows.cluster), np.bincount(rows.cluster), rows.one_per_cluster
        before = (np.arange(len(rows)) - first[rows.cluster])[:, None]  # a row's predecessors in its cluster

        def split(table: Floats) -> tuple[Floats, Floats]:
            """The clusters' means, and Helmert's contrasts."""
            means = np.add.reduceat(table, first) / sizes[:, None]
            deviations = table - means[rows.cluster]
            earlier = np.cumsum(deviations, axis=0) - deviations  # each whole cluster adds 0
            contrasts = (deviations - earlier / before.clip(1)) * np.sqrt(before / (before + 1))
            return means, contrasts[before[:, 0] > 0]

        def predictors(table: Floats) -> Floats:
            return table.ravel() if table.shape[1] == 1 else table

        (y_mean, y), (x_mean, x) = split(rows.outcomes(self.of_rows)), split(rows.design(self.within.known))
        return {
            "J": len(sizes),
            "C": len(y),
            "cluster_size": sizes,
            joined(Y, "_contrast"): y,
            joined(X, "_contrast"): predictors(x),
            joined(Y, "_mean"): np.column_stack([y_mean, clusters.outcomes(self.of_clusters)]),
            joined(X, "_mean"): predictors(x_mean),
            W: predictors(clusters.design(self.between.known)),
        }
