"""Choosing the cheapest likelihood whose error is within the limits, and checking it again over the draws."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.subsample import Subsample
from semstan.engines.interface import Draws, EngineError
from semstan.inference.correction.candidates import Candidates
from semstan.inference.correction.reference import Reference
from semstan.inference.correction.target import WeightedTarget, correction_for
from semstan.inference.quadrature_order import CHECKED_DRAWS, OVER_DRAWS, WHEN_CHOSEN, checked_points, error_between
from semstan.ir.table import ROW_LEVEL
from semstan.stan.corrected import POINT, Correction

# SDs of a normal posterior's log density: a point so far below the others is one where the normal approximation
# overshoots, as it does above a variance of 0, and where no draw will go.
UNLIKELY = 4.0
NEAR_THE_WALL = 0.8  # of the correction's reach
# The whole data are dear, so every fourth point is looked at first. An error far below the limit there settles it.
FIRST_LOOK, FAR_BELOW = 4, 1 / 3

STOOD_IN = (
    "A weighted subsample of {:,} of the {:,} {} stood in for them, corrected to agree with all of them at the mode. "
    "Checked against all, its error moves no estimate by more than about {:.3f} posterior SDs."
)


@dataclass(frozen=True, eq=False)
class Cheap:
    """A corrected target, and its error at the points where it was last checked."""

    target: WeightedTarget
    correction: Correction
    reference: Reference
    cost: float
    error: float

    def checked(self, draws: Draws) -> "Cheap | None":
        """With its error over these draws, or None if it doesn't hold there."""
        if self.correction.distances(draws.variables[POINT]).max() > NEAR_THE_WALL * self.correction.reach:
            return None
        points = checked_points(self.target, draws)
        first = [(points[::FIRST_LOOK], FAR_BELOW * OVER_DRAWS)] if len(points) >= CHECKED_DRAWS else []
        for some, limit in *first, (points, OVER_DRAWS):
            if (error := error_between(self.target.density(some), self.reference.density(some))) < limit:
                return replace(self, error=error)
        return None

    @property
    def notes(self) -> list[str]:
        used, population = self.target.subsample.units, self.reference.population
        units = "rows" if population.level == ROW_LEVEL else "clusters"
        return [STOOD_IN.format(used, population.size, units, max(self.error, 0.001))] if used < population.size else []


def cheapest(
    reference: Reference, points: Floats, exact: Floats, rng: np.random.Generator, fewest: int = 0, coarser: bool = True
) -> Cheap | None:
    """Of those that have `fewest` units or more and agree with the `exact` density at these points. None if none pays.

    The subsample is found first, under a rule that is not to blame for its error, and then the coarsest rule for it.
    """
    units, order = reference.population.size, reference.order
    candidates = Candidates(reference.target, order, units)
    likely = ~(exact < np.nanmedian(exact) - UNLIKELY * np.sqrt(points.shape[1] / 2))

    def tried(subsample: Subsample, adaptation: Any, nodes: int) -> Cheap | None:
        with suppress(EngineError, np.linalg.LinAlgError):
            plain = WeightedTarget(reference.program, subsample, reference.target.typical, adaptation, nodes)
            correction = correction_for(plain, reference.expansion)
            target, cost = plain.with_correction(correction), candidates.cost_of(plain, len(subsample.strata))
            error = error_between(target.density(points[likely]), exact[likely])
            return Cheap(target, correction, reference, cost, error)
        return None

    size, found = max(candidates.first_size, fewest), None
    while size < units:
        found = tried(*(drawn := reference.subsample(size, rng)), order)
        if found and found.error < WHEN_CHOSEN:
            break
        size, found = candidates.size_after(size, found.error if found else np.inf), None
    else:
        drawn = reference.subsample(units, rng)
    orders = candidates.coarser if coarser else []
    if reference.needed and not found:
        orders = [*orders, order]
    for nodes in orders:
        if (coarse := tried(*drawn, nodes)) and coarse.error < WHEN_CHOSEN:
            found = coarse
            break
    return found if found and (reference.needed or candidates.pays(found.cost)) else None
