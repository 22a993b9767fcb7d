"""The linear part of one group's model at generic values, and the Jacobian of its moments.

The moments are too many to list, so the Jacobian is taken of random projections of them all:
`u' (within_cov v1 + between_cov v2 + means w)`, where `means` has a column for the constant and for each covariate.
A few more projections than parameters have the rank of the full Jacobian.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from semstan.analysis.identification.modular import PRIME, echelon, times, total_effects
from semstan.arrays import Ints
from semstan.ir.grouping import grouped
from semstan.ir.table import Node, Spec

# Where a row stands in the linear part: its place in the table, then its equation and its column.
type Cell = tuple[int, int, int]


class Spectrum(NamedTuple):
    """The moments `ahead @ cov @ behind.T` of a level's residuals, and the weight of each path in those two."""

    level: int
    ahead: Ints
    behind: Ints
    forth: Ints
    back: Ints


class LinearPart:
    """`nodes = paths @ nodes + slopes @ (1, covariates) + residuals`, over all levels.

    A coefficient counts `z` to the power of its lag. That would be 1 for the means, but a random walk has none.
    """

    def __init__(self, spec: Spec, group: int, indices: Sequence[int], values: Ints, rng: np.random.Generator) -> None:
        self.spec, self.rng, self.values = spec, rng, values
        self.z = int(rng.integers(2, PRIME)) if spec.has_lags else 1
        nodes = spec.modelled_nodes
        self.place = {node: at for at, node in enumerate(nodes)}
        self.inputs: dict[str, int] = {}
        self.paths: list[Cell] = []
        self.slopes: list[Cell] = []
        self.path_lags: list[int] = []
        self.slope_lags: list[int] = []
        self.residuals: list[Cell] = []
        self.noisy: set[int] = set()  # equations with variance from something that the linear part leaves out
        self._sort(indices)

        present = (name for name in spec.outcomes if (group, name) not in spec.absent)
        self.outcomes = {name: at for at, name in enumerate(n for n in present if spec.family(n).has_equation)}
        self.total = total_effects(self.matrix(self.paths, len(nodes), self.weights(self.path_lags, self.z)))
        cov = self.matrix(self.residuals, len(nodes), 1)
        cov = (cov + cov.T - np.diag(cov.diagonal())) % PRIME
        for at in self.noisy:
            cov[at, at] = (cov[at, at] + rng.integers(PRIME)) % PRIME
        levels = np.array([node.level for node in nodes])
        self.covs = [cov * (levels == level) for level in spec.level_numbers]
        self.parts = np.zeros((len(self.outcomes), len(nodes)), dtype=np.intp)
        for node, at in self.place.items():
            if node.name in self.outcomes:
                self.parts[self.outcomes[node.name], at] = 1

    def _sort(self, indices: Sequence[int]) -> None:
        spec, place = self.spec, self.place
        rows = [(index, spec.rows[index]) for index in indices]
        random = {part for _, row in rows if row.random for part in spec.random_nodes(row)}
        means = grouped((row.lhs, index) for index, row in rows if row.op == "~1" and row.outcome in random)
        for index, row in rows:
            if row.is_zero or row.outcome in random:
                continue
            at = place[row.outcome]
            if row.is_coefficient:
                source = spec.node(row.predictors[0], row.level)
                own = means[row.random] if row.random else [index]
                if (row.factors and len(row.lags) != 1) or source in random:
                    self.noisy.add(at)
                elif source in place:
                    self.paths += [(one, at, place[source]) for one in own]
                    self.path_lags += [sum(row.lags)] * len(own)
                else:
                    column = self.inputs.setdefault(source.name, len(self.inputs) + 1)
                    self.slopes += [(one, at, column) for one in own]
                    self.slope_lags += [sum(row.lags)] * len(own)
            elif row.op == "~1":
                self.slopes.append((index, at, 0))
                self.slope_lags.append(0)
            elif row.is_variance and row.random:  # a function of its log's mean, and never 0
                self.residuals += [(one, at, at) for one in means[row.random]]
                self.noisy.add(at)
            elif row.op == "~~" and Node(row.rhs, row.level) not in random:
                self.residuals.append((index, at, place[Node(row.rhs, row.level)]))
            elif row.op == "|" and spec.family(row.lhs).counts:
                self.residuals.append((index, at, at))  # a count's dispersion acts as its residual variance
        self.noisy |= {place[spec.node(name)] for name in spec.families if not spec.family(name).has_scale}

    @staticmethod
    def weights(lags: list[int], z: int) -> Ints:
        return np.array([pow(z, lag, PRIME) for lag in lags], dtype=np.intp)

    def matrix(self, cells: list[Cell], width: int, weights: Ints | int) -> Ints:
        matrix = np.zeros((len(self.place), width), dtype=np.intp)
        index, row, column = _unzipped(cells)
        np.add.at(matrix, (row, column), self.values[index] * weights % PRIME)
        return matrix % PRIME

    @property
    def rows(self) -> list[int]:
        """The rows of the table that the moments depend on, in the order of `projected_jacobian`."""
        return [cell[0] for cell in self.paths + self.slopes + self.residuals]

    def projected_jacobian(self, count: int) -> tuple[Ints, Ints, Ints]:
        """The derivatives of `count` projections: by each of `rows`, and by the origin and the unit of each outcome."""
        assert self.total is not None
        u = self.rng.integers(PRIME, size=(len(self.outcomes), count))
        (_, outcome, cause), (_, one, other) = _unzipped(self.paths), _unzipped(self.residuals)
        _, explained, column = _unzipped(self.slopes)
        by_path, by_slope, by_residual = (np.zeros((len(own), count), np.intp) for own in (outcome, column, one))
        by_origin, by_unit = np.zeros_like(u), np.zeros_like(u)
        for place, (z, total) in enumerate(self.responses()):
            w = self.rng.integers(PRIME, size=(len(self.inputs) + 1, count))
            if place:  # only what changes has other frequencies
                w *= np.array([False, *(self.spec.node(name).is_row_level for name in self.inputs)])[:, None]
            weights, left = self.weights(self.slope_lags, z), times(times(self.parts, total).T, u)
            mean = times(total, times(self.matrix(self.slopes, len(w), weights), w))
            by_path += left[outcome] * mean[cause] % PRIME * self.weights(self.path_lags, z)[:, None]
            by_slope += left[explained] * w[column] % PRIME * weights[:, None]
            by_origin, by_unit = by_origin + u * w[0], by_unit + u * times(self.parts, mean)
        levels = np.array([node.level for node in self.place])
        for level, ahead, behind, forth, back in self.spectra():
            v, cov = self.rng.integers(PRIME, size=u.shape), self.covs[level - 1]
            left, right = times(times(self.parts, ahead).T, u), times(times(self.parts, behind).T, v)
            with_left, with_right = times(times(behind, cov), left), times(times(ahead, cov), right)
            by_path += left[outcome] * with_right[cause] % PRIME * forth[:, None]
            by_path += right[outcome] * with_left[cause] % PRIME * back[:, None]
            by_unit += u * times(self.parts, with_right) + v * times(self.parts, with_left)
            mirrored = left[other] * right[one] * (one != other)[:, None]
            by_residual += (left[one] * right[other] + mirrored) * (levels[one] == level)[:, None]
        return np.vstack([by_path, by_slope, by_residual]) % PRIME, by_origin % PRIME, by_unit % PRIME

    def responses(self) -> Iterator[tuple[int, Ints]]:
        """The total effects by which the constant and the covariates give the means, each with its z."""
        assert self.total is not None
        yield self.z, self.total

    def spectra(self) -> Iterator[Spectrum]:
        assert self.total is not None
        weights = self.weights(self.path_lags, self.z)
        levels = self.spec.cluster_levels if self.spec.has_lags else self.spec.level_numbers
        return (Spectrum(level, self.total, self.total, weights, weights) for level in levels)

    def dependent_outcomes(self) -> list[str]:
        """Outcomes that the model makes exact functions of one another, so that no data have a density."""
        assert self.total is not None
        for level, cov in enumerate(self.covs, 1):
            names = [name for name in self.outcomes if self.spec.node(name).level == level]
            exact = [name for name in names if not cov[(at := self.place[Node(name, level)]), at]]
            if exact:
                effects = self.total[[self.place[Node(name, level)] for name in names]]
                found = echelon(times(times(effects, cov), effects.T))
                null = found.solved(self.rng.integers(1, PRIME, size=len(names)))
                if null.any():
                    return [name for name, weight in zip(names, null, strict=True) if weight]
        return []


def _unzipped(cells: list[Cell]) -> Ints:
    return np.array(cells, dtype=np.intp).reshape(-1, 3).T
