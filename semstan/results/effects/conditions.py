"""A pair's effects at values of their moderators, and how they change with each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.coding import dummy_origins
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError, mapped
from semstan.ir.polynomials import Polynomial
from semstan.ir.table import Node, Row, Spec
from semstan.results.effects.paths import Pair, Path, pairs
from semstan.results.effects.products import TOTAL, Effect, Products
from semstan.results.fitted import Fitted
from semstan.results.predictor_values import PredictorValues, column_of, excluded_by, predictor_values
from semstan.results.slopes import named_node

MOST_PATHS = 500  # listed one by one. Their number grows exponentially with the waves of a panel


def checked_paths(
    spec: Spec, dataset: Dataset, outcome: str | None, predictor: str | None, specific: bool
) -> dict[Pair, list[Path]]:
    """Each pair with its `specific` paths. This needs no draws, so a command can ask before it samples."""
    dummies = {name: column for name, (column, _) in dummy_origins(spec, dataset.dummy_levels).items()}
    found, left = {}, MOST_PATHS * spec.n_groups
    for pair in pairs(spec, outcome, predictor, dummies):
        pair.require_products()
        found[pair] = list(islice(pair.paths(), left + 1)) if specific else []
        if (left := left - len(found[pair])) < 0:
            raise SemstanError(
                f"There are more than {MOST_PATHS} paths. Choose an outcome and a predictor, or use specific=False "
                "for the direct and total effects alone."
            )
    return found


@dataclass(frozen=True, eq=False)
class Conditional:
    """A pair's `effects`, raw or standardized, as functions of the columns or latent variables that moderate them."""

    fit: Fitted
    products: Products
    paths: list[Path]
    standardized: bool

    @classmethod
    def each(
        cls, fit: Fitted, outcome: str | None, predictor: str | None, standardized: bool, specific: bool = True
    ) -> list["Conditional"]:
        found = checked_paths(fit.spec, fit.datasets_or_blank[0], outcome, predictor, specific)
        return [cls(fit, Products(pair, fit.posterior.values), paths, standardized) for pair, paths in found.items()]

    @property
    def pair(self) -> Pair:
        return self.products.pair

    @cached_property
    def effects(self) -> list[Effect]:
        """A dummy's are against the reference level."""
        zeros = dict.fromkeys(excluded_by(self.fit, self.pair.predictor), 0.0)
        found = self.products.effects(self.paths)
        return [Effect(one.kind, one.via, one.polynomial.at(zeros) * self._unit) for one in found]

    @cached_property
    def _unit(self) -> Floats | float:
        if not self.standardized:
            return 1.0
        pair, scales, group = self.pair, self.fit.scales, self.pair.graph.group
        if scales.by_person and pair.outcome.is_row_level:
            raise SemstanError(f"Each cluster has its own SD of {pair.outcome.name}, so use standardized=False for it.")
        row = Row(pair.outcome.name, "~", pair.predictor.name, group, pair.outcome.level)
        with np.errstate(divide="ignore", invalid="ignore"):
            unit = np.sqrt(scales.of_predictor(row, pair.predictor) / scales.variance[group][pair.outcome])
        return np.where(np.isinf(unit), np.nan, unit)

    def column(self, node: Node) -> Node:
        return node if node == self.pair.predictor else column_of(self.fit, node)

    def columns(self, polynomial: Polynomial) -> list[Node]:
        return list(dict.fromkeys(map(self.column, polynomial.variables)))

    @cached_property
    def moderators(self) -> list[Node]:
        """Those that an effect depends on. A two-valued predictor is not among them, since it is averaged over."""
        used = {node for effect in self.effects for node in effect.polynomial.variables}
        found = dict.fromkeys(self.column(node) for node in self.products.moderators if node in used)
        return [node for node in found if node != self.pair.predictor or self._two_values is None]

    def values(self, node: Node) -> PredictorValues:
        return predictor_values(self.fit, self.pair.graph.group, node)

    @cached_property
    def _two_values(self) -> Floats | None:
        typical = self.values(self.pair.predictor).typical
        return typical if len(typical) == 2 else None

    def polynomial(self, effect: Effect, chosen: Mapping[Node, Any]) -> Polynomial:
        """Averaged from one value of a two-valued predictor to the other, so that the total is their difference.

        At a `chosen` value of it, the direct and indirect effects are the natural ones.
        """
        node, whole = self.pair.predictor, effect.polynomial
        if node not in whole.variables or self._two_values is None or (node in chosen and effect.kind != TOTAL):
            return whole
        low, high = self._two_values
        powers = ((monomial, monomial.count(node) + 1, value) for monomial, value in whole.terms.items())
        return Polynomial(
            (tuple(other for other in monomial if other != node), value * (high**k - low**k) / (k * (high - low)))
            for monomial, k, value in powers
        )

    def held(
        self, polynomial: Polynomial, point: Mapping[Node, Floats | float], free: Node | None = None
    ) -> Polynomial:
        """At a point, with all else but the `free` column at its mean."""
        rest = (node for node in polynomial.variables if node not in point and self.column(node) != free)
        return polynomial.at({**{node: self.fit.scales.mean[self.pair.graph.group][node] for node in rest}, **point})

    def indices(self, polynomial: Polynomial, moderator: Node) -> Iterator[tuple[Node, Polynomial]]:
        """The change of an effect per unit of a moderator, or from its first value or level to each other one."""
        own = self.values(moderator)
        if own.levels or len(own.typical) == 2:
            first, *others = (polynomial.at(own.point(value)) for value in own.typical)
            names = sorted(own.dummies, key=own.dummies.__getitem__) or [moderator]
            yield from zip(names, (other + first * -1.0 for other in others), strict=True)
        else:
            variance = self.fit.scales.predicting[self.pair.graph.group][moderator]
            yield moderator, polynomial.derivative(moderator) * (np.sqrt(variance) if self.standardized else 1.0)


def by_variable(found: list[Conditional], option: str, given: Any, example: str) -> dict[Node, Any]:
    """An argument that maps the variables which effects depend on to values."""
    nodes = [node for each in found for effect in each.effects for node in each.columns(effect.polynomial)]
    role = "a variable that these effects depend on"
    pairs_given = mapped(option, given, example).items()
    return {named_node(found[0].fit.spec, name, nodes, role): value for name, value in pairs_given}
