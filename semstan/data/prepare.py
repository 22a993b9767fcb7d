"""From a source to the rows and columns that a model uses."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Flags, Floats, Ints
from semstan.data.checks import check, check_predicting_outcomes, sparse_notes
from semstan.data.clusters import as_fitted, cluster_codes, cluster_ids, spread
from semstan.data.coding import Levels, coded, coding_notes, dummy_levels, dummy_origins, known_places
from semstan.data.completions import categorical_columns
from semstan.data.covariates import covariate_notes
from semstan.data.dataset import Clusters, Dataset
from semstan.data.moments import check_moments_suffice, moments_notes
from semstan.data.selection import Selection
from semstan.data.source import Source, read
from semstan.data.undeclared_codes import refuse_undeclared_codes, refuse_undeclared_codes_in_new
from semstan.errors import SemstanError
from semstan.ir.table import Spec
from semstan.options import Options


def prepare(source: Source, spec: Spec, options: Options) -> Dataset:
    """The data that `spec` is fitted to, checked."""
    if source.from_moments:
        check_moments_suffice(source.moments, spec, options.group)
    levels = dummy_levels(source, spec)
    for name in {*spec.observed, *levels}.intersection(source.columns):
        source.require_same_missing(name)
    refuse_undeclared_codes(source, spec, options, levels)
    rows = _Rows.read(source, spec, options, levels)
    rows.notes += coding_notes(source, spec, levels)
    rows.notes += moments_notes(source.moments)
    missing = np.isnan(rows.values)
    if missing.any():
        rows.require_values(missing)
        outcomes = [name in spec.outcomes for name in spec.observed]
        rows.drop("no outcome observed", missing[:, outcomes].all(axis=1))
        if options.missing == "listwise":
            rows.drop("missing values (listwise deletion)", (missing & _used(spec)[rows.group]).any(axis=1))
    dataset = rows.dataset()
    check(dataset, spec)
    later = (*sparse_notes(dataset, spec), *covariate_notes(spec, dataset))
    object.__setattr__(dataset, "notes", (*dataset.notes, *later))  # a copy would compute `sample` again
    return dataset


def prepare_new(data: Any, spec: Spec, options: Options, fitted: Dataset) -> Dataset:
    """New rows, coded as the `fitted` ones were. Outcomes may be missing, in some rows or as whole columns.

    A row is dropped only if it lacks its group, its cluster, or a covariate that `spec` has no model for.
    """
    source, *others = read(data, options, Selection.of(options, [*spec.observed, *fitted.dummy_levels]))
    if others or source.from_moments:
        raise SemstanError("New data must be one table of rows, not imputed frames or Moments.")
    outcomes = frozenset(spec.outcomes).union(categorical_columns(spec))
    lacking = outcomes.difference(source.columns, dummy_origins(spec, fitted.dummy_levels, source.columns))
    refuse_undeclared_codes_in_new(source, spec, options, fitted)
    rows = _Rows.read(source, spec, options, fitted.dummy_levels, lacking)
    if rows.ids is not None and fitted.clusters:
        rows.ids = as_fitted(rows.ids, fitted.clusters[0].ids)
    for name, column in zip(spec.observed, rows.values.T, strict=True):
        if name not in outcomes:
            rows.drop(f"missing {name}", np.isnan(column))
    dataset = rows.dataset()
    check_predicting_outcomes(dataset, spec, lacking)
    return dataset


def _used(spec: Spec) -> Flags:
    """For each group and observed variable, whether the group's equations have it."""
    place = {name: index for index, name in enumerate(spec.observed)}
    used = np.zeros((spec.n_groups, len(place)), dtype=bool)
    for row in spec.rows:
        names = (row.outcome.name, *row.predictors) if row.is_coefficient else (row.lhs,)
        used[row.group, [place[name] for name in names if name in place]] |= row.span is not None or not row.is_zero
    for group, name in spec.absent:
        used[group, place[name]] = False
    return used


@dataclass
class _Rows:
    """All the rows of a source, while it is decided which of them stay."""

    source: Source
    spec: Spec
    levels: Levels
    values: Floats
    group: Ints
    keep: Flags
    cluster: Ints | None = None
    ids: pd.Series | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls, source: Source, spec: Spec, options: Options, levels: Levels, lacking: frozenset[str] = frozenset()
    ) -> "_Rows":
        values = coded(source, spec, levels, lacking)
        rows = cls(source, spec, levels, values, np.zeros(len(values), np.intp), np.ones(len(values), bool))
        if options.group is not None:
            places = known_places(source.column(options.group), spec.groups)[source.rows]
            rows.group = np.where(np.isnan(places), -1, places).astype(np.intp)
            rows.drop(f"missing {options.group}", rows.group < 0)
        for group, name in spec.absent:
            values[rows.group == group, spec.observed.index(name)] = np.nan
        if options.cluster is not None:
            column = source.column(options.cluster)
            rows.cluster, rows.ids = cluster_codes(column, source.rows, rows.group), column.series.iloc[source.rows]
            rows.drop(f"missing {options.cluster}", rows.cluster < 0)
            spread(values, rows.cluster, spec, rows.ids)
        return rows

    def require_values(self, missing: Flags) -> None:
        for place in np.flatnonzero(missing.all(axis=0) & self.keep.any())[:1]:
            raise SemstanError(f"{self.spec.observed[place]} has no values. Take it out of the model.")

    def drop(self, reason: str, rows: Flags) -> None:
        if count := int(np.count_nonzero(rows & self.keep)):
            self.dropped[reason] = count
            self.keep &= ~rows

    def dataset(self) -> Dataset:
        if not self.keep.any():
            reasons = "; ".join(f"{count} for {reason}" for reason, count in self.dropped.items())
            raise SemstanError(f"No rows are left, since all were dropped: {reasons}.")
        kept = self.keep if self.dropped else slice(None)
        values, group = self.values.T[:, kept].T, self.group[kept]
        clusters, notes = [], self.notes
        if self.cluster is not None and self.ids is not None:
            of_row = pd.factorize(self.cluster[kept])[0]
            ids, reuse = cluster_ids(self.ids.iloc[kept], of_row, group, self.spec)
            clusters, notes = [Clusters(of_row, ids)], notes + reuse
        return Dataset(
            names=self.spec.observed,
            values=np.asfortranarray(values),
            group=group,
            index=self.source.index[kept],
            clusters=tuple(clusters),
            dropped=self.dropped,
            notes=tuple(notes),
            from_moments=self.source.from_moments,
            dummy_levels=self.levels,
        )
