"""What a marginal plan adds for the incomplete categorical covariates of its units, which are rows or clusters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from semstan.data.completions import categorical_columns
from semstan.data.rows import Rows
from semstan.ir.table import WITHIN, Node
from semstan.stan.algebra import ONE, ZERO, Sum, total, vector
from semstan.stan.columns import Columns, size_of
from semstan.stan.completed_regression import CompletedRegression
from semstan.stan.completions import Layers, copies_of
from semstan.stan.declarations import Declaration
from semstan.stan.integration.latent_terms import latent_terms
from semstan.stan.integration.quadratic import Quadratic, named_predictor
from semstan.stan.linear.regression import Regression
from semstan.stan.logit_table import LogitTable
from semstan.stan.part import Line, text


class CategorySums:
    """The regression's targets are `outcomes` and then `latents`, as in the plan.

    `prepared` follows the regression's code. It defines what the sums have asked for, so they are written first.
    """

    def __init__(
        self, regression: Regression, outcomes: Sequence[Node], latents: Sequence[Node] = (), factored: bool = False
    ) -> None:
        self.structure = structure = regression.structure
        self.columns = Columns(regression.cells, "M", "_each")
        self.logits = [LogitTable(regression.cells, covariate) for covariate in structure.spec.categorical]
        self.level = len(structure.spec.levels)
        self.layers = Layers(f"{'rows' if self.level == WITHIN else 'clusters'} that lack a category")
        varied = {Node(name, self.level) for name in categorical_columns(structure.spec)}
        self.items = [node for node in structure.nonnormal if varied.intersection(structure.system[node].parents)]
        normal = CompletedRegression(regression, outcomes, latents, factored)
        multiplied = {factor for terms in regression.products.values() for term in terms for factor in term.factors}
        self.normal = normal if normal.moved or varied & multiplied else None
        self._indices: dict[str, Declaration] = {}

    def prepared(self) -> str:
        """The categories' own model, and all of the completions' densities that holds no latent."""
        lines: list[Line] = [table.code() for table in self.logits]
        lines.append("// So far a missing category was the reference. Now each completion's log density")
        common = total(table.of_completions() for table in self.logits)
        common += self.normal.squares() if self.normal else ZERO
        lines += [self.normal.code()] if self.normal else []
        return text([*lines, Declaration("vector[M]", "log_completion", value=str(common))])

    def statement(self, given: Mapping[Node, Sum], members: Quadratic | None = None) -> str:
        """Adds the sum over the missing categories to the target, at these values of the `given` latents.

        `members` is what a cluster's rows add to its quadratic form.
        """
        lines: list[Line] = []
        relative = self._relative(given, members, lines)
        return text(["{  // Sum over the missing categories", *lines, f"target += sum({relative});", "}"])

    def add(
        self, given: Mapping[Node, Sum], at_nodes: bool, lines: list[Line], members: Quadratic | None = None
    ) -> Sum:
        """Inside a loop over nodes, returns what the sum adds for each unit. Otherwise it goes to the target."""
        if not at_nodes:
            lines.append(self.statement(given, members))
            return ZERO
        size, remark = size_of(self.level), "1 for a complete unit, else 1 + its place among the U"
        self._indices["slot"] = Declaration(f"array[{size}] int", "slot", remark)
        lines += [f"vector[{size}] over_categories;", "{"]
        relative = self._relative(given, members, lines)
        lines += [f"over_categories = append_row(0, {relative})[slot];", "}"]
        return vector("over_categories")

    def declarations(self) -> list[Declaration]:
        return [
            *self.layers.declarations(),
            *(declaration for table in self.logits for declaration in table.declarations()),
            *self._indices.values(),
            *self.columns.declarations.values(),
            *([self.normal.code().block("data")] if self.normal else ()),
        ]

    def data(self, rows: Rows) -> dict[str, Any]:
        values: dict[str, Any] = {}
        copies = copies_of(rows, self.level)
        if self.normal:
            values, order = self.normal.completed_data(copies, copies.original)
            copies = copies.take(order)
        for table in self.logits:
            values |= table.data(rows, copies.rows)
        layers, summed = self.layers.data(copies.original)
        slot = np.ones(len(rows), dtype=np.intp)
        slot[summed] = 2 + np.arange(len(summed))
        return values | layers | self.columns.data(copies.rows) | {"slot": slot, "unit_each": copies.original + 1}

    def _each(self, by_unit: Sum) -> Sum:
        if not by_unit.is_vector:
            return by_unit
        self._indices["unit"] = Declaration("array[M] int", "unit_each", "the unit that each completes")
        return vector(f"{by_unit.factor}[unit_each]")

    def _relative(self, given: Mapping[Node, Sum], members: Quadratic | None, lines: list[Line]) -> str:
        cells, density = self.columns.cells, vector("log_completion")
        each = {node: vector(cells.variable(node, "_each")) for node in given}
        lines += [Declaration("vector[M]", str(each[node]), value=str(self._each(given[node]))) for node in given]
        if self.normal and self.normal.labels:
            form = Quadratic()
            for a, b, coefficient in members.products() if members else ():
                if (a, b) != (None, None):
                    form.add({a: ONE}, {b: ONE}, self._each(coefficient))
            self.normal.add_to(form, latent_terms(self.normal, each, self.columns.known, lines))
            density += form.log_integral([node for node in self.normal.latents if node not in given], "M", lines)
        predictors = {
            node: named_predictor(self.columns.predictor(node, each), cells.variable(node, "_each"), "M", lines)
            for node in self.items
        }
        density += total(vector(self.columns.log_p(node, value.filled("M"))) for node, value in predictors.items())
        return self.layers.relative(density, lines)
