"""Each class of a mixture as a group with covariates of its own, which its implied moments rest on."""

from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.cells import by_cell
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.batches import first_to_last
from semstan.numerics.classes import class_probabilities, log_membership
from semstan.numerics.covariates import covariate_model
from semstan.numerics.membership import predictors_of_class

DRAWS = 20  # over which the probabilities of membership are averaged
LEAST = 1e-12  # so that a class that holds nobody still has covariates


def as_groups(spec: Spec, dataset: Dataset, values: Floats) -> tuple[Dataset, Floats]:
    """Each row in each cell, weighted by its probability of that class given its covariates; and the values for that.

    Incomplete covariates have one model in all classes. If anything predicts class, each gets its own fit of that.
    """
    if spec.classes == 1:
        return dataset, values
    is_modelled = covariate_model(spec) is not None
    if not spec.covariates and not is_modelled:  # nothing is taken from the rows then
        unit = dataset.unit(spec.top_level)
        firsts = unit[np.unique(dataset.group, return_index=True)[1]]
        return by_cell(spec, dataset.take(np.flatnonzero(np.isin(unit, firsts)))), values
    flat = values.reshape(-1, values.shape[-1])
    some = flat[first_to_last(len(flat), DRAWS)]
    # A missing category is filled in from the row's outcomes, so the class must be too.
    if spec.categorical and spec.class_level == spec.top_level:
        shares = class_probabilities(spec, some, dataset)
    else:
        shares = np.exp(log_membership(spec, some, dataset))
    cells = by_cell(spec, dataset, shares.mean(axis=0).T[dataset.unit(spec.class_level)].clip(LEAST))
    if is_modelled and predictors_of_class(spec):
        from semstan.numerics.total import fill_hidden  # it imports SciPy

        return cells, fill_hidden(replace(spec, classes=1), values, cells)
    return cells, values
