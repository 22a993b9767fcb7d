"""The net under the default priors: where one holds a parameter that the data could determine, it is widened.

A prior that holds its parameter shows in the draws. Whether the data would do without it shows at the mode under a
wider one. Under separation, say, they would not, and the default stays.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from semstan.arrays import Flags
from semstan.errors import SemstanError
from semstan.priors.influence import Influence, prior_units
from semstan.problem import Problem
from semstan.sampling.approach import approach
from semstan.sampling.posterior import Posterior
from semstan.sampling.rule import TooCoarseError

STEP, STEPS = 10.0, 4  # a trial widens by this factor, up to so many times
ROOM = 5.0  # a widened prior's SD, as a multiple of how far the posterior reaches
MORE_DIVERGENT = 0.002  # of the transitions: a wider prior that adds more has opened a funnel
NAMED = 4  # parameters in a note

type Sampled = tuple[Problem, Posterior, str]


def with_defaults_widened(first: Sampled, sample: Callable[[Problem], Sampled]) -> Sampled:
    """The run itself if no default prior decides anything; else a new one under wider priors, if that mends it."""
    problem, posterior, code = best = first
    for _ in range(2):  # one parameter that is set free can carry others out to their own priors' limits
        parameters = problem.widenable
        if (
            not parameters
            or not (influence := Influence.of_draws(problem.spec, parameters, posterior.values)).holds.any()
        ):
            break
        held = _chosen(parameters, influence.holds)
        factors = _factors(problem, held, influence, np.random.default_rng(posterior.seed))
        if not factors or (second := _mended(problem.with_wider_priors(factors), posterior, sample)) is None:
            shown = _names(problem, held)
            note = f"The data alone do not determine {shown}, so the estimates depend on the default priors."
            best = problem, replace(posterior, notes=(*posterior.notes, *[note] * bool(shown))), code
            break
        problem, posterior, code = best = second
    if shown := _names(problem, sorted(problem.widened)):
        note = (
            f"The default priors of {shown} held them back, so they were widened. The table of priors has those used."
        )
        return problem, replace(best[1], notes=(note, *best[1].notes)), code
    return best


def _mended(wider: Problem, before: Posterior, sample: Callable[[Problem], Sampled]) -> Sampled | None:
    try:
        _, after, _ = second = sample(wider)
    except SemstanError:
        return None
    diverging = [posterior.sample_stats["diverging"].mean() for posterior in (before, after)]
    still_held = Influence.of_draws(wider.spec, sorted(wider.widened), after.values).holds
    return None if still_held.all() or diverging[1] > diverging[0] + MORE_DIVERGENT else second


def _factors(problem: Problem, held: list[int], influence: Influence, rng: np.random.Generator) -> dict[int, float]:
    """How much to widen the prior of each parameter that the data determine."""
    marginal = replace(problem, options=replace(problem.options, form="marginal"))
    if marginal.program.plan.parameters:  # no mode to try, and a run is dear: only plain cases are worth one
        plain = (influence.distance > 2) | (influence.spread > 0.8)
        wanted = np.maximum(STEP, ROOM * influence.distance)
        return {
            p: float(f)
            for p, f, is_plain in zip(problem.widenable, wanted, plain, strict=True)
            if is_plain and p in held
        }
    factors, found = dict.fromkeys(held, 1.0), dict[int, float]()
    for _ in range(STEPS):
        factors = {parameter: factor * (1 if parameter in found else STEP) for parameter, factor in factors.items()}
        if (trial := _at_mode(marginal.with_wider_priors(factors), list(factors), rng)) is None:
            break
        influence, bounded = trial
        reach = np.hypot(influence.distance, 2 * influence.spread)
        free = bounded & (influence.spread < 0.2) & (influence.distance < 1)
        found = {p: ROOM * factors[p] * float(each) for p, each, ok in zip(factors, reach, free, strict=True) if ok}
        factors = {parameter: factors[parameter] for parameter in _chosen(factors, bounded)}
        if factors.keys() == found.keys():
            break
    return {parameter: max(factor, 2.0) for parameter, factor in found.items()}


def _at_mode(problem: Problem, parameters: list[int], rng: np.random.Generator) -> tuple[Influence, Flags] | None:
    """By the normal approximation; and whether the density falls on both sides of each parameter, as that has it."""
    try:
        ready = approach(problem, problem.program, problem.datasets[0], rng)
    except (SemstanError, TooCoarseError):
        return None
    target, mode, step = ready.target, ready.modes[0], 1e-3
    points = mode.point + step * np.vstack([np.zeros(len(mode.point)), mode.root.T])
    centre, *moved = prior_units(problem.spec, parameters, target.values(points))
    root = (np.array(moved) - centre).T / step
    influence = Influence.of(problem.spec, parameters, centre, root)
    ridges = root / influence.spread[:, None] @ mode.root.T
    two_sds_away = np.maximum(*(target.density(mode.point + 2 * side * ridges) for side in (-1, 1)))
    return influence, two_sds_away < mode.density - 1  # a normal density falls by 2


def _chosen(parameters: Iterable[int], flags: Flags) -> list[int]:
    return [parameter for parameter, flag in zip(parameters, flags, strict=True) if flag]


def _names(problem: Problem, parameters: list[int]) -> str:
    spec = problem.spec
    rows = (spec.rows[spec.holders[parameter][0]] for parameter in parameters)
    names = [spec.row_name(row) for row in rows if not row.hidden]
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED} more" * (len(names) > NAMED)
