"""The sample's means and covariances, each from all the rows that have its columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.patterns import split_rows

ROWS_AT_ONCE = 8192  # a block that stays in the processor's cache
SMALLEST_EIGENVALUE = 1e-10


@dataclass(frozen=True, eq=False)
class Sample:
    """Moments of `n` rows, each from all the values that bear on it, with the number of values as divisor.

    `pairs[i, j]` counts the rows that have both columns. A column without values has mean and SD 0. `raw_cov` is exact
    for complete rows, even if singular; `correlation` is moved, if need be, to be positive definite.
    `groups` has each group's own sample: this one, if there are no groups.
    With weights the moments are weighted, while `n` and `pairs` still count rows. `mass` sums the weights of `pairs`.
    """

    names: tuple[str, ...]
    n: int
    pairs: Floats
    mean: Floats
    raw_cov: Floats
    mass: Floats
    _groups: tuple["Sample", ...] = ()

    @classmethod
    def of(
        cls, names: Sequence[str], values: Floats, group: Ints | None = None, weights: Floats | None = None
    ) -> "Sample":
        """Columns are measured from one of their own values, so a year keeps its digits and a constant has SD 0."""
        origin = np.full(width := values.shape[1], np.nan)
        pairs, mass, totals, products = np.zeros((4, width, width))  # over the rows that have columns i and j
        for start in range(0, len(values), ROWS_AT_ONCE):
            block = values[start : start + ROWS_AT_ONCE]
            if (unset := np.isnan(origin)).any():
                origin[unset] = block[np.isnan(block).argmin(axis=0), np.arange(width)][unset]
            block = block - origin
            if weights is not None:
                own, seen = weights[start : start + ROWS_AT_ONCE, None], (~np.isnan(block)).astype(float)
                block = np.nan_to_num(block)
                pairs, mass, totals = (
                    pairs + seen.T @ seen,
                    mass + (own * seen).T @ seen,
                    totals + (own * block).T @ seen,
                )
                block *= np.sqrt(own)
            elif np.isnan(sums := block.sum(axis=0)).any():
                missing = np.isnan(block)
                block[missing], seen = 0.0, (~missing).astype(float)
                pairs, totals = pairs + seen.T @ seen, totals + block.T @ seen
            else:
                pairs, totals = pairs + len(block), totals + sums[:, None]
            products += block.T @ block
        mass = pairs if weights is None else mass
        means = totals / (divisor := np.where(mass > 0, mass, 1))
        mean, cov = np.nan_to_num(origin) + np.diag(means), products / divisor - means * means.T
        parts = [] if group is None or not group.any() else split_rows(group)
        groups = tuple(cls.of(names, values.T[:, rows].T, None, weights_of(weights, rows)) for rows in parts)
        return cls(tuple(names), len(values), pairs, mean, cov, mass, groups)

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
        return correlation_of(self.raw_cov)

    @cached_property
    def is_regular(self) -> bool:
        return bool(np.linalg.eigvalsh(self.raw_correlation).min(initial=1.0) > SMALLEST_EIGENVALUE)

    @cached_property
    def correlation(self) -> Floats:
        return self.raw_correlation if self.is_regular else positive_definite(self.raw_correlation)


def weights_of(weights: Floats | None, rows: Ints | Flags | slice) -> Floats | None:
    return None if weights is None else weights[rows]


def correlation_of(cov: Floats, least_sd: Floats | float = 0.0) -> Floats:
    """A variable whose SD is no more than `least_sd` is taken to correlate with nothing."""
    sd = np.sqrt(np.diag(cov).clip(0))
    sd = np.where(sd > least_sd, sd, np.inf)
    correlation = cov / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1.0)
    return correlation


def positive_definite(correlation: Floats, floor: float = 0.01) -> Floats:
    """A nearby correlation matrix, made by raising the eigenvalues that are below `floor`."""
    values, vectors = np.linalg.eigh(correlation)
    return correlation_of((vectors * values.clip(floor)) @ vectors.T)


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
