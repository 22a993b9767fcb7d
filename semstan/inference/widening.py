"""Widening a default prior that dominates a parameter which the data could determine.

The draws show that a prior dominates, and so may the mode, which saves a run. The mode under a wider prior shows
whether the data would do without it. Under separation, say, they would not, and the default stays.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from semstan.analysis.priors.density import Influence, prior_units
from semstan.arrays import Floats
from semstan.errors import abridged
from semstan.inference.convergence import convergence
from semstan.inference.correction.start import modes_of
from semstan.inference.diagnostics import FAR_APART
from semstan.inference.initialization import Initialization
from semstan.inference.mixture.surplus import has_surplus
from semstan.inference.posterior import Change, Posterior
from semstan.inference.problem import Problem

ROUNDS = 2  # one parameter that is set free can carry others out to their own priors' limits
STEP, STEPS = 10.0, 4  # a trial widens by this factor, up to so many times
ROOM = 5.0  # a widened prior's SD, as a multiple of how far the posterior reaches
CLEAR = 5.0  # the posterior SDs from 0 that a ratio needs for its tail to be light
MORE_DIVERGENT = 0.002  # of the transitions: a wider prior that adds more has opened a funnel
SHARP = 0.3  # prior SDs: a posterior this narrow is judged well enough by its normal approximation
NAMED = 4  # parameters in a note

WIDENED = "The default priors of {} held them back, so they were widened. The table of priors has those used."
KEPT = "The data alone do not determine {}, so the estimates depend on the default priors."
NOT_WIDENED = "The default priors of {} weigh on the estimates, and an untuned or edited run does not widen them."

type Sampled = tuple[Problem, Posterior, str]


class NarrowPriorsError(Exception):
    """The mode shows that default priors have to be widened, by these factors."""

    def __init__(self, factors: dict[int, float]) -> None:
        self.factors = factors


def require_weak_priors(problem: Problem, initial: Initialization) -> None:
    if len(initial.modes) != 1 or not initial.modes[0].converged or not problem.widenable:
        return
    factors = {}
    with suppress(Exception):  # whatever goes wrong, the draws are judged later
        influence, _ = _at_mode(problem, initial, problem.widenable)
        if influence.holds.any() and (influence.spread[influence.holds] < SHARP).all():
            dominated = list(compress(problem.widenable, influence.holds))
            factors = _factors_from_modes(problem, dominated, np.random.default_rng(0))
    if factors:
        raise NarrowPriorsError(factors)


def has_helped(wider: Sampled, widened: Iterable[int], divergent_before: float = 0.0) -> bool:
    """Whether a run under wider priors has freed any of their parameters, without opening a funnel."""
    problem, posterior, _ = wider
    added = float(posterior.sample_stats["diverging"].mean()) - divergent_before
    return added <= MORE_DIVERGENT and not Influence.of_draws(problem.spec, [*widened], posterior.values).holds.all()


def with_defaults_widened(first: Sampled, sample: Callable[[Problem], Sampled]) -> Sampled:
    """The run itself if no default prior decides anything; else a new one under wider priors, if that mends it."""
    run, (dominated, influence) = first, _dominated(first)
    for _ in range(ROUNDS):
        if not dominated or (better := _widened_run(run, dominated, influence, sample)) is None:
            break
        run, (dominated, influence) = better, _dominated(better)
    problem, posterior, code = run
    notes = (*_note(WIDENED, problem, sorted(problem.widened)), *posterior.notes, *_note(KEPT, problem, dominated))
    return problem, replace(posterior, notes=notes), code


def with_narrow_defaults_noted(run: Sampled) -> Sampled:
    """For a run that is not repeated. Chains that are far apart tell nothing about the priors."""
    problem, posterior, code = run
    has_other_priors = posterior.edited in (Change.PRIORS, Change.LIKELIHOOD)
    dominated = [] if posterior.prior_only or has_other_priors else _dominated(run)[0]
    draws = posterior.values[..., [problem.spec.holders[parameter][0] for parameter in dominated]]
    agreed = list(compress(dominated, convergence(draws, len(problem.datasets) or 1).r_hat < FAR_APART))
    return problem, replace(posterior, notes=(*posterior.notes, *_note(NOT_WIDENED, problem, agreed))), code


def _dominated(run: Sampled) -> tuple[list[int], Influence]:
    """The parameters that their default priors dominate, and by how much."""
    problem, posterior, _ = run
    influence = Influence.of_draws(problem.spec, problem.widenable, posterior.values)
    holds = influence.holds & (not has_surplus(problem, posterior.values))  # which the verdict names instead
    return list(compress(problem.widenable, holds)), influence[holds]


def _widened_run(
    run: Sampled, dominated: list[int], influence: Influence, sample: Callable[[Problem], Sampled]
) -> Sampled | None:
    problem, before, _ = run
    marginal = replace(problem, options=replace(problem.options, form="marginal"))
    with suppress(Exception):  # whatever goes wrong, the run that there is stands
        if marginal.program.samples_latents:
            factors = _factors_from_draws(dominated, influence)
        else:
            factors = _factors_from_modes(marginal, dominated, np.random.default_rng(before.seed))
        if factors:
            second = sample(problem.with_wider_priors(factors))
            if has_helped(second, factors, before.sample_stats["diverging"].mean()):
                return second
    return None


def _factors_from_draws(dominated: list[int], influence: Influence) -> dict[int, float]:
    """With sampled latents there is no mode to try, and a run is dear: only plain cases are worth one."""
    plain = (influence.distance > 2) | (influence.spread > 0.8)
    return dict(compress(zip(dominated, np.maximum(STEP, ROOM * influence.distance).tolist(), strict=True), plain))


def _factors_from_modes(problem: Problem, dominated: list[int], rng: np.random.Generator) -> dict[int, float]:
    """How much to widen the prior of each parameter that the data determine."""
    trial, found, clearest = dict.fromkeys(dominated, STEP), dict[int, float](), 0.0
    for _ in range(STEPS):
        wider = problem.with_wider_priors(trial)
        initial = modes_of(wider, wider.datasets[0], rng)
        (influence, ridges), mode = _at_mode(wider, initial, list(trial)), initial.modes[0]
        two_sds_away = np.maximum(*(initial.target.density(mode.point + 2 * side * ridges) for side in (-1, 1)))
        has_peak = two_sds_away < mode.density - 1  # a normal density falls by 2
        needed = ROOM * np.hypot(influence.distance, 2 * influence.spread) * list(trial.values())
        free = has_peak & (influence.spread < 0.2) & (influence.distance < 1)
        found = dict(compress(zip(trial, needed.clip(2).tolist(), strict=True), free))
        clearest = (influence.distance / influence.spread)[free].max(initial=0)
        if (free == has_peak).all():
            break
        trial = {p: factor * (1 if p in found else STEP) for p, factor in compress(trial.items(), has_peak)}
    return {} if clearest < CLEAR and _are_ratios(problem, found) else found


def _are_ratios(problem: Problem, parameters: Iterable[int]) -> bool:
    """Loadings are ratios to the marker's, and a latent's effects on ordinal items are ratios to their residual SDs.

    Unless the data keep the divisor well away from 0, only the prior cuts their tail, however sharp the mode is.
    """
    spec = problem.spec
    ordinal = any(spec.family(name).ordinal for name in spec.families)
    latent = any(row.op == "=~" for row in spec.rows)
    return (ordinal and latent) or any(spec.rows[spec.holders[each][0]].op == "=~" for each in parameters)


def _at_mode(problem: Problem, initial: Initialization, parameters: list[int]) -> tuple[Influence, Floats]:
    """The priors' influence under the normal approximation, and the likeliest way to move each parameter by one SD."""
    target, mode, step = initial.target, initial.modes[0], 1e-3
    points = mode.point + step * np.vstack([np.zeros(len(mode.point)), mode.root.T])
    centre, *moved = prior_units(problem.spec, parameters, target.values(points))
    root = (np.array(moved) - centre).T / step
    influence = Influence.of(problem.spec, parameters, centre, root)
    return influence, root / influence.spread[:, None] @ mode.root.T


def _note(sentence: str, problem: Problem, parameters: list[int]) -> list[str]:
    spec = problem.spec
    rows = (spec.rows[spec.holders[parameter][0]] for parameter in parameters)
    names = [spec.row_name(row) for row in rows if not row.hidden]
    return [sentence.format(abridged(names, NAMED))] if names else []
