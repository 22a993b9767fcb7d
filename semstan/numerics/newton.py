"""The modes of many integrands at once, by Newton's method on differences of about one posterior SD."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.batches import apply, positive_root, solve_lower
from semstan.numerics.evaluation import Evaluation
from semstan.numerics.integrand import Adaptation, Integrand

NEAR, CLOSE = 1.5, 0.3  # steps, in SDs, after which Newton's method stops: from another draw's mode, and from afar
MOST_STEPS = 60  # of Newton's method
SLIGHT_MODE = -25.0  # the log of a share of the mass that won't come to matter at other draws either


def stencil(dimensions: int) -> Floats:
    axes = np.eye(dimensions)
    ahead = np.array([*axes, *(one + other for one, other in combinations(axes, 2))])
    return np.vstack([np.zeros(dimensions), ahead, -ahead]).T


def derivatives(heights: Floats, dimensions: int) -> tuple[Floats, Floats]:
    """The gradient and the negative Hessian, from the heights on the stencil."""
    ahead, behind = np.split(heights[1:] - heights[0], 2)
    bend = -(ahead + behind)
    curvature = np.empty((dimensions, dimensions, heights.shape[-1]))
    first, second = np.triu_indices(dimensions, 1)
    curvature[first, second] = curvature[second, first] = (bend[dimensions:] - bend[first] - bend[second]) / 2
    curvature[range(dimensions), range(dimensions)] = bend[:dimensions]
    return (ahead - behind)[:dimensions] / 2, curvature


def find_modes(
    evaluate: Callable[[Integrand, Floats], Evaluation], integrand: Integrand, modes: Adaptation, settled: float = CLOSE
) -> Floats:
    """Moves `modes` uphill, and returns the log integrand near each."""
    dimensions, count = modes.centre.shape
    offsets, identity = stencil(dimensions)[..., None], np.eye(dimensions)[..., None]
    best, last = np.full(count, -np.inf), modes.centre.copy()
    active, moving = np.arange(count), integrand
    for _ in range(MOST_STEPS):
        here = modes[active]
        heights = evaluate(moving, here.points(offsets)).log_height
        usable = np.isfinite(heights).all(axis=0)
        fell = ~(heights[0] >= best[active] - 0.5)
        gradient, curvature = derivatives(np.where(usable & ~fell, heights, 0), dimensions)
        root = positive_root(np.where(usable & ~fell, curvature, 4 * identity), floor=0.25)
        step = solve_lower(root, gradient[:, None])[:, 0]
        scale = solve_lower(root, here.scale.swapaxes(0, 1)).swapaxes(0, 1)
        shrinkage = np.log(root[range(dimensions), range(dimensions)])
        best[active] = np.where(fell, best[active], heights[0])
        last[:, active] = origin = np.where(fell, last[:, active], here.centre)
        centre = origin + np.where(fell, 0.3 * (here.centre - origin), apply(scale, step))
        modes[active] = Adaptation(centre, scale, here.log_volume - shrinkage.sum(axis=0))
        active = active[
            ~usable
            | fell
            | (np.abs(step) > settled).any(axis=0)
            | (np.abs(shrinkage) > 0.2 * settled / CLOSE).any(axis=0)
        ]
        if not len(active):
            break
        moving = integrand.take((active,))
    return best


def spanning(modes: Adaptation, log_mass: Floats) -> Adaptation:
    """The heaviest of each unit's modes (starts × units), stretched to have the others within four SDs."""
    starts, count = log_mass.shape
    found = modes[log_mass.argmax(axis=0) * count + np.arange(count)]
    if starts == 1:
        return found
    gaps = modes.centre.reshape(-1, starts, count) - found.centre[:, None]
    spans = np.linalg.solve(found.scale.transpose(2, 0, 1), gaps.transpose(2, 0, 1)).transpose(1, 2, 0)
    spans *= (log_mass > log_mass.max(axis=0) + SLIGHT_MODE) / 4
    stretch = positive_root(np.eye(len(gaps))[..., None] + np.einsum("isn,jsn->ijn", spans, spans), floor=1.0)
    scale = np.einsum("ijn,jkn->ikn", found.scale, stretch)
    return Adaptation(found.centre, scale, found.log_volume + np.log(np.diagonal(stretch)).sum(axis=-1))
