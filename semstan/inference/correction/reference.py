"""The whole data's likelihood, which a cheap one is corrected towards and checked against."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.subsample import Population, Subsample
from semstan.inference.exact import exact_density
from semstan.inference.mode import Expansion, Mode
from semstan.inference.target import Target
from semstan.stan.corrected import CorrectedProgram


@dataclass(frozen=True, eq=False)
class Reference:
    """`target` has the rule next finer than `order`, which was itself found fine enough. `expansion` is at the mode.

    A correction is `needed` where no rule will do without one. The expansion is then that of the exact density.
    """

    target: Target
    order: int
    expansion: Expansion
    population: Population
    program: CorrectedProgram
    needed: bool = False

    @property
    def mode(self) -> Mode:
        return self.expansion.mode(self.target.units)

    def density(self, points: Floats) -> Floats:
        exact = exact_density(self.target, points)
        return self.target.density(points) if exact is None else exact

    def subsample(self, size: int, rng: np.random.Generator) -> tuple[Subsample, Any]:
        """With its nodes placed at the mode."""
        subsample = self.population.subsample(size, rng)
        if subsample.dataset is self.population.dataset:
            return subsample, self.target.adaptation
        return subsample, self.program.likelihood.adaptation(
            self.target.values(self.expansion.point), subsample.dataset
        )


def next_finer(orders: tuple[int, ...], order: int) -> int:
    return next((nodes for nodes in orders if nodes > order), order)
