"""Quadrature and importance sampling rules for an f(x) that is something like exp(-x'x / 2).

NumPy's integrate f(x) / (2π)^(d/2) and estimate their own error. Those at the end are data for Stan programs.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from math import prod

import numpy as np
from numpy.polynomial import hermite_e

from semstan.arrays import Flags, Floats
from semstan.numerics.batches import positive_root, solve_lower

MOST_NODES = 2**15
HERMITE_SIZES = (5, 7, 9, 13)
TRAPEZOID_WIDTHS = {21: 7, 29: 8, 43: 9.5, 67: 11, 111: 13, 191: 14, 351: 15, 701: 16, 1801: 16, 5001: 16}
SIZES = (*HERMITE_SIZES, *TRAPEZOID_WIDTHS)
MOST_HERMITE = 11  # nodes in Stan; a unit that needs more is far from normal, and is better served by an even spacing
SETS = 8  # independent sets of quasi-random points, whose spread gives the error
MOST_POINTS = 2**13
SPREAD, TAILS = 0.4, 0.6  # how much wider than normal the proposal is, in its middle and far out


@dataclass(frozen=True)
class Axis:
    """A rule in one dimension.

    The `probes` are the highest-order basis functions (Hermite or Fourier) that the nodes resolve. The error comes from
    twice that order, so where the integrand's coefficients fall off geometrically, or faster, it is below the square
    of theirs. To that is added the share of the integral at the `ends`, for what may lie beyond them.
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
    emphasis = np.array([size / 50, size / 50, 1, 1] if size > 5 else [1, 1])
    probes = hermite_e.hermevander(nodes, size - 1).T[-len(emphasis) :]
    probes = probes * (emphasis / np.sqrt(probes**2 @ weights))[:, None]
    return Axis(nodes, np.log(weights) + nodes**2 / 2, probes, 0 * nodes)


@cache
def trapezoid(size: int, width: float) -> Axis:
    """Even steps suit a posterior with two modes or a steep side."""
    nodes, step = np.linspace(-width, width, size, retstep=True)
    turns = 0.9 * np.pi * np.arange(size)
    ends = 1.0 * (np.abs(nodes) > width - max(step / 2, 0.2))
    return Axis(nodes, np.full(size, np.log(step / np.sqrt(2 * np.pi))), np.array([np.cos(turns), np.sin(turns)]), ends)


@cache
def guarded_hermite(size: int) -> Axis:
    """With one more node far out on each side, of almost no weight, that detects a heavy tail or another mode."""
    inner, slight = hermite(size), 1e-12
    nodes = np.concatenate([inner.nodes[:1] - 2, inner.nodes, inner.nodes[-1:] + 2])
    log_weights = np.pad(inner.log_weights, 1, constant_values=np.log(slight))
    return Axis(
        nodes, log_weights, np.pad(inner.probes, [(0, 0), (1, 1)]), np.pad(inner.ends, 1, constant_values=3 / slight)
    )


@cache
def stretched(size: int) -> Axis:
    """Steps that lengthen far out, to reach a heavy tail many SDs from a narrow mode."""
    even = trapezoid(size, TRAPEZOID_WIDTHS[size])
    bend = even.nodes / 6
    # Any mass at the ends may be the foot of another mode.
    return Axis(6 * np.sinh(bend), even.log_weights + np.log(np.cosh(bend)), even.probes, 100 * even.ends)


@dataclass(frozen=True)
class Quadrature:
    """A product of one rule for each axis. `Sampling` has the same methods."""

    sizes: tuple[int, ...]
    guarded: bool

    @property
    def size(self) -> int:
        return prod(len(axis.nodes) for axis in self._axes)

    @cached_property
    def _axes(self) -> list[Axis]:
        coarse = guarded_hermite if self.guarded else hermite
        return [coarse(size) if size in HERMITE_SIZES else stretched(size) for size in self.sizes]

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The points (d, size, ...) and their log weights (size, ...), which broadcast against the batch."""
        shape = (len(self.sizes), self.size, *(1 for _ in batch))
        points = np.reshape(np.meshgrid(*(axis.nodes for axis in self._axes), indexing="ij"), shape)
        log_weights = np.reshape(np.meshgrid(*(axis.log_weights for axis in self._axes), indexing="ij"), shape)
        return points, log_weights.sum(axis=0)

    @property
    def steps(self) -> Floats:
        """The distance between nodes along each axis."""
        return np.array([np.diff(axis.nodes).min() for axis in self._axes])

    def errors(self, shares: Floats, points: Floats, log_weights: Floats) -> Floats:
        """The relative errors (axes, ...), from each node's share of the integral."""
        grid = shares.reshape(*(len(axis.nodes) for axis in self._axes), *shares.shape[1:])
        every = set(range(len(self.sizes)))
        margins = [grid.sum(axis=tuple(every - {j})) if len(every) > 1 else grid for j in sorted(every)]
        errors = [axis.error(margin) for axis, margin in zip(self._axes, margins, strict=True)]
        return np.reshape(errors, (len(errors), *shares.shape[1:]))

    def allowed(self, tolerance: float) -> float:
        return tolerance

    def finer(self, parts: Flags) -> "Quadrature | None":
        """The next rule, if there is one, where the flagged axes' errors are too large."""
        steps = [SIZES.index(size) + bool(rough) for size, rough in zip(self.sizes, parts, strict=True)]
        if max(steps) == len(SIZES) or prod(SIZES[step] for step in steps) > MOST_NODES:
            return None
        return replace(self, sizes=tuple(SIZES[step] for step in steps))


@dataclass(frozen=True)
class Sampling:
    """Importance sampling from a normal with stretched tails, at Sobol' points that each unit shifts for itself.

    With mirrored pairs, and weights that add up as they should for the standard normal, only what is neither normal
    nor odd in the integrand leaves an error. For moments, the points are `matched` to the normal's covariance too.
    """

    dimensions: int
    size: int
    matched: bool

    @property
    def steps(self) -> Floats:
        return np.zeros(self.dimensions)

    def nodes(self, batch: tuple[int, ...], rng: np.random.Generator) -> tuple[Floats, Floats]:
        from scipy.special import ndtri

        digits = _sobol(self.dimensions, self.size // SETS // 2).reshape(self.dimensions, 1, -1, *(1 for _ in batch))
        shifts = rng.integers(2**30, size=(self.dimensions, SETS, 1, *batch), dtype=np.uint32)
        normal = ndtri(((digits ^ shifts) + 0.5) / 2**30)
        spread, tails = 1 + SPREAD / self.dimensions**0.5, TAILS / self.dimensions**0.25
        half = spread * np.sinh(tails * normal) / tails
        log_weights = (normal**2 / 2 + np.log(np.cosh(tails * normal))).sum(axis=0)
        shares = np.exp(log_weights - (half**2).sum(axis=0) / 2)
        shares /= shares.sum(axis=(0, 1))
        if self.matched and self.size >= 8 * self.dimensions:
            root = positive_root(np.einsum("ist...,jst...->ij...", half * shares, half), floor=0.01)
            half = solve_lower(root, half.reshape(self.dimensions, -1, *batch)).reshape(half.shape)
        log_weights = np.log(shares / 2) + (half**2).sum(axis=0) / 2
        points = np.concatenate([half, -half], axis=2).reshape(self.dimensions, self.size, *batch)
        return points, np.concatenate([log_weights, log_weights], axis=1).reshape(self.size, *batch)

    def errors(self, shares: Floats, points: Floats, log_weights: Floats) -> Floats:
        gaps = shares - np.exp(log_weights - (points**2).sum(axis=0) / 2)
        return gaps.reshape(SETS, -1, *shares.shape[1:]).sum(axis=1).std(axis=0, ddof=1)[None] * np.sqrt(SETS)

    def allowed(self, tolerance: float) -> float:
        return tolerance**0.5

    def finer(self, parts: Flags) -> "Sampling | None":
        return replace(self, size=4 * self.size) if self.size < MOST_POINTS else None


type Rule = Quadrature | Sampling


@cache
def _sobol(dimensions: int, size: int) -> np.ndarray:
    from scipy.stats import qmc

    return (qmc.Sobol(dimensions, seed=0).random(size).T * 2**30).astype(np.uint32)


def unit_rule(nodes: int, dimensions: int) -> tuple[Floats, Floats]:
    """For a Stan program: nodes (node × dimension) for a standardized density, centre first, and their log weights."""
    if (nodes, dimensions) == (3, 2):  # a centre and a hexagon are as exact as the 3 × 3 grid
        angles = np.arange(6) * np.pi / 3
        hexagon = np.vstack([[0, 0], 2 * np.c_[np.cos(angles), np.sin(angles)]])
        return hexagon, np.r_[np.log(1 / 2), [np.log(1 / 12) + 2] * 6]
    if nodes <= MOST_HERMITE:
        points, weights = hermite_e.hermegauss(nodes)
        weights = weights * np.exp(points**2 / 2)
    else:  # this reaches far, for the small second mode that a square can give
        points, weights = _sinh_trapezoid(nodes, reach=nodes**0.6, stretch=1.5)
    places = np.array(list(product(range(nodes), repeat=dimensions)))
    places = places[np.argsort((points[places] ** 2).sum(axis=1), kind="stable")]
    return points[places], np.log(weights[places]).sum(axis=1)


def grid_rule(nodes: int, least_reach: float = 0.0, stretch: float = 3.0) -> tuple[Floats, Floats]:
    """For a Stan program: the nodes that all rows share, and their spacing, in SDs of the factor.

    A finer grid also reaches further, so that comparing two tests the range as well.
    """
    return _sinh_trapezoid(nodes, reach=max(2.0 + 0.85 * np.log(nodes), least_reach), stretch=stretch)


def _sinh_trapezoid(nodes: int, reach: float, stretch: float) -> tuple[Floats, Floats]:
    """The trapezoid rule on a scale whose spacing has grown by √2 at `stretch` from the centre."""
    end = stretch * np.arcsinh(reach / stretch)
    even, step = np.linspace(-end, end, nodes, retstep=True)
    return stretch * np.sinh(even / stretch), step * np.cosh(even / stretch)
