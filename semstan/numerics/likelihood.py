"""The likelihood with all its constants and every latent variable integrated out, given the observed covariates.

`tolerance` bounds the error of each unit's log-likelihood under quadrature; importance sampling, which takes over
beyond three dimensions, aims at its square root as a standard error. Either gives up at some finest rule, and the
reported error then says so. Rows with several factors of discrete outcomes first try the series in `propagation`.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.completions import Runs
from semstan.data.dataset import Dataset
from semstan.ir.hidden import without_auxiliaries
from semstan.ir.table import Spec
from semstan.numerics.batches import chunks
from semstan.numerics.blocks import MANY_DRAWS, Units, blocks
from semstan.numerics.completed import Completed
from semstan.numerics.covariates import covariate_model
from semstan.numerics.integration import integrate
from semstan.numerics.propagation.choice import divided
from semstan.numerics.propagation.integral import Integral


class LogLikelihood(NamedTuple):
    """`error` is a standard error (sampling) or an estimate on the safe side (quadrature); 0 where `value` is exact."""

    value: Floats
    error: Floats


class _Part(NamedTuple):
    """A term of the likelihood for some draws and units, each of which counts `weights` times."""

    draws: slice
    places: Ints
    weights: Floats
    value: Floats
    error: Floats
    is_sampled: bool = False


def pointwise(spec: Spec, values: Floats, dataset: Dataset, tolerance: float = 1e-4) -> LogLikelihood:
    """For each draw and unit (..., units): the plan's units, which are the rows in order or the clusters."""
    flat = values.reshape(-1, values.shape[-1])
    count = len(dataset.unit_rows(spec.top_level))
    value, error = np.zeros((2, len(flat), count))
    for part in _parts(spec, flat, dataset, tolerance, spec.multilevel and len(flat) >= MANY_DRAWS):
        value[part.draws, part.places] += part.value
        if part.error.any():
            error[part.draws, part.places] += part.error
    return LogLikelihood(*(array.reshape(*values.shape[:-1], count) for array in (value, error)))


def log_likelihood(spec: Spec, values: Floats, dataset: Dataset, tolerance: float = 1e-6) -> LogLikelihood:
    """The total for each draw. In a linear model a draw costs the same however many complete rows there are."""
    flat = values.reshape(-1, values.shape[-1])
    value, bound, variance = np.zeros((3, len(flat)))
    for part in _parts(spec, flat, dataset, tolerance, len(flat) >= MANY_DRAWS):
        value[part.draws] += part.value @ part.weights
        if part.is_sampled:
            variance[part.draws] += (part.error**2).sum(axis=-1)
        else:
            bound[part.draws] += part.error.sum(axis=-1)
    return LogLikelihood(*(array.reshape(values.shape[:-1]) for array in (value, bound + np.sqrt(variance))))


def _parts(spec: Spec, values: Floats, dataset: Dataset, tolerance: float, sufficient: bool) -> Iterator[_Part]:
    """The terms of the log-likelihood: the joint log density of the modelled variables, less the covariates'."""
    covariates, spec = covariate_model(spec), without_auxiliaries(spec)
    values = values[:, : len(spec.rows)]
    models = [(1, spec, values)] + ([(-1, covariates.spec, values[:, covariates.rows])] if covariates else [])
    completed = Completed(spec, dataset) if spec.categorical else None
    for sign, model, own in models:
        if completed:
            parts = _with_categories(model, own, completed, tolerance, sufficient, bool(covariates))
        else:
            parts = _integrals(own, blocks(model, dataset, sufficient), tolerance)
        yield from (part._replace(value=sign * part.value) for part in parts)


def _integrals(values: Floats, found: Iterable[Units], tolerance: float) -> Iterator[_Part]:
    for block in found:
        is_sampled = any(level.is_sampled for level in block.levels)
        for draws, part in divided(block, values, {}, tolerance):
            if isinstance(part, Integral):
                units, kept = part.units, part.passes
                yield _Part(
                    draws, units.places[kept], units.weights[kept], part.log_integral[:, kept], part.error[:, kept]
                )
            else:
                yield _Part(draws, part.units.places, part.units.weights, *integrate(part), is_sampled)


def _with_categories(
    spec: Spec, values: Floats, completed: Completed, tolerance: float, sufficient: bool, conditional: bool
) -> Iterator[_Part]:
    """The terms with missing categories summed out. A `conditional` one omits observed categories' probabilities."""
    mixed, original = completed.uncertain | (not conditional), completed.units.original
    certain = blocks(spec, completed.dataset, sufficient, original=completed.original, among=completed.on_rows(~mixed))
    yield from (part._replace(places=original[part.places]) for part in _integrals(values, certain, tolerance))
    runs = Runs(original[mixed])
    places = runs.original[runs.starts]
    for draws in chunks(len(values), len(runs.original), 2**22) if len(places) else ():
        value, error = completed.log_densities(spec, values[draws], mixed, tolerance)
        yield _Part(draws, places, np.ones(len(places)), runs.log_sum(value), runs.sum(runs.shares(value) * error))
