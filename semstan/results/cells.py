"""The data of each class of a mixture, whose covariates standardize its estimates."""

import numpy as np

from semstan.arrays import Floats
from semstan.data.cells import by_cell
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.classes import class_probabilities, log_membership

DRAWS = 20  # over which the probabilities of membership are averaged
LEAST = 1e-100  # so that a class that holds nobody still has covariates


def weighted_by_class(spec: Spec, dataset: Dataset, values: Floats) -> Dataset:
    """Each row in each cell, weighted by its probability of that class given its covariates."""
    if spec.classes == 1:
        return dataset
    if not spec.covariates:  # nothing is taken from the rows then
        unit = dataset.unit(spec.top_level)
        firsts = unit[np.unique(dataset.group, return_index=True)[1]]
        return by_cell(spec, dataset.take(np.flatnonzero(np.isin(unit, firsts))))
    flat = values.reshape(-1, values.shape[-1])
    some = flat[np.unique(np.linspace(0, len(flat) - 1, DRAWS).astype(np.intp))]
    # A missing category is filled in from the row's outcomes, so the class must be too.
    if spec.categorical:
        shares = class_probabilities(spec, some, dataset)
    else:
        shares = np.exp(log_membership(spec, some, dataset))
    return by_cell(spec, dataset, shares.mean(axis=0).T[dataset.unit(spec.class_level)].clip(LEAST))
