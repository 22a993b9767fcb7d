"""Initialization for a tuned run: with a cheap likelihood where one pays and holds, and else with the exact one."""

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.subsample import Population
from semstan.engines.interface import Draws
from semstan.inference.correction.candidates import Candidates
from semstan.inference.correction.choice import Cheap, cheapest
from semstan.inference.correction.pilot import piloted
from semstan.inference.correction.reference import Reference, next_finer
from semstan.inference.initialization import TEST_POINTS, Initialization, initialize
from semstan.inference.mode import expansion
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import checked_points, refined
from semstan.inference.settings import Settings
from semstan.inference.target import Target
from semstan.stan.corrected import CorrectedProgram
from semstan.stan.program import Program

LEAST_WORK = 5e7  # a gradient's cost times the transitions: about a second of sampling, below which nothing is gained
DEARER = 2  # times the cost of a likelihood that failed over the draws, the next one costs at least


def initialize_run(
    problem: Problem, program: Program, dataset: Dataset, settings: Settings, rng: np.random.Generator
) -> tuple[Initialization, Cheap | None]:
    """A correction holds around one mode, so chains that are meant to go elsewhere get none."""
    if (
        settings.inits
        or program.samples_latents
        or program.plan.sites
        or (problem.reflections and not problem.options.orient)
    ):
        return initialize(problem, program, dataset, rng), None
    population = Population(problem.spec, dataset, program.plan.unit_level)
    if reference := piloted(problem, program, population, rng):
        mode = reference.mode
        cheap = cheapest(reference, points := mode.draws(rng, TEST_POINTS), rng)
        return Initialization(cheap.target if cheap else _exact(reference, points), [mode]), cheap

    initial = initialize(problem, program, dataset, rng)
    if len(initial.modes) != 1 or not initial.modes[0].converged:
        return initial, None
    target, (mode,) = initial.target, initial.modes
    candidates = Candidates(target, target.nodes, population.size)
    work = candidates.exact_cost * settings.chains * settings.draws * settings.thin
    if work < LEAST_WORK or not candidates.pays(candidates.first.cost):
        return initial, None
    if program.plan.orders:
        target = target.with_rule(target.adaptation, next_finer(program.plan.orders, target.nodes))
    near = expansion(target, mode.point, mode.root)
    reference = Reference(target, initial.target.nodes, near, population, CorrectedProgram.of(program))
    cheap = cheapest(reference, mode.draws(rng, TEST_POINTS), rng)
    return Initialization(cheap.target, [mode]) if cheap else initial, cheap


def modes_of(problem: Problem, dataset: Dataset, rng: np.random.Generator) -> Initialization:
    """Those of the exact likelihood, where no run follows."""
    program = problem.program
    if reference := piloted(problem, program, Population(problem.spec, dataset, program.plan.unit_level), rng):
        return Initialization(reference.target, [reference.mode])
    return initialize(problem, program, dataset, rng)


def replacement(failed: Cheap, draws: Draws, rng: np.random.Generator) -> tuple[Target, Cheap | None]:
    """For a likelihood that didn't hold over these draws: a dearer one that does, or the exact one."""
    points = checked_points(failed.target, draws)
    cheap = cheapest(failed.reference, points, rng, DEARER * failed.cost)
    return cheap.target if cheap else _exact(failed.reference, points), cheap


def _exact(reference: Reference, points: Floats) -> Target:
    """Its rule is chosen on the whole data. Raises `TooCoarseError` if none will do."""
    target = reference.target
    return refined(target, target.adaptation, points, reference.order) if target.program.plan.orders else target
