"""The values from which lagged variables are measured for the start of a series.

Near a unit root the start scales the transition matrix down, which pulls its mean towards these origins. They move with
the data, so that results don't depend on where a column has its 0. A stationary series is not affected by them.
"""

from abc import ABC, abstractmethod
from functools import reduce
from operator import add, mul
from typing import Any

from semstan.ir.dynamics import dynamic_nodes, with_causes
from semstan.ir.equations import Term
from semstan.ir.shared import Shared
from semstan.ir.table import Node

type Path = frozenset[Node]  # the variables whose origins are being worked out


class Origins[T: Any](ABC):
    """In whatever arithmetic a subclass supplies: Stan expressions, or arrays of draws.

    A whole observed variable has its sample mean. A latent or a within part has 0, which is its mean, unless an
    intercept or an observed cause moves it. It then has the mean that the sample means imply for it, if they do.
    """

    def __init__(self, shared: Shared) -> None:
        self.shared, self.spec, self.system = shared, shared.spec, shared.system
        self._dynamic = dynamic_nodes(self.spec)
        # Each person is then moved by another amount, so no one value suits their within parts.
        self._has_random_lags = any(row.lags and row.random for row in self.spec.rows)

    @abstractmethod
    def number(self, value: float) -> T: ...

    @abstractmethod
    def value(self, index: int) -> T:
        """Of a shared row."""

    @abstractmethod
    def mean(self, node: Node) -> T:
        """A column's entry in `Spec.sample_means`."""

    @abstractmethod
    def inverse(self, value: T) -> T: ...

    def of(self, node: Node, path: Path = frozenset()) -> T:
        if self._is_whole(node):
            return self.mean(node)
        if node in path or node not in self.system:
            return self.number(0)
        if not node.is_row_level:
            return self._predictor(node, path | {node})
        # An indicator that is part of the state may stand for its latent there, so the two need the same origin.
        indicators = (one for one, _ in self._indicators(node) if one in self._dynamic)
        implied = self._implied(node, path) if any(map(self._is_moved, (node, *indicators))) else None
        return self.number(0) if implied is None else implied

    def _is_column(self, node: Node) -> bool:
        is_outcome = node.name in self.spec.level(node.level).outcomes and not self.spec.is_cluster_part(node)
        return self.spec.is_covariate(node) or (is_outcome and node.name not in self.spec.families)

    def _is_whole(self, node: Node) -> bool:
        return self._is_column(node) and not self.spec.parts_above(node)

    def _is_moved(self, node: Node) -> bool:
        causes = with_causes(self.spec, [node])
        return any(self._is_whole(one) or self.system[one].intercept is not None for one in causes)

    def _indicators(self, node: Node) -> list[tuple[Node, Term]]:
        """With their loadings, the fixed ones first."""
        rows = self.spec.rows
        found = [
            (rows[term.row].value is None, outcome, term)
            for outcome, equation in self.system.items()
            for term in equation.terms
            if term.factors == (node,) and term.row is not None
            if rows[term.row].op == "=~" and self.shared.everywhere(term.row)
        ]
        return [(outcome, term) for _, outcome, term in sorted(found, key=lambda one: one[0])]

    def _implied(self, node: Node, path: Path) -> T | None:
        """A column's mean less that of its clusters' parts, or a latent's from its first indicator that has one."""
        path |= {node}
        if self._is_column(node):
            if (parts := self.spec.parts_above(node)) and self._has_random_lags:
                return None
            return reduce(add, (self.number(-1) * self.of(part, path) for part in parts), self.mean(node))
        for outcome, term in self._indicators(node):
            if outcome not in path and (mean := self._implied(outcome, path)) is not None:
                assert term.row is not None
                fixed = self.spec.rows[term.row].value
                scale = self.number(1 / fixed) if fixed else self.inverse(self.value(term.row))
                return scale * (mean + self.number(-1) * self._predictor(outcome, path))
        return None

    def _predictor(self, node: Node, path: Path) -> T:
        """At the origins, in which the variables of the `path` count as 0."""
        equation = self.system[node]
        found = self.number(0) if equation.intercept is None else self.value(equation.intercept)
        for term in equation.terms:
            coefficient = self.number(1) if term.row is None else self.value(term.row)
            found = found + reduce(mul, (self.of(factor, path) for factor in term.factors), coefficient)
        return found
