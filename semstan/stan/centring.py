"""Intercepts are sampled where the predictors are, not where they are zero.

An intercept at year 0 depends on the product of a loading and a slope, along a curved ridge that no metric can
straighten. So the sampler moves `intercept + shift`, the shift being what the predictors add at their means. The
shift depends on coefficients alone, so the Jacobian is 1 and priors stay on the user's intercepts.
"""

from math import inf

from semstan.ir.equations import causal_order
from semstan.ir.table import BETWEEN, WITHIN, Node, Row
from semstan.priors.covariances import entangled
from semstan.stan.algebra import ZERO, Sum, product, scalar, total
from semstan.stan.cells import Cells
from semstan.stan.declarations import Declaration
from semstan.stan.parameters import Vector


class Centring:
    def __init__(self, cells: Cells, enabled: bool = True) -> None:
        self.cells, self.spec = cells, cells.spec
        self.means: dict[str, str] = {}  # the identifier of each observed predictor's mean
        self.steps: list[Declaration] = []
        self.shifts: dict[Node, Sum] = {}
        self._passed_on: dict[Node, Sum] = {}
        self._constrained = entangled(cells.shared.full)
        order = [node for loop in causal_order(cells.system) for node in loop]
        for node in sorted(order, key=lambda node: node.level) if enabled else []:
            self._add(node)

    def row(self, vector: Vector, parameter: int) -> Row | None:
        """The intercept or threshold whose shift a parameter takes, if it takes one."""
        full = self.cells.shared.full
        rows = [full.rows[index] for index in full.holders[parameter]]
        unbounded = (vector.lower, vector.upper) == (-inf, inf) and parameter not in self._constrained
        locations = all(row.op == "~1" or row.is_threshold for row in rows)
        return rows[0] if unbounded and locations and self.shift(rows[0]) else None

    def applies_to(self, vector: Vector) -> bool:
        return any(self.row(vector, parameter) for parameter in vector.parameters)

    def shift(self, row: Row) -> Sum:
        """What turns the sampled value into the row's: thresholds move with the predictor, intercepts against it."""
        parts = [Node(row.lhs, level) for level in (WITHIN, BETWEEN)] if self.spec.is_split(row.lhs) else [row.outcome]
        return total(self.shifts.get(part, ZERO) for part in parts) * (1 if row.is_threshold else -1)

    def follows_first_group(self, row: Row) -> bool:
        """A latent mean that is free only in later groups is a difference from the first group's."""
        return row.op == "~1" and row.outcome in self._passed_on

    def _add(self, node: Node) -> None:
        equation = self.cells.system[node]
        shift = total(
            self.cells.coefficient(term) * product(map(self._centre, term.factors)) for term in equation.terms
        )
        self.shifts[node] = shift
        first = None if equation.intercept is None else self.cells.shared.places[equation.intercept][0]
        anchored = first is not None and self.cells.shared.full.rows[first].free
        if shift and not anchored and not self._is_data(node):
            name = self.cells.variable(node, "_shift")
            self.steps.append(Declaration("real", name, value=str(shift)))
            self.shifts[node] = self._passed_on[node] = scalar(name)

    def _is_data(self, node: Node) -> bool:
        within_part = self.spec.is_split(node.name) and node.level == WITHIN
        return not self.spec.is_latent(node) and not within_part and self.spec.families.get(node.name) != "probit"

    def _centre(self, node: Node) -> Sum:
        if not self._is_data(node):
            return self._passed_on.get(node, ZERO)
        return scalar(self.means.setdefault(node.name, self.cells.names(f"mean_{node.name}")))
