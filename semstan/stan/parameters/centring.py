"""The shifts from centred intercepts to the user's, as Stan."""

from typing import Any

from semstan.analysis.priors.centring import Shifts, has_known_mean, is_group_difference
from semstan.analysis.priors.coordinates import basis_of
from semstan.ir.table import Node, Row
from semstan.stan.algebra import Sum, constant, scalar
from semstan.stan.declarations import Declaration
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.vectors import Vector


class Centring(Shifts[Sum]):
    """Without a likelihood, an observed variable's intercept is centred only if its prior is."""

    def __init__(self, cells: Cells, with_likelihood: bool) -> None:
        super().__init__(cells.shared)
        self.cells, self.with_likelihood = cells, with_likelihood
        self.means: dict[Node, str] = {}  # the identifier of each observed predictor's mean
        self.steps: list[Declaration] = []

    def row(self, parameter: int) -> Row | None:
        """The intercept or threshold whose shift a parameter takes, if it takes one."""
        row = self.cells.parameters.row(parameter)
        stays_raw = not self.with_likelihood and not (row.prior and row.prior.on)
        if parameter not in self.centrable or (
            stays_raw and (row.is_threshold or has_known_mean(self.spec, row.outcome))
        ):
            return None
        return row if self.of_row(row) else None

    def applies_to(self, vector: Vector) -> bool:
        return any(map(self.row, vector.parameters))

    def shift(self, row: Row) -> Sum:
        """What turns the sampled value into the row's: thresholds move with the predictor, intercepts against it."""
        return self.of_row(row) * (1 if row.is_threshold else -1)

    def follows_first_group(self, row: Row) -> bool:
        return is_group_difference(self.shared, row)

    def declarations(self) -> list[Declaration]:
        return [Declaration("vector[G]" if self.cells.grouped else "real", name) for name in self.means.values()]

    def data(self) -> dict[str, Any]:
        means = basis_of(self.shared.full).means
        return {name: means[node] if self.cells.grouped else means[node][0] for node, name in self.means.items()}

    def number(self, value: float) -> Sum:
        return constant(value)

    def value(self, index: int) -> Sum:
        return self.cells[index]

    def mean(self, node: Node) -> Sum:
        name = self.means.setdefault(node, self.cells.names(f"mean_{self.cells.variable(node)}"))
        return scalar(f"{name}[g]" if self.cells.grouped else name)

    def named(self, node: Node, shift: Sum) -> Sum:
        if not shift:
            return shift
        self.steps.append(Declaration("real", self.cells.variable(node, "_shift"), value=str(shift)))
        return scalar(self.steps[-1].name)

    def in_first_group(self, node: Node, shift: Sum) -> Sum:
        if not shift:
            return shift
        name = self.cells.variable(node, "_first_shift")
        if (step := Declaration("", name, value=f"g == 1 ? {shift} : {name}")) not in self.steps:
            self.steps.append(step)  # the template declares it outside the loop over groups
        return scalar(name)
