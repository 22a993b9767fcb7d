"""Random coefficients, products across or between levels, and two-level data with holes.

Given a few between-level latents, a cluster's rows and its other effects are jointly normal. The rows enter by their
sums of products, and all that is normal is integrated out exactly. One given latent is integrated on nodes placed for
each cluster; several are sampled, standardized in the same way.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import filled
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.equations import Term
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.numerics.quadrature import unit_rule
from semstan.planning.plan import Plan
from semstan.stan.algebra import ONE, ZERO, Sum, product, scalar, total, vector
from semstan.stan.category_sums import CategorySums
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.guides import posterior_of
from semstan.stan.integration.approximation import combined
from semstan.stan.integration.cluster_sums import CONSTANT, ClusterSums, Column
from semstan.stan.integration.effect_means import move_means
from semstan.stan.integration.latent_terms import name_coefficients, unknowns_of
from semstan.stan.integration.quadratic import Linear, Quadratic, named
from semstan.stan.integration.whitening import Whitening
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.names import listed
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import Line, render, text


class Scaled(NamedTuple):
    """A column of the rows times an effect of their cluster, or times 1."""

    effect: Node | None
    column: Column


class ClustersLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        terms = [term for term in structure.nonlinear(structure.normal(WITHIN)) if len(term.factors) > 1]
        self.within = self._within(terms)
        self.sums = ClusterSums(self.within)

        self.given, effects = list(plan.conditioned), [node for node in plan.explicit if node.level == BETWEEN]
        outcomes = structure.normal_outcomes(BETWEEN)
        targets = [*outcomes, *effects]
        # Between parts that the within regression has absorbed bear on no target here.
        upstream = structure.upstream(targets)
        nodes = [n for n in structure.normal(BETWEEN) if n in upstream or n not in self.within.regression.nodes]
        regression = Regression(cells, nodes, [(node,) for node in targets], "_between")
        self.between, self.columns = Whitening(regression, outcomes, effects, "J"), Columns(cells, "J")
        self.categories = CategorySums(regression, outcomes, effects) if structure.spec.categorical else None

        if not self.categories:
            move_means(self.within, self.between, self.given)

        self.code = self._code()
        self.declarations = self._declarations()
        if not self.plan.orders:
            remark = "standardized by its mean and SD given the cluster's data"
            self.parameters = [Declaration("vector[J]", self.cells.variable(n, "_z"), remark) for n in self.given]

    def adaptation(self, values: Floats, dataset: Dataset) -> tuple[Floats, Floats] | None:
        """What each cluster's rows say of each given latent, as a precision and a precision-weighted mean."""
        if not self.given:
            return None
        spec = self.cells.shared.full
        dataset = filled(spec, dataset)
        hidden = np.isin(dataset.names, spec.level(WITHIN).outcomes)
        without_rows = replace(dataset, values=np.where(hidden, np.nan, dataset.values))
        (mean, cov), (prior_mean, prior_cov) = (
            posterior_of(spec, values, d, self.given) for d in (dataset, without_rows)
        )
        prior = 1 / np.diagonal(prior_cov, axis1=-2, axis2=-1)
        precision = np.maximum(1 / np.diagonal(cov, axis1=-2, axis2=-1), prior)
        return (precision - prior).mean(axis=0), (precision * mean - prior * prior_mean).mean(axis=0)

    def data(self, rows: Rows, adaptation: tuple[Floats, Floats] | None, nodes: int) -> dict[str, Any]:
        clusters = rows.one_per_cluster
        values, order = self.between.unit_data(clusters)
        values |= self.sums.data(rows, np.argsort(order)[rows.cluster]) | self.columns.data(clusters.take(order))
        values |= self.categories.data(clusters.take(order)) if self.categories else {}
        for suffix, part in zip(("_evidence", "_pull"), adaptation or (), strict=False):
            own = part[rows.cluster_numbers[order]]
            values |= {self.cells.variable(node, suffix): own[:, k] for k, node in enumerate(self.given)}
        if self.plan.orders:
            points, log_weight = unit_rule(nodes, 1)
            values |= {"Q": nodes, "node": points[:, 0], "log_weight": log_weight}
        return values | {"J": len(order)}

    def _row_factors(self, term: Term) -> tuple[Node, ...]:
        return tuple(sorted(factor for factor in term.factors if factor.level == WITHIN))

    def _within(self, terms: list[Term]) -> Whitening:
        structure, spec = self.structure, self.structure.spec
        outcomes = structure.normal_outcomes(WITHIN)
        latents = [node for node in self.plan.explicit if node.level == WITHIN]
        targets = [(n, Node(n.name, BETWEEN)) if spec.is_split(n.name) else (n,) for n in outcomes]
        nodes = [*structure.normal(WITHIN), *self.plan.absorbed]
        regression = Regression(self.cells, nodes, targets + [(node,) for node in latents], "_within")
        columns = (self._row_factors(term) for term in terms if not set(term.factors) & set(latents))
        regression.known += [column for column in dict.fromkeys(columns) if column and column not in regression.known]
        has_holes = any(node.name in structure.incomplete for node in outcomes)
        return Whitening(regression, outcomes, latents, "C" if has_holes else "J")

    def _code(self) -> str:
        standardized: list[Line] = []
        lines: list[Line] = []
        given = {node: self._standardize(node, standardized, lines) for node in self.given}
        form = Quadratic()
        self._add_rows(form, given, lines)
        over_categories = self.categories.add(given, bool(self.plan.orders), lines, form) if self.categories else ZERO
        self.between.add_to(form, unknowns_of(self.between, given, self.columns.known, lines))
        effects = [node for node in self.between.latents if node not in given]
        if effects:
            lines.append(f"// Each cluster's density is now normal in {listed(effects)}: integrate exactly.")
        if self.plan.orders:
            density = (form.log_integral(effects, "J", lines) + over_categories).filled("J")
        else:
            density = form.summed_log_integral(effects, "J", lines)
        prepared = ["// Between clusters", self.between.code(), "// Within clusters", self.within.code(), *standardized]
        return render(
            "integral",
            prepared=text([*prepared, self.categories.prepared()] if self.categories else prepared),
            given=listed(self.given),
            size="J",
            lines=text(lines),
            density=density,
            jacobian=" + ".join(f"sum(log({self.cells.variable(node, '_sd')}))" for node in self.given),
            quadrature=bool(self.plan.orders),
            items=[],
        )

    def _standardize(self, node: Node, before: list[Line], lines: list[Line]) -> Sum:
        precision, pull, z = (vector(self.cells.variable(node, suffix)) for suffix in ("_evidence", "_pull", "_z"))
        mean, sd = combined(self.cells, node, self.between.spread(node), (precision, pull), "J", before)
        return named(mean + sd * (scalar("node[q]") if self.plan.orders else z), self.cells.variable(node), "J", lines)

    def _add_rows(self, form: Quadratic, given: dict[Node, Sum], lines: list[Line]) -> None:
        """Add the sum over each cluster's rows, with their own latents integrated out."""
        within, sums = self.within, self.sums
        unknowns: list[Linear] = [{node: ONE} for node in within.latents]
        unknowns += [self._scaled([node], CONSTANT, ONE, given) for node in within.regression.cluster_effects]
        for node, terms in within.regression.products.items():
            combination: dict[Hashable, Sum] = {}
            for variable, value in (entry for term in terms for entry in self._term(term, given).items()):
                combination[variable] = combination.get(variable, ZERO) + value
            unknowns.append(name_coefficients(within, node, combination, lines))
        row = Quadratic()
        within.add_to(row, unknowns, [{Scaled(None, Column(True, i)): ONE} for i in range(len(unknowns))])
        if within.latents:
            lines.append(
                f"// Each row's density is normal in {listed(within.latents)}: complete the square to integrate."
            )
        logs = [row.eliminate(node, f"within_{i}", within.size, lines) for i, node in enumerate(within.latents, 1)]

        cell = Quadratic()
        cell.add({None: ONE}, {None: ONE}, total(logs) * sums.of(CONSTANT, CONSTANT))
        for a, b, coefficient in row.products():
            assert isinstance(a, Scaled) and isinstance(b, Scaled)
            cell.add({a.effect: ONE}, {b.effect: ONE}, coefficient * sums.of(a.column, b.column))
        for a, b, coefficient in cell.products():
            form.add({a: ONE}, {b: ONE}, sums.by_cluster(coefficient) if coefficient else ZERO)

    def _term(self, term: Term, given: dict[Node, Sum]) -> Linear:
        upper = [factor for factor in term.factors if factor.level == BETWEEN]
        own, coefficient = self._row_factors(term), self.cells.coefficient(term)
        if own and own[0] in self.within.latents:
            return {own[0]: self._scaled(upper, CONSTANT, coefficient, given)[Scaled(None, CONSTANT)]}
        column = Column(False, 1 + self.within.regression.known.index(own)) if own else CONSTANT
        found = dict(self._scaled(upper, column, coefficient, given))
        if self.structure.unknown(term, WITHIN):  # the within part of a split variable: its value less the between part
            found |= self._scaled([*upper, Node(own[0].name, BETWEEN)], CONSTANT, coefficient * -1, given)
        return found

    def _scaled(self, factors: list[Node], column: Column, coefficient: Sum, given: dict[Node, Sum]) -> Linear:
        left = next((f for f in factors if f not in given and not self.structure.is_known(f)), None)
        values = (self.sums.in_cells(given.get(f) or self.columns.known(f)) for f in factors if f != left)
        return {Scaled(left, column): coefficient * product(values)}

    def _declarations(self) -> list[Declaration]:
        remark = "the precision that the cluster's rows add, and below, that times the value they favour"
        rule = [("int<lower=2>", "Q", "quadrature nodes"), ("vector[Q]", "node", ""), ("vector[Q]", "log_weight", "")]
        return [
            Declaration("int<lower=1>", "J", "clusters"),
            *self.sums.declarations(),
            *self.between.declarations(),
            *self.columns.declarations.values(),
            *(self.categories.declarations() if self.categories else ()),
            *(
                Declaration("vector[J]", self.cells.variable(node, suffix), note)
                for node in self.given
                for suffix, note in (("_evidence", remark), ("_pull", ""))
            ),
            *(Declaration(*entry, common=True) for entry in rule if self.plan.orders),
        ]
