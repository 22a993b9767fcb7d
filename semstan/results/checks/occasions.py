"""Each occasion given all the others, for cross-validation. A person's effects count among the parameters."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.table import Node, Spec
from semstan.numerics.batches import chunks
from semstan.numerics.series.grid import Grid
from semstan.numerics.series.smoother import left_out
from semstan.numerics.series.states import Given
from semstan.results.checks.units import NUMBERS_AT_ONCE, own_outcomes
from semstan.results.persons import Chosen


def occasion_densities(spec: Spec, chosen: Chosen) -> Iterator[tuple[Ints, Floats]]:
    """For some persons at a time: their rows, and those rows' log densities as rows × draws."""
    nodes, count = [Node(name) for name in own_outcomes(spec)], len(chosen.values)
    for whole in (given.grid for given in chosen.given(spec)):
        for some in chunks(len(whole.persons), count * whole.lengths.mean(), 4 * NUMBERS_AT_ONCE):
            grid = Grid(whole.form, whole.dataset, whole.rows_of(some))
            runs = (run for _, run in Given(grid, chosen.values, chosen.drawn).in_runs())
            found = [left_out(run.space, grid, run.known, nodes, len(run.values))[:, grid.cells] for run in runs]
            yield grid.rows, np.concatenate(found).T.copy()
