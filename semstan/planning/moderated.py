"""The exact plan for normal outcomes whose parameters differ from row to row."""

from collections.abc import Iterator

from semstan.ir.equations import ancestors
from semstan.planning.plan import Plan
from semstan.planning.structure import Structure


def moderated(structure: Structure) -> Iterator[Plan]:
    """Given its moderators a row is linear and normal. No other marginal plan has moderated variances."""
    spec, system = structure.spec, structure.system
    terms = [term for equation in system.values() for term in equation.terms]
    if (
        not spec.moderations
        or structure.nonnormal
        or spec.categorical
        or any(len(structure.unknown(term)) > 1 for term in terms)
        or not all(map(structure.has_variance, structure.outcomes))
        or any(node in ancestors(system, node) for node in system)
        or any(len(set(map(structure.is_outcome, block))) > 1 for block in structure.residual_blocks)
        or any(system[node].variance is None for block in structure.residual_blocks if block[1:] for node in block)
    ):
        return
    description = "The likelihood is exact: given a row's moderators, its latent variables are integrated out."
    yield Plan("moderated", description, exact=tuple(structure.latents))
