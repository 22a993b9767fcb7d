"""The posterior's modes, and the normal approximation at each."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats
from semstan.engines.interface import EngineError
from semstan.inference.target import Target

STEP = 1e-4  # of a coordinate's unit, for differences of gradients
SHORT_STEP = 1e-3  # posterior SDs, for the same
WIDEST = 3.0  # units: the largest SD that the approximation may have in any direction
NEWTON_STEPS = 40
LONGEST_STEP = 5.0  # units: a longer one can leap to where an SD is all but 0, and rounding makes a false peak
SAME_CURVATURE = 0.5  # posterior SDs
CLOSE_ENOUGH = 0.01  # squared distance from the mode, in posterior SDs


@dataclass(frozen=True, eq=False)
class Mode:
    """`root @ root.T` is the inverse Hessian, so `point + root @ z` draws from the approximation.

    `starts` counts those of a mixture's search that ended here.
    """

    point: Floats
    density: float
    root: Floats
    converged: bool
    starts: int = 0

    @property
    def cov(self) -> Floats:
        cov = self.root @ self.root.T
        return (cov + cov.T) / 2

    @property
    def log_mass(self) -> float:
        return self.density + np.linalg.slogdet(self.root)[1]

    def draws(self, rng: np.random.Generator, count: int) -> Floats:
        return self.point + rng.standard_normal((count, len(self.point))) @ self.root.T

    def distance(self, point: Floats) -> float:
        """In posterior SDs."""
        return float(np.linalg.norm(np.linalg.solve(self.root, point - self.point)))


@dataclass(frozen=True, eq=False)
class Expansion:
    """The log density's gradient and Hessian at a point, along the columns of `root`."""

    point: Floats
    density: float
    root: Floats
    gradient: Floats
    hessian: Floats

    def mode(self, units: Floats) -> Mode:
        """The normal approximation there."""
        inverse = np.linalg.inv(self.root / units[:, None])
        root = _inverse_root(-inverse.T @ self.hessian @ inverse, units)
        step = self.gradient @ np.linalg.solve(self.root, root)
        return Mode(self.point, self.density, root, converged=bool(step @ step < SAME_CURVATURE**2))


def expansion(target: Target, point: Floats, root: Floats) -> Expansion:
    """Along the axes of a rough normal approximation one gradient for each parameter is enough."""
    density, gradient = target.engine.log_density_gradient(point)
    ahead = np.array([target.engine.log_density_gradient(point + SHORT_STEP * axis)[1] for axis in root.T])
    hessian = (ahead - gradient) @ root / SHORT_STEP
    return Expansion(point, density, root, gradient @ root, (hessian + hessian.T) / 2)


def optimized(target: Target, start: Floats) -> Floats:
    """Where Stan's L-BFGS stops, or the start if it fails."""
    with suppress(EngineError):
        return target.engine.maximize(start)
    return start


def heaviest(modes: list[Mode], minor: float) -> list[Mode]:
    """By falling mass, without those whose log mass is more than `minor` below the first's."""
    ranked = sorted(modes, key=lambda mode: -mode.log_mass)
    return [mode for mode in ranked if mode.log_mass >= ranked[0].log_mass - minor]


def newton(target: Target, point: Floats, near: Mode | None = None) -> Mode:
    """Newton's method, which unlike L-BFGS does not mind how the data are scaled.

    A Hessian costs two gradients for each parameter, so one from `near` or an earlier step serves while it is close.
    """
    for _ in range(NEWTON_STEPS):
        density, gradient = target.engine.log_density_gradient(point)
        if near is None or near.distance(point) > SAME_CURVATURE:
            near = curvature_at(target, point, density)
        step = near.root.T @ gradient
        if step @ step < CLOSE_ENOUGH:
            return Mode(point, density, near.root, converged=True)
        if (better := _uphill(target, point, density, near.root @ step)) is None:
            break
        point = better[0]
    assert near is not None
    return Mode(point, density, near.root, converged=False)


def curvature_at(target: Target, point: Floats, density: float) -> Mode:
    """The normal approximation at a point that may be no mode."""
    return Mode(point, density, _inverse_root(hessian_at(target, point), target.units), converged=False)


def quasi_newton(target: Target, near: Mode) -> Mode:
    """BFGS from the mode and curvature of a like density. It needs no Hessian, and its own is rough."""
    point, root = near.point, near.root
    density, gradient = target.engine.log_density_gradient(point)
    inverse, slope = np.eye(len(point)), gradient @ root  # along the columns of `root`
    for _ in range(NEWTON_STEPS):
        step = inverse @ slope
        if step @ slope < CLOSE_ENOUGH or (better := _uphill(target, point, density, root @ step)) is None:
            break
        moved, change = np.linalg.solve(root, better[0] - point), slope - better[2] @ root
        point, density, slope = better[0], better[1], slope - change
        if (curvature := moved @ change) > 0:
            projection = np.eye(len(point)) - np.outer(moved, change) / curvature
            inverse = projection @ inverse @ projection.T + np.outer(moved, moved) / curvature
    return Mode(point, density, root @ np.linalg.cholesky(inverse), converged=False)


def _uphill(target: Target, point: Floats, density: float, step: Floats) -> tuple[Floats, float, Floats] | None:
    """The first point that is higher as the step is halved, with its density and gradient."""
    for part in (0.5**halvings * step for halvings in range(30)):
        if (np.abs(part) < LONGEST_STEP * target.units).all():
            there, gradient = target.engine.log_density_gradient(point + part)
            if there > density:
                return point + part, there, gradient
    return None


def hessian_at(target: Target, point: Floats) -> Floats:
    """The Hessian of minus the log density among the model's parameters, in their units."""
    units = target.units
    steps = np.eye(len(units), len(point)) * (STEP * units)[:, None]
    gradient = target.engine.log_density_gradient
    changes = np.array([gradient(point - step)[1] - gradient(point + step)[1] for step in steps])[:, : len(units)]
    hessian = changes * units / (2 * STEP)
    return (hessian + hessian.T) / 2


def _inverse_root(hessian: Floats, units: Floats) -> Floats:
    curvature, axes = np.linalg.eigh(hessian)
    return units[:, None] * axes / np.sqrt(np.maximum(np.abs(curvature), WIDEST**-2))


def local_maxima(target: Target, starts: Iterable[Floats], drop: float) -> list[Floats]:
    """Where L-BFGS stops from these starts, highest first, without those that lie more than `drop` below it."""
    ends = np.array([optimized(target, start) for start in starts])
    heights = target.density(ends)
    return [ends[place] for place in np.argsort(-heights, kind="stable") if heights[place] >= heights.max() - drop]
