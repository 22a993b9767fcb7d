"""A mixture's data by cell, for code that takes each cell for a group."""

from dataclasses import replace

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Clusters, Dataset
from semstan.data.sample import weights_of
from semstan.ir.table import BETWEEN, Spec


def by_cell(spec: Spec, dataset: Dataset, probabilities: Floats | None = None) -> Dataset:
    """All rows once for each class, class after class, with their cell as their `group` and clusters of their own.

    `probabilities` has a row for each row of the data and a column for each class, and weights the copies.
    Without them every class sees all the data alike, as its default priors must.
    """
    if spec.classes == 1:
        return dataset
    classes, rows = np.divmod(np.arange(spec.classes * len(dataset)), len(dataset))
    copies, clusters = dataset.take(rows), []
    for level, own in enumerate(dataset.clusters, BETWEEN):
        units = np.tile(np.arange(len(own.ids)), spec.classes)
        shares = probabilities[dataset.unit_rows(level)] if probabilities is not None else None
        weights = _weighted(own.weights, units, shares if level == spec.class_level else None)
        clusters.append(Clusters(own.of_row[rows] + classes * len(own.ids), own.ids[units], weights))
    centres = {name: np.tile(own, spec.classes) for name, own in dataset.cluster_centres.items()}
    cells, weights = copies.group * spec.classes + classes, _weighted(dataset.weights, rows, probabilities)
    return replace(copies, group=cells, clusters=tuple(clusters), cluster_centres=centres, weights=weights)


def _weighted(weights: Floats | None, units: Ints, probabilities: Floats | None) -> Floats | None:
    if probabilities is None:
        return weights_of(weights, units)
    return probabilities.T.ravel() * (1.0 if weights is None else weights[units])
