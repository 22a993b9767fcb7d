"""The correction of a plan with pseudo-observations, whose own error no finer rule removes.

The exact likelihood has no gradient, so the derivatives of that error are differences of its values.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.inference.exact import exact_density
from semstan.inference.mode import Expansion, expansion
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import WHEN_CHOSEN, error_between
from semstan.inference.target import Target
from semstan.stan.likelihoods.choice import likelihood_of
from semstan.stan.program import Program

STEP = 0.2  # posterior SDs: long enough to be safe from the rounding of the exact values
ROOM = 0.75  # of the limit on the error, so that some is left for a cheaper rule
MOST_CURVED = 100  # parameters; with more, the error's Hessian costs about as much as sampling the latents
# With more, the Hessian along so many directions about halves the error. It is found only where the plan would fail
# without it, or all but fail, and where that could be enough: between these multiples of the limit.
DIRECTIONS, NEAR_MISS = 32, (0.95, 2.5)
HOPELESS = 0.6  # an error of which a quadratic never leaves little enough

type Errors = Callable[[Floats], Floats]


def towards_exact(
    problem: Problem, target: Target, near: Expansion, points: Floats, exact: Floats, curved: bool
) -> Expansion | None:
    """The target's expansion, plus the gradient of its error, and if `curved` the Hessian too, where that is needed.

    `exact` is the exact density at these points. None if too much of the error remains.
    """

    def errors(steps: Floats) -> Floats:
        """Less that at the mode, from the same call, since each call has its own rules."""
        places = near.point + np.vstack([np.zeros(size), steps]) @ near.root.T
        found = np.asarray(exact_density(target, places, nearby=True)) - target.density(places)
        return found[1:] - found[0]

    def left_by(gradient: Floats, hessian: Floats) -> float:
        return error_between(own + white @ gradient + ((white @ hessian) * white).sum(axis=1) / 2, exact)

    size, own = len(near.point), target.density(points)
    if error_between(own, exact) > HOPELESS:
        return None
    white = np.linalg.solve(near.root, (points - near.point).T).T
    gradient, hessian = errors(STEP * np.eye(size)) / STEP, np.zeros((size, size))
    left = left_by(gradient, hessian)
    is_skewed = target.program.plan.skewed and size > DIRECTIONS
    if curved and is_skewed and NEAR_MISS[0] < left / WHEN_CHOSEN < NEAR_MISS[1]:
        axes = _most_curved(problem, target, near)
        slopes, curvature = _derivatives(lambda steps: errors(steps @ axes.T), DIRECTIONS)
        gradient, hessian = gradient + axes @ (slopes - gradient @ axes), axes @ curvature @ axes.T
        left = left_by(gradient, hessian)
    if curved and left > (NEAR_MISS[0] if is_skewed else ROOM) * WHEN_CHOSEN and size <= MOST_CURVED:
        gradient, hessian = _derivatives(errors, size)
        left = left_by(gradient, hessian)
    better = replace(near, gradient=near.gradient + gradient, hessian=near.hessian + hessian)
    return better if left < WHEN_CHOSEN else None


def _most_curved(problem: Problem, target: Target, near: Expansion) -> Floats:
    """The directions in which the terms of skewness bend most. The terms that come after those bend there too."""
    program = target.program
    likelihood = likelihood_of(replace(program.plan, skewed=False), problem.structure, problem.options, False)
    without = Program(likelihood, program.scaled, program.header)
    other = Target(without, target.dataset, target.typical, target.adaptation, target.nodes)
    curvature, axes = np.linalg.eigh(near.hessian - expansion(other, near.point, near.root).hessian)
    return axes[:, np.argsort(-np.abs(curvature))[:DIRECTIONS]]


def _derivatives(errors: Errors, size: int) -> tuple[Floats, Floats]:
    axes, (first, second) = STEP * np.eye(size), np.triu_indices(size, 1)
    ahead, behind, both = np.split(errors(np.vstack([axes, -axes, axes[first] + axes[second]])), [size, 2 * size])
    above = np.zeros((size, size))
    above[first, second] = both - ahead[first] - ahead[second]
    return (ahead - behind) / (2 * STEP), (above + above.T + np.diag(ahead + behind)) / STEP**2
