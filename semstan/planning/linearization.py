"""The equations of a multilevel model to first order in the latents' standardized residuals, for Stan and for NumPy."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from math import inf
from typing import Any

from semstan.ir.equations import Term
from semstan.ir.grouping import grouped
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node, Row
from semstan.planning.structure import Structure

SHORT = 0.003  # keeps what an autoregression near 1 magnifies as finite as a series of some dozens of occasions does

# The coefficient of each latent's standardized residual. That of None is the value where all of them are 0.
type Expansion = dict[Node | None, Any]


class Linearization(ABC):
    """Subclasses give the numbers, of any kind that adds and multiplies. No latent may be in a feedback loop.

    The `given` latents are taken at their values, like columns, and the `free` ones stand for themselves.

    Lags are passed over, as in a sum over a long series: a lagged variable counts as the current one. A latent's own
    lags then only magnify its departure from its `centre`, and those of other latents stand at theirs.
    """

    def __init__(self, structure: Structure, given: Collection[Node] = (), free: Collection[Node] = ()) -> None:
        self.structure, self.given, self.free = structure, given, free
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

    @abstractmethod
    def centre(self, node: Node) -> Any:
        """A lagged latent's stationary mean, with all its predictors at their means."""

    @abstractmethod
    def exponential(self, value: Any) -> Any: ...

    @abstractmethod
    def magnified(self, persistence: Any) -> tuple[Any, Any]:
        """What an autoregression of this size multiplies a latent's mean and its residual by."""

    def lagged(self, node: Node, lag: int) -> Expansion:
        return self.value(node, ROW_LEVEL)

    def scale(self, node: Node) -> Any:
        """What a random variance multiplies a residual by, where the residuals that aren't given are 0."""
        if not (parts := self.structure.system[node].log_variance_parts):
            return self.number(None)
        log_variance = self.summed(parts).get(None, self.number(None) * 0)
        return self.repeated(self.exponential(log_variance * 0.5), node.level, parts[0].level)

    def summed(self, parts: Sequence[Node]) -> Expansion:
        """A random effect, for the units of its innermost part."""
        return _added(self.value(part, parts[0].level) for part in parts)

    def persistence(self, node: Node, longest: float = inf) -> Any:
        """Likewise the sum of a variable's autoregressions up to some lag, for each series; None without any."""
        found: list[Expansion] = []
        for term in self.structure.system[node].terms:
            lags = [lag for factor, lag in zip(term.factors, term.lags, strict=False) if factor.is_row_level]
            if len(lags) == 1 and 0 < lags[0] <= longest and node in term.factors:
                above = (self.value(factor, BETWEEN) for factor in term.factors if factor != node)
                found.append(reduce(_multiplied, above, {None: self.number(term.row)}))
        return _added(found).get(None)

    def predictor(self, outcome: Node) -> Expansion:
        """An outcome's linear predictor, with its random intercept."""
        return _added([self.mean(outcome), *self._parts_above(outcome)])

    def mean(self, node: Node) -> Expansion:
        equation = self.structure.system[node]
        intercept: Expansion = {} if equation.intercept is None else {None: self.number(equation.intercept)}
        return _added([intercept, *(self._term(term, node) for term in equation.terms)])

    def _term(self, term: Term, outcome: Node) -> Expansion:
        if term.smooth:
            return {} if self.structure.unknown(term) else {None: self.smooth(term)}
        coefficient: Expansion = {None: self.number(term.row)}
        values = (self._factor(factor, lag, term, outcome) for factor, lag in term.with_lags)
        return reduce(_multiplied, values, coefficient)

    def _factor(self, node: Node, lag: int, term: Term, outcome: Node) -> Expansion:
        """A random lag is held at its mean, since the current value says nothing about it."""
        if lag and {node, outcome}.issubset(self.structure.latents) and node not in self.given:
            return {None: self.centre(node)}
        value = self.lagged(node, lag) if lag else self.value(node, outcome.level)
        return {key: own for key, own in value.items() if key is None or node.is_row_level or not term.lags}

    def _latent(self, node: Node) -> Expansion:
        if node in self.free:
            return {node: self.number(None)}
        mean, residual = self.mean(node), _multiplied({None: self.scale(node)}, self.residual(node))
        if (persistence := self.persistence(node)) is not None:
            of_mean, of_residual = (self.repeated(own, ROW_LEVEL, BETWEEN) for own in self.magnified(persistence))
            centre, residual = self.centre(node), _multiplied({None: of_residual}, residual)
            mean = _added([{None: centre}, _multiplied({None: of_mean}, _added([mean, {None: centre * -1}]))])
        return _added([mean, residual])

    def value(self, node: Node, level: int) -> Expansion:
        """A variable as it enters an equation of `level`: a split outcome by its part, unless it has no residual."""
        structure, spec = self.structure, self.structure.spec
        if structure.is_outcome(node) or spec.is_covariate(node) or node in self.given:
            is_split = structure.is_outcome(node) and spec.family_at(node).normal_residual
            parts = _added(self._parts_above(node) if is_split else [])
            value = _added([{None: self.column(node)}, {key: own * -1 for key, own in parts.items()}])
        else:
            if node not in self._latents:
                self._latents[node] = self._latent(node)
            value = self._latents[node]
        if node.level == level:
            return value
        return {key: self.repeated(own, level, node.level) for key, own in value.items()}

    def _parts_above(self, outcome: Node) -> list[Expansion]:
        return [self.value(part, outcome.level) for part in self.structure.spec.parts_above(outcome)]


def unseen_effects(structure: Structure) -> dict[tuple[Node, ...], list[tuple[Node, Term | None]]]:
    """The random effects of the rows that have no first-order term: log variances, lags, and slopes of latents.

    Each is given by its parts, with the equations and any terms in which it stands.
    """
    spec, found = structure.spec, list[tuple[tuple[Node, ...], tuple[Node, Term | None]]]()
    for node, equation in structure.system.items() if structure.is_extended else ():
        for term in (term for term in equation.terms if term.row is None and node.is_row_level):
            parts = spec.random_nodes(Row(node.name, "~", random=term.factors[-1].name))
            has_latent = any(factor.is_row_level and factor in structure.latents for factor in term.factors)
            if (term.lags or has_latent) and term.factors[-1] == parts[0]:
                found.append((parts, (node, term)))
        if equation.log_variance and node.is_row_level:
            found.append((equation.log_variance_parts, (node, None)))
    return grouped(found)


def _added(parts: Iterable[Expansion]) -> Expansion:
    found: Expansion = {}
    for part in parts:
        for key, value in part.items():
            found[key] = found[key] + value if key in found else value
    return found


def _multiplied(left: Expansion, right: Expansion) -> Expansion:
    """Without the products of two residuals."""
    return _added({a or b: x * y} for a, x in left.items() for b, y in right.items() if a is None or b is None)
