"""Stretching the draws to the design's sandwich covariance (Williams and Savitsky, 2021).

With H the weighted likelihood's information, P the prior's and J the design's covariance of the score, the draws have
the covariance C = inverse(H + P), and should have C (J + P) C. Along axes that make both C and J + P diagonal, each
variance is therefore multiplied by (j + p) / (h + p). No order or unit of the parameters enters those axes.

In theory h + p is 1 there. Measuring it cancels most of the draws' Monte Carlo error, and leaves a skewed or curved
posterior alone where the design has no effect.
"""

import time
from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from semstan.analysis.signs import orientation, reflected, reflections
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.design_variance import degrees_of_freedom, used
from semstan.errors import counted
from semstan.inference.convergence import varies
from semstan.inference.posterior import Posterior
from semstan.inference.problem import Problem
from semstan.inference.survey.coordinates import Coordinates
from semstan.inference.survey.scores import Differences
from semstan.ir.table import Spec

LEVEL = 0.975  # the quantile at which the widened normal meets Student's t
# Where a few PSUs hold most of an axis's information, it has fewer degrees of freedom than the design (Bell and
# McCaffrey, 2002). That may widen it by this factor, which keeps SDs near the usual standard errors.
MOST_EXTRA = 1.1
# With fewer PSUs than parameters, J is 0 along some axes. So a design effect is at least this many over the degrees
# of freedom, or 1: an axis that a single PSU informs keeps the model's own variance.
FLOOR_DF = 2.0
LEAST_HELD = 0.25  # of h + p; what is lacking is put down to bounds, which hold the draws as a prior does
COLLINEAR = 1e-7  # a singular value of the standardized draws, relative to the largest, that stands for 0
DRAWS_A_PARAMETER = 10  # with fewer, over a tenth of one parameter's design effect is spread over the others
FEW_DF = 10


def rescaled_posterior(problem: Problem, posterior: Posterior) -> Posterior:
    """Each imputed frame's draws by themselves. Sampled latents belong to the unscaled draws, and are dropped."""
    if not problem.options.is_survey or posterior.prior_only or not problem.spec.n_parameters:
        return posterior
    began = time.perf_counter()
    frames = zip(problem.datasets, np.split(posterior.values, len(problem.datasets)), strict=True)
    values = np.concatenate([rescaled(problem.spec, dataset, own) for dataset, own in frames])
    notes, seconds = (*posterior.notes, *_cautions(problem, values)), posterior.seconds + time.perf_counter() - began
    return replace(posterior, values=values, unscaled=posterior.values, latents={}, notes=notes, seconds=seconds)


def rescaled(spec: Spec, dataset: Dataset, values: Floats) -> Floats:
    """Of chain × draw × row. Chains in mirror modes are stretched as one, and stay where they are."""
    flat, turns = values.reshape(-1, values.shape[-1]), reflections(spec)
    signs = orientation(spec, turns, flat, np.median(values.reshape(-1, *values.shape[-2:])[0], axis=0))
    space = Coordinates(spec, dataset)
    points = space.of_table(reflected(flat, turns, signs))
    if not (moving := varies(points[None])).any():
        return values
    sds, median = np.where(moving, points.std(axis=0), 1), np.median(points, axis=0)
    nearest = points[np.square((points - median) / sds).sum(axis=1).argmin()][None]
    centre = space.moved(nearest, median - nearest)[0]
    _, sizes, axes = np.linalg.svd(moving * (points - points.mean(axis=0)) / sds, full_matrices=False)
    kept = sizes > COLLINEAR * sizes[0]
    sizes, axes = sizes[kept, None] / np.sqrt(len(points)), axes[kept]
    directions, standard = sizes * axes * sds, (points - centre) / sds @ (axes / sizes).T
    prior = directions @ space.prior_information(centre, sds) @ directions.T
    turn, factors = _stretch(Differences(spec, dataset, space, centre), directions, prior)
    moves = standard @ turn * (factors - 1) @ turn.T @ directions
    return reflected(space.table_values(space.moved(points, moves)), turns, signs).reshape(values.shape)


def _stretch(differences: Differences, directions: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Orthonormal combinations of the directions, in columns, and the factor for the SD along each."""
    deviations, leverage = differences.scores(directions)
    meat = deviations.T @ deviations
    turn = np.linalg.eigh(meat + prior)[1]
    j, p = ((turn * (matrix @ turn)).sum(axis=0).clip(0) for matrix in (meat, prior))
    by_psu = differences.information(turn.T @ directions, leverage)
    h, df = by_psu.sum(axis=0).clip(0), degrees_of_freedom(differences.design)
    informing = np.abs(by_psu).sum(axis=0) ** 2 / np.square(by_psu).sum(axis=0).clip(1e-300)
    own_df = (df * (informing - 1) / max(used(differences.design)[1] - 1, 1)).clip(1, df)
    wider = np.minimum(widening(own_df), MOST_EXTRA * widening(df))
    j, p = np.maximum(j, h * np.minimum(FLOOR_DF / own_df, 1)), np.maximum(p, LEAST_HELD - h)
    return turn, np.sqrt((wider**2 * j + p) / (h + p))


def widening(df: Floats | float) -> Floats:
    """What makes a normal 95% interval that of a t distribution. Its tails themselves would leave SDs no mean."""
    return stdtrit(df, LEVEL) / ndtri(LEVEL)


def _cautions(problem: Problem, values: Floats) -> list[str]:
    design, notes = problem.datasets[0].design, []
    assert design is not None
    if (df := degrees_of_freedom(design)) < FEW_DF:
        notes.append(f"The design has only {counted(df, 'degree')} of freedom, so the intervals are rough.")
    if values[..., 0].size < DRAWS_A_PARAMETER * problem.spec.n_parameters * len(problem.datasets):
        notes.append(f"With under {DRAWS_A_PARAMETER} draws for each parameter, the rescaling to the design is rough.")
    return notes
