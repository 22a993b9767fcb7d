"""The misfit of a model with ordinal items, on the scale of continuous data (Savalei, 2021).

The discrepancy is that of the latent responses' correlations. Its expectation under sampling error is taken off,
which is more than the degrees of freedom, since answers say less than their latent responses would.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from semstan.arrays import Floats
from semstan.results.checks.chi_square import Frame
from semstan.results.checks.misfit import Assessment, Misfit, has_df, saturated_model, srmr
from semstan.results.checks.polychoric.discrepancy import Discrepancy
from semstan.results.checks.polychoric.least_squares import LeastSquares, Solution
from semstan.results.checks.polychoric.pooling import pooled_moments

# The variance that noise gives the eigenvalues of the observed over the implied matrix. Beyond this their logs are far
# from quadratic, and the exact discrepancy takes noise for misfit.
NOISIEST = 0.1
SINGULAR = 1e-3  # an eigenvalue of the sample's correlations
USUAL_LIMIT = 0.06  # of RMSEA; a note says if a true model would often pass it
LEAST_NOISE = 0.05  # the share that is left however much parameters with informative priors seem to absorb

QUADRATIC = (
    "The polychoric correlations are too noisy for the maximum likelihood discrepancy, or not positive definite, so "
    "the indices use its quadratic approximation. They are rough: see also fit.ppp() and fit.residuals()."
)
COMPLETED = (
    "Being missing is related to other outcomes, so the model filled in the missing answers, and the misfit was "
    "scaled up for that. The indices are rough."
)


def assess_ordinal(frames: list[Frame], imputed: bool, rng: np.random.Generator) -> Assessment:
    spec, draws = frames[0].spec, np.concatenate([frame.values for frame in frames])
    groups, coverage = pooled_moments(frames, imputed, rng)
    problem = LeastSquares(spec, groups, draws)
    solution, moments = problem.solution(), len(problem.errors)
    fitted = (group.layout.implied_with_correlations(solution.values) for group in groups)
    parts = [Discrepancy(group, one[0], matrix[0]) for group, (one, matrix) in zip(groups, fitted, strict=True)]
    residuals = problem.residuals(draws)
    noises, effective = _noise(problem, solution, parts, residuals - residuals.mean(axis=0))
    df, sizes = moments - effective, np.array([group.n for group in groups])
    if not has_df(df, solution.free.shape[1] + solution.held.shape[1], moments):
        raise saturated_model(spec.n_parameters, moments, "thresholds, correlations and other moments")

    exact = all(
        2 * noise / len(part.correlations) < NOISIEST and np.linalg.eigvalsh(part.observed).min() > SINGULAR
        for part, noise in zip(parts, noises, strict=True)
    )
    discrepancy = Discrepancy.exact if exact else Discrepancy.quadratic
    by_group = np.split(residuals * problem.errors, np.cumsum([len(group.estimates) for group in groups])[:-1], axis=1)
    implied = [group.estimates - own for group, own in zip(groups, by_group, strict=True)]
    by_draw = sizes @ [discrepancy(part, own) for part, own in zip(parts, implied, strict=True)]
    central = sizes @ [discrepancy(part, part.implied[None])[0] for part in parts]
    scaling = sizes @ noises / df
    chi_square = (by_draw - by_draw.mean() + central) / scaling

    # Without the sample's determinant, the baseline's misfit is that from the model's moments plus the model's own.
    values, counts, chances = np.array([p.baseline(p.sample.estimates if exact else p.implied) for p in parts]).T
    baseline = sizes @ values + (0 if exact else central)
    baseline_scaling = sizes @ chances / counts.sum() if counts.sum() else 1.0
    misfit = Misfit(chi_square, df, baseline / baseline_scaling, counts.sum(), effective, float(sizes.sum()))
    misfit = replace(misfit, scaling=scaling / coverage**2, baseline_scaling=baseline_scaling)
    each = [srmr([p.residuals(own)], p.residuals(p.implied[None])[0]) for p, own in zip(parts, implied, strict=True)]
    notes = [note for note, holds in ((QUADRATIC, not exact), (COMPLETED, coverage < 1)) if holds]
    by_chance = np.sqrt(len(groups) * misfit.scaling * (chdtri(df, 0.05) / df - 1) / misfit.n)
    if by_chance > USUAL_LIMIT:
        notes.append(
            f"These answers say so little that a true model has a BRMSEA above {by_chance:.2f} in 5% of samples."
        )
    return Assessment({"": misfit}, {"": np.average(each, axis=0, weights=sizes) / coverage}, tuple(notes))


def _noise(problem: LeastSquares, solution: Solution, parts: list[Discrepancy], spread: Floats) -> tuple[Floats, float]:
    """Each group's expected discrepancy if the model is right, and the effective number of parameters.

    Free parameters absorb all the error in their directions. Held ones absorb their posterior variance, which is the
    `spread` of the draws' moments, and count by its share in the sampling variance.
    """
    free, held, spans, times_cov = solution.free, solution.held, problem.spans, problem.times_cov
    units = [np.outer(problem.errors[own], problem.errors[own]) for own in spans]
    covs = [part.sample.cov / unit for part, unit in zip(parts, units, strict=True)]
    across = times_cov(free)
    half = across - free @ (free.T @ across) / 2
    along = spread @ held
    absorbed = along.T @ along / len(spread)
    noises = []
    for part, cov, unit, own in zip(parts, covs, units, spans, strict=True):
        weights = part.weights * unit
        left = np.sum(weights * (cov - 2 * free[own] @ half[own].T))
        noises.append(max(left - np.sum(held[own].T @ weights @ held[own] * absorbed), LEAST_NOISE * left))
    shares = (
        np.linalg.eigvals(np.linalg.lstsq(held.T @ times_cov(held), absorbed)[0]).real if held.size else np.zeros(0)
    )
    return np.array(noises), free.shape[1] + float(shares.clip(0, 1).sum())
