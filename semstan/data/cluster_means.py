"""The cluster means of complete within-level covariates, as hidden covariates for the model of the incomplete ones."""

from dataclasses import replace

import numpy as np

from semstan.data.dataset import Dataset
from semstan.ir.table import BETWEEN, WITHIN, Spec

SUFFIX = " (cluster mean)"
NEGLIGIBLE = 1e-6  # of a column's SD: means that differ by less do so by rounding, as after centring in clusters


def with_cluster_means(spec: Spec, datasets: tuple[Dataset, ...]) -> tuple[Spec, tuple[Dataset, ...]]:
    first, covariates = datasets[0], spec.level(WITHIN).covariates
    complete = [name for name in covariates if not np.isnan(first.column(name)).any()]
    if not spec.two_level or len(complete) == len(covariates):
        return spec, datasets
    varying = first.cluster_sample.sd > NEGLIGIBLE * first.sample.sd
    names = [name + SUFFIX for name in complete if varying[first.names.index(name)]]
    upper = replace(spec.level(BETWEEN), covariates=(*spec.level(BETWEEN).covariates, *names))
    spec = replace(spec, levels=(spec.level(WITHIN), upper))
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
    values = np.column_stack([dataset.values, dataset.cluster_means[:, places][dataset.cluster]])
    return replace(dataset, names=(*dataset.names, *names), values=np.asfortranarray(values))
