"""Pseudo-observations that agree with their cavities. Arrays are sites × draws × rows.

A pseudo-observation of a variable s is the factor exp(log_height + information s - precision s² / 2).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.propagation.measures import Measure

SETTLED = 1e-3  # the last move of a cavity, in its SDs; the likelihood is off by about its square
MOST_STEPS = 100
WIDEST = 10.0  # times the prior's variance. Only a product can leave a cavity wider than that, or improper

type Moments = tuple[Floats, Floats]  # a mean and a variance
type Marginals = Callable[[Floats, Floats], Moments]  # of the sites' variables, given each precision and information


class Step(NamedTuple):
    """The pseudo-observations that move the cavities to the tilted distributions' mass, mean and variance."""

    cavity_mean: Floats
    cavity_variance: Floats
    log_height: Floats
    precision: Floats
    information: Floats
    shape: Floats
    error: Floats

    @property
    def cavities(self) -> Moments:
        return self.cavity_mean, self.cavity_variance


def step(measures: Sequence[Measure], cavities: Moments, degree: int = 2) -> Step:
    """All sites at once. A heavy-tailed item can ask for a negative precision; it gets 0, so that all stays proper."""
    each = [own.tilted(mean, variance, degree) for own, mean, variance in zip(measures, *cavities, strict=True)]
    log_mass, mean, variance, shape, error = (np.array(own) for own in zip(*each, strict=True))
    cavity_mean, cavity_variance = cavities
    variance = np.minimum(variance, cavity_variance)
    precision, information = 1 / variance - 1 / cavity_variance, mean / variance - cavity_mean / cavity_variance
    log_ratio = cavity_mean**2 / cavity_variance - mean**2 / variance + np.log(cavity_variance / variance)
    return Step(cavity_mean, cavity_variance, log_mass + log_ratio / 2, precision, information, shape, error)


def propagate(
    marginals: Marginals,
    measures: Sequence[Measure],
    start: Moments | None = None,
    settled: float = SETTLED,
    degree: int = 2,
) -> Step:
    """The last step, from some cavities or else from the prior. A row whose moves stop shrinking is damped."""
    prior = marginals(*np.zeros((2, len(measures), 1, 1)))
    cavities = start or prior
    least, damping, before = 1 / (WIDEST * prior[1]), np.ones(()), np.full((), np.inf)
    for _ in range(MOST_STEPS):
        found = step(measures, cavities)
        mean, variance = marginals(found.precision, found.information)
        wide = 1 / np.maximum(1 / variance - found.precision, least)
        moves = mean + wide * (found.precision * mean - found.information) - cavities[0], wide - cavities[1]
        size = (np.abs(moves[0]) / np.sqrt(wide) + np.abs(moves[1]) / wide).max(axis=0)
        damping = np.where((size > 0.9 * before) & (size > settled), (damping * 0.7).clip(0.2), damping)
        cavities, before = (cavities[0] + damping * moves[0], cavities[1] + damping * moves[1]), size
        if not (size > settled).any():
            break
    return step(measures, cavities, degree)
