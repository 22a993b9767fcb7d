"""The linear and normal layers at some draws: their variables are linear in z, and their log densities quadratic."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from semstan.arrays import Floats
from semstan.ir.polynomials import product
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.levels.hierarchy import Hierarchy
from semstan.numerics.levels.layers import Layer, is_linear
from semstan.numerics.levels.quadratic import Affine, Quadratic, of_units
from semstan.numerics.regression import Regression


class Solved:
    """A layer given its observed values. Its unknown `regressors` are inputs, each times a unit's known multiplier.

    `inputs` has each cell's input for each regressor, and `density` is each unit's in those. Products of unknowns
    stand at 0, which `products.py` makes up for.
    """

    def __init__(self, layer: Layer, values: Floats, asked: Sequence[Node], inputs: Affine) -> None:
        self.layer, known = layer, layer.units.known
        self.regression = regression = Regression(layer.units, values, {layer.level: asked})
        # The other parts of a sum have the same effects as its first.
        first = {own[0]: place for place, own in enumerate(layer.inputs)}
        linear = ((k, factors) for k, factors in enumerate(regression.regressors) if is_linear(layer.units, factors))
        found = [(k, node) for k, factors in linear for node in factors if node in first]
        self._kept = kept = [k for k, _ in found]
        self._selection = np.eye(len(first))[[first[node] for _, node in found]]
        self.inputs = inputs.mixed(self._selection)
        each = [product(known[node] for node in regression.regressors[k] if node in known) for k in kept]
        self._multipliers = scale = np.column_stack(np.broadcast_arrays(np.ones(1), *each))[:, 1:]
        precision = self.by_unit(regression.information[np.ix_(kept, kept)]) * scale[:, None] * scale[..., None]
        self.density = Quadratic(regression.log_density, np.moveaxis(regression.score[kept], 0, -1) * scale, precision)

    def by_unit(self, array: Floats) -> Floats:
        return of_units(np.moveaxis(array, (-2, -1), (0, 1)), self.layer.units.pattern)

    @property
    def term(self) -> Quadratic:
        """Each cell's log density, in z."""
        return self.density.summed(self.layer.by_cell).of(self.inputs)

    @property
    def in_inputs(self) -> Quadratic:
        """Each unit's log density, in the layer's inputs."""
        constant, gradient, precision = self.density
        if np.array_equal(own := self._selection, np.eye(own.shape[1])):
            return self.density
        return Quadratic(constant, gradient @ own, own.T @ precision @ own)

    @property
    def signs(self) -> Floats:
        """The prior precision of each of its coordinates, which is -1 for a negative variance."""
        return self.by_unit(self.regression.signs)

    @property
    def rest(self) -> Floats:
        """The asked variables' covariance given z."""
        return self.by_unit(self.regression.rest)

    @property
    def rest_root(self) -> Floats:
        return self.by_unit(self.regression.rest_root)

    def variables(self, columns: slice | None) -> Affine:
        """The asked variables' means, in z. A level of clusters has its own coordinates in these `columns`."""
        regression, skipped = self.regression, len(self.regression.explicit)
        shift = self.by_unit(regression.shift[skipped:, self._kept]) * self._multipliers[:, None]
        found = Affine(np.moveaxis(regression.mean[skipped:], 0, -1), shift).of(self.inputs.take(self.layer.cell))
        if columns is not None:
            found.slopes[..., columns] += self.by_unit(regression.root[skipped:])
        return found


class Linear:
    """All layers, from the top down. `variables` has the `wanted` ones of each level of clusters."""

    def __init__(self, hierarchy: Hierarchy, values: Floats) -> None:
        self.hierarchy, self.values = hierarchy, values
        self.solved: dict[int, Solved] = {}
        self.variables: dict[int, Affine] = {}
        for level, layer in sorted(hierarchy.layers.items(), reverse=True):
            self.solved[level] = solved = Solved(layer, values, hierarchy.wanted.get(level, ()), self.inputs(layer))
            if level != ROW_LEVEL:
                self.variables[level] = solved.variables(hierarchy.columns[level])
        self.terms = {level: solved.term for level, solved in self.solved.items()}
        self.signs = {level: self.solved[level].signs for level in self.variables}

    def inputs(self, layer: Layer) -> Affine:
        return self.sums(layer, layer.inputs)

    def sums(self, layer: Layer, sums: Sequence[Sequence[Node]]) -> Affine:
        """Sums of wanted variables, in a layer's cells."""
        hierarchy, cells = self.hierarchy, len(next(iter(layer.above.values())))
        shape = len(self.values), cells, len(sums)
        parts = [Affine(np.zeros(shape), np.zeros((shape[0], 1, shape[2], hierarchy.size)))]
        for level in sorted({node.level for own in sums for node in own}):
            weights = np.array([[node in own for node in hierarchy.wanted[level]] for own in sums], dtype=float)
            parts.append(self.variables[level].mixed(weights).take(layer.above[level]))
        return reduce(Affine.plus, parts)
