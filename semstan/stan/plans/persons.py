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
from semstan.ir.equations import ancestors
from semstan.ir.table import Node
from semstan.stan.algebra import ZERO, Atom, Sum, total, vector
from semstan.stan.category_sums import CategorySums
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.evidence import combined, evidence
from semstan.stan.guides import posterior_of
from semstan.stan.names import listed
from semstan.stan.part import Line, render, text
from semstan.stan.plans.plan import Plan, require
from semstan.stan.quadratic import Quadratic, named
from semstan.stan.quadrature import unit_rule
from semstan.stan.regression import Regression
from semstan.stan.rows import Rows
from semstan.stan.structure import Structure, fewest_given
from semstan.stan.unknown_terms import unknowns_of
from semstan.stan.whitening import RIDGE, Whitening

LADDERS = {1: (3, 5, 7, 11, 19, 29, 45, 69, 105, 159, 239, 359), 2: (3, 4, 5, 7, 10, 15, 21, 29)}
MOST_ORDINAL = {1: 4, 2: 1}  # items, for nodes in one dimension and in two
MOST_NODES_WITH_ITEMS = 69


class PersonsPlan(Plan):
    def __init__(self, structure: Structure, quadrature: bool) -> None:
        require(not structure.spec.two_level and not any(map(structure.has_latent_response, structure.items)))
        self.structure, self.cells = structure, structure.cells
        products = [structure.unknown(term) for term in structure.nonlinear(structure.normal())]
        linked = [
            node
            for item in structure.items
            for term in structure.system[item].terms
            for node in structure.unknown(term)
        ]
        self.given = fewest_given(products, linked)
        latents = list(dict.fromkeys([*self.given, *(node for product in products for node in product)]))
        outcomes = structure.outcomes()
        require(all(map(structure.spec.is_latent, latents)) and structure.is_regular([*outcomes, *latents]))

        regression = Regression(structure, structure.normal(), [(node,) for node in (*outcomes, *latents)])
        self.whitening, self.columns = Whitening(regression, outcomes, latents, "N"), Columns(structure, "N")
        self.sums = CategorySums(regression, outcomes, latents) if structure.spec.categorical else None
        self.ladder = self._ladder() if quadrature else ()
        # Read as linear, an outlying outcome would drag its person's nodes about whenever a slope moves.
        above = set(self.given).union(*(ancestors(structure.system, node) for node in self.given))
        loose = [node for node in regression.summed if node not in above and structure.has_variance(node)]
        self.whitening.loose = loose if self.ladder else []
        self.opening_rung = 2 if len(self.given) == 1 else 1
        self.code = self._code(latents[len(self.given) :])
        self.declarations = [
            Declaration("int<lower=1>", "N", "persons"),
            *self.whitening.declarations(),
            *self.columns.declarations.values(),
            *(self.sums.declarations() if self.sums else ()),
            *self._rule(),
        ]
        if not self.ladder:
            remark = "standardized by its mean and SD given the person's data"
            self.parameters = [Declaration("vector[N]", self._name(node, "_z"), remark) for node in self.given]
        self.description = self._describe()

    def guide(self, values: Floats, dataset: Dataset) -> tuple[Floats, Floats] | None:
        """Each person's posterior mean and Cholesky factor, in units of the mean and SD that the program computes."""
        if not self.ladder:
            return None
        spec, regression = self.cells.shared.full, self.whitening.regression
        mean, cov = posterior_of(spec, values, dataset, self.given)
        products = {
            place
            for terms in regression.summed.values()
            for t in terms
            for place in self.cells.shared.places[t.row or 0]
        }
        linked = {node.name for node in self.structure.items}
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

    def data(self, rows: Rows, guide: tuple[Floats, Floats] | None, nodes: int) -> dict[str, Any]:
        values, order = self.whitening.unit_data(rows)
        rows = rows.take(order)
        values |= {"N": len(rows)} | self.columns.data(rows) | (self.sums.data(rows) if self.sums else {})
        if guide is None:
            return values
        offset, root = (part[rows.places] for part in guide)
        points, log_weight = unit_rule(nodes, len(self.given))
        placed = offset[:, :, None] + root @ points.T
        values |= {self._name(node, "_node"): placed[:, k] for k, node in enumerate(self.given)}
        return values | {"Q": len(points), "log_weight": log_weight}

    def _ladder(self) -> tuple[int, ...]:
        """Ordinal items are dear at every node, and their latents easy to sample, so sampling takes over early."""
        ladder = LADDERS.get(len(self.given), ())
        ordinal = sum(item.name in self.structure.spec.categories for item in self.structure.items)
        if ordinal > MOST_ORDINAL.get(len(self.given), 0):
            return ()
        return tuple(nodes for nodes in ladder if nodes <= MOST_NODES_WITH_ITEMS or not ordinal)

    def _name(self, node: Node, suffix: str = "") -> str:
        return self.cells.variable(node, suffix)

    def _rule(self) -> list[Declaration]:
        if not self.ladder:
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
        predictors = {node: self.columns.predictor(node, given) for node in self.structure.items}
        spreads = [self._place(node, predictors, lines) for node in self.given]
        jacobian = [f"sum(log({spread}))" if spread.is_vector else f"N * log({spread})" for spread in spreads]
        over_categories = self.sums.add(given, bool(self.ladder), lines) if self.sums else ZERO
        form = Quadratic()
        self.whitening.add_to(form, unknowns_of(self.whitening, given, self.columns.known, lines))
        if exact:
            lines.append(f"// The density is now normal in {listed(exact)}: complete the square to integrate exactly.")
        if self.ladder:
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
            quadrature=bool(self.ladder),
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
        if not self.ladder:
            atoms = {other: Atom(True, self._name(other)) for other in self.given}
            precision, pull = evidence(self.columns, atoms[node], predictors, set(atoms.values()))
            if precision:
                centre, spread = combined(self.cells, node, (centre, spread), (precision, pull), "N", lines)
        standard = vector(f"{self._name(node, '_node')}[, q]" if self.ladder else self._name(node, "_z"))
        named(centre + spread * standard, self._name(node), "N", lines)
        return spread

    def _describe(self) -> str:
        if not self.given:
            return (
                "The likelihood is exact: given the observed factors of its products, the model is linear and normal."
            )
        how = "integrated on quadrature nodes placed for each person" if self.ladder else "sampled for each person"
        return f"Given {listed(self.given)} ({how}), all other latent variables are integrated out exactly."
