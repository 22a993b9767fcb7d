"""The correction of a plan with pseudo-observations, whose own error no finer rule removes.

The exact likelihood has no gradient, so the derivatives of that error are differences of its values.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.inference.exact import exact_density
from semstan.inference.mode import Expansion
from semstan.inference.quadrature_order import WHEN_CHOSEN, error_between
from semstan.inference.target import Target

STEP = 0.1  # posterior SDs: long enough to be safe from the rounding of the exact values
# For the gradient alone. Cavities that have not quite settled leave noise in the exact values, which adds up over many
# parameters, while this step's own bias is at most a quarter of the curvature that is left out anyway.
LONG_STEP = 0.4
ROOM = 0.75  # of the limit on the error, so that some is left for a cheaper rule
MOST_CURVED = 100  # parameters; with more, the error's Hessian costs about as much as sampling the latents
HOPELESS = 0.6  # an error of which a quadratic never leaves little enough

type Errors = Callable[[Floats], Floats]


def towards_exact(target: Target, near: Expansion, points: Floats, exact: Floats, curved: bool) -> Expansion | None:
    """The target's expansion, plus the gradient of its error, and if `curved` the Hessian too, where that is needed.

    `exact` is the exact density at these points. None if too much of the error remains.
    """

    def errors(steps: Floats) -> Floats:
        """Less that at the mode, from the same call, since each call has its own rules."""
        places = near.point + np.vstack([np.zeros(size), steps]) @ near.root.T
        found = np.asarray(exact_density(target, places)) - target.density(places)
        return found[1:] - found[0]

    size, own = len(near.point), target.density(points)
    if error_between(own, exact) > HOPELESS:
        return None
    white = np.linalg.solve(near.root, (points - near.point).T).T
    gradient, hessian = errors(LONG_STEP * np.eye(size)) / LONG_STEP, np.zeros((size, size))
    left = error_between(own + white @ gradient, exact)
    if curved and left > ROOM * WHEN_CHOSEN and size <= MOST_CURVED:
        gradient, hessian = _derivatives(errors, size)
        left = error_between(own + white @ gradient + ((white @ hessian) * white).sum(axis=1) / 2, exact)
    better = replace(near, gradient=near.gradient + gradient, hessian=near.hessian + hessian)
    return better if left < WHEN_CHOSEN else None


def _derivatives(errors: Errors, size: int) -> tuple[Floats, Floats]:
    axes, (first, second) = STEP * np.eye(size), np.triu_indices(size, 1)
    ahead, behind, both = np.split(errors(np.vstack([axes, -axes, axes[first] + axes[second]])), [size, 2 * size])
    above = np.zeros((size, size))
    above[first, second] = both - ahead[first] - ahead[second]
    return (ahead - behind) / (2 * STEP), (above + above.T + np.diag(ahead + behind)) / STEP**2
