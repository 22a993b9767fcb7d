"""The normal posterior of z in nested levels, by eliminating one level after another."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.errors import SemstanError
from semstan.ir.table import ROW_LEVEL
from semstan.numerics.batches import root
from semstan.numerics.levels.hierarchy import Hierarchy
from semstan.numerics.levels.quadratic import Affine, Normal, Quadratic, Sum, dot, times
from semstan.numerics.missingness import inverse_and_log_det

type Terms = Mapping[int, Quadratic]  # by level, the log density of each of its cells
type Signs = Mapping[int, Floats]


class Stage(NamedTuple):
    """So many independent vectors of z, given the stages before. `owner` has, by level, the one of each cell.

    It lacks the levels that don't depend on this stage. `parent` is each vector's in the stage before.
    """

    units: int
    dimensions: int
    owner: dict[int, Ints]
    parent: Ints


class Gaussian(ABC):
    """The standard normal prior of z times the `Terms`. `log_integral` is draws × the units of the first stage."""

    log_integral: Floats

    @property
    @abstractmethod
    def stages(self) -> list[Stage]: ...

    @abstractmethod
    def moments(self, level: int) -> Normal:
        """Of the z of a level's cells."""

    @abstractmethod
    def points(self, noise: Sequence[Floats]) -> dict[int, Floats]:
        """Each level's z, from standard normals for each stage: (..., draws, units, coordinates)."""


def stage_of(hierarchy: Hierarchy, level: int, parent: Ints) -> Stage:
    owner = {own: above[level] for own, above in hierarchy.cells.items() if level in hierarchy.chain(own)}
    return Stage(hierarchy.count(level), hierarchy.width(level), owner, parent)


class Inverses:
    """Inverts the pivots of an elimination. With negative variances, just as many of their eigenvalues must be so."""

    def __init__(self, hierarchy: Hierarchy, signs: Signs) -> None:
        each = ((own < 0).sum(axis=(1, 2)) * hierarchy.count(level) // own.shape[1] for level, own in signs.items())
        self._negative = np.sum(list(each), axis=0)
        self.is_definite = not self._negative.any()

    def __call__(self, pivots: Floats) -> tuple[Floats, Floats]:
        """With the log of the absolute determinants, for draws × units."""
        if self.is_definite:
            return inverse_and_log_det(pivots)
        sizes = np.linalg.eigvalsh(pivots)
        self._negative = self._negative - (sizes < 0).sum(axis=(1, 2))
        return np.linalg.inv(pivots), np.log(np.abs(sizes)).sum(axis=-1)

    def require_proper(self) -> None:
        if self._negative.any():
            raise SemstanError("These values imply a covariance matrix that is not positive definite.")


class Nested(Gaussian):
    """`messages` has each unit's log density, with all inside it, in the z of the units that it is in."""

    def __init__(self, hierarchy: Hierarchy, terms: Terms, signs: Signs) -> None:
        self.hierarchy, self.levels, inverses = hierarchy, hierarchy.spec.cluster_levels, Inverses(hierarchy, signs)
        self.messages: dict[int, Quadratic] = {}
        self._steps: dict[int, tuple[Affine, Floats]] = {}  # a unit's mean and covariance given those above
        self._moments: dict[int, Normal] = {}
        inside = terms[ROW_LEVEL]
        for level in self.levels:
            own, (constant, gradient, precision) = hierarchy.columns[level], inside.plus(terms[level])
            cov, log_det = inverses(precision[..., own, own] + signs[level][..., None] * np.eye(own.stop - own.start))
            later = 1.0 * (np.arange(hierarchy.size) >= own.stop)
            cross = precision[..., own, :] * later
            step = Affine(times(cov, gradient[..., own]), -cov @ cross)
            self._steps[level] = step, cov
            self.messages[level] = inside = Quadratic(
                constant + (dot(step.mean, gradient[..., own]) - log_det) / 2,
                gradient * later - times(cross.mT, step.mean),
                precision * np.outer(later, later) + cross.mT @ step.slopes,
            )
            if level != self.levels[-1]:
                inside = inside.summed(Sum(self._parent(level)))
        inverses.require_proper()
        self.log_integral = inside.constant

    def _parent(self, level: int) -> Ints:
        above = self.hierarchy.cells[level]
        return above.get(level + 1, np.zeros_like(above[level]))

    @cached_property
    def stages(self) -> list[Stage]:
        return [stage_of(self.hierarchy, level, self._parent(level)) for level in reversed(self.levels)]

    def moments(self, level: int) -> Normal:
        level = max(level, self.levels[0])
        if level not in self._moments:
            (step, rest), own, size = self._steps[level], self.hierarchy.columns[level], self.hierarchy.size
            mean, cov = np.zeros((*rest.shape[:2], size)), np.zeros((*rest.shape[:2], size, size))
            if level != self.levels[-1]:
                mean, cov = (array.take(self._parent(level), axis=1) for array in self.moments(level + 1))
            cross = step.slopes @ cov
            mean[..., own], cov[..., own, :], cov[..., own] = step.at(mean), cross, cross.mT
            cov[..., own, own] = rest + cross @ step.slopes.mT
            self._moments[level] = mean, cov
        return self._moments[level]

    def points(self, noise: Sequence[Floats]) -> dict[int, Floats]:
        found: dict[int, Floats] = {}
        for level, standard in zip(reversed(self.levels), noise, strict=True):
            (step, rest), above = self._steps[level], self.hierarchy.cells[level]
            own = step.mean + times(root(rest), standard)
            for other, z in found.items():
                own = own + times(step.slopes[..., self.hierarchy.columns[other]], z.take(above[other], axis=-2))
            found[level] = own
        return found
