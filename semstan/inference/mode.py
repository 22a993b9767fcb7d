"""The posterior's modes, and the normal approximation at each."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from semstan.arrays import Floats
from semstan.engines.interface import EngineError
from semstan.inference.target import Target

STEP = 1e-4  # of a coordinate's unit, for differences of gradients
WIDEST = 3.0  # units: the largest SD that the approximation may have in any direction
NEWTON_STEPS = 40
SAME_CURVATURE = 0.5  # posterior SDs
CLOSE_ENOUGH = 0.01  # squared distance from the mode, in posterior SDs


@dataclass(frozen=True, eq=False)
class Mode:
    """`root @ root.T` is the inverse Hessian, so `point + root @ z` draws from the approximation."""

    point: Floats
    density: float
    root: Floats
    converged: bool

    @property
    def cov(self) -> Floats:
        cov = self.root @ self.root.T
        return (cov + cov.T) / 2

    @property
    def log_mass(self) -> float:
        return self.density + np.linalg.slogdet(self.root)[1]

    def distance(self, point: Floats) -> float:
        return float(np.linalg.norm(np.linalg.solve(self.root, point - self.point)))


def climb(target: Target, start: Floats) -> Floats:
    """As far up as Stan's L-BFGS gets."""
    with suppress(EngineError):
        return target.engine.maximize(start)
    return start


def polish(target: Target, point: Floats, near: Mode | None = None) -> Mode:
    """Newton's method, which unlike L-BFGS does not mind how the data are scaled.

    A Hessian costs two gradients for each parameter, so one from `near` or an earlier step serves while it is close.
    """
    for _ in range(NEWTON_STEPS):
        density, gradient = target.engine.log_density_gradient(point)
        if near is None or near.distance(point) > SAME_CURVATURE:
            near = Mode(point, density, _inverse_hessian_root(target, point), converged=False)
        pull = near.root.T @ gradient
        if pull @ pull < CLOSE_ENOUGH:
            return Mode(point, density, near.root, converged=True)
        trials = (point + 0.5**halvings * near.root @ pull for halvings in range(30))
        better = next((trial for trial in trials if target.engine.log_density_gradient(trial)[0] > density), None)
        if better is None:
            break
        point = better
    assert near is not None
    return Mode(point, density, near.root, converged=False)


def curvatures(target: Target, point: Floats) -> Floats:
    """The Hessian of minus the log density among the model's parameters, in their units."""
    units = target.units
    steps = np.eye(len(units), len(point)) * (STEP * units)[:, None]
    gradient = target.engine.log_density_gradient
    changes = np.array([gradient(point - step)[1] - gradient(point + step)[1] for step in steps])[:, : len(units)]
    hessian = changes * units / (2 * STEP)
    return (hessian + hessian.T) / 2


def _inverse_hessian_root(target: Target, point: Floats) -> Floats:
    curvature, axes = np.linalg.eigh(curvatures(target, point))
    return target.units[:, None] * axes / np.sqrt(np.maximum(np.abs(curvature), WIDEST**-2))


def summits(target: Target, starts: Iterable[Floats], drop: float) -> list[Floats]:
    """Where the climbs from these starts end, highest first, without those that lie more than `drop` below it."""
    ends = np.array([climb(target, start) for start in starts])
    heights = target.density(ends)
    return [ends[place] for place in np.argsort(-heights, kind="stable") if heights[place] >= heights.max() - drop]
