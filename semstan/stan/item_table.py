"""The log probability of every possible answer to some items of one family, at every node of a grid."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import Rows
from semstan.ir.equations import Equation
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, total
from semstan.stan.columns import family_parameters
from semstan.stan.expressions import Expression, Name, at, infix, joined
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import render

SHORT_TEST = 40  # ordinal items whose joint probability can't come near underflow
LOWER, UPPER = 1.0, 2.0  # the answers of a censored outcome: its limits


class Grid(NamedTuple):
    """A table's variable has these `values` at so many `nodes`, and there are answers in so many `rows`."""

    values: Name
    nodes: Expression
    rows: Name


class Predictor(NamedTuple):
    """The coefficients of one of the items' linear predictors, for each answer."""

    loadings: Expression
    general_loadings: Expression | None
    intercepts: Expression | None


def table_kind(cells: Cells, item: Node) -> str:
    """Items can share a table if this is the same: their family, and for nominal ones their number of categories."""
    family = cells.spec.family_at(item)
    return family.name if family.has_equation else f"{family.name}_{len(cells.spec.categories[item.name])}"


def nodes_for(bifactor: bool) -> Expression:
    """The number of nodes at which an item is evaluated."""
    return infix("Q", "*", "Q") if bifactor else Name("Q")


class ItemTable:
    """The items load on `factor`, and bifactor items on `general` too. `suffix` keeps this table's names apart.

    Without a factor, the grid is one of the sum of an item's terms.
    """

    def __init__(
        self,
        cells: Cells,
        items: Sequence[Node],
        factor: Node | None,
        general: Node | None,
        suffix: Name | str,
        grid: Grid,
    ) -> None:
        self.cells, self.items, self.suffix, self.family = cells, items, suffix, cells.spec.family_at(items[0])
        self.equations = [cells.system[item] for item in items]
        scales = [cells.sd(item) for item in items]
        logits = list(zip(*(equation.logits for equation in self.equations), strict=True))
        thresholds = [cells[index] for equation in self.equations for index in equation.thresholds]
        parameters = zip(*(family_parameters(cells, item) for item in items), strict=True)
        self.code = render(
            "item_table",
            items=items,
            family=self.family,
            s=suffix,
            nodes=grid.nodes,
            rows=grid.rows,
            factor=grid.values,
            own=self._predictor(self.equations, factor, general),
            logits=[self._predictor(each, factor, general) for each in logits],
            general=general and cells.variable(general),
            scales=None if set(scales) == {ONE} else self._by_answer(scales),
            thresholds=cells.vector(thresholds) if thresholds else None,
            n_thresholds=len(thresholds),
            parameters=[*map(self._by_answer, parameters)],
        )
        self.by_row = infix(joined("chosen", suffix), "*", joined("log_p", suffix))
        self.common = [
            joined(name, suffix) for name in ("answers", "item", "below", "above", "counted", "first", "answer_side")
        ]

    def data(self, rows: Rows, nodes: int) -> dict[Name, Any]:
        possible = [self._possible(rows, item) for item in self.items]
        item = np.repeat(np.arange(len(possible)), [*map(len, possible)])
        answer = np.concatenate(possible)
        values = {"answers": len(item), "item": item + 1, "chosen": rows.outcomes(self.items)[:, item] == answer}
        # An item has one threshold fewer than answers; the padding at both ends stands in for those that it lacks.
        above, last = np.arange(len(item)) - item + 2, np.r_[np.diff(item) > 0, True]
        ends = {"below": np.where(answer == 1, 1, above - 1), "above": np.where(last, above[-1], above)}
        if self.family.cumulative:
            values |= ends
        elif self.family.ordinal:  # the thresholds from `below` up to `above` lead to the answer
            first = np.append(np.flatnonzero(answer == 1), len(item)) + 1
            values |= {"first": first, "below": first[item] - item, "above": above - 1, "counted": answer - 1}
        elif self.family.limits:
            values |= {
                "counted": np.where(answer == LOWER, *self.family.limits),
                "answer_side": np.where(answer == LOWER, -1, 1),
            }
        else:
            values["counted"] = answer
        return {joined(name, self.suffix): value for name, value in values.items()}

    def _possible(self, rows: Rows, item: Node) -> Floats:
        if item.name in rows.spec.categories:
            return np.arange(1.0, len(rows.spec.categories[item.name]) + 1)
        if self.family.limits:
            return np.array([LOWER, UPPER])[np.isfinite(self.family.limits)]
        column = rows.dataset.column(item.name)
        return np.unique(column[np.isfinite(column)])

    def _predictor(self, equations: Sequence[Equation], factor: Node | None, general: Node | None) -> Predictor:
        intercepts = [self.cells[equation.intercept] for equation in equations]
        return Predictor(
            self._loadings(equations, factor) if factor else self._by_answer([ONE] * len(equations)),
            self._loadings(equations, general) if general else None,
            self._by_answer(intercepts) if any(intercepts) else None,
        )

    def _loadings(self, equations: Sequence[Equation], factor: Node) -> Expression:
        terms = ([term for term in equation.terms if term.factors == (factor,)] for equation in equations)
        return self._by_answer([total(map(self.cells.coefficient, own)) for own in terms])

    def _by_answer(self, entries: Sequence[Sum]) -> Expression:
        """One entry for each item, repeated for each of its answers."""
        return at(self.cells.vector(entries), joined("item", self.suffix))
