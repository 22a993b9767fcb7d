"""Starts and a metric for the chains.

Stan's own metric adaptation works chain by chain and shrinks towards a fixed scale, which suits neither short warmups
nor raw data. So where the normal approximation won't do, short runs of Stan are pooled to improve on it.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from semstan.analysis.signs import reflected
from semstan.arrays import Floats
from semstan.engines.interface import Draws, EngineError
from semstan.errors import SemstanError
from semstan.inference.initialization import Initialization
from semstan.inference.inits import NO_DENSITY, Inits
from semstan.inference.mode import WIDEST, Mode, hessian_at
from semstan.inference.problem import Problem
from semstan.inference.random_effects.marginal import departures
from semstan.inference.settings import Settings
from semstan.inference.target import Target

OVERDISPERSION = 1.25
STEP_SIZE_WARMUP = 120  # iterations that settle the step size under a fixed metric
STAGE_WARMUP = 25
NEARLY_NORMAL, MERELY_SKEWED = 0.45, 0.7  # limits on `departure`
# With few parameters, slightly smaller steps take no more gradients, and diverge less often in a long tail.
FEW_PARAMETERS, CAUTION = 35, 0.1  # the second is the rise in the acceptance rate for each unit of `departure`
# On a normal posterior NUTS turns after 7 steps and not 15 once they exceed pi / 7, and longer ones decorrelate better.
# These acceptance rates keep them above 0.5, by the number of parameters. Lower ones would cost in the tails.
SEVEN_STEPS = {60: 0.72, 160: 0.65, 400: 0.6}
ALL_BUT_NORMAL = 0.3  # limit on `departure` for those rates
# Few clusters leave their SDs and correlations far from normal. Up to here smaller steps take no more gradients.
FEW_CLUSTER_LATENTS = 250  # coordinates in all
EFFECTS_COUNT = 2.0  # the weight of standardized random effects' departure, beside that of the parameters
# With more of those, these rates keep steps above pi / 15. They are then short enough for skewed parameters too.
FIFTEEN_STEPS = {400: 0.8, 1400: 0.72, 4000: 0.65}
FLATTEST = 0.1  # curvature, among standardized coordinates
MOST_WITH_GRADIENTS = 100  # parameters; the gradients of a short run say too little about more
MOST_AUTOCORRELATED = 0.6  # autocorrelation of successive draws


class Regime(NamedTuple):
    """The draws of each run that improves the metric, and the acceptance rate that the step size aims at.

    Any `easy_accept` takes its place if the chains mix well enough to end the warmup early.
    """

    stages: tuple[int, ...]
    accept: float
    easy_accept: float | None = None


NORMAL, SKEWED, NONNORMAL = Regime((), 0.8), Regime((125,), 0.87), Regime((100, 175), 0.9)
WITH_LATENTS = Regime((40, 60, 125, 250), 0.8)


@dataclass(frozen=True, eq=False)
class State:
    """Where the chains stand, and the inverse metric: `cov` for the parameters, `variances` for sampled latents."""

    points: Floats
    cov: Floats
    variances: Floats
    step_size: float = 0.5
    max_depth: int = 10


type Runner = Callable[[State, int, int], Draws]  # state, warmup, draws


def regime(initial: Initialization, rng: np.random.Generator) -> Regime:
    target = initial.target
    if initial.marginal:
        return _with_standardized_effects(target, *departures(target, initial.marginal, rng))
    if target.program.likelihood.standardizes_states:
        return WITH_LATENTS._replace(easy_accept=_fifteen_steps(target.engine.dimension))
    if not initial.modes:
        few = target.program.plan.method == "clusters" and target.engine.dimension <= FEW_CLUSTER_LATENTS
        return WITH_LATENTS._replace(accept=NONNORMAL.accept) if few else WITH_LATENTS
    distance = departure(target, initial.modes[0], rng)
    if distance < NEARLY_NORMAL:
        return NORMAL._replace(accept=_normal_accept(len(target.units), distance))
    return SKEWED if distance < MERELY_SKEWED else NONNORMAL


def _with_standardized_effects(target: Target, of_parameters: float, of_effects: float) -> Regime:
    distance, size = max(of_parameters, EFFECTS_COUNT * of_effects), target.engine.dimension
    found = NORMAL if distance < ALL_BUT_NORMAL else SKEWED if distance < MERELY_SKEWED else NONNORMAL
    if size > max(SEVEN_STEPS) and of_effects < ALL_BUT_NORMAL:
        # A short run would cost an eighth more, and the marginal mode's metric gives enough ESS without it.
        found = NORMAL if distance < NEARLY_NORMAL else found
        return found._replace(accept=_fifteen_steps(size))
    return found._replace(accept=_normal_accept(size, distance)) if found is NORMAL else found


def _fifteen_steps(coordinates: int) -> float:
    return float(np.interp(coordinates, [*FIFTEEN_STEPS], [*FIFTEEN_STEPS.values()]))


def _normal_accept(parameters: int, distance: float) -> float:
    if parameters <= FEW_PARAMETERS:
        return NORMAL.accept + CAUTION * distance
    if parameters > max(SEVEN_STEPS) or distance > ALL_BUT_NORMAL:
        return NORMAL.accept
    return float(np.interp(parameters, [FEW_PARAMETERS, *SEVEN_STEPS], [NORMAL.accept, *SEVEN_STEPS.values()]))


def departure(target: Target, mode: Mode, rng: np.random.Generator) -> float:
    """How far the posterior is from its normal approximation: the gradient's relative error at typical points."""
    points = mode.draws(rng, 64)
    expected = np.linalg.solve(mode.root, (mode.point - points).T).T
    found = [target.engine.log_density_gradient(point) for point in points]
    errors = np.array([gradient for _, gradient in found]) @ mode.root - expected
    inside = np.isfinite([density for density, _ in found])
    return float(np.sqrt((errors**2).mean())) if inside.all() and mode.converged else np.inf


def first_state(problem: Problem, initial: Initialization, settings: Settings, rng: np.random.Generator) -> State:
    target, starts, own = initial.target, problem.starts, len(initial.target.units)
    if initial.modes:
        modes = [initial.modes[chain % len(initial.modes)] for chain in range(settings.chains)]
        points = np.array([_inside(target, mode.point, OVERDISPERSION * mode.root, rng) for mode in modes])
        state = State(points, initial.modes[0].cov, np.empty(0))
    elif marginal := initial.marginal:
        ones = np.ones(target.engine.dimension - own)
        centre = np.r_[marginal.point, 0 * ones]
        points = np.array(
            [_inside(target, centre, OVERDISPERSION * marginal.root, rng) for _ in range(settings.chains)]
        )
        state = State(points, marginal.cov, ones, 0.25)
    else:
        centre = target.point(starts)
        spread = np.abs(target.point(starts, latent_offset=1.0) - centre)
        spread[:own] = 0.05 * target.units
        points = np.array([_inside(target, centre, spread / 2, rng) for _ in range(settings.chains)])
        state = State(points, np.diag(spread[:own] ** 2), spread[own:] ** 2, 0.1)

    turns = [] if problem.options.orient else problem.reflections
    if not settings.inits and not turns:
        return state
    points = state.points.copy()
    for chain, values in enumerate(target.values(points)):
        values = reflected(values, turns, [(-1.0) ** chain] * len(turns))
        points[chain, :own] = _with_inits(target, values, settings.inits[chain] if settings.inits else Inits())[:own]
    # A mirror image has other correlations, so one dense metric can't serve both.
    return replace(state, points=points, cov=np.diag(np.diag(state.cov)) if turns else state.cov)


def settle_latents(target: Target, state: State, run: Runner) -> State:
    """Let sampled latents find their places while the parameters stand still, lest those be dragged to a wrong mode."""
    # Coordinates that stand still never turn back, so trajectories have to be cut short.
    frozen = replace(state, cov=np.diag((1e-6 * target.units) ** 2), max_depth=5)
    points = target.ends(run(frozen, STAGE_WARMUP, 1))
    hessian = hessian_at(target, points[0])
    spread = np.maximum(np.abs(np.diag(hessian)), WIDEST**-2) ** -0.5
    # Away from a mode a direction may seem flat, so none is taken to be much wider than its coordinates.
    curvature, axes = np.linalg.eigh(hessian * np.outer(spread, spread))
    root = (target.units * spread)[:, None] * axes / np.sqrt(np.maximum(np.abs(curvature), FLATTEST))
    return replace(state, points=points, cov=root @ root.T)


def visited(target: Target, draws: Draws) -> Floats:
    """The coordinates of up to some hundreds of each chain's draws, with its last."""
    every = max(1, len(draws.sample_stats["lp"][0]) // 250)
    return target.points({name: value[:, ::-every][:, ::-1] for name, value in draws.variables.items()})


def step_size(draws: Draws) -> float:
    return float(np.median(draws.sample_stats["step_size"]))


def adapted(target: Target, state: State, points: Floats, step: float) -> State:
    """The state after a run, with the metric moved towards the points' covariance as far as their number warrants."""
    deviations = (points - points.mean(axis=1, keepdims=True)).reshape(-1, points.shape[-1])
    count, own = len(deviations), len(state.cov)
    variance = (np.square(deviations).sum(axis=0) + 5 * np.r_[np.diag(state.cov), state.variances]) / (count + 5)
    # Whiten by the old metric, so that the correlations that it knows are not diluted by noise.
    root = np.linalg.cholesky(state.cov)
    white = np.linalg.solve(root, deviations[:, :own].T)
    width = own if target.program.is_plain or target.edited else target.program.preconditioning.width
    weight = count / (count + 4 * width)
    cov = root @ (weight * white @ white.T / count + (1 - weight) * np.eye(own)) @ root.T
    stretch = np.sqrt(variance[:own] / np.diag(cov))
    cov = (cov + cov.T) / 2 * np.outer(stretch, stretch)
    if not target.samples_latents and own <= MOST_WITH_GRADIENTS:
        cov = _with_gradients(target, cov, points.reshape(-1, own))
    return State(points[:, -1], cov, variance[own:], step)


def _with_gradients(target: Target, cov: Floats, points: Floats) -> Floats:
    """The geometric mean of `cov` and the inverse covariance of the gradients, which agree in a normal posterior.

    A long tail widens the first, so that steps become too long for the steep side, and diverge. The second is the mean
    curvature, which heeds that side.
    """
    root, prior = np.linalg.cholesky(cov), 4 * len(cov)
    white = np.array([target.engine.log_density_gradient(point)[1] for point in points]) @ root
    curvature, axes = np.linalg.eigh((white.T @ white + prior * np.eye(len(cov))) / (len(points) + prior))
    root = root @ axes * curvature**-0.25
    cov = root @ root.T
    return (cov + cov.T) / 2


def mixes_well(points: Floats) -> bool:
    """Whether every parameter forgets its last value quickly, and the chains agree: more warmup would gain little."""
    jumps = np.square(np.diff(points, axis=1)).mean(axis=(0, 1))
    variance, apart = points.var(axis=(0, 1)), points.mean(axis=1) - points.mean(axis=(0, 1))
    return bool((jumps >= 2 * (1 - MOST_AUTOCORRELATED) * variance).all() and (apart**2 < variance).all())


def iterations(stages: Sequence[int]) -> int:
    return sum(stages) + STAGE_WARMUP * len(stages)


def schedule(stages: Sequence[int], warmup: int | None) -> tuple[list[int], int]:
    """The draws of each adapting run, and the last run's warmup, within the user's total if there is one."""
    if warmup is None:
        return list(stages), STEP_SIZE_WARMUP
    spare = warmup - STEP_SIZE_WARMUP - STAGE_WARMUP * len(stages)
    if spare < 20 * len(stages) or not stages:
        return [], warmup
    lengths = [spare * length // sum(stages) for length in stages]
    return lengths, STEP_SIZE_WARMUP + spare - sum(lengths)


def _inside(target: Target, centre: Floats, spread: Floats, rng: np.random.Generator) -> Floats:
    """A random point, drawn back towards the centre until the density there is not far below what is typical.

    Coordinates beyond those of a matrix `spread` are standard normal.
    """
    noise = rng.standard_normal(len(centre))
    offset = np.r_[spread @ noise[: len(spread)], noise[len(spread) :]] if spread.ndim == 2 else spread * noise
    floor = target.density(centre[None])[0] - 3 * len(centre) - 10
    trials = (centre + 0.7**shrink * offset for shrink in range(30))
    return next((trial for trial in trials if target.density(trial[None])[0] > floor), centre)


def _with_inits(target: Target, values: Floats, inits: Inits) -> Floats:
    with suppress(EngineError, np.linalg.LinAlgError):
        point = target.point(inits.over(target.program.parameters.spec, values))
        if np.isfinite(target.density(point[None])[0]):
            return point
    raise SemstanError(NO_DENSITY)
