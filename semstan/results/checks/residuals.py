"""Residual correlations: the pairs of variables whose association the model gets wrong."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.classes import pooled
from semstan.ir.row import lag_text
from semstan.ir.table import ROW_LEVEL
from semstan.numerics.batches import chunks
from semstan.results.checks.chi_square import CELLS, FEWEST, Frame, frames_of
from semstan.results.checks.draws import FEWEST_REPLICATES, draw_count, generator, require_posterior
from semstan.results.checks.lagged import LAGS
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.locations import location_keys, location_residuals
from semstan.results.checks.normal import Normal
from semstan.results.checks.polychoric.residuals import polychoric_residuals
from semstan.results.checks.sample_statistics import CORRELATIONS, MEANS, THRESHOLDS
from semstan.results.checks.statistics import comparisons, standardized
from semstan.results.checks.sufficient import Completed, SufficientStatistics
from semstan.results.checks.survey.noise import DesignNoise
from semstan.results.checks.survey.scope import require_moment_structure
from semstan.results.fitted import Fitted
from semstan.results.quantities import place, place_columns

DRAWS = 4000
ORDINAL_DRAWS = 200  # they give only the start of a least squares fit
MOST_OUTCOMES = 60  # the information matrix grows with the fourth power of their number
RIDGE = 1e-8  # for what no row informs, such as the covariance of two outcomes that are never seen together
STEP = 1e-7  # of an error, for the delta method


class _Matrices(NamedTuple):
    """The correlations of one group and level. `observed` is NaN for a pair that is left out."""

    group: int
    level: int
    names: list[str]
    observed: Floats
    expected: Floats
    z: Floats


def residuals(fit: Fitted, draws: int | None, seed: int | None, kind: str = CORRELATIONS) -> pd.DataFrame:
    """A row for each pair, mean or threshold, the worst first: which it is, and `observed expected residual z`."""
    if kind not in (CORRELATIONS, MEANS, THRESHOLDS):
        raise SemstanError(f'kind must be "{CORRELATIONS}", "{MEANS}" or "{THRESHOLDS}", not {kind!r}.')
    require_posterior(fit, "a residual", FEWEST_REPLICATES)
    require_moment_structure(fit, "a residual")
    rng = generator(fit, seed)
    if fit.options.is_survey and fit.spec.families:
        if kind != CORRELATIONS:
            location_keys(fit.spec, kind)  # refuses a kind that the model lacks
        table = polychoric_residuals(frames_of(fit, draws, ORDINAL_DRAWS), fit.frames > 1, kind, rng)
    elif kind == CORRELATIONS:
        table = _correlations(fit.unscaled, draws, rng)
    else:
        table = location_residuals(fit.unscaled, kind, draws, rng)
    table.insert(table.shape[1] - 1, "residual", table["observed"] - table["expected"])
    return table.sort_values("z", key=abs, ascending=False, ignore_index=True)


def _correlations(fit: Fitted, draws: int | None, rng: np.random.Generator) -> pd.DataFrame:
    spec, compared = pooled(fit.spec), []
    if why_not_linear(fit.spec):
        compared = comparisons(fit, draws, rng)
        found = [
            _Matrices(each.group, each.level, each.names, each.in_data, each.expected, each.z(fit.frames > 1))
            for each in compared
            if each.check == CORRELATIONS
        ]
    else:
        frames = frames_of(fit, draws, DRAWS)
        noise = DesignNoise(frames[0]) if fit.options.is_survey else None
        found = [_from_moments(frames, group, noise, rng) for group in range(spec.n_groups)]
    rows = [
        (each.names[i], each.names[j], *place(spec, each.group, each.level).values(), *(m[i, j] for m in each[3:]))
        for each in found
        for i, j in np.argwhere(np.triu(np.isfinite(each.observed), 1))
    ]
    for own in (own for own in compared if own.check == LAGS):
        where, arrays = place(spec, own.group, own.level).values(), (own.in_data, own.expected, own.z(fit.frames > 1))
        for lag, i, j in np.argwhere(np.isfinite(own.in_data)).tolist():
            rows.append((own.names[i], lag_text(own.names[j], lag + 1), *where, *(m[lag, i, j] for m in arrays)))
    keys, figures = ["lhs", "rhs", *place_columns(spec)], dict.fromkeys(["observed", "expected", "z"], "float")
    return pd.DataFrame(rows, columns=[*keys, *figures]).astype(figures)


def _from_moments(frames: list[Frame], number: int, noise: DesignNoise | None, rng: np.random.Generator) -> _Matrices:
    """The observed correlations are the saturated model's, which values that are missing at random don't bias."""
    observed, sampling, sums = [], [], []
    count = draw_count(None, len(frames[0].dataset.names) ** 2, CELLS, FEWEST, DRAWS)
    for frame in frames:
        group, centre = frame.groups[number], frame.centres[number]
        data = group.data
        observed.append(data.implied_correlation(data.saturated(centre)[0])[0])
        if noise is None:
            sampling.append(correlation_variances(data, centre, -(-count // len(frames)), rng))
        each = (data.implied_correlation(normal) for _, normal in group.normals(frame.values))
        sums.append(
            np.sum([[part.sum(axis=0), np.square(part).sum(axis=0)] for part in each], axis=0) / len(frame.values)
        )
    implied, squares = np.stack(sums, axis=1)
    gaps = observed - implied
    absorbed = (squares - implied**2).mean(axis=0) + gaps.var(axis=0)
    mean, expected = np.mean(observed, axis=0), implied.mean(axis=0)
    if noise is None:
        z = standardized(_cautious_residual(mean, expected), absorbed, np.mean(sampling, axis=0), len(frames) > 1)
    else:
        errors = noise.errors(number, frames[0].groups[number].data.implied_correlation, gaps)
        z = _cautious_residual(mean, expected) / errors
    names = group.outcomes + [":".join(node.name for node in factors) for factors in group.inputs]
    size = len(group.outcomes)
    given = np.array([place not in group.blocks.outcomes for place in range(len(names))])
    left_out = np.append(np.isin(range(size), group.blocks.auxiliaries), ~data.varying)
    mean[(given & given[:, None]) | left_out | left_out[:, None]] = np.nan
    mean[:size, :size][data.pairs == 0] = np.nan
    return _Matrices(number, ROW_LEVEL, names, mean, expected, z)


def _cautious_residual(observed: Floats, expected: Floats) -> Floats:
    """A correlation from few rows is skewed towards 0, so the residual on Fisher's scale counts where it is smaller."""
    one, other = np.arctanh(np.clip([observed, expected], -1 + 1e-12, 1 - 1e-12))
    return np.sign(one - other) * np.minimum(np.abs(observed - expected), np.abs(one - other) * (1 - expected**2))


def correlation_variances(data: SufficientStatistics, centre: Normal, count: int, rng: np.random.Generator) -> Floats:
    """The sampling variances of `data.correlation`, from `count` draws of errors with the Fisher information.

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
