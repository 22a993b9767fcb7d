"""Score tests at a point that is near the likelihood's maximum, but not at it.

Each restriction's score is made orthogonal to those of the free parameters. That efficient score (Neyman's C(alpha))
is to first order the same wherever they are.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats, Ints
from semstan.numerics.batches import chunks

REDUNDANT = 1e-11  # an eigenvalue of the free parameters' scaled information along which only priors hold them
UNIDENTIFIED = 1e-9  # the share of a restriction's information that is left beside the free parameters', if none is


class Block(NamedTuple):
    """The gradient and expected curvature of a fit function in some coordinates, which no other block has.

    `variance` is that of the gradient over samples. For a log-likelihood it is the `information` itself. Under a
    survey design it is the cross-product of the PSUs' `deviations`, which several blocks may share.
    """

    places: Ints
    score: Floats
    information: Floats
    variance: Floats | None = None
    deviations: Floats | None = None


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A fit function to second order. The columns of `free` and `released` are directions among its coordinates."""

    blocks: Sequence[Block]
    free: Floats
    released: Floats

    def changes(self, freed: Sequence[int] = ()) -> Floats:
        """The expected step along each released direction, and its sampling variance; NaN if it is not identified.

        The `freed` ones count as free parameters.
        """
        free = np.hstack([self.free, self.released[:, list(freed)]])
        weighted = self._times_information(free)
        inverse = _generalized_inverse(free.T @ weighted)
        found = np.full((2, self.released.shape[1]), np.nan)
        psus = 0 if self.blocks[0].deviations is None else len(self.blocks[0].deviations)
        for some in chunks(found.shape[1], max(len(free), psus), 2**22):
            released = self.released[:, some]
            efficient = released - free @ (inverse @ (weighted.T @ released))
            whole, left = ((each * self._times_information(each)).sum(axis=0) for each in (released, efficient))
            score = sum(block.score @ efficient[block.places] for block in self.blocks)
            variance = self._variance(efficient, left)
            left = np.where((left > UNIDENTIFIED * whole) & (whole > 0) & (variance > 0), left, np.nan)
            found[:, some] = score / left, variance / left**2
        return found

    def _times_information(self, directions: Floats) -> Floats:
        product = np.zeros_like(directions)
        for block in self.blocks:
            product[block.places] = block.information @ directions[block.places]
        return product

    def _variance(self, directions: Floats, information: Floats) -> Floats:
        if self.blocks[0].deviations is not None:
            moves = (one.deviations @ directions[one.places] for one in self.blocks if one.deviations is not None)
            return np.square(np.asarray(sum(moves), float)).sum(axis=0)
        if self.blocks[0].variance is None:
            return information
        parts = ((directions[block.places], block.variance) for block in self.blocks)
        return np.sum([(own * (variance @ own)).sum(axis=0) for own, variance in parts if variance is not None], axis=0)


def pooled(frames: Sequence[Quadratic], freed: Sequence[int] = ()) -> tuple[Floats, Floats]:
    """The chi-squares and the expected changes. Those of imputed frames are pooled by Rubin's rules."""
    changes, variances = np.stack([frame.changes(freed) for frame in frames], axis=1)
    between = (1 + 1 / len(frames)) * changes.var(axis=0, ddof=1) if len(frames) > 1 else 0
    change = changes.mean(axis=0)
    return change**2 / (variances.mean(axis=0) + between), change


def _generalized_inverse(information: Floats) -> Floats:
    root = np.sqrt(np.diag(information).clip(0))
    scale = np.divide(1, root, out=np.zeros_like(root), where=root > 0)
    sizes, axes = np.linalg.eigh(scale[:, None] * information * scale)
    half = scale[:, None] * axes[:, sizes > REDUNDANT] / np.sqrt(sizes[sizes > REDUNDANT])
    return half @ half.T
