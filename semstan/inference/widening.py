"""Widening a default prior that dominates a parameter which the data could determine.

The draws show that a prior dominates. The mode under a wider prior shows whether the data would do without it.
Under separation, say, they would not, and the default stays.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import compress

import numpy as np

from semstan.analysis.priors.density import Influence, prior_units
from semstan.arrays import Flags
from semstan.inference.initialization import initialize
from semstan.inference.posterior import Posterior
from semstan.inference.problem import Problem

ROUNDS = 2  # one parameter that is set free can carry others out to their own priors' limits
STEP, STEPS = 10.0, 4  # a trial widens by this factor, up to so many times
ROOM = 5.0  # a widened prior's SD, as a multiple of how far the posterior reaches
CLEAR = 5.0  # the posterior SDs from 0 that a ratio needs for its tail to be light
MORE_DIVERGENT = 0.002  # of the transitions: a wider prior that adds more has opened a funnel
NAMED = 4  # parameters in a note

WIDENED = "The default priors of {} held them back, so they were widened. The table of priors has those used."
KEPT = "The data alone do not determine {}, so the estimates depend on the default priors."

type Sampled = tuple[Problem, Posterior, str]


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


def _dominated(run: Sampled) -> tuple[list[int], Influence]:
    """The parameters that their default priors dominate, and by how much."""
    problem, posterior, _ = run
    influence = Influence.of_draws(problem.spec, problem.widenable, posterior.values)
    return list(compress(problem.widenable, influence.holds)), influence[influence.holds]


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
            wider, after, _ = second = sample(problem.with_wider_priors(factors))
            added = after.sample_stats["diverging"].mean() - before.sample_stats["diverging"].mean()
            if added <= MORE_DIVERGENT and not Influence.of_draws(wider.spec, list(factors), after.values).holds.all():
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
        influence, has_peak = _at_mode(problem.with_wider_priors(trial), list(trial), rng)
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


def _at_mode(problem: Problem, parameters: list[int], rng: np.random.Generator) -> tuple[Influence, Flags]:
    """The priors' influence under the normal approximation, and whether the density has a peak in each parameter."""
    initial = initialize(problem, problem.program, problem.datasets[0], rng)
    target, mode, step = initial.target, initial.modes[0], 1e-3
    points = mode.point + step * np.vstack([np.zeros(len(mode.point)), mode.root.T])
    centre, *moved = prior_units(problem.spec, parameters, target.values(points))
    root = (np.array(moved) - centre).T / step
    influence = Influence.of(problem.spec, parameters, centre, root)
    ridges = root / influence.spread[:, None] @ mode.root.T
    two_sds_away = np.maximum(*(target.density(mode.point + 2 * side * ridges) for side in (-1, 1)))
    return influence, two_sds_away < mode.density - 1  # a normal density falls by 2


def _note(sentence: str, problem: Problem, parameters: list[int]) -> list[str]:
    spec = problem.spec
    rows = (spec.rows[spec.holders[parameter][0]] for parameter in parameters)
    names = [spec.row_name(row) for row in rows if not row.hidden]
    more = f" and {len(names) - NAMED} more" if len(names) > NAMED else ""
    return [sentence.format(", ".join(names[:NAMED]) + more)] if names else []
