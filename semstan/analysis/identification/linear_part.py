"""The linear part of one group's model at generic values, and the Jacobian of its moments.

The moments are too many to list, so the Jacobian is taken of random projections of them all:
`u' (within_cov v1 + between_cov v2 + means w)`, where `means` has a column for the constant and for each covariate.
A few more projections than parameters have the rank of the full Jacobian.
"""

from collections.abc import Sequence

import numpy as np

from semstan.analysis.identification.modular import PRIME, echelon, times, total_effects
from semstan.arrays import Ints
from semstan.ir.grouping import grouped
from semstan.ir.table import Node, Spec

# Where a row stands in the linear part: its place in the table, then its equation and its column.
type Cell = tuple[int, int, int]


class LinearPart:
    """`nodes = paths @ nodes + slopes @ (1, covariates) + residuals`, over all levels."""

    def __init__(self, spec: Spec, group: int, indices: Sequence[int], values: Ints, rng: np.random.Generator) -> None:
        self.spec, self.rng = spec, rng
        nodes = spec.modelled_nodes
        self.place = {node: at for at, node in enumerate(nodes)}
        self.inputs: dict[str, int] = {}
        self.paths: list[Cell] = []
        self.slopes: list[Cell] = []
        self.residuals: list[Cell] = []
        self.noisy: set[int] = set()  # equations with variance from something that the linear part leaves out
        self._sort(indices)

        present = (name for name in spec.outcomes if (group, name) not in spec.absent)
        self.outcomes = {name: at for at, name in enumerate(n for n in present if spec.family(n).has_equation)}
        self.total = total_effects(self._matrix(self.paths, len(nodes), values))
        self.slope_values = self._matrix(self.slopes, len(self.inputs) + 1, values)
        cov = self._matrix(self.residuals, len(nodes), values)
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
                if row.factors or source in random:
                    self.noisy.add(at)
                elif source in place:
                    self.paths += [(one, at, place[source]) for one in own]
                else:
                    column = self.inputs.setdefault(source.name, len(self.inputs) + 1)
                    self.slopes += [(one, at, column) for one in own]
            elif row.op == "~1":
                self.slopes.append((index, at, 0))
            elif row.op == "~~" and Node(row.rhs, row.level) not in random:
                self.residuals.append((index, at, place[Node(row.rhs, row.level)]))
            elif row.op == "|" and spec.family(row.lhs).counts:
                self.residuals.append((index, at, at))  # a count's dispersion acts as its residual variance
        self.noisy |= {place[spec.node(name)] for name in spec.families if not spec.family(name).has_scale}

    def _matrix(self, cells: list[Cell], width: int, values: Ints) -> Ints:
        matrix = np.zeros((len(self.place), width), dtype=np.intp)
        index, row, column = _unzipped(cells)
        np.add.at(matrix, (row, column), values[index])
        return matrix % PRIME

    @property
    def rows(self) -> list[int]:
        """The rows of the table that the moments depend on, in the order of `projected_jacobian`."""
        return [cell[0] for cell in self.paths + self.slopes + self.residuals]

    def projected_jacobian(self, count: int) -> tuple[Ints, Ints, Ints]:
        """The derivatives of `count` projections: by each of `rows`, and by the origin and the unit of each outcome."""
        assert self.total is not None
        effects = times(self.parts, self.total)
        u = self.rng.integers(PRIME, size=(len(self.outcomes), count))
        w = self.rng.integers(PRIME, size=(len(self.inputs) + 1, count))
        left = times(effects.T, u)
        mean = times(self.total, times(self.slope_values, w))
        (_, outcome, cause), (_, one, other) = _unzipped(self.paths), _unzipped(self.residuals)
        by_path, by_unit = left[outcome] * mean[cause], u * times(self.parts, mean)
        by_residual = np.zeros((len(one), count), dtype=np.intp)
        levels = np.array([node.level for node in self.place])
        for level, cov in enumerate(self.covs, 1):
            v = self.rng.integers(PRIME, size=u.shape)
            right, spread = times(effects.T, v), times(self.total, cov)
            with_left, with_right = times(spread, left), times(spread, right)
            by_path += left[outcome] * with_right[cause] + right[outcome] * with_left[cause]
            by_unit += u * times(self.parts, with_right) + v * times(self.parts, with_left)
            mirrored = left[other] * right[one] * (one != other)[:, None]
            by_residual += (left[one] * right[other] + mirrored) * (levels[one] == level)[:, None]
        _, outcome, column = _unzipped(self.slopes)
        return np.vstack([by_path, left[outcome] * w[column], by_residual]) % PRIME, u * w[0] % PRIME, by_unit % PRIME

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
