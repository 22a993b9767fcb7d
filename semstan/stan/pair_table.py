"""The joint answers to two probit items whose residuals covary, at every node of a grid of their factor.

The covariance is a specific factor of the two, which is summed over first. So the pair costs no more for each row than
one item does.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.rules import grid_rule
from semstan.stan.algebra import ONE, Sum, vector
from semstan.stan.columns import linear_predictor
from semstan.stan.expressions import Expression, Name, at, infix, joined
from semstan.stan.item_table import Grid
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render

SPECIFIC_SHARE = 2 / 3  # of the grid's nodes; two items leave their specific factor wider than a scale does its factor


class PairTable:
    """It can stand wherever an `ItemTable` does."""

    def __init__(self, cells: Cells, items: Sequence[Node], suffix: Name | str, grid: Grid) -> None:
        self.items, self.suffix, self.family = items, suffix, cells.spec.family_at(items[0])
        self.answers = [len(cells.spec.categories[item.name]) + 1 for item in items]
        block, arguments = cells.block_of(items[0]), []
        assert block is not None
        for item in items:
            predictor = linear_predictor(cells, item, lambda _: vector(grid.values))
            arguments.append([_divided(value, cells.sd(item)) for value in (predictor, cells.thresholds(item))])
        self.code = render(
            "pair_table",
            items=items,
            s=suffix,
            grid=grid,
            k="answer" if cells.parameters.spec.classes > 1 else "k",  # which counts a mixture's classes
            answers=self.answers,
            arguments=arguments,
            root=cells.block_root(block, triangular=False),
        )
        self.by_row = at(joined("log_p", suffix), joined("joint", suffix))
        self.common = [joined(name, suffix) for name in ("S", "specific_node", "specific_weight")]

    def data(self, rows: Rows, nodes: int) -> dict[Name, Any]:
        node, spacing = grid_rule(round(SPECIFIC_SHARE * nodes))
        weight = spacing * np.exp(-0.5 * node**2)
        first, second = (rows.answers(item.name) for item in self.items)
        values = {"S": len(node), "specific_node": node, "specific_weight": weight / weight.sum()}
        values["joint"] = (first - 1) * self.answers[1] + second
        return {joined(name, self.suffix): value for name, value in values.items()}


def _divided(value: Expression, scale: Sum) -> Expression:
    return value if scale == ONE else infix(value, "/", scale)
