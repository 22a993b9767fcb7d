"""Initialization: the posterior's modes, and a quadrature order that is high enough there."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from semstan.analysis.signs import orientation, reflected, reflections
from semstan.arrays import Flags, Floats
from semstan.data.dataset import Dataset
from semstan.engines.interface import EngineError
from semstan.errors import SemstanError
from semstan.inference.edited.target import running
from semstan.inference.mixture.modes import finished_modes
from semstan.inference.mode import Mode, heaviest, local_maxima, newton, optimized
from semstan.inference.orientation import mirrored
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import TooCoarseError, refined
from semstan.inference.random_effects.marginal import standardized
from semstan.inference.target import Target
from semstan.ir.ranges import sampled_range
from semstan.stan.program import Program

EXTRA_STARTS = 2
JITTER = 0.4  # of each coordinate's unit
MINOR_MODE = 3.0  # a mode with less than exp(-3) of the best one's mass gets no chains
APART = 3.0  # posterior SDs between two modes
TEST_POINTS = 32  # draws from the normal approximation, at which quadrature orders are compared


@dataclass(frozen=True, eq=False)
class Initialization:
    """`modes` has the best first, then any of like mass; it is empty where latents are sampled, or there is none.

    `marginal` is the mode of the parameters alone, where sampled random effects have been standardized around it.
    """

    target: Target
    modes: list[Mode]
    marginal: Mode | None = None


def initialize(
    problem: Problem, program: Program, dataset: Dataset | None, rng: np.random.Generator, code: str | None = None
) -> Initialization:
    """`code` is an edited copy of the program. Raises `TooCoarseError` if no quadrature order is high enough."""
    plan = program.plan
    adaptation = None if dataset is None else program.likelihood.adaptation(problem.starts, dataset)
    target, marginal = Target(program, dataset, problem.typical, adaptation, plan.first_order), None
    if plan.method == "series" and plan.sampled:
        target, marginal = standardized(searched(problem, target, rng).target, problem.starts, rng)
    target = running(target, code, problem.starts)
    return Initialization(target, [], marginal) if marginal and not target.edited else searched(problem, target, rng)


def searched(
    problem: Problem, target: Target, rng: np.random.Generator, minor: float = MINOR_MODE, refine: bool = True
) -> Initialization:
    """From the starting values. Modes whose log mass is more than `minor` below the best one's are left out.

    Without `refine` the nodes are placed again, but the order stays as it is.
    """
    program, dataset, plan = target.program, target.dataset, target.program.plan
    start = target.point(problem.starts)
    if not np.isfinite(target.density(start[None])[0]):
        if plan.sites:  # the fault may be the approximation's, and the next plan will tell
            raise TooCoarseError
        raise SemstanError(
            "The model has no density at its starting values. Check that fixed values, bounds, priors and start() "
            "allow positive definite covariances and thresholds in order."
        )
    if target.samples_latents:
        return Initialization(target, [])
    if not plan.orders:
        return Initialization(target, _modes(problem, target, start, rng, minor))

    assert dataset is not None
    mode = newton(target, optimized(target, start))
    for _ in range(len(plan.orders)):
        adaptation = program.likelihood.adaptation(target.values(mode.point), dataset)
        if refine:
            target = refined(target, adaptation, mode.draws(rng, TEST_POINTS))
        else:
            target = target.with_rule(adaptation, target.nodes)
        before, mode = mode, newton(target, mode.point, mode)
        if mode.distance(before.point) < 1:
            break
    return Initialization(target, _modes(problem, target, mode.point, rng, minor, mode))


def _modes(
    problem: Problem, target: Target, start: Floats, rng: np.random.Generator, minor: float, near: Mode | None = None
) -> list[Mode]:
    if problem.search and (found := finished_modes(problem.search, target, minor)):
        return found if found[0].converged or not target.edited else []
    jittered = start + JITTER * target.units * rng.standard_normal((EXTRA_STARTS, len(start)))
    starts, turns = [start, *jittered, *_mirrored_starts(problem, target)], problem.reflections
    if target.edited:  # its draws won't be turned, so its chains begin where factors point as they do at the starts
        ends = [optimized(target, one) for one in starts]
        starts, turns = [end for end in ends if not mirrored(problem, target.values(end))] or ends, []
    first, *others = local_maxima(target, starts, drop=3 * minor)
    modes = [newton(target, first, near)]
    if target.edited and not modes[0].converged:  # a hierarchical prior, say, has no mode
        return []

    def is_new(point: Floats) -> bool:
        """Mirror images are one mode."""
        values = target.values(point)
        for mode in modes:
            pair = np.array([values, target.values(mode.point)])
            signs = [sign[0] * sign[1] for sign in orientation(problem.spec, turns, pair, pair[1])]
            if mode.distance(target.point(reflected(values, turns, signs)) if turns else point) < APART:
                return False
        return True

    for point in others:
        if is_new(point) and is_new((mode := newton(target, point)).point) and mode.converged:
            modes.append(mode)
    return heaviest(modes, minor)


def _mirrored_starts(problem: Problem, target: Target) -> Iterator[Floats]:
    """Where only a bound decides a factor's sign, the data may well want the other orientation than the start's."""
    free_turns = {turn.rows for turn in problem.reflections}
    for turn in reflections(problem.spec, heed_bounds=False):
        if turn.rows not in free_turns:
            values = reflected(problem.starts, [turn], [-1.0])
            with suppress(EngineError, np.linalg.LinAlgError):
                yield target.point(np.where(_outside(problem, values), problem.starts, values))


def _outside(problem: Problem, values: Floats) -> Flags:
    rows = problem.spec.rows
    ranges = np.array([sampled_range(problem.spec, row, as_covariance=row.is_covariance) for row in rows])
    return (values <= ranges[:, 0]) | (values >= ranges[:, 1])
