"""The equations of a multilevel model to first order in the latents' standardized residuals, for Stan and for NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from functools import reduce
from typing import Any

from semstan.ir.equations import Term
from semstan.ir.table import Node
from semstan.planning.structure import Structure

# The coefficient of each latent's standardized residual. That of None is the value where all of them are 0.
type Expansion = dict[Node | None, Any]


class Linearization(ABC):
    """Subclasses give the numbers, of any kind that adds and multiplies. No latent may be in a feedback loop.

    The `given` latents are taken at their values, like columns.
    """

    def __init__(self, structure: Structure, given: Collection[Node] = ()) -> None:
        self.structure, self.given = structure, given
        self._latents: dict[Node, Expansion] = {}

    @abstractmethod
    def number(self, row: int | None) -> Any:
        """The value of an intercept or a coefficient, or 1 for None."""

    @abstractmethod
    def residual(self, node: Node) -> Expansion:
        """A latent's residual, which is its row of the Cholesky factor of the residuals' covariance matrix."""

    @abstractmethod
    def column(self, node: Node) -> Any:
        """The values by which an observed or given variable predicts, for the units of its level."""

    @abstractmethod
    def smooth(self, term: Term) -> Any:
        """The value of a smooth of a known variable."""

    @abstractmethod
    def repeated(self, of_clusters: Any, level: int, above: int) -> Any:
        """The values of the clusters of the level `above`, for each unit of `level`."""

    def predictor(self, outcome: Node) -> Expansion:
        """An outcome's linear predictor, with its random intercept."""
        return _added([self._mean(outcome), *self._parts_above(outcome)])

    def _mean(self, node: Node) -> Expansion:
        equation = self.structure.system[node]
        intercept: Expansion = {} if equation.intercept is None else {None: self.number(equation.intercept)}
        return _added([intercept, *(self._term(term, node.level) for term in equation.terms)])

    def _term(self, term: Term, level: int) -> Expansion:
        if term.smooth:
            return {} if self.structure.unknown(term) else {None: self.smooth(term)}
        coefficient: Expansion = {None: self.number(term.row)}
        return reduce(_multiplied, (self._value(factor, level) for factor in term.factors), coefficient)

    def _value(self, node: Node, level: int) -> Expansion:
        """A variable as it enters an equation of `level`: a split outcome by its part, unless it has no residual."""
        structure, spec = self.structure, self.structure.spec
        if structure.is_outcome(node) or spec.is_covariate(node) or node in self.given:
            is_split = structure.is_outcome(node) and spec.family_at(node).normal_residual
            parts = _added(self._parts_above(node) if is_split else [])
            value = _added([{None: self.column(node)}, {key: own * -1 for key, own in parts.items()}])
        else:
            if node not in self._latents:
                self._latents[node] = _added([self._mean(node), self.residual(node)])
            value = self._latents[node]
        if node.level == level:
            return value
        return {key: self.repeated(own, level, node.level) for key, own in value.items()}

    def _parts_above(self, outcome: Node) -> list[Expansion]:
        return [self._value(part, outcome.level) for part in self.structure.spec.parts_above(outcome)]


def _added(parts: Iterable[Expansion]) -> Expansion:
    found: Expansion = {}
    for part in parts:
        for key, value in part.items():
            found[key] = found[key] + value if key in found else value
    return found


def _multiplied(left: Expansion, right: Expansion) -> Expansion:
    """Without the products of two residuals."""
    return _added({a or b: x * y} for a, x in left.items() for b, y in right.items() if a is None or b is None)
