"""The checked numbers that a model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.sample import Sample
from semstan.ir.table import ROW_LEVEL

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Clusters:
    """The units of one level above the rows: each row's cluster, counted from 0, and the clusters' labels."""

    of_row: Ints
    ids: "pd.Index"

    def take(self, rows: Ints) -> "Clusters":
        """The clusters of some rows, in the same order and numbered anew."""
        kept, of_row = np.unique(self.of_row[rows], return_inverse=True)
        return Clusters(of_row, self.ids[kept])


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that are used, in the user's order.

    `values` has a column for each of `names`, with NaN for a missing value and 1, 2, ... for an ordinal item's
    categories. A cluster-level variable is repeated over its cluster's rows. `group` counts from 0. `clusters` has an
    entry for each level above the rows, and no cluster spans two groups. `dropped` counts rows by reason. Rows made
    `from_moments` share only their means and covariances with the user's. `dummy_levels` has the categories of each
    dummy-coded column, the reference first.
    """

    names: tuple[str, ...]
    values: Floats
    group: Ints
    index: "pd.Index"
    clusters: tuple[Clusters, ...] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    from_moments: bool = False
    dummy_levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def columns(self, names: Sequence[str]) -> Floats:
        return self.values[:, [self.names.index(name) for name in names]]

    def take(self, rows: Ints) -> "Dataset":
        values, clusters = self.values.T[:, rows].T, tuple(level.take(rows) for level in self.clusters)
        return replace(self, values=values, group=self.group[rows], index=self.index[rows], clusters=clusters)

    @property
    def cluster(self) -> Ints | None:
        """Each row's cluster at the level next above the rows, for methods of one or two levels."""
        return self.clusters[0].of_row if self.clusters else None

    def unit(self, level: int) -> Ints:
        """Each row's unit at a level, counted from 0: the row itself, or its cluster."""
        return np.arange(len(self)) if level == ROW_LEVEL else self.clusters[level - 2].of_row

    def unit_ids(self, level: int) -> "pd.Index":
        return self.index if level == ROW_LEVEL else self.clusters[level - 2].ids

    def unit_rows(self, level: int) -> Ints:
        """One row of each unit of a level."""
        unit = self.unit(level)
        rows = np.zeros(unit.max() + 1, dtype=np.intp)
        rows[unit] = np.arange(len(self))
        return rows

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.names, self.values, self.group)

    @cached_property
    def cluster_sample(self) -> Sample:
        """The moments of the clusters' means, each cluster counting once."""
        assert self.cluster is not None
        group = np.zeros(self.cluster.max() + 1, dtype=np.intp)
        group[self.cluster] = self.group
        return Sample.of(self.names, self.cluster_means, group)

    @cached_property
    def cluster_means(self) -> Floats:
        """A row for each cluster, with NaN where it has no value. A between-level variable keeps its exact value."""
        assert self.cluster is not None
        means = np.empty((self.cluster.max() + 1, len(self.names)), order="F")
        for place, column in enumerate(self.values.T):
            seen = ~np.isnan(column)
            cluster, values = (self.cluster, column) if seen.all() else (self.cluster[seen], column[seen])
            origin = np.full(len(means), np.nan)
            origin[cluster] = values
            totals = np.bincount(cluster, values - origin[cluster], len(means))
            means[:, place] = origin + totals / np.bincount(cluster, minlength=len(means)).clip(1)
        return means

    @cached_property
    def within_sample(self) -> Sample:
        """The moments of the rows' distances from their cluster's means."""
        return Sample.of(self.names, self.values - self.cluster_means.T[:, self.cluster].T, self.group)
