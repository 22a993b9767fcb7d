"""Partly free blocks of covariances that the data push to where the matrix would stop being positive definite."""

from collections.abc import Iterator

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import equations
from semstan.ir.table import Node, Spec
from semstan.numerics.boundary import margins

NEARLY_SINGULAR = 0.1  # the share of a residual's variance that the others leave unexplained
AT_THE_BOUND = 1.25  # that share's mean over its SD


def singular_blocks(spec: Spec, values: Floats) -> Iterator[str]:
    """The other parameters bend to keep such a block valid, and the sampler shows no sign of it."""
    for margin in margins(spec, values):
        if np.median(margin.unexplained) < NEARLY_SINGULAR and margin.distance < AT_THE_BOUND:
            yield _advice(spec, margin.block, margin.group)


def _advice(spec: Spec, block: tuple[Node, ...], group: int) -> str:
    system = equations(spec, group)
    most = max(len(system[node].covariances) for node in block)
    where = f" in group {spec.groups[group]}" if spec.groups else ""
    predictors = {parent for equation in system.values() for parent in equation.parents}
    bystanders = [
        node.name
        for node in block
        if not spec.is_latent(node) and node not in predictors and not system[node].terms
        if 2 * len(system[node].covariances) >= most > 1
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
