"""The random intercepts of incomplete within-level covariates.

Such a covariate is not split: it predicts by its whole value, as it does when complete. But its cluster's other rows
say much about a missing value, and without them the clusters' differences would be taken for error in the outcome.
Covariates may go together differently within and between clusters, so the intercepts have regressions of their own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from semstan.data.dataset import Dataset
from semstan.ir.hidden import with_hidden_rows
from semstan.ir.table import BETWEEN, WITHIN, Row, Spec

SUFFIX = " (cluster mean)"
NEGLIGIBLE = 1e-6  # of a column's SD: means that differ by less do so by rounding, as after centring in clusters


def with_cluster_parts(spec: Spec, dataset: Dataset, names: Sequence[str], between: Sequence[str]) -> Spec:
    """`names` are the incomplete within-level covariates, and `between` all covariates of the between level."""
    if not names:
        return spec
    parts = {name: f"{name} (cluster part)" for name in names}
    rows = [row for group in range(spec.n_groups) for row in _rows(spec, dataset, group, parts, between)]
    return with_hidden_rows(spec.with_level(BETWEEN, latents=(*spec.level(BETWEEN).latents, *parts.values())), rows)


def _rows(spec: Spec, dataset: Dataset, group: int, parts: dict[str, str], between: Sequence[str]) -> Iterator[Row]:
    complete = spec.level(BETWEEN).covariates
    redundant = set(complete).difference(dataset.independent(complete, group, BETWEEN))
    regressed = {(row.lhs, row.rhs) for row in spec.rows if row.hidden and row.op == "~" and row.group == group}
    for name, part in parts.items():
        yield Row(name, "~", part, group, WITHIN, value=1.0)
        yield Row(part, "~1", "", group, BETWEEN, value=0.0)
        yield from (Row(part, "~", other, group, BETWEEN) for other in between if other not in redundant)
        for other in filter(spec.is_split, spec.observed):
            if (other, name) in regressed:
                yield Row(other, "~", part, group, BETWEEN)
    for one, other in combinations_with_replacement(parts.values(), 2):
        yield Row(one, "~~", other, group, BETWEEN)


def with_cluster_means(spec: Spec, datasets: tuple[Dataset, ...]) -> tuple[Spec, tuple[Dataset, ...]]:
    """The cluster means of the complete within-level covariates, as hidden predictors of the random intercepts."""
    first, covariates = datasets[0], spec.level(WITHIN).covariates
    complete = list(filter(first.is_complete, covariates))
    if not spec.multilevel or len(complete) == len(covariates):
        return spec, datasets
    varying = first.level_sample(BETWEEN).sd > NEGLIGIBLE * first.sample.sd
    names = [name + SUFFIX for name in complete if varying[first.names.index(name)]]
    spec = spec.with_level(BETWEEN, covariates=(*spec.level(BETWEEN).covariates, *names))
    return spec, tuple(add_cluster_means(spec, dataset) for dataset in datasets)


def without_cluster_means(spec: Spec) -> Spec:
    """`spec` with only those covariates that are read from the user's data."""
    levels = (
        replace(level, covariates=tuple(name for name in level.covariates if not name.endswith(SUFFIX)))
        for level in spec.levels
    )
    return replace(spec, levels=tuple(levels))


def add_cluster_means(spec: Spec, dataset: Dataset) -> Dataset:
    names = [name for name in spec.observed if name not in dataset.names]
    if not names:
        return dataset
    places = [dataset.names.index(name.removesuffix(SUFFIX)) for name in names]
    values = np.column_stack([dataset.values, dataset.unit_means(BETWEEN)[:, places][dataset.unit(BETWEEN)]])
    return replace(dataset, names=(*dataset.names, *names), values=np.asfortranarray(values))
