"""The mode of large data, found on a subsample: the whole data are read only for a few steps and the Hessian."""

from contextlib import suppress

import numpy as np

from semstan.data.subsample import Population
from semstan.inference.correction.cost import data_size, grows_with_units
from semstan.inference.correction.reference import Reference, next_finer
from semstan.inference.correction.target import WeightedTarget
from semstan.inference.initialization import MINOR_MODE, searched
from semstan.inference.mode import expansion, quasi_newton
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import TooCoarseError
from semstan.inference.target import Target
from semstan.stan.corrected import CorrectedProgram
from semstan.stan.program import Program

FEWEST_UNITS, UNITS_PER_PARAMETER = 500, 20  # in the subsample
SMALLEST_SAVING = 4  # the whole data have at least so many times as many
MANY_VALUES = 100_000  # of a program's data; with fewer, and no nodes for each unit, the search is quick as it is
HESSIANS = 3


def piloted(problem: Problem, program: Program, population: Population, rng: np.random.Generator) -> Reference | None:
    """None if the data are too few for that to pay, or if it doesn't find one clear mode.

    A mixture has had a search of its own, on a larger subsample: a small class could be lost in this one.
    """
    size = max(FEWEST_UNITS, UNITS_PER_PARAMETER * len(problem.spec.holders))
    if problem.search or population.size < SMALLEST_SAVING * size or not _is_costly(problem, program, population):
        return None
    subsample, likelihood = population.subsample(size, rng), program.likelihood
    adaptation = likelihood.adaptation(problem.starts, subsample.dataset)
    corrected = CorrectedProgram.of(program)
    pilot = WeightedTarget(corrected, subsample, problem.typical, adaptation, program.plan.first_order)
    found = None
    with suppress(TooCoarseError):  # a subsample overstates a rule's error
        if np.isfinite(pilot.density(pilot.point(problem.starts)[None])[0]):
            # A subsample's heights can't rank modes, so none is dropped here.
            found = searched(problem, pilot, rng, minor=np.inf, refine=not program.plan.sites)
    if found is None or not (rough := [mode for mode in found.modes if mode.converged]):
        return None

    adaptation = likelihood.adaptation(pilot.values(rough[0].point), population.dataset)
    order = found.target.nodes
    whole = Target(program, population.dataset, problem.typical, adaptation, next_finer(program.plan.orders, order))
    mode, *others = sorted((quasi_newton(whole, one) for one in rough), key=lambda one: -one.density)
    if any(mode.density - other.density < 3 * MINOR_MODE and mode.distance(other.point) > 1 for other in others):
        return None
    for _ in range(HESSIANS):
        near = expansion(whole, mode.point, mode.root)
        if (mode := near.mode(whole.units)).converged:
            return Reference(whole, order, near, population, corrected)
        mode = quasi_newton(whole, mode)
    return None


def _is_costly(problem: Problem, program: Program, population: Population) -> bool:
    plan = program.plan
    if not grows_with_units(plan, problem.structure):
        return False
    if plan.orders and plan.method != "grid":
        return True
    data = program.data(population.dataset, problem.typical, None, plan.first_order)
    return data_size(plan, data, plan.first_order) > MANY_VALUES
