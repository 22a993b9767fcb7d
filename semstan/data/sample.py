"""The sample's means and covariances, from one pass over the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.patterns import split_rows

ROWS_AT_ONCE = 8192  # a block that stays in the processor's cache
SMALLEST_EIGENVALUE = 1e-10


@dataclass(frozen=True, eq=False)
class Sample:
    """Moments of `n` rows, each from all the values that bear on it, with the number of values as divisor.

    `pairs[i, j]` counts the rows that have both columns. A column without values has mean and SD 0. `raw_cov` is exact
    for complete rows, even if singular; `correlation` is moved, if need be, to be positive definite.
    `groups` has each group's own sample: this one, if there are no groups.
    """

    names: tuple[str, ...]
    n: int
    pairs: Floats
    mean: Floats
    raw_cov: Floats
    _groups: tuple["Sample", ...] = ()

    @classmethod
    def of(cls, names: Sequence[str], values: Floats, group: Ints | None = None) -> "Sample":
        if group is None or not group.any():
            return _Sums.of(values).sample(tuple(names))
        sums = [_Sums.of(values, rows) for rows in split_rows(group)]
        return _Sums.pooled(sums).sample(tuple(names), tuple(each.sample(tuple(names)) for each in sums))

    @property
    def groups(self) -> tuple["Sample", ...]:
        return self._groups or (self,)

    @property
    def counts(self) -> Ints:
        """How many values each column has."""
        return np.diag(self.pairs).astype(np.intp)

    @property
    def complete(self) -> bool:
        return bool((self.counts == self.n).all())

    @cached_property
    def sd(self) -> Floats:
        return np.sqrt(np.diag(self.raw_cov).clip(0))

    @cached_property
    def raw_correlation(self) -> Floats:
        """A column without variance is taken to correlate with nothing."""
        sd = np.where(self.sd > 0, self.sd, np.inf)
        correlation = self.raw_cov / np.outer(sd, sd)
        np.fill_diagonal(correlation, 1.0)
        return correlation

    @cached_property
    def is_regular(self) -> bool:
        return bool(np.linalg.eigvalsh(self.raw_correlation).min(initial=1.0) > SMALLEST_EIGENVALUE)

    @cached_property
    def correlation(self) -> Floats:
        return self.raw_correlation if self.is_regular else positive_definite(self.raw_correlation)


def positive_definite(correlation: Floats, floor: float = 0.01) -> Floats:
    """A nearby correlation matrix, made by raising the eigenvalues that are below `floor`."""
    values, vectors = np.linalg.eigh(correlation)
    raised = (vectors * values.clip(floor)) @ vectors.T
    sd = np.sqrt(np.diag(raised))
    return raised / np.outer(sd, sd)


@dataclass
class _Sums:
    """Sums over the rows that have columns i and j: of 1, of column i, and of their product.

    Columns are measured from `origin`, one of their own values. That keeps the digits of a calendar year, and leaves
    a constant column with a variance of exactly 0.
    """

    n: int
    origin: Floats
    pairs: Floats
    totals: Floats
    products: Floats

    @classmethod
    def of(cls, values: Floats, rows: Ints | None = None) -> "_Sums":
        n, width = len(values if rows is None else rows), values.shape[1]
        sums = cls(n, np.full(width, np.nan), *np.zeros((3, width, width)))
        for start in range(0, n, ROWS_AT_ONCE):
            stretch = slice(start, start + ROWS_AT_ONCE)
            sums._add(values[stretch] if rows is None else values.T[:, rows[stretch]].T)
        sums.origin = np.nan_to_num(sums.origin)
        return sums

    def _add(self, block: Floats) -> None:
        if (unset := np.isnan(self.origin)).any():
            first = block[np.isnan(block).argmin(axis=0), np.arange(block.shape[1])]
            self.origin[unset] = first[unset]
        block = block - self.origin
        totals = block.sum(axis=0)
        if np.isnan(totals).any():
            missing = np.isnan(block)
            block[missing] = 0.0
            seen = (~missing).astype(float)
            self.pairs += seen.T @ seen
            self.totals += block.T @ seen
        else:
            self.pairs += len(block)
            self.totals += totals[:, None]
        self.products += block.T @ block

    @classmethod
    def pooled(cls, parts: Sequence["_Sums"]) -> "_Sums":
        first = np.argmax([np.diag(part.pairs) > 0 for part in parts], axis=0)
        origin = np.array([parts[part].origin[column] for column, part in enumerate(first)])
        whole = cls(sum(part.n for part in parts), origin, *np.zeros((3, len(origin), len(origin))))
        for part in parts:
            shift = (part.origin - origin)[:, None]
            cross = part.totals * shift.T
            whole.pairs += part.pairs
            whole.totals += part.totals + part.pairs * shift
            whole.products += part.products + cross + cross.T + part.pairs * shift * shift.T
        return whole

    def sample(self, names: tuple[str, ...], groups: tuple[Sample, ...] = ()) -> Sample:
        divisor = self.pairs.clip(1)
        means = self.totals / divisor
        cov = self.products / divisor - means * means.T
        return Sample(names, self.n, self.pairs, self.origin + np.diag(means), cov, groups)


def dependencies(sample: Sample, names: Sequence[str]) -> dict[str, list[str]]:
    """The columns that are exact linear functions of earlier ones, each with those it depends on; none for a constant.

    `sample` must have these columns on the same rows.
    """
    places = [sample.names.index(name) for name in names]
    correlation = sample.raw_correlation[np.ix_(places, places)]
    left = correlation.copy()
    free: list[int] = []
    found: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        if sample.sd[places[index]] == 0:
            found[name] = []
        elif left[index, index] < SMALLEST_EIGENVALUE:
            weights = np.linalg.solve(correlation[np.ix_(free, free)], correlation[free, index])
            found[name] = [names[other] for other, weight in zip(free, weights, strict=True) if abs(weight) > 1e-4]
        else:
            free.append(index)
            left -= np.outer(left[index], left[index]) / left[index, index]
    return found
