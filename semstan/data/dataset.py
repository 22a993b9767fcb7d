"""The checked numbers that a model is fitted to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.clock import Clock
from semstan.data.design import Design
from semstan.data.sample import Sample, dependencies, weights_of
from semstan.ir.table import ROW_LEVEL

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Clusters:
    """The units of one level above the rows: each row's cluster, counted from 0, and the clusters' labels.

    A nested level's labels are text, with the parents' ids first: "12/3" for class 3 of school 12.
    `weights` are the clusters' own, and None in data without weights.
    """

    of_row: Ints
    ids: "pd.Index"
    weights: Floats | None = None

    def take(self, rows: Ints) -> "Clusters":
        """The clusters of some rows, in the same order and numbered anew."""
        kept, of_row = np.unique(self.of_row[rows], return_inverse=True)
        return Clusters(of_row, self.ids[kept], weights_of(self.weights, kept))

    def means(self, column: Floats, weights: Floats | None = None) -> Floats:
        seen, count = ~np.isnan(column), self.of_row.max() + 1
        cluster, values = (self.of_row, column) if seen.all() else (self.of_row[seen], column[seen])
        origin = np.full(count, np.nan)  # one of the cluster's own values, so that a constant stays exact
        origin[cluster] = values
        own = weights_of(weights, seen)
        totals = np.bincount(cluster, (values - origin[cluster]) * (1.0 if own is None else own), count)
        sizes = np.bincount(cluster, own, count)
        return origin + totals / np.where(sizes > 0, sizes, 1)


@dataclass(frozen=True)
class Schedule:
    """A covariate's values repeat after `period` occasions, or never if that is 0. A group's series may share them."""

    period: int
    shared: bool


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that are used, in the user's order.

    `values` has a column for each of `names`, with NaN for a missing value and 1, 2, ... for an ordinal item's
    categories. A cluster-level variable is repeated over its cluster's rows. `group` counts from 0. `clusters` has an
    entry for each level above the rows, and no cluster spans two groups. `dropped` counts rows by reason. Rows made
    `from_moments` share only their means and covariances with the user's. `dummy_levels` has the categories of each
    dummy-coded column, the reference first. `labels` are the variable labels of an SPSS or Stata file.
    `centres` and `cluster_centres` are the grand and cluster means that `centre=` took off the values.

    `weights` multiply the rows' log-likelihoods, and have a mean of 1 in the data of a model; a part that is taken
    keeps them. With two levels they are the cluster's weight times the row's in its cluster: see `unit_weights`.
    `design` is there with any of `weights=`, `strata=` and `psu=`.

    With `time=`, each row has its `occasion` on a grid that the `clock` describes; a skipped occasion has no row.
    `trends` has the change per occasion of each covariate that is a straight line in time within every series, and
    `schedules` has those that other rows tell at a skipped occasion.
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
    labels: Mapping[str, str] = field(default_factory=dict)
    centres: Mapping[str, float] = field(default_factory=dict)
    cluster_centres: Mapping[str, Floats] = field(default_factory=dict)
    weights: Floats | None = None
    design: Design | None = None
    occasion: Ints | None = None
    clock: Clock | None = None
    trends: Mapping[str, float] = field(default_factory=dict)
    schedules: Mapping[str, Schedule] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.values)

    def column(self, name: str) -> Floats:
        return self.values[:, self.names.index(name)]

    def columns(self, names: Sequence[str]) -> Floats:
        return self.values[:, [self.names.index(name) for name in names]]

    def centre(self, name: str) -> Floats | float:
        """What to add to a column for the user's own values."""
        return self.cluster_centres[name][self.cluster] if name in self.cluster_centres else self.centres.get(name, 0.0)

    def is_complete(self, name: str) -> bool:
        return bool(self.sample.counts[self.names.index(name)] == len(self))

    def is_constant_in(self, name: str, level: int) -> bool:
        """Whether a column has the same value throughout each unit of a level."""
        means = self.unit_means(level)[:, self.names.index(name)]
        return not (np.abs(self.column(name) - means[self.unit(level)]) > 0).any()

    def distinct_rows(self) -> tuple[Ints, Ints]:
        """The first of each set of rows with the same group and values, and each row's place among those."""
        table = np.column_stack([self.group, np.nan_to_num(self.values, nan=np.inf)])
        _, first, place = np.unique(table, axis=0, return_index=True, return_inverse=True)
        return first, place

    def in_group(self, group: int) -> "Dataset":
        return self.take(np.flatnonzero(self.group == group))

    def take(self, rows: Ints) -> "Dataset":
        values, clusters = self.values.T[:, rows].T, tuple(level.take(rows) for level in self.clusters)
        centres = {name: own[np.unique(self.clusters[0].of_row[rows])] for name, own in self.cluster_centres.items()}
        group, index = self.group[rows], self.index[rows]
        taken = replace(self, values=values, group=group, index=index, clusters=clusters, cluster_centres=centres)
        if self.occasion is not None:
            taken = replace(taken, occasion=self.occasion[rows], clock=self.clock and self.clock.take(rows))
        return taken.with_design_of(self, rows)

    def with_design_of(self, other: "Dataset", rows: Ints) -> "Dataset":
        """With the weights and PSUs that these rows have in `other`."""
        if other.weights is None and other.design is None:
            return self
        return replace(self, weights=weights_of(other.weights, rows), design=other.design and other.design.take(rows))

    @cached_property
    def unweighted(self) -> "Dataset":
        if self.weights is None:
            return self
        return replace(self, weights=None, clusters=tuple(replace(level, weights=None) for level in self.clusters))

    def unit_weights(self, level: int) -> Floats | None:
        """The weights of a level's units, given those above. A cluster's rows have a mean of 1."""
        if level != ROW_LEVEL:
            return self.clusters[level - 2].weights
        above = self.clusters[0].weights if self.clusters else None
        return self.weights if self.weights is None or above is None else self.weights / above[self.cluster]

    @property
    def cluster(self) -> Ints | None:
        """Each row's cluster at the level next above the rows, for methods of one or two levels."""
        return self.clusters[0].of_row if self.clusters else None

    @property
    def series(self) -> Ints:
        """Each row's time series: its innermost cluster, or else its group."""
        return self.clusters[0].of_row if self.clusters else self.group

    def lagged_rows(self, lag: int, group: int) -> tuple[Ints, Ints]:
        """The pairs of a group's rows that are so many occasions apart in one series: the earlier and the later."""
        assert self.occasion is not None
        rows = np.flatnonzero(self.group == group)
        places = self.series[rows] * (np.ptp(self.occasion) + lag + 1) + self.occasion[rows]
        _, earlier, later = np.intersect1d(places + lag, places, assume_unique=True, return_indices=True)
        return rows[earlier], rows[later]

    def trend_at(self, name: str, rows: Ints, steps: Ints | int) -> Floats:
        """The value of one of the `trends`, so many occasions after these rows."""
        return self.column(name)[rows] + self.trends[name] * np.asarray(steps)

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
        return Sample.of(self.names, self.values, self.group, self.weights)

    def level_sample(self, level: int) -> Sample:
        """The moments of a level's units, each counting by its weight: of the rows, or of the clusters' means."""
        return self.sample if level == ROW_LEVEL else self._cluster_samples[level - 2]

    def independent(self, names: Sequence[str], group: int, level: int) -> list[str]:
        """Those of these complete columns that are neither constant nor collinear with earlier ones, in one group."""
        redundant = dependencies(self.level_sample(level).groups[group], names)
        return [name for name in names if name not in redundant]

    def unit_means(self, level: int) -> Floats:
        """A row for each unit, with NaN where it has no value. A cluster-level variable keeps its exact value."""
        return self.values if level == ROW_LEVEL else self._cluster_means[level - 2]

    @cached_property
    def _cluster_samples(self) -> list[Sample]:
        levels = enumerate(self._cluster_means, 2)
        return [
            Sample.of(self.names, means, self.group[self.unit_rows(at)], self.unit_weights(at)) for at, means in levels
        ]

    @cached_property
    def _cluster_means(self) -> list[Floats]:
        return [np.array([level.means(column, self.weights) for column in self.values.T]).T for level in self.clusters]

    @cached_property
    def within_sample(self) -> Sample:
        """The moments of the rows' deviations from the means of their innermost clusters."""
        deviations = self.values - self._cluster_means[0].T[:, self.cluster].T
        return Sample.of(self.names, deviations, self.group, self.weights)
