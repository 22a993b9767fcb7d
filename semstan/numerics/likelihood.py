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
from semstan.errors import SemstanError
from semstan.ir.hidden import without_auxiliaries
from semstan.ir.table import Spec
from semstan.numerics import tabulated
from semstan.numerics.batches import chunks, span
from semstan.numerics.blocks import MANY_DRAWS, Units, blocks
from semstan.numerics.class_tables import class_tables
from semstan.numerics.completed import Completed
from semstan.numerics.covariates import covariate_model
from semstan.numerics.equations import lookup
from semstan.numerics.integration import integrate
from semstan.numerics.levels.hierarchy import hierarchies
from semstan.numerics.levels.sampling import posteriors
from semstan.numerics.membership import Informed, in_class, is_uncertain, log_shares, log_sum
from semstan.numerics.propagation.choice import divided
from semstan.numerics.propagation.integral import Integral
from semstan.numerics.series.likelihood import Series, require_filter
from semstan.numerics.series.states import given_other_occasions
from semstan.planning.two_parts import taken_apart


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
    """For each draw and unit (..., units): the plan's units, which are the rows in order or the clusters.

    Their own sampling weights are left to the caller; those of a cluster's rows are inside its integral. The rows of
    a single series are not independent, so each is taken given all the others.
    """
    if spec.is_crossed:
        raise SemstanError(
            "This needs the likelihood of independent units, and crossed levels have no independent units."
        )
    flat = values.reshape(-1, values.shape[-1])
    count = len(dataset.unit_rows(spec.top_level))
    if spec.has_lags and not spec.multilevel:
        require_filter(spec)
        given = covariate_model(spec)
        names = [name for name in spec.outcomes if not given or name not in given.spec.outcomes]
        value = given_other_occasions(spec, flat, dataset, names)
        error: Floats = np.zeros(value.shape)
    elif spec.classes == 1:
        value, error = _by_unit(spec, flat, dataset, tolerance)
    else:
        value, error = np.zeros((2, len(flat), count))
        for part in _over_classes(spec, flat, dataset, tolerance):
            value[part.draws], error[part.draws] = part.value, part.error
    return LogLikelihood(*(array.reshape(*values.shape[:-1], count) for array in (value, error)))


def log_likelihood(spec: Spec, values: Floats, dataset: Dataset, tolerance: float = 1e-6) -> LogLikelihood:
    """Each draw's weighted total. In a linear model a draw costs the same however many complete rows there are."""
    flat = values.reshape(-1, values.shape[-1])
    value, bound, variance = np.zeros((3, len(flat)))
    parts = _parts(spec, flat, dataset, tolerance, len(flat) >= MANY_DRAWS)
    for part in parts if spec.classes == 1 else _over_classes(spec, flat, dataset, tolerance):
        value[part.draws] += part.value @ part.weights
        if part.is_sampled:
            variance[part.draws] += ((part.error * part.weights) ** 2).sum(axis=-1)
        else:
            bound[part.draws] += (part.error * part.weights).sum(axis=-1)
    return LogLikelihood(*(array.reshape(values.shape[:-1]) for array in (value, bound + np.sqrt(variance))))


def by_class(
    spec: Spec, values: Floats, dataset: Dataset, tolerance: float
) -> Iterator[tuple[slice, Floats, Floats | None]]:
    """For runs of draws, the log density of each unit's class and data, and any error: draws × classes × units."""
    if len(dataset.unit_rows(spec.class_level)) > len(dataset.unit_rows(spec.top_level)):
        raise SemstanError(
            "With classes of rows inside clusters, the likelihood can't be integrated over the clusters' variables. "
            "Name class under level: between for classes of clusters, or fit one level with psu= for the clusters."
        )
    model, count = without_auxiliaries(spec), len(dataset.unit_rows(spec.top_level))
    tables = None if covariate_model(spec) else class_tables(model, dataset)
    for draws in chunks(len(values), spec.classes * count, 2**18 if tables else 2**23):
        own, error = values[draws], None
        if tables:
            joint = np.empty((len(own), spec.classes, count))
            for table in tables:
                joint[..., span(table.places)] = table.log_densities(own)
        else:
            each = [_by_unit(spec, own, in_class(spec, dataset, k), tolerance) for k in range(spec.classes)]
            joint, error = (np.stack(arrays, axis=1) for arrays in zip(*each, strict=True))
        if spec.classes > 1 and is_uncertain(spec, dataset):  # a class's outcomes say more about its missing predictors
            for k in range(spec.classes):
                joint[:, k] += log_shares(spec, own, dataset, Informed(model, own[:, : len(model.rows)], k))[:, k]
        elif spec.classes > 1:
            joint += log_shares(spec, own, dataset)
        yield draws, joint, error


def _over_classes(spec: Spec, values: Floats, dataset: Dataset, tolerance: float) -> Iterator[_Part]:
    places, weights = np.arange(len(dataset.unit_rows(spec.top_level))), dataset.unit_weights(spec.top_level)
    for draws, joint, errors in by_class(spec, values, dataset, tolerance):
        value = log_sum(joint, axis=1)
        error = np.zeros_like(value) if errors is None else (np.exp(joint - value[:, None]) * errors).sum(axis=1)
        yield _Part(draws, places, np.ones(len(places)) if weights is None else weights, value, error)


def _by_unit(spec: Spec, values: Floats, dataset: Dataset, tolerance: float) -> LogLikelihood:
    """Each unit under the equations of its `group`, which in a mixture is a cell."""
    value, error = np.zeros((2, len(values), len(dataset.unit_rows(spec.top_level))))
    for part in _parts(spec, values, dataset, tolerance, spec.multilevel and len(values) >= MANY_DRAWS, by_unit=True):
        value[part.draws, part.places] += part.value
        if part.error.any():
            error[part.draws, part.places] += part.error
    return LogLikelihood(value, error)


def _parts(
    spec: Spec, values: Floats, dataset: Dataset, tolerance: float, sufficient: bool, by_unit: bool = False
) -> Iterator[_Part]:
    """The terms of the log-likelihood: the joint log density of the modelled variables, less the covariates'."""
    covariates, spec = covariate_model(spec), without_auxiliaries(spec)
    values = values[:, : len(spec.rows)]
    require_filter(spec)
    if not covariates and (apart := taken_apart(spec)):
        spec, dataset = apart.full, apart.view(dataset)
        yield _jacobian(len(values), dataset, apart.outcomes_apart)
    models = [(1, spec, values)] + ([(-1, covariates.spec, values[:, covariates.rows])] if covariates else [])
    completed = Completed(spec, dataset) if spec.categorical else None
    for sign, model, own in models:
        if completed:
            parts = _with_categories(model, own, completed, tolerance, sufficient, bool(covariates))
        elif model.has_lags and not model.multilevel:
            parts = _single_series(model, own, dataset)
        elif len(spec.levels) > 2:
            parts = _by_levels(model, own, dataset, tolerance, sufficient)
        else:
            parts = _integrals(own, blocks(model, dataset, sufficient), tolerance, by_unit)
        yield from (part._replace(value=sign * part.value) for part in parts)


def _single_series(spec: Spec, values: Floats, dataset: Dataset) -> Iterator[_Part]:
    """Each group's total, in the place of its first row."""
    for group, row in zip(*np.unique(dataset.group, return_index=True), strict=True):
        series = Series(spec, dataset, int(group))
        for draws in chunks(len(values), series.cost, 2**14):
            value = series.density(lookup(values[draws]), {}, series.persons).constant
            yield _Part(draws, np.array([row]), np.ones(1), value, np.zeros(value.shape))


def _jacobian(draws: int, dataset: Dataset, logged: list[str]) -> _Part:
    """From the density of these columns, which hold logs, to that of the values themselves."""
    value = np.broadcast_to(-np.nansum([dataset.column(name) for name in logged], axis=0), (draws, len(dataset)))
    weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
    return _Part(slice(0, draws), np.arange(len(dataset)), weights, value, np.zeros(value.shape))


def _integrals(values: Floats, found: Iterable[Units], tolerance: float, by_unit: bool = False) -> Iterator[_Part]:
    for block in found:
        if tolerance >= tabulated.FINEST and tabulated.suits(block, values, by_unit):
            for draws, value, error in tabulated.tabulated_integrals(block, values, tolerance):
                yield _Part(draws, block.places, block.weights, value, error, is_sampled=True)
            continue
        is_sampled = any(level.is_sampled for level in block.levels)
        for draws, part in divided(block, values, {}, tolerance):
            if isinstance(part, Integral):
                units, kept = part.units, part.passes
                yield _Part(
                    draws, units.places[kept], units.weights[kept], part.log_integral[:, kept], part.error[:, kept]
                )
            else:
                yield _Part(draws, part.units.places, part.units.weights, *integrate(part), is_sampled)


def _by_levels(spec: Spec, values: Floats, dataset: Dataset, tolerance: float, sufficient: bool) -> Iterator[_Part]:
    """With crossed levels a group has only one term, which takes the place of its first unit."""
    for hierarchy in hierarchies(spec, dataset, sufficient=sufficient):
        for draws, _, normal, weighted in posteriors(hierarchy, values, tolerance):
            value = (weighted or normal).log_integral
            places, error = (
                hierarchy.places[spec.top_level][: value.shape[1]],
                weighted.error if weighted else 0 * value,
            )
            yield _Part(draws, places, np.ones(len(places)), value, error, bool(weighted and any(weighted.is_sampled)))


def _with_categories(
    spec: Spec, values: Floats, completed: Completed, tolerance: float, sufficient: bool, conditional: bool
) -> Iterator[_Part]:
    """The terms with missing categories summed out. A `conditional` one omits observed categories' probabilities."""
    mixed, original = completed.uncertain | (not conditional), completed.units.original
    certain = blocks(spec, completed.dataset, sufficient, original=completed.original, among=completed.on_rows(~mixed))
    yield from (part._replace(places=original[part.places]) for part in _integrals(values, certain, tolerance))
    runs = Runs(original[mixed])
    places, given = runs.original[runs.starts], completed.dataset.unit_weights(completed.level)
    weights = np.ones(len(places)) if given is None else given[mixed][runs.starts]
    for draws in chunks(len(values), len(runs.original), 2**22) if len(places) else ():
        value, error = completed.log_densities(spec, values[draws], mixed, tolerance)
        yield _Part(draws, places, weights, runs.log_sum(value), runs.sum(runs.shares(value) * error))
