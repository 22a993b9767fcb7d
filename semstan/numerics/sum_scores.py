"""The variance of a sum of observed scores, where each is a function of a normal variable.

By Mehler's formula, two such scores with Hermite coefficients a and b have the covariance Σ aₙ bₙ ρⁿ, where ρ is the
correlation of their normal variables. For probit items these are the bivariate normal sums of Green and Yang (2009).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice

import numpy as np

from semstan.arrays import Floats
from semstan.ir.families.continuous import normal_density

MOST_TERMS = 300
TOLERANCE = 1e-6  # for a term, as a share of the items' variances
NODES = np.linspace(-8, 8, 161)  # in SDs; close enough to follow the polynomial of the last term


@dataclass(frozen=True)
class Score:
    """Arrays over draws. `sd` is the normal variable's, and `coefficients` runs from the first order on."""

    sd: Floats
    variance: Floats
    coefficients: Iterator[Floats]


def linear_score(variance: Floats) -> Score:
    sd = np.sqrt(variance)
    return Score(sd, variance, (sd if order == 1 else 0 * sd for order in count(1)))


def count_score(mean: Floats, variance: Floats, overdispersion: Floats) -> Score:
    """From the moments of the log rate. Given that, a count's variance is mean + overdispersion × mean²."""
    sd, expected = np.sqrt(variance), np.exp(mean + variance / 2)

    def coefficients() -> Iterator[Floats]:
        term = expected
        for order in count(1):
            yield (term := term * sd / np.sqrt(order))

    return Score(sd, expected + expected**2 * (np.exp(variance) * (1 + overdispersion) - 1), coefficients())


def ordinal_score(cuts: Floats, steps: Floats, variance: Floats, noise: Floats, weights: Floats) -> Score:
    """`cuts` (draws × thresholds) are measured from the mean, and the score rises by `steps` at them.

    To a normal variable with this `variance`, the link adds a mixture of normals with SDs `noise` (components × draws).
    """
    from scipy.special import ndtr

    whole = np.sqrt(variance + noise**2)
    z, share = cuts / whole[..., None], np.sqrt(variance) / whole
    above = np.tensordot(weights, ndtr(-z), 1)
    both = np.minimum(above[:, :, None], above[:, None, :])

    def coefficients() -> Iterator[Floats]:
        # The normal density times each normalized Hermite polynomial.
        before, current = 0 * z, normal_density(z)
        for order in count(1):
            yield weights @ (share**order * (current @ steps)) / np.sqrt(order)
            before, current = current, (z * current - np.sqrt(order - 1) * before) / np.sqrt(order)

    return Score(np.sqrt(variance), both @ steps @ steps - (above @ steps) ** 2, coefficients())


def smooth_score(variance: Floats, means: Floats, variances: Floats) -> Score:
    """From a score's `means` and `variances` (nodes × draws), given that its normal variable is `NODES` SDs out."""
    root = np.exp(-(NODES**2) / 4)
    root /= np.linalg.norm(root)  # of the nodes' weights; it keeps the polynomials small
    centred = means - root**2 @ means

    def coefficients() -> Iterator[Floats]:
        before, current = 0 * root, root
        for order in count(1):
            before, current = current, (NODES * current - np.sqrt(order - 1) * before) / np.sqrt(order)
            yield (root * current) @ centred

    return Score(np.sqrt(variance), root**2 @ (centred**2 + variances), coefficients())


def sum_variances(scores: Sequence[Score], signs: Floats, covs: Floats, whole: Floats) -> Floats:
    """The variance of the signed sum's expectation, given each of several parts of the normal variables.

    `covs` is parts × draws × items × items. Where `whole` (parts × items) is true, the part is the item's score itself.
    """
    sd, variance = (np.column_stack([getattr(score, name) for score in scores]) for name in ("sd", "variance"))
    unit = np.where(sd > 0, sd, 1)
    correlation = covs / unit[:, :, None] / unit[:, None, :] * (1 - whole[:, None, None] * np.eye(len(scores)))
    total, power, small = whole @ variance.T, correlation.copy(), 0
    for own in islice(zip(*(score.coefficients for score in scores), strict=True), MOST_TERMS):
        weights = np.column_stack(own) * signs
        term = np.vecdot((power @ weights[..., None])[..., 0], weights)
        total += term
        # Every second term is zero for items that are symmetric about their mean.
        small = 0 if (np.abs(term) > TOLERANCE * variance.sum(axis=-1)).any() else small + 1
        if small == 2:
            break
        power *= correlation
    return total
