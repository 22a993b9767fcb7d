"""Each row's log density of the outcomes that are independent given the factors."""

from collections.abc import Mapping, Sequence
from typing import Any

from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, scalar, vector
from semstan.stan.code import Code
from semstan.stan.conditional.plain_columns import PlainColumns
from semstan.stan.expressions import Name, at, call, infix, joined
from semstan.stan.functions import functions_called
from semstan.stan.templates import macros


class ItemsAtNodes:
    """What an `ItemTable` gives to a grid, found item by item from the answers as they are."""

    common = ()

    def __init__(self, columns: PlainColumns, items: Sequence[Node], factor: Node, suffix: Name | str) -> None:
        self.columns, self.family = columns, columns.spec.family_at(items[0])
        name = columns.cells.variable(factor)
        statements = log_densities(columns, items, {factor: scalar(at(name, "q"))})
        self.code = macros("textbook/outcomes").at_nodes(items, name, suffix, statements)
        self.by_row = self.code.name

    def data(self, rows: Rows) -> dict[Any, Any]:
        return self.columns.data(rows)


def log_densities(columns: PlainColumns, outcomes: Sequence[Node], values: Mapping[Node, Sum]) -> list[Code]:
    """Statements that add them to `log_p`, at these values of the factors."""
    write = macros("textbook/outcomes").added
    return columns.in_loops((node, write(_log_p(columns, node, columns.predictor(node, values)))) for node in outcomes)


def _log_p(columns: PlainColumns, node: Node, predictor: Sum) -> Sum:
    """Where all rows have one predictor, each answer's probability is found once and then looked up."""
    cells, table = columns.cells, joined(columns.spec.family_at(node).name, "_categories")
    if predictor.is_vector or not functions_called([table]):
        return columns.log_p(node, predictor.filled(columns.size))
    scale = cells.sd(node)
    arguments = (one if scale == ONE else infix(one, "/", scale) for one in (predictor, cells.thresholds(node)))
    return columns.given(node) * vector(at(call(table.text, *arguments), columns.filled(node)))
