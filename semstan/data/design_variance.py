"""The sampling variance of totals under a design whose PSUs are drawn with replacement inside strata."""

from typing import Any

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.design import Design

# More PSUs are added up in random sets with random signs, which bounds the memory and moves an SD by about 0.5%.
MOST_PSUS = 20_000


class Deviations:
    """Turns rows × columns into a matrix Z whose `Z.T @ Z` is the covariance of the columns' totals.

    Z has each PSU's total less its stratum's mean, times the root of n / (n - 1). It is linear in the rows, so the
    matrices of parts of the data add up.
    """

    def __init__(self, design: Design) -> None:
        counts, size = design.psus_in_stratum, len(design.stratum_of_psu)
        places, factors = np.arange(size), np.sqrt(counts / (counts - 1).clip(1))[design.stratum_of_psu]
        if size > MOST_PSUS:
            rng = np.random.default_rng(0)
            places, factors = rng.permutation(size) % MOST_PSUS, factors * rng.choice([-1.0, 1.0], size)
        self._stratum, self._places, self._factors = design.stratum_of_psu, places, factors
        self._means = _sparse(factors / counts[self._stratum], places, self._stratum)

    def __call__(self, table: Floats, psu: Ints) -> Floats:
        size, strata = self._means.shape
        totals = sums(self._places[psu], table, size, self._factors[psu])
        return totals - self._means @ sums(self._stratum[psu], table, strata)


def sums(codes: Ints, table: Floats, size: int, weights: Floats | None = None) -> Floats:
    """For each of so many codes, the weighted sum of the rows that have it."""
    entries = np.ones(len(codes)) if weights is None else weights
    return _sparse(entries, codes, np.arange(len(codes)), (size, len(codes))) @ table


def used(design: Design) -> tuple[int, int]:
    """How many strata and PSUs have rows."""
    return len(np.unique(design.stratum)), len(np.unique(design.psu))


def degrees_of_freedom(design: Design) -> int:
    strata, psus = used(design)
    return max(psus - strata, 1)


def kish_size(weights: Floats) -> float:
    """The number of equally weighted units whose mean is as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _sparse(entries: Floats, rows: Ints, columns: Ints, shape: tuple[int, int] | None = None) -> Any:
    from scipy.sparse import csr_array  # a summary imports this module, and must not wait for SciPy

    return csr_array((entries, (rows, columns)), shape=shape)
