"""Rules for the integral of f(x) / (2π)^(d/2), for an f that is something like exp(-x'x / 2), and their errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import Protocol

import numpy as np
from numpy.polynomial import hermite_e

from semstan.arrays import Floats

MOST_NODES = 2**15
HERMITE_SIZES = (5, 7, 9, 13, 19, 27)
TRAPEZOID_WIDTHS = {41: 9.0, 81: 11.0, 161: 13.0, 321: 15.0, 641: 16.0, 1281: 16.0, 2561: 16.0, 5121: 16.0}
SIZES = (*HERMITE_SIZES, *TRAPEZOID_WIDTHS)
SETS = 8  # independent sets of quasi-random points, whose spread gives the error
MOST_POINTS = 2**13


class Rule(Protocol):
    @property
    def size(self) -> int: ...

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The points (d, size, ...) and their log weights (size, ...), which broadcast against the batch."""

    @property
    def steps(self) -> Floats:
        """The distance between nodes along each axis; 0 if they are random."""

    def errors(self, shares: Floats, points: Floats) -> Floats:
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
    # The last two polynomials can both be near a change of sign, so two more count a little.
    say = np.array([0.1, 0.1, 1, 1] if size > 7 else [1, 1])
    probes = hermite_e.hermevander(nodes, size - 1).T[-len(say) :]
    return Axis(nodes, np.log(weights) + nodes**2 / 2, probes * (say / np.sqrt(probes**2 @ weights))[:, None], 0 * nodes)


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

    @property
    def steps(self) -> Floats:
        return np.array([np.diff(axis.nodes).min() for axis in self._axes])

    def errors(self, shares: Floats, points: Floats) -> Floats:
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
    """Importance sampling from a slightly widened normal, at Sobol' points that each unit shifts for itself.

    With mirrored pairs, and weights that add up as they should for the standard normal, only what is neither normal
    nor odd in the integrand leaves an error.
    """

    dimensions: int
    size: int

    @property
    def steps(self) -> Floats:
        return np.zeros(self.dimensions)

    @property
    def _spread(self) -> float:
        return 1 + 0.3 / self.dimensions**0.5

    def _normal_shares(self, squares: Floats) -> Floats:
        ratio = np.exp(squares * (self._spread**-2 - 1) / 2)
        return ratio / ratio.sum(axis=0)

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        from scipy.special import ndtri

        digits = _sobol(self.dimensions, self.size // SETS // 2).reshape(self.dimensions, 1, -1, *(1 for _ in batch))
        shifts = rng.integers(2**30, size=(self.dimensions, SETS, 1, *batch), dtype=np.uint32)
        half = self._spread * ndtri(((digits ^ shifts) + 0.5) / 2**30)
        points = np.concatenate([half, -half], axis=2).reshape(self.dimensions, self.size, *batch)
        squares = (points**2).sum(axis=0)
        return points, np.log(self._normal_shares(squares)) + squares / 2

    def errors(self, shares: Floats, points: Floats) -> Floats:
        gaps = shares - self._normal_shares((points**2).sum(axis=0))
        return gaps.reshape(SETS, -1, *shares.shape[1:]).sum(axis=1).std(axis=0, ddof=1)[None] * np.sqrt(SETS)

    def allowed(self, tolerance: float) -> float:
        return tolerance**0.5

    def finer(self, parts: Floats) -> "Sampling | None":
        return Sampling(self.dimensions, 4 * self.size) if self.size < MOST_POINTS else None


@cache
def _sobol(dimensions: int, size: int) -> np.ndarray:
    from scipy.stats import qmc

    return (qmc.Sobol(dimensions, seed=0).random(size).T * 2**30).astype(np.uint32)


def first_rule(bent: Sequence[bool], sampled: bool, tolerance: float) -> Rule:
    """A coarse rule's own estimate of its error is rough, so a smaller tolerance starts from a finer one.

    So does an axis that is `bent`: the moments of a variable that is no polynomial in it need more nodes.
    """
    step = (tolerance < 5e-4) + (tolerance < 5e-5)
    if sampled:
        return Sampling(len(bent), SETS * 4 ** (1 + step))
    return Quadrature(tuple(SIZES[3 if flag else step] for flag in bent))
