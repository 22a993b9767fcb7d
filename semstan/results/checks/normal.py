"""A multivariate normal regression: its factorization into blocks of outcomes, and an orthogonal basis for it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats

CONSTANT = 1e-9  # a column whose SD is a smaller share of its mean varies only by rounding
COLLINEAR = 3e-5  # the SD of a combination of standardized columns that counts as none


class Normal(NamedTuple):
    """A regression's slopes (draws × outcomes × design columns) and residual covariance, for each draw."""

    slopes: Floats
    cov: Floats

    def only(self, places: list[int]) -> "Normal":
        return Normal(self.slopes[:, places], self.cov[:, places][:, :, places])

    def moments(self, basis: Floats) -> tuple[Floats, Floats]:
        """The means and covariances of the outcomes, followed by the design's columns that vary."""
        varying = basis[basis[:, 1:].any(axis=1)]
        both = np.concatenate([self.slopes @ basis, np.tile(varying, (len(self.cov), 1, 1))], axis=1)
        return both[..., 0], both[..., 1:] @ both[..., 1:].mT + np.pad(self.cov, [(0, 0), *[(0, len(varying))] * 2])


class Regression(NamedTuple):
    """The regression of one block on the design's columns and on the blocks before it."""

    on_design: Floats
    on_earlier: Floats
    cov: Floats


def regressions(normal: Normal, blocks: Sequence[list[int]]) -> list[Regression]:
    found, earlier = [], list[int]()
    for own in blocks:
        across = normal.cov[:, earlier][:, :, own]
        weights = np.linalg.solve(normal.only(earlier).cov, across).mT
        slopes = normal.slopes[:, own] - weights @ normal.slopes[:, earlier]
        found.append(Regression(slopes, weights, normal.only(own).cov - weights @ across))
        earlier = earlier + own
    return found


def joined(parts: list[Regression], blocks: Sequence[list[int]]) -> Normal:
    draws, _, width = parts[0].on_design.shape
    size, earlier = sum(map(len, blocks)), list[int]()
    normal = Normal(np.zeros((draws, size, width)), np.zeros((draws, size, size)))
    for own, regression in zip(blocks, parts, strict=True):
        normal.slopes[:, own] = regression.on_design + regression.on_earlier @ normal.slopes[:, earlier]
        across = regression.on_earlier @ normal.cov[:, earlier]
        normal.cov[:, own], normal.cov[:, :, own] = across, across.mT
        normal.cov[:, *np.ix_(own, own)] = regression.cov + across[:, :, earlier] @ regression.on_earlier.mT
        earlier = earlier + own
    return normal


def basis_of(design: Floats) -> Floats:
    """Each column of a design as a sum of a constant and of uncorrelated variables with mean 0 and variance 1.

    The design (rows × columns) starts with its constant. Any rows that have its cross-products will do.
    """
    n = design[:, 0] @ design[:, 0]
    mean = design[:, 0] @ design / n
    centred = (design - design[:, :1] * mean) / np.sqrt(n)
    sd = np.linalg.norm(centred, axis=0)
    sd[sd <= CONSTANT * np.abs(mean)] = 0
    _, sizes, axes = np.linalg.svd(centred / np.where(sd > 0, sd, np.inf), full_matrices=False)
    return np.column_stack([mean, (sd * sizes[:, None] * axes)[sizes > COLLINEAR].T])


def on_basis(design: Floats, basis: Floats) -> Floats:
    """The values of those uncorrelated variables."""
    unit = np.linalg.norm(basis[:, 1:], axis=1)
    unit[unit == 0] = np.inf
    return (design - basis[:, 0]) / unit @ np.linalg.pinv(basis[:, 1:] / unit[:, None]).T
