"""Ordinal and count items: their factors on a grid, with the link evaluated for each item and node, not each person.

The specific factors are independent given the general one, so that each needs a sum over two dimensions only. They
may be the second of two factors, the group factors of a bifactor model, or the first-order factors under a general one.
"""

from typing import Any, NamedTuple

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.rules import grid_rule
from semstan.planning.plan import Plan, without
from semstan.stan.algebra import ZERO, Sum, vector
from semstan.stan.expressions import Expression, Name, joined
from semstan.stan.integration.whitening import Whitening
from semstan.stan.item_table import SHORT_TEST, Grid, ItemTable, nodes_for, table_kind
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.pair_table import PairTable
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render

type Table = ItemTable | PairTable

STRETCH = 2.4  # SDs over which the nodes stay close. Less suits steep items, and more suits counts and rare answers


class Axis(NamedTuple):
    """A factor with the items that are summed over it. In a `bifactor` model they load on the general factor too."""

    node: Node
    name: Name
    tables: list[Table]
    bifactor: bool
    nodes: Expression


class GridLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        outcomes, factors = self.structure.normal_outcomes(), plan.quadrature
        nodes, targets = self.structure.normal(), [(node,) for node in (*outcomes, *factors)]
        regression = Regression(cells, nodes, targets)
        # Covariates and continuous indicators give each person's factors a mean of their own.
        self.whitening = Whitening(regression, outcomes, factors, "N") if outcomes or regression.known else None
        means = [self.whitening.centre_and_scale(node)[0] for node in factors] if self.whitening else []
        axes = [self._axis(node) for node in factors]
        self.tables = [table for axis in axes for table in axis.tables]
        counts = any(not table.family.ordinal for table in self.tables)
        self.code = render(
            "likelihoods/grid",
            axes=axes,
            by_unit=plan.by_unit,
            in_class=plan.classes > 1,
            weighted=self.weighted,
            normal_part=self.whitening.unit_deviance() * -0.5 if self.whitening and plan.by_unit else ZERO,
            means=means,
            lone_factor=self._lone_factor(),
            distribution=[regression.code(), self.whitening.code()] if self.whitening else regression.code(),
            may_underflow=bool(means) or counts or len(self.structure.nonnormal) > SHORT_TEST,
        )
        self.common = ["Q", "node", "spacing", *(name for table in self.tables for name in table.common)]

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        node, spacing = grid_rule(nodes, stretch=STRETCH)
        values: dict[Any, Any] = {"Q": nodes, "node": node, "spacing": spacing}
        if self.whitening:
            values |= self.whitening.unit_data(rows)[0] | {"persons": rows.weights}
        elif not self.plan.by_unit:
            answers = np.nan_to_num(rows.outcomes(self.structure.with_density), nan=-1)
            _, first, pattern = np.unique(answers, axis=0, return_index=True, return_inverse=True)
            rows, values["persons"] = rows.take(first), np.bincount(pattern, rows.weights)
        for table in self.tables:
            values |= table.data(rows, nodes)
        return values | {"N": len(rows)}

    def _axis(self, node: Node) -> Axis:
        cells, general, bifactor = self.cells, self.plan.general[0], node in self.plan.bifactor
        families: dict[str, list[Node]] = {}
        for item in without(self.structure.with_density, [item for pair in self.plan.pairs for item in pair]):
            if next((parent for parent in cells.system[item].parents if parent != general), general) == node:
                families.setdefault(table_kind(cells, item), []).append(item)
        name, tables = cells.variable(node), list[Table]()
        grid = Grid(name, nodes_for(bifactor), Name("N"))
        for family, items in families.items():
            suffix = joined("_", name, "_", family) if len(families) > 1 else joined("_", name)
            only = len(self.plan.quadrature) == len(families) == 1
            tables.append(ItemTable(cells, items, node, general if bifactor else None, "" if only else suffix, grid))
        for pair in self.plan.pairs:
            if cells.system[pair[0]].parents == [node]:
                tables.append(PairTable(cells, pair, joined("_", cells.variable(pair[0]), "_pair"), grid))
        return Axis(node, name, tables, bifactor, nodes_for(bifactor))

    def _lone_factor(self) -> Sum | None:
        """The values at the nodes of a single factor that nothing predicts, which needs no regression."""
        cells, (factor, *others) = self.cells, self.plan.quadrature
        if self.whitening or others or cells.system[factor].terms or cells.parameters.blocks:
            return None
        return cells[cells.system[factor].intercept] + cells.sd(factor) * vector("node")
