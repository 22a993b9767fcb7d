"""The posterior of each unit's variables, at any of the levels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.data.dataset import Dataset
from semstan.ir.table import ROW_LEVEL, Node, Spec
from semstan.numerics.batches import diagonal
from semstan.numerics.blocks import MANY_DRAWS
from semstan.numerics.components import component_draws, component_moments, mixture, variable_draw, variable_moments
from semstan.numerics.levels.hierarchy import Hierarchy, hierarchies
from semstan.numerics.levels.leaves import Leaf
from semstan.numerics.levels.linear import Linear, Solved
from semstan.numerics.levels.nested import Gaussian
from semstan.numerics.levels.quadratic import Affine, times
from semstan.numerics.levels.sampling import Weighted, posteriors

LEAST_VARIANCE = 0.1  # as a share of the approximation's: less would be the noise of a few random points

type Summaries = Iterator[tuple[str, Floats]]


@dataclass(frozen=True)
class LevelsRequest:
    """The `asked` variables' moments, a joint draw if there is an `rng`, or both.

    If `whole`, an outcome has its parts at the levels above added, which needs its level to be linear and normal.
    """

    spec: Spec
    asked: Mapping[int, Sequence[Node]]
    tolerance: float
    rng: np.random.Generator | None = None
    moments: bool = True
    covariances: bool = False
    whole: bool = False

    def of(self, values: Floats, dataset: Dataset, rows: int | None) -> dict[int, dict[str, Floats]]:
        """By level, the named summaries: draws × units × ..., with the first so many `rows` or all."""
        found: dict[int, dict[str, Floats]] = {level: {} for level in self.asked}
        scored = rows or len(dataset)
        for hierarchy in (
            hierarchies(self.spec, dataset, self.asked, len(values) >= MANY_DRAWS, scored) if found else ()
        ):
            places, layer = dict(hierarchy.places), hierarchy.scored
            places[ROW_LEVEL] = places[ROW_LEVEL][places[ROW_LEVEL] < scored]
            leaf = Leaf(layer, self.tolerance, self.asked[ROW_LEVEL]) if layer and layer.is_leaf else None
            for draws, linear, normal, weighted in posteriors(hierarchy, values, self.tolerance, self.rng):
                for level, name, array in self._summaries(hierarchy, leaf, linear, normal, weighted):
                    if name not in found[level]:
                        count = scored if level == ROW_LEVEL else len(dataset.unit_ids(level))
                        found[level][name] = np.empty((len(values), count, *array.shape[2:]))
                    found[level][name][draws, places[level]] = array
        return found

    def _summaries(
        self, hierarchy: Hierarchy, leaf: Leaf | None, linear: Linear, normal: Gaussian, weighted: Weighted | None
    ) -> Iterator[tuple[int, str, Floats]]:
        z: dict[int, Floats] | None = None
        if self.rng and weighted:
            z = weighted.drawn(self.rng)
        elif self.rng:
            shapes = ((len(linear.values), stage.units, stage.dimensions) for stage in normal.stages)
            z = normal.points([self.rng.standard_normal(shape) for shape in shapes])
        for level in self.asked:
            if level == ROW_LEVEL and leaf and weighted:
                leaf.move(linear)
                own = self._of_leaf(hierarchy, leaf, weighted, z)
            elif level != ROW_LEVEL or hierarchy.scored:
                own = self._of_layer(level, linear, normal, weighted, z)
            else:
                continue
            yield from ((level, name, array) for name, array in own)

    def _of_layer(
        self, level: int, linear: Linear, normal: Gaussian, weighted: Weighted | None, z: dict[int, Floats] | None
    ) -> Summaries:
        hierarchy, nodes, size = linear.hierarchy, self.asked[level], len(self.asked[level])
        if level == ROW_LEVEL and hierarchy.scored:
            solved = Solved(hierarchy.scored, linear.values, nodes, linear.inputs(hierarchy.scored))
            variables = solved.variables(None)
        else:
            solved, variables = linear.solved[level], linear.variables[level]
            variables = Affine(variables.mean[..., :size], variables.slopes[..., :size, :])
        cell = solved.layer.cell
        if self.whole:
            variables = variables.plus(linear.sums(solved.layer, list(map(self.spec.parts_above, nodes))).take(cell))
        if self.moments:
            mean, cov = variables.moments(*(array.take(cell, axis=1) for array in normal.moments(level)))
            if weighted:
                mean, cov = _corrected(mean, cov, variables, level, cell, weighted)
            cov = cov + solved.rest[..., :size, :size]
            yield from (("mean", mean), ("variance", diagonal(cov).clip(0)))
            if self.covariances:
                yield "cov", cov
        if self.rng and z:
            mean = variables.at(hierarchy.local(z, level).take(cell, axis=-2))
            yield "draw", mean + times(solved.rest_root[..., :size, :size], self.rng.standard_normal(mean.shape))

    def _of_leaf(self, hierarchy: Hierarchy, leaf: Leaf, weighted: Weighted, z: dict[int, Floats] | None) -> Summaries:
        if self.moments:
            inputs, shares = weighted.inputs(leaf), weighted.of_cells(ROW_LEVEL).take(leaf.layer.cell, axis=-1)
            shares = shares.reshape(-1, *shares.shape[-2:])
            at_points = component_moments(leaf.integrand(inputs.reshape(len(shares), *inputs.shape[-3:])))[ROW_LEVEL]
            yield from variable_moments(leaf.regression, *mixture(at_points, shares), self.covariances).items()
        if self.rng and z:
            rows = leaf.integrand(leaf.inputs.at(hierarchy.local(z, ROW_LEVEL))[None])
            yield "draw", variable_draw(leaf.regression, component_draws(rows, self.rng, {})[ROW_LEVEL][:, 0], self.rng)


def _corrected(
    mean: Floats, cov: Floats, variables: Affine, level: int, cell: Ints, weighted: Weighted
) -> tuple[Floats, Floats]:
    """The normal's moments, changed as the weights change those of its points, which leaves little of their noise."""
    gaps = variables.at(weighted.hierarchy.local(weighted.z, level).take(cell, axis=-2)) - mean
    exact, even = (weighted.of_cells(level, even).take(cell, axis=-1)[..., None] for even in (False, True))
    shift, sd = weighted.averaged(exact * gaps), np.sqrt(diagonal(cov).clip(0))
    # The points' own spread is noisy, so the change is added rather than taken as a ratio.
    variance = sd**2 + weighted.averaged((exact - even) * gaps**2) - shift**2
    ratio = np.sqrt(np.maximum(variance / (sd**2).clip(1e-300), LEAST_VARIANCE))
    return mean + shift, cov * ratio[..., None] * ratio[..., None, :]
