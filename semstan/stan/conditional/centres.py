"""The stationary means of lagged latent variables, around which the tuned program samples them."""

from functools import cached_property

from semstan.analysis.priors.centring import Shifts
from semstan.analysis.priors.coordinates import basis_of
from semstan.ir.table import Node
from semstan.stan.algebra import Sum, constant, scalar, solution
from semstan.stan.columns import Columns
from semstan.stan.templates import macros


class Centres(Shifts[Sum]):
    """The same means by which intercepts are centred, here from the parameters on the user's scale.

    They affect only speed, unlike the origins of `ir/origins.py`, which are part of the model.
    """

    def __init__(self, columns: Columns) -> None:
        super().__init__(columns.cells.shared)
        self.columns, self.cells = columns, columns.cells

    @cached_property
    def centrable(self) -> set[int]:
        return set()

    def number(self, value: float) -> Sum:
        return constant(value)

    def value(self, index: int) -> Sum:
        return self.cells[index]

    def mean(self, node: Node) -> Sum:
        declaration = macros("conditional/lags").overall_mean(self.cells.variable(node), node)
        means = basis_of(self.shared.full).means
        return scalar(*self.columns.declare(lambda *_: declaration, "", lambda rows: means[node][rows.group]))

    def solved(self, matrix: list[list[Sum]], vector: list[Sum]) -> list[Sum]:
        return solution(matrix, vector)
