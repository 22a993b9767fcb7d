"""The hidden model of the covariates that are incomplete, or split into two levels."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.equations import Equations
from semstan.ir.table import BETWEEN, Level, Node, Spec
from semstan.numerics.latents import LatentPosterior, latent_posterior, plausible_values
from semstan.numerics.linear import linear_system
from semstan.numerics.structure import kept_with_spec, structure, unit_rows

MOST_ROUNDS = 300


class CovariateModel(NamedTuple):
    """A model of its own, and the places of its rows in the full table."""

    spec: Spec
    rows: list[int]


@kept_with_spec
def covariate_model(spec: Spec) -> CovariateModel | None:
    names = {row.lhs for row in spec.rows if row.hidden and row.free and row.is_variance}
    if not names:
        return None
    rows = [index for index, row in enumerate(spec.rows) if row.hidden and row.lhs in names]
    levels = tuple(Level((), tuple(n for n in level.outcomes if n in names), level.covariates) for level in spec.levels)
    absent = tuple(pair for pair in spec.absent if pair[1] in names)
    return CovariateModel(Spec(tuple(spec.rows[index] for index in rows), levels, spec.groups, absent=absent), rows)


def draw_covariates(spec: Spec, values: Floats, dataset: Dataset, rng: np.random.Generator) -> dict[Node, Floats]:
    """The modelled covariates given their observed values: with their holes filled, and split into their parts."""
    covariates = covariate_model(spec)
    if not covariates:
        return {}
    nodes = structure(covariates.spec).system
    return plausible_values(covariates.spec, values[..., covariates.rows], dataset, nodes, rng)


def fill_hidden(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    """A copy of `values` with the covariate model's maximum likelihood estimates in its rows."""
    filled, covariates = np.array(values), covariate_model(spec)
    if covariates:
        filled[..., covariates.rows] = _estimates(covariates.spec, dataset)
        _move_means_between(spec, filled)
    return filled


def _move_means_between(spec: Spec, values: Floats) -> None:
    """The data tell only the sum of a split covariate's two intercepts. A hidden constraint says how it is shared."""
    intercepts = {(row.outcome, row.group): index for index, row in enumerate(spec.rows) if row.op == "~1"}
    for constraint in set(spec.constraints) - set(spec.visible_constraints):
        within = spec.holders[constraint.parameter][0]
        row = spec.rows[within]
        wanted = sum(weight * values[..., spec.holders[other][0]] for other, weight in constraint.weights)
        values[..., intercepts[Node(row.lhs, BETWEEN), row.group]] += values[..., within] - wanted
        values[..., within] = wanted


def _estimates(spec: Spec, dataset: Dataset) -> Floats:
    """By EM. Each round extrapolates from two steps, as small variances make them short."""
    mean = dict(zip(dataset.names, np.nanmean(dataset.values, axis=0), strict=True))
    sd = dict(zip(dataset.names, np.nanstd(dataset.values, axis=0), strict=True))
    values, unit = np.zeros((2, len(spec.rows)))
    for index, row in enumerate(spec.rows):
        start = mean[row.lhs] if row.op == "~1" else sd[row.lhs] ** 2 * row.is_variance
        if row.op == "~1" and row.level != BETWEEN and spec.is_split(row.lhs):
            start = 0.0
        values[index] = start if row.value is None else row.value
        unit[index] = sd[row.lhs] * (1 if row.op == "~1" else (sd[row.rhs] or 1) ** (1 if row.op == "~~" else -1))
    for _ in range(MOST_ROUNDS):
        once = _step(spec, values, dataset)
        twice = _step(spec, once, dataset)
        first, bend = once - values, twice - 2 * once + values
        if np.abs(first / unit).max() < 1e-9:
            break
        length = max(float(np.linalg.norm(first / unit) / max(np.linalg.norm(bend / unit), 1e-15)), 1.0)
        leaps = (values + 2 * size * first + size**2 * bend for size in np.geomspace(length, 1, 8))
        values = _step(spec, next((leap for leap in leaps if _is_proper(spec, leap)), twice), dataset)
    return values


def _is_proper(spec: Spec, values: Floats) -> bool:
    for group in range(spec.n_groups):
        model = structure(spec, group)
        for block in model.residual_blocks:
            cov = linear_system({node: model.system[node] for node in block}, values, block[0].level).residual_cov
            if np.linalg.eigvalsh(cov)[0] <= 0:
                return False
    return True


def _step(spec: Spec, values: Floats, dataset: Dataset) -> Floats:
    posterior, updated = latent_posterior(spec, values, dataset, list(structure(spec).system)), values.copy()
    for group in range(spec.n_groups):
        model = structure(spec, group)
        for block in model.residual_blocks:
            rows = unit_rows(dataset, block[0].level)
            own = np.flatnonzero(dataset.group[rows] == group)
            nodes = [*model.system[block[0]].parents, *block]
            columns = {node: dataset.column(node.name)[rows[own]] for node in nodes}
            mean, cov = _expected(posterior[block[0].level], own, columns)
            for index, value in _regression(model.system, block, mean, cov).items():
                updated[index] = value if spec.rows[index].free else values[index]
    return updated


def _expected(posterior: LatentPosterior, units: np.ndarray, columns: dict[Node, Floats]) -> tuple[Floats, Floats]:
    """The expected mean and covariance over these units."""
    assert posterior.cov is not None
    modelled = [place for place, node in enumerate(columns) if node in posterior.nodes]
    places = [posterior.nodes.index(node) for node in columns if node in posterior.nodes]
    table = np.array(list(columns.values()))
    table[modelled] = posterior.mean[units][:, places].T
    cov = np.atleast_2d(np.cov(table, ddof=0))
    cov[np.ix_(modelled, modelled)] += posterior.cov[units].mean(axis=0)[np.ix_(places, places)]
    return table.mean(axis=1), cov


def _regression(system: Equations, block: tuple[Node, ...], mean: Floats, cov: Floats) -> dict[int, float]:
    """The rows of variables that share their predictors, from the moments of the predictors and then themselves."""
    parents = system[block[0]].parents
    size = len(parents)
    if system[block[0]].intercept is None:
        cov = cov + np.outer(mean, mean)
    sd = np.sqrt(np.diag(cov)[:size, None]).clip(1e-150)
    slopes = np.linalg.lstsq(cov[:size, :size] / sd / sd.T, cov[:size, size:] / sd)[0] / sd
    intercepts, residual = mean[size:] - mean[:size] @ slopes, cov[size:, size:] - cov[size:, :size] @ slopes
    found: dict[int | None, float] = {}
    for j, node in enumerate(block):
        equation = system[node]
        found |= {term.row: slopes[parents.index(term.factors[0]), j] for term in equation.terms}
        found |= {index: residual[j, block.index(other)] for other, index in equation.covariances.items()}
        found |= {equation.intercept: intercepts[j], equation.variance: residual[j, j]}
    return {index: value for index, value in found.items() if index is not None}
