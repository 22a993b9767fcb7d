"""Partly free blocks of correlations that can be built from partial correlations, and so are always valid.

If the free pairs form a chordal graph, the variables have an order in which the Cholesky factor is zero wherever the
correlation matrix is. Each free entry of the factor is then set by one partial correlation, anywhere in (-1, 1).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from semstan.analysis.priors.covariances import CovarianceBlock
from semstan.arrays import Floats
from semstan.ir.ranges import sampled_range
from semstan.ir.shared import Shared
from semstan.ir.table import Node


@dataclass(frozen=True)
class ChordalBlock:
    """`cells` are the free (row, column) places below the diagonal, row by row. `indices` are their shared rows."""

    nodes: tuple[Node, ...]
    cells: tuple[tuple[int, int], ...]
    indices: tuple[int, ...]

    @property
    def powers(self) -> list[float]:
        """The Jacobian from the partial correlations z is the product of (1 - z^2) to these powers."""
        return [sum((row == i and column > j) or column == i for row, column in self.cells) / 2 for i, j in self.cells]

    def partial_correlations(self, correlations: Floats) -> Floats:
        """From the free correlations, which run along the last axis."""
        rows, columns = np.array(self.cells).T
        matrix = np.tile(np.eye(len(self.nodes)), (*correlations.shape[:-1], 1, 1))
        matrix[..., rows, columns] = matrix[..., columns, rows] = correlations
        root = np.linalg.cholesky(matrix)
        remaining = np.cumsum(np.square(root[..., ::-1]), axis=-1)[..., ::-1]
        return root[..., rows, columns] / np.sqrt(remaining[..., rows, columns])


def chordal_blocks(shared: Shared, blocks: Sequence[CovarianceBlock]) -> Iterator[ChordalBlock]:
    """Those in which some pairs are zero, and all others are free to be any correlation in every group."""
    for block in blocks:
        indices = block.pairs.values()
        if block.direct or len(indices) == len(list(combinations(block.nodes, 2))):
            continue
        ranges = {sampled_range(shared.full, row) for index in indices for row in shared.rows(index)}
        if ranges != {(-1, 1)} or not all(map(shared.everywhere, indices)):
            continue
        neighbours = {node: shared.system[node].covariances for node in block.nodes}
        if order := _elimination_order({node: set(others) for node, others in neighbours.items()}):
            cells = [(i, j) for i, node in enumerate(order) for j in range(i) if order[j] in neighbours[node]]
            yield ChordalBlock(order, tuple(cells), tuple(neighbours[order[i]][order[j]] for i, j in cells))


def _elimination_order(neighbours: dict[Node, set[Node]]) -> tuple[Node, ...]:
    """An order in which each variable's later neighbours are all linked to each other; empty if there is none."""
    left, order = dict(neighbours), list[Node]()

    def is_simplicial(node: Node) -> bool:
        return all(other in left[one] for one, other in combinations(left[node] & left.keys(), 2))

    while left:
        node = next(filter(is_simplicial, left), None)
        if node is None:
            return ()
        order.append(node)
        del left[node]
    return tuple(order)
