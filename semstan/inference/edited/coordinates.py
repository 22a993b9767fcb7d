"""Which unconstrained coordinates belong to which parameter, and an engine that has them in another order."""

from bisect import bisect_left
from itertools import accumulate, pairwise
from math import prod

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.engines.interface import Advance, Draws, Explorer, Run, StanValues

NUDGE = 1e-7


def coordinates(engine: Explorer, point: Floats) -> dict[str, Ints]:
    """Those of each parameter. A simplex or a correlation matrix has fewer than elements, so they are tried out."""
    names, sizes = list(engine.parameters), [prod(shape) for shape in engine.parameters.values()]
    starts = [0, *accumulate(sizes)]
    if starts[-1] != engine.dimension:
        before = engine.constrain(point)

        def owner(coordinate: int) -> int:
            """The first parameter that moves with the coordinates from this one on."""
            after = engine.constrain(point + NUDGE * (1 + np.abs(point)) * (np.arange(len(point)) >= coordinate))
            return next((k for k, name in enumerate(names) if (before[name] != after[name]).any()), len(names))

        starts = [bisect_left(range(engine.dimension), place, key=owner) for place in range(len(names) + 1)]
    return {name: np.arange(*span) for name, span in zip(names, pairwise(starts), strict=True)}


class Reordered:
    """An `Explorer` whose coordinate k is the engine's coordinate `order[k]`. A run's metric keeps Stan's order."""

    def __init__(self, engine: Explorer, order: Ints) -> None:
        self._engine, self._order, self._back = engine, order, np.argsort(order)
        self.dimension, self.parameters = engine.dimension, engine.parameters

    def sample(self, run: Run, advance: Advance | None = None) -> Draws:
        return self._engine.sample(run, advance)

    def log_density_gradient(self, q: Floats) -> tuple[float, Floats]:
        density, gradient = self._engine.log_density_gradient(q[self._back])
        return density, gradient[self._order]

    def unconstrain(self, values: StanValues) -> Floats:
        return self._engine.unconstrain(values)[self._order]

    def constrain(self, q: Floats) -> dict[str, Floats]:
        return self._engine.constrain(q[..., self._back])

    def maximize(self, q: Floats) -> Floats:
        return self._engine.maximize(q[self._back])[self._order]
