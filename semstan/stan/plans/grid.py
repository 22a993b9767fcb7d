"""Ordinal and count items: their factors on a grid, with the link evaluated for each item and node, not each person.

One factor is the hub. Any others are spokes, independent given the hub, so that each needs a sum over two dimensions
only: the second of two factors, the group factors of a bifactor model, the first-order factors under a general one.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from semstan.ir.table import Node
from semstan.stan.declarations import Declaration
from semstan.stan.grid_sums import Axis, GridSums, TiltedSums
from semstan.stan.item_table import ItemTable
from semstan.stan.names import comment
from semstan.stan.part import text
from semstan.stan.plans.plan import Plan, require
from semstan.stan.quadrature import grid
from semstan.stan.regression import Regression
from semstan.stan.rows import Rows
from semstan.stan.structure import Structure
from semstan.stan.whitening import Whitening

LADDER = (17, 21, 27, 33, 41, 51, 65, 81, 101, 129, 161, 201, 257, 321)
MOST_NODES_WHEN_CROSSED = 65
SHORT_TEST = 40  # items whose joint probability can't come near underflow


class GridPlan(Plan):
    def __init__(self, structure: Structure) -> None:
        self.structure, self.cells = structure, structure.cells
        self.outcomes, items = structure.outcomes(), structure.items
        terms = [term for item in items for term in structure.system[item].terms]
        require(not structure.spec.two_level and terms and not structure.nonlinear(structure.normal()))
        require(not structure.spec.categorical)
        require(all(len(term.factors) == 1 and structure.spec.is_latent(term.factors[0]) for term in terms))
        require(all((family := structure.family(item)) and family.discrete for item in items))
        require(not any(map(structure.has_latent_response, items)))
        require(not any(node.name in structure.incomplete for node in self.outcomes))
        measured = list(dict.fromkeys(term.factors[0] for term in terms))
        # A precise continuous indicator makes a factor narrower than any shared grid; nodes for each person follow it.
        indicators = [t for node in self.outcomes for t in structure.system[node].terms if t.factors[0] in measured]
        require(len(measured) > 2 or not any(structure.spec.rows[term.row or 0].op == "=~" for term in indicators))
        arrangements = list(self._arrangements(measured))
        require(arrangements)
        factors = min(arrangements, key=lambda factors: sum(self._crossed(node, factors[0]) for node in factors[1:]))

        regression = Regression(structure, structure.normal(), [(node,) for node in (*self.outcomes, *factors)])
        # Covariates and continuous indicators give each person's factors a mean of their own.
        self.whitening = (
            Whitening(regression, self.outcomes, factors, "N") if self.outcomes or regression.known else None
        )
        self.axes = [self._axis(node, factors) for node in factors]
        crossed = any(axis.crossed for axis in self.axes)
        self.ladder = tuple(nodes for nodes in LADDER if nodes <= MOST_NODES_WHEN_CROSSED or not crossed)
        # The more items, the narrower each person's likelihood.
        self.opening_rung = sum(nodes < 6 * len(items) ** 0.5 for nodes in LADDER)
        self.code = self._code(regression)
        self.declarations = self._declarations()
        hub, *spokes = (comment(node.name) for node in factors)
        self.description = (
            f"{hub} is integrated out on a grid" + f", and given it so are {', '.join(spokes)}" * bool(spokes) + "."
        )

    def data(self, rows: Rows, guide: None, nodes: int) -> dict[str, Any]:
        node, spacing = grid(nodes)
        values: dict[str, Any] = {"Q": nodes, "node": node, "spacing": spacing}
        if self.whitening:
            values |= self.whitening.unit_data(rows)[0]
        else:
            answers = np.nan_to_num(rows.outcomes(self.structure.items), nan=-1)
            _, first, count = np.unique(answers, axis=0, return_index=True, return_counts=True)
            rows, values["persons"] = rows.take(first), count
        for table in self._tables:
            values |= table.data(rows)
        return values | {"N": len(rows)}

    @property
    def _tables(self) -> list[ItemTable]:
        return [table for axis in self.axes for table in axis.tables]

    def _arrangements(self, measured: list[Node]) -> Iterator[list[Node]]:
        """Each possible hub, followed by its spokes."""
        structure = self.structure
        others = [node for node in structure.normal() if structure.spec.is_latent(node) and node not in measured]
        for hub in measured + (others if len(measured) > 2 else []):
            spokes = [node for node in measured if node != hub]
            apart = all(len(set(structure.system[item].parents) - {hub}) <= 1 for item in structure.items)
            if apart and structure.is_regular(nodes := [*self.outcomes, hub, *spokes]):
                precision = np.linalg.inv(structure.generic_cov(nodes))[
                    len(nodes) - len(spokes) :, len(nodes) - len(spokes) :
                ]
                if np.allclose(precision, np.diag(np.diag(precision)), atol=1e-9):
                    yield [hub, *spokes]

    def _crossed(self, spoke: Node, hub: Node) -> bool:
        return spoke != hub and any({spoke, hub} <= set(self.structure.system[i].parents) for i in self.structure.items)

    def _axis(self, node: Node, factors: list[Node]) -> Axis:
        hub, name, crossed = factors[0], self.cells.variable(node), self._crossed(node, factors[0])
        families: dict[str, list[Node]] = {}
        for item in self.structure.items:
            if next((parent for parent in self.structure.system[item].parents if parent != hub), hub) == node:
                families.setdefault(self.structure.spec.families[item.name], []).append(item)
        grids = {node: name} | ({hub: f"to_row_vector(rep_matrix({self.cells.variable(hub)}', Q))"} if crossed else {})
        width = "Q * Q" if crossed else "Q"
        only = len(factors) == len(families) == 1
        tables = [
            ItemTable(
                self.structure,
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
        sums = GridSums(self.axes, guarded=counts or len(self.structure.items) > SHORT_TEST)
        hub = self.axes[0].node
        equation = self.structure.system[hub]
        if len(self.axes) == 1 and not equation.terms and not self.cells.parameters.blocks:
            return sums.lone_factor(self.cells[equation.intercept], self.cells.sd(hub))
        return sums.code(text(regression.lines()))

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
