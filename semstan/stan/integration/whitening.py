"""The normal part of a nonlinear model, as a quadratic form in the few things that are not known.

Given some latent variables and the inputs, a unit's data are a multivariate regression. Its standardized residual is
`from_data * (1, x, y) + from_unknown * unknown`, so that minus twice the log density is

    (a sum over all units) + 2 * score' * unknown + unknown' * W * unknown,

with a score for each unit and one W for each pattern of missing values.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import Pattern, patterns
from semstan.data.rows import Rows
from semstan.data.sufficient import cross_product_root, square_root
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, constant, scalar, vector
from semstan.stan.declarations import Declaration
from semstan.stan.integration.quadratic import Linear, Quadratic
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import appended, indices
from semstan.stan.names import comment
from semstan.stan.part import render, text
from semstan.stan.ragged import runs, stack

RIDGE = 1e-10  # keeps W invertible where the data say nothing of a product; more would drag latents far from 0


class Whitening:
    """The regression's targets are `outcomes` and then `latents`. `size` names the number of units."""

    def __init__(self, regression: Regression, outcomes: Sequence[Node], latents: Sequence[Node], size: str) -> None:
        self.regression, self.outcomes, self.latents, self.size = regression, list(outcomes), list(latents), size
        self.name, self.cells = regression.name, regression.cells
        self.has_holes = any(node.name in regression.structure.incomplete for node in outcomes)
        self.width = 1 + len(regression.known) + len(outcomes)
        self.labels = [node.name for node in (*latents, *regression.cluster_effects)]
        self.labels += [f"{node.name}_products" for node in regression.products]
        self.loose: list[Node] = []  # equations whose products `spread` leaves open
        self.adjustment = ""  # statements that change the regression before it is used
        self._per_unit: dict[str, str] = {}
        self._common: dict[str, str] = {}
        self._per_pattern: dict[str, str] = {}
        self._reads_table = self._needs_variance = False

    def per_unit(self, name: str, matrix: str, weights: str) -> Sum:
        """A vector over the units: a data matrix times weights that differ by pattern."""
        own = f"[{self.name('unit_from')}[p]:{self.name('unit_to')}[p]]" * self.has_holes
        self._per_unit[name] = f"{matrix}{own} * {weights}"
        return vector(name)

    def weight(self, i: int, j: int) -> Sum:
        low, high = sorted((i + 1, j + 1))
        return self._by_pattern(self.name(f"W_{low}_{high}"), f"{self.name('W')}[{low}, {high}]")

    def gain(self, i: int) -> str:
        return f"{self.name('gain')}[, {i + 1}]"

    def score(self, i: int) -> Sum:
        return self._from_table(self.cells.names(self.name(f"score_{self.labels[i]}"), key=i), self.gain(i))

    def spread(self, node: Node) -> tuple[Sum, Sum]:
        """A latent's mean and SD given the unit's data, were the inputs zero and the `loose` ones anything at all."""
        self._needs_variance = True
        place, variance = self.latents.index(node) + 1, self.name("V")
        weights = f"({self.name('gain')}[, {indices(self._solved)}] * -{variance}[, {place}])"
        mean = self._from_table(self.cells.variable(node, "_centre"), weights)
        return mean, self._by_pattern(self.cells.variable(node, "_spread"), f"sqrt({variance}[{place}, {place}])")

    def add_to(self, form: Quadratic, unknowns: Sequence[Linear], scores: Sequence[Linear] | None = None) -> None:
        for i, left in enumerate(unknowns):
            form.add(left, scores[i] if scores else {None: self.score(i)}, ONE * 2)
            for j, right in enumerate(unknowns):
                form.add(left, right, self.weight(i, j))

    @property
    def to_residual(self) -> str:
        """The matrix that takes (1, x, y, unknowns) to the targets' residuals."""
        regression, name = self.regression, self.regression.name
        pieces = [f"-{name('mu')}", *[f"-{name('Pi')}"] * bool(regression.known)]
        pieces += [f"identity_matrix({len(regression.targets)})"]
        pieces += [f"-{name('Delta')}"] * bool(regression.cluster_effects or regression.products)
        return appended("col", pieces)

    def code(self) -> str:
        regression = self.regression
        return render(
            "whitening",
            regression=text([regression.code(), self.adjustment]).rstrip(),
            s=regression.suffix,
            residual=self.to_residual,
            targets=len(regression.targets),
            width=self.width,
            unknowns=[comment(node.name) for node in self.latents] + regression.input_labels,
            solved=(len(self._solved), indices(self._solved)) if self._needs_variance else None,
            ridge=str(self.cells.vector([ZERO] * len(self.latents) + [constant(RIDGE)] * len(self.loose)))
            * bool(self.loose),
            size=self.size,
            has_holes=self.has_holes,
            common=self._common,
            per_unit=self._per_unit,
            per_pattern=self._per_pattern,
        )

    def declarations(self) -> list[Declaration]:
        name, width = self.name, self.width
        columns = ["1", *(":".join(node.name for node in product) for product in self.regression.known)]
        columns = comment(", ".join([*columns, *(node.name for node in self.outcomes)])).split("\n")
        found = [
            Declaration(f"matrix[{self.size}, {width}]", name("table"), f"columns: {columns[0]}")
        ] * self._reads_table
        if not self.has_holes:
            remark = f"root' * root is the cross-product of the rows of {columns[0]}"
            return [
                *found,
                Declaration("real", name("count")),
                Declaration(f"matrix[{width}, {width}]", name("root"), remark),
            ]
        sizes = [Declaration("int<lower=0>", name(size), remark) for size, remark in SIZES.items()]
        ends = [name(f"{run}_{end}") for run in ("unit", "root", "seen") for end in ("from", "to")]
        return [
            *sizes,
            *found,
            Declaration(f"matrix[{name('R')}, {width}]", name("root"), "for each pattern, a root of its cross-product"),
            Declaration(f"array[{name('S')}] int", name("seen"), "for each pattern, the targets that it has"),
            Declaration(f"vector[{name('P')}]", name("count")),
            *(Declaration(f"array[{name('P')}] int", end) for end in ends),
            Declaration(f"array[{self.size}] int", name("pattern")),
        ]

    def table(self, rows: Rows) -> tuple[Floats, list[Pattern]]:
        """The rows as (1, x, y) with zeros in the holes, and their patterns."""
        table = rows.table(self.regression.known, self.outcomes)
        if self.has_holes and not self.latents:
            # A row with no target, which is there for its cluster's own values, passes as complete with no weight.
            table[np.isnan(table[:, -len(self.outcomes) :]).all(axis=1)] = 0
        found = patterns(table)
        return np.nan_to_num(table), found

    def data(self, table: Floats, found: list[Pattern], units: Sequence[int]) -> dict[str, Any]:
        """`units` counts the units of each pattern; they come pattern by pattern."""
        roots = [cross_product_root(table[pattern.rows]) for pattern in found]
        values: dict[str, Any] = {"table": table[in_order(found)]} if self._reads_table else {}
        if not self.has_holes:
            values |= {"count": len(table), "root": square_root(roots[0])}
        else:
            latents = np.ones(len(self.latents), dtype=bool)
            seen = [1 + np.flatnonzero(np.r_[p.observed[self.width - len(self.outcomes) :], latents]) for p in found]
            values |= {"P": len(found), "R": sum(map(len, roots)), "S": sum(map(len, seen))}
            values |= {"root": stack(roots, self.width), "seen": np.concatenate(seen)}
            values |= {"count": [table[p.rows, 0].sum() for p in found]}
            values |= {"pattern": np.repeat(1 + np.arange(len(found)), units)}
            values |= runs("unit", units) | runs("root", [*map(len, roots)]) | runs("seen", [*map(len, seen)])
        return {self.name(key): value for key, value in values.items()}

    def unit_data(self, rows: Rows) -> tuple[dict[str, Any], Ints]:
        """The data where each row is a unit, and the order of the units."""
        table, found = self.table(rows)
        return self.data(table, found, [len(pattern.rows) for pattern in found]), in_order(found)

    @property
    def _solved(self) -> list[int]:
        first = len(self.latents) + len(self.regression.cluster_effects)
        return [*range(len(self.latents)), *(first + list(self.regression.products).index(node) for node in self.loose)]

    def _from_table(self, name: str, weights: str) -> Sum:
        if self.width == 1:  # only the column of ones, so all units are alike
            self._common[name] = f"{weights}[1]"
            return scalar(name)
        self._reads_table = True
        return self.per_unit(name, self.name("table"), weights)

    def _by_pattern(self, name: str, value: str) -> Sum:
        if not self.has_holes:
            return scalar(value)
        self._per_pattern[name] = value
        return vector(name)


SIZES = {"P": "patterns of missing values", "R": "", "S": ""}


def in_order(found: list[Pattern]) -> Ints:
    return np.concatenate([pattern.rows for pattern in found])
