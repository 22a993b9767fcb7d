"""The normal density of rows with missing values, in batches of patterns that are alike in size."""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import patterns
from semstan.errors import SemstanError
from semstan.numerics.batches import diagonal


@dataclass(frozen=True)
class _Batch:
    """`columns` (patterns × k) are the missing if `fills`, else the observed. `rows` repeat to make a rectangle."""

    fills: bool
    patterns: Ints
    columns: Ints
    rows: Ints

    @property
    def cells(self) -> tuple[slice, Ints, Ints]:
        return slice(None), self.columns[:, :, None], self.rows[:, None, :]

    def corner(self, matrices: Floats) -> Floats:
        return matrices[:, self.columns[:, :, None], self.columns[:, None, :]]


@dataclass(frozen=True)
class Solved:
    """With Σ the covariance of what a row has: its log density, W'Σ⁻¹r (draws × k × rows), and W'Σ⁻¹W by pattern."""

    log_density: Floats
    scores: Floats
    information: Floats


class MissingnessPatterns:
    """A table's rows by pattern. A pattern costs the cube of its missing or observed columns, whichever are fewer."""

    def __init__(self, table: Floats) -> None:
        found = patterns(table) if table.shape[1] else []
        self.count = max(len(found), 1)
        self.pattern = np.zeros(len(table), dtype=np.intp)
        self.sizes = np.array([int(pattern.observed.sum()) for pattern in found] or [0])
        self.observed = np.ascontiguousarray(~np.isnan(table).T)
        self.filled = np.ascontiguousarray(np.nan_to_num(table).T)
        alike: dict[tuple[bool, int, int], list[int]] = {}
        for number, pattern in enumerate(found):
            self.pattern[pattern.rows] = number
            size = int(self.sizes[number])
            if size < table.shape[1]:
                kind = 2 * size > table.shape[1], size, (len(pattern.rows) - 1).bit_length()
                alike.setdefault(kind, []).append(number)
        self.batches = []
        for (fills, _, _), numbers in alike.items():
            longest = max(len(found[number].rows) for number in numbers)
            columns = np.array([np.flatnonzero(found[number].observed != fills) for number in numbers])
            rows = np.array([np.resize(found[number].rows, longest) for number in numbers])
            self.batches.append(_Batch(fills, np.array(numbers), columns, rows))
        self.numbers_per_draw = self.filled.size + sum(b.columns.size * b.columns.shape[1] for b in self.batches)

    def solve(self, mean: Floats, cov: Floats, weights: Floats) -> Solved:
        """For `mean` (draws × p × rows, or 1 for rows), `cov` (draws × p × p) and `weights` W (draws × p × k)."""
        residual = self.filled - mean
        if self.batches:
            residual *= self.observed
        precision, log_det = _inverse(cov)
        weighted = precision @ weights
        log_dets = np.repeat(log_det[:, None], self.count, axis=1)
        information = np.repeat((weights.mT @ weighted)[:, None], self.count, axis=1)
        solved = precision @ residual
        for batch in (batch for batch in self.batches if batch.fills):
            # With its missing values at their conditional means, a row is solved by the full inverse.
            inverse, log_det = _inverse(batch.corner(precision))
            residual[batch.cells] = -inverse @ solved[batch.cells]
            log_dets[:, batch.patterns] += log_det
            information[:, batch.patterns] -= weighted[:, batch.columns].mT @ inverse @ weighted[:, batch.columns]
        if self.batches:
            solved = precision @ residual
            solved *= self.observed
        for batch in (batch for batch in self.batches if not batch.fills):
            inverse, log_dets[:, batch.patterns] = _inverse(batch.corner(cov))
            solved[batch.cells] = inverse @ residual[batch.cells]
            information[:, batch.patterns] = weights[:, batch.columns].mT @ inverse @ weights[:, batch.columns]
        constants = log_dets + self.sizes * np.log(2 * np.pi)
        squares = np.einsum("dpn,dpn->dn", residual, solved)
        return Solved(-(constants[:, self.pattern] + squares) / 2, weights.mT @ solved, information)


def _inverse(cov: Floats) -> tuple[Floats, Floats]:
    """The inverse and the log determinant."""
    try:
        root = np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        raise SemstanError(
            "At these parameter values the covariance matrix of the observed variables is not positive definite."
        ) from None
    return np.linalg.inv(cov), 2 * np.log(diagonal(root)).sum(axis=-1)
