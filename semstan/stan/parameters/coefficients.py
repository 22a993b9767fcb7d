"""A matrix of coefficients, as `templates/stan/linear/matrices` writes it."""

from typing import NamedTuple

from semstan.stan.algebra import Sum
from semstan.stan.expressions import Expression
from semstan.stan.literals import indices
from semstan.stan.parameters.cells import Cells

LITERAL_CELLS, LITERAL_ROWS = 120, 24  # a larger matrix is easier to read as its nonzero entries, column by column


class Coefficients(NamedTuple):
    """A matrix by its `rows`, and by the places and values of each column's nonzero entries."""

    rows: list[list[Sum]]
    columns: dict[int, tuple[Expression, Expression]]
    is_small: bool

    @classmethod
    def of(cls, cells: Cells, rows: list[list[Sum]]) -> "Coefficients":
        columns = {}
        for place, column in enumerate(zip(*rows, strict=True)):
            if nonzero := [i for i, entry in enumerate(column) if entry]:
                columns[place] = indices(nonzero), cells.vector([column[i] for i in nonzero])
        return cls(rows, columns, sum(map(len, rows)) <= LITERAL_CELLS and len(rows) <= LITERAL_ROWS)
