"""The first stage: each outcome's own regression on the covariates, by probit if it is ordinal."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from semstan.arrays import Flags, Floats, Ints
from semstan.errors import SemstanError
from semstan.ir.families.continuous import normal_density

FAR = 12.0  # stands for an infinite threshold, in SDs
TINY = 1e-14  # a smaller difference of probabilities is rounding error
MOST_STEPS = 25  # Newton's method needs about five, unless a slope is infinite
CONVERGED = 1e-7


@dataclass(frozen=True, eq=False)
class Margin:
    """`estimates` are the thresholds, or the mean and log SD, and then the slopes. Rows run along the first axis.

    A row's two `ends` are the bounds of its latent residual, or else its standardized residual and the log SD.
    `jacobian` has their derivatives by the estimates, and `influence` the row's share in the estimates' error,
    with its weight.
    `cuts` says which of the model's thresholds these are, since a group may lack a category; `codes` count from 0.
    """

    name: str
    seen: Flags
    weights: Floats
    estimates: Floats
    ends: Floats
    jacobian: Floats
    influence: Floats
    cuts: Ints
    codes: Ints | None = None


def interval(low: Floats, high: Floats) -> Floats:
    """A standard normal probability, mirrored into the lower tail to keep its digits."""
    return (ndtr(np.minimum(high, -low)) - ndtr(np.minimum(low, -high))).clip(1e-300)


def continuous_margin(name: str, column: Floats, design: Floats, weights: Floats) -> Margin:
    seen = ~np.isnan(column)
    full = np.column_stack([np.ones(len(column)), design]) * seen[:, None]
    root, total = np.sqrt(weights), weights @ seen
    inverse = np.linalg.pinv(full * root[:, None]) * root
    slopes = inverse @ np.nan_to_num(column)
    residual = np.nan_to_num(column) - full @ slopes
    sd = np.sqrt(weights @ residual**2 / total)
    z, jacobian = residual / sd, np.zeros((len(column), 2, len(slopes) + 1))
    jacobian[:, 0], jacobian[:, 1, 1] = np.insert(-full / sd, 1, -z, axis=1), 1
    influence = np.insert(inverse.T * residual[:, None], 1, weights * seen * (z**2 - 1) / (2 * total), axis=1)
    ends = np.column_stack([z, np.full(len(z), np.log(sd))])
    return Margin(
        name, seen, weights, np.insert(slopes, 1, np.log(sd)), ends, jacobian, influence, np.zeros(0, np.intp)
    )


def ordinal_margin(name: str, column: Floats, design: Floats, weights: Floats) -> Margin:
    seen, codes = ~np.isnan(column), np.zeros(len(column), np.intp)
    categories, codes[seen] = np.unique(column[seen], return_inverse=True)
    counts = np.bincount(codes, weights * seen)
    size, sides = len(categories) - 1, codes[:, None] + [0, 1]
    slopes = np.broadcast_to(-design[:, None], (len(column), 2, design.shape[1]))
    jacobian = np.concatenate([np.eye(size + 2)[:, 1:-1][sides], slopes], axis=-1)
    estimates = np.append(ndtri(counts.cumsum()[:-1] / counts.sum()), np.zeros(design.shape[1]))
    for _ in range(MOST_STEPS):
        ends = np.r_[-2 * FAR, estimates[:size], 2 * FAR][sides] - (design @ estimates[size:])[:, None]
        pulls = seen[:, None] * [-1, 1] * normal_density(ends) / interval(*ends.T)[:, None]
        scores, flat = np.einsum("rs,rsp->rp", pulls, jacobian), jacobian.reshape(-1, len(estimates))
        weighted = weights[:, None] * scores
        information = weighted.T @ scores + flat.T * (weights[:, None] * pulls * ends).ravel() @ flat
        step = np.linalg.lstsq(information, weighted.sum(axis=0))[0]
        if np.abs(step).max() < CONVERGED:
            influence = weighted @ np.linalg.pinv(information)
            cuts = categories[:-1].astype(np.intp) - 1
            return Margin(name, seen, weights, estimates, ends.clip(-FAR, FAR), jacobian, influence, cuts, codes)
        while (np.diff((estimates + step)[:size]) <= 0).any():
            step /= 2
        estimates = estimates + step
    raise SemstanError(
        f"The covariates predict some answers to {name} perfectly, so it has no polychoric correlations given them. "
        "Use fit.ppp() and fit.residuals()."
    )
