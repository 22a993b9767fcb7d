"""The data's covariance matrix as a sum over levels, nested or crossed, by Henderson's first method.

The covariance of the units' means, counting each row once, has an expectation that is linear in the levels' matrices.
For nested levels that is the usual analysis of variance. Estimates need not be positive definite.
"""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.data.sample import Sample
from semstan.ir.table import ROW_LEVEL, Spec


def components(spec: Spec, dataset: Dataset, group: int) -> dict[int, Floats]:
    """A matrix of all columns for each level. A column has nothing at the levels below or across from its own."""
    rows = np.flatnonzero(dataset.group == group)
    missing = np.isnan(dataset.values[rows])
    units = {level: dataset.unit(level)[rows] for level in spec.level_numbers}
    covs = {ROW_LEVEL: dataset.sample.groups[group].raw_cov}
    for level in spec.cluster_levels:
        covs[level] = Sample.of((), np.where(missing, np.nan, dataset.unit_means(level)[units[level]])).raw_cov
    homes = np.array([spec.node(name).level if name in spec.observed else ROW_LEVEL for name in dataset.names])
    reach = {home: {home, *spec.levels_above(home)} for home in set(homes.tolist())}
    found, weights = np.zeros((len(units), *covs[ROW_LEVEL].shape)), _weights(units, slice(None))

    def solve(weights: Floats, levels: Sequence[int], one: Ints, other: Ints) -> None:
        own, cells = np.array(levels, np.intp) - 1, np.ix_(one, other)
        given = [covs[level][cells] for level in levels]
        found[np.ix_(own, one, other)] = np.tensordot(np.linalg.pinv(weights[np.ix_(own, own)]), given, 1)

    for one, other in product(reach, reach):
        if common := sorted(reach[one] & reach[other]):
            solve(weights, common, np.flatnonzero(homes == one), np.flatnonzero(homes == other))
    for column in np.flatnonzero(missing.any(axis=0) & ~missing.all(axis=0)):  # its units are smaller
        place = np.array([column])
        solve(_weights(units, ~missing[:, column]), sorted(reach[int(homes[column])]), place, place)
    return dict(zip(spec.level_numbers, found, strict=True))


def _weights(units: Mapping[int, Ints], rows: Flags | slice) -> Floats:
    """How much of each level's covariance (across) is expected in that of each level's means (down)."""
    own = [unit[rows] for unit in units.values()]
    n, sizes = len(own[0]), [np.bincount(unit) for unit in own]
    found = np.ones((len(own), len(own)))  # the rows' values hold all of each
    for i, j in product(range(1, len(own)), range(len(own))):
        if j == 0:
            found[i, j] = np.count_nonzero(sizes[i]) / n
        elif i != j:
            cells, counts = np.unique(own[i] * len(sizes[j]) + own[j], return_counts=True)
            found[i, j] = (counts**2 / sizes[i][cells // len(sizes[j])]).sum() / n
    return found - [np.square(size / n).sum() for size in sizes]
