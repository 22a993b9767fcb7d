"""The misfit of a single-level model of normal outcomes, which may have products of observed variables."""

from collections.abc import Callable

import numpy as np

from semstan.arrays import Floats
from semstan.ir.table import Spec
from semstan.results.checks.chi_square import Frame, imputation_excess
from semstan.results.checks.misfit import Assessment, Misfit, has_df, saturated_model, srmr, standardized_residuals
from semstan.results.checks.normal import Normal, Regression, basis_of, joined, regressions
from semstan.results.checks.sufficient import SufficientStatistics
from semstan.results.checks.survey.noise import DesignNoise
from semstan.results.checks.units import own_outcomes, with_outcomes

SCALED_FRAMES = 3  # imputed frames differ little in their scaling factors


def assess_normal(frames: list[Frame], rescaled: list[Frame] | None = None) -> Assessment:
    """Under a survey design the chi-square is of the unscaled draws, and is scaled; the SRMR is of `rescaled` ones."""
    spec, groups = frames[0].spec, frames[0].groups
    moments = sum(group.n_moments for group in groups)
    by_draw = np.array([frame.chi_squares().sum(axis=0) for frame in frames])
    effective = by_draw.mean() - np.mean([frame.central_chi_square().sum() for frame in frames])
    df = moments - effective
    if not has_df(df, spec.n_parameters, moments):
        raise saturated_model(spec.n_parameters, moments)
    scaling, baseline_scaling = (1.0, 1.0) if frames[0].dataset.design is None else _scalings(frames)
    by_draw -= imputation_excess(frames, Frame.central_chi_square, scaling * df).sum(axis=1)[:, None]
    baseline_df = moments - 2 * sum(len(group.blocks.outcomes) for group in groups)
    excess = imputation_excess(frames, Frame.baseline_chi_square, baseline_scaling * baseline_df)[0]
    baseline = (frames[0].baseline_chi_square() - excess).sum()
    n = len(with_outcomes(spec, frames[0].dataset))
    chi_square = by_draw.ravel() - by_draw.mean() + (by_draw.mean() - effective) / scaling
    misfit = Misfit(chi_square, df, baseline / baseline_scaling, baseline_df, effective, n, scaling, baseline_scaling)

    means = bool(spec.groups) or not frames[0].dataset.sample.complete or _restricts_means(spec)
    each = [srmr([_residuals(frame, group.group, means) for frame in rescaled or frames]) for group in groups]
    return Assessment({"": misfit}, {"": np.average(each, axis=0, weights=[group.data.n for group in groups])})


def _scalings(frames: list[Frame]) -> Floats:
    return np.mean([DesignNoise(frame).scalings for frame in frames[:SCALED_FRAMES]], axis=0)


def _restricts_means(spec: Spec) -> bool:
    own = own_outcomes(spec)
    intercepts = {row.parameter for row in spec.rows if row.op == "~1" and row.free and row.lhs in own}
    return len(intercepts - spec.constrained) < len(own)


def _residuals(frame: Frame, number: int, means: bool) -> Floats:
    group = frame.groups[number]
    kept, basis = group.blocks.covariates + group.blocks.outcomes, basis_of(group.data.design.T)
    related = _relating(group.data, frame.estimates[number])
    mean, cov = related(frame.estimates[number]).only(kept).moments(basis)
    together = np.pad(group.data.pairs[np.ix_(kept, kept)], (0, mean.shape[1] - len(kept)), constant_values=1) > 0
    found = []
    for _, normal in group.normals(frame.values):
        implied_mean, implied_cov = related(normal).only(kept).moments(basis)
        cells = standardized_residuals(cov, implied_cov)[:, together[np.triu_indices(len(together))]]
        found.append(np.hstack([cells, (mean - implied_mean) / np.sqrt(np.diag(cov[0]))]) if means else cells)
    return np.concatenate(found)


def _relating(data: SufficientStatistics, saturated: Normal) -> Callable[[Normal], Normal]:
    """Gives products the sample's covariances with their own factors, of which the model says nothing."""
    if data.allowed is None:
        return lambda normal: normal
    stages = data.stages
    free, staged = regressions(data.unrestricted(saturated), stages), regressions(saturated, stages)

    def related(normal: Normal) -> Normal:
        parts = zip(regressions(normal, stages), free, staged, strict=True)
        return joined([Regression(*(a + b - c for a, b, c in zip(*own, strict=True))) for own in parts], stages)

    return related
