"""The sampling variance of the saturated model's correlations, from its Fisher information."""

import numpy as np
from scipy.linalg import solve_triangular

from semstan.arrays import Floats
from semstan.numerics.batches import chunks
from semstan.results.checks.sufficient import Completed, Normal, SufficientStatistics

MOST_OUTCOMES = 60  # the information matrix grows with the fourth power of their number
RIDGE = 1e-8  # for what no row informs, such as the covariance of two outcomes that are never seen together
STEP = 1e-7  # of an error, for the delta method


def correlation_variances(data: SufficientStatistics, centre: Normal, count: int, rng: np.random.Generator) -> Floats:
    """Laid out as `data.correlation`, from `count` draws of the estimates' errors.

    With very many outcomes, a pair's variance is that of complete data on the rows that have both, which errs high.
    """
    size, sd = len(data.table), np.sqrt(np.diag(centre.cov[0]))
    cov = centre.cov[0] / np.outer(sd, sd)
    length = np.linalg.norm(data.design, axis=1, keepdims=True).clip(1e-150)
    _, singular, basis = np.linalg.svd(data.design / length, full_matrices=False)
    basis = basis[singular > 1e-11 * singular[0]]
    exact = size <= MOST_OUTCOMES and np.isnan(data.table).any()
    slopes, covs = (_incomplete_errors if exact else _complete_errors)(data, cov, basis, count, rng)
    base = data.implied_correlation(centre)
    total = np.zeros(base.shape[1:])
    for draws in chunks(count, data.numbers_per_draw):
        moved = Completed(
            STEP * sd[:, None] * slopes[draws] @ basis, data.n * (centre.cov + STEP * np.outer(sd, sd) * covs[draws])
        )
        same = np.broadcast_to(centre.slopes, (len(moved.conditional_cov), *centre.slopes.shape[1:]))
        total += np.square((data.correlation(same, moved) - base) / STEP).sum(axis=0)
    if not exact:
        rows = np.append(np.diag(data.pairs), np.full(len(total) - size, data.n))
        both = np.minimum.outer(rows, rows)
        both[:size, :size] = data.pairs
        total *= data.n / both.clip(1)
    return total / count


def _complete_errors(
    data: SufficientStatistics, cov: Floats, basis: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Simulated sampling errors of the slopes on an orthonormal `basis`, and of the covariance matrix."""
    root, noise = np.linalg.cholesky(cov), rng.standard_normal((count, *cov.shape))
    slopes = root @ rng.standard_normal((count, len(cov), len(basis)))
    return slopes, root @ (noise + noise.mT) @ root.T / np.sqrt(2 * data.n)


def _incomplete_errors(
    data: SufficientStatistics, cov: Floats, basis: Floats, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    precisions, pattern = data.pattern_precisions(cov)
    size, (i, j) = len(cov), np.triu_indices(len(cov))
    products = np.zeros((len(precisions), len(basis), len(basis)))
    np.add.at(products, pattern, basis.T[:, :, None] * basis.T[:, None, :])
    about_slopes = np.tensordot(precisions, products, (0, 0)).transpose(0, 2, 1, 3).reshape(size * len(basis), -1)

    cell = np.zeros((size, size), dtype=np.intp)
    cell[i, j] = cell[j, i] = np.arange(len(i))
    flat = precisions[:, i, j]
    sums = flat.T * np.bincount(pattern, data.weights) @ flat
    about_cov = sums[cell[i][:, i], cell[j][:, j]] + sums[cell[i][:, j], cell[j][:, i]]
    halves = np.where(i == j, 0.5, 1)
    covs = _errors(about_cov * np.outer(halves, halves), count, rng)[:, cell]
    return _errors(about_slopes, count, rng).reshape(count, size, -1), covs


def _errors(information: Floats, count: int, rng: np.random.Generator) -> Floats:
    root = np.linalg.cholesky(information + RIDGE * np.diag(np.diag(information) + 1))
    return solve_triangular(root.T, rng.standard_normal((len(root), count))).T
