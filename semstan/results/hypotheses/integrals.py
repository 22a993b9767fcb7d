"""The integral of a density, by bridge sampling (Meng and Wong, 1996) or importance sampling, with its error."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from arviz_stats.base import array_stats
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, softmax

from semstan.arrays import Floats
from semstan.errors import SemstanError
from semstan.results.checks.draws import evenly_spaced
from semstan.results.hypotheses.proposal import Proposal

HELD_OUT = 0.25  # of each chain. The rest shape the proposal, which would seem too good at the draws that it came from
DRAWS_PER_COORDINATE = 3  # the fewest that give a usable covariance matrix
WIDER = 0.5  # an importance sampler's SDs grow by this over the root of the dimension, which keeps half its draws
ROUNDS, CUT = 3, 0.03  # of adaptation, and the share of the weights that each levels

type LogDensity = Callable[[Floats], Floats]  # of draws × coordinates


class Log(NamedTuple):
    """The log of a number, with its Monte Carlo standard error."""

    value: float
    error: float = 0.0

    def over(self, other: "Log") -> "Log":
        return Log(self.value - other.value, float(np.hypot(self.error, other.error)))


def product(factors: Iterable[Log]) -> Log:
    values, errors = np.reshape(list(factors), (-1, 2)).T
    return Log(float(values.sum()), float(np.linalg.norm(errors)))


def log_mean(log_weights: Floats) -> Log:
    """Of weights that are chain × draw, or else independent."""
    if not np.isfinite(total := logsumexp(log_weights)):
        return Log(float(total), np.inf)
    return Log(float(total - np.log(log_weights.size)), _relative_error(np.exp(log_weights - total)))


def effective_size(log_weights: Floats) -> float:
    """How many equal weights would do as well."""
    total = logsumexp(log_weights)
    return float(np.exp(2 * total - logsumexp(2 * log_weights))) if np.isfinite(total) else 0.0


def split(points: Floats, count: int) -> tuple[Floats, Floats]:
    """Chains' draws as those to fit a proposal to, and about `count` later ones, which stay chain × draw."""
    chains, draws, size = points.shape
    first = int(draws * (1 - HELD_OUT))
    if chains * first < DRAWS_PER_COORDINATE * size:
        needed = int(DRAWS_PER_COORDINATE * size / (1 - HELD_OUT)) + chains
        raise SemstanError(f"With {size} parameters this takes at least {needed:,} draws. Fit again with more.")
    kept = first + evenly_spaced(draws - first, min(-(-count // chains), draws - first))
    return points[:, :first].reshape(-1, size), points[:, kept]


def bridge(density: LogDensity, points: Floats, count: int, rng: np.random.Generator) -> Log:
    """From the density's own draws, chain × draw × coordinate, and about `count` of its values.

    The error is that of Frühwirth-Schnatter (2004), given the proposal.
    """
    early, late = split(points, count // 2)
    proposal, own = Proposal(early), late.reshape(-1, late.shape[-1])
    both = np.vstack([own, proposal.draw(max(count - len(own), count // 2), rng)])
    ratios = density(both) - proposal.log_density(both)
    drawn, proposed = ratios[: len(own)], ratios[len(own) :]
    if not (np.isfinite(drawn).all() and np.isfinite(proposed).any()):
        raise SemstanError("Bridge sampling failed: the density could not be evaluated at the draws or around them.")
    odds, finite = np.log(len(drawn) / len(proposed)), ratios[np.isfinite(ratios)]

    def terms(guess: float) -> tuple[Floats, Floats]:
        return expit(guess - drawn - odds), expit(proposed + odds - guess)

    value = brentq(lambda guess: np.subtract(*map(np.sum, terms(guess))), finite.min() - 50, finite.max() + 50)
    at_draws, at_proposals = terms(value)
    return Log(value, float(np.hypot(_relative_error(at_draws.reshape(late.shape[:2])), _relative_error(at_proposals))))


def importance(density: LogDensity, like: Floats, count: int, rng: np.random.Generator) -> Log:
    """From draws × coordinates that are only `like` those of the density."""
    if not like.shape[1]:
        return Log(float(density(like[:1])[0]))
    return log_mean(weighted_draws(density, like, count, rng)[1])


def adapted(density: LogDensity, like: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Draws that are more like the density's, by rounds of importance resampling with `count` values each."""
    for _ in range(ROUNDS):
        points, weights = weighted_draws(density, like, count, rng)
        if not np.isfinite(weights).any():
            break
        # The largest weights are cut, so that a round keeps enough distinct draws.
        most = np.sort(weights[np.isfinite(weights)])[-int(CUT * count) :][0]
        like = rng.choice(points, count, p=softmax(np.minimum(weights, most)))
    return like


def weighted_draws(density: LogDensity, like: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    proposal = Proposal(like, 1 + WIDER / np.sqrt(like.shape[1] + 3))
    points = proposal.draw(count, rng)
    return points, density(points) - proposal.log_density(points)


def mean_size(series: Floats) -> float:
    """The effective number of draws for a mean. One axis means independent draws, and two are chain × draw."""
    if series.ndim == 1 or series.shape[1] < 8 or not np.ptp(series):
        return series.size
    return float(np.fmin(array_stats.ess(series / np.ptp(series), method="mean"), series.size))


def _relative_error(series: Floats) -> float:
    return float(series.std() / series.mean() / np.sqrt(mean_size(series))) if series.any() else np.inf
