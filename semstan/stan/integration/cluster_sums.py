"""The rows of two-level data as sums of products, for each cluster and pattern of missing values: a cell."""

from typing import Any, NamedTuple

import numpy as np

from semstan.arrays import Ints
from semstan.data.rows import Rows
from semstan.stan.algebra import Sum, vector
from semstan.stan.declarations import Declaration
from semstan.stan.integration.whitening import Whitening
from semstan.stan.names import comment


class Column(NamedTuple):
    """Something that varies from row to row: a column of the whitening's table, or one of its scores."""

    is_score: bool
    place: int


CONSTANT = Column(False, 0)


class ClusterSums:
    def __init__(self, whitening: Whitening) -> None:
        self.whitening, self.names, self.size = whitening, whitening.cells.names, whitening.size
        self._labels = ["1", *("_".join(node.name for node in product) for product in whitening.regression.known)]
        self._tables: dict[int, str] = {}
        self._needs_cross = False

    def of(self, first: Column, second: Column) -> Sum:
        """Each cell's sum of the product of two columns."""
        first, second = sorted((first, second))
        whitening = self.whitening
        if not second.is_score:
            return vector(f"{self._table(first)}[, {second.place + 1}]")
        name = self.names(f"sum_{self._label(first)}{self._label(second)}".rstrip("_"), key=(first, second))
        if not first.is_score:
            return whitening.per_unit(name, self._table(first), whitening.gain(second.place))
        self._needs_cross = True
        return whitening.per_unit(
            name, "cross", f"to_vector({whitening.gain(first.place)} * {whitening.gain(second.place)}')"
        )

    def in_cells(self, per_cluster: Sum) -> Sum:
        return vector(f"{per_cluster}[cell_cluster]") if self.whitening.has_holes else per_cluster

    def by_cluster(self, per_cell: Sum) -> Sum:
        return vector(f"sum_runs(({per_cell})[cell_order], cell_last)") if self.whitening.has_holes else per_cell

    def declarations(self) -> list[Declaration]:
        size, width, has_holes = self.size, self.whitening.width, self.whitening.has_holes
        found = [Declaration("int<lower=1>", size, "cells: a cluster's rows of one pattern")] * has_holes
        found += self.whitening.declarations()
        for place, name in self._tables.items():
            times = f", each times {comment(self._labels[place])}" * bool(place)
            found.append(Declaration(f"matrix[{size}, {width}]", name, f"the sums of those columns{times}"))
        found += [
            Declaration(f"matrix[{size}, {width**2}]", "cross", "their cross-products, flattened")
        ] * self._needs_cross
        return found + has_holes * [
            Declaration(f"array[{size}] int", "cell_cluster"),
            Declaration(f"array[{size}] int", "cell_order", "the cells cluster by cluster"),
            Declaration("array[J] int", "cell_last"),
        ]

    def data(self, rows: Rows, cluster: Ints) -> dict[str, Any]:
        """`cluster` is each row's cluster in the order in which the program has them."""
        table, found = self.whitening.table(rows)
        clusters, pattern = cluster.max() + 1, np.empty(len(rows), dtype=np.intp)
        for number, own in enumerate(found):
            pattern[own.rows] = number
        keys, cell = np.unique(pattern * clusters + cluster, return_inverse=True)
        owner = keys % clusters

        def sums(place: int) -> Any:
            return np.column_stack([np.bincount(cell, column * table[:, place]) for column in table.T])

        values = self.whitening.data(table, found, list(np.bincount(keys // clusters)))
        values |= {name: sums(place) for place, name in self._tables.items()}
        values |= {"cross": np.hstack([sums(place) for place in range(table.shape[1])])} if self._needs_cross else {}
        order = {"cell_order": np.argsort(owner, kind="stable") + 1, "cell_last": np.cumsum(np.bincount(owner))}
        return values | order | {self.size: len(keys), "cell_cluster": owner + 1}

    def _table(self, column: Column) -> str:
        name = self.names(f"sums_by_{self._labels[column.place]}", key=column) if column.place else "sums"
        return self._tables.setdefault(column.place, name)

    def _label(self, column: Column) -> str:
        if column == CONSTANT:
            return ""
        return f"score_{self.whitening.labels[column.place]}_" if column.is_score else f"{self._labels[column.place]}_"
