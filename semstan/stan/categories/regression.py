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
from semstan.stan.algebra import ZERO, Sum
from semstan.stan.categories.completions import Copies
from semstan.stan.code import Code
from semstan.stan.integration.whitening import Whitening, in_order
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import indices
from semstan.stan.templates import macros


class CompletedRegression(Whitening):
    """It follows the code of `regression`, whose covariance matrix is there already unless it is `factored`."""

    def __init__(
        self, regression: Regression, outcomes: Sequence[Node], latents: Sequence[Node], factored: bool
    ) -> None:
        super().__init__(regression, outcomes, latents, "M", "_each")
        self.factored, names = factored, categorical_columns(regression.structure.spec)
        # The columns of the table that differ between completions, with their labels.
        self.moved = {
            place: regression.known_labels[place - 1]
            for place, product in enumerate(regression.known, 1)
            if any(node.name in names for node in product)
        }

    def squares(self) -> Sum:
        """The part of the log density that holds no latent term, less the first completion's."""
        return self.patterns.per_unit(macros("categories/regression").half_squares(self)) * -1 if self.moved else ZERO

    def code(self) -> Code:
        wanted = indices([*range(self.width, self.width + len(self.labels)), *self.moved])
        return macros("categories/regression").completed_regression(self, wanted)

    def completed_data(self, copies: Copies, unit: Ints) -> tuple[dict[str, Any], Ints]:
        """The data, and the order in which they have the completions, which belong to each `unit` in runs."""
        table, found = self.table(copies.rows)
        order, starts = in_order(found), run_starts(unit)
        shift = table - np.repeat(table[starts], np.diff(starts, append=len(unit)), axis=0)
        own = {"shift": shift[order][:, list(self.moved)], "midpoint": (table - shift / 2)[order]}
        return self.data(table, found) | own, order
