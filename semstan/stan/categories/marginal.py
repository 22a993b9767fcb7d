"""What a marginal plan adds for the incomplete categorical covariates of its units, which are rows or clusters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.completions import categorical_columns, run_starts
from semstan.data.rows import Rows
from semstan.data.sample import weights_of
from semstan.ir.table import Node
from semstan.stan.algebra import ZERO, Sum, total, vector
from semstan.stan.categories.completions import CompletionSum, Copies, copies_of
from semstan.stan.categories.logits import LogitTable
from semstan.stan.code import Code
from semstan.stan.columns import Columns, size_of
from semstan.stan.expressions import Expression, at
from semstan.stan.integration.quadratic import Quadratic, named_predictor
from semstan.stan.integration.whitening import Whitening, in_order
from semstan.stan.linear.regression import Regression
from semstan.stan.literals import indices
from semstan.stan.templates import macros


class CompletedRegression(Whitening):
    """The normal part for each completion. It follows the code of `regression`, which has no Sigma if it is `factored`.

    A completion's row t = (1, x, y) differs from the first completion's by a `shift` in a few columns. Its squared
    standardized residual t'At then differs by 2 * shift' A * midpoint, which needs only those columns of A.
    """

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

    def completed_data(self, copies: Copies) -> tuple[dict[str, Any], Ints]:
        """The data, and the order in which they have the completions."""
        table, found = self.table(copies.rows)
        order, starts = in_order(found), run_starts(copies.original)
        shift = table - np.repeat(table[starts], np.diff(starts, append=len(table)), axis=0)
        own = {"shift": shift[order][:, list(self.moved)], "midpoint": (table - shift / 2)[order]}
        return self.data(table, found) | own, order


class CategorySums:
    """The regression's targets are `outcomes` and then `latents`, as in the plan.

    In the program, `prepared` comes after the regression and before the sum. It defines what `add` has asked for, so it
    is called last.
    """

    def __init__(
        self, regression: Regression, outcomes: Sequence[Node], latents: Sequence[Node] = (), factored: bool = False
    ) -> None:
        structure, spec = regression.structure, regression.structure.spec
        self.cells, self.level, self.write = regression.cells, spec.top_level, macros("categories/marginal")
        self.columns = Columns(self.cells, "M", "_each")
        self.logits = [LogitTable(self.cells, covariate) for covariate in spec.categorical]
        self.completions = CompletionSum("clusters" if spec.multilevel else "rows")
        varied = {Node(name, self.level) for name in categorical_columns(spec)}
        self.nonnormal = [n for n in structure.with_density if varied.intersection(structure.system[n].parents)]
        normal = CompletedRegression(regression, outcomes, latents, factored)
        multiplied = {factor for terms in regression.products.values() for term in terms for factor in term.factors}
        self.normal = normal if normal.moved or varied & multiplied else None
        self._indexes_units = False

    def add(
        self,
        conditioned: Mapping[Node, Sum],
        by_unit: bool,
        lines: list[Code],
        members: Quadratic | None = None,
        weighted: bool = False,
    ) -> Sum:
        """Writes the sum at these values of the `conditioned` latents. It goes to the target, or is returned `by_unit`.

        `members` is what a cluster's rows add to its quadratic form.
        """
        own: list[Code] = []
        relative = self._relative(conditioned, members, own)
        lines.append(self.write.summed(by_unit, size_of(self.level), own, relative, weighted))
        return vector(lines[-1].name) if by_unit else ZERO

    def prepared(self) -> Code:
        """The categories' own model, and the part of each completion's log density that holds no latent."""
        common = total(table.of_completions() for table in self.logits)
        common += self.normal.squares() if self.normal else ZERO
        return self.write.prepared(
            completions=self.completions.declarations,
            by_unit=self._indexes_units,
            columns=self.columns.declarations.values(),
            logit_models=[table.code() for table in self.logits],
            regression=self.normal.code() if self.normal else Code(),
            common=common,
        )

    def data(self, rows: Rows) -> dict[Any, Any]:
        values: dict[Any, Any] = {}
        copies = copies_of(rows, self.level)
        if self.normal:
            values, order = self.normal.completed_data(copies)
            copies = copies.take(order)
        for table in self.logits:
            values |= table.data(rows, copies.rows)
        layout, incomplete = self.completions.data(copies.original)
        place = np.ones(len(rows), dtype=np.intp)
        place[incomplete] = 2 + np.arange(len(incomplete))
        values |= {"incomplete_place": place, "unit_each": copies.original + 1}
        values["incomplete_weight"] = weights_of(rows.unit_weights(self.level), incomplete)
        return values | layout | self.columns.data(copies.rows)

    def _each(self, by_unit: Sum) -> Sum:
        """A value of each unit, repeated for its completions."""
        self._indexes_units |= by_unit.is_vector
        return vector(at(by_unit, "unit_each")) if by_unit.is_vector else by_unit

    def _relative(self, conditioned: Mapping[Node, Sum], members: Quadratic | None, lines: list[Code]) -> Expression:
        density, each = vector("log_completion"), {}
        for node, value in conditioned.items():
            lines.append(self.write.latent(self.cells.variable(node), self._each(value)))
            each[node] = vector(lines[-1].name)
        if self.normal and self.normal.labels:
            form = Quadratic()
            for a, b, coefficient in members.products() if members else ():
                if (a, b) != (None, None):  # the constant is the same for all of a cluster's completions
                    form.add_product(a, b, self._each(coefficient))
            self.normal.add_units(form, each, self.columns.known, lines)
            density += form.log_integral([node for node in self.normal.latents if node not in each], "M", lines)
        for node in self.nonnormal:
            name = self.cells.variable(node, "_each")
            predictor = named_predictor(self.columns.predictor(node, each), name, "M", lines)
            logits = self.columns.named_logits(node, self.columns.logits(node, each), lines)
            density += self.columns.log_p(node, predictor.filled("M"), logits=logits)
        return self.completions.relative(density, lines)
