"""Leave-one-out terms of units that hardly move the posterior, from their log-likelihood's mean and variance.

Over a narrow posterior a unit's log-likelihood is nearly linear in the parameters. So its regression on them, at a few
more draws than there are parameters, gives its mean m and variance v over all the draws. Then elpd = m - v / 2 and
p = v, but for a sixth of its third cumulant.

Each unit's slight curvature is left in its residuals. Summed over the units it is the posterior's own, which the
squared Mahalanobis distance of a draw accounts for as one more regressor.
"""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.results.checks.draws import evenly_spaced, whitened
from semstan.results.checks.units import unit_densities

# Within these limits on a unit's variance, and on what the regression leaves of it, its elpd is off by 0.005 at most.
MOST_VARIANCE = 0.1
MOST_UNEXPLAINED = 0.005
UNITS_PER_PARAMETER = 40  # the variances add up to the parameters, so with fewer units many would pass those limits
SPARE_DRAWS = 20  # the residuals' degrees of freedom, at first


class Regressed(NamedTuple):
    """Each unit's figures, which hold only where it is `slight`, and the variance that the regression adds to elpd."""

    elpd: Floats
    p: Floats
    error: Floats
    slight: Flags
    variance: float


def regressed(
    spec: Spec, values: Floats, dataset: Dataset, level: int, copies: Ints, tolerance: float, rival: int
) -> Regressed | None:
    """For one group's units of a level, each of which stands for so many `copies`, from all draws of its posterior.

    None, unless it takes fewer draws than the `rival` number for importance sampling and is at least as precise.
    """
    own = [index for index, row in enumerate(spec.rows) if spec.group_of(row.group) == dataset.group[0]]
    features = _features(values[:, own])
    size, spare, rival = features.shape[1], SPARE_DRAWS, min(rival, len(values))
    while copies.sum() >= UNITS_PER_PARAMETER * size and 2 * (size + spare) <= min(2 * rival, len(values)):
        some = evenly_spaced(len(values), size + spare)
        found = _at(spec, values[some], features[some], dataset, level, copies, tolerance)
        if (excess := found.variance / (2 * size / rival)) <= 1:
            return found
        spare = int(2 * spare * excess)
    return None


def _features(values: Floats) -> Floats:
    """Draws × regressors, orthonormal over the draws: the constant, the parameters, and their distance."""
    white = whitened(values)
    columns = np.column_stack([np.ones(len(white)), white, np.square(white).sum(axis=1)])
    features = np.linalg.qr(columns)[0]
    return features / features[0, 0]


def _at(
    spec: Spec, values: Floats, design: Floats, dataset: Dataset, level: int, copies: Ints, tolerance: float
) -> Regressed:
    count, size = design.shape
    solver, left = np.linalg.pinv(design), np.linalg.qr(design, mode="complete")[0][:, size:].T
    noise = np.square(solver).sum(axis=1)  # each coefficient's variance, for residuals of variance 1
    (mean, variance, error), slight = np.empty((3, len(copies))), np.empty(len(copies), dtype=bool)
    total = np.zeros(count - size)
    for units, density, errors in unit_densities(spec, values, dataset, level, tolerance):
        with np.errstate(invalid="ignore"):  # a unit that some draw makes impossible is not slight
            coefficients, residuals = solver @ density, left @ density
        unexplained = np.einsum("dn,dn->n", residuals, residuals) / len(left)
        explained = np.einsum("kn,kn->n", coefficients[1:], coefficients[1:])
        mean[units], error[units] = coefficients[0], errors.mean(axis=0)
        variance[units] = (explained - unexplained * noise[1:].sum()).clip(0) + unexplained
        slight[units] = own = (variance[units] <= MOST_VARIANCE) & (unexplained <= MOST_UNEXPLAINED)
        total += np.where(own, residuals, 0) @ copies[units]
    return Regressed(mean - variance / 2, variance, error, slight, float(np.square(total).mean() * noise[0]))
