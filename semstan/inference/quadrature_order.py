"""Choosing the quadrature order, by comparing each rule with finer ones.

A rule's error matters only as far as it varies over the posterior: if its SD there is s, no posterior mean moves by
more than about s posterior SDs.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.engines.interface import Draws
from semstan.inference.exact import exact_density
from semstan.inference.target import Target

WHEN_CHOSEN, OVER_DRAWS = 0.02, 0.05  # limits on that error; the first is stricter, so that a second run is rare
CHECKED_DRAWS, FEWEST_POINTS = 64, 4
LEAST_CHECKED = 0.75  # of the points with a density: those at which the finer one fails are likely to be the worst
STALLED = 10  # an error so many times what the last two refinements changed is the plan's own, and not its rule's


class TooCoarseError(Exception):
    """Even the finest rule is not good enough, so the latents have to be sampled."""

    def __str__(self) -> str:
        return "no quadrature rule was fine enough"


def better_rule(target: Target, draws: Draws) -> Target | None:
    """None if the rule holds over these draws; else a finer one, with its nodes placed to cover them all."""
    points, finer = checked_points(target, draws), _finer_orders(target)
    if not (finer or target.program.plan.sites) or target.dataset is None:  # sites are held against the exact density
        raise TooCoarseError
    if _error_against(target, max(finer, default=target.nodes), points) < OVER_DRAWS:
        return None
    if not finer:
        raise TooCoarseError
    return refined(
        target, target.program.likelihood.adaptation(target.values(points), target.dataset), points, finer[0]
    )


def rule_error(target: Target, draws: Draws) -> float:
    """Over these draws. The finest rule is held against the next coarser one, which overstates its error."""
    other = (_finer_orders(target) or target.program.plan.orders[:-1])[-1]
    return _error_against(target, other, checked_points(target, draws))


def refined(target: Target, adaptation: Any, points: Floats, least: int = 0) -> Target:
    """The coarsest rule, of `least` nodes or more, that agrees at these points with the two next finer ones.

    A plan with pseudo-observations has to agree with the exact density instead.
    """
    if (exact := exact_density(target, points)) is not None:
        rule, holds = closest(target, adaptation, points, exact, least)
        if holds:
            return rule
        raise TooCoarseError
    for tried in _ever_finer(target, adaptation, points, least):
        finest = tried[-1][1]
        if len(tried) == 3 and error_between(tried[1][1], finest) < WHEN_CHOSEN:
            return tried[0][0] if error_between(tried[0][1], finest) < WHEN_CHOSEN else tried[1][0]
    raise TooCoarseError


def closest(target: Target, adaptation: Any, points: Floats, exact: Floats, least: int = 0) -> tuple[Target, bool]:
    """The coarsest rule that agrees with the exact density, or else one that finer ones don't improve; and which."""
    if not np.isfinite(exact).any():
        raise TooCoarseError
    for tried in _ever_finer(target, adaptation, points, least):
        rule, finest = tried[-1]
        if (error := error_between(finest, exact)) < WHEN_CHOSEN:
            return rule, True
        if len(tried) == 3 and error_between(tried[0][1], finest) < error / STALLED:
            break
    return rule, False


def _ever_finer(target: Target, adaptation: Any, points: Floats, least: int) -> Iterator[list[tuple[Target, Floats]]]:
    """Each rule in turn with its density at the points, after up to two that came before it."""
    tried: list[tuple[Target, Floats]] = []
    for nodes in (nodes for nodes in target.program.plan.orders if nodes >= least):
        rule = target.with_rule(adaptation, nodes)
        tried = [*tried[-2:], (rule, rule.density(points))]
        yield tried


def checked_points(target: Target, draws: Draws) -> Floats:
    every = max(1, draws.sample_stats["lp"].size // CHECKED_DRAWS)
    return np.concatenate(target.points({name: value[:, ::every] for name, value in draws.variables.items()}))


def _finer_orders(target: Target) -> list[int]:
    return [nodes for nodes in target.program.plan.orders if nodes > target.nodes][:2]


def _error_against(target: Target, nodes: int, points: Floats) -> float:
    exact = exact_density(target, points)
    fine = target.with_rule(target.adaptation, nodes).density(points) if exact is None else exact
    return error_between(target.density(points), fine)


def error_between(coarse: Floats, fine: Floats) -> float:
    valid = np.isfinite(fine)  # a point may fall where the model itself has no density
    fewest = max(min(len(fine), FEWEST_POINTS), LEAST_CHECKED * np.isfinite(coarse).sum())
    usable = valid.sum() >= fewest and np.isfinite(coarse[valid]).all()
    return float(np.std(coarse[valid] - fine[valid])) if usable else np.inf
