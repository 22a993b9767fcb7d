"""From a problem to its posterior, with the first program whose quadrature holds, one imputed frame at a time."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from semstan.analysis.priors.stated import require_proper
from semstan.data.dataset import Dataset
from semstan.errors import SemstanError
from semstan.inference.chains import Chains
from semstan.inference.correction.start import initialize_run
from semstan.inference.correlates import needs_auxiliaries
from semstan.inference.edited.changes import with_edit_judged
from semstan.inference.edited.source import as_users_errors, source_of
from semstan.inference.edited.starts import checked_for
from semstan.inference.edited.target import running
from semstan.inference.initialization import initialize
from semstan.inference.mixture.numbering import numbered_by_size
from semstan.inference.mixture.search import searched_frames, with_search
from semstan.inference.posterior import Integration
from semstan.inference.problem import Problem
from semstan.inference.quadrature_order import TooCoarseError
from semstan.inference.result import Result, pooled
from semstan.inference.settings import Settings
from semstan.inference.target import Target
from semstan.inference.truncation import truncated
from semstan.inference.untuned import untuned_result
from semstan.inference.widening import (
    NarrowPriorsError,
    Sampled,
    has_helped,
    require_weak_priors,
    with_defaults_widened,
    with_narrow_defaults_noted,
)
from semstan.stan.program import Program

SAMPLED_INSTEAD = "Quadrature could not reach its accuracy for this model, so latent variables were sampled instead."
UNEDITED = "code= has no edit: it is a program of this model, line for line. Did a replacement find nothing to replace?"


def sample(problem: Problem, settings: Settings) -> Sampled:
    """The problem with the priors that were used, its posterior, and the code of the program that drew it."""
    if settings.prior_only:
        require_proper(problem.spec)
    if settings.code is not None:
        return _edited(problem, settings, settings.code)
    if not settings.tuned:
        return _untuned(problem, settings)
    began = time.perf_counter()
    if settings.prior_only:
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
    frames: Sequence[tuple[Problem, Dataset | None]] = [(problem, None)] * max(len(problem.datasets), 1)
    if not settings.prior_only:
        frames = searched_frames(problem, rng, settings.starts)

    def each_frame(program: Program) -> list[Result]:
        results: list[Result] = []
        for own, dataset in frames:
            if dataset is None:
                initial, cheap = initialize(own, program, None, rng), None
            else:
                initial, cheap = initialize_run(own, program, dataset, settings, rng)
            if check_priors and not results and program is problem.program:
                require_weak_priors(own, initial)
            chains = Chains(own, initial, settings, rng, cheap)
            results.append(chains.result(results[0].mode if results else None))
        return results

    program, results = first_that_holds(
        [problem.prior_program()] if settings.prior_only else problem.programs(), each_frame
    )
    instead = not settings.prior_only and program is not problem.program and not program.plan.orders
    posterior = pooled(results, settings, time.perf_counter() - began, [SAMPLED_INSTEAD] if instead else [])
    if not settings.prior_only:
        posterior = numbered_by_size(problem.spec, problem.datasets[0], posterior)
    # The corrected program, with weights of 1 and no correction, is also that of a frame which did without it.
    code = next((result.code for result in results if result.code != program.code), program.code)
    return problem, replace(posterior, integration=Integration.of(program.plan, code != program.code)), code


def _untuned(problem: Problem, settings: Settings) -> Sampled:
    """The printed program with its printed data, whatever comes of it."""
    began, rng = time.perf_counter(), np.random.default_rng(settings.seed)
    program, results = problem.prior_program(plain=True) if settings.prior_only else problem.plain, []
    for dataset in problem.datasets or [None]:
        if dataset is None or settings.prior_only:
            target = Target(program, None, problem.typical)
        else:
            target = printed_target(problem, program, dataset)
        results.append(untuned_result(target, settings, rng))
    posterior = pooled(results, settings, time.perf_counter() - began)
    posterior = replace(posterior, integration=Integration.of(program.plan))
    return with_narrow_defaults_noted((problem, posterior, program.code))


def _edited(problem: Problem, settings: Settings, code: str) -> Sampled:
    """The user's code and no other: no prior is widened, no draw dropped, and no other plan takes over."""
    began, rng = time.perf_counter(), np.random.default_rng(settings.seed)
    program, targets, results = source_of(code, problem), list[Target](), list[Result]()
    with as_users_errors():
        if settings.tuned:
            for own, dataset in searched_frames(problem, rng, settings.starts):
                initial = initialize(own, program, dataset, rng, code)
                targets.append(checked_for(settings.inits, initial.target, own.starts))
                results.append(Chains(own, initial, settings, rng).result(results[0].mode if results else None))
        else:
            for dataset in problem.datasets:
                target = running(printed_target(problem, program, dataset), code, problem.starts)
                targets.append(checked_for(settings.inits, target, problem.starts))
                results.append(untuned_result(targets[-1], settings, rng))
    posterior = pooled(results, settings, time.perf_counter() - began, [] if targets[0].edited else [UNEDITED])
    if settings.tuned and not targets[0].edited:
        posterior = numbered_by_size(problem.spec, problem.datasets[0], posterior)
    posterior = with_edit_judged(problem, targets[0], replace(posterior, integration=Integration.of(program.plan)))
    return with_narrow_defaults_noted((problem, posterior, code))


def printed_target(problem: Problem, program: Program, dataset: Dataset) -> Target:
    """A program with the quadrature nodes of the printed data."""
    return Target(program, dataset, problem.typical, *_printed_rule(problem, program, dataset))


def program_data(problem: Problem) -> dict[str, Any]:
    """The data of the printed program."""
    dataset = problem.datasets[0]
    return problem.plain.data(dataset, problem.typical, *_printed_rule(problem, problem.plain, dataset))


def _printed_rule(problem: Problem, program: Program, dataset: Dataset) -> tuple[Any, int]:
    """The adaptation and the order that the mode calls for; the finest order, if there is no mode or none will do."""
    if program.plan.orders:
        with suppress(TooCoarseError, SemstanError):
            rng = np.random.default_rng(0)
            target = initialize(with_search(problem, dataset, rng), program, dataset, rng).target
            return target.adaptation, target.nodes
    return program.likelihood.adaptation(problem.starts, dataset), max(program.plan.orders, default=0)


def first_that_holds[T](programs: Iterable[Program], attempt: Callable[[Program], T]) -> tuple[Program, T]:
    for program in programs:
        with suppress(TooCoarseError):
            return program, attempt(program)
    raise AssertionError("the last program samples its latents, and has no quadrature to fail")
