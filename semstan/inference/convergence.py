"""Rank-normalized split R-hat and effective sample sizes.

Draws are chain × draw × parameter. A figure is NaN for a constant or non-finite column, or too few draws.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from semstan.arrays import Flags, Floats
from semstan.engines.cores import available_cores

FEWEST_DRAWS = 8  # each half of a split chain needs four
COLUMNS_AT_ONCE = 8
TAILS = (0.05, 0.95)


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


def varies(draws: Floats) -> Flags:
    """Which columns take more than one value, beyond rounding."""
    return ~np.isclose(draws.min(axis=(0, 1)), draws.max(axis=(0, 1)), rtol=1e-12, atol=0)


def _one_posterior(draws: Floats) -> Floats:
    figures = np.full((3, draws.shape[2]), np.nan)
    usable = np.flatnonzero(np.isfinite(draws).all(axis=(0, 1)) & varies(draws))
    if draws.shape[1] >= FEWEST_DRAWS and len(usable):
        figures[:, usable] = _by_stan(draws[..., usable])
        doubtful = usable[_misses_a_tail(draws[..., usable])]
        if len(doubtful):
            figures[:, doubtful] = _by_arviz(draws[..., doubtful])
    return figures


def _misses_a_tail(draws: Floats) -> Flags:
    """Where half a chain stays on one side of a tail quantile, Stan's tail ESS is half the draws, whatever they are."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    cuts = np.quantile(draws, TAILS, axis=(0, 1))[:, None]
    return ((halves.min(axis=1) > cuts) | (halves.max(axis=1) <= cuts)).any(axis=(0, 1))


def _by_stan(draws: Floats) -> Floats:
    from semstan.engines.stanli_internals import r_hat_and_ess

    batches = np.split(draws, range(COLUMNS_AT_ONCE, draws.shape[2], COLUMNS_AT_ONCE), axis=2)
    with ThreadPoolExecutor(available_cores()) as pool:
        return np.hstack(list(pool.map(r_hat_and_ess, batches)))


def _by_arviz(draws: Floats) -> Floats:
    from arviz_stats.base import array_stats

    # ArviZ wants two chains for R-hat, where Stan is content with the halves of one.
    halves = draws if len(draws) > 1 else np.concatenate(np.split(draws[:, draws.shape[1] % 2 :], 2, axis=1))
    with np.errstate(divide="ignore", invalid="ignore"):
        tail = array_stats.ess(draws, 0, 1, method="tail", prob=TAILS)
        return np.array([array_stats.rhat(halves, 0, 1), array_stats.ess(draws, 0, 1), tail])
