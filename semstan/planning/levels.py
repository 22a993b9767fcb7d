"""The plan for three or more levels, nested or crossed: a multivariate linear mixed model.

Each level has *effects*, which are its unknowns that the levels below depend on. They are written in terms of as few
standard normals as will do, so a singular covariance matrix needs no inverse and makes the work smaller.
"""

from collections.abc import Iterator
from typing import NamedTuple

from semstan.ir.equations import all_equations
from semstan.ir.matrices import linear_system
from semstan.ir.singular import generic_values, zero_pivots
from semstan.ir.table import ROW_LEVEL, Node
from semstan.planning.plan import Plan, without
from semstan.planning.structure import Structure


class Tier(NamedTuple):
    """What one level adds to the model. `redundant` has, for each group, the places among `nodes` of those whose
    residuals the earlier ones determine.
    """

    level: int
    effects: list[Node]
    outcomes: list[Node]
    redundant: list[list[int]]

    @property
    def nodes(self) -> list[Node]:
        return [*self.effects, *self.outcomes]

    @property
    def independent(self) -> list[int]:
        """The places of the effects that need a standard normal of their own, in any group."""
        return [place for place in range(len(self.effects)) if any(place not in own for own in self.redundant)]

    @property
    def is_regular(self) -> bool:
        """Whether the outcomes have a density given the effects."""
        return all(place < len(self.effects) for own in self.redundant for place in own)


def any_levels(structure: Structure) -> Iterator[Plan]:
    """Normal outcomes, with random intercepts and random slopes of observed variables.

    One line of nested levels is integrated out exactly: that with the most effects. Those crossed with it are sampled.
    """
    found = tiers(structure) if _is_linear(structure) else []
    if not found or not all(tier.is_regular for tier in found):
        return
    spec = structure.spec
    sizes = {tier.level: len(tier.independent) * structure.unit_counts.get(tier.level, 1) for tier in found}
    lines = [(level, *spec.levels_above(level)) for level in spec.cluster_levels]
    line = max(lines, key=lambda own: sum(sizes.get(level, 0) for level in own))
    crossed = [tier for tier in found if tier.independent and tier.level not in line]
    sampled = tuple(node for tier in crossed for node in tier.effects)
    if crossed:
        exact, others = (", ".join(map(spec.level_name, own)) for own in (line, [tier.level for tier in crossed]))
        description = (
            f"The effects of {others} are sampled, each unit's in standardized form. Given them, those of {exact} and "
            "all other latent variables are integrated out exactly."
        )
    else:
        description = (
            "The likelihood is exact. The rows enter through sums of products, and latent variables and cluster "
            "effects are integrated out one level after another."
        )
    yield Plan("levels", description, line[-1], without(structure.latents, sampled), sampled=sampled)


def tiers(structure: Structure) -> list[Tier]:
    """Of each level that has effects or outcomes, from the rows outwards."""
    spec, full, values = structure.spec, structure.full, generic_values(structure.full)
    inherited = {part for node in structure.outcomes for part in spec.parts_above(node)}
    for node, equation in structure.system.items():
        inherited.update(one for one in equation.parents if one.level != node.level and not structure.is_known(one))
    systems, found = all_equations(full), []
    for level in spec.level_numbers:
        effects = [node for node in structure.normal(level) if node in inherited]
        if nodes := [*effects, *structure.normal_outcomes(level)]:
            redundant = [zero_pivots(linear_system(system, values, level).cov_of(nodes)) for system in systems]
            found.append(Tier(level, effects, nodes[len(effects) :], redundant))
    return found


def _is_linear(structure: Structure) -> bool:
    """Whether all is normal, and each product has one unknown factor at most, which belongs to a higher level."""
    spec = structure.spec
    if structure.nonnormal or spec.has_lags or spec.random_variances or not structure.normal_outcomes(ROW_LEVEL):
        return False
    terms = ((node, term) for node, own in structure.system.items() for term in own.terms if len(term.factors) > 1)
    unknown = [(node, structure.unknown(term)) for node, term in terms]
    return all(len(factors) <= 1 and all(one.level != node.level for one in factors) for node, factors in unknown)
