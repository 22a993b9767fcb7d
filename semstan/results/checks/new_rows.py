"""New data for scores and predictions, and the frames that are returned for them."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.data.centring import cluster_means, shifted
from semstan.data.coding import cluster_variables
from semstan.data.column import as_text
from semstan.data.dataset import Clusters, Dataset
from semstan.data.prepare import completed_new
from semstan.errors import SemstanError
from semstan.ir.classes import pooled
from semstan.ir.table import ROW_LEVEL, Spec
from semstan.planning.structure import structure_of
from semstan.results.checks.units import stacked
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
        places = _cluster_keys(fit.spec, fitted).get_indexer(_cluster_keys(fit.spec, new))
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


def with_fitted(spec: Spec, new: Dataset, fitted: Dataset, hidden: Sequence[str]) -> Dataset:
    """The new rows, followed by the fitted rows of their clusters, less the clusters' own values of `hidden`."""
    keys = [_cluster_keys(spec, each) for each in (new, fitted)]
    cluster = keys[0].get_indexer(keys[1])[fitted.unit(spec.top_level)]
    rows = np.flatnonzero(cluster >= 0)
    whole = stacked([new, replace(fitted.take(rows), clusters=(Clusters(cluster[rows], keys[0]),))])
    if (within := fitted.unit_weights(ROW_LEVEL)) is not None:  # as the fit and its scores have them
        whole = replace(whole, weights=np.r_[np.ones(len(new)), within[rows]])
    unit = whole.unit(spec.top_level)
    for name in cluster_variables(spec):  # a cluster has one value: the new rows', or else the fitted one
        column, shared = whole.column(name), np.full(len(keys[0]), np.nan)
        seen = np.flatnonzero(~np.isnan(column) & (name not in hidden))[::-1]
        shared[unit[seen]] = column[seen]
        column[:] = shared[unit]
    return whole


def _cluster_keys(spec: Spec, dataset: Dataset) -> pd.MultiIndex:
    """Group and id. Where ids repeat over groups, a dataset has added the group to each."""
    group, ids = dataset.group[dataset.unit_rows(spec.top_level)], list(map(as_text, dataset.unit_ids(spec.top_level)))
    if spec.user_groups:
        ids = [each.removesuffix(f" ({spec.user_groups[own]})") for each, own in zip(ids, group, strict=True)]
    return pd.MultiIndex.from_arrays([group, ids])


def frame_of(columns: Sequence[tuple[str, Any]], index: pd.Index) -> pd.DataFrame:
    """A frame in which a name that is taken, as by a variable called `f_sd`, gains an underscore."""
    named: dict[str, Any] = {}
    for name, column in columns:
        named[unused(name, named)] = column
    return pd.DataFrame(named).set_axis(index)
