"""The covariates that a time series needs where they are unknown: before it begins, and at skipped occasions.

One that is a straight line in time is known there. Any other gets a hidden autoregression. That is fixed at moment
estimates, since it only fills gaps: so it adds no parameters, and can't fail for dummies or step functions.
It has no gaps to fill where the covariate keeps to a schedule.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.covariates import NEGLIGIBLE, add_cluster_means, mean_name
from semstan.data.dataset import Dataset
from semstan.data.sample import correlation_of
from semstan.data.schedules import schedule_note, schedule_of
from semstan.errors import SemstanError
from semstan.ir.dynamics import dynamic_nodes, lag_row, lagged_in, needed_covariates, with_causes
from semstan.ir.grouping import grouped
from semstan.ir.hidden import with_hidden_rows
from semstan.ir.table import BETWEEN, ROW_LEVEL, Row, Spec
from semstan.ir.text import string_text

EXACT = 1e-7  # of a column's SD: what rounding leaves of a straight line
MOST_PERSISTENT = 0.98  # just short of where the stationary start is approximated
LEAST_NOISE = 0.02  # an innovation's SD as a share of its covariate's, for one that hardly ever changes
SHRINKAGE = 0.9  # keeps the innovations of collinear dummies positive definite
FARTHEST = 20.0  # SDs from a covariate's origin to its mean. A rating or an age is nearer, and a calendar year is not


def trends_of(spec: Spec, dataset: Dataset) -> dict[str, float]:
    """The change per occasion of each complete covariate that has the same one throughout all series."""
    assert dataset.occasion is not None
    found, steps = {}, _deviations(dataset, dataset.occasion.astype(float))
    for name in filter(dataset.is_complete, spec.level(ROW_LEVEL).covariates):
        own = _deviations(dataset, column := dataset.column(name))
        slope = float(own @ steps / (steps @ steps or 1.0))
        if np.abs(own - slope * steps).max() <= EXACT * column.std():
            found[name] = float(f"{slope:.12g}") if np.abs(own).max() > EXACT * column.std() else 0.0
    return found


def _deviations(dataset: Dataset, column: Floats) -> Floats:
    """From the mean of each series."""
    seen, series = ~np.isnan(column), dataset.series
    size = series.max() + 1
    means = np.bincount(series[seen], column[seen], size) / np.bincount(series[seen], minlength=size).clip(1)
    return column - means[series]


def _modelled(spec: Spec, dataset: Dataset) -> list[str]:
    """An incomplete covariate is filled in from all the others."""
    own = [name for name in spec.level(ROW_LEVEL).covariates if name not in dataset.trends]
    return [name for name in own if name in needed_covariates(spec)] if all(map(dataset.is_complete, own)) else own


def with_lagged_covariates(spec: Spec, datasets: tuple[Dataset, ...]) -> tuple[Spec, tuple[Dataset, ...]]:
    """The model with those covariates as hidden outcomes. Imputed frames share the first's estimates."""
    if not spec.has_lags:
        return spec, datasets
    trends = {name: slope for name, slope in datasets[0].trends.items() if all(name in d.trends for d in datasets)}
    first, *_ = datasets = tuple(replace(dataset, trends=trends) for dataset in datasets)
    _require_near_origins(spec, first)
    if not (names := _modelled(spec, first)):
        return spec, datasets
    found = ((name, {schedule_of(one, name) for one in datasets}) for name in names if name in needed_covariates(spec))
    schedules = {name: schedule for name, own in found if len(own) == 1 and (schedule := own.pop())}
    rows = [row for group in range(spec.n_groups) for row in _autoregressions(spec, first, names, group)]
    level = spec.level(ROW_LEVEL)
    others = tuple(name for name in level.covariates if name not in names)
    spec = spec.with_level(ROW_LEVEL, outcomes=(*level.outcomes, *names), covariates=others)
    if spec.multilevel:
        means = (mean_name(spec, name, BETWEEN) for name in names if _has_cluster_means(first, name))
        spec = spec.with_level(BETWEEN, covariates=(*spec.level(BETWEEN).covariates, *means))
    notes = [schedule_note(own, one) for one, own in grouped((one, name) for name, one in schedules.items()).items()]
    if filled := ", ".join(name for name in names if name not in schedules):
        notes += [f"Where unknown, as before a series or at a skipped occasion, an autoregression fills in {filled}."]
    datasets = tuple(
        replace(add_cluster_means(spec, one), notes=(*one.notes, *notes), schedules=schedules) for one in datasets
    )
    return with_hidden_rows(spec, rows), datasets


def _has_cluster_means(dataset: Dataset, name: str) -> bool:
    """Whether they differ, as they don't for a schedule that all share, or after centring on them."""
    place = dataset.names.index(name)
    return bool(dataset.clusters) and dataset.level_sample(BETWEEN).sd[place] > NEGLIGIBLE * dataset.sample.sd[place]


def _autoregressions(spec: Spec, dataset: Dataset, names: Sequence[str], group: int) -> Iterator[Row]:
    earlier, later = dataset.lagged_rows(1, group)
    innovations, sds = [], []
    for name in names:
        column, place = dataset.column(name), dataset.names.index(name)
        slope, noise, own = _estimated(dataset, column, group, (earlier, later))
        innovations.append(own)
        sds.append(max(noise, LEAST_NOISE * float(np.nanstd(column))))
        yield replace(lag_row(name, group), value=slope)
        yield Row(name, "~~", name, group, value=sds[-1] ** 2)
        if _has_cluster_means(dataset, name):
            yield Row(name, "~", mean_name(spec, name, BETWEEN), group, value=round(1 - slope, 2))
            yield Row(name, "~1", "", group, value=0.0)
        else:
            samples = (one for one in (dataset.sample.groups[group], dataset.sample) if one.counts[place])
            mean = next(samples).mean[place]
            yield Row(name, "~1", "", group, value=float((1 - slope) * mean))
    table = np.array(innovations)
    correlation = SHRINKAGE * correlation_of(table @ table.T)
    for one, other in combinations(range(len(names)), 2):
        covariance = correlation[one, other] * sds[one] * sds[other]
        yield Row(names[one], "~~", names[other], group, value=float(covariance))


def _estimated(dataset: Dataset, column: Floats, group: int, pairs: tuple[Ints, Ints]) -> tuple[float, float, Floats]:
    """The autoregression, the innovations' SD, and the innovation of each pair of neighbours, or 0 if it is missing."""
    own = _deviations(dataset, column)
    seen = ~np.isnan(own) & (dataset.group == group)
    paired = ~np.isnan(own[pairs[0]] + own[pairs[1]])
    before, after = (np.where(paired, own[rows], 0.0) for rows in pairs)
    if not (size := (before @ before + after @ after) / 2):
        return 0.0, float(np.sqrt(own[seen] @ own[seen] / max(seen.sum(), 1))), after
    # Deviations from a series' own mean understate both, by about one part in its length.
    spare = max(seen.sum() / len(np.unique(dataset.series[seen])) - 1, 1.0)
    slope = before @ after / size
    slope = round(float(np.clip(slope + (1 + slope) / spare, -MOST_PERSISTENT, MOST_PERSISTENT)), 2)
    innovations = after - slope * before
    return slope, float(np.sqrt(innovations @ innovations / paired.sum() * (1 + 1 / spare))), innovations


def with_own_lags(spec: Spec) -> Spec:
    """A predictor that is split over levels has a hidden model already, which gains a free autoregression."""
    needed = dynamic_nodes(spec)
    variances = (row for row in spec.rows if row.hidden and row.is_variance and row.free and row.outcome in needed)
    return with_hidden_rows(spec, rows) if (rows := [lag_row(row.lhs, row.group) for row in variances]) else spec


def with_sample_means(spec: Spec, dataset: Dataset) -> Spec:
    """For the start of a series. A group that lacks a column takes the mean of all."""
    if not spec.has_lags:
        return spec
    means = np.array([np.where(own.counts > 0, own.mean, dataset.sample.mean) for own in dataset.sample.groups])
    return replace(spec, sample_means=dict(zip(dataset.names, map(tuple, means.T.tolist()), strict=True)))


def _require_near_origins(spec: Spec, dataset: Dataset) -> None:
    """With a random lag, a covariate's mean moves each series by its own multiple: b * mean / (1 - lag)."""
    for row in (row for row in spec.rows if row.lags and row.random):
        feeding = with_causes(spec, lagged_in(row)) - set(lagged_in(row))
        for name, _ in sorted(filter(spec.is_covariate, feeding)):
            mean, sd = np.nanmean(dataset.column(name)), np.nanstd(dataset.column(name))
            if abs(mean) > FARTHEST * sd:
                raise SemstanError(
                    f'{name} lies far from 0 (mean {mean:.6g}, SD {sd:.3g}), and the lag rv("{row.random}") is random. '
                    f"The model would then have all clusters alike at {name} = 0, and far apart in the data. Write "
                    f'centre={{{string_text(name)}: "grand"}}.'
                )
