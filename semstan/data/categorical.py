"""Incomplete binary and categorical covariates: which they are, and the hidden rows of their multinomial logits.

Each is regressed on the complete covariates and on the categorical ones before it. Within clusters, each of its
logits has a random intercept too.

A skewed covariate with few values counts as categorical. A normal model can't put missing values in a long tail, so
where they go missing by the outcome it overstates the slope: by a fifth for a count with a mean of 0.5. A symmetric
distribution does no such harm, however few its values.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from math import log
from typing import Any

import numpy as np

from semstan.arrays import Ints
from semstan.data.coding import dummy_origins
from semstan.data.completions import completion_counts, filled, require_few_completions
from semstan.data.dataset import Dataset
from semstan.ir.hidden import with_hidden_rows
from semstan.ir.table import Node, Row, Spec
from semstan.ir.variables import LOGIT, Categorical, Distributional

CLUSTER_VARIANCE = 0.5  # the starting value, on the logit scale
FEWEST_FOR_SLOPES = 10  # rows with one value of a numeric covariate; the slopes of rarer ones only slow the sampler
LEAST_SKEWNESS = 1.0
LEAST_MISSING = 0.05  # of the rows, for skewness to matter; fewer hardly move a slope
MOST_VALUES = 10  # for a multinomial model
MOST_COMPLETIONS = 10  # for each row of the data, on average


def categorical_covariates(spec: Spec, dataset: Dataset) -> tuple[Categorical, ...]:
    """Two-valued columns that are missing together and never high together are the dummies of one covariate.

    A skewed column with few values is one too, though it predicts by its value.
    """
    if len(spec.levels) > 2:  # see two_valued.py
        return ()
    origins, found = dummy_origins(spec, dataset.dummy_levels), []
    for number, level in enumerate(spec.levels, 1):
        sets: dict[str, list[str]] = {}
        for name in level.covariates:
            if dataset.is_complete(name) or not is_two_valued(dataset, name):
                continue
            fitting = (key for key, own in sets.items() if key == own[0] and _are_dummies(dataset, [*own, name]))
            key = origins[name][0] if name in origins else next(fitting, name)
            sets.setdefault(key if _are_dummies(dataset, [*sets.get(key, ()), name]) else name, []).append(name)
        found += [_categorical(spec, dataset, key, number, columns) for key, columns in sets.items()]
    completions = completion_counts(found, dataset).prod(axis=0)
    for name, count in skewed(dataset, spec.covariates):
        more = completions * np.where(np.isnan(dataset.column(name)), count, 1)
        if count <= MOST_VALUES and more.mean() <= MOST_COMPLETIONS:
            completions = more
            found.append(_categorical(spec, dataset, name, spec.node(name).level, [name]))
    return tuple(found)


def is_two_valued(dataset: Dataset, name: str) -> bool:
    values = dataset.column(name)
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(low < high) and not ((values > low) & (values < high)).any()


def _are_dummies(dataset: Dataset, names: Sequence[str]) -> bool:
    table = dataset.columns(names)
    together = (np.isnan(table) == np.isnan(table[:, :1])).all()
    return bool(together and (table == np.nanmax(table, axis=0)).sum(axis=1).max() == 1)


def _categorical(spec: Spec, dataset: Dataset, name: str, level: int, columns: list[str]) -> Categorical:
    table = dataset.columns(columns)
    values = np.unique(table[~np.isnan(table[:, 0])], axis=0)
    counts = _counts(spec, dataset, columns, values)
    # The logits are easiest to sample against a reference that is common in every group.
    values = values[np.lexsort((-counts.sum(axis=0), -counts.min(axis=0)))]
    return Categorical(name, level, tuple(columns), tuple(map(tuple, values.tolist())))


def _logits(spec: Spec, dataset: Dataset, covariate: Categorical) -> Iterator[Node]:
    """A node for each category after the reference, named for the list of priors."""
    name, columns, values = covariate.name, covariate.columns, np.array(covariate.values)
    levels = dataset.dummy_levels.get(name, ())
    neither = f"{name}_{levels[0]}" if len(levels) == len(values) else f"not {' or '.join(columns)}"
    for own in values[1:]:
        high = [column for column, is_high in zip(columns, own == values.max(axis=0), strict=True) if is_high]
        category = f"{name} = {own[0]:.15g}" if len(values) > len(columns) + 1 else high[0] if high else neither
        yield Node(_unused(spec, f"logit({category})"), covariate.level)


def _counts(spec: Spec, dataset: Dataset, columns: Sequence[str], values: Any) -> Ints:
    """Rows, by group and category."""
    table = dataset.columns(columns)
    each = [np.bincount(dataset.group[(table == own).all(axis=1)], minlength=spec.n_groups) for own in values]
    return np.column_stack(each)


def _unused(spec: Spec, name: str) -> str:
    while any(name in level for level in spec.levels):
        name += "_"
    return name


def with_categorical_models(spec: Spec, dataset: Dataset) -> Spec:
    spec = replace(spec, categorical=categorical_covariates(spec, dataset))
    if not spec.categorical:
        return spec
    require_few_completions(spec, dataset)
    logits = {node: Distributional(one.name, LOGIT) for one in spec.categorical for node in _logits(spec, dataset, one)}
    spec = replace(spec, distributional={**spec.distributional, **logits})
    whole = filled(spec, dataset)
    complete = set(filter(whole.is_complete, whole.names))
    hidden: list[Row] = []
    for place, covariate in enumerate(spec.categorical):
        own, later = spec.level(covariate.level), {name for one in spec.categorical[place:] for name in one.columns}
        given = [name for name in own.covariates if name in complete - later]
        hidden += _logit_rows(spec, dataset, whole, covariate, given)
        spec = spec.with_level(covariate.level, latents=(*own.latents, *(name for name, _ in spec.logits(covariate))))
    of_rows = [node.name for node in logits if node.is_row_level]
    for level in spec.cluster_levels if of_rows else ():
        parts = [_unused(spec, f"{name} (cluster part)") for name in of_rows]
        given = [name for name in spec.level(level).covariates if name in complete]
        spec = spec.with_level(level, latents=(*spec.level(level).latents, *parts))
        for group in range(spec.n_groups):
            hidden += _slopes(whole, parts, group, level, given)
            hidden += [Row(name, "~", part, group, value=1.0) for name, part in zip(of_rows, parts, strict=True)]
            for one, other in combinations_with_replacement(parts, 2):
                hidden.append(Row(one, "~~", other, group, level, start=CLUSTER_VARIANCE if one == other else 0.0))
    return with_hidden_rows(spec, hidden)


def _logit_rows(
    spec: Spec, dataset: Dataset, whole: Dataset, covariate: Categorical, given: list[str]
) -> Iterator[Row]:
    fewest = FEWEST_FOR_SLOPES if len(covariate.values) > len(covariate.columns) + 1 else 1
    for group, (reference, *counts) in enumerate(_counts(spec, dataset, covariate.columns, covariate.values)):
        for (name, _), count in zip(spec.logits(covariate), counts, strict=True):
            intercept, log_odds = Row(name, "~1", "", group, covariate.level), log((count + 0.5) / (reference + 0.5))
            # A category that a group lacks has no finite estimate there, and counts as half a row.
            yield replace(intercept, start=log_odds) if count else replace(intercept, value=round(log_odds, 1))
            if count >= fewest:
                yield from _slopes(whole, [name], group, covariate.level, given)


def _slopes(whole: Dataset, names: Sequence[str], group: int, level: int, given: list[str]) -> Iterator[Row]:
    predictors = whole.independent(given, group, level)
    return (Row(name, "~", other, group, level, start=0.0) for name in names for other in predictors)


def skewed(dataset: Dataset, names: Iterable[str]) -> Iterator[tuple[str, int]]:
    """The incomplete columns that are clearly skewed (by three standard errors), each with its number of values."""
    for name in names:
        column = dataset.column(name)
        seen = column[~np.isnan(column)]
        if len(seen) > (1 - LEAST_MISSING) * len(column) or (count := len(np.unique(seen))) < 3:
            continue
        skewness = np.mean((seen - seen.mean()) ** 3) / seen.std() ** 3
        if abs(skewness) > max(LEAST_SKEWNESS, 3 * np.sqrt(6 / len(seen))):
            yield name, count
