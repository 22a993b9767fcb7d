"""Partly free blocks of covariances that the data push to where the matrix would stop being positive definite."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equations, equations, residual_blocks
from semstan.ir.table import Node, Spec
from semstan.numerics.linear import diagonal, linear_system

NEARLY_SINGULAR = 0.1  # the share of a residual's variance that the others leave unexplained
AT_THE_BOUND = 1.25  # that share's mean over its SD: 1 if it is exponential, and 1.32 if half-normal
MOST_DRAWS = 2000


def singular_blocks(spec: Spec, values: Floats) -> Iterator[str]:
    """The other parameters bend to keep such a block valid, and the sampler shows no sign of it."""
    draws = values.reshape(-1, values.shape[-1])
    draws = draws[:: max(len(draws) // MOST_DRAWS, 1)]
    for group in range(spec.n_groups):
        system = equations(spec, group)
        for block in residual_blocks(system):
            hub = max(block, key=lambda node: len(system[node].covariances))
            partly_free = any(len(system[node].covariances) < len(block) - 1 for node in block)
            if partly_free and _is_at_bound({node: system[node] for node in block}, draws):
                yield _advice(spec, system, block, hub, group)


def _is_at_bound(block: Equations, draws: Floats) -> bool:
    cov = linear_system(block, draws, next(iter(block)).level).residual_cov
    sd = np.sqrt(diagonal(cov)).clip(1e-150)
    correlation = cov / sd[:, :, None] / sd[:, None, :]
    if np.linalg.eigvalsh(correlation)[:, 0].max() < 1e-8:  # singular as it was written
        return False
    unexplained = 1 / diagonal(np.linalg.pinv(correlation, hermitian=True)).max(axis=-1)
    return bool(np.median(unexplained) < NEARLY_SINGULAR and unexplained.mean() < AT_THE_BOUND * unexplained.std())


def _advice(spec: Spec, system: Equations, block: tuple[Node, ...], hub: Node, group: int) -> str:
    where = f" in group {spec.groups[group]}" if spec.groups else ""
    predictors = {parent for equation in system.values() for parent in equation.parents}
    bystanders = [
        node.name
        for node in block
        if not spec.is_latent(node) and node not in predictors and not system[node].terms
        if 2 * len(system[node].covariances) >= len(system[hub].covariances) > 1
    ]
    found = (
        f"The data call for larger covariances among {', '.join(node.name for node in block)}{where} than are possible "
        "while the other pairs are 0, which distorts other estimates. "
    )
    if not bystanders:
        return found + "Free more of those pairs, or add the factor or path that they have in common."
    names, listed = ", ".join(bystanders), ", ".join(f'"{name}"' for name in bystanders)
    return found + (
        f"To use {names} only for the missing values, delete those ~~ lines and pass auxiliary=[{listed}]. "
        "Otherwise write the covariances with the factors instead of their indicators."
    )
