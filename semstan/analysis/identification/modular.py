"""Linear algebra and derivatives on integers modulo a prime.

Rank is then exact: it needs no tolerance, and cannot depend on the units of fixed values. The prime is small enough
for sums of 8,000 products to be exact in floating point, so that BLAS can do the work.
"""

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, reduce
from typing import NamedTuple
from zlib import crc32

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.ir.expressions import Call, Expression

PRIME = 1_048_573
# A value, and its derivative by each parameter.
type Dual = tuple[int, dict[int, int]]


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


def differentiated(formula: Expression, value: Callable[[int], int]) -> Dual:
    """A formula's value and derivatives modulo the prime.

    Arithmetic is exact. Any other function gets a hash of its argument as its value, since it obeys no algebraic
    identity that could lower the rank.
    """
    if not isinstance(formula, Call):
        return (value(int(formula)), {int(formula): 1}) if isinstance(formula, str) else (residue(formula), {})
    function, parts = formula.function, [differentiated(argument, value) for argument in formula.arguments]
    first, last = parts[0][0], formula.arguments[-1]
    if function in ("+", "-"):
        signs = [-1 if function == "-" and (place or len(parts) == 1) else 1 for place in range(len(parts))]
        return _chained(sum(sign * part[0] for sign, part in zip(signs, parts, strict=True)), signs, parts)
    if function in ("*", "/"):
        factors = [parts[0], *(part if function == "*" else _power(part, -1) for part in parts[1:])]
        return reduce(lambda a, b: _chained(a[0] * b[0], [b[0], a[0]], [a, b]), factors)
    if function == "^" and len(parts) == 2 and isinstance(last, float) and last.is_integer():
        return _power(parts[0], int(last))
    result, *slopes = (crc32(repr((function, k, [part[0] for part in parts])).encode()) for k in range(len(parts) + 1))
    # These keep a change of units a change of units, so they need their true derivatives.
    if function in ("sqrt", "abs") or (function == "^" and len(parts) == 2 and isinstance(last, float)):
        power = 0.5 if function == "sqrt" else last if isinstance(last, float) else 1.0
        return _chained(result, [residue(power) * result * pow(first, PRIME - 2, PRIME)], parts[:1])
    known = {"exp": [result], "log": [pow(first, PRIME - 2, PRIME)]}
    return _chained(result, known.get(function, slopes), parts)


def _power(base: Dual, exponent: int) -> Dual:
    value, slope = (pow(base[0], power % (PRIME - 1), PRIME) for power in (exponent, exponent - 1))
    return _chained(value, [exponent * slope], [base])


def _chained(value: int, slopes: list[int], parts: list[Dual]) -> Dual:
    gradient: dict[int, int] = {}
    for slope, (_, own) in zip(slopes, parts, strict=True):
        for number, derivative in own.items():
            gradient[number] = (gradient.get(number, 0) + slope * derivative) % PRIME
    return value % PRIME, gradient
