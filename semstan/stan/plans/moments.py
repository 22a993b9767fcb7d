"""Linear models of one level: the rows enter through their moments, with a correction for each pattern of holes."""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.patterns import Pattern, patterns
from semstan.data.sample import Sample
from semstan.stan.columns import Columns
from semstan.stan.declarations import Declaration
from semstan.stan.names import comment
from semstan.stan.part import render, text
from semstan.stan.plans.plan import Plan, require
from semstan.stan.regression import Regression
from semstan.stan.rows import Rows, condensed, runs, stack
from semstan.stan.structure import Structure


class MomentsPlan(Plan):
    def __init__(self, structure: Structure) -> None:
        require(not structure.spec.two_level and not structure.nonlinear(structure.normal()))
        require(not any(structure.unknown(term) for node in structure.items for term in structure.system[node].terms))
        self.outcomes = structure.outcomes()
        self.regression = Regression(structure, structure.normal(), [(node,) for node in self.outcomes])
        self.has_holes = any(node.name in structure.incomplete for node in self.outcomes)
        self.columns = Columns(structure, "N")
        items = [self.columns.fast_statement(node, self.columns.predictor(node, {})) for node in structure.items]
        woodbury = self.regression.suits_woodbury
        self.code = render(
            "moments",
            regression=text(self.regression.lines(woodbury)) if self.outcomes else "",
            p=len(self.outcomes),
            q=len(self.regression.known),
            factors=len(self.regression.inner) * woodbury,
            has_holes=self.has_holes,
            items=items,
        )
        self.declarations = [
            Declaration("int<lower=1>", "N", "rows"),
            *self._declarations(),
            *self.columns.declarations.values(),
        ]
        self.description = "The likelihood is exact. " + (
            "Latent variables are integrated out, and the rows enter through their means and covariances"
            + (", pattern by pattern of missing values." if self.has_holes else ".")
        ) * bool(self.outcomes)

    def data(self, rows: Rows, guide: None, nodes: int) -> dict[str, Any]:
        values = {"N": len(rows), **self.columns.data(rows)}
        if not self.outcomes:
            return values
        known, categories = self.regression.known, rows.spec.categories
        if not self.has_holes and all(len(product) == 1 and product[0].name not in categories for product in known):
            sample = rows.dataset.sample.groups[rows.group]
            places = [sample.names.index(node.name) for node in (*(product[0] for product in known), *self.outcomes)]
            return values | self._moments(sample.mean[places], sample.raw_cov[np.ix_(places, places)])

        table = rows.table(known, self.outcomes)
        found = patterns(table)
        table = np.where(np.isnan(table), Sample.of((), table).mean, table)
        sparse = [pattern for pattern in found if 2 * (~pattern.observed).sum() > len(self.outcomes)]
        dense = [pattern for pattern in found if pattern not in sparse]
        filled = Sample.of((), stack([table[pattern.rows] for pattern in dense], table.shape[1])[:, 1:])
        values |= self._moments(filled.mean, filled.raw_cov)
        if self.has_holes:
            incomplete = [pattern for pattern in dense if not pattern.observed.all()]
            values |= {"N_filled": filled.n} | self._patterns("holes", table, incomplete, False)
            values |= self._patterns("seen", table, sparse, True)
        return values

    def _moments(self, mean: Floats, cov: Floats) -> dict[str, Floats]:
        """A root that exists even where rows are too few, and keeps its digits whatever the columns' scales."""
        sd = np.sqrt(np.diag(cov).clip(0))
        unit = np.where(sd > 0, sd, 1.0)
        variances, axes = np.linalg.eigh(cov / np.outer(unit, unit))
        root, q = unit[:, None] * axes * np.sqrt(variances.clip(0)), len(self.regression.known)
        return {"y_mean": mean[q:], "y_root": root[q:], "x_mean": mean[:q], "x_root": root[:q]}

    def _patterns(self, name: str, table: Floats, found: list[Pattern], listed: bool) -> dict[str, Any]:
        blocks = [condensed(table[pattern.rows]) for pattern in found]
        places = [1 + np.flatnonzero(pattern.observed[-len(self.outcomes) :] == listed) for pattern in found]
        return {
            f"{name}_patterns": len(found),
            f"{name}_length": sum(map(len, places)),
            f"{name}_height": sum(map(len, blocks)),
            f"{name}_count": [len(pattern.rows) for pattern in found],
            name: np.concatenate([np.empty(0, dtype=int), *places]),
            f"{name}_rows": stack(blocks, table.shape[1]),
            **runs(name, [*map(len, places)]),
            **runs(f"{name}_rows", [*map(len, blocks)]),
        }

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
        if self.has_holes:
            found.append(
                Declaration(
                    "real", "N_filled", "the rows with few holes, which these moments describe with the holes filled"
                )
            )
        for name, remark in PATTERN_KINDS.items() if self.has_holes else ():
            ends = [f"{name}{part}_{end}" for part in ("", "_rows") for end in ("from", "to")]
            found += [
                Declaration("int<lower=0>", f"{name}_patterns", remark),
                Declaration("int<lower=0>", f"{name}_length"),
                Declaration("int<lower=0>", f"{name}_height"),
                Declaration(f"vector[{name}_patterns]", f"{name}_count"),
                Declaration(f"array[{name}_length] int", name),
                Declaration(f"matrix[{name}_height, {1 + q + p}]", f"{name}_rows", "with each pattern's cross-product"),
                *(Declaration(f"array[{name}_patterns] int", end) for end in ends),
            ]
        return found


PATTERN_KINDS = {
    "holes": "patterns with few holes, listed by what they lack",
    "seen": "patterns with many holes, listed by what they have",
}
