"""Linear algebra on integers modulo a prime.

Rank is then exact: it needs no tolerance, and cannot depend on the units of fixed values. The prime is small enough
for sums of 8,000 products to be exact in floating point, so that BLAS can do the work.
"""

from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints

PRIME = 1_048_573


@lru_cache(maxsize=1024)
def residue(value: float) -> int:
    """A number as it is written in decimals, so that 0.3 is three times 0.1."""
    fraction = Fraction(f"{value:.14g}")
    return fraction.numerator * pow(fraction.denominator, -1, PRIME) % PRIME


def times(left: Ints, right: Ints) -> Ints:
    return (left.astype(float) @ right.astype(float)).astype(np.intp) % PRIME


def total_effects(paths: Ints) -> Ints | None:
    """The inverse of `I - paths`, by one rank-one update for each predictor; None if a loop has no solution."""
    total = np.eye(len(paths), dtype=np.intp)
    for column in np.flatnonzero(paths.any(axis=0)):
        outcomes = np.flatnonzero(paths[:, column])
        reach = total[:, outcomes] @ paths[outcomes, column] % PRIME
        if reach[column] == 1:
            return None
        rows = np.flatnonzero(reach)
        row = total[column] * pow(1 - int(reach[column]), -1, PRIME) % PRIME
        total[rows] = (total[rows] + reach[rows, None] * row) % PRIME
    return total


class Echelon(NamedTuple):
    """Independent rows that span a matrix's, each zero before its pivot column and 1 there."""

    rows: Ints
    pivots: list[int]

    def solved(self, vector: Ints) -> Ints:
        """`vector` with its pivot entries replaced so that every row is orthogonal to it."""
        vector = vector.copy()
        for row, pivot in zip(self.rows[::-1], self.pivots[::-1], strict=True):
            vector[pivot] = -(row[pivot + 1 :] @ vector[pivot + 1 :]) % PRIME
        return vector


def echelon(matrix: Ints) -> Echelon:
    """Crout's elimination, which reduces modulo the prime only the column and the row in hand."""
    columns = matrix.T.astype(float, order="C")
    lower: Floats = np.zeros((min(matrix.shape), matrix.shape[0]))
    upper: Floats = np.zeros((min(matrix.shape), matrix.shape[1]))
    pivots: list[int] = []
    for at, original in enumerate(columns):
        rank = len(pivots)
        column = (original - upper[:rank, at] @ lower[:rank]).astype(np.intp) % PRIME
        if column.size and column[best := column.argmax()]:
            row = (columns[at:, best] - lower[:rank, best] @ upper[:rank, at:]).astype(np.intp) % PRIME
            lower[rank], upper[rank, at:] = column, row * pow(int(column[best]), -1, PRIME) % PRIME
            pivots.append(at)
    return Echelon(upper[: len(pivots)].astype(np.intp), pivots)
