"""The stationary distribution of `state = transition @ earlier state + noise`. Matrix axes come first."""

from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.numerics.batches import product_of

EDGE = 0.02  # of 1 - radius², below which the start takes a smaller transition matrix, as the Stan programs do
SURE = 6  # squarings, after which the size of a power tells most transitions from those near the edge
MOST_DOUBLINGS = 64
NEGLIGIBLE = 1e-9  # an entry of a power; what the sums then lack is of the order of its square


class Stationary(NamedTuple):
    """`shrinkage` multiplies the transition T. With that, `reach` is the inverse of I - T."""

    shrinkage: Floats
    cov: Floats
    reach: Floats


def radius(transition: Floats) -> Floats:
    """The spectral radius. A series is stationary if it is below 1."""
    if len(transition) < 2:
        return np.abs(transition).sum(axis=(0, 1))
    if len(transition) > 2:
        return np.abs(np.linalg.eigvals(np.moveaxis(np.nan_to_num(transition), (0, 1), (-2, -1)))).max(axis=-1)
    (a, b), (c, d) = transition
    gap = (a - d) ** 2 / 4 + b * c
    return np.where(gap < 0, np.sqrt(np.abs(a * d - b * c)), np.abs(a + d) / 2 + np.sqrt(np.abs(gap)))


def shrinkage(transition: Floats) -> Floats:
    """1, except near and beyond the edge of stationarity, where the start is wide and joins the true one smoothly."""
    squared = np.zeros(transition.shape[2:])
    near = np.ones(squared.shape, dtype=bool)
    if len(transition) > 2:  # a norm of a power bounds the radius, and costs less than eigenvalues do
        power = transition
        for _ in range(SURE):
            power = product_of(power, power)
        near = ~(np.square(power).sum(axis=(0, 1)) < (1 - EDGE) ** 2**SURE)
    squared[near] = radius(transition[:, :, near]) ** 2
    beyond = np.maximum(squared, 1 - EDGE)
    return np.where(squared > 1 - EDGE, np.sqrt((1 - EDGE**2 / (2 * EDGE - 1 + beyond)) / beyond), 1.0)


def stationary(transition: Floats, noise: Floats) -> Stationary:
    """By doubling the terms of the sums over the past, for each matrix until its powers vanish."""
    size, shrunk = len(transition), shrinkage(transition)
    power = transition * shrunk
    if size < 2:
        return Stationary(shrunk, noise / (1 - power**2), 1 / (1 - power))
    batch = np.broadcast_shapes(power.shape[2:], noise.shape[2:])
    power, cov = (np.broadcast_to(own, (size, size, *batch)).reshape(size, size, -1) for own in (power, noise))
    reach, active = np.eye(size)[..., None], np.arange(cov.shape[-1])
    found = np.full((2, *cov.shape), np.nan)
    for _ in range(MOST_DOUBLINGS):
        cov = cov + product_of(product_of(power, cov), power.swapaxes(0, 1))
        reach = reach + product_of(power, reach)
        going = np.abs(power).max(axis=(0, 1)) > NEGLIGIBLE
        if going.mean() < 1 / 2:
            found[..., active] = cov, reach
            active = active[going]
            power, cov, reach = (own.compress(going, axis=-1) for own in (power, cov, reach))
            if not len(active):
                break
        power = product_of(power, power)
    return Stationary(shrunk, *found.reshape(2, size, size, *batch))
