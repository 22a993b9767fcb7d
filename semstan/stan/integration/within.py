"""The density of a cluster's rows, as a quadratic form in its effects, with the rows' latents integrated out."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from semstan.data.rows import Product
from semstan.ir.equations import Term
from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning.plan import Plan
from semstan.stan.algebra import ONE, Sum, product
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.integration.cluster_sums import CONSTANT, ClusterSums, Column
from semstan.stan.integration.latent_terms import named_coefficients
from semstan.stan.integration.quadratic import Linear, Quadratic
from semstan.stan.integration.whitening import Whitening
from semstan.stan.linear.regression import Regression


class Scaled(NamedTuple):
    """A column of the rows times an effect of their cluster, or times 1."""

    effect: Node | None
    column: Column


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
        multiplied = (row_factors(term) for term in terms if set(term.factors).isdisjoint(self.latents))
        self.regression.known = list(dict.fromkeys([*self.regression.known, *filter(None, multiplied)]))
        has_missing = any(node.name in structure.incomplete for node in outcomes)
        self.whitening = Whitening(self.regression, outcomes, self.latents, "C" if has_missing else "J")
        self.sums = ClusterSums(self.whitening)

    def form(self, lines: list[Code]) -> Quadratic:
        """Written for one row, and then summed over each cell and over each cluster's cells."""
        row, cell, cluster, sums = Quadratic(), Quadratic(), Quadratic(), self.sums
        terms = self._latent_terms(lines)
        self.whitening.add_to(row, terms, [{Scaled(None, Column(True, i)): ONE} for i in range(len(terms))])
        log_det = row.eliminate(self.latents, self.whitening.size, lines, "within_")
        cell.add_product(None, None, log_det * sums.of(CONSTANT, CONSTANT))
        if self.plan.by_unit:
            cell.add_product(None, None, sums.cell_deviance())
        for a, b, coefficient in row.products():
            assert isinstance(a, Scaled) and isinstance(b, Scaled)
            cell.add_product(a.effect, b.effect, coefficient * sums.of(a.column, b.column))
        for a, b, coefficient in cell.products():
            cluster.add_product(a, b, sums.by_cluster(coefficient))
        return cluster

    def _latent_terms(self, lines: list[Code]) -> list[Linear]:
        found: list[Linear] = [{node: ONE} for node in self.latents]
        found += [dict([self._scaled([node], CONSTANT, ONE)]) for node in self.regression.cluster_effects]
        for node, terms in self.regression.products.items():
            combination: dict[Hashable, Sum] = defaultdict(Sum)
            for variable, value in (entry for term in terms for entry in self._product(term)):
                combination[variable] += value
            found.append(named_coefficients(node, combination, self.whitening.size, lines))
        return found

    def _product(self, term: Term) -> Iterable[tuple[Hashable, Sum]]:
        """The variables in which a product is linear, with their coefficients."""
        upper = [factor for factor in term.factors if not factor.is_row_level]
        own, coefficient = row_factors(term), self.columns.cells.coefficient(term)
        if own and own[0] in self.latents:
            yield own[0], self._scaled(upper, CONSTANT, coefficient)[1]
            return
        yield self._scaled(upper, Column(False, 1 + self.regression.known.index(own)) if own else CONSTANT, coefficient)
        if self.structure.unknown(term, ROW_LEVEL):  # a within part, which is the column less its between part
            yield self._scaled([*upper, *self.structure.spec.parts_above(own[0])], CONSTANT, coefficient * -1)

    def _scaled(self, factors: list[Node], column: Column, coefficient: Sum) -> tuple[Scaled, Sum]:
        """A column times cluster-level `factors`, of which at most one is integrated exactly."""
        effect = next((f for f in factors if f not in self.conditioned and not self.structure.is_known(f)), None)
        values = (self.conditioned.get(f) or self.columns.known(f) for f in factors if f != effect)
        return Scaled(effect, column), coefficient * product(map(self.sums.in_cells, values))


def row_factors(term: Term) -> Product:
    return tuple(sorted(factor for factor in term.factors if factor.is_row_level))
