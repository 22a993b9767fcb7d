"""Rotating many loading matrices at once, by gradient projection (Jennrich 2001, 2002) with Barzilai-Borwein steps.

Arrays have the matrices along their first axis. A `turn` T has columns of length 1. It takes uncorrelated factors g to
T'g, with correlations T'T, and loadings A to A inv(T)'.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from semstan.arrays import Floats
from semstan.ir.exploratory import TARGET, Exploratory

GEOMIN_EPSILON = 0.001
TOLERANCE = 5e-5  # of the projected gradient; a standardized loading is then right to about 1e-4
MOST_STEPS = 400
LONGEST_STEP = 0.2  # about 11 degrees, so that a draw stays with the optimum that it starts near
MEMORY = 0.7  # a step may go uphill, but not above this running average of the criterion

type Criterion = Callable[[Floats], tuple[Floats, Floats]]  # of loadings: its values and gradients


def _geomin(loadings: Floats) -> tuple[Floats, Floats]:
    squares, count = loadings**2 + GEOMIN_EPSILON, loadings.shape[-1]
    means = np.exp(np.log(squares) @ np.full(count, 1 / count))
    return means.sum(axis=-1), loadings / squares * (2 / count * means)[..., None]


def _oblimin(loadings: Floats) -> tuple[Floats, Floats]:
    gradient = loadings * (loadings**2 @ (1 - np.eye(loadings.shape[-1])))
    return _inner(loadings, gradient) / 4, gradient


def _varimax(loadings: Floats) -> tuple[Floats, Floats]:
    centred = loadings**2 - (loadings**2).mean(axis=-2, keepdims=True)
    return -_inner(centred, centred) / 4, -loadings * centred


def _target(target: Floats, loadings: Floats) -> tuple[Floats, Floats]:
    gaps = np.where(np.isnan(target), 0.0, loadings - target)
    return _inner(gaps, gaps), 2 * gaps


def _inner(one: Floats, other: Floats) -> Floats:
    return np.einsum("dij,dij->d", one, other)


def nearest_orthogonal(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    return left @ right


def rotated(loadings: Floats, turns: Floats) -> Floats:
    return loadings @ np.linalg.inv(turns).mT


class Optima(NamedTuple):
    turns: Floats
    criterion: Floats


@dataclass(frozen=True, eq=False)
class Rotator:
    criterion: Criterion
    oblique: bool
    kaiser: bool = False  # whether each item's loadings are scaled to length 1

    @classmethod
    def of(cls, block: Exploratory) -> Self:
        target = partial(_target, np.array(block.target, dtype=float))
        criteria: dict[str, Criterion] = {"geomin": _geomin, "oblimin": _oblimin, "varimax": _varimax, TARGET: target}
        return cls(criteria[block.rotation], block.oblique, kaiser=block.rotation == "varimax")

    def minimized(self, loadings: Floats, starts: Floats) -> Optima:
        """The local optimum that each start leads to."""
        if self.kaiser:
            loadings = loadings / np.linalg.norm(loadings, axis=-1, keepdims=True).clip(1e-12)
        turns = starts.copy()
        value, gradient = self._evaluated(loadings, turns)
        ceiling, step = value.copy(), np.full(len(turns), 0.1)
        for _ in range(MOST_STEPS):
            norm = np.sqrt(_inner(gradient, gradient))
            if not len(going := np.flatnonzero(norm > TOLERANCE)):
                break
            size = np.minimum(step[going], LONGEST_STEP / norm[going])
            tried = self._retracted(turns[going] - size[:, None, None] * gradient[going])
            new_value, new_gradient = self._evaluated(loadings[going], tried)
            moved, change = tried - turns[going], new_gradient - gradient[going]
            curvature = _inner(moved, change)
            secant = np.where(curvature > 0, curvature / _inner(change, change).clip(1e-300), 4 * size)
            better = new_value < ceiling[going] - 1e-4 * size * norm[going] ** 2
            step[going], taken = np.where(better, secant, size / 4), going[better]
            turns[taken], value[taken], gradient[taken] = tried[better], new_value[better], new_gradient[better]
            ceiling[taken] = MEMORY * ceiling[taken] + (1 - MEMORY) * value[taken]
        return Optima(turns, value)

    def _evaluated(self, loadings: Floats, turns: Floats) -> tuple[Floats, Floats]:
        """The criterion, and its gradient along the turns that are allowed."""
        if not self.oblique:
            value, slopes = self.criterion(loadings @ turns)
            inner = turns.mT @ loadings.mT @ slopes
            return value, turns @ (inner - inner.mT) / 2
        inverse = np.linalg.inv(turns)
        value, slopes = self.criterion(own := loadings @ inverse.mT)
        gradient = -(own.mT @ slopes @ inverse).mT
        return value, gradient - turns * np.einsum("dij,dij->dj", turns, gradient)[:, None]

    def _retracted(self, turns: Floats) -> Floats:
        return turns / np.linalg.norm(turns, axis=-2, keepdims=True) if self.oblique else nearest_orthogonal(turns)
