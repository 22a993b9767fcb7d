"""Stretching the draws to the design's sandwich covariance (Williams and Savitsky, 2021).

With H the weighted likelihood's information, P the prior's and J the design's covariance of the score, the draws have
the covariance C = inverse(H + P), and should have C (J + P) C. Along axes that make both C and J + P diagonal, each
variance is therefore multiplied by (j + p) / (h + p). No order or unit of the parameters enters those axes.

In theory h + p is 1 there. Measuring it leaves a skewed or curved posterior alone where the design has no effect.
Where all of H is cheap, the axes are found from it and then turned as little as possible to the draws' own. Axes from
the draws alone double the Monte Carlo error of an SD.
"""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.design_variance import degrees_of_freedom, used
from semstan.errors import SemstanError, counted
from semstan.inference.posterior import Integration, Posterior
from semstan.inference.problem import Problem
from semstan.inference.survey.light_groups import light_group_notes, require_no_light_group
from semstan.inference.survey.reweighting import reweighted
from semstan.inference.survey.scores import Differences
from semstan.inference.survey.whitened import Whitened
from semstan.ir.table import Spec

LEVEL = 0.975  # the quantile at which the widened normal meets Student's t
# Where a few PSUs hold most of an axis's information, it has fewer degrees of freedom than the design (Bell and
# McCaffrey, 2002). That may widen it by this factor, which keeps SDs near the usual standard errors.
MOST_EXTRA = 1.1
# With fewer PSUs than parameters, J is 0 along some axes. So a design effect is at least this many over the degrees
# of freedom, or 1: an axis that a single PSU informs keeps the model's own variance.
FLOOR_DF = 2.0
LEAST_HELD = 0.25  # of h + p; what is lacking is put down to bounds
DRAWS_A_PARAMETER = 10  # with fewer, over a tenth of one parameter's design effect is spread over the others
FEW_DF = 10
MOVED = (
    "Since latent variables were sampled, the sampler ran without the weights. Its draws were then moved to the centre "
    "and spread of the weighted marginal posterior. That is an approximation, which keeps the unweighted one's shape."
)


def require_rescalable(problem: Problem) -> None:
    if problem.options.is_survey and problem.spec.classes > 1 and problem.spec.class_level != problem.spec.top_level:
        raise SemstanError(
            "With classes of rows inside clusters, a cluster's likelihood can't be computed, and weights=, strata= and "
            "psu= need it. Fit one level with psu= for the clusters, or name class under level: between."
        )
    require_no_light_group(problem)


def rescaled_posterior(problem: Problem, posterior: Posterior) -> Posterior:
    """Each imputed frame's draws by themselves. Sampled latents belong to the unscaled draws, and are dropped."""
    if not problem.options.is_survey or posterior.prior_only or not problem.spec.n_parameters:
        return posterior
    began = time.perf_counter()
    if Integration.UNWEIGHTED in (posterior.integration or ()):
        posterior = replace(posterior, values=_by_frame(reweighted, problem, posterior), mode=None)
        posterior = replace(posterior, notes=(*posterior.notes, MOVED))
    values = _by_frame(rescaled, problem, posterior)
    notes, seconds = (*posterior.notes, *_cautions(problem, values)), posterior.seconds + time.perf_counter() - began
    return replace(posterior, values=values, unscaled=posterior.values, latents={}, notes=notes, seconds=seconds)


def _by_frame(change: Callable[[Spec, Dataset, Floats], Floats], problem: Problem, posterior: Posterior) -> Floats:
    frames = zip(problem.datasets, np.split(posterior.values, len(problem.datasets)), strict=True)
    return np.concatenate([change(problem.spec, dataset, own) for dataset, own in frames])


def rescaled(spec: Spec, dataset: Dataset, values: Floats) -> Floats:
    """Of chain × draw × row. Chains in mirror modes are stretched as one, and stay where they are."""
    draws = Whitened(spec, dataset, values)
    if not len(draws.directions):
        return values
    differences = Differences(spec, dataset, draws.space, draws.centre)
    directions, prior = draws.directions, draws.prior_information()
    if (information := differences.whole_information(directions)) is not None:
        sizes, axes = np.linalg.eigh(information + prior)
        correction = axes / np.sqrt(sizes.clip(LEAST_HELD)) @ axes.T
        directions, prior = correction @ directions, correction @ prior @ correction
    turn, factors = _stretch(differences, directions, prior)
    return draws.moved(draws.standard @ turn * (factors - 1) @ turn.T)


def _stretch(differences: Differences, directions: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Orthonormal combinations of the directions, in columns, and the factor for the SD along each."""
    slopes, deviations, leverage = differences.scores(directions)
    meat = deviations.T @ deviations
    turn = np.linalg.eigh(meat + prior)[1]
    j, p = ((turn * (matrix @ turn)).sum(axis=0).clip(0) for matrix in (meat, prior))
    by_psu = differences.information(turn.T @ directions, leverage)
    h, df = by_psu.sum(axis=0).clip(0), degrees_of_freedom(differences.design)
    informing = np.abs(by_psu).sum(axis=0) ** 2 / np.square(by_psu).sum(axis=0).clip(1e-300)
    own_df = (df * (informing - 1) / max(used(differences.design)[1] - 1, 1)).clip(1, df)
    wider = np.minimum(widening(own_df), MOST_EXTRA * widening(df))
    j, lacking = np.maximum(j, h * np.minimum(FLOOR_DF / own_df, 1)), (LEAST_HELD - h - p).clip(0)
    # A likelihood that presses the draws against a bound holds them by its slope, which gets the mean design effect.
    pressed = np.minimum(lacking, np.square(slopes @ turn))
    j, h, p = j + pressed * j.sum() / max(h.sum(), 1e-300), h + pressed, p + lacking - pressed
    return turn, np.sqrt((wider**2 * j + p) / (h + p))


def widening(df: Floats | float) -> Floats:
    """What makes a normal 95% interval that of a t distribution. Its tails themselves would leave SDs no mean."""
    return stdtrit(df, LEVEL) / ndtri(LEVEL)


def _cautions(problem: Problem, values: Floats) -> list[str]:
    design, notes = problem.datasets[0].design, [*light_group_notes(problem)]
    assert design is not None
    if (df := degrees_of_freedom(design)) < FEW_DF:
        notes.append(f"The design has only {counted(df, 'degree')} of freedom, so the intervals are rough.")
    if values[..., 0].size < DRAWS_A_PARAMETER * problem.spec.n_parameters * len(problem.datasets):
        notes.append(f"With under {DRAWS_A_PARAMETER} draws for each parameter, the rescaling to the design is rough.")
    return notes
