"""Products of latents, and non-normal outcomes of latents, integrated person by person.

Given a few conditioned latents the rest is linear and normal, and is integrated exactly. The conditioned latents are
standardized by their mean and SD given the person's data, and then integrated by adaptive quadrature or sampled.
"""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.quadrature import unit_rule
from semstan.numerics.unit_nodes import row_adaptation
from semstan.planning.plan import Plan
from semstan.stan.algebra import ZERO, Atom, Sum, total, vector
from semstan.stan.categories.marginal import CategorySums
from semstan.stan.code import Code
from semstan.stan.columns import Columns
from semstan.stan.expressions import joined
from semstan.stan.integration.approximation import normal_approximation, updated
from semstan.stan.integration.latent_terms import latent_terms
from semstan.stan.integration.quadratic import Quadratic, applied, named_predictor
from semstan.stan.integration.whitening import RIDGE, Whitening
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render


class PersonsLikelihood(Likelihood):
    common = ("Q", "log_weight")

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure, outcomes = self.structure, self.structure.normal_outcomes()
        self.regression = Regression(cells, structure.normal(), [(node,) for node in (*outcomes, *plan.explicit)])
        self.whitening, self.columns = Whitening(self.regression, outcomes, plan.explicit, "N"), Columns(cells, "N")
        self.categories = CategorySums(self.regression, outcomes, plan.explicit) if structure.spec.categorical else None
        if plan.quadrature:
            # With its products at 0, an outlying outcome would drag its person's nodes about whenever a slope moves.
            later = [node for node in self.regression.products if node not in structure.upstream(plan.quadrature)]
            self.whitening.diffuse = list(filter(structure.has_variance, later))
        self.names = {node: cells.variable(node) for node in plan.conditioned}
        self.code = self._code()

    def adaptation(self, values: Floats, dataset: Dataset) -> tuple[Floats, Floats] | None:
        if not self.plan.quadrature:
            return None
        shared, terms = self.cells.shared, [term for own in self.regression.products.values() for term in own]
        products = {place for term in terms for place in shared.places[term.row or 0]}
        inflation = dict.fromkeys(self.whitening.diffuse, 1 / RIDGE)
        return row_adaptation(shared.full, values, dataset, self.plan.quadrature, products, inflation)

    def data(self, rows: Rows, adaptation: tuple[Floats, Floats] | None, nodes: int) -> dict[Any, Any]:
        values, order = self.whitening.unit_data(rows)
        rows = rows.take(order)
        values |= {"N": len(rows), "unit_place": np.argsort(order) + 1} | self.columns.data(rows)
        values |= self.categories.data(rows) if self.categories else {}
        if adaptation is None:
            return values
        offset, root = (part[rows.places] for part in adaptation)
        points, log_weight = unit_rule(nodes, self.plan.dimensions)
        placed = offset[:, :, None] + root @ points.T
        own = {joined(name, "_node"): placed[:, k] for k, name in enumerate(self.names.values())}
        return values | own | {"Q": len(points), "log_weight": log_weight}

    def _code(self) -> Code:
        plan, whitening, columns, categories = self.plan, self.whitening, self.columns, self.categories
        approximations, lines, form, statements = list[Code](), list[Code](), Quadratic(), []
        values = {node: vector(name) for node, name in self.names.items()}
        predictors = {node: columns.predictor(node, values) for node in self.structure.nonnormal}
        placed = {name: self._centre_and_scale(node, predictors, approximations) for node, name in self.names.items()}
        density = categories.add(values, bool(plan.quadrature), lines) if categories else ZERO
        whitening.add_to(form, latent_terms(whitening, values, columns.known, lines))
        if plan.by_unit and self.regression.targets:
            form.add_product(None, None, whitening.unit_deviance())
        if plan.quadrature or plan.by_unit:
            density = form.log_integral(plan.eliminated, "N", lines) + self._nonnormal(predictors, lines) + density
        else:
            density = form.deviance(plan.eliminated, "N", lines) * -0.5
            statements = [columns.fast_statement(node, value) for node, value in predictors.items()]
        return render(
            "likelihoods/persons",
            plan=plan,
            columns=columns.declarations.values(),
            regression=self.regression.code() if self.regression.targets else [],
            whitening=whitening.code() if self.regression.targets else [],
            categories=categories.prepared() if categories else [],
            approximations=approximations,
            conditioned=placed,
            lines=lines,
            density=density,
            log_scales=total(applied("log", scale) for _, scale in placed.values()),
            nonnormal=statements,
        )

    def _nonnormal(self, predictors: dict[Node, Sum], lines: list[Code]) -> Sum:
        """Each person's log density of the non-normal outcomes."""
        return total(
            self.columns.log_p(node, named_predictor(value, self.cells.variable(node), "N", lines).filled("N"))
            for node, value in predictors.items()
        )

    def _centre_and_scale(self, node: Node, predictors: dict[Node, Sum], lines: list[Code]) -> tuple[Sum, Sum]:
        """Given the normal outcomes and, for a sampled latent, roughly given the others too."""
        moments = self.whitening.centre_and_scale(node)
        if self.plan.quadrature:
            return moments
        sampled = {other: Atom(True, name) for other, name in self.names.items()}
        likelihood = normal_approximation(self.columns, sampled[node], predictors, set(sampled.values()))
        return updated(self.names[node], moments, likelihood, "N", lines) if likelihood[0] else moments
