"""Linear mixed models, in which the rows of a cluster of the outermost level are multivariate normal."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.grouping import grouped
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.algebra import ONE, ZERO, Atom, Sum, scalar, total
from semstan.stan.code import Code
from semstan.stan.columns import Columns, linear_predictor, size_of
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.ragged import runs
from semstan.stan.templates import render
from semstan.stan.textbook.implied import covariance_matrix

MOST_ROWS = 200  # in an average unit of a third level, whose covariance matrix costs their cube


class Effects(NamedTuple):
    """The random effects of one level. `design` has the column that each multiplies, and `Phi` is there for several."""

    level: int
    name: str
    size: str
    suffix: str
    names: list[str]
    design: list[Sum]
    variance: Sum
    Phi: Code | None

    @property
    def is_intercept(self) -> bool:
        return self.design == [ONE]


def suits_mixed(structure: Structure, plan: Plan) -> bool:
    """A linear mixed model: one outcome, with random intercepts and random slopes of observed variables."""
    spec, counts = structure.spec, structure.unit_counts
    small = plan.method == "levels" and counts.get(WITHIN, 0) <= MOST_ROWS * counts.get(spec.top_level, 0)
    return (
        (plan.method in ("intercepts", "clusters") or small)
        and not (plan.conditioned or plan.crossed or spec.categorical)
        and not any(map(structure.normal_outcomes, spec.cluster_levels))
        and len(structure.normal(WITHIN)) == 1
        and any(own.variance is not None for node, own in structure.system.items() if not node.is_row_level)
        and all(len(loop) == 1 for loop in structure.order)
    )


class MixedLikelihood(Likelihood):
    """Substituting the clusters' equations into that of the rows gives the fixed part, and each effect's column."""

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        (self.outcome,), self.columns, spec = self.structure.normal(WITHIN), Columns(cells, "N"), cells.spec
        self.effects = [
            n for level in reversed(spec.cluster_levels) for n in self.structure.normal(level) if cells.sd(n)
        ]
        y, design = self.columns.known(self.outcome), {}
        mean = total(map(self._value, spec.parts(self.outcome.name)))
        for node in self.effects:
            design[node], mean = mean.divided(Atom(False, cells.variable(node)))
        self.levels: list[Effects] = []  # from the outermost in
        for level, nodes in grouped((node.level, node) for node in self.effects).items():
            suffix = f"_{level}" if spec.top_level > BETWEEN else ""
            names, variance = [cells.variable(node).text for node in nodes], cells.sd(nodes[0]) * cells.sd(nodes[0])
            Phi = covariance_matrix(cells, "Phi" + suffix, nodes) if len(nodes) > 1 else None
            columns = [design[node] for node in nodes]
            self.levels.append(
                Effects(level, spec.level_name(level), size_of(level), suffix, names, columns, variance, Phi)
            )
        self.code = render(
            "textbook/mixed",
            y=y,
            weighted=self.weighted,
            outcome=self.outcome.name,
            has_missing=self.outcome.name in self.structure.incomplete,
            mean=mean.filled("N"),
            levels=self.levels,
            sd=cells.sd(self.outcome),
            columns=self.columns.declarations.values(),
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        rows = rows.take(np.flatnonzero(np.isfinite(rows.column(self.outcome.name))))
        rows = rows.take(np.lexsort([rows.unit(own.level) for own in reversed(self.levels)]))
        firsts = {own.level: np.sort(rows.first_of(own.level)) for own in self.levels}
        values: dict[Any, Any] = {"N": len(rows), "row_weight": rows.unit_weights(WITHIN)}
        values["sampling_weight"] = rows.one_per_cluster.unit_weights(BETWEEN)
        for own in self.levels:
            sizes = np.diff(firsts[own.level], append=len(rows))
            values |= {own.size: len(sizes), **runs(f"cluster{own.suffix}", sizes)}
        for outer, inner in pairwise(self.levels):
            first_member = np.searchsorted(firsts[inner.level], firsts[outer.level])
            values |= runs(f"member{outer.suffix}", np.diff(first_member, append=len(firsts[inner.level])))
        return values | self.columns.data(rows)

    def _value(self, node: Node) -> Sum:
        """In terms of the data and the clusters' residuals."""
        if node not in self.cells.system:
            return self.columns.known(node)
        residual = scalar(self.cells.variable(node)) if node in self.effects else ZERO
        return linear_predictor(self.cells, node, self._value) + residual
