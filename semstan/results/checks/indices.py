"""Figures for the fit of the whole model: the posterior predictive p-value, and BRMSEA, BCFI and BTLI."""

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.table import ROW_LEVEL
from semstan.results.checks.chi_square import Frame, frames_of, imputation_excess
from semstan.results.checks.draws import FEWEST_REPLICATES, generator, require_posterior
from semstan.results.checks.linear import why_not_linear
from semstan.results.checks.statistics import comparisons
from semstan.results.checks.units import with_outcomes
from semstan.results.fitted import Fitted
from semstan.results.intervals import describe, tails
from semstan.results.quantities import place

DRAWS = 4000


class PValue(float):
    """The share of replicates that fit worse than the data. `parts` has one for each check, group and level."""

    parts: pd.DataFrame


def ppp(fit: Fitted, draws: int | None, seed: int | None) -> PValue:
    """The posterior predictive p-value: near 0.5 if the model could have made the data, and near 0 if not."""
    require_posterior(fit, "a posterior predictive p-value", FEWEST_REPLICATES)
    spec, rng = fit.spec, generator(fit, seed)
    frames = [] if why_not_linear(spec) else frames_of(fit, draws, DRAWS, paired=True)
    if frames and all(group.data.has_enough_rows for group in frames[0].groups):
        keys = [{"check": "chi-square"} | place(spec, group, ROW_LEVEL) for group in range(spec.n_groups)]
        observed, replicated = _chi_squares(frames, rng)
    else:
        found = comparisons(fit, draws, rng)
        keys = [{"check": each.check} | place(spec, each.group, each.level) for each in found]
        observed, replicated = np.stack([each.discrepancies() for each in found], axis=1)
    p = PValue(_share_above(replicated.sum(axis=0), observed.sum(axis=0)))
    p.parts = pd.DataFrame(keys).assign(
        observed=observed.mean(axis=1), replicated=replicated.mean(axis=1), p=_share_above(replicated, observed)
    )
    return p


def _share_above(replicated: Floats, observed: Floats) -> Floats:
    return ((1 + np.sign(replicated - observed)) / 2).mean(axis=-1)


def _chi_squares(frames: list[Frame], rng: np.random.Generator) -> Floats:
    df = sum(group.n_moments for group in frames[0].groups) - frames[0].spec.n_parameters
    each = [frame.discrepancies(rng) for frame in frames]
    if frames[0].spec.categorical:  # each frame was completed at its own draw, which leaves no excess
        return np.concatenate(each, axis=-1)
    for pair, excess in zip(each, imputation_excess(frames, Frame.central_discrepancy, df), strict=True):
        pair[0] -= excess[:, None]
    return np.concatenate(each, axis=-1)


def fit_indices(fit: Fitted, prob: float, draws: int | None) -> pd.DataFrame:
    """The posterior of BRMSEA, BCFI and BTLI.

    `attrs` has the `chi_square` and `df` that they rest on, the same for the baseline, and `effective_parameters`.
    """
    tails(prob)
    require_posterior(fit, "a fit index", FEWEST_REPLICATES)
    spec = fit.spec
    if reason := why_not_linear(spec):
        raise SemstanError(
            f"BRMSEA, BCFI and BTLI are not valid for a model with {reason}: they rest on the chi-square of one normal "
            "covariance matrix. Use fit.ppp() and fit.residuals(), which check what this model does imply."
        )
    frames = frames_of(fit, draws, DRAWS)
    groups = frames[0].groups
    moments = sum(group.n_moments for group in groups)
    by_draw = np.array([frame.chi_squares().sum(axis=0) for frame in frames])
    effective = by_draw.mean() - np.mean([frame.central_chi_square().sum() for frame in frames])
    df = moments - effective
    if df < (1 if spec.n_parameters >= moments else 0.25):
        raise SemstanError(
            f"BRMSEA, BCFI and BTLI need degrees of freedom, and this model has {spec.n_parameters} parameters for "
            f"{moments} means and covariances: it can reproduce any."
        )
    by_draw -= imputation_excess(frames, Frame.central_chi_square, df).sum(axis=1)[:, None]
    chi_square = by_draw.ravel() - effective
    baseline_df = moments - 2 * sum(len(group.blocks.outcomes) for group in groups)
    excess = imputation_excess(frames, Frame.baseline_chi_square, baseline_df)[0]
    baseline = (frames[0].baseline_chi_square() - excess).sum()

    misfit = (chi_square - df).clip(0)
    rmsea = np.sqrt(len(groups) * misfit / (df * len(with_outcomes(spec, frames[0].dataset))))
    # Where the baseline itself fits, there is nothing for a model to improve on.
    room = baseline - baseline_df if baseline > baseline_df > 0 else np.nan
    cfi, tli = (1 - misfit / room).clip(0), 1 - (chi_square / df - 1) * baseline_df / room
    table = describe(np.column_stack([rmsea, cfi, tli]), prob).set_axis(["BRMSEA", "BCFI", "BTLI"])
    figures = chi_square.mean(), df, baseline, baseline_df, effective
    names = "chi_square", "df", "baseline_chi_square", "baseline_df", "effective_parameters"
    table.attrs = dict(zip(names, map(float, figures), strict=True))
    return table
