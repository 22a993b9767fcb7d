"""Figures for the fit of the whole model: the posterior predictive p-value, and BRMSEA, BCFI, BTLI and SRMR."""

import numpy as np
import pandas as pd

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.ir.classes import pooled
from semstan.ir.table import BETWEEN, ROW_LEVEL, Spec
from semstan.planning.structure import structure_of
from semstan.results.checks.chi_square import Frame, completed_frames, frames_of, imputation_excess
from semstan.results.checks.draws import FEWEST_REPLICATES, draw_count, generator, require_posterior
from semstan.results.checks.linear import why_not_constant, why_not_linear
from semstan.results.checks.misfit import Assessment, SaturatedError
from semstan.results.checks.nested.assessment import assess_levels
from semstan.results.checks.nested.group import modelled_covariates, why_not_intercepts
from semstan.results.checks.one_level import assess_normal
from semstan.results.checks.polychoric.assessment import assess_ordinal
from semstan.results.checks.polychoric.moments import why_no_polychorics
from semstan.results.checks.statistics import comparisons
from semstan.results.checks.survey.scope import require_moment_structure, why_unchecked
from semstan.results.fitted import Fitted
from semstan.results.intervals import describe, tails
from semstan.results.quantities import place

DRAWS = 4000
ORDINAL_DRAWS = 1000  # they give only the spread
CLUSTER_CELLS, TWO_LEVEL_DRAWS = 3e7, (200, 1000)  # each draw takes three passes over the clusters


class PValue(float):
    """The share of replicates that fit worse than the data. `parts` has one for each check, group and level."""

    parts: pd.DataFrame


def ppp(fit: Fitted, draws: int | None, seed: int | None) -> PValue:
    """The posterior predictive p-value: near 0.5 if the model could have made the data, and near 0 if not."""
    require_posterior(fit, "a posterior predictive p-value", FEWEST_REPLICATES)
    spec, rng = fit.spec, generator(fit, seed)
    frames = [] if fit.options.is_survey or why_not_linear(spec) else frames_of(fit, draws, DRAWS, paired=True)
    if fit.options.is_survey:
        keys: list[dict[str, object]] = [{"check": "scaled chi-square"}]
        observed, replicated = _scaled_chi_squares(fit, draws, rng)
    elif frames and all(group.data.has_enough_rows for group in frames[0].groups):
        keys = [{"check": "chi-square"} | place(spec, group, ROW_LEVEL) for group in range(spec.n_groups)]
        observed, replicated = _chi_squares(frames, rng)
    else:
        found = comparisons(fit, draws, rng)
        whole = pooled(spec)  # the data's statistics know no classes
        keys = [{"check": each.check} | place(whole, each.group, each.level) for each in found]
        observed, replicated = np.stack([each.discrepancies() for each in found], axis=1)
    p = PValue(_share_above(replicated.sum(axis=0), observed.sum(axis=0)))
    p.parts = pd.DataFrame(keys).assign(
        observed=observed.mean(axis=1), replicated=replicated.mean(axis=1), p=_share_above(replicated, observed)
    )
    return p


def ppp_if_any(fit: Fitted) -> float:
    """For a table of several fits. NaN where a survey design leaves the model without one."""
    return np.nan if why_unchecked(fit) else float(ppp(fit, None, None))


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


def _scaled_chi_squares(fit: Fitted, draws: int | None, rng: np.random.Generator) -> Floats:
    """Scaled for the design, the data's chi-square at a draw is comparable with one on all the moments."""
    require_moment_structure(fit, "a posterior predictive p-value")
    try:
        misfit = _assessment(fit, draws).misfits[""]
    except SaturatedError:
        return np.zeros((2, 1, 1))
    observed = misfit.chi_square.mean() + rng.gamma(max(misfit.effective_parameters, 0) / 2, 2, DRAWS)
    return np.array([[observed], [rng.chisquare(misfit.df + misfit.effective_parameters, DRAWS)]])


def why_no_indices(spec: Spec) -> str | None:
    """What keeps a model from being one of means and covariances, of its outcomes or of their latent responses."""
    if spec.classes > 1:
        return "latent classes"
    if spec.families:
        return why_no_polychorics(spec)
    if reason := why_not_constant(spec):
        return reason
    if spec.multilevel:
        return why_not_intercepts(spec)
    for factors in (each for group in range(spec.n_groups) for each in structure_of(spec, group).products):
        if any(map(spec.is_latent, factors)):
            return f"the product {':'.join(node.name for node in factors)}"
    return None


def fit_indices(fit: Fitted, prob: float, draws: int | None) -> pd.DataFrame:
    """The posterior of BRMSEA, BCFI, BTLI and SRMR; with nested levels also those of each, such as "SRMR within".

    `attrs` has the `chi_square` and `df` that they rest on, the same for the baseline, `effective_parameters`, the same
    figures for each of the `levels`, and `notes`.
    """
    tails(prob)
    require_posterior(fit, "a fit index", FEWEST_REPLICATES)
    require_moment_structure(fit, "a fit index")
    if reason := why_no_indices(fit.spec):
        raise SemstanError(
            f"BRMSEA, BCFI, BTLI and SRMR are not valid for a model with {reason}: they compare the covariances of "
            "normal variables. Use fit.ppp() and fit.residuals(), which check what this model does imply."
        )
    found, columns = _assessment(fit, draws), dict[str, Floats]()
    for level in dict.fromkeys(["", *found.srmr]):
        own = found.misfits[level].indices(fit.spec.n_groups) if level in found.misfits else {}
        own |= {"SRMR": found.srmr[level]} if level in found.srmr else {}
        columns |= {f"{name} {level}".strip(): each for name, each in own.items()}
    table = describe(np.column_stack(list(columns.values())), prob).set_axis(list(columns))
    levels = {level: misfit.figures() for level, misfit in found.misfits.items()}
    table.attrs = {**levels.pop("", {}), "levels": levels, "notes": list(found.notes), "prob": prob}
    return table


def _assessment(fit: Fitted, draws: int | None) -> Assessment:
    spec, first, rng = fit.spec, fit.datasets[0], generator(fit, None)
    if spec.families:
        return assess_ordinal(frames_of(fit, draws, ORDINAL_DRAWS), fit.frames > 1, rng)
    if spec.multilevel:
        units = len(first.unit_ids(BETWEEN)) if first.sample.complete else len(first)
        most = draw_count(None, units * len(first.names) ** 2, CLUSTER_CELLS, *TWO_LEVEL_DRAWS)
        return assess_levels(completed_frames(frames_of(fit, draws, most), modelled_covariates(spec), rng))
    products = (each for group in range(spec.n_groups) for each in structure_of(spec, group).products)
    factors = list(dict.fromkeys(node.name for each in products for node in each))
    fits = (fit.unscaled, fit) if fit.options.is_survey else (fit,)
    return assess_normal(*(completed_frames(frames_of(own, draws, DRAWS), factors, rng) for own in fits))
