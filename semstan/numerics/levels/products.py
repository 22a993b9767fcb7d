"""Products of unknowns at a level of clusters.

The level's variables are linear in z as if every product were 0. This leaf is what the products change in their
density: they move the mean of z away from 0, and predict the level's observed outcomes.
"""

import numpy as np

from semstan.arrays import Floats
from semstan.ir.splines import regressor_value
from semstan.numerics.levels.layers import is_linear
from semstan.numerics.levels.leaves import Leaf
from semstan.numerics.levels.linear import Linear
from semstan.numerics.levels.quadratic import Affine, Quadratic, dot, times


class Products(Leaf):
    """Its inputs are the z that its level depends on, its own first."""

    def move(self, linear: Linear) -> None:
        hierarchy, units, solved = linear.hierarchy, self.layer.units, linear.solved[self.layer.level]
        columns = np.concatenate([np.r_[hierarchy.columns[level]] for level in hierarchy.chain(units.level)])
        self.inputs = Affine(np.zeros((1, len(units), len(columns))), np.eye(hierarchy.size)[None, None, columns])
        self.regression = regression = solved.regression
        self.slack = hierarchy.width(units.level)
        self._unknown = list({node: None for own in regression.regressors for node in own if node not in units.known})
        mean, slopes = linear.sums(self.layer, [(node,) for node in self._unknown])
        self._factors, self._shift = Affine(mean, slopes[..., columns]), solved.by_unit(regression.whitened_shift)
        score, information = np.moveaxis(regression.score, 0, -1), solved.by_unit(regression.information)
        self._outcomes = Quadratic(np.zeros(()), score, information)

    def log_densities(self, inputs: Floats) -> tuple[Floats, Floats]:
        units, regressors = self.layer.units, self.regression.regressors
        values = units.known | dict(zip(self._unknown, np.moveaxis(self._factors.at(inputs), -1, 0), strict=True))
        every = np.stack([regressor_value(factors, values.__getitem__) for factors in regressors], axis=-1)
        products = every * [not is_linear(units, factors) for factors in regressors]
        shift = times(self._shift, products)
        found = self._outcomes.at(every) - self._outcomes.at(every - products)
        return found + dot(inputs[..., : self.slack] - shift / 2, shift), np.zeros(found.shape)
