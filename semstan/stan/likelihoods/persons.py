"""Latent products, and links that differ from person to person.

Given a few latents the rest is linear and normal, and is integrated exactly. One or two such latents are then
integrated on nodes placed for each person. More are sampled, standardized in the same way, as are the latents of
many ordinal items.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.completions import filled
from semstan.data.dataset import Dataset
from semstan.data.rows import Rows
from semstan.ir.table import Node
from semstan.numerics.quadrature import unit_rule
from semstan.planning.plan import Plan
from semstan.stan.algebra import ZERO, Atom, Sum, total, vector
from semstan.stan.category_sums import CategorySums
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.guides import posterior_of
from semstan.stan.integration.approximation import combined, evidence
from semstan.stan.integration.latent_terms import unknowns_of
from semstan.stan.integration.quadratic import Quadratic, named
from semstan.stan.integration.whitening import RIDGE, Whitening
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.names import listed
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import Line, render, text


class PersonsLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.given, latents, outcomes = list(plan.conditioned), list(plan.explicit), structure.normal_outcomes()
        regression = Regression(cells, structure.normal(), [(node,) for node in (*outcomes, *latents)])
        self.whitening, self.columns = Whitening(regression, outcomes, latents, "N"), Columns(cells, "N")
        self.sums = CategorySums(regression, outcomes, latents) if structure.spec.categorical else None
        # Read as linear, an outlying outcome would drag its person's nodes about whenever a slope moves.
        above = structure.upstream(self.given)
        loose = [node for node in regression.products if node not in above and structure.has_variance(node)]
        self.whitening.loose = loose if self.plan.orders else []
        self.code = self._code(latents[len(self.given) :])
        self.declarations = [
            Declaration("int<lower=1>", "N", "persons"),
            *self.whitening.declarations(),
            *self.columns.declarations.values(),
            *(self.sums.declarations() if self.sums else ()),
            *self._rule(),
        ]
        if not self.plan.orders:
            remark = "standardized by its mean and SD given the person's data"
            self.parameters = [Declaration("vector[N]", self._name(node, "_z"), remark) for node in self.given]

    def adaptation(self, values: Floats, dataset: Dataset) -> tuple[Floats, Floats] | None:
        """Each person's posterior mean and Cholesky factor, in units of the mean and SD that the program computes."""
        if not self.plan.orders:
            return None
        spec, regression = self.cells.shared.full, self.whitening.regression
        mean, cov = posterior_of(spec, values, dataset, self.given)
        products = {
            place
            for terms in regression.products.values()
            for t in terms
            for place in self.cells.shared.places[t.row or 0]
        }
        linked = {node.name for node in self.structure.nonnormal}
        unlinked = {i for i, row in enumerate(spec.rows) if row.is_coefficient and row.outcome.name in linked}
        rows = (
            replace(row, value=0.0, parameter=None) if i in products | unlinked else row
            for i, row in enumerate(spec.rows)
        )
        loose = [row.is_variance and row.outcome in self.whitening.loose for row in spec.rows]
        centre, plain = posterior_of(
            replace(spec, rows=tuple(rows)), values / np.where(loose, RIDGE, 1), filled(spec, dataset), self.given
        )
        sd = np.sqrt(np.diagonal(plain, axis1=-2, axis2=-1))
        offset = (mean - centre) / sd
        apart = offset - offset.mean(axis=0)
        mixed = cov / (sd[..., None] * sd[..., None, :]) + apart[..., None] * apart[..., None, :]
        return offset.mean(axis=0), np.linalg.cholesky(mixed.mean(axis=0))

    def data(self, rows: Rows, adaptation: tuple[Floats, Floats] | None, nodes: int) -> dict[str, Any]:
        values, order = self.whitening.unit_data(rows)
        rows = rows.take(order)
        values |= {"N": len(rows)} | self.columns.data(rows) | (self.sums.data(rows) if self.sums else {})
        if adaptation is None:
            return values
        offset, root = (part[rows.places] for part in adaptation)
        points, log_weight = unit_rule(nodes, len(self.given))
        placed = offset[:, :, None] + root @ points.T
        values |= {self._name(node, "_node"): placed[:, k] for k, node in enumerate(self.given)}
        return values | {"Q": len(points), "log_weight": log_weight}

    def _name(self, node: Node, suffix: str = "") -> str:
        return str(self.cells.variable(node, suffix))

    def _rule(self) -> list[Declaration]:
        if not self.plan.orders:
            return []
        remark = "each person's nodes, in SDs from the centre below"
        return [
            Declaration("int<lower=2>", "Q", "quadrature nodes", common=True),
            Declaration("vector[Q]", "log_weight", common=True),
            *(Declaration("matrix[N, Q]", self._name(node, "_node"), remark) for node in self.given),
        ]

    def _code(self, exact: list[Node]) -> str:
        lines: list[Line] = []
        given = {node: vector(self._name(node)) for node in self.given}
        predictors = {node: self.columns.predictor(node, given) for node in self.structure.nonnormal}
        spreads = [self._place(node, predictors, lines) for node in self.given]
        jacobian = [f"sum(log({spread}))" if spread.is_vector else f"N * log({spread})" for spread in spreads]
        over_categories = self.sums.add(given, bool(self.plan.orders), lines) if self.sums else ZERO
        form = Quadratic()
        self.whitening.add_to(form, unknowns_of(self.whitening, given, self.columns.known, lines))
        if exact:
            lines.append(f"// The density is now normal in {listed(exact)}: complete the square to integrate exactly.")
        if self.plan.orders:
            density, items = (self._at_node(form, exact, predictors, lines) + over_categories).filled("N"), []
        else:
            density = form.summed_log_integral(exact, "N", lines)
            items = [self.columns.fast_statement(node, value) for node, value in predictors.items()]
        return render(
            "integral",
            prepared=text([self.whitening.code(), *([self.sums.prepared()] if self.sums else [])]),
            given=listed(self.given),
            size="N",
            lines=text(lines),
            density=density,
            jacobian=" + ".join(jacobian),
            quadrature=bool(self.plan.orders),
            items=items,
        )

    def _at_node(self, form: Quadratic, exact: list[Node], predictors: dict[Node, Sum], lines: list[Line]) -> Sum:
        """Each person's log density."""
        return form.log_integral(exact, "N", lines) + total(
            vector(self.columns.log_p(node, named(value, self._name(node, "_predictor"), "N", lines).filled("N")))
            for node, value in predictors.items()
        )

    def _place(self, node: Node, predictors: dict[Node, Sum], lines: list[Line]) -> Sum:
        """Define a given latent from its standardized value, and return the SD that this uses."""
        centre, spread = self.whitening.spread(node)
        if not self.plan.orders:
            atoms = {other: Atom(True, self._name(other)) for other in self.given}
            precision, pull = evidence(self.columns, atoms[node], predictors, set(atoms.values()))
            if precision:
                centre, spread = combined(self.cells, node, (centre, spread), (precision, pull), "N", lines)
        standard = vector(f"{self._name(node, '_node')}[, q]" if self.plan.orders else self._name(node, "_z"))
        named(centre + spread * standard, self._name(node), "N", lines)
        return spread
