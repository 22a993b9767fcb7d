"""Rank-normalized split R-hat and effective sample sizes (Vehtari et al. 2021), by Stan's own estimators.

They equal ArviZ's, which takes over a second to import. Draws are chain × draw × parameter. A figure is NaN where it
can't be had: for a constant or non-finite column, or too few draws.
A chain that never moved gives an infinite R-hat.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats

FEWEST_DRAWS = 8  # each half of a split chain needs four
COLUMNS_AT_ONCE = 8


class Convergence(NamedTuple):
    r_hat: Floats
    ess_bulk: Floats
    ess_tail: Floats


def convergence(draws: Floats, frames: int = 1) -> Convergence:
    """All three figures, for the price of one.

    Imputed frames have different posteriors, so each is judged alone: R-hat is the worst and sample sizes add up.
    """
    each = np.array([_one_posterior(chains) for chains in np.split(draws, frames)])
    return Convergence(each[:, 0].max(axis=0), each[:, 1].sum(axis=0), each[:, 2].sum(axis=0))


def r_hat(draws: Floats) -> Floats:
    return convergence(draws).r_hat


def ess_bulk(draws: Floats) -> Floats:
    return convergence(draws).ess_bulk


def ess_tail(draws: Floats) -> Floats:
    return convergence(draws).ess_tail


def varies(draws: Floats) -> Flags:
    """Which columns take more than one value, beyond rounding."""
    low, high = draws.min(axis=(0, 1)), draws.max(axis=(0, 1))
    return ~np.isclose(low, high, rtol=1e-12, atol=0)


def _one_posterior(draws: Floats) -> Floats:
    figures = np.full((3, draws.shape[2]), np.nan)
    usable = np.flatnonzero(np.isfinite(draws).all(axis=(0, 1)) & varies(draws))
    if draws.shape[1] >= FEWEST_DRAWS and len(usable):
        batches = np.split(usable, range(COLUMNS_AT_ONCE, len(usable), COLUMNS_AT_ONCE))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            figures[:, usable] = np.hstack(list(pool.map(lambda batch: _stan_summary(draws[..., batch]), batches)))
    return figures


def _stan_summary(draws: Floats) -> Floats:
    import stanli

    names = [f"column{index}" for index in range(draws.shape[2])]
    summary = stanli.Fit(names, draws, sampler_stats=None, max_depth=0, seed=0).summary()
    figures = np.array([summary.r_hat, summary.ess_bulk, summary.ess_tail])
    # Stan has no figures for a chain that never moved. That is a failure, except in a rare yes/no quantity.
    stuck = (np.ptp(draws, axis=1) == 0).any(axis=0) & ~np.isin(draws, (0, 1)).all(axis=(0, 1))
    figures[:, stuck] = [[np.inf], [0], [0]]
    return figures
