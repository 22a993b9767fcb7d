"""Power-scaling sensitivity (Kallioinen et al., 2024), with most of its Monte Carlo noise removed.

A quantity's sensitivity comes from its covariance with a log density. That density is a sum over all parameters, and
the terms of those that the quantity is independent of add nothing but noise, which grows with their number. So they
are fitted by regression and subtracted, as control variates.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy.special import ndtri
from scipy.stats import rankdata

from semstan.analysis.priors.density import log_prior as prior_density
from semstan.arrays import Floats, Ints
from semstan.inference.convergence import varies
from semstan.ir.shared import shared
from semstan.numerics.cost import BUDGET, pattern_cost
from semstan.numerics.likelihood import log_likelihood
from semstan.results import quantities
from semstan.results.checks.draws import affordable, draw_count, enough, evenly_spaced, require_posterior, thinned
from semstan.results.checks.linear import why_not_linear
from semstan.results.fitted import Fitted

NOTABLE = 0.05
FALSE_ALARMS = 0.005  # the chance that Monte Carlo error alone earns any parameter a diagnosis
DRAWS = 4000
FEWEST_DRAWS = 100
TOLERANCE = 1e-2  # only a hundredth of the log-likelihood's error reaches the weights
POWERS = (0.99, 1.01)
DETECTABLE = 3.0  # Monte Carlo standard errors
DRAWS_PER_CONTROL = 2


def sensitivity(fit: Fitted, draws: int | None) -> pd.DataFrame:
    """How far each posterior moves as the `prior` or the `likelihood` gains weight.

    Above 0.05 is notable, if it also stands out from Monte Carlo error. `shift` is how far, in posterior SDs, the mean
    would move if the priors counted twice, and `mcse` its Monte Carlo standard error.
    """
    require_posterior(fit, "a sensitivity analysis", FEWEST_DRAWS)
    spec = fit.spec
    # The likelihood is the dear part, except in a linear model, where it costs the same for any number of rows.
    first = fit.datasets[0]
    if why_not_linear(spec):
        count = draw_count(draws, len(first.unit_ids(spec.top_level)), 5e5, FEWEST_DRAWS, 1000)
        count = affordable(spec, first, draws, count, FEWEST_DRAWS, passes=2)
    else:
        count = draw_count(draws, 1 + 2 * pattern_cost(first), BUDGET, FEWEST_DRAWS, DRAWS // 2)
    enough(count, FEWEST_DRAWS, "A sensitivity analysis")
    places, frames = np.array(quantities.estimated(spec)), thinned(fit, max(count, DRAWS) * fit.frames)
    reported = [quantities.reported(spec, values)[:, places] for _, values in frames]
    usable = np.all([np.isfinite(each).all(axis=0) & varies(each[None]) for each in reported], axis=0)
    by_frame = []
    spec, sampled = fit.unrotated.spec, thinned(fit.unrotated, max(count, DRAWS) * fit.frames)  # which has the priors
    for (dataset, values), own in zip(sampled, reported, strict=True):
        some, parameters = (
            evenly_spaced(len(values), min(count, len(values))),
            [rows[0] for rows in spec.holders.values()],
        )
        likelihood = log_likelihood(spec, values[some], dataset, TOLERANCE).value
        by_frame.append(
            power_scaled(own[:, usable], values[:, parameters], prior_density(shared(spec), values), some, likelihood)
        )
    mean, root = Figures(*(np.mean(each, axis=0) for each in zip(*by_frame, strict=True))), np.sqrt(len(frames))
    informative = (mean.prior >= NOTABLE) & (root * np.abs(mean.z).max(axis=1) > -ndtri(FALSE_ALARMS / 2 / mean.z.size))
    verdicts = ["prior and data may conflict", "the prior says more than the data"]
    names = pd.Index(quantities.names(fit.spec), name="parameter")[places]
    columns = {"prior": mean.prior, "likelihood": mean.likelihood, "shift": mean.shift, "mcse": mean.mcse / root}
    table = pd.DataFrame(columns, np.flatnonzero(usable))
    table["diagnosis"] = np.select([informative & (mean.likelihood >= NOTABLE), informative], verdicts, "")
    return table.reindex(range(len(names))).fillna({"diagnosis": ""}).set_axis(names)


class Figures(NamedTuple):
    """Sensitivities by quantity. `z` (quantities × 2) tests the prior's effect on location and spread."""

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
    of_rank = ndtri(np.arange(1, 2 * len(draws)) / (2 * len(draws)))  # tied ranks go in halves
    scores = of_rank[(2 * rankdata(np.ascontiguousarray(draws.T), axis=1) - 2).astype(np.intp)].T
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
    """ArviZ's cumulative Jensen-Shannon distance. At powers this near 1 the weights need no smoothing."""
    if np.ptp(log_density) < 1e-9:  # a flat prior is the same at any power
        return 0.0
    lower, upper = (np.exp((power - 1) * (log_density[None] - log_density.mean())) for power in POWERS)
    return float(array_stats.power_scale_sense(draws[None], lower / lower.sum(), upper / upper.sum(), *POWERS))
