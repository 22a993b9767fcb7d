"""The likelihood of a normal regression at each of two levels, with missing values, and its maximum."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from semstan.arrays import Flags, Floats, Ints
from semstan.data.patterns import pattern_codes, split_rows

MOST_STEPS = 2000
CONVERGED = 1e-3  # a gradient, in rough standard errors
AWAY = 1e-3  # is added to the starting variances, in units of the outcome's, since no gradient leads away from 0


class Level(NamedTuple):
    """One level's slopes (variables × design columns) and residual covariance; or derivatives, or flags, for them."""

    slopes: np.ndarray
    cov: np.ndarray


type Levels = tuple[Level, Level]


@dataclass(frozen=True, eq=False)
class Clustered:
    """Sufficient statistics. The between level has the parts of the `split` outcomes, then the clusters' own outcomes.

    A cell is a cluster's rows with one missingness pattern. `means` are those of its design and outcomes; `scatter`
    has each pattern's cross-products about them. Clusters of one `kind` have the same numbers of each pattern, which
    are in `makeup`, and lack the same `outcomes` of their own.
    """

    split: Ints
    seen: Flags
    scatter: Floats
    pattern: Ints
    cluster: Ints
    counts: Floats
    means: Floats
    design: Floats
    outcomes: Floats
    kind: Ints
    makeup: csr_array
    kind_seen: Flags

    @classmethod
    def of(cls, rows: tuple[Floats, Floats], clusters: tuple[Floats, Floats], cluster: Ints, split: Ints) -> Self:
        """From the design and the outcomes of either level, and each row's cluster."""
        table, codes = np.hstack([rows[0], np.nan_to_num(rows[1])]), pattern_codes(np.isnan(rows[1]))
        _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
        cells, cell, counts = np.unique(cluster * len(firsts) + codes, return_inverse=True, return_counts=True)
        means = np.column_stack([np.bincount(cell, column) for column in table.T]) / counts[:, None]
        centred = table - means[cell]
        scatter = np.array([centred[own].T @ centred[own] for own in split_rows(codes)])
        owner, pattern = np.divmod(cells, len(firsts))
        known, kinds = ~np.isnan(clusters[1]), dict[bytes, int]()
        keys = (np.r_[known[j], pattern[own], counts[own]].tobytes() for j, own in enumerate(split_rows(owner)))
        kind = np.array([kinds.setdefault(key, len(kinds)) for key in keys])
        examples = np.unique(kind, return_index=True)[1]
        makeup = csr_array((counts.astype(float), (owner, pattern)))[examples]
        seen = ~np.isnan(rows[1][firsts])
        return cls(split, seen, scatter, pattern, owner, 1.0 * counts, means, *clusters, kind, makeup, known[examples])

    def evaluate(self, levels: Levels, gradient: bool = False) -> tuple[float, Levels]:
        """The log-likelihood less a constant, and if asked its derivatives. The between covariance may be singular."""
        (within, between), split, k = levels, self.split, len(self.split)
        size, width = within.slopes.shape
        both = self.seen[:, :, None] & self.seen[:, None, :]
        padded = np.where(both, within.cov, np.eye(size))
        precision, totals = np.linalg.inv(padded) * both, np.bincount(self.pattern, self.counts)
        expected, contrast = self.design @ between.slopes.T, np.hstack([-within.slopes, np.eye(size)])
        residuals = self.means @ contrast.T
        residuals[:, split] -= expected[self.cluster, :k]
        weighted = self.counts[:, None] * _times(precision, self.pattern, residuals)
        pulls = np.add.reduceat(weighted[:, split], np.flatnonzero(np.diff(self.cluster, prepend=-1)))

        # What a cluster's rows say of its parts is a normal observation; its own outcomes are ones without error.
        known = np.pad(self.kind_seen, [(0, 0), (k, 0)])[:, None, :] * np.eye(len(between.cov))
        information = known.copy()
        own = precision[:, split][:, :, split].reshape(len(precision), -1)
        information[:, :k, :k] = (self.makeup @ own).reshape(len(known), k, k)
        system = np.eye(len(between.cov)) - known + information @ between.cov
        inverse, sizes = np.linalg.inv(system), np.bincount(self.kind)
        scores = _times(inverse, self.kind, np.hstack([pulls, np.nan_to_num(self.outcomes - expected[:, k:])]))
        effects, scatter = scores @ between.cov, contrast @ self.scatter
        squares = np.sum(precision * (scatter @ contrast.T)) + np.sum(weighted * residuals)
        squares += np.sum(scores[:, k:] * effects[:, k:]) - np.sum(pulls * effects[:, :k])
        value = -(squares + totals @ np.linalg.slogdet(padded)[1] + sizes @ np.linalg.slogdet(system)[1]) / 2
        if not gradient:
            return float(value), levels

        marginal = inverse @ information
        left = (between.cov - between.cov @ marginal @ between.cov)[:, :k, :k] * sizes[:, None, None]
        products = scatter @ contrast.T
        products[:, split[:, None], split] += (self.makeup.T @ left.reshape(len(left), -1)).reshape(len(products), k, k)
        residuals[:, split] -= effects[self.cluster, :k]
        pulled = _times(precision, self.pattern, residuals)
        weighted = self.counts[:, None] * pulled
        by_slopes = (precision @ scatter[..., :width]).sum(axis=0) + weighted.T @ self.means[:, :width]
        by_cov = (
            (precision @ products @ precision).sum(axis=0) + weighted.T @ pulled - np.tensordot(totals, precision, 1)
        )
        by_between = scores.T @ scores - np.tensordot(sizes, marginal, 1)
        return float(value), (Level(by_slopes, by_cov / 2), Level(scores.T @ self.design, by_between / 2))

    def maximum(self, start: Levels, free: tuple[Level | None, Level | None]) -> tuple[float, Levels]:
        """Over the slopes and the cells of the Cholesky factors that are `free`; the others of that level are 0.

        A level without flags stays as it starts. Cholesky factors reach a variance of 0, to which EM only creeps.
        """
        n, clusters = self.counts.sum(), len(self.design)
        spread = np.diag(start[1].cov).copy()
        spread[: len(self.split)] += np.diag(start[0].cov)[self.split] * clusters / n
        variances = np.diag(start[0].cov), spread
        units = np.sqrt(variances[0] / n)[:, None], np.sqrt(spread / clusters)[:, None]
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
            return (levels[0], levels[1]), roots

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


def _times(matrices: Floats, which: Ints, vectors: Floats) -> Floats:
    return vectors @ matrices[0].T if len(matrices) == 1 else np.einsum("nij,nj->ni", matrices[which], vectors)
