"""Inequalities that no smooth bound ensures: the model is sampled without them, and the draws that obey them are kept.

The draws of a Markov chain that fall in a region are a Markov chain for the posterior truncated to it. Enforced in the
program, `a*b > 0` would make the density jump where `b` crosses 0, and `sin(a) > cos(b)` would be a wall to diverge at.
"""

from collections.abc import Callable
from dataclasses import replace
from math import ceil

import numpy as np

from semstan.analysis.limits import Limit, limits
from semstan.arrays import Flags, Floats
from semstan.errors import SemstanError
from semstan.inference.posterior import Posterior
from semstan.inference.problem import Problem
from semstan.inference.settings import Settings
from semstan.inference.widening import Sampled
from semstan.ir.expressions import names
from semstan.ir.formulas import call, simplified
from semstan.ir.table import Spec
from semstan.ir.text import formula_text
from semstan.ir.values import value_of

LEAST_SHARE = 0.005  # of the draws; if fewer obey, the program enforces the inequalities after all
FEWEST_DRAWS = 500  # of a chain, to tell that share
SPARE = 1.25
CLEAR_SIGN = 4.0  # posterior SDs from 0


def truncated(problem: Problem, settings: Settings, sample: Callable[[Problem, Settings], Sampled]) -> Sampled:
    spec, found = problem.spec, limits(problem.spec)
    rough = {limit.parameter for limit in found.bounded if limit.side is not None}
    rough.update(int(name) for formula in found.unsolved for name in names(formula))
    inequalities = tuple(replace(one, enforced=rough.isdisjoint(one.inputs)) for one in spec.inequalities)
    if all(one.enforced for one in inequalities):
        return sample(problem, settings)
    relaxed = replace(problem, spec=replace(spec, inequalities=inequalities))
    draws = max(ceil(SPARE * settings.draws), FEWEST_DRAWS)
    for _ in range(3):
        _, posterior, code = sample(relaxed, replace(settings, draws=draws))
        obeys = _obeys(spec, posterior.values)
        if (fewest := int(obeys.sum(axis=1).min())) >= settings.draws:
            return problem, _kept(spec, posterior, obeys, settings.draws), code
        jumps = [limit for limit in found.bounded if _changes_sides(spec, limit, posterior.values)]
        if obeys.mean() < LEAST_SHARE and jumps:
            raise _contradiction(spec, jumps[0])
        if obeys.mean() < LEAST_SHARE or not (jumps or found.unsolved):
            break
        draws = ceil(SPARE * settings.draws * min(draws / max(fewest, 1), 2 / obeys.mean()))
    return sample(problem, settings)


def _obeys(spec: Spec, values: Floats) -> Flags:
    with np.errstate(invalid="ignore"):
        return np.all([value_of(spec, one.slack, values) > 0 for one in spec.inequalities], axis=0)


def _changes_sides(spec: Spec, limit: Limit, values: Floats) -> bool:
    """Whether the truncated posterior has mass on both sides, by a normal approximation to the untruncated one.

    Under `a*b > 0`, with `a` bounded, it has unless `b` is much surer of its sign than `a` is of the opposite one.
    """
    if limit.side is None or limit.lower is None:
        return False
    side, gap = (value_of(spec, one, values) for one in (limit.side, call("-", str(limit.parameter), limit.lower)))
    side_z, gap_z = side.mean() / side.std(), gap.mean() / gap.std()
    return bool(side_z**2 - min(gap_z * np.sign(side_z), 0) ** 2 < CLEAR_SIGN**2)


def _contradiction(spec: Spec, limit: Limit) -> SemstanError:
    formula = next(one.slack for one in spec.inequalities if limit.parameter in one.inputs)
    return SemstanError(
        f"The data contradict {formula_text(spec, simplified(formula))} > 0, and do not say which factor should "
        "change its sign. Drop that constraint, or choose the signs, as in a > 0; b > 0."
    )


def _kept(spec: Spec, posterior: Posterior, obeys: Flags, draws: int) -> Posterior:
    """The first so many of each chain that obey. A divergence counts even if its draw is dropped."""
    kept = np.argsort(~obeys, axis=1, kind="stable")[:, :draws]
    index = np.arange(len(kept))[:, None], kept
    stats = {name: each[index] for name, each in posterior.sample_stats.items()}
    chains = zip(posterior.sample_stats["diverging"], kept, strict=True)
    stats["diverging"] = np.array([np.maximum.reduceat(chain, np.r_[0, own[1:]]) for chain, own in chains])
    note = (
        f"The model was sampled without its nonlinear inequalities. They hold in {obeys.mean():.1%} of those draws, "
        "and only such draws were kept."
    )
    return replace(
        posterior,
        values=posterior.values[index],
        sample_stats=stats,
        mode=posterior.mode if posterior.mode is not None and _obeys(spec, posterior.mode) else None,
        notes=posterior.notes if obeys.all() else (*posterior.notes, note),
        latents={node: each[index] for node, each in posterior.latents.items()},
    )
