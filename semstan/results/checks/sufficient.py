"""Sufficient statistics of a multivariate normal regression with missing values, and EM for its saturated model.

The rows of each missingness pattern are replaced by the R of their QR decomposition, which has the same cross-products.
Replicates are drawn in that form too, so no cost here grows with the number of rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from semstan.arrays import Flags, Floats, Ints
from semstan.data.patterns import patterns
from semstan.data.sufficient import cross_product_root
from semstan.numerics.batches import diagonal
from semstan.numerics.missingness import MissingnessPatterns, Solved
from semstan.results.checks.normal import Normal, joined, regressions

MOST_STEPS = 3000
CONVERGED = 1e-5  # a gain in log-likelihood that is too small to go on for
SINGULAR = 1e-7
# With sparse data EM creeps towards a boundary, and has about as far to go as it came in the latter half of its steps.
# After so many leaps it stops once that is this share of the log-likelihood's sampling SD.
MANY_LEAPS, NEGLIGIBLE = 100, 0.15


class Completed(NamedTuple):
    """The residuals with each missing value at its conditional mean, and the sum of their conditional covariances."""

    residuals: Floats
    conditional_cov: Floats


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """Rows run along the last axis of `design`, whose first column is the constant, and of `table`.

    A row of zeros carries, as its weight, the count of the rows that its pattern has lost. In a replicate a cell of
    `noise` is standard normal where it is NaN, and otherwise the root of a chi-square with so many degrees of freedom.
    Where the design has products of outcomes, `allowed` says which of its columns may predict each outcome.
    """

    design: Floats
    table: Floats
    weights: Floats
    noise: Floats
    allowed: Flags | None = None

    @classmethod
    def of(cls, design: Floats, table: Floats, sampling: Floats | None = None) -> Self:
        """The statistics of a design matrix and its outcomes, both rows × columns, with NaN for missing outcomes.

        With `sampling` weights there are no replicates.
        """
        width, size = design.shape[1], table.shape[1]
        parts = []
        for pattern in patterns(table):
            rows, count = np.hstack([design[pattern.rows], np.nan_to_num(table[pattern.rows])]), len(pattern.rows)
            weights, noise = np.ones(min(count, width + size)), np.full((min(count, width + size), size), np.nan)
            if sampling is not None:
                rows = np.vstack([cross_product_root(rows, sampling[pattern.rows]), np.zeros(width + size)])
                weights = np.append(weights, sampling[pattern.rows].sum() - len(weights))
                noise = np.zeros((len(weights), size))
            elif count > width + size:
                rows = np.vstack([cross_product_root(rows), np.zeros(width + size)])
                # Bartlett's decomposition of the residuals' cross-products.
                noise[width:] = np.triu(noise[width:], 1) + np.diag(count - width - np.arange(size))
                weights, noise = np.append(weights, count - width - size), np.vstack([noise, np.zeros(size)])
            parts.append((rows[:, :width], np.where(pattern.observed, rows[:, width:], np.nan), weights, noise))
        return cls(*(np.concatenate(arrays).T for arrays in zip(*parts, strict=True)))

    def only(self, places: list[int]) -> Self:
        allowed = None if self.allowed is None else self.allowed[places]
        return replace(self, table=self.table[places], noise=self.noise[places], allowed=allowed)

    @cached_property
    def n(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def pairs(self) -> Floats:
        """For each pair of outcomes, the number of rows in which both are observed."""
        seen = ~np.isnan(self.table)
        return (seen * self.weights) @ seen.T

    @cached_property
    def _patterns(self) -> MissingnessPatterns:
        return MissingnessPatterns(0 * self.table.T)

    @property
    def numbers_per_draw(self) -> int:
        return 3 * self.table.size + self._patterns.numbers_per_draw + len(self.table) ** 2

    @cached_property
    def _projection(self) -> tuple[int, Floats]:
        """The design's rank and its pseudo-inverse."""
        length = np.linalg.norm(self.design, axis=1).clip(1e-150)
        unit = self.design / length[:, None]
        return int(np.linalg.matrix_rank(unit, rtol=1e-11)), np.linalg.pinv(unit, rtol=1e-11) / length

    @cached_property
    def _stages(self) -> list[tuple[list[int], Self]]:
        """The outcomes that have the same columns, with a design of only those. The designs are nested."""
        if self.allowed is None:
            return [(list(range(len(self.table))), self)]
        widths = self.allowed.sum(axis=1)
        blocks = [np.flatnonzero(widths == width).tolist() for width in np.unique(widths)]
        return [
            (own, replace(self, design=self.design * self.allowed[own[0], :, None], allowed=None)) for own in blocks
        ]

    @property
    def stages(self) -> list[list[int]]:
        return [own for own, _ in self._stages]

    def unrestricted(self, normal: Normal) -> Normal:
        """A step of EM with every column allowed, after which the residuals are uncorrelated with the design."""
        return replace(self, allowed=None).saturated_step(normal)

    @property
    def n_moments(self) -> int:
        """The saturated model's parameters; two outcomes that no row has together have no covariance."""
        slopes = sum(len(own) * stage._projection[0] for own, stage in self._stages)
        return slopes + int(np.count_nonzero(np.triu(self.pairs)))

    @property
    def varying(self) -> Flags:
        """Which of the design's columns after the constant have any variance."""
        squares = np.square(self.design[1:]).sum(axis=1)
        return squares - (self.design[1:] @ self.design[0]) ** 2 / self.n > 1e-13 * squares

    @property
    def has_enough_rows(self) -> bool:
        return self.n >= len(self.table) + len(self.design)

    def residuals(self, normal: Normal) -> Floats:
        return np.nan_to_num(self.table) - normal.slopes @ self.design

    def replicated(self, normal: Normal, rng: np.random.Generator) -> Floats:
        """The residuals of new data. They are complete: the methods that take them ignore the missing cells."""
        noise, bartlett = rng.standard_normal((len(normal.cov), *self.noise.shape)), self.noise > 0
        noise[:, self.noise == 0] = 0
        noise[:, bartlett] = np.sqrt(rng.chisquare(self.noise[bartlett], (len(noise), bartlett.sum())))
        return np.linalg.cholesky(normal.cov) @ noise

    def _solve(self, residuals: Floats, weights: Floats, cov: Floats) -> Solved:
        return self._patterns.solve(-residuals, cov, weights)

    def log_likelihood(self, normal: Normal) -> Floats:
        return self._solve(self.residuals(normal), normal.cov[..., :0], normal.cov).log_density @ self.weights

    def completed(self, residuals: Floats, cov: Floats) -> Completed:
        if not self._patterns.batches:
            return Completed(residuals, np.zeros_like(cov))
        solved = self._solve(residuals, cov, cov)
        counts = np.bincount(self._patterns.pattern, self.weights)
        return Completed(solved.scores, self.n * cov - solved.total_information(counts))

    def _fitted(self, completed: Completed) -> Normal:
        if self.allowed is not None:
            fits = (stage._fitted(completed) for _, stage in self._stages)
            return joined([regressions(fit, self.stages)[place] for place, fit in enumerate(fits)], self.stages)
        slopes = completed.residuals @ self._projection[1]
        left = completed.residuals - slopes @ self.design
        return Normal(slopes, (left @ left.mT + completed.conditional_cov) / self.n)

    def discrepancy(self, residuals: Floats, cov: Floats) -> Floats:
        """The chi-square against the saturated model; with missing values, that of the expected cross-products."""
        completed = self.completed(residuals, cov)
        products = completed.residuals @ completed.residuals.mT + completed.conditional_cov
        log_ratio = np.linalg.slogdet(cov)[1] - np.linalg.slogdet(self._fitted(completed).cov)[1]
        return (np.linalg.inv(cov) * products).sum(axis=(1, 2)) + self.n * (log_ratio - len(self.table))

    def correlation(self, slopes: Floats, completed: Completed) -> Floats:
        """The correlation matrix of the outcomes, followed by the design's columns after the constant."""
        design, size = np.broadcast_to(self.design, (len(slopes), *self.design.shape)), len(self.table)
        rows = np.concatenate([slopes @ self.design + completed.residuals, design[:, 1:]], axis=1)
        rows -= (rows @ self.design[0] / self.n)[..., None] * self.design[0]
        products = rows @ rows.mT
        products[:, :size, :size] += completed.conditional_cov
        sd = np.sqrt(diagonal(products)).clip(1e-150)
        return products / sd[:, :, None] / sd[:, None, :]

    def implied_correlation(self, normal: Normal) -> Floats:
        return self.correlation(normal.slopes, Completed(np.zeros(()), self.n * normal.cov))

    def pattern_precisions(self, cov: Floats) -> tuple[Floats, Ints]:
        """For each missingness pattern the inverse covariance of what it has, padded with zeros; each row's pattern."""
        solved = self._solve(np.zeros((1, *self.table.shape)), np.eye(len(cov))[None], cov[None])
        return solved.information[0], self._patterns.pattern

    def saturated_step(self, normal: Normal) -> Normal:
        """One step of EM towards the saturated model's estimates."""
        step = self._fitted(self.completed(self.residuals(normal), normal.cov))
        return Normal(normal.slopes + step.slopes, (step.cov + step.cov.mT) / 2)

    def saturated(self, start: Normal) -> tuple[Normal, bool]:
        """The maximum likelihood estimates by EM, and whether there is a maximum: sparse data may have none."""
        normal, log_likelihood, sd = start, -np.inf, np.sqrt(diagonal(start.cov))
        history = []
        for leaps in range(MOST_STEPS // 3):
            steps = [normal, self.saturated_step(normal)]
            if self._patterns.batches and _is_regular(steps[-1], sd):
                steps.append(self.saturated_step(steps[-1]))
            if not (exists := _is_regular(steps[-1], sd)) or not self._patterns.batches:
                return steps[-1], exists
            before, normal = log_likelihood, self.saturated_step(_extrapolated(steps, sd))
            if not (_is_regular(normal, sd) and (log_likelihood := self.log_likelihood(normal)[0]) >= before):
                normal, log_likelihood = steps[-1], self.log_likelihood(steps[-1])[0]
            history.append(log_likelihood)
            creeps = leaps > MANY_LEAPS and log_likelihood - history[leaps // 2] < NEGLIGIBLE * np.sqrt(
                self.n_moments / 2
            )
            if creeps or log_likelihood - before < CONVERGED:
                break
        return normal, True


def _is_regular(normal: Normal, sd: Floats) -> bool:
    return bool(np.linalg.eigvalsh(normal.cov / sd / sd.T).min() >= SINGULAR)


def _extrapolated(steps: list[Normal], sd: Floats) -> Normal:
    """Where three successive points of EM are heading (SQUAREM), or as far that way as the covariances allow."""
    first, second = (np.diff([each.cov / sd / sd.T for each in steps], order, axis=0)[0] for order in (1, 2))
    length = np.linalg.norm(first) / max(float(np.linalg.norm(second)), 1e-150)
    while length > 1:
        found = Normal(
            *(a + 2 * length * (b - a) + length**2 * (c - 2 * b + a) for a, b, c in zip(*steps, strict=True))
        )
        if _is_regular(found, sd):
            return found
        length /= 2
    return steps[-1]
