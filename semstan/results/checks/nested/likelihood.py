"""The likelihood of a normal regression at each of some nested levels, with missing values, and its maximum."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize

from semstan.arrays import Flags, Floats, Ints
from semstan.data.patterns import pattern_codes, split_rows
from semstan.results.checks.nested.tier import Tier, by_kind

MOST_STEPS = 2000
CONVERGED = 1e-3  # a gradient, in rough standard errors
AWAY = 1e-3  # is added to the starting variances, in units of the outcome's, since no gradient leads away from 0


class Level(NamedTuple):
    """One level's slopes (variables × design columns) and residual covariance; or derivatives, or flags, for them."""

    slopes: np.ndarray
    cov: np.ndarray


type Levels = Sequence[Level]  # from the rows outwards
type Units = tuple[Floats, Floats]  # a level's design and outcomes


@dataclass(frozen=True, eq=False)
class Clustered:
    """Sufficient statistics. A cell is a cluster's rows with one missingness `pattern`.

    `means` are those of its design and outcomes; `scatter` has each pattern's cross-products about them.
    """

    seen: Flags
    scatter: Floats
    pattern: Ints
    counts: Floats
    means: Floats
    tiers: list[Tier]

    @classmethod
    def of(cls, units: Sequence[Units], owners: Sequence[Ints], splits: Sequence[Ints]) -> Self:
        """`owners` and `splits` have, for each level but the last, its units' and its variables' places in the next."""
        design, outcomes = units[0]
        table, codes = np.hstack([design, np.nan_to_num(outcomes)]), pattern_codes(np.isnan(outcomes))
        _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
        cells, cell, counts = np.unique(owners[0] * len(firsts) + codes, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(cell, column) for column in table.T]) / counts[:, None]
        centred = table - means[cell]
        scatter = np.array([centred[own].T @ centred[own] for own in split_rows(codes)])
        owner, pattern = np.divmod(cells, len(firsts))
        tiers = [Tier.of(splits[0], *units[1], owner, pattern, 1.0 * counts)]
        for own, owner, split in zip(units[2:], owners[1:], splits[1:], strict=True):
            tiers.append(Tier.of(split, *own, owner, tiers[-1].kind, np.ones(len(owner))))
        return cls(~np.isnan(outcomes[firsts]), scatter, pattern, 1.0 * counts, means, tiers)

    def evaluate(self, levels: Levels, gradient: bool = False) -> tuple[float, Levels]:
        """The log-likelihood less a constant, and if asked its derivatives. Clusters' covariances may be singular."""
        (within, *between), tiers = levels, self.tiers
        size, width = within.slopes.shape
        expected, above = list[Floats](), np.zeros(())
        for tier, own, lower in zip(tiers[::-1], between[::-1], levels[-2::-1], strict=True):
            expected.insert(0, tier.design @ own.slopes.T + above)
            above = tier.below(expected[0], len(lower.cov))
        both = self.seen[:, :, None] & self.seen[:, None, :]
        padded = np.where(both, within.cov, np.eye(size))
        precision, totals = np.linalg.inv(padded) * both, np.bincount(self.pattern, self.counts)
        contrast = np.hstack([-within.slopes, np.eye(size)])
        residuals, scatter = self.means @ contrast.T - above, contrast @ self.scatter
        weighted = self.counts[:, None] * by_kind(precision, self.pattern, residuals)
        deviance = np.sum(precision * (scatter @ contrast.T)) + np.sum(weighted * residuals)
        deviance += totals @ np.linalg.slogdet(padded)[1]
        passed = [(weighted, precision)]
        for tier, own, mean in zip(tiers, between, expected, strict=True):
            added, scores, marginal = tier.eliminated(own.cov, mean, *passed[-1])
            deviance, passed = deviance + added, [*passed, (scores, marginal)]
        if not gradient:
            return -float(deviance) / 2, levels

        # From the top down: the posterior means and covariances of the effects of the levels above.
        found, effects, unknown = list[Level](), np.zeros(passed[-1][0].shape), np.zeros(passed[-1][1].shape)
        for k, tier in reversed(list(enumerate(tiers))):
            (scores, marginal), cov, sizes = passed[k + 1], between[k].cov, np.bincount(tier.kind)[:, None, None]
            scores, kept = scores - by_kind(marginal, tier.kind, effects), np.eye(len(cov)) - cov @ marginal
            by_cov = scores.T @ scores + (marginal @ unknown @ marginal - sizes * marginal).sum(axis=0)
            found.insert(0, Level(scores.T @ tier.design, by_cov / 2))
            effects = tier.below(effects + scores @ cov, len(levels[k].cov))
            unknown = tier.unknown_below(sizes * kept @ cov + kept @ unknown @ kept.mT, len(levels[k].cov))
        pulled = by_kind(precision, self.pattern, residuals - effects)
        weighted = self.counts[:, None] * pulled
        by_slopes = (precision @ scatter[..., :width]).sum(axis=0) + weighted.T @ self.means[:, :width]
        by_cov = (precision @ (scatter @ contrast.T + unknown) @ precision).sum(axis=0) + weighted.T @ pulled
        return -float(deviance) / 2, [Level(by_slopes, (by_cov - np.tensordot(totals, precision, 1)) / 2), *found]

    def maximum(self, start: Levels, free: Sequence[Level | None]) -> tuple[float, Levels]:
        """Over the slopes and the cells of the Cholesky factors that are `free`; the others of that level are 0.

        A level without flags stays as it starts. Cholesky factors reach a variance of 0, to which EM only creeps.
        """
        sizes = [self.counts.sum(), *(len(tier.design) for tier in self.tiers)]
        variances = [np.diag(own.cov).copy() for own in start]  # of a unit's means
        for k, tier in enumerate(self.tiers):
            variances[k + 1][: len(tier.split)] += variances[k][tier.split] * sizes[k + 1] / sizes[k]
        units = [np.sqrt(own / size)[:, None] for own, size in zip(variances, sizes, strict=True)]
        moving = [(k, flags, np.hstack(flags)) for k, flags in enumerate(free) if flags is not None]
        first = []
        for k, flags, cells in moving:
            root = np.linalg.cholesky(start[k].cov * (flags.cov | flags.cov.T) + AWAY * np.diag(variances[k]))
            first.append((np.hstack([start[k].slopes, root]) / units[k])[cells])
        ends = np.cumsum([len(part) for part in first])[:-1]

        def unpacked(point: Floats) -> tuple[Levels, list[Floats]]:
            levels, roots = list(start), list[Floats]()
            for (k, flags, cells), part in zip(moving, np.split(point, ends), strict=True):
                whole = np.zeros(cells.shape)
                whole[cells] = part
                slopes, root = np.hsplit(whole * units[k], [flags.slopes.shape[1]])
                levels[k], roots = Level(slopes, root @ root.T), [*roots, root]
            return levels, roots

        def objective(point: Floats) -> tuple[float, Floats]:
            levels, roots = unpacked(point)
            value, by = self.evaluate(levels, gradient=True)
            parts = (
                (np.hstack([by[k].slopes, 2 * by[k].cov @ root]) * units[k])[cells]
                for (k, _, cells), root in zip(moving, roots, strict=True)
            )
            return -value, -np.concatenate(list(parts))

        options = {"maxiter": MOST_STEPS, "gtol": CONVERGED, "ftol": 1e-12, "maxcor": 30}
        found = minimize(objective, np.concatenate(first), jac=True, method="L-BFGS-B", options=options)
        return -float(found.fun), unpacked(found.x)[0]
