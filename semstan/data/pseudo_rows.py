"""A few weighted rows that stand for many in a sum of a smooth function, such as a logit model's log total odds.

Rows that differ only a little, and only in one column, are replaced by the Gaussian quadrature rule of their own
values. It has their first seven moments. For a logit that rises by 4 in an SD of that column, the error is below 1e-9
for each row.
"""

import numpy as np

from semstan.arrays import Floats, Ints

FEWEST_ROWS = 500  # that are worth replacing
WIDTH = 0.25  # of a bin, in SDs
NODES = 4


def pseudo_rows(table: Floats) -> tuple[Floats, Floats]:
    """Rows and their weights. The column with the most values is the one that is binned."""
    rows, counts = np.unique(table, axis=0, return_counts=True)
    if len(rows) < FEWEST_ROWS:
        return rows, counts.astype(float)
    column = int(np.argmax([len(np.unique(values)) for values in rows.T]))
    width, corners = WIDTH * table[:, column].std(), rows.copy()
    corners[:, column] = np.floor(rows[:, column] / width) * width
    corners, cell, sizes = np.unique(corners, axis=0, return_inverse=True, return_counts=True)
    crowded = sizes > 2 * NODES
    chosen, number = crowded[cell], crowded.cumsum() - 1
    if not chosen.any():
        return rows, counts.astype(float)
    offsets = rows[chosen, column] - corners[cell[chosen], column]
    nodes, weights = _gauss_rules(offsets / width, counts[chosen].astype(float), number[cell[chosen]])
    added = np.repeat(corners[crowded], NODES, axis=0)
    added[:, column] += width * nodes.ravel()
    return np.vstack([rows[~chosen], added]), np.r_[counts[~chosen], weights.ravel()]


def _gauss_rules(values: Floats, weights: Floats, cell: Ints) -> tuple[Floats, Floats]:
    """Each cell's nodes and weights, from the recurrence of its orthonormal polynomials (Golub and Welsch)."""
    mass = np.bincount(cell, weights)
    jacobi = np.zeros((len(mass), NODES + 1, NODES + 1))
    before, polynomial = np.zeros_like(values), np.sqrt(weights / mass[cell])
    for degree in range(NODES):
        jacobi[:, degree, degree] = centre = np.bincount(cell, values * polynomial**2)
        following = (values - centre[cell]) * polynomial - before
        norm = np.sqrt(np.bincount(cell, following**2))
        jacobi[:, degree + 1, degree] = norm = np.where(norm > 1e-6, norm, 0)  # values that differ only by rounding
        before, polynomial = norm[cell] * polynomial, following / np.where(norm > 0, norm, np.inf)[cell]
    nodes, vectors = np.linalg.eigh(jacobi[:, :NODES, :NODES])
    return nodes, mass[:, None] * vectors[:, 0] ** 2
