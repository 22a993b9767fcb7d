"""From a problem to its posterior, with the first program whose quadrature holds, one imputed frame at a time."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from semstan.analysis.priors.stated import require_proper
from semstan.engines.interface import BoundProgram, Run
from semstan.inference import warmup
from semstan.inference.chains import Chains, Result
from semstan.inference.correlates import needs_auxiliaries
from semstan.inference.initialization import initialize
from semstan.inference.posterior import Posterior
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import TooCoarseError
from semstan.inference.settings import Settings
from semstan.inference.truncation import truncated
from semstan.inference.widening import (
    NarrowPriorsError,
    Sampled,
    has_helped,
    require_weak_priors,
    with_defaults_widened,
)
from semstan.stan.program import Program

SAMPLED_INSTEAD = "Quadrature could not reach its accuracy for this model, so latent variables were sampled instead."
MOST_DENSE_WHEN_PLAIN = 500  # parameters; beyond them, factorizing the metric costs more than it saves


def sample(problem: Problem, settings: Settings) -> Sampled:
    """The problem with the priors that were used, its posterior, and the code of the program that drew it."""
    began = time.perf_counter()
    if settings.prior_only:
        require_proper(problem.spec)
        return truncated(problem, settings, _sampled)
    first = _first_run(problem, settings)
    if problem.with_auxiliaries and needs_auxiliaries(problem, first[1]):
        settings = replace(settings, inits=())  # they go by the first model's parameter numbers
        first = truncated(problem.with_auxiliaries, settings, _sampled)
    problem, posterior, code = with_defaults_widened(first, lambda wider: truncated(wider, settings, _sampled))
    return problem, replace(posterior, seconds=time.perf_counter() - began), code


def _first_run(problem: Problem, settings: Settings) -> Sampled:
    """Under the default priors, or under wider ones if the mode already calls for them."""
    try:
        return truncated(problem, settings, partial(_sampled, check_priors=True))
    except NarrowPriorsError as found:
        with suppress(Exception):  # whatever goes wrong, the defaults remain
            wider = truncated(problem.with_wider_priors(found.factors), settings, _sampled)
            if has_helped(wider, found.factors):
                return wider
    return truncated(problem, settings, _sampled)


def _sampled(problem: Problem, settings: Settings, check_priors: bool = False) -> Sampled:
    began = time.perf_counter()
    rng = np.random.default_rng(settings.seed)

    def each_frame(program: Program) -> list[Result]:
        results: list[Result] = []
        for dataset in problem.datasets or [None]:
            initial = initialize(problem, program, None if settings.prior_only else dataset, rng)
            if check_priors and not results and program is problem.program:
                require_weak_priors(problem, initial)
            results.append(Chains(problem, initial, settings, rng).result(results[0].mode if results else None))
        return results

    program, results = _first([problem.prior_program()] if settings.prior_only else problem.programs(), each_frame)
    notes = [note for result in results for note in result.notes]
    if not settings.prior_only and program is not problem.program and not program.plan.orders:
        notes.insert(0, SAMPLED_INSTEAD)
    modes = [result.mode for result in results if result.mode is not None]
    posterior = Posterior(
        values=np.concatenate([result.values for result in results]),
        sample_stats={
            name: np.concatenate([r.sample_stats[name] for r in results]) for name in results[0].sample_stats
        },
        mode=np.mean(modes, axis=0) if modes else None,
        seed=settings.seed,
        backend=settings.backend,
        warmup=max(result.warmup for result in results),
        seconds=time.perf_counter() - began,
        prior_only=settings.prior_only,
        notes=tuple(dict.fromkeys(notes)),
        latents={node: np.concatenate([result.latents[node] for result in results]) for node in results[0].latents},
    )
    return problem, posterior, program.code


def program_data(problem: Problem) -> dict[str, Any]:
    """The data of the problem's first program; with its finest rule, if none is fine enough."""
    program, dataset = problem.program, problem.datasets[0]
    if program.plan.orders:
        with suppress(TooCoarseError):
            return initialize(problem, program, dataset, np.random.default_rng(0)).target.data
    nodes = max(program.plan.orders, default=0)
    return program.data(dataset, problem.typical, program.likelihood.adaptation(problem.starts, dataset), nodes)


def plain_run(problem: Problem) -> tuple[BoundProgram, Run]:
    """A program, its data, and one run of Stan that needs nothing more of this package."""
    rng, settings = np.random.default_rng(0), Settings()
    _, initial = _first(problem.programs(), lambda program: initialize(problem, program, problem.datasets[0], rng))
    target, state = initial.target, warmup.first_state(problem, initial, settings, rng)
    regime = warmup.regime(initial, rng)
    normal = not regime.stages
    length, accept = (warmup.STEP_SIZE_WARMUP, regime.accept) if normal else (1000, 0.9)
    dense = not target.samples_latents and len(state.cov) <= MOST_DENSE_WHEN_PLAIN
    metric = state.cov if dense else np.r_[np.diag(state.cov), state.variances]
    run = Run(target.starts(state.points), length, settings.draws, 1, metric, not normal, 1, accept, state.step_size)
    return target.bound, run


def _first[T](programs: Iterable[Program], attempt: Callable[[Program], T]) -> tuple[Program, T]:
    for program in programs:
        with suppress(TooCoarseError):
            return program, attempt(program)
    raise AssertionError("the last program samples its latents, and has no quadrature to fail")
