"""The density of a cluster's rows, as a quadratic form in its effects, with the rows' latents integrated out.

The rows enter by their sums of products in each cell, which is a cluster's rows of one missingness pattern.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.rows import Product, Rows
from semstan.ir.equations import Term
from semstan.ir.table import BETWEEN, ROW_LEVEL, Node
from semstan.planning.plan import Plan
from semstan.stan.algebra import ONE, Sum, product, scalar, vector
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import ALL, Name, at, call
from semstan.stan.integration.quadratic import Linear, Quadratic
from semstan.stan.integration.whitening import Whitening
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import indices
from semstan.stan.templates import macros


class Column(NamedTuple):
    """A column of the whitening's table or one of its scores, times an `effect` of the cluster or times 1."""

    is_score: bool = False
    place: int = 0
    effect: Node | None = None

    @property
    def name(self) -> str:
        column = f"{'score' if self.is_score else 'column'}{self.place + 1}" if self.is_score or self.place else ""
        return "_".join(filter(None, [self.effect and self.effect.name, column])) or "one"


class Within:
    """`columns` are those of the clusters, and `conditioned` has the value of each conditioned latent."""

    def __init__(self, columns: Columns, plan: Plan, conditioned: Mapping[Node, Sum]) -> None:
        self.columns, self.structure, self.plan, self.conditioned = columns, columns.structure, plan, conditioned
        structure, outcomes = self.structure, self.structure.normal_outcomes()
        self.latents = [node for node in plan.explicit if node.is_row_level]
        targets = [(node, *structure.spec.parts_above(node)) for node in outcomes] + [(n,) for n in self.latents]
        self.regression = Regression(columns.cells, [*structure.normal(), *plan.absorbed], targets, "_within")
        # A column that has a random coefficient is in the table even if it has no fixed one.
        terms = [term for term in structure.nonlinear(structure.normal()) if len(term.factors) > 1]
        multiplied = (_by_level(term)[0] for term in terms if set(term.factors).isdisjoint(self.latents))
        self.regression.known = list(dict.fromkeys([*self.regression.known, *filter(None, multiplied)]))
        self.has_missing = any(node.name in structure.incomplete for node in outcomes)
        self.whitening = Whitening(self.regression, outcomes, self.latents, "C" if self.has_missing else "J")
        self._tables: dict[int, Code] = {}
        self._write = macros("integration/within")

    def form(self, lines: list[Code]) -> Quadratic:
        """Written for one row, and then summed over each cell and over each cluster's cells."""
        row, cell, cluster, whitening = Quadratic(), Quadratic(), Quadratic(), self.whitening
        terms: list[Linear] = [{node: ONE} for node in self.latents]
        terms += [dict([self._times([node], 0, ONE)]) for node in self.regression.cluster_effects]
        terms += whitening.products(self._product, lines)
        whitening.add_to(row, terms, [{Column(True, place): ONE} for place in range(len(terms))])
        count = self._sum(Column(), Column())
        cell.add_product(None, None, row.eliminate(self.latents, whitening.size, lines, "within_") * count)
        if self.plan.by_unit:
            cell.add_product(None, None, whitening.unit_deviance(count, self._write.squares(whitening)))
        for a, b, coefficient in row.products():
            cell.add_product(a.effect, b.effect, coefficient * self._sum(a, b))
        for a, b, value in cell.products():
            pooled = value and self.has_missing
            cluster.add_product(
                a, b, vector(call("sum_runs", at(value, "cell_order"), "cell_last")) if pooled else value
            )
        return cluster

    def effect_means(self, between: Whitening) -> tuple[list[Code], list[Code]]:
        """Statements for each level that move the effects' means from the clusters' regression into the rows'.

        That changes no integral. But with a quadratic in calendar years a random intercept lies a million SDs from 0,
        and integrating it out would subtract numbers that agree in all their digits. It is done for the effects that
        are integrated exactly and that multiply nothing but observed columns of the rows.
        """
        rows, write = self.regression, self._write
        first = len(rows.cluster_effects) + 1
        terms = [(place, term) for place, own in enumerate(rows.products.values(), first) for term in own]
        multiplied = {f for _, term in terms if not self._is_random_slope(term) for f in term.factors}
        multiplied |= {f for own in between.regression.products.values() for term in own for f in term.factors}
        fixed = {Node(f.name, BETWEEN) for f in multiplied} | {*between.regression.cluster_effects, *self.conditioned}
        effects = [node for node in between.latents if node not in fixed]
        means = {node: scalar(at("effect_means", place)) for place, node in enumerate(effects, 1)}
        added = [write.intercept(place, means[n]) for place, n in enumerate(rows.cluster_effects, 1) if n in means]
        for place, term in terms:
            own, upper = _by_level(term)
            if upper and upper[0] in means:
                added.append(write.slope(self._place(own), place, rows.cells.coefficient(term) * means[upper[0]]))
        places = [len(between.outcomes) + between.latents.index(node) for node in effects]
        return [write.effect_means(len(places), indices(places))] if places else [], added

    def code(self, effect_means: list[Code]) -> Code:
        """It defines what `form` has asked for, so it is called last."""
        return self._write.within(self.whitening, self._tables.values(), effect_means)

    def data(self, rows: Rows, cluster: Ints) -> dict[Any, Any]:
        """`cluster` is each row's cluster in the order in which the program has them."""
        table, found = self.whitening.table(rows)
        clusters, pattern = cluster.max() + 1, np.empty(len(rows), dtype=np.intp)
        for number, own in enumerate(found):
            pattern[own.rows] = number
        keys, cell = np.unique(pattern * clusters + cluster, return_inverse=True)
        owner = keys % clusters

        weights = rows.unit_weights(ROW_LEVEL)
        weighted = table if weights is None else table * weights[:, None]

        def sums(place: int) -> Floats:
            return np.column_stack([np.bincount(cell, column * weighted[:, place]) for column in table.T])

        values: dict[Any, Any] = self.whitening.data(table, found, list(np.bincount(keys // clusters)), rows.weights)
        values |= {declaration.name: sums(place) for place, declaration in self._tables.items()}
        if self.whitening.patterns.reads("cross"):
            values["cross"] = np.hstack([sums(place) for place in range(table.shape[1])])
        order = {"cell_order": np.argsort(owner, kind="stable") + 1, "cell_last": np.cumsum(np.bincount(owner))}
        return values | order | {"C": len(keys), "cell_cluster": owner + 1}

    def _sum(self, first: Column, second: Column) -> Sum:
        """Each cell's sum of the product of two columns, without their effects."""
        (is_score, i), (has_score, j) = sorted((first[:2], second[:2]))
        whitening, write = self.whitening, self._write
        if is_score:
            return whitening.patterns.per_unit(write.score_product_sum(whitening, i, j))
        label = Name(whitening.columns[i - 1], i) if i else None
        table = self._tables.setdefault(i, write.sums(whitening, label)).name
        if has_score:
            return whitening.patterns.per_unit(write.score_sum(whitening, label, table, j))
        return vector(at(table, ALL, j + 1))

    def _product(self, term: Term) -> Iterable[tuple[Hashable, Sum]]:
        """The variables in which a product is linear, with their coefficients."""
        (own, upper), coefficient = _by_level(term), self.columns.cells.coefficient(term)
        if own and own[0] in self.latents:
            yield own[0], self._times(upper, 0, coefficient)[1]
            return
        yield self._times(upper, self._place(own), coefficient)
        if self.structure.unknown(term, ROW_LEVEL):  # a within part, which is the column less its between part
            yield self._times([*upper, *self.structure.spec.parts_above(own[0])], 0, coefficient * -1)

    def _times(self, factors: list[Node], place: int, coefficient: Sum) -> tuple[Column, Sum]:
        """A column of the table times cluster-level `factors`, of which at most one is integrated exactly."""
        effect = next((f for f in factors if f not in self.conditioned and not self.structure.is_known(f)), None)
        values = (self.conditioned.get(f) or self.columns.known(f) for f in factors if f != effect)
        in_cells = (vector(at(value, "cell_cluster")) if self.has_missing else value for value in values)
        return Column(False, place, effect), coefficient * product(in_cells)

    def _place(self, factors: Product) -> int:
        """The column of the table that holds a product of the rows' variables."""
        return 1 + self.regression.known.index(factors) if factors else 0

    def _is_random_slope(self, term: Term) -> bool:
        own, upper = _by_level(term)
        return len(upper) == 1 and own in self.regression.known and self.structure.unknown(term) == upper


def _by_level(term: Term) -> tuple[Product, list[Node]]:
    """A product's factors at the rows' level, and those above it."""
    own = tuple(sorted(factor for factor in term.factors if factor.is_row_level))
    return own, [factor for factor in term.factors if not factor.is_row_level]
