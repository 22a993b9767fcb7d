"""The parts of a class's log density that are linear in numbers made from the row, such as dummies for its answers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.rows import Product, Rows
from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, scalar, total
from semstan.stan.code import Code
from semstan.stan.expressions import Expression, Name, Number, at, joined
from semstan.stan.item_table import Grid, ItemTable
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros


class Feature(NamedTuple):
    """`width` columns of the rows, with a class's coefficients for them, which may be the same in all classes."""

    label: Code
    width: int
    coefficients: Expression
    columns: Callable[[Rows], Floats]
    differs: bool = True


class Linear:
    """In the loop over classes, `code` defines what the features' coefficients and the `constant` need."""

    features: Sequence[Feature] = ()
    constant, code = Sum(), Code()
    common: Sequence[Name | str] = ()

    def data(self, rows: Rows) -> dict[Any, Any]:
        return {}


class Membership(Linear):
    """The log odds of a class."""

    def __init__(self, cells: Cells, node: Node) -> None:
        slopes: dict[Product, Sum] = {}
        for term in cells.system[node].terms:
            for product, weight in term.regressors:
                slope = cells.coefficient(term) * (ONE if weight is None else cells[weight])
                slopes[product] = total([slopes.get(product, Sum()), slope])
        self.constant, self.predictors = cells[cells.system[node].intercept], list(slopes)
        self.coefficients = cells.vector([self.constant, *slopes.values()])
        if slopes:
            label, values = macros("mixture/features").predictors(), cells.vector([*slopes.values()])
            self.features = [Feature(label, len(slopes), values, lambda rows: rows.design(self.predictors))]


class Answers(Linear):
    """Ordinal or nominal items of one family that depend on the class alone.

    An item that all rows answer needs no dummy for its first category. So the table's first row has those categories,
    and each of its other rows what one answer changes.
    """

    def __init__(self, cells: Cells, items: Sequence[Node], suffix: str) -> None:
        self.items, write = items, macros("mixture/features")
        sizes = [len(cells.spec.categories[item.name]) for item in items]
        self.item, self.answer = np.repeat(range(len(items)), sizes), np.concatenate([*map(np.arange, sizes)]) + 1
        complete = np.array([item.name not in cells.structure.incomplete for item in items])
        self.is_first = complete[self.item] & (self.answer == 1)
        width, name = int((~self.is_first).sum()), joined("of_answers", suffix)
        # An ItemTable only prints its number of rows, so a constant does for a name.
        grid = Grid(joined("origin", suffix), Number(1), Number(1 + width))  # type: ignore[arg-type]
        self.table = ItemTable(cells, items, None, None, suffix, grid)
        self.code = write.answers(grid.values, self.table.code, name, 1 + width, self.table.by_row)
        self.constant, self.common = scalar(at(name, 1)), [*self.table.common, joined("chosen", suffix)]
        self.features = [Feature(write.dummies(items), width, write.after_first(name), self._dummies)]

    def data(self, rows: Rows) -> dict[Any, Any]:
        others = np.flatnonzero(~self.is_first)
        changes = np.eye(len(self.item))[others] - (self.item[others, None] == self.item) * self.is_first
        return self.table.data(rows.take(np.arange(1)), 1) | {self.common[-1]: np.vstack([self.is_first, changes])}

    def _dummies(self, rows: Rows) -> Floats:
        others = ~self.is_first
        return (rows.outcomes(self.items)[:, self.item[others]] == self.answer[others]).astype(float)


class Profiles(Linear):
    """Normal outcomes that are independent given the class. `means` defines their `mu`.

    A log density is linear in a value and its square. They are centred, so that the squares keep their digits.
    """

    def __init__(self, cells: Cells, outcomes: Sequence[Node], means: Sequence[Code], sds_differ: bool) -> None:
        self.outcomes, write, p = outcomes, macros("mixture/features"), len(outcomes)
        self.code = write.profiles(p, means, cells.vector([cells.sd(node) for node in outcomes]))
        self.common = ["y_centre"]
        self.features = [
            Feature(write.values(outcomes), p, Name("of_values"), self._centred),
            Feature(write.squares(), p, Name("of_squares"), lambda rows: self._centred(rows) ** 2, sds_differ),
        ]
        if cells.structure.incomplete.isdisjoint(node.name for node in outcomes):
            self.constant = scalar(write.all_observed())
        else:
            self.features.append(Feature(write.observed(), p, Name("of_observed"), self._observed))

    def data(self, rows: Rows) -> dict[Any, Any]:
        return {"y_centre": self._centre(rows)}

    def _centre(self, rows: Rows) -> Floats:
        sample = rows.dataset.sample
        return np.nan_to_num(sample.mean[[sample.names.index(node.name) for node in self.outcomes]])

    def _centred(self, rows: Rows) -> Floats:
        return np.nan_to_num(rows.outcomes(self.outcomes) - self._centre(rows))

    def _observed(self, rows: Rows) -> Floats:
        return np.isfinite(rows.outcomes(self.outcomes)).astype(float)
