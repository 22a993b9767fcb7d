"""Linear and quadratic functions of a vector, one for each draw and unit.

Arrays start with draws × units. Where all units share a matrix, its axis of units has length 1.
"""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints

type Normal = tuple[Floats, Floats]  # a mean and a covariance matrix


def times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def dot(one: Floats, other: Floats) -> Floats:
    return np.einsum("...i,...i->...", one, other)


def of_units(array: Floats, units: Ints) -> Floats:
    return array if array.shape[1] == 1 else array.take(units, axis=1)


class Sum:
    """Adds up units, each of which counts `weights` times, in the `owner` of each."""

    def __init__(self, owner: Ints, weights: Floats | None = None) -> None:
        from scipy.sparse import csr_array

        self.owner = owner
        self.matrix = csr_array((np.ones(len(owner)) if weights is None else weights, (owner, np.arange(len(owner)))))
        self.counts = np.bincount(owner, weights)

    def __call__(self, array: Floats, axis: int = -1) -> Floats:
        units = np.moveaxis(array, axis, 0)
        if len(units) == 1:
            return np.moveaxis(np.multiply.outer(self.counts, units[0]), 0, axis)
        sums = self.matrix @ units.reshape(len(units), units[0].size)
        return np.moveaxis(sums.reshape(len(sums), *units.shape[1:]), 0, axis)


class Affine(NamedTuple):
    """`mean + slopes @ x`."""

    mean: Floats
    slopes: Floats

    def at(self, x: Floats) -> Floats:
        return self.mean + times(self.slopes, x)

    def of(self, inner: "Affine") -> "Affine":
        return Affine(self.at(inner.mean), self.slopes @ inner.slopes)

    def plus(self, other: "Affine") -> "Affine":
        return Affine(self.mean + other.mean, self.slopes + other.slopes)

    def take(self, units: Ints) -> "Affine":
        return Affine(self.mean.take(units, axis=1), of_units(self.slopes, units))

    def mixed(self, weights: Floats) -> "Affine":
        """Some weighted sums of the entries."""
        return Affine(self.mean @ weights.T, weights @ self.slopes)

    def moments(self, mean: Floats, cov: Floats) -> Normal:
        return self.at(mean), self.slopes @ cov @ self.slopes.mT


class Quadratic(NamedTuple):
    """A log density `constant + gradient'x - x'precision x / 2`."""

    constant: Floats
    gradient: Floats
    precision: Floats

    def at(self, x: Floats) -> Floats:
        return self.constant + dot(x, self.gradient - times(self.precision, x) / 2)

    def of(self, inner: Affine) -> "Quadratic":
        gradient = times(inner.slopes.mT, self.gradient - times(self.precision, inner.mean))
        return Quadratic(self.at(inner.mean), gradient, inner.slopes.mT @ self.precision @ inner.slopes)

    def plus(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(*map(np.add, self, other))

    def minus(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(*map(np.subtract, self, other))

    def summed(self, total: Sum) -> "Quadratic":
        return Quadratic(*(total(array, axis=1) for array in self))

    def left_out(self, mean: Floats, cov: Floats) -> Floats:
        """The log of its expectation without it, where x has this normal posterior with it. NaN if that is improper.

        That is the harmonic mean of the density over the posterior.
        """
        slope = self.gradient - times(self.precision, mean)
        kept = np.eye(mean.shape[-1]) - cov @ self.precision
        if mean.shape[-1] == 1:  # LAPACK's cost for each matrix would dominate
            sign, log_det, shift = (
                np.sign(kept[..., 0, 0]),
                np.log(np.abs(kept[..., 0, 0])),
                slope * (cov / kept)[..., 0],
            )
        else:
            sign, log_det = np.linalg.slogdet(kept)
            shift = np.linalg.solve(kept, times(cov, slope)[..., None])[..., 0]
        return np.where(sign > 0, self.at(mean) + (log_det - dot(slope, shift)) / 2, np.nan)
