"""The log probability of each row's answer to an item with observed predictors, at every node of a grid."""

from typing import Any

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Atom, Sum, scalar, vector
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name, at, joined
from semstan.stan.item_table import Grid
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render


class RowTable:
    """It can stand wherever an `ItemTable` does. Without a `factor`, the grid is one of the sum of the latent terms."""

    common = ()

    def __init__(self, cells: Cells, item: Node, factor: Node | None, suffix: Name | str, grid: Grid) -> None:
        self.items, self.columns = [item], Columns(cells, grid.rows, suffix)
        rest, slopes = split_predictor(self.columns, item)
        predictor = rest + (slopes[factor] if factor else ONE) * scalar(at(grid.values, "q"))
        log_p = self.columns.log_p(item, "node_predictor")
        columns = self.columns.declarations.values()
        self.code = render(
            "row_table", item=item, s=suffix, grid=grid, columns=columns, predictor=predictor, log_p=log_p
        )
        self.by_row = joined("log_p", suffix)

    def data(self, rows: Rows, nodes: int) -> dict[Any, Any]:
        return self.columns.data(rows)


def split_predictor(columns: Columns, item: Node) -> tuple[Sum, dict[Node, Sum]]:
    """The known part of a predictor that is linear in its unknowns, and the slope of each of those."""
    structure = columns.structure
    names = {n: columns.cells.variable(n) for n in structure.system[item].parents if not structure.is_known(n)}
    rest, slopes = columns.predictor(item, {node: vector(name) for node, name in names.items()}), {}
    for node, name in names.items():
        slopes[node], rest = rest.divided(Atom(True, name))
    return rest, slopes
