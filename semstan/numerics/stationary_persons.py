"""New persons whose series are stationary. One explosive series would swamp every statistic of a replicate."""

from collections.abc import Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.ir.table import BETWEEN, Node, Spec
from semstan.numerics.generation import generate
from semstan.numerics.series.form import all_forms
from semstan.numerics.series.moments import static_spec
from semstan.numerics.series.states import Given, grids
from semstan.numerics.series.stationary import radius

MOST_TRIES = 6


def stationary_persons(
    spec: Spec, values: Floats, dataset: Dataset, given: Mapping[Node, Floats], rng: np.random.Generator
) -> dict[Node, Floats]:
    """The clusters' variables, as draws × clusters. The innermost ones are drawn again where a series would explode."""
    if not spec.has_lags or not any(path.above and path.source for form in all_forms(spec) for path in form.paths):
        return {}
    design, given = dataset.take(dataset.unit_rows(BETWEEN)), {n: own for n, own in given.items() if not n.is_row_level}
    found: dict[Node, Floats] = {}
    explosive = np.ones((len(values), len(design)), dtype=bool)
    for _ in range(MOST_TRIES):
        outer = {node: own for node, own in found.items() if node.level > BETWEEN}
        new = generate(static_spec(spec), values, design, rng, given | outer).nodes
        for node in (node for node in new if not node.is_row_level):
            found[node] = (
                np.where(explosive, new[node], found[node]) if node in found and node not in outer else new[node]
            )
        for grid in grids(spec, design):
            space = Given(grid, values, found).space
            explosive[:, grid.persons] = radius(space.transition[: space.carried]) >= 1
        if not explosive.any():
            break
    return found
