"""The rows of two-level data as sums of products for each cell: a cluster's rows of one missingness pattern."""

from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.rows import Rows
from semstan.stan.algebra import Sum, vector
from semstan.stan.code import Code, lines
from semstan.stan.expressions import ALL, Name, at, call
from semstan.stan.integration.whitening import Whitening
from semstan.stan.templates import macros


class Column(NamedTuple):
    """Something that varies from row to row: a column of the whitening's table, or one of its scores."""

    is_score: bool
    place: int


CONSTANT = Column(False, 0)


class ClusterSums:
    def __init__(self, whitening: Whitening) -> None:
        self.whitening, self.patterns = whitening, whitening.patterns
        self._labels = [None, *(Name(label, place) for place, label in enumerate(whitening.regression.known_labels))]
        self._tables: dict[int, Code] = {}
        self._needs_cross = False
        self._write = macros("integration/cluster_sums")

    def of(self, first: Column, second: Column) -> Sum:
        """Each cell's sum of the product of two columns."""
        (is_score, i), (has_score, j) = sorted((first, second))
        whitening, write = self.whitening, self._write
        if is_score:
            self._needs_cross = True
            return self.patterns.per_unit(write.score_product_sum(whitening, i, j))
        table = self._tables.setdefault(i, write.sums(whitening, self._labels[i])).name
        if has_score:
            return self.patterns.per_unit(
                write.score_sum(whitening, self._labels[i], table, whitening.labels[j], j + 1)
            )
        return vector(at(table, ALL, j + 1))

    def cell_deviance(self) -> Sum:
        """`Whitening.unit_deviance` for each cell."""
        self._needs_cross = True
        squares = self.patterns.per_unit(self._write.squares(self.whitening))
        return self.whitening.unit_deviance(self.of(CONSTANT, CONSTANT), squares)

    def in_cells(self, per_cluster: Sum) -> Sum:
        return vector(at(per_cluster, "cell_cluster")) if self.patterns.has_missing else per_cluster

    def by_cluster(self, per_cell: Sum) -> Sum:
        if per_cell and self.patterns.has_missing:
            return vector(call("sum_runs", at(per_cell, "cell_order"), "cell_last"))
        return per_cell

    def code(self) -> Code:
        """It follows the code of the regression."""
        cells = self._write.cells(self.whitening, self._tables.values(), self._needs_cross)
        return lines([cells, self.whitening.code()])

    def data(self, rows: Rows, cluster: Ints) -> dict[Any, Any]:
        """`cluster` is each row's cluster in the order in which the program has them."""
        table, found = self.whitening.table(rows)
        clusters, pattern = cluster.max() + 1, np.empty(len(rows), dtype=np.intp)
        for number, own in enumerate(found):
            pattern[own.rows] = number
        keys, cell = np.unique(pattern * clusters + cluster, return_inverse=True)
        owner = keys % clusters

        def sums(place: int) -> Floats:
            return np.column_stack([np.bincount(cell, column * table[:, place]) for column in table.T])

        values: dict[Any, Any] = self.whitening.data(table, found, list(np.bincount(keys // clusters)))
        values |= {declaration.name: sums(place) for place, declaration in self._tables.items()}
        if self._needs_cross:
            values["cross"] = np.hstack([sums(place) for place in range(table.shape[1])])
        order = {"cell_order": np.argsort(owner, kind="stable") + 1, "cell_last": np.cumsum(np.bincount(owner))}
        return values | order | {"C": len(keys), "cell_cluster": owner + 1}
