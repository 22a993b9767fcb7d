"""Linear models of one level: the rows enter through their moments, with a correction for each pattern of holes."""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import Rows
from semstan.data.sample import Sample
from semstan.planning.plan import Plan
from semstan.stan.category_sums import CategorySums
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.holes import Holes
from semstan.stan.likelihoods.likelihood import Likelihood
from semstan.stan.linear.regression import Regression
from semstan.stan.names import comment
from semstan.stan.parameters.cells import Cells
from semstan.stan.part import render

WOODBURY_FROM = 20  # items; and four or more for each factor


class MomentsLikelihood(Likelihood):
    def __init__(self, cells: Cells, plan: Plan) -> None:
        super().__init__(cells, plan)
        structure = self.structure
        self.outcomes = structure.normal_outcomes()
        self.regression = Regression(cells, structure.normal(), [(node,) for node in self.outcomes])
        p, q = len(self.outcomes), len(self.regression.known)
        incomplete = any(node.name in structure.incomplete for node in self.outcomes)
        self.holes = Holes(p, 1 + q + p, self.regression.factors) if incomplete else None
        self.columns = Columns(cells, "N")
        items = [self.columns.fast_statement(node, self.columns.predictor(node, {})) for node in structure.nonnormal]
        factors = self.regression.factors
        woodbury = factors > 0 and p >= max(WOODBURY_FROM, 4 * factors)
        factored = woodbury or bool(self.holes and self.holes.factors)
        self.sums = CategorySums(self.regression, self.outcomes, (), factored) if structure.spec.categorical else None
        if self.sums:
            items += [self.sums.prepared(), self.sums.statement({})]
        self.code = render(
            "moments",
            regression=str(self.regression.code(factored)) if self.outcomes else "",
            p=p,
            q=q,
            factors=factors * factored,
            woodbury=woodbury,
            holes=self.holes,
            items=items,
        )
        self.declarations = [
            Declaration("int<lower=1>", "N", "rows"),
            *self._declarations(),
            *self.columns.declarations.values(),
            *(self.sums.declarations() if self.sums else ()),
        ]

    def data(self, rows: Rows, adaptation: None, nodes: int) -> dict[str, Any]:
        values = {"N": len(rows), **self.columns.data(rows), **(self.sums.data(rows) if self.sums else {})}
        if not self.outcomes:
            return values
        known, categories = self.regression.known, rows.spec.categories
        if self.holes:
            sample, patterns = self.holes.data(rows.table(known, self.outcomes))
            return values | patterns | self._moments(sample.mean, sample.raw_cov)
        if all(len(product) == 1 and product[0].name not in categories for product in known):
            sample = rows.dataset.sample.groups[rows.group]  # already computed, which counts with a million rows
            places = [sample.names.index(node.name) for node in (*(product[0] for product in known), *self.outcomes)]
            return values | self._moments(sample.mean[places], sample.raw_cov[np.ix_(places, places)])
        sample = Sample.of((), rows.table(known, self.outcomes)[:, 1:])
        return values | self._moments(sample.mean, sample.raw_cov)

    def _moments(self, mean: Floats, cov: Floats) -> dict[str, Floats]:
        """A root that exists even where rows are too few, and keeps its digits whatever the columns' scales."""
        sd = np.sqrt(np.diag(cov).clip(0))
        unit = np.where(sd > 0, sd, 1.0)
        variances, axes = np.linalg.eigh(cov / np.outer(unit, unit))
        root, q = unit[:, None] * axes * np.sqrt(variances.clip(0)), len(self.regression.known)
        return {"y_mean": mean[q:], "y_root": root[q:], "x_mean": mean[:q], "x_root": root[:q]}

    def _declarations(self) -> list[Declaration]:
        p, q = len(self.outcomes), len(self.regression.known)
        y = comment(", ".join(node.name for node in self.outcomes))
        x = comment(", ".join(":".join(node.name for node in product) for product in self.regression.known))
        root = "a root of the covariance matrix (divisor N): " + (
            "(x_root; y_root) times its transpose" if q else "y_root * y_root'"
        )
        found = [
            Declaration(f"vector[{p}]", "y_mean", f"means of {y}"),
            Declaration(f"matrix[{p}, {p + q}]", "y_root", root),
        ] * bool(p)
        found += [
            Declaration(f"vector[{q}]", "x_mean", f"means of {x}"),
            Declaration(f"matrix[{q}, {p + q}]", "x_root"),
        ] * bool(q)
        return found + (self.holes.declarations() if self.holes else [])
