"""How near the draws of a partly free block of covariances come to a singular matrix."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import equations, residual_blocks
from semstan.ir.matrices import linear_system
from semstan.ir.moderation import at_centres
from semstan.ir.table import Node, Spec
from semstan.numerics.batches import diagonal

MOST_DRAWS = 2000


class Margin(NamedTuple):
    """`unexplained` has for each draw the least share of a residual's variance that the block's others leave."""

    group: int
    block: tuple[Node, ...]
    unexplained: Floats

    @property
    def distance(self) -> float:
        """The mean share in posterior SDs: 1 if the share is exponential, and 1.32 if it is half-normal."""
        return float(self.unexplained.mean() / self.unexplained.std())


def margins(spec: Spec, values: Floats) -> Iterator[Margin]:
    draws = at_centres(spec, values).reshape(-1, values.shape[-1])
    draws = draws[:: max(len(draws) // MOST_DRAWS, 1)]
    for group in range(spec.n_groups):
        system = equations(spec, group)
        for block in residual_blocks(system):
            if all(len(system[node].covariances) == len(block) - 1 for node in block):
                continue
            cov = linear_system({node: system[node] for node in block}, draws, block[0].level).residual_cov
            sd = np.sqrt(diagonal(cov)).clip(1e-150)
            correlation = cov / sd[:, :, None] / sd[:, None, :]
            if np.linalg.eigvalsh(correlation)[:, 0].max() < 1e-8:  # singular as it was written
                continue
            unexplained = 1 / diagonal(np.linalg.pinv(correlation, hermitian=True)).max(axis=-1)
            if unexplained.std() > 0:
                yield Margin(group, block, unexplained)
