"""A second run for saturated correlates whose covariances no positive definite residual matrix can hold."""

from semstan.inference.posterior import Posterior
from semstan.inference.problem import Problem
from semstan.numerics.boundary import margins

CLEAR = 2.5  # posterior SDs from a singular matrix; beyond them the limit moves no estimate by a twentieth of its SD


def needs_auxiliaries(problem: Problem, posterior: Posterior) -> bool:
    if problem.with_auxiliaries is None:
        return False
    names = problem.with_auxiliaries.options.auxiliary
    return any(
        margin.distance < CLEAR and any(node.name in names for node in margin.block)
        for margin in margins(problem.spec, posterior.values)
    )
