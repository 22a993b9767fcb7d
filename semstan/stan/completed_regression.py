"""The normal part of a marginal plan, for each completion of the rows that lack a category.

A completion's row t = (1, x, y) differs from the first completion's by a `shift` in a few columns. Its squared
standardized residual t'At then differs by 2 * shift' A * midpoint, which needs only those columns of A.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.completions import categorical_columns, run_starts
from semstan.ir.table import Node
from semstan.stan.algebra import ZERO, Sum, vector
from semstan.stan.completions import Copies
from semstan.stan.declarations import Declaration
from semstan.stan.integration.whitening import Whitening, in_order
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import indices
from semstan.stan.names import comment
from semstan.stan.part import render
from semstan.stan.ragged import runs


class CompletedRegression(Whitening):
    """It follows the code of `regression`, whose covariance matrix is there already unless it is `factored`."""

    def __init__(
        self, regression: Regression, outcomes: Sequence[Node], latents: Sequence[Node], factored: bool
    ) -> None:
        super().__init__(regression, outcomes, latents, "M")
        self.name, self.factored = lambda stem: f"{stem}_each", factored
        names = categorical_columns(regression.structure.spec)
        self.moved = [k for k, own in enumerate(regression.known, 1) if any(node.name in names for node in own)]

    def squares(self) -> Sum:
        """The part of the log density that holds no unknown, less the first completion's."""
        if not self.moved:
            return ZERO
        own = f"[{self.name('unit_from')}[p]:{self.name('unit_to')}[p]]" if self.has_holes else ""
        gain = self.name("gain") + (f"[, {len(self.labels) + 1}:]" if self.labels else "")
        self._per_unit["half_squares"] = f"rows_dot_product(shift{own}, midpoint{own} * {gain})"
        return vector("half_squares") * -1

    def code(self) -> str:
        regression, n = self.regression, len(self.labels)
        return render(
            "completed_regression",
            Sigma=regression.name("Sigma"),
            factored=self.factored,
            residual=self.to_residual,
            targets=len(regression.targets),
            width=self.width,
            n=n,
            moved=len(self.moved),
            wanted=indices([*range(self.width, self.width + n), *self.moved]),
            has_holes=self.has_holes,
            per_unit=self._per_unit,
            per_pattern=self._per_pattern,
        )

    def declarations(self) -> list[Declaration]:
        name, table = self.name, f"matrix[M, {self.width}]"
        found = [Declaration(table, name("table"), "the completions' (1, x, y)")] if self._reads_table else []
        if self.moved:
            moved = comment(", ".join(":".join(node.name for node in self.regression.known[k - 1]) for k in self.moved))
            found += [
                Declaration(f"matrix[M, {len(self.moved)}]", "shift", f"from the first completion, in {moved}"),
                Declaration(table, "midpoint", "(1, x, y) halfway to the first completion"),
            ]
        if self.has_holes:
            found += [
                Declaration("int<lower=1>", name("P"), "the completions' patterns of missing outcomes"),
                Declaration("int<lower=1>", name("S")),
                Declaration(f"array[{name('S')}] int", name("seen"), "for each pattern, the targets that it has"),
                *(
                    Declaration(f"array[{name('P')}] int", name(f"{run}_{end}"))
                    for run in ("unit", "seen")
                    for end in ("from", "to")
                ),
                Declaration("array[M] int", name("pattern")),
            ]
        return found

    def completed_data(self, copies: Copies, unit: Ints) -> tuple[dict[str, Any], Ints]:
        """The data, and the order in which they have the completions, which belong to each `unit` in runs."""
        table, found = self.table(copies.rows)
        order, starts = in_order(found), run_starts(unit)
        shift = table - np.repeat(table[starts], np.diff(starts, append=len(unit)), axis=0)
        latents, units = np.ones(len(self.latents), dtype=bool), [len(pattern.rows) for pattern in found]
        seen = [1 + np.flatnonzero(np.r_[p.observed[self.width - len(self.outcomes) :], latents]) for p in found]
        own = {"table": table[order], "P": len(found), "S": sum(map(len, seen)), "seen": np.concatenate(seen)}
        own |= {"pattern": np.repeat(1 + np.arange(len(found)), units)}
        own |= runs("unit", units) | runs("seen", [*map(len, seen)])
        values = {self.name(key): value for key, value in own.items()}
        return values | {"shift": shift[order][:, self.moved], "midpoint": (table - shift / 2)[order]}, order
