"""Discrete outcomes as normal pseudo-observations, after which each person's latents are integrated as if all were.

The latents that are in no product are eliminated once, ahead of the quadrature over those that a product conditions on.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.adaptation import pooled_placement
from semstan.numerics.rules import unit_rule
from semstan.planning.plan import Plan, Site, without
from semstan.planning.sites import CONDITIONED_NODES, are_crossed, has_closed_form
from semstan.stan.algebra import ONE, Sum, total
from semstan.stan.code import Code
from semstan.stan.expressions import joined
from semstan.stan.integration.quadratic import Linear, Quadratic
from semstan.stan.likelihoods.units import UnitLikelihood
from semstan.stan.parameters.cells import Cells
from semstan.stan.sites.censored import CensoredStep, UncensoredStep
from semstan.stan.sites.probit import ProbitCaseStep, ProbitStep
from semstan.stan.sites.skewness import skewness_terms
from semstan.stan.sites.stacked import Stack
from semstan.stan.sites.step import Moments, Step
from semstan.stan.sites.tabulated import TabulatedStep
from semstan.stan.templates import macros

MOST_DRAWS = 8  # over which cavities are pooled


class SitesLikelihood(UnitLikelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        whitening, before, form = self.whitening, list[Code](), Quadratic()
        self.steps = [self._step(site) for site in plan.sites]
        self.common = [*self.common, *(name for step in self.steps for name in step.common)]
        sums = [Node(f"{node.name}_products", node.level) for node in self.regression.products]
        variables: dict[Node, Linear] = {node: {node: ONE} for node in (*whitening.latents, *sums)}
        whitening.add_to(form, list(variables.values()), whitening.unit_scores())
        for step in self.steps:
            step.write(*self._prior(step))
        self._stack = Stack(self.steps)
        for step in self.steps:
            if step not in self._stack.steps:
                step.add_to(form, variables)
        self._stack.add_to(form, before)

        in_products = [node for terms in self.regression.products.values() for term in terms for node in term.factors]
        log_pivots = form.eliminate(without(whitening.latents, in_products), "N", before)
        deviance = (log_pivots + form.take_constant()) * self.columns.weight
        before.append(macros("integration/quadratic").eliminated(deviance.summed("N")))
        if plan.skewed:
            skewed = [step for step in self.steps if step.degree > 2]
            before.append(skewness_terms(skewed, self._stack, form.pivots, self.weighted))
        terms: dict[Hashable, Linear] = {None: {None: ONE}}
        terms |= zip(variables, whitening.unit_terms(self.values, self.columns.known, self.lines), strict=True)
        form, exact = form.substituted(terms, "N", before), [n for n in plan.eliminated if n in in_products]
        if plan.quadrature:
            density = form.log_integral(exact, "N", self.lines)
        else:
            density = form.deviance(exact, "N", self.lines) * -0.5

        others = without(self.structure.with_density, [item for site in plan.sites for item in site.items])
        self.code = self._render(
            [whitening.centre_and_scale(node) for node in plan.quadrature],
            density,
            nonnormal=list(map(self.columns.known_statement, others)),
            steps=self.steps,
            before=before,
            has_products=bool(sums),
            has_grid=any(isinstance(step, TabulatedStep) for step in self.steps),
        )

    def adaptation(self, values: Floats, dataset: Dataset) -> Any:
        from semstan.numerics.propagation.cavities import cavities  # slow to import, and not needed to write a program

        values, dataset = np.atleast_2d(values), self.structure.view(dataset)
        return cavities(self.cells.shared.full, values[:: -(-len(values) // MOST_DRAWS)], dataset, self.plan)

    def data(self, rows: Rows, adaptation: Any, nodes: int) -> dict[Any, Any]:
        dimensions = self.plan.dimensions
        conditioned = CONDITIONED_NODES[nodes][dimensions - 1] if dimensions else 1
        values, order = self._unit_data(rows, conditioned)
        rows = rows.take(order)
        for k, step in enumerate(self.steps):
            moments = (adaptation.prior, adaptation.cavity, adaptation.posterior)
            prior, cavity, posterior = (Moments(*(part[:, rows.places, k] for part in own)) for own in moments)
            values |= step.data(rows, prior, cavity, posterior, nodes)
        values |= self._stack.data(values, len(rows))
        if dimensions:
            posterior_moments = adaptation.conditioned_mean, adaptation.conditioned_cov
            offset, root = pooled_placement(
                *(part[:, rows.places] for part in (*posterior_moments, *adaptation.conditioned_prior))
            )
            points = offset[:, :, None] + root @ unit_rule(conditioned, dimensions)[0].T
            values |= {joined(name, "_node"): points[:, k] for k, name in enumerate(self.names.values())}
        return values

    def _step(self, site: Site) -> Step:
        degree = (4 if are_crossed(self.plan.sites) else 3) if self.plan.skewed else 2
        if site.uncensored:
            return UncensoredStep(self.columns, site, 2)
        if not site.tabulated:
            step = CensoredStep if self.structure.families[site.items[0]].limits else ProbitStep
            return step(self.columns, site, degree)
        if has_closed_form(self.structure, site):
            return ProbitCaseStep(self.columns, site, degree)
        return TabulatedStep(self.columns, site, degree, self.plan)

    def _prior(self, step: Step) -> tuple[Sum, Sum]:
        """The mean and variance of a site's variable given a row's normal outcomes, with products of latents at 0."""
        weights, whitening = step.weights.items(), self.whitening
        mean = total(weight * whitening.centre(node) for node, weight in weights)
        return mean, total(x * y * whitening.covariance(a, b) for a, x in weights for b, y in weights)
