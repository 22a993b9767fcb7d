"""One frame's draws along axes on which they are uncorrelated and have an SD of 1."""

import numpy as np

from semstan.analysis.signs import orientation, reflected, reflections
from semstan.arrays import Floats
from semstan.data.dataset import Dataset
from semstan.inference.convergence import varies
from semstan.inference.survey.coordinates import Coordinates
from semstan.ir.table import Spec

COLLINEAR = 1e-7  # a singular value of the standardized draws, relative to the largest, that stands for 0


class Whitened:
    """Of chain × draw × row. Chains in mirror modes are taken as one, and go back to where they were.

    A draw's point in `space` is `centre + standard @ directions`. There are no directions if nothing varies.
    """

    def __init__(self, spec: Spec, dataset: Dataset, values: Floats) -> None:
        flat, self._shape, self._turns = values.reshape(-1, values.shape[-1]), values.shape, reflections(spec)
        self._signs = orientation(spec, self._turns, flat, np.median(values.reshape(-1, *values.shape[-2:])[0], axis=0))
        self.space = Coordinates(spec, dataset)
        self._points = points = self.space.of_table(reflected(flat, self._turns, self._signs))
        moving = varies(points[None])
        self._sds, median = np.where(moving, points.std(axis=0), 1), np.median(points, axis=0)
        nearest = points[np.square((points - median) / self._sds).sum(axis=1).argmin()][None]
        self.centre = self.space.moved(nearest, median - nearest)[0]
        _, sizes, axes = np.linalg.svd(moving * (points - points.mean(axis=0)) / self._sds, full_matrices=False)
        kept = sizes > COLLINEAR * sizes[0]
        sizes, axes = sizes[kept, None] / np.sqrt(len(points)), axes[kept]
        self.directions, self._to_standard = sizes * axes * self._sds, (axes / sizes / self._sds).T
        self.standard = self.standardized(points)

    def standardized(self, points: Floats) -> Floats:
        return (points - self.centre) @ self._to_standard

    def prior_information(self) -> Floats:
        return self.directions @ self.space.prior_information(self.centre, self._sds) @ self.directions.T

    def moved(self, moves: Floats) -> Floats:
        """The table's values after each draw's move along the axes, as far as it stays valid."""
        points = self.space.moved(self._points, moves @ self.directions)
        return reflected(self.space.table_values(points), self._turns, self._signs).reshape(self._shape)
