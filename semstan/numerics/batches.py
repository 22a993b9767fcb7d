"""Helpers for stacks of matrices, and for working through them in batches."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.sufficient import covariance_root


def diagonal(matrices: Floats) -> Floats:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def root(cov: Floats) -> Floats:
    """A matrix with `root @ root.mT == cov`, also where `cov` is singular."""
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        return covariance_root(cov)


def span(places: Ints) -> Ints | slice:
    """A slice for places that follow one another, since indexing by it copies nothing."""
    return slice(places[0], places[-1] + 1) if len(places) and (np.diff(places) == 1).all() else places


@cache
def keep_freed_memory() -> None:
    """Stop glibc from giving each batch's temporary arrays back to the system, only to fault them in again.

    It keeps freed memory up to twice the largest block that it has had back (see mallopt), so one block of 16 MB is
    allocated and dropped, untouched. Each row's likelihood of two factors with ordinal items (1,100 rows, 400 draws)
    then takes 0.9 s and 6,000 page faults, against 2.4 s and 560,000; that of a latent product 0.3 s against 0.5 s.
    """
    np.empty(2**21)


def chunks(count: int, numbers_each: float, numbers: int = 2**19) -> Iterator[slice]:
    """Runs of draws (or units) that hold about this many numbers, so that memory never grows with the draws."""
    keep_freed_memory()
    step = max(int(numbers / max(numbers_each, 1)), 1)
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
