"""Sufficient statistics, exact or approximate: a few rows that give the same likelihood as many.

A normal likelihood sees rows only through their cross-product. Its root is itself a table of rows, no taller than it is
wide, so whatever reads rows can read it in their place. It also keeps digits that the cross-product would lose.
"""

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import pattern_codes, split_rows
from semstan.data.sample import weights_of

FEWEST_ROWS = 500  # that are worth replacing by pseudo-rows
WIDTH = 0.25  # of a bin, in SDs
NODES = 4


def cross_product_root(table: Floats, weights: Floats | None = None) -> Floats:
    """No more rows than columns, with the same cross-product; upper triangular if rows were saved. Tables may stack."""
    if weights is not None:
        table = np.sqrt(weights)[..., None] * table
    return np.linalg.qr(table, mode="r") if table.shape[-2] > table.shape[-1] else table


def square_root(table: Floats, weights: Floats | None = None) -> Floats:
    """The same, with rows of zeros to make it square."""
    root = cross_product_root(table, weights)
    return np.pad(root, ((0, table.shape[1] - len(root)), (0, 0)))


def covariance_root(cov: Floats) -> Floats:
    """`root @ root.mT == cov`. From the correlations' eigenvectors, it exists if `cov` is singular, at any scales."""
    sd = np.sqrt(np.abs(np.diagonal(cov, axis1=-2, axis2=-1)))[..., None]
    unit = np.where(sd > 0, sd, 1)
    variances, axes = np.linalg.eigh(cov / unit / unit.mT)
    return sd * axes * np.sqrt(variances.clip(0))[..., None, :]


def sigma_points(table: Floats, cluster: Ints, weights: Floats | None = None) -> tuple[Ints, Floats, Floats]:
    """For each cluster and missingness pattern with p values, at most p + 1 weighted points that have the rows' count,
    means and cross-products. Unlike the rows of a root, they can be read by a model with an intercept.

    Returns for each point a row of its cluster, its values, and its weight.
    """
    codes = pattern_codes(np.isnan(table))
    cells = cluster * (codes.max() + 1) + codes
    order = np.argsort(cells, kind="stable")
    starts = np.flatnonzero(np.diff(cells[order], prepend=-1))
    counts = np.diff(starts, append=len(order))
    sizes = np.minimum(counts, (~np.isnan(table[order[starts]])).sum(axis=1) + 1)
    firsts = sizes.cumsum() - sizes
    kept = order[np.arange(sizes.sum()) + np.repeat(starts - firsts, sizes)]
    points, larger = table[kept], np.flatnonzero(counts > sizes)
    masses = np.repeat((counts if weights is None else np.add.reduceat(weights[order], starts)) / sizes, sizes)
    if weights is not None:  # a cell that keeps its rows keeps their weights
        masses = np.where(np.repeat(counts > sizes, sizes), masses, weights[kept])
    kinds = np.unique(counts[larger] * (codes.max() + 1) + codes[order[starts[larger]]], return_inverse=True)[1]
    for alike in (larger[part] for part in split_rows(kinds) if len(part)):
        rows = order[starts[alike, None] + np.arange(counts[alike[0]])]
        seen = np.flatnonzero(~np.isnan(table[rows[0, 0]]))
        places = firsts[alike, None] + np.arange(len(seen) + 1)
        points[places[..., None], seen] = _simplex(table[rows[..., None], seen], weights_of(weights, rows))
    return kept, points, masses


def _simplex(values: Floats, weights: Floats | None) -> Floats:
    """From cells × rows × p, the p + 1 points that have each cell's mean and covariance."""
    from scipy.linalg import helmert

    _, count, size = values.shape
    if weights is not None:
        weights = weights / weights.mean(axis=1, keepdims=True)
    mean = (values if weights is None else weights[..., None] * values).mean(axis=1, keepdims=True)
    return mean + np.sqrt((size + 1) / count) * helmert(size + 1).T @ cross_product_root(values - mean, weights)


def distinct_rows(table: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Sorted, each with its number of copies or the sum of their weights."""
    rows, which = np.unique(table, axis=0, return_inverse=True)
    return rows, np.bincount(which, weights, len(rows)).astype(float)


def pseudo_rows(table: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """A few rows, with their weights, that stand for many in a sum of a smooth function such as a logit's log odds.

    The column with the most values is binned. Rows that differ only within a bin are replaced by the Gaussian
    quadrature rule of their own values, which has their first seven moments. For a logit that rises by 4 in an SD of
    that column, the error is below 1e-9 for each row.
    """
    rows, counts = distinct_rows(table, weights)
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
    nodes, masses = _gauss_rules(offsets / width, counts[chosen].astype(float), number[cell[chosen]])
    added = np.repeat(corners[crowded], NODES, axis=0)
    added[:, column] += width * nodes.ravel()
    return np.vstack([rows[~chosen], added]), np.r_[counts[~chosen], masses.ravel()]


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
