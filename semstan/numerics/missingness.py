"""The normal density of rows with missing values, in batches of patterns that are alike in size."""

from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import patterns
from semstan.errors import SemstanError
from semstan.numerics.batches import chunks, diagonal

# So many matrices of such a size are inverted together, since LAPACK's cost for each one would dominate.
FEWEST_SWEPT, MOST_SWEPT = 256, 12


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

    def add_to(self, matrices: Floats, corners: Floats) -> None:
        """The reverse of `corner`, summed over the patterns."""
        cells = (self.columns[:, :, None] * matrices.shape[-1] + self.columns[:, None, :]).ravel()
        places = cells + matrices[0].size * np.arange(len(matrices))[:, None]
        matrices += np.bincount(places.ravel(), corners.ravel(), matrices.size).reshape(matrices.shape)


@dataclass(frozen=True)
class Solved:
    """With Σ the covariance of what a row has and W some `weights`: its log density, and W'Σ⁻¹r (draws × k × rows).

    A pattern's Σ⁻¹ follows from the complete rows' `precision` and its batch's entry of `inverses`.
    """

    log_density: Floats
    scores: Floats
    weights: Floats
    precision: Floats
    inverses: list[tuple[_Batch, Floats]]
    count: int

    @property
    def information(self) -> Floats:
        """W'Σ⁻¹W: draws × patterns × k × k."""
        weighted = self.precision @ self.weights
        found = np.repeat((self.weights.mT @ weighted)[:, None], self.count, axis=1)
        for batch, inverse in self.inverses:
            own = (weighted if batch.fills else self.weights)[:, batch.columns]
            part = own.mT @ inverse @ own
            found[:, batch.patterns] = found[:, batch.patterns] - part if batch.fills else part
        return found

    def total_information(self, counts: Floats) -> Floats:
        """Its sum over so many rows of each pattern, without a matrix for each."""
        (lost, kept), whole = np.zeros((2, *self.precision.shape)), counts.sum()
        for batch, inverse in self.inverses:
            own = counts[batch.patterns]
            batch.add_to(lost if batch.fills else kept, own[:, None, None] * inverse)
            whole -= 0 if batch.fills else own.sum()
        return self.weights.mT @ (whole * self.precision - self.precision @ lost @ self.precision + kept) @ self.weights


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
        precision, log_det = inverse_and_log_det(cov)
        log_dets, inverses = np.repeat(log_det[:, None], self.count, axis=1), []
        solved = precision @ residual
        for batch in (batch for batch in self.batches if batch.fills):
            # With its missing values at their conditional means, a row is solved by the full inverse.
            inverse, log_det = inverse_and_log_det(batch.corner(precision))
            residual[batch.cells] = -inverse @ solved[batch.cells]
            log_dets[:, batch.patterns] += log_det
            inverses.append((batch, inverse))
        if self.batches:
            solved = precision @ residual
            solved *= self.observed
        for batch in (batch for batch in self.batches if not batch.fills):
            inverse, log_dets[:, batch.patterns] = inverse_and_log_det(batch.corner(cov))
            solved[batch.cells] = inverse @ residual[batch.cells]
            inverses.append((batch, inverse))
        constants = log_dets + self.sizes * np.log(2 * np.pi)
        squares = np.einsum("dpn,dpn->dn", residual, solved)
        log_density = -((constants[:, self.pattern] if self.count > 1 else constants) + squares) / 2
        return Solved(log_density, weights.mT @ solved, weights, precision, inverses, self.count)


def inverse_and_log_det(cov: Floats) -> tuple[Floats, Floats]:
    if cov.shape[-1] <= MOST_SWEPT and cov[..., :1, :1].size >= FEWEST_SWEPT and (swept := _swept(cov)):
        return swept
    try:
        root = np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        raise SemstanError(
            "At these parameter values the covariance matrix of the observed variables is not positive definite."
        ) from None
    return np.linalg.inv(cov), 2 * np.log(diagonal(root)).sum(axis=-1)


def _swept(cov: Floats) -> tuple[Floats, Floats] | None:
    """By the sweep operator, a few matrices at a time with their axes first. None unless all are positive definite."""
    size = cov.shape[-1]
    flat = cov.reshape(-1, size, size)
    inverse, log_det = np.empty_like(flat), np.zeros(len(flat))
    for part in chunks(len(flat), size**2, 2**15):
        own = flat[part].transpose(1, 2, 0).copy()
        for j in range(size):
            column = own[j].copy()
            if not (column[j] > 0).all():
                return None
            log_det[part] += np.log(column[j])
            scaled = column / column[j]
            own -= column[:, None] * scaled
            own[j] = own[:, j] = scaled
            own[j, j] = -1 / column[j]
        inverse[part] = -own.transpose(2, 0, 1)
    return inverse.reshape(cov.shape), log_det.reshape(cov.shape[:-2])
