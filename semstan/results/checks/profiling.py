"""EM for the parts of a linear model that are saturated and not the user's: incomplete covariates and auxiliaries.

The joint normal factors into the covariates, the outcomes given them, and the auxiliary variables given both. With
the first and last at their maximum, a chi-square tests the outcomes' model alone, whatever makes values go missing.
"""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.batches import diagonal
from semstan.results.checks.sufficient import MOST_STEPS, Normal, SufficientStatistics


class Blocks(NamedTuple):
    """The indices of each kind of variable among a group's modelled ones."""

    covariates: list[int]
    outcomes: list[int]
    auxiliaries: list[int]


class _Regression(NamedTuple):
    """The regression of one block on the design's columns and on the blocks before it."""

    on_design: Floats
    on_earlier: Floats
    cov: Floats


def profiled(
    data: SufficientStatistics, blocks: Blocks, normal: Normal, tolerance: float, independent: bool = False
) -> Floats:
    """Each draw's profile log-likelihood. With `independent`, the outcomes follow the independence model instead."""
    log_likelihood = data.log_likelihood(normal)
    if not (blocks.covariates or blocks.auxiliaries or independent):
        return log_likelihood
    held, log_likelihood = _regressions(normal, blocks)[1], log_likelihood - np.inf
    for _ in range(MOST_STEPS):
        step = data.saturated_step(normal)
        covariates, _, auxiliaries = _regressions(step, blocks)
        outcomes = _unrelated(data, step, blocks) if independent else held
        normal = _joined([covariates, outcomes, auxiliaries], blocks)
        before, log_likelihood = log_likelihood, data.log_likelihood(normal)
        if (log_likelihood - before).mean() < tolerance:
            break
    return log_likelihood


def _regressions(normal: Normal, blocks: Blocks) -> list[_Regression]:
    found, earlier = [], list[int]()
    for own in blocks:
        across = normal.cov[:, earlier][:, :, own]
        weights = np.linalg.solve(normal.only(earlier).cov, across).mT
        slopes = normal.slopes[:, own] - weights @ normal.slopes[:, earlier]
        found.append(_Regression(slopes, weights, normal.only(own).cov - weights @ across))
        earlier = earlier + own
    return found


def _joined(regressions: list[_Regression], blocks: Blocks) -> Normal:
    draws, _, width = regressions[0].on_design.shape
    size, earlier = sum(map(len, blocks)), list[int]()
    normal = Normal(np.zeros((draws, size, width)), np.zeros((draws, size, size)))
    for own, regression in zip(blocks, regressions, strict=True):
        normal.slopes[:, own] = regression.on_design + regression.on_earlier @ normal.slopes[:, earlier]
        across = regression.on_earlier @ normal.cov[:, earlier]
        normal.cov[:, own], normal.cov[:, :, own] = across, across.mT
        normal.cov[:, *np.ix_(own, own)] = regression.cov + across[:, :, earlier] @ regression.on_earlier.mT
        earlier = earlier + own
    return normal


def _unrelated(data: SufficientStatistics, step: Normal, blocks: Blocks) -> _Regression:
    own = step.only(blocks.outcomes)
    fitted = own.slopes @ data.design
    slopes = np.zeros_like(own.slopes)
    slopes[..., 0] = fitted @ data.design[0] / data.n
    variance = diagonal(own.cov) + np.square(fitted - slopes @ data.design).sum(axis=-1) / data.n
    unrelated = np.zeros((*variance.shape, len(blocks.covariates)))
    return _Regression(slopes, unrelated, variance[..., None] * np.eye(len(blocks.outcomes)))
