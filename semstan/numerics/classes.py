"""Each unit's latent class at given values. Units are those of `spec.class_level`, in the order of the data."""

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.numerics.covariates import covariate_model
from semstan.numerics.likelihood import by_class
from semstan.numerics.membership import Informed, log_shares, log_sum


def class_log_joint(spec: Spec, values: Floats, dataset: Dataset, tolerance: float = 1e-4) -> Floats:
    """The log density of a unit's class and outcomes, given its observed covariates: (..., classes, units)."""
    flat = values.reshape(-1, values.shape[-1])
    found = np.empty((len(flat), spec.classes, len(dataset.unit_rows(spec.class_level))))
    for draws, joint, _ in by_class(spec, flat, dataset, tolerance):
        found[draws] = joint
    return found.reshape(*values.shape[:-1], *found.shape[1:])


def class_probabilities(spec: Spec, values: Floats, dataset: Dataset, tolerance: float = 1e-4) -> Floats:
    """Given all of a unit's data: (..., classes, units)."""
    joint = class_log_joint(spec, values, dataset, tolerance)
    joint -= log_sum(joint, axis=-2)[..., None, :]
    return np.exp(joint, out=joint)


def log_membership(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """The log probability of each class given a unit's observed covariates: (..., classes, units). It is read-only."""
    found = _log_shares(spec, values.reshape(-1, values.shape[-1]), dataset)
    found = found.reshape(*values.shape[:-1], *found.shape[1:])
    return np.broadcast_to(found, (*found.shape[:-1], len(dataset.unit_rows(spec.class_level))))


def class_sizes(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """The mean of those probabilities over the units, by their weights if they have any: (..., classes)."""
    flat, weights = values.reshape(-1, values.shape[-1]), dataset.unit_weights(spec.class_level)
    found = np.empty((len(flat), spec.classes))
    for draws in chunks(len(flat), len(dataset) * spec.classes, 2**22):
        shares = np.exp(_log_shares(spec, flat[draws], dataset))
        found[draws] = np.average(shares, axis=-1, weights=weights if shares.shape[-1] > 1 else None)
    return found.reshape(*values.shape[:-1], spec.classes)


def _log_shares(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    if spec.classes == 1:
        return np.zeros((len(values), 1, 1))
    covariates = covariate_model(spec)
    return log_shares(spec, values, dataset, covariates and Informed(covariates.spec, values[:, covariates.rows]))
