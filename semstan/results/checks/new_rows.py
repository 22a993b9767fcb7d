"""New data for scores and predictions, and the frames that are returned for them."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.centring import cluster_means, shifted
from semstan.data.coding import cluster_variables
from semstan.data.column import as_text
from semstan.data.dataset import Clusters, Dataset
from semstan.data.new_occasions import on_fitted_grids
from semstan.data.prepare import completed_new
from semstan.errors import SemstanError
from semstan.ir.classes import pooled
from semstan.ir.hidden import hidden_variables
from semstan.ir.table import BETWEEN, ROW_LEVEL, Spec
from semstan.planning.structure import structure_of
from semstan.results.checks.units import chosen_level, stacked, with_context
from semstan.results.fitted import Fitted
from semstan.results.quantities import unused


def new_rows(fit: Fitted, data: Any, new_clusters: bool = False) -> Dataset:
    fitted = fit.datasets[0]
    dataset = completed_new(data, pooled(fit.spec), fit.options, fitted, lambda new: _centred(fit, new, new_clusters))
    if dataset.dropped:
        reasons = ", ".join(f"{count:,} for {reason}" for reason, count in dataset.dropped.items())
        warnings.warn(f"Rows of the new data are left out: {reasons}.", stacklevel=4)
    if fitted.from_moments and (np.abs(fitted.sample.mean) < 1e-9 * fitted.sample.sd).all():
        warnings.warn("The model was fitted to Moments without means, so new data must be centred.", stacklevel=4)
    return dataset


def _centred(fit: Fitted, new: Dataset, new_clusters: bool) -> Dataset:
    """On the fit's own means. A cluster that it doesn't know has the mean of its new rows."""
    fitted, within = fit.datasets[0], {}
    for name in fitted.cluster_centres:
        known = np.mean([each.cluster_centres[name] for each in fit.datasets], axis=0)
        places = _cluster_keys(fit.spec, fitted, BETWEEN).get_indexer(_cluster_keys(fit.spec, new, BETWEEN))
        means = np.where((places < 0) | new_clusters, np.nan, known[places])
        within[name] = np.where(np.isnan(means), cluster_means(new, name), means)
        if (np.bincount(new.clusters[0].of_row)[np.isnan(means)] == 1).any():
            warnings.warn(f"A new cluster has one row, so its {name} is 0 once centred in it.", stacklevel=7)
    return shifted(new, fitted.centres, within) if fitted.centres or within else new


def incomplete_predictors(spec: Spec, dataset: Dataset, discrete_only: bool = False) -> list[str]:
    """The non-normal outcomes that predict by their observed value and have missing values."""
    found = []
    for group in range(spec.n_groups):
        model = structure_of(spec, group)
        for node in model.linked:
            missing = np.isnan(dataset.column(node.name)[dataset.group == spec.group_of(group)]).any()
            if missing and node in model.predictors and not (discrete_only and model.families[node].additive):
                found.append(node.name)
    return found


def refuse_incomplete_predictors(spec: Spec, dataset: Dataset, what: str, discrete_only: bool = False) -> None:
    for name in incomplete_predictors(spec, dataset, discrete_only):
        raise SemstanError(
            f"{what} needs {name} in every row, since it predicts other variables by its observed value."
        )


def with_categories(spec: Spec, name: str, column: Floats) -> Any:
    """A column with an ordinal or nominal outcome's codes replaced by its categories."""
    if name not in spec.categories:
        return column
    kind = pd.CategoricalDtype(list(spec.categories[name]), ordered=spec.family(name).ordinal)
    return pd.Categorical.from_codes(np.nan_to_num(column).astype(np.intp) - 1, dtype=kind)


def new_levels(fit: Fitted, clusters: str | Mapping[Any, str]) -> set[int]:
    """The levels whose units count as new whatever their ids. So do those inside such a level."""
    kinds = list(clusters.values()) if isinstance(clusters, Mapping) else [clusters]
    for kind in (kind for kind in kinds if not isinstance(kind, str) or kind not in ("fitted", "new")):
        raise SemstanError(f'clusters must be "fitted" or "new", not {kind!r}.')
    if not isinstance(clusters, Mapping):
        return set(fit.spec.cluster_levels if clusters == "new" else ())
    by_level = {chosen_level(fit, level): kind for level, kind in clusters.items()}
    new = {own for level, kind in by_level.items() if kind == "new" for own in (level, *fit.spec.levels_inside(level))}
    for level in (level for level in new if by_level.get(level) == "fitted"):
        raise SemstanError(f'The {fit.spec.level_name(level)} level lies inside a new one, so it can\'t be "fitted".')
    return new - {ROW_LEVEL}


def with_fitted(
    spec: Spec, new: Dataset, fitted: Dataset, hidden: Sequence[str], unknown: Collection[int] = ()
) -> Dataset:
    """The new rows, followed by the fitted rows that inform their clusters, less the clusters' own values of `hidden`.

    The new rows' units keep their numbers. At the `unknown` levels, none of them is a fitted one.
    """
    units, shares_one = [], np.zeros(len(fitted), dtype=bool)
    for level in spec.cluster_levels:
        ours, theirs = (_cluster_keys(spec, each, level) for each in (new, fitted))
        place = np.full(len(theirs), -1) if level in unknown else ours.get_indexer(theirs)
        units.append(np.where(place < 0, len(ours) + np.arange(len(theirs)), place)[fitted.unit(level)])
        shares_one |= place[fitted.unit(level)] >= 0
    rows = with_context(spec, fitted, shares_one if units else np.isin(fitted.group, new.group))
    if spec.has_lags:  # a new row takes the place of the fitted one at its occasion
        series = units[0] if units else fitted.group
        new = on_fitted_grids(new, fitted, series)
        taken = pd.MultiIndex.from_arrays([new.series, new.occasion])
        rows = rows[~pd.MultiIndex.from_arrays([series, fitted.occasion])[rows].isin(taken)]
    joined = (
        np.unique(np.r_[own.of_row, unit[rows]], return_inverse=True)
        for own, unit in zip(new.clusters, units, strict=True)
    )
    clusters = tuple(Clusters(of_row, pd.Index(numbers)) for numbers, of_row in joined)
    whole = replace(stacked([new, fitted.take(rows)]), clusters=clusters)
    if (within := fitted.unit_weights(ROW_LEVEL)) is not None:  # as the fit and its scores have them
        whole = replace(whole, weights=np.r_[np.ones(len(new)), within[rows]])
    for name in cluster_variables(spec):  # a cluster has one value: the new rows', or else the fitted one
        level = spec.node(name).level
        column, unit, shared = whole.column(name), whole.unit(level), np.full(len(whole.unit_ids(level)), np.nan)
        seen = np.flatnonzero(~np.isnan(column) & ~((unit < len(new.unit_ids(level))) & (name in hidden)))
        seen = seen if spec.has_lags and name in hidden_variables(spec) else seen[::-1]  # a covariate's mean stays
        shared[unit[seen]] = column[seen]
        column[:] = shared[unit]
    return whole


def _cluster_keys(spec: Spec, dataset: Dataset, level: int) -> pd.MultiIndex:
    """Group and id. Where ids repeat over groups, a dataset has added the group to each."""
    group, ids = dataset.group[dataset.unit_rows(level)], list(map(as_text, dataset.unit_ids(level)))
    if spec.user_groups:
        ids = [each.removesuffix(f" ({spec.user_groups[own]})") for each, own in zip(ids, group, strict=True)]
    return pd.MultiIndex.from_arrays([group, ids])


def frame_of(columns: Sequence[tuple[str, Any]], index: pd.Index) -> pd.DataFrame:
    """A frame in which a name that is taken, as by a variable called `f_sd`, gains an underscore."""
    named: dict[str, Any] = {}
    for name, column in columns:
        named[unused(name, named)] = column
    return pd.DataFrame(named).set_axis(index)
