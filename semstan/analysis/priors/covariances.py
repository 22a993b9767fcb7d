"""How each block of covarying residuals is parameterized, which decides the priors that it can take."""

from dataclasses import dataclass
from itertools import combinations
from math import inf

from semstan.ir.equations import residual_blocks
from semstan.ir.shared import Shared
from semstan.ir.singular import redundant_residuals
from semstan.ir.table import Node, Row, Spec


@dataclass(frozen=True)
class CovarianceBlock:
    """`pairs` are shared rows. Those in `direct` are tied, bounded or fixed as covariances, and so are sampled as
    covariances; the others are sampled as correlations. A block is `whole` if all its correlations are unrestricted.
    `redundant` holds the residuals, with their groups, that the block's earlier ones determine exactly.
    """

    nodes: tuple[Node, ...]
    pairs: dict[tuple[Node, Node], int]
    direct: frozenset[int]
    whole: bool
    redundant: frozenset[tuple[int, Node]] = frozenset()

    @property
    def always_valid(self) -> bool:
        """Whether any values of its parameters, taken one by one, make a positive definite matrix."""
        return len(self.nodes) == 2 and not self.direct


def stands_alone(spec: Spec, row: Row) -> bool:
    """Whether a row is free, and neither tied to another nor linked to one by a constraint."""
    return len(spec.rows_of(row.parameter)) == 1 and row.parameter not in spec.linked


def covariance_blocks(shared: Shared) -> list[CovarianceBlock]:
    spec = shared.full
    blocks, redundant = [], redundant_residuals(spec)
    for nodes in residual_blocks(shared.system):
        if len(nodes) == 1:
            continue
        pairs = {(a, b): shared.system[a].covariances.get(b) for a, b in combinations(nodes, 2)}
        present = {pair: index for pair, index in pairs.items() if index is not None}
        direct = frozenset(
            index
            for index in present.values()
            for row in shared.rows(index)
            if not stands_alone(spec, row) or {row.lower, row.upper} - {-inf, 0, inf}
        )
        unbounded = all(row.upper == -row.lower == inf for index in present.values() for row in shared.rows(index))
        whole = unbounded and not direct and all(map(shared.everywhere, pairs.values()))
        own = frozenset((group, node) for group, node in redundant if node in nodes)
        blocks.append(CovarianceBlock(nodes, present, direct, whole, own))
    return blocks
