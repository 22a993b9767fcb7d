"""The priors of a block of variances and covariances that are stated for the block as a whole."""

from collections.abc import Mapping
from math import inf

from semstan.analysis.priors.covariances import CovarianceBlock, stands_alone
from semstan.errors import SemstanError
from semstan.ir.prior import JOINT, Prior
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row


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
