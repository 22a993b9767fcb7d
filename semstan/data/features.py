"""Numbers that describe each unit, on which a subsample is made to resemble the whole data.

A normal log likelihood is linear in the data's squares and products, so a subsample with the same sums of those has the
same likelihood. Products of latents add higher powers of the main components, and items their categories' counts.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL, Spec

PAIRED = 24  # principal components whose products are features
POWERED = 4  # the first few, whose third and fourth powers are too
WITHIN = 8  # components of a cluster's rows, whose products describe the cluster
HIGHER_WEIGHT = 0.5  # of those powers, which bear less on a likelihood than the squares do
UNITS_AT_ONCE = 4096
NEGLIGIBLE = 1e-8  # variance of a component of standardized columns


class Features:
    """Of the rows of one group, or of its clusters. `leverage` is large for an outlier and for a rare category.

    With sampling weights, leverage and features are multiplied by them, and the weight is one more feature.
    """

    def __init__(self, spec: Spec, dataset: Dataset, level: int) -> None:
        values, marks = dataset.values, _marks(spec, dataset)
        if level != ROW_LEVEL:
            values, marks = _of_clusters(dataset, level, marks)
        self._columns, self._marks = _standardized(values), _standardized(marks)
        self._rotation = _whitening(self._columns)
        squares = np.square(self._columns @ self._rotation)
        linear = 1 + squares.sum(axis=1) + np.square(self._marks).sum(axis=1)
        nonlinear = 1 + squares[:, :POWERED].sum(axis=1) ** 2
        self.leverage: Floats = linear / linear.mean() + nonlinear / nonlinear.mean()
        self._weights = weights = dataset.unit_weights(level)
        if weights is not None:
            self._weights = weights = weights / weights.mean()
            self.leverage *= weights
        self._rotation = self._rotation[:, :PAIRED]
        count = len(values)
        chunks = (self._raw(slice(start, start + UNITS_AT_ONCE)) for start in range(0, count, UNITS_AT_ONCE))
        sums = np.sum([[chunk.sum(axis=1), np.einsum("ij,ij->i", chunk, chunk)] for chunk in chunks], axis=0)
        self._mean = sums[0] / count
        self._scale = 1 / np.sqrt(np.maximum(sums[1] / count - self._mean**2, NEGLIGIBLE))
        self._scale[len(self._scale) - len([*self._powers()]) :] *= HIGHER_WEIGHT

    def of(self, units: Ints) -> Floats:
        """Unit × feature, each with a mean of 0 over all units."""
        features = (self._raw(units).T - self._mean) * self._scale
        if self._weights is None:
            return features
        weights = self._weights[units, None]
        return np.hstack([weights * features - self._weighted_mean, weights - 1])

    @cached_property
    def _weighted_mean(self) -> Floats:
        assert self._weights is not None
        parts = [slice(start, start + UNITS_AT_ONCE) for start in range(0, len(self._weights), UNITS_AT_ONCE)]
        sums = np.sum([self._raw(part) @ self._weights[part] for part in parts], axis=0)
        return (sums / len(self._weights) - self._mean) * self._scale

    def _raw(self, units: Ints | slice) -> Floats:
        columns = self._columns[units].T
        components = self._rotation.T @ columns
        first, second = np.triu_indices(len(components))
        powers = [np.prod(components[list(factors)], axis=0) for factors in self._powers()]
        return np.vstack([columns, columns**2, self._marks[units].T, components[first] * components[second], *powers])

    def _powers(self) -> Iterator[tuple[int, ...]]:
        for degree in (3, 4):
            yield from combinations_with_replacement(range(min(POWERED, self._rotation.shape[1])), degree)


def _marks(spec: Spec, dataset: Dataset) -> Floats:
    """Indicators of each incomplete column's missing values, each item's categories, and censored values."""
    marks = [np.isnan(dataset.column(name)) for name in dataset.names if not dataset.is_complete(name)]
    for name in (name for name in dataset.names if name in spec.categories):
        marks += [dataset.column(name) == category for category in range(1, len(spec.categories[name]) + 1)]
    marks += [dataset.column(name) == value for name in dataset.names for value in spec.family(name).point_masses]
    return np.array(marks, dtype=float).reshape(-1, len(dataset)).T


def _of_clusters(dataset: Dataset, level: int, marks: Floats) -> tuple[Floats, Floats]:
    """Each cluster's size, means and covariances within; and its counts of the marks."""
    cluster, means = dataset.unit(level), dataset.unit_means(level)
    sizes, within = np.bincount(cluster), _standardized(dataset.values - means[cluster])
    components = _whitening(within)[:, :WITHIN].T @ within.T
    products = [np.bincount(cluster, a * b) / sizes for a, b in combinations_with_replacement(components, 2)]
    counts = np.array([np.bincount(cluster, mark) for mark in marks.T]).reshape(-1, len(sizes)).T
    return np.column_stack([sizes, means, *products]), counts


def _standardized(values: Floats) -> Floats:
    """With 0 for a missing value, and without the columns that don't vary."""
    seen = ~np.isnan(values)
    centred = np.where(seen, values - np.nansum(values, axis=0) / seen.sum(axis=0).clip(1), 0.0)
    sd = centred.std(axis=0)
    return centred[:, sd > 0] / sd[sd > 0]


def _whitening(columns: Floats) -> Floats:
    """The matrix that gives the standardized principal components, the largest first."""
    variances, axes = np.linalg.eigh(columns.T @ columns / len(columns))
    kept = variances > NEGLIGIBLE
    return (axes[:, kept] / np.sqrt(variances[kept]))[:, ::-1]
