"""What a draw costs with more than two levels, in the units of `draw_cost`."""

from semstan.data.dataset import Dataset
from semstan.ir.table import Spec
from semstan.numerics.levels.crossed import by_size
from semstan.numerics.levels.hierarchy import hierarchies
from semstan.numerics.levels.sampling import USUAL_POINTS, point_cost

OVERHEAD = 4e4  # of Python, where draws are taken one at a time
DENSE = 1500  # multiplications of dense matrices in one unit
STEPS = 2  # of the normal approximation


def levels_cost(spec: Spec, dataset: Dataset, scored: bool) -> float:
    cost = 0.0
    for hierarchy in hierarchies(spec, dataset, sufficient=not scored):
        own = hierarchy.numbers_per_draw / 4
        if spec.is_crossed:
            own += OVERHEAD + own + sum(list(by_size(hierarchy).values())[1:]) ** 3 / DENSE
        if hierarchy.leaves:
            stencil = max(1 + len(layer.inputs) * (1 + len(layer.inputs)) for layer in hierarchy.leaves)
            points = USUAL_POINTS ** (2 if spec.is_crossed else len(spec.cluster_levels))
            own = (1 + STEPS) * (own + OVERHEAD) + (STEPS * stencil + points) * point_cost(hierarchy)
        cost += own
    return cost
