"""Ordinal items of two correlated factors: each row's likelihood is two nested sums over a grid."""

from typing import Any

from semstan.data.rows import Rows
from semstan.numerics.rules import grid_rule
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure
from semstan.stan.algebra import scalar
from semstan.stan.conditional.plain_columns import PlainColumns
from semstan.stan.expressions import at
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render
from semstan.stan.textbook.implied import ImpliedMoments
from semstan.stan.textbook.outcomes import log_densities

MOST_ITEMS = 60  # the sums are of probabilities, not of their logs, and those of a longer test could underflow


def suits_two_factors(structure: Structure, plan: Plan) -> bool:
    """Each item has one factor, and all rows share the factors' distribution, so that one grid serves them as it is."""
    parents = (parent for node in structure.normal() for parent in structure.system[node].parents)
    return (
        plan.method == "grid"
        and len(plan.quadrature) == 2
        and not (plan.bifactor or structure.normal_outcomes() or any(map(structure.is_known, parents)))
        and all(family.ordinal for family in structure.families.values())
        and len(structure.nonnormal) <= MOST_ITEMS
    )


class TwoFactorsLikelihood(Likelihood):
    common = ("Q", "node", "spacing")

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure, self.columns, factors = self.structure, PlainColumns(cells, "N"), []
        for node in plan.quadrature:
            name, items = cells.variable(node), [i for i in structure.nonnormal if node in cells.system[i].parents]
            factors.append((name, log_densities(self.columns, items, {node: scalar(at(name, "q"))})))
        self.code = render(
            "textbook/two_factors",
            factors=factors,
            weighted=self.weighted,
            moments=ImpliedMoments(cells, structure.normal(), [(node,) for node in plan.quadrature]).code(),
            columns=self.columns.declarations.values(),
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        grid = dict(zip(self.common, (nodes, *grid_rule(nodes)), strict=True))
        return {"N": len(rows), "sampling_weight": rows.weights, **grid, **self.columns.data(rows)}
