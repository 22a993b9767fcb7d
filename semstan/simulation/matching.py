"""A mixture's draws and its true values under one numbering of the classes."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.classes import exchangeable, relabelled, slots_of
from semstan.ir.table import Spec
from semstan.numerics.classes import class_sizes
from semstan.results.fitted import Fitted


def matched(fit: Fitted, truth: Floats) -> Fitted:
    """The fit with its classes numbered as the population's that they are nearest to.

    Numbering both by size would not do, since classes of about one size change places from sample to sample.
    """
    spec, values = fit.spec, fit.posterior.values
    for groups, classes in exchangeable(spec):
        slots = slots_of(spec, groups)[:, classes]
        slots = slots[[own.min() >= 0 and not spec.is_membership(spec.rows[own[0]]) for own in slots]]
        draws = values[..., slots].reshape(-1, *slots.shape)
        spread = draws.std(axis=(0, 2)).clip(np.finfo(float).eps)
        gaps = (truth[slots][:, :, None] - np.median(draws, axis=0)[:, None]) / spread[:, None, None]
        order = np.arange(spec.classes)
        order[list(classes)] = np.take(classes, linear_sum_assignment(np.nansum(gaps**2, axis=0))[1])
        values = relabelled(spec, values, order, groups)
    return fit if values is fit.posterior.values else replace(fit, posterior=replace(fit.posterior, values=values))


def by_size(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """Each vector of `values` with its own largest class first. Calibration needs one rule for truth and draws."""
    for groups, classes in exchangeable(spec):
        sizes = class_sizes(spec, values, dataset.take(np.flatnonzero(np.isin(dataset.group, groups))))
        order = np.tile(np.arange(spec.classes), (len(values), 1))
        order[:, classes] = np.take(classes, np.argsort(-sizes[:, classes], axis=1))
        values = relabelled(spec, values, order, groups)
    return values
