"""Choosing the cheapest likelihood whose error is within the limits, and checking it again over the draws."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.data.subsample import Subsample
from semstan.engines.interface import Draws, EngineError
from semstan.inference.correction.candidates import Candidate, Candidates
from semstan.inference.correction.reference import Reference
from semstan.inference.correction.target import WeightedTarget, correction_for
from semstan.inference.quadrature_order import OVER_DRAWS, WHEN_CHOSEN, checked_points, error_between
from semstan.ir.table import ROW_LEVEL
from semstan.stan.corrected import POINT, Correction

TRIALS = 7  # each costs some hundreds of gradients, where a run takes 30,000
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
        for some, limit in (points[::FIRST_LOOK], FAR_BELOW * OVER_DRAWS), (points, OVER_DRAWS):
            if (error := error_between(self.target.density(some), self.reference.density(some))) < limit:
                return replace(self, error=error)
        return None

    @property
    def notes(self) -> list[str]:
        used, population = self.target.subsample.units, self.reference.population
        units = "rows" if population.level == ROW_LEVEL else "clusters"
        return [STOOD_IN.format(used, population.size, units, max(self.error, 0.001))] if used < population.size else []


def cheapest(
    reference: Reference, points: Floats, exact: Floats, rng: np.random.Generator, least: float = 0.0
) -> Cheap | None:
    """Of those that cost `least` or more and agree with the `exact` density at these points. None if none pays."""
    candidates = Candidates(reference.target, reference.order, reference.population.size, reference.needed)
    waiting, seen, trials = {candidates.first}, set[Candidate](), 0
    subsamples: dict[int, tuple[Subsample, Any]] = {}
    while (waiting := waiting - seen) and trials < TRIALS and candidates.pays((one := min(waiting)).cost):
        seen.add(one)
        error = np.inf
        if one.cost >= least:
            trials += 1
            if one.size not in subsamples:
                subsamples[one.size] = reference.subsample(one.size, rng)
            subsample, adaptation = subsamples[one.size]
            with suppress(EngineError, np.linalg.LinAlgError):
                plain = WeightedTarget(reference.program, subsample, reference.target.typical, adaptation, one.order)
                if not candidates.pays(candidates.cost_of(plain, len(subsample.strata))):
                    continue
                correction = correction_for(plain, reference.expansion)
                target = plain.with_correction(correction)
                error = error_between(target.density(points), exact)
                if error < WHEN_CHOSEN:
                    return Cheap(target, correction, reference, one.cost, error)
        waiting |= candidates.after(one, error)
    return None
