"""The likelihoods that integrate over the latent variables of each person, or of each cluster.

Given a few conditioned latents the rest is linear and normal, and is integrated exactly. The conditioned latents are
standardized by their mean and SD given the unit's data, and then integrated by adaptive quadrature or sampled.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.adaptation import cluster_adaptation, row_adaptation
from semstan.numerics.rules import unit_rule
from semstan.planning.plan import Plan
from semstan.stan.algebra import ZERO, Atom, Sum, applied, total, vector
from semstan.stan.categories.marginal import CategorySums
from semstan.stan.code import Code
from semstan.stan.columns import Columns, size_of
from semstan.stan.expressions import Name, joined
from semstan.stan.integration.approximation import normal_approximation, updated, updated_in_turn
from semstan.stan.integration.quadratic import Quadratic, named_predictor
from semstan.stan.integration.whitening import RIDGE, Whitening
from semstan.stan.integration.within import Within
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros, render

type Adaptation = tuple[Floats, Floats] | None


class UnitLikelihood(Likelihood):
    """The equations of the units' own level, and the integral over its latents."""

    common: Sequence[Name | str] = ("Q", "node", "log_weight")

    def __init__(self, cells: Cells, plan: Plan, suffix: str = "") -> None:
        super().__init__(cells, plan)
        structure, level, self.size = self.structure, plan.unit_level, size_of(plan.unit_level)
        outcomes, latents = structure.normal_outcomes(level), [node for node in plan.explicit if node.level == level]
        upstream = structure.upstream([*outcomes, *latents])
        nodes = [node for node in structure.normal(level) if node in upstream or node not in plan.absorbed]
        nodes += [node for node in latents if node in structure.families]  # latent responses
        self.regression = Regression(cells, nodes, [(node,) for node in (*outcomes, *latents)], suffix)
        self.whitening = Whitening(self.regression, outcomes, latents, self.size)
        self.columns = Columns(cells, self.size)
        if self.weighted:
            self.columns.weigh(level)
        self.categories = CategorySums(self.regression, outcomes, latents) if structure.spec.categorical else None
        self.names = {node: cells.variable(node) for node in plan.conditioned}
        self.values = {node: vector(name) for node, name in self.names.items()}
        self.lines: list[Code] = []  # the statements at one value of the conditioned latents
        self.approximations: list[Code] = []  # to their posteriors

    def _unit_data(self, units: Rows, nodes: int) -> tuple[dict[Any, Any], Ints]:
        """From a row for each unit. Also gives the order in which the program has the units."""
        normal, order = self.whitening.unit_data(units, self.plan.unit_level)
        values = normal | self.columns.data(units.take(order)) | {self.size: len(order)}
        values |= self.categories.data(units.take(order)) if self.categories else {}
        if self.plan.quadrature:
            points, log_weight = unit_rule(nodes, self.plan.dimensions)
            values |= {"Q": len(points), "node": points[:, 0], "log_weight": log_weight}
        return values | {"unit_place": np.argsort(order) + 1}, order

    def _density(self, form: Quadratic) -> Sum:
        """Each unit's log density given the conditioned latents. `form` holds that of any levels below."""
        plan, whitening, lines = self.plan, self.whitening, self.lines
        density = ZERO
        if self.categories:
            density = self.categories.add(self.values, bool(plan.quadrature), lines, form, self.weighted)
        whitening.add_units(form, self.values, self.columns.known, lines)
        if plan.by_unit and self.regression.targets:
            form.add_product(None, None, whitening.unit_deviance())
        exact = [node for node in whitening.latents if node not in self.values]
        if plan.quadrature:
            return form.log_integral(exact, self.size, lines) + density
        return form.deviance(exact, self.size, lines) * -0.5  # left expanded, since its sum is then inner products

    def _render(self, placed: list[tuple[Sum, Sum]], density: Sum, **context: Any) -> Code:
        """`placed` has the centre and the scale of each conditioned latent."""
        latents = dict(zip(self.names.values(), placed, strict=True))
        log_scales, write = total(applied("log", scale) for _, scale in placed), macros("integration/integral")
        return render(
            f"likelihoods/{self.plan.method}",
            plan=self.plan,
            columns=self.columns.declarations.values(),
            regression=self.regression.code() if self.regression.targets else [],
            whitening=self.whitening.code() if self.regression.targets else [],
            categories=self.categories.prepared() if self.categories else [],
            approximations=self.approximations,
            integral=write.integral(
                self.plan, self.size, latents, self.lines, density, log_scales, self.weighted and self.columns.weight
            ),
            **context,
        )


class PersonsLikelihood(UnitLikelihood):
    """Products of latents, and non-normal outcomes of latents."""

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure, columns, statements = self.structure, self.columns, []
        if plan.quadrature:
            # With its products at 0, an outlying outcome would drag its person's nodes about whenever a slope moves.
            later = [node for node in self.regression.products if node not in structure.upstream(plan.quadrature)]
            self.whitening.diffuse = list(filter(structure.has_variance, later))
        predictors = {node: columns.predictor(node, self.values) for node in structure.nonnormal}
        placed = [self._centre_and_scale(node, predictors) for node in plan.conditioned]
        density = self._density(Quadratic())
        for node in structure.with_density:
            value, logits = predictors[node], columns.logits(node, self.values)
            if plan.quadrature or plan.by_unit:
                predictor = named_predictor(value, cells.variable(node), "N", self.lines)
                density += columns.log_p(
                    node, predictor.filled("N"), logits=columns.named_logits(node, logits, self.lines)
                )
            else:
                statements.append(columns.fast_statement(node, value, logits))
        self.code = self._render(placed, density, nonnormal=statements)

    def adaptation(self, values: Floats, dataset: Dataset) -> Adaptation:
        if not self.plan.quadrature:
            return None
        shared, terms = self.cells.shared, [term for own in self.regression.products.values() for term in own]
        products = {place for term in terms for place in shared.places[term.row or 0] if place is not None}
        inflation = dict.fromkeys(self.whitening.diffuse, 1 / RIDGE)
        return row_adaptation(
            shared.full, values, self.structure.view(dataset), self.plan.quadrature, products, inflation
        )

    def data(self, rows: Rows, adaptation: Adaptation, nodes: int) -> dict[Any, Any]:
        values, order = self._unit_data(rows, nodes)
        if adaptation:
            offset, root = (part[rows.places[order]] for part in adaptation)
            points = offset[:, :, None] + root @ unit_rule(nodes, self.plan.dimensions)[0].T
            values |= {joined(name, "_node"): points[:, k] for k, name in enumerate(self.names.values())}
        return values

    def _centre_and_scale(self, node: Node, predictors: dict[Node, Sum]) -> tuple[Sum, Sum]:
        """Given the normal outcomes and, for a sampled latent, roughly given the others too."""
        moments = self.whitening.centre_and_scale(node)
        if self.plan.quadrature:
            return moments
        sampled = {other: Atom(True, name) for other, name in self.names.items()}
        likelihood = normal_approximation(self.columns, sampled[node], predictors, set(sampled.values()))
        return updated(self.names[node], moments, likelihood, "N", self.approximations) if likelihood[0] else moments


class ClustersLikelihood(UnitLikelihood):
    """Random coefficients, products across or between levels, and two-level data with missing values."""

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan, "_between")
        self.within, names = Within(self.columns, plan, self.values), self.names
        of_rows = {n: (vector(joined(names[n], "_precision")), vector(joined(names[n], "_information"))) for n in names}
        placed = updated_in_turn(names, self.whitening, of_rows, self.approximations)
        density = self._density(self.within.form(self.lines))
        taken, added = ([], []) if self.categories else self.within.effect_means(self.whitening)
        within = self.within.code(added)
        self.code = self._render(placed, density, latents=self.names.values(), effect_means=taken, within=within)

    def adaptation(self, values: Floats, dataset: Dataset) -> Adaptation:
        conditioned, dataset = self.plan.conditioned, dataset.unweighted if self.plan.ignores_weights else dataset
        return cluster_adaptation(self.cells.shared.full, values, dataset, conditioned) if conditioned else None

    def data(self, rows: Rows, adaptation: Adaptation, nodes: int) -> dict[Any, Any]:
        values, order = self._unit_data(rows.one_per_cluster, nodes)
        for suffix, part in zip(("_precision", "_information"), adaptation or (), strict=False):
            own = part[rows.cluster_numbers[order]]
            values |= {joined(name, suffix): own[:, k] for k, name in enumerate(self.names.values())}
        return values | self.within.data(rows, np.argsort(order)[rows.cluster])
