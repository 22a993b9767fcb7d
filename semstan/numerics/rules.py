"""Rules for the integral of f(x) / (2π)^(d/2), for an f that is something like exp(-x'x / 2), and their errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Protocol

import numpy as np
from numpy.polynomial import hermite_e

from semstan.arrays import Floats

MOST_DIMENSIONS = 3  # for quadrature
MOST_NODES = 2**15
HERMITE_SIZES = (5, 7, 9, 13, 19, 27)
TRAPEZOID_WIDTHS = {41: 9.0, 81: 12.0, 161: 15.0, 321: 18.0, 641: 22.0, 1281: 26.0, 2561: 30.0}
SIZES = (*HERMITE_SIZES, *TRAPEZOID_WIDTHS)
SETS = 8  # independent sets of quasi-random points, whose spread gives the error
MOST_POINTS = 2**13


class Rule(Protocol):
    @property
    def size(self) -> int: ...

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The points (d, size, ...) and their log weights (size, ...), which broadcast against the batch."""

    def errors(self, shares: Floats) -> Floats:
        """The relative errors (parts, ...), from each node's share of the integral."""

    def allowed(self, tolerance: float) -> float: ...

    def finer(self, parts: Floats) -> "Rule | None":
        """The next rule, if there is one, where the flagged parts of the error are too large."""


@dataclass(frozen=True)
class Axis:
    """A rule in one dimension.

    The `probes` pick out the integrand's roughest components that the nodes can still tell apart. The error comes
    from components twice as rough, so where the components fall off geometrically, or faster, it is below their square.
    To that is added the share at the `ends`, for what may lie beyond them.
    """

    nodes: Floats
    log_weights: Floats
    probes: Floats
    ends: Floats

    def error(self, shares: Floats) -> Floats:
        return (np.tensordot(self.probes, shares, 1) ** 2).sum(axis=0) + np.tensordot(self.ends, shares, 1)


@cache
def hermite(size: int) -> Axis:
    nodes, weights = hermite_e.hermegauss(size)
    weights /= weights.sum()
    probes = hermite_e.hermevander(nodes, size - 1).T[-2:]
    return Axis(nodes, np.log(weights) + nodes**2 / 2, probes / np.sqrt(probes**2 @ weights)[:, None], 0 * nodes)


@cache
def trapezoid(size: int, width: float) -> Axis:
    """Even steps suit a posterior with two modes or a steep side."""
    nodes, step = np.linspace(-width, width, size, retstep=True)
    turns = 0.9 * np.pi * np.arange(size)
    ends = 1.0 * (np.abs(nodes) > width - step / 2)
    return Axis(nodes, np.full(size, np.log(step / np.sqrt(2 * np.pi))), np.array([np.cos(turns), np.sin(turns)]), ends)


@dataclass(frozen=True)
class Quadrature:
    sizes: tuple[int, ...]

    @property
    def size(self) -> int:
        return prod(self.sizes)

    @cached_property
    def _axes(self) -> list[Axis]:
        return [hermite(n) if n in HERMITE_SIZES else trapezoid(n, TRAPEZOID_WIDTHS[n]) for n in self.sizes]

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        shape = (len(self.sizes), self.size, *(1 for _ in batch))
        points = np.reshape(np.meshgrid(*(axis.nodes for axis in self._axes), indexing="ij"), shape)
        log_weights = np.reshape(np.meshgrid(*(axis.log_weights for axis in self._axes), indexing="ij"), shape)
        return points, log_weights.sum(axis=0)

    def errors(self, shares: Floats) -> Floats:
        grid, every = shares.reshape(*self.sizes, *shares.shape[1:]), set(range(len(self.sizes)))
        margins = [grid.sum(axis=tuple(every - {j})) if len(every) > 1 else grid for j in sorted(every)]
        errors = [axis.error(margin) for axis, margin in zip(self._axes, margins, strict=True)]
        return np.reshape(errors, (len(errors), *shares.shape[1:]))

    def allowed(self, tolerance: float) -> float:
        return tolerance

    def finer(self, parts: Floats) -> "Quadrature | None":
        steps = [SIZES.index(size) + bool(rough) for size, rough in zip(self.sizes, parts, strict=True)]
        if max(steps) == len(SIZES) or prod(SIZES[step] for step in steps) > MOST_NODES:
            return None
        return Quadrature(tuple(SIZES[step] for step in steps))


@dataclass(frozen=True)
class Sampling:
    """Importance sampling from a slightly widened normal, at Sobol' points that each unit shifts for itself."""

    dimensions: int
    size: int

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        from scipy.special import ndtri

        digits = _sobol(self.dimensions, self.size // SETS).reshape(self.dimensions, 1, -1, *(1 for _ in batch))
        shifts = rng.integers(2**30, size=(self.dimensions, SETS, 1, *batch), dtype=np.uint32)
        normal = ndtri(((digits ^ shifts) + 0.5) / 2**30).reshape(self.dimensions, self.size, *batch)
        spread = 1 + 0.3 / np.sqrt(self.dimensions)
        return spread * normal, (normal**2).sum(axis=0) / 2 + self.dimensions * np.log(spread) - np.log(self.size)

    def errors(self, shares: Floats) -> Floats:
        estimates = SETS * shares.reshape(SETS, -1, *shares.shape[1:]).sum(axis=1)
        return estimates.std(axis=0, ddof=1)[None] / np.sqrt(SETS)

    def allowed(self, tolerance: float) -> float:
        return tolerance**0.5

    def finer(self, parts: Floats) -> "Sampling | None":
        return Sampling(self.dimensions, 4 * self.size) if self.size < MOST_POINTS else None


@cache
def _sobol(dimensions: int, size: int) -> np.ndarray:
    from scipy.stats import qmc

    return (qmc.Sobol(dimensions, seed=0).random(size).T * 2**30).astype(np.uint32)


def first_rule(bent: Sequence[bool]) -> Rule:
    """For axes that are `bent` or not: a variable that is no polynomial in its coordinate needs more nodes."""
    if len(bent) > MOST_DIMENSIONS:
        return Sampling(len(bent), 4 * SETS)
    return Quadrature(tuple(SIZES[3 if flag else 0] for flag in bent))
