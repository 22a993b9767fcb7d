"""Mixtures of linear models of one level, such as latent class and profile analysis and growth mixtures.

The likelihood is that of all rows in the first class, which needs only their sums, times each row's total odds of all
classes against the first. Most of those log odds are linear in the row, so a row costs an inner product for each class.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semstan.data.rows import Rows
from semstan.data.sufficient import pseudo_rows
from semstan.ir.grouping import grouped
from semstan.ir.table import Node
from semstan.planning.mixture import membership, slopes_differ, spread_differs
from semstan.planning.plan import Plan
from semstan.stan.algebra import ZERO, Sum, total
from semstan.stan.code import Code, lines, needed
from semstan.stan.columns import Columns
from semstan.stan.expressions import Name
from semstan.stan.integration.quadratic import named_predictor
from semstan.stan.integration.whitening import Whitening
from semstan.stan.item_table import table_kind
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import appended
from semstan.stan.mixture.features import Answers, Linear, Membership, Profiles
from semstan.stan.mixture.loops import ClassLoop
from semstan.stan.mixture.shifted import ShiftedMeans
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros, render


class LinearMixture(Likelihood):
    """A class's log density is a sum of `parts` that are linear in features of the row, a `rest` that is worked out for
    each row, and, if only their means differ, that of the normal outcomes.
    """

    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        self.columns, self.membership = Columns(cells, "N"), Membership(cells, membership(self.structure))
        self.parts: list[Linear] = [self.membership]
        self.lines: list[Code] = []  # in the loop over classes
        self.whitening: Whitening | None = None
        rest = self._normal_outcomes() + self._other_outcomes()
        features = sorted((one for part in self.parts for one in part.features), key=lambda one: not one.differs)
        self.features, self.width = features, sum(one.width for one in features if one.differs)
        self.common = [name for part in self.parts for name in part.common]
        self.code = render(
            "mixture/linear",
            classes=ClassLoop(cells),
            columns=self.columns.declarations.values(),
            features=features,
            width=self.width,
            lines=[*(part.code for part in self.parts), *self.lines],
            constant=total(part.constant for part in self.parts),
            coefficients=appended("row", [one.coefficients for one in features]) if features else None,
            rest=rest and rest.filled("N"),
            shifted=self.whitening if isinstance(self.whitening, ShiftedMeans) else None,
            latents=plan.exact,
            membership=self.membership,
            pooled=not self.structure.normal_outcomes(),
        )

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[Any, Any]:
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        values: dict[Any, Any] = {}
        if self.membership.predictors:
            design, count = pseudo_rows(rows.design(self.membership.predictors), weights)
            values |= {"D": len(design), "design": np.c_[np.ones(len(design)), design], "design_count": count}
        if self.whitening:
            normal, order = self.whitening.unit_data(rows)
            values, rows, weights = values | normal, rows.take(order), weights[order]
        elif not self.structure.normal_outcomes():
            table = np.nan_to_num(rows.dataset.values[rows.places], nan=np.inf)
            as_bytes = np.ascontiguousarray(table).view(f"V{table.itemsize * table.shape[1]}").ravel()
            _, first, alike = np.unique(as_bytes, return_index=True, return_inverse=True)
            rows, weights = rows.take(first), np.bincount(alike, weights)
        features = np.hstack([np.empty((len(rows), 0)), *(one.columns(rows) for one in self.features)])
        values |= {"features": features[:, : self.width], "feature_sums": weights @ features}
        for part in self.parts:
            values |= part.data(rows)
        return values | self.columns.data(rows) | {"N": len(rows), "persons": weights}

    def _normal_outcomes(self) -> Sum:
        """Gives their share of the rest."""
        cells, structure, outcomes = self.cells, self.structure, self.structure.normal_outcomes()
        if not outcomes:
            return ZERO
        targets = [(node,) for node in outcomes]
        regression = Regression(cells, structure.normal(), targets)
        means = needed(_definitions(regression.code()), Name("mu"))
        spreads_differ = any(spread_differs(structure, node) for node in structure.normal())
        if not regression.known and self._are_independent(outcomes):
            self.parts.append(Profiles(cells, outcomes, means, spreads_differ))
            return ZERO
        if spreads_differ or any(slopes_differ(structure, node) for node in structure.normal()):
            self.whitening = Whitening(regression, outcomes, (), "N")
            density = self.whitening.unit_deviance() * -0.5
            self.lines += [regression.code(), self.whitening.code()]
            return density
        self.lines.append(macros("mixture/shifted").means(means))
        self.whitening = ShiftedMeans(regression, outcomes, self.plan.classes)
        return ZERO

    def _are_independent(self, outcomes: Sequence[Node]) -> bool:
        structure, system = self.structure, self.structure.system
        causes = structure.upstream(parent for node in outcomes for parent in system[node].parents)
        alone = all(structure.has_variance(node) and not system[node].covariances for node in outcomes)
        return alone and all(system[node].variance is None for node in causes)

    def _other_outcomes(self) -> Sum:
        """Gives their share of the rest."""
        structure, columns = self.structure, self.columns
        items = [
            n for n in structure.nonnormal if n.name in structure.spec.categories and not structure.system[n].parents
        ]
        by_family = grouped((table_kind(self.cells, node), node) for node in items)
        self.parts += [
            Answers(self.cells, own, f"_{name}" if len(by_family) > 1 else "") for name, own in by_family.items()
        ]
        densities = []
        for node in (node for node in structure.with_density if node not in items):
            predictor = named_predictor(columns.predictor(node, {}), self.cells.variable(node), "N", self.lines)
            logits = columns.named_logits(node, columns.logits(node, {}), self.lines)
            densities.append(columns.log_p(node, predictor.filled("N"), logits=logits))
        return total(densities)


def _definitions(code: Code) -> list[Code]:
    """A template's lines, each declaration with the comments above it."""
    found: list[Code] = []
    waiting: list[Code] = []
    for line in code.split():
        waiting.append(line)
        if line.variables:
            found.append(lines(waiting))
            waiting = []
    return found
