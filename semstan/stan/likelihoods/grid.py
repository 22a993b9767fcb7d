"""Ordinal and count items: their factors on a grid, with the link evaluated for each item and node, not each person.

One factor is the hub. Any others are spokes, independent given the hub, so that each needs a sum over two dimensions
only: the second of two factors, the group factors of a bifactor model, the first-order factors under a general one.
"""

from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.quadrature import grid
from semstan.planning.plan import Plan
from semstan.stan.declarations import Declaration
from semstan.stan.grid.item_table import ItemTable
from semstan.stan.grid.sums import Axis, GridSums, TiltedSums
from semstan.stan.integration.whitening import Whitening
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.parameters.cells import Cells

SHORT_TEST = 40  # items whose joint probability can't come near underflow


class GridLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.outcomes, factors = structure.normal_outcomes(), list(plan.quadrature)
        regression = Regression(cells, structure.normal(), [(node,) for node in (*self.outcomes, *factors)])
        # Covariates and continuous indicators give each person's factors a mean of their own.
        self.whitening = (
            Whitening(regression, self.outcomes, factors, "N") if self.outcomes or regression.known else None
        )
        self.axes = [self._axis(node, factors) for node in factors]
        self.code = self._code(regression)
        self.declarations = self._declarations()

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        node, spacing = grid(nodes)
        values: dict[str, Any] = {"Q": nodes, "node": node, "spacing": spacing}
        if self.whitening:
            values |= self.whitening.unit_data(rows)[0]
        else:
            answers = np.nan_to_num(rows.outcomes(self.structure.nonnormal), nan=-1)
            _, first, count = np.unique(answers, axis=0, return_index=True, return_counts=True)
            rows, values["persons"] = rows.take(first), count
        for table in self._tables:
            values |= table.data(rows)
        return values | {"N": len(rows)}

    @property
    def _tables(self) -> list[ItemTable]:
        return [table for axis in self.axes for table in axis.tables]

    def _axis(self, node: Node, factors: list[Node]) -> Axis:
        hub, name, crossed = factors[0], str(self.cells.variable(node)), node in self.plan.bifactor
        families: dict[str, list[Node]] = {}
        for item in self.structure.nonnormal:
            if next((parent for parent in self.structure.system[item].parents if parent != hub), hub) == node:
                families.setdefault(self.structure.spec.families[item.name], []).append(item)
        grids = {node: name} | ({hub: f"to_row_vector(rep_matrix({self.cells.variable(hub)}', Q))"} if crossed else {})
        width = "Q * Q" if crossed else "Q"
        only = len(factors) == len(families) == 1
        tables = [
            ItemTable(
                self.cells,
                items,
                grids,
                width,
                "" if only else f"_{node.name}" + f"_{family}" * (len(families) > 1),
            )
            for family, items in families.items()
        ]
        return Axis(node, name, tables, crossed)

    def _code(self, regression: Regression) -> str:
        if whitening := self.whitening:
            centres = [whitening.spread(axis.node)[0] for axis in self.axes]
            return TiltedSums(self.axes, centres).code(whitening.code())
        counts = any(table.family.counts for table in self._tables)
        sums = GridSums(self.axes, guarded=counts or len(self.structure.nonnormal) > SHORT_TEST)
        hub = self.axes[0].node
        equation = self.structure.system[hub]
        if len(self.axes) == 1 and not equation.terms and not self.cells.parameters.blocks:
            return sums.lone_factor(self.cells[equation.intercept], self.cells.sd(hub))
        return sums.code(str(regression.code()))

    def _declarations(self) -> list[Declaration]:
        return [
            Declaration("int<lower=1>", "N", "persons" if self.whitening else "distinct patterns of answers"),
            *(
                self.whitening.declarations()
                if self.whitening
                else [Declaration("vector[N]", "persons", "who gave each")]
            ),
            *(declaration for table in self._tables for declaration in table.declarations()),
            Declaration("int<lower=2>", "Q", "grid nodes", common=True),
            Declaration("row_vector[Q]", "node", "in SDs from the factor's mean", common=True),
            Declaration("vector[Q]", "spacing", "the stretch that each node stands for", common=True),
        ]
