"""The layers whose log density is no quadratic, and the quadratic *site* that stands in for it in each cell."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semstan.arrays import Floats
from semstan.ir.polynomials import total
from semstan.ir.table import ROW_LEVEL, Node
from semstan.numerics.batches import chunks, diagonal
from semstan.numerics.equations import linear_predictor, lookup, response_of
from semstan.numerics.evaluation import far_nodes
from semstan.numerics.integrand import Integrand, Integrator
from semstan.numerics.integration import integrate
from semstan.numerics.levels.layers import Layer
from semstan.numerics.levels.linear import Linear
from semstan.numerics.levels.quadratic import Affine, Quadratic, times
from semstan.numerics.newton import derivatives, stencil
from semstan.numerics.regression import Regression

REACH = 3**0.5  # of the outer nodes, in SDs
JITTER = 1e-6  # of an input's variance, since inputs may be collinear
MOST_HALVINGS = 40


class Leaf:
    """The exact log density of a layer's units, at one draw after another. A row's own latents are integrated out."""

    slack = 0  # so many of its first inputs are standard normal, and its site may undo that prior

    def __init__(self, layer: Layer, tolerance: float, asked: Sequence[Node] = ()) -> None:
        self.layer, self.asked = layer, asked
        self._integrator = Integrator(layer.units, tolerance, moments=bool(asked))

    def move(self, linear: Linear) -> None:
        self.values, self.inputs = linear.values, linear.inputs(self.layer)
        if self.layer.level == ROW_LEVEL:
            self.regression = Regression(self.layer.units, self.values, {ROW_LEVEL: self.asked})

    def _outer(self, inputs: Floats) -> dict[Node, Any]:
        """The first of each sum stands for it all."""
        found: dict[Node, Any] = {node: np.zeros(()) for own in self.layer.inputs for node in own}
        return found | {
            own[0]: inputs[..., k].take(self.layer.cell, axis=-1) for k, own in enumerate(self.layer.inputs)
        }

    def integrand(self, inputs: Floats) -> Integrand:
        """The rows, given points × 1 × cells × inputs."""
        draw, unit = np.zeros((1, 1), dtype=np.intp), np.arange(len(self.layer.units))
        return Integrand(
            self.regression, self._integrator, draw, unit, (len(inputs), 1, len(unit)), self._outer(inputs)
        )

    def log_densities(self, inputs: Floats) -> tuple[Floats, Floats]:
        """With their errors, for (..., 1, cells, inputs): (..., 1, units)."""
        front, count = inputs.shape[:-2], len(self.layer.units)
        flat = inputs.reshape(np.prod(front), 1, *inputs.shape[-2:])
        value, error = np.zeros((2, len(flat), 1, count))
        for part in chunks(len(flat), count, 2**16):
            if self.layer.level == ROW_LEVEL:
                value[part], error[part] = integrate(self.integrand(flat[part]))
            else:
                value[part] = self._of_clusters(self._outer(flat[part]) | self.layer.units.known)
        return np.where(np.isnan(value), -np.inf, value).reshape(*front, count), error.reshape(*front, count)

    @far_nodes
    def _of_clusters(self, given: dict[Node, Any]) -> Floats:
        units, row = self.layer.units, lookup(self.values)
        structure, found = units.structure, np.zeros(())

        def predictor(node: Node) -> Floats:
            parts = (given[part] for part in structure.spec.parts_above(node))
            return np.asarray(total([linear_predictor(structure.system[node], row, given.__getitem__), *parts]))

        for node in units.with_density:
            equation, missing = structure.system[node], np.isnan(units.data[node])
            response = response_of(equation, row, predictor(node), [predictor(own.node) for own in equation.logits])
            own = structure.families[node].log_density(np.where(missing, 1, units.data[node]), response)
            found = found + np.where(missing, 0, own)
        return found

    def fit(self, mean: Floats, cov: Floats) -> None:
        """Sets `site`, each cell's quadratic in its inputs, around their mean. `of_units` has each unit's."""
        size = mean.shape[-1]
        scale = REACH * np.linalg.cholesky(cov + np.eye(size) * (JITTER * diagonal(cov)[..., None] + 1e-24))
        points = stencil(size).T if size else np.zeros((1, 0))
        heights = self.log_densities(mean + times(scale, points[:, None, None]))[0][:, 0]
        gradient, curvature = derivatives(np.where(np.isfinite(heights).all(axis=0), heights, 0), size)
        own = Quadratic(np.nan_to_num(heights[:1], neginf=0), gradient.T[None], curvature.transpose(2, 0, 1)[None])
        inverse = np.linalg.inv(scale)
        self._units, self._standard = own, Affine(-times(inverse, mean), inverse)
        cells = own.summed(self.layer.by_cell)
        slack = scale[..., : self.slack, :].mT @ scale[..., : self.slack, :]
        sizes, axes = np.linalg.eigh(cells.precision + slack)  # products and heavy tails can bend upwards
        self.site = cells._replace(precision=axes * sizes.clip(0)[..., None, :] @ axes.mT - slack).of(self._standard)

    def towards(self, old: Floats, new: Floats) -> Floats:
        """Each cell's inputs, as far from the site's centre as its density doesn't fall far short of the site's."""
        share, height = np.ones(old.shape[:-1]), self.site.at(old)
        for _ in range(MOST_HALVINGS):
            inputs = old + share[..., None] * (new - old)
            hoped = self.site.at(inputs)
            short = ~(self.layer.by_cell(self.log_densities(inputs)[0]) > hoped - 1 - np.abs(hoped - height) / 2)
            if not short.any():
                break
            share[short] /= 2
        return inputs

    @property
    def of_units(self) -> Quadratic:
        return self._units.of(self._standard.take(self.layer.cell))
