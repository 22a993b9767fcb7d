"""The likelihood with all its constants and every latent variable integrated out, given the observed covariates.

`tolerance` bounds the error of each unit's log-likelihood under quadrature; importance sampling, which takes over
beyond three dimensions, aims at its square root as a standard error. Either gives up at some finest rule, and the
reported error then says so.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.blocks import MANY_DRAWS, Units, blocks
from semstan.numerics.hidden import covariate_model, fill_hidden
from semstan.numerics.integrand import integrands
from semstan.numerics.integration import integrate
from semstan.numerics.structure import unit_rows

__all__ = ["LogLikelihood", "fill_hidden", "log_likelihood", "pointwise"]


class LogLikelihood(NamedTuple):
    """`error` is a standard error (sampling) or an estimate on the safe side (quadrature); 0 where `value` is exact."""

    value: Floats
    error: Floats


def pointwise(spec: Spec, values: Floats, dataset: Dataset, tolerance: float = 1e-4) -> LogLikelihood:
    """For each draw and unit (..., units): the rows in the dataset's order or, with two levels, the clusters."""
    flat = values.reshape(-1, values.shape[-1])
    count = len(unit_rows(dataset, len(spec.levels)))
    value, error = np.zeros((len(flat), count)), np.zeros((len(flat), count))
    condensed = spec.two_level and len(flat) >= MANY_DRAWS
    for units, draws, part in _parts(spec, flat, dataset, tolerance, condensed):
        value[draws, units.places] += part.value
        if part.error.any():
            error[draws, units.places] = part.error
    return LogLikelihood(*(array.reshape(*values.shape[:-1], count) for array in (value, error)))


def log_likelihood(spec: Spec, values: Floats, dataset: Dataset, tolerance: float = 1e-6) -> LogLikelihood:
    """The total for each draw. In a linear model a draw costs the same however many rows there are."""
    flat = values.reshape(-1, values.shape[-1])
    value, bound, variance = np.zeros((3, len(flat)))
    for units, draws, part in _parts(spec, flat, dataset, tolerance, len(flat) >= MANY_DRAWS):
        value[draws] += part.value @ units.weights
        if any(level.is_sampled for level in units.levels):
            variance[draws] += (part.error**2).sum(axis=-1)
        else:
            bound[draws] += part.error.sum(axis=-1)
    return LogLikelihood(*(array.reshape(values.shape[:-1]) for array in (value, bound + np.sqrt(variance))))


def _parts(
    spec: Spec, values: Floats, dataset: Dataset, tolerance: float, condensed: bool
) -> Iterator[tuple[Units, slice, LogLikelihood]]:
    """What adds up to the likelihood: the density of all that is modelled, less that of the modelled covariates."""
    covariates = covariate_model(spec)
    models = [(1, spec, values)] + ([(-1, covariates.spec, values[:, covariates.rows])] if covariates else [])
    for sign, model, own in models:
        for units in blocks(model, dataset, condensed):
            for draws, integrand in integrands(units, own, {}, tolerance):
                value, error = integrate(integrand)
                yield units, draws, LogLikelihood(sign * value, error)
