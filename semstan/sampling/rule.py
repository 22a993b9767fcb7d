"""Choosing a quadrature rule by comparing it with a finer one.

A rule's error matters only as far as it varies over the posterior: if its SD there is s, no posterior mean moves by
more than about s posterior SDs.
"""

from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.sampling.target import Target
from semstan.stan.plans.plan import Plan

AT_MODE, OVER_DRAWS = 0.02, 0.05


class TooCoarseError(Exception):
    """Even the finest rule is not good enough, so the latents have to be sampled."""


def first_rule(plan: Plan) -> int:
    """For the first climb, when nodes are placed by guesswork."""
    return plan.ladder[min(plan.opening_rung, len(plan.ladder) - 1)] if plan.ladder else 0


def refined(target: Target, guide: Any, points: Floats, tolerance: float, least: int = 0) -> Target:
    """The coarsest rule, of `least` nodes or more, that agrees at these points with the two next finer ones."""
    ladder = [nodes for nodes in target.program.plan.ladder if nodes >= least]
    tried: list[tuple[Target, Floats]] = []
    for nodes in ladder:
        rule = target if (target.nodes, target.guide is guide) == (nodes, True) else target.with_rule(guide, nodes)
        tried = [*tried[-2:], (rule, rule.density(points))]
        finest = tried[-1][1]
        if len(tried) == 3 and _error(tried[1][1], finest) < tolerance:
            return tried[0][0] if _error(tried[0][1], finest) < tolerance else tried[1][0]
    raise TooCoarseError


def _error(coarse: Floats, fine: Floats) -> float:
    valid = np.isfinite(fine)  # a probe may fall where the model itself has no density
    usable = valid.sum() >= min(len(fine), 4) and np.isfinite(coarse[valid]).all()
    return float(np.std(coarse[valid] - fine[valid])) if usable else np.inf
