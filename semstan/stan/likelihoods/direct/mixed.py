"""Linear mixed models, in which a cluster's rows are multivariate normal."""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.algebra import ZERO, Atom, Sum, scalar, total
from semstan.stan.columns import Columns, linear_predictor
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.ragged import runs
from semstan.stan.templates import render
from semstan.stan.textbook.implied import covariance_matrix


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
            weighted=self.weighted,
            outcome=self.outcome.name,
            has_missing=self.outcome.name in self.structure.incomplete,
            mean=mean.filled("N"),
            effects=[cells.variable(node).text for node in self.effects],
            design=design,
            Phi=len(design) > 1 and covariance_matrix(cells, "Phi", self.effects),
            sd_effect=cells.sd(self.effects[0]),
            sd=cells.sd(self.outcome),
            columns=self.columns.declarations.values(),
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        kept = np.flatnonzero(np.isfinite(rows.column(self.outcome.name)))
        order = kept[np.argsort(rows.cluster[kept], kind="stable")]
        rows = rows.take(order)
        sizes, of_clusters = np.bincount(rows.cluster), rows.one_per_cluster.unit_weights(BETWEEN)
        weights = {"row_weight": rows.unit_weights(WITHIN), "sampling_weight": of_clusters}
        return {"N": len(rows), "J": len(sizes), **runs("cluster", sizes), **weights, **self.columns.data(rows)}

    def _value(self, node: Node) -> Sum:
        """In terms of the data and the clusters' residuals."""
        if node not in self.cells.system:
            return self.columns.known(node)
        residual = scalar(self.cells.variable(node)) if node in self.effects else ZERO
        return linear_predictor(self.cells, node, self._value) + residual
