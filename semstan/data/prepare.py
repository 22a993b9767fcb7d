"""From the sources to the rows and columns that a model uses, and to the model that their missing values call for."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from semstan.arrays import Flags
from semstan.data.auxiliary import needs_auxiliaries, saturated_correlates, with_auxiliaries, with_auxiliary_rows
from semstan.data.centring import centred
from semstan.data.checks import check, check_predicting_outcomes
from semstan.data.clock import Clock
from semstan.data.coding import (
    Levels,
    cluster_variables,
    coded,
    coding_notes,
    dummy_levels,
    dummy_origins,
    known_places,
)
from semstan.data.completions import categorical_columns, filled
from semstan.data.constant_series import require_variation
from semstan.data.covariates import (
    add_cluster_means,
    covariate_notes,
    with_cluster_means,
    with_covariate_model,
    without_cluster_means,
)
from semstan.data.dataset import Dataset
from semstan.data.lagged_covariates import trends_of, with_lagged_covariates, with_own_lags, with_sample_means
from semstan.data.loading import read
from semstan.data.missing_codes import refuse_undeclared_codes, refuse_undeclared_codes_in_new
from semstan.data.moderators import fill_unused, require_positive_variances, unknown_parameters
from semstan.data.moments import check_moments_suffice, moments_notes
from semstan.data.occasions import Timetable
from semstan.data.sample import dependencies
from semstan.data.source import Selection, Source
from semstan.data.sparseness import sparse_notes
from semstan.data.survey import NO_WEIGHT, weighted
from semstan.data.times import Times
from semstan.data.units import Units, crossing_notes
from semstan.errors import SemstanError
from semstan.ir.dynamics import needed_covariates
from semstan.ir.hidden import auxiliaries, row_variables, without_auxiliaries, without_outcomes
from semstan.ir.table import Spec
from semstan.options import Options


def prepare(sources: Sequence[Source], spec: Spec, options: Options) -> tuple[Dataset, ...]:
    """The data that `spec` is fitted to, centred and checked: one set for each imputed frame."""
    datasets = centred([_rows_used(source, spec, options) for source in sources], spec, options.centre)
    for dataset in datasets:
        check(dataset, spec)
        later = (*crossing_notes(dataset, spec), *sparse_notes(dataset, spec), *covariate_notes(spec, dataset))
        object.__setattr__(dataset, "notes", (*dataset.notes, *later))  # a copy would compute `sample` again
    return datasets


def _rows_used(source: Source, spec: Spec, options: Options) -> Dataset:
    if source.from_moments:
        check_moments_suffice(source.moments, spec, options.group)
    levels = dummy_levels(source, spec)
    for name in {*spec.observed, *levels}.intersection(source.columns):
        source.require_same_missing(name)
    refuse_undeclared_codes(source, spec, options, levels)
    rows = _Rows(source, spec, options, levels, frozenset())
    for units in rows.units:
        units.require_one_parent()
    rows.repeat_in_clusters()
    rows.notes += [*coding_notes(source, spec, levels), *moments_notes(source.moments)]
    missing = np.isnan(rows.values)
    if missing.any():
        for place in np.flatnonzero(missing.all(axis=0) & rows.keep.any())[:1]:
            raise SemstanError(f"{spec.observed[place]} has no values. Take it out of the model.")
        outcomes = [name in spec.outcomes for name in spec.observed]
        rows.drop("no outcome observed", missing[:, outcomes].all(axis=1) & ~rows.informs_later(missing))
        if options.missing == "listwise":
            rows.drop("missing values (listwise deletion)", (missing & _used(spec)[rows.group]).any(axis=1))
    return rows.dataset()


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
    rows = _Rows(source, spec, options, fitted.dummy_levels, lacking)
    rows.clock = fitted.clock
    rows.repeat_in_clusters()
    for units, known in zip(rows.units, fitted.clusters, strict=False):
        units.spell_as(known)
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
        names = row_variables(row) if row.is_coefficient else (row.lhs,)
        used[row.group, [place[name] for name in names if name in place]] |= row.span is not None or not row.is_zero
    if spec.class_level:  # one class has no rows for its predictors, yet is to be compared with several
        used[:, [place[name] for name in spec.covariates if not used[:, place[name]].any()]] = True
    for group, name in spec.absent:
        used[group, place[name]] = False
    return used


class _Rows:
    """All the rows of a source, while it is decided which of them stay."""

    def __init__(self, source: Source, spec: Spec, options: Options, levels: Levels, lacking: frozenset[str]) -> None:
        self.source, self.spec, self.options, self.levels = source, spec, options, levels
        self.values, self.notes, self.dropped = coded(source, spec, levels, lacking), list[str](), dict[str, int]()
        self.group, self.keep = np.zeros(len(self.values), np.intp), np.ones(len(self.values), bool)
        self.clock: Clock | None = None  # of the fitted data, if these are new
        for weights in source.weights.values():
            self.drop(NO_WEIGHT, weights == 0)
        if options.group is not None:
            places = known_places(source.column(options.group), spec.groups)[source.rows]
            self.group = np.nan_to_num(places, nan=-1).astype(np.intp)
            self.drop(f"missing {options.group}", self.group < 0)
        for group, name in spec.absent:
            self.values[self.group == group, spec.observed.index(name)] = np.nan
        self.notes += fill_unused(spec, self.values, self.group)
        require_positive_variances(spec, self.values, self.group)
        for reason, rows in unknown_parameters(spec, self.values):
            self.drop(reason, rows)
        self.units = [Units.of(source, spec, options, level, self.group) for level in spec.cluster_levels]
        for units in reversed(self.units):
            self.drop(f"missing {units.path[-1]}", units.lacks_id)

    def repeat_in_clusters(self) -> None:
        for name in cluster_variables(self.spec):
            self.units[self.spec.node(name).level - 2].repeat(name, self.values[:, self.spec.observed.index(name)])

    def informs_later(self, missing: Flags) -> Flags:
        """The rows that have a covariate which later occasions depend on, and which is unknown without them."""
        names = needed_covariates(self.spec)
        if not names or self.source.times is None or self.options.missing == "listwise":
            return np.zeros(len(missing), bool)
        keep, notes = self.keep, list(self.notes)
        has_outcome = ~missing[:, [name in self.spec.outcomes for name in self.spec.observed]].all(axis=1)
        if has_outcome.all():
            return has_outcome
        timed = ~np.isnan(self.source.times.numbers[self.source.rows])
        self.keep = keep & has_outcome
        trends = self.dataset().trends if self.keep.any() else {}
        self.keep, self.notes = keep, notes
        return timed & ~missing[:, [name in names and name not in trends for name in self.spec.observed]].all(axis=1)

    def drop(self, reason: str, rows: Flags) -> None:
        if count := int(np.count_nonzero(rows & self.keep)):
            self.dropped[reason] = self.dropped.get(reason, 0) + count
            self.keep &= ~rows

    def dataset(self) -> Dataset:
        if not self.keep.any():
            reasons = "; ".join(f"{count} for {reason}" for reason, count in self.dropped.items())
            raise SemstanError(f"No rows are left, since all were dropped: {reasons}.")
        kept = slice(None) if self.keep.all() else self.keep
        values, group, index = np.asfortranarray(self.values.T[:, kept].T), self.group[kept], self.source.index[kept]
        clusters = tuple(units.clusters(kept, self.group, self.notes) for units in self.units)
        notes, from_moments = tuple(self.notes), self.source.from_moments
        labels = self.source.codebook.titles
        dataset = Dataset(
            self.spec.observed, values, group, index, clusters, self.dropped, notes, from_moments, self.levels, labels
        )
        if self.source.times is not None:
            dataset = self._timed(dataset, self.source.times.take(self.source.rows))
        if self.source.design is None:
            return dataset
        weights = {level: column[kept] for level, column in self.source.weights.items()}
        return weighted(replace(dataset, design=self.source.design.take(kept)), weights)

    def _timed(self, dataset: Dataset, times: Times) -> Dataset:
        def place(row: int) -> str:
            return self.source.row_name(self.source.rows.start + int(row))

        series = self.units[0].codes if self.units else self.group
        lags = {lag for row in self.spec.rows for lag in row.lags if lag}
        dataset = Timetable(times, series, self.options, place).added_to(dataset, self.keep, lags, self.clock)
        return replace(dataset, trends=trends_of(self.spec, dataset)) if lags else dataset


def completed(spec: Spec, sources: Sequence[Source], options: Options) -> tuple[Spec, tuple[Dataset, ...]]:
    """The datasets, and the model with the hidden rows that their missing values call for."""

    def prepared(own: Spec) -> tuple[Dataset, ...]:
        return prepare(sources, own, options)

    extended = with_auxiliaries(spec, sources[0], options) if options.auxiliary else spec
    datasets, listed = prepared(spec if sources[0].from_moments else extended), ", ".join(options.auxiliary)
    if listed and not needs_auxiliaries(spec, datasets[0]):
        note = f"The model's variables have no missing values, so the auxiliary variables ({listed}) are not used."
        extended, datasets = spec, _with_note(prepared(spec), note)
    elif listed:
        # An auxiliary variable says nothing in a group where it is constant, as a category that does not occur there.
        places = product(enumerate(datasets[0].sample.groups), auxiliaries(extended))
        if constant := tuple((group, name) for (group, sample), name in places if dependencies(sample, [name])):
            extended = replace(extended, absent=extended.absent + constant)
            datasets = prepared(extended)
        note = f"Auxiliary variables ({listed}) inform the missing values, by a regression on the model's variables."
        datasets = _with_note(datasets, note)
    require_variation(spec, datasets[0])
    spec, datasets = with_cluster_means(*with_lagged_covariates(extended, datasets))
    spec = with_own_lags(with_covariate_model(with_sample_means(spec, datasets[0]), datasets[0]))
    return with_auxiliary_rows(spec, filled(spec, datasets[0])), datasets


def completed_by_auxiliaries(
    spec: Spec, sources: Sequence[Source], options: Options
) -> tuple[Spec, Options, tuple[Dataset, ...]] | None:
    """The same, with the text's saturated correlates as auxiliary variables; None if it has none, or they can't be."""
    if not (names := saturated_correlates(spec)):
        return None
    options = replace(options, auxiliary=(*options.auxiliary, *names))
    try:
        full, datasets = completed(without_outcomes(spec, names), sources, options)
    except SemstanError:
        return None
    note = (
        f"The covariances of {', '.join(names)} with the indicators are too large for a positive definite residual "
        f"matrix, so the model was fitted with auxiliary={json.dumps(names, ensure_ascii=False)} in their place, "
        "and they are not reported."
    )
    return full, options, _with_note(datasets, note)


def completed_new(
    data: Any, spec: Spec, options: Options, fitted: Dataset, centring: Callable[[Dataset], Dataset]
) -> Dataset:
    """New rows with the `fitted` columns, in their order. Auxiliary variables are not read, and count as missing."""
    own = without_auxiliaries(spec)
    used = {column for column, _ in dummy_origins(own, fitted.dummy_levels).values()}
    levels = {column: known for column, known in fitted.dummy_levels.items() if column in used}
    new = prepare_new(data, without_cluster_means(own), options, replace(fitted, dummy_levels=levels))
    new = add_cluster_means(own, centring(new))
    columns = [new.column(name) if name in new.names else np.full(len(new), np.nan) for name in fitted.names]
    return replace(
        new, names=fitted.names, values=np.array(columns).T, trends=fitted.trends, schedules=fitted.schedules
    )


def _with_note(datasets: tuple[Dataset, ...], note: str) -> tuple[Dataset, ...]:
    return tuple(replace(dataset, notes=(*dataset.notes, note)) for dataset in datasets)
