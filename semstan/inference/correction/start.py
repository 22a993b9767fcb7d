"""Initialization for a tuned run: with a cheap likelihood where one pays and holds, and else with the exact one."""

from dataclasses import replace

import numpy as np

from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.data.subsample import Population
from semstan.engines.interface import Draws
from semstan.inference.correction.candidates import Candidates
from semstan.inference.correction.choice import Cheap, cheapest
from semstan.inference.correction.pilot import piloted
from semstan.inference.correction.reference import Reference, next_finer
from semstan.inference.correction.sites import ROOM, towards_exact
from semstan.inference.exact import exact_density
from semstan.inference.initialization import TEST_POINTS, Initialization, initialize, searched
from semstan.inference.mixture.search import with_search
from semstan.inference.mode import expansion
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import (
    WHEN_CHOSEN,
    TooCoarseError,
    checked_points,
    closest,
    error_between,
    refined,
)
from semstan.inference.settings import Settings
from semstan.inference.target import Target
from semstan.stan.corrected import CorrectedProgram
from semstan.stan.program import Program

LEAST_WORK = 1e8  # a gradient's cost times the transitions: about two seconds of sampling; less leaves no gain
LARGER = 3  # times a subsample that failed over the draws, the next one is at least

type Start = tuple[Initialization, Cheap | None]


def initialize_run(
    problem: Problem, program: Program, dataset: Dataset, settings: Settings, rng: np.random.Generator
) -> Start:
    """A correction holds around one mode, so chains that are meant to go elsewhere get none."""
    if settings.inits or program.samples_latents or (problem.reflections and not problem.options.orient):
        return initialize(problem, program, dataset, rng), None
    population = Population(problem.spec, dataset, program.plan.unit_level)
    reference = piloted(problem, program, population, rng)
    if program.plan.sites:
        return _with_sites(problem, _unrefined(problem, program, dataset, reference, rng), population, settings, rng)
    if reference:
        points = reference.mode.draws(rng, TEST_POINTS)
        cheap = cheapest(reference, points, reference.density(points), rng)
        return Initialization(cheap.target if cheap else _exact(reference, points), [reference.mode]), cheap

    initial = initialize(problem, program, dataset, rng)
    if not _may_pay(initial, population, settings):
        return initial, None
    reference, points = _reference(initial, population), initial.modes[0].draws(rng, TEST_POINTS)
    cheap = cheapest(reference, points, reference.density(points), rng)
    return replace(initial, target=cheap.target) if cheap else initial, cheap


def modes_of(problem: Problem, dataset: Dataset, rng: np.random.Generator) -> Initialization:
    """Those of the whole data, where no run follows."""
    problem = with_search(problem, dataset, rng)
    program = problem.program
    reference = piloted(problem, program, Population(problem.spec, dataset, program.plan.unit_level), rng)
    if program.plan.sites:
        return _unrefined(problem, program, dataset, reference, rng)
    return (
        Initialization(reference.target, [reference.mode]) if reference else initialize(problem, program, dataset, rng)
    )


def replacement(failed: Cheap, draws: Draws, rng: np.random.Generator) -> tuple[Target, Cheap | None]:
    """For a likelihood that didn't hold over these draws: one with more units or nodes that does, or the exact one."""
    reference, points = failed.reference, checked_points(failed.target, draws)
    used, cheap = failed.target.subsample.units, None
    if used < reference.population.size:
        cheap = cheapest(reference, points, reference.density(points), rng, LARGER * used)
    elif reference.needed and failed.target.nodes < reference.order:
        cheap = cheapest(reference, points, reference.density(points), rng, used, coarser=False)
    return cheap.target if cheap else _exact(reference, points), cheap


def _unrefined(
    problem: Problem, program: Program, dataset: Dataset, pilot: Reference | None, rng: np.random.Generator
) -> Initialization:
    """The modes under the first rule, with its cavities placed there. The exact density is too dear for a search."""
    adaptation = program.likelihood.adaptation(
        pilot.target.values(pilot.mode.point) if pilot else problem.starts, dataset
    )
    first = Target(program, dataset, problem.typical, adaptation, program.plan.first_order)
    return Initialization(first, [pilot.mode]) if pilot else searched(problem, first, rng, refine=False)


def _with_sites(
    problem: Problem, found: Initialization, population: Population, settings: Settings, rng: np.random.Generator
) -> Start:
    """Here a correction may be what lets the plan hold. Raises `TooCoarseError` if it doesn't hold even so."""
    points = found.modes[0].draws(rng, TEST_POINTS)
    exact = np.asarray(exact_density(found.target, points))
    rule, holds = closest(found.target, found.target.adaptation, points, exact)
    initial, cheap = replace(found, target=rule), None
    if _may_pay(initial, population, settings) if holds else _has_one_mode(initial):
        reference = _reference(initial, population)
        error = error_between(reference.target.density(points), exact)
        if error < WHEN_CHOSEN:
            cheap = cheapest(reference, points, exact, rng)
        to_blame = not cheap and (not holds or error > ROOM * WHEN_CHOSEN)  # the plan's own error, for a failure
        # The error's Hessian is dear, and is worth it only to keep the plan.
        if to_blame and (
            near := towards_exact(problem, reference.target, reference.expansion, points, exact, not holds)
        ):
            cheap = cheapest(replace(reference, expansion=near, needed=not holds), points, exact, rng)
    if not (holds or cheap):
        raise TooCoarseError
    return replace(initial, target=cheap.target) if cheap else initial, cheap


def _has_one_mode(initial: Initialization) -> bool:
    return len(initial.modes) == 1 and initial.modes[0].converged


def _may_pay(initial: Initialization, population: Population, settings: Settings) -> bool:
    candidates = Candidates(initial.target, initial.target.nodes, population.size)
    work = candidates.exact_cost * settings.chains * settings.draws * settings.thin
    return _has_one_mode(initial) and work >= LEAST_WORK and candidates.may_pay(population.dataset)


def _reference(initial: Initialization, population: Population) -> Reference:
    target, (mode,), order = initial.target, initial.modes, initial.target.nodes
    if orders := target.program.plan.orders:
        target = target.with_rule(target.adaptation, next_finer(orders, order))
    near = expansion(target, mode.point, mode.root)
    return Reference(target, order, near, population, CorrectedProgram.of(target.program))


def _exact(reference: Reference, points: Floats) -> Target:
    """Its rule is chosen on the whole data. Raises `TooCoarseError` if none will do."""
    target = reference.target
    return refined(target, target.adaptation, points, reference.order) if target.program.plan.orders else target
