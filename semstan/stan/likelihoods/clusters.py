"""Random coefficients, products across or between levels, and two-level data with missing values.

Given a few conditioned between-level latents, a cluster's rows and its other effects are jointly normal. The rows
enter by their sums of products, and all that is normal is integrated out exactly. The conditioned latents are
standardized by their mean and SD given the cluster's data, and then integrated by adaptive quadrature or sampled.
"""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.quadrature import unit_rule
from semstan.numerics.unit_nodes import cluster_adaptation
from semstan.planning.plan import Plan
from semstan.stan.algebra import ZERO, Sum, total, vector
from semstan.stan.categories.marginal import CategorySums
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import joined
from semstan.stan.integration.approximation import updated
from semstan.stan.integration.effect_means import EffectMeans, effect_means
from semstan.stan.integration.latent_terms import latent_terms
from semstan.stan.integration.quadratic import applied
from semstan.stan.integration.whitening import Whitening
from semstan.stan.integration.within import Within
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import indices
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render

ADAPTATION = ("_precision", "_information")  # the data that hold the two parts of `adaptation`, after a latent's name


class ClustersLikelihood(Likelihood):
    common = ("Q", "node", "log_weight")

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure, self.columns = self.structure, Columns(cells, "J")
        self.names = {node: cells.variable(node) for node in plan.conditioned}
        self.within = Within(self.columns, plan, {node: vector(name) for node, name in self.names.items()})

        outcomes = structure.normal_outcomes(plan.unit_level)
        effects = [node for node in plan.explicit if not node.is_row_level]
        upstream = structure.upstream([*outcomes, *effects])
        nodes = [node for node in structure.normal(plan.unit_level) if node in upstream or node not in plan.absorbed]
        regression = Regression(cells, nodes, [(node,) for node in (*outcomes, *effects)], "_between")
        self.between = Whitening(regression, outcomes, effects, "J")
        self.categories = CategorySums(regression, outcomes, effects) if structure.spec.categorical else None
        self.code = self._code()

    def adaptation(self, values: Floats, dataset: Dataset) -> tuple[Floats, Floats] | None:
        conditioned = self.plan.conditioned
        return cluster_adaptation(self.cells.shared.full, values, dataset, conditioned) if conditioned else None

    def data(self, rows: Rows, adaptation: tuple[Floats, Floats] | None, nodes: int) -> dict[Any, Any]:
        between, order = self.between.unit_data(rows.one_per_cluster)
        clusters, place = rows.one_per_cluster.take(order), np.argsort(order)
        values = between | self.within.sums.data(rows, place[rows.cluster]) | self.columns.data(clusters)
        values |= self.categories.data(clusters) if self.categories else {}
        for suffix, part in zip(ADAPTATION, adaptation or (), strict=False):
            own = part[rows.cluster_numbers[order]]
            values |= {joined(name, suffix): own[:, k] for k, name in enumerate(self.names.values())}
        if self.plan.quadrature:
            points, log_weight = unit_rule(nodes, 1)
            values |= {"Q": nodes, "node": points[:, 0], "log_weight": log_weight}
        return values | {"J": len(order), "unit_place": place + 1}

    def _code(self) -> Code:
        plan, within, between, categories = self.plan, self.within, self.between, self.categories
        approximations, lines = list[Code](), list[Code]()
        scales = [self._scale(node, approximations) for node in plan.conditioned]
        form = within.form(lines)
        density = categories.add(within.conditioned, bool(plan.quadrature), lines, form) if categories else ZERO
        between.add_to(form, latent_terms(between, within.conditioned, self.columns.known, lines))
        if plan.by_unit:
            form.add_product(None, None, between.unit_deviance())
        effects = [node for node in plan.eliminated if not node.is_row_level]
        if plan.quadrature:
            density = form.log_integral(effects, "J", lines) + density
        else:
            density = form.deviance(effects, "J", lines) * -0.5
        return render(
            "likelihoods/clusters",
            plan=plan,
            columns=self.columns.declarations.values(),
            between_regression=between.regression.code(),
            between=between.code(),
            within_regression=within.regression.code(),
            within=within.sums.code(),
            means=EffectMeans() if categories else effect_means(within.regression, between, plan.conditioned),
            indices=indices,
            categories=categories.prepared() if categories else [],
            approximations=approximations,
            conditioned=self.names.values(),
            lines=lines,
            density=density,
            log_scales=total(applied("log", scale) for scale in scales),
        )

    def _scale(self, node: Node, lines: list[Code]) -> Sum:
        """Define a conditioned latent's mean and SD given all of the cluster's data, and give that SD."""
        precision, information = (vector(joined(self.names[node], suffix)) for suffix in ADAPTATION)
        return updated(self.names[node], self.between.centre_and_scale(node), (precision, information), "J", lines)[1]
