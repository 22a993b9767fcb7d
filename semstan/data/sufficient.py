"""Sufficient statistics of normal rows, as a root of their cross-product.

A normal likelihood sees rows only through that cross-product. Its root is itself a table of rows, no taller than it is
wide, so whatever reads rows can read it in their place. It also keeps digits that the cross-product would lose.
"""

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import pattern_codes, split_rows


def cross_product_root(table: Floats) -> Floats:
    """No more rows than columns, with the same cross-product; upper triangular if rows were saved. Tables may stack."""
    return np.linalg.qr(table, mode="r") if table.shape[-2] > table.shape[-1] else table


def square_root(table: Floats) -> Floats:
    """The same, with rows of zeros to make it square."""
    root = cross_product_root(table)
    return np.pad(root, ((0, table.shape[1] - len(root)), (0, 0)))


def covariance_root(cov: Floats) -> Floats:
    """`root @ root.mT == cov`. From the correlations' eigenvectors, it exists if `cov` is singular, at any scales."""
    sd = np.sqrt(np.abs(np.diagonal(cov, axis1=-2, axis2=-1)))[..., None]
    unit = np.where(sd > 0, sd, 1)
    variances, axes = np.linalg.eigh(cov / unit / unit.mT)
    return sd * axes * np.sqrt(variances.clip(0))[..., None, :]


def sigma_points(table: Floats, cluster: Ints) -> tuple[Ints, Floats, Floats]:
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
    kinds = np.unique(counts[larger] * (codes.max() + 1) + codes[order[starts[larger]]], return_inverse=True)[1]
    for alike in (larger[part] for part in split_rows(kinds) if len(part)):
        rows = order[starts[alike, None] + np.arange(counts[alike[0]])]
        seen = np.flatnonzero(~np.isnan(table[rows[0, 0]]))
        places = firsts[alike, None] + np.arange(len(seen) + 1)
        points[places[..., None], seen] = _simplex(table[rows[..., None], seen])
    return kept, points, np.repeat(counts / sizes, sizes)


def _simplex(values: Floats) -> Floats:
    """From cells × rows × p, the p + 1 points that have each cell's mean and covariance."""
    from scipy.linalg import helmert

    _, count, size = values.shape
    mean = values.mean(axis=1, keepdims=True)
    return mean + np.sqrt((size + 1) / count) * helmert(size + 1).T @ cross_product_root(values - mean)
