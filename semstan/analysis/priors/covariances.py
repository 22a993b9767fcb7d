"""How each block of covarying residuals is parameterized, and the joint priors that it can take."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from math import inf

from semstan.errors import SemstanError
from semstan.ir.equations import residual_blocks
from semstan.ir.prior import JOINT, Prior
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


def block_priors(
    shared: Shared, block: CovarianceBlock, scales: Mapping[Node, float], latent_covariance: str
) -> dict[int | None, Prior | None]:
    """One joint prior for a whole block; elsewhere `lkj` means what it does for a single correlation."""
    rows = [row for index in block.pairs.values() for row in shared.rows(index)]
    stated = {row.prior for row in rows if row.prior}
    joint = next((prior for prior in stated if prior.family in JOINT), None)
    latent = [shared.spec.is_latent(node) for node in block.nodes]
    if not stated and block.whole:
        if all(latent) and latent_covariance == "covariance":
            diagonal = (float(f"{scales[node] ** 2:.3g}") for node in block.nodes)
            joint = Prior("inv_wishart", (len(block.nodes) + 1.0, *diagonal))
        elif any(latent) or len(block.nodes) > 2:
            joint = Prior("lkj", (1.0,))
    needs = {"correlation": "lkj", "covariance": "inv_wishart"}.get(latent_covariance)
    if all(latent) and needs and not (joint and joint.family == needs and block.whole and len(stated) <= 1):
        raise SemstanError(
            f'latent_covariance="{latent_covariance}" writes {", ".join(node.name for node in block.nodes)} with one '
            f"matrix under an {needs} prior, so none of their covariances may be fixed, tied, bounded or given another "
            "prior. Leave the option out."
        )
    if joint is None:
        return {}
    if joint.family == "inv_wishart":
        variances = _wishart_variances(shared, block, joint, len(stated) > 1)
        return {row.parameter: joint for row in rows + variances}
    if block.whole and len(stated) <= 1:
        return {row.parameter: joint for row in rows}
    lkj = [row for row in rows if row.prior and row.prior.family == "lkj"]
    return {row.parameter: Prior("beta", row.prior.arguments * 2) for row in lkj if row.prior}


def _wishart_variances(shared: Shared, block: CovarianceBlock, prior: Prior, mixed: bool) -> list[Row]:
    indices = [shared.system[node].variance for node in block.nodes]
    rows = [row for index in indices if index is not None for row in shared.rows(index)]
    names = ", ".join(node.name for node in block.nodes)
    span = shared.rows(next(iter(block.pairs.values())))[0].span
    free_variances = all(map(shared.everywhere, indices)) and all(
        stands_alone(shared.full, row) and row.prior in (None, prior) and row.lower <= 0 and row.upper == inf
        for row in rows
    )
    if mixed or not block.whole or not free_variances:
        raise SemstanError(
            f"An inverse Wishart prior covers all variances and covariances of {names} together, so none of them may "
            "be fixed, tied, held similar, bounded or given a prior of its own. Use marker identification, or an lkj "
            "prior.",
            span,
        )
    if prior.arguments[0] <= len(block.nodes) - 1:
        raise SemstanError(f"inv_wishart for {names} needs more than {len(block.nodes) - 1} degrees of freedom.", span)
    return rows
