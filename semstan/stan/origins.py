"""The origins of lagged variables, as Stan expressions."""

from collections.abc import Callable

from semstan.ir.origins import Origins
from semstan.ir.table import Node
from semstan.stan.algebra import Sum, applied, constant
from semstan.stan.parameters.cells import Cells


class StanOrigins(Origins[Sum]):
    """`declared` gives the data that hold a column's sample mean."""

    def __init__(self, cells: Cells, declared: Callable[[Node], Sum]) -> None:
        super().__init__(cells.shared)
        self._cells, self._declared = cells, declared

    def number(self, value: float) -> Sum:
        return constant(value)

    def value(self, index: int) -> Sum:
        return self._cells[index]

    def mean(self, node: Node) -> Sum:
        return self._declared(node)

    def inverse(self, value: Sum) -> Sum:
        return applied("inv", value)
