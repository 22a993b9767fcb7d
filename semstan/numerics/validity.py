"""The rows that must be valid together: an item's thresholds, and a block of covariances."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import equations, residual_blocks
from semstan.ir.table import Spec


def threshold_runs(spec: Spec) -> Iterator[list[int]]:
    """The rows of each item's thresholds in each group, where they must be in order."""
    for group in range(spec.n_groups):
        runs = (equation.thresholds for equation in equations(spec, group).values())
        yield from (rows for rows in runs if rows and spec.is_cut(spec.rows[rows[0]]))


def rising(thresholds: Floats) -> np.ndarray:
    return (np.diff(thresholds) > 0).all(axis=-1)


def covariance_cells(spec: Spec) -> Iterator[tuple[list[str], np.ndarray]]:
    """For each set of covarying residuals in each group, their names and the row of each cell; -1 for a zero."""
    for group in range(spec.n_groups):
        system = equations(spec, group)
        for nodes in (nodes for nodes in residual_blocks(system) if len(nodes) > 1):
            cells = [[system[a].variance if a == b else system[a].covariances.get(b, -1) for b in nodes] for a in nodes]
            yield [node.name for node in nodes], np.array(cells)


def covariance(values: Floats, cells: np.ndarray) -> Floats:
    return np.where(cells < 0, 0.0, values[..., cells])
