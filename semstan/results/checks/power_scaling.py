"""Power-scaling sensitivity (Kallioinen et al., 2024), with most of its Monte Carlo noise removed.

A quantity's sensitivity comes from its covariance with a log density. That density is a sum over all parameters, and
the terms of those that the quantity is independent of add nothing but noise, which grows with their number. So they
are fitted by regression and subtracted, as control variates.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from semstan.arrays import Floats, Ints

POWERS = (0.99, 1.01)
DETECTABLE = 3.0  # Monte Carlo standard errors
DRAWS_PER_CONTROL = 2


class Figures(NamedTuple):
    """By quantity. `z` (quantities × 2) tests the prior's effect on location and spread against Monte Carlo error."""

    prior: Floats
    likelihood: Floats
    shift: Floats
    mcse: Floats
    z: Floats


class _Series:
    """Columns of successive draws, along the first axis."""

    def __init__(self, draws: Floats) -> None:
        self.sd = draws.std(axis=0)
        self.standard = (draws - draws.mean(axis=0)) / self.sd.clip(1e-150)

    @cached_property
    def autocorrelation(self) -> Floats:
        return (self.standard[1:] * self.standard[:-1]).mean(axis=0)


def _error(count: int, one: Floats, other: Floats) -> Floats:
    """The standard error of the correlation of two independent series with these lag-1 autocorrelations."""
    both = (one * other).clip(0, 0.99)
    return np.sqrt((1 + both) / (1 - both) / count)


def _location_and_spread(draws: Floats) -> _Series:
    """Draws × columns × 2: normal scores and their squares, which have no heavy tails whatever the draws have."""
    scores = ndtri((rankdata(draws, axis=0) - 0.5) / len(draws))
    return _Series(np.stack([scores, scores**2], axis=-1))


def power_scaled(quantities: Floats, parameters: Floats, log_prior: Floats, some: Ints, likelihood: Floats) -> Figures:
    """`quantities` and `parameters` are draws × columns that vary. The log-`likelihood` is that of `some` draws."""
    features = _location_and_spread(quantities)
    priors = _relevant_prior(features, parameters, log_prior)
    likelihoods = _relevant_posterior(features, some, log_prior[some] + likelihood) - priors
    standard, own = _Series(quantities), _Series(priors)
    count = len(quantities)
    z = (features.standard * own.standard[..., None]).mean(axis=0)
    z /= _error(count, features.autocorrelation, own.autocorrelation[:, None])
    distances = [np.array(list(map(_distance, standard.standard.T, each.T))) for each in (priors, likelihoods)]
    return Figures(
        prior=distances[0],
        likelihood=distances[1],
        shift=(standard.standard * own.standard).mean(axis=0) * own.sd,
        mcse=_error(count, standard.autocorrelation, own.autocorrelation) * own.sd,
        z=z,
    )


def _relevant_prior(features: _Series, parameters: Floats, log_prior: Floats) -> Floats:
    """Draws × quantities: the log prior, less the terms of the parameters that show no relation to each quantity."""
    count, size = parameters.shape
    centred = log_prior - log_prior.mean()
    if 2 * size * DRAWS_PER_CONTROL > count:
        return np.repeat(centred[:, None], features.standard.shape[1], axis=1)
    controls = _location_and_spread(parameters)
    design = controls.standard.reshape(count, -1)
    weights = np.linalg.solve(design.T @ design + 1e-6 * count * np.eye(2 * size), design.T @ centred)
    terms = (controls.standard * weights.reshape(size, 2)).sum(axis=-1)
    correlation = features.standard.reshape(count, -1).T @ design / count
    error = _error(count, features.autocorrelation.reshape(-1, 1), controls.autocorrelation.ravel())
    related = (np.abs(correlation) > DETECTABLE * error).reshape(-1, 2, size, 2).any(axis=(1, 3))
    return centred[:, None] - terms @ ~related.T


def _relevant_posterior(features: _Series, some: Ints, log_posterior: Floats) -> Floats:
    """Draws × quantities: the expected log posterior given each. It is a normal's, unless the draws show otherwise."""
    normal = -features.standard[..., 1] * features.sd[..., 1] / 2
    rest, own = _Series(log_posterior[:, None] - normal[some]), _Series(features.standard[some])
    correlation = (own.standard * rest.standard[..., None]).mean(axis=0)
    clear = np.abs(correlation) > DETECTABLE * _error(len(some), own.autocorrelation, rest.autocorrelation[:, None])
    return normal + (features.standard * correlation * clear).sum(axis=-1) * rest.sd


def _distance(draws: Floats, log_density: Floats) -> float:
    """ArviZ's measure. At powers this near 1 the weights are too even to need smoothing."""
    if np.ptp(log_density) < 1e-9:  # a flat prior is the same at any power
        return 0.0
    lower, upper = (np.exp((power - 1) * (log_density[None] - log_density.mean())) for power in POWERS)
    return float(array_stats.power_scale_sense(draws[None], lower / lower.sum(), upper / upper.sum(), *POWERS))
