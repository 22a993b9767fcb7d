"""The plan for many series, or for clusters with random variances: which of a person's random effects are sampled."""

from collections.abc import Iterator, Sequence

import numpy as np

from semstan.ir.grouping import connected
from semstan.ir.table import BETWEEN, Node
from semstan.planning.plan import Plan, listed, without
from semstan.planning.searches import UNCORRELATED, Sources
from semstan.planning.series import Dynamics
from semstan.planning.structure import Structure

EXACT = "The likelihood is exact: states, missing values and each cluster's effects are integrated out."
SAMPLED = (
    "Given {} (sampled for each cluster, in standardized form), states, missing values and all other effects are "
    "integrated out exactly."
)


def random_effects(structure: Structure) -> Iterator[Plan]:
    """The effects on which a person's rows depend nonlinearly are sampled, and the others integrated exactly.

    An effect without a residual is replaced by the variables that determine it.
    """
    dynamics, between = Dynamics(structure), structure.normal(BETWEEN)
    if not dynamics.suits or structure.nonnormal or structure.spec.categorical or structure.nonlinear(between):
        return
    known = [node for equation in structure.system.values() for node in equation.parents if structure.is_known(node)]
    sources = Sources(structure, known)
    sampled = sources(dynamics.nonlinear)
    explicit = (*without(sources(dynamics.linear), sampled), *sampled)
    if any(map(structure.is_outcome, explicit)):
        return
    if structure.is_regular([*structure.normal_outcomes(BETWEEN), *explicit]):
        description = SAMPLED.format(listed(sampled)) if sampled else EXACT
        exact = without(structure.latents, sampled)
        yield Plan("series", description, BETWEEN, exact, sampled=sampled, explicit=explicit)


def independent_sets(structure: Structure, effects: Sequence[Node]) -> list[tuple[Node, ...]]:
    """The effects in sets that are independent, whichever of the between-level outcomes are observed."""
    nodes = [*structure.normal_outcomes(BETWEEN), *effects]
    pairs = np.argwhere(np.abs(structure.generic_cov(nodes)) > UNCORRELATED) if effects else ()
    components = connected(nodes, ((nodes[i], nodes[j]) for i, j in pairs))
    return [own for component in components if (own := tuple(node for node in component if node in effects))]


def informative_effects(structure: Structure, plan: Plan) -> tuple[Node, ...]:
    """Those of the exactly integrated effects that say something about the sampled ones."""
    linked = (own for own in independent_sets(structure, plan.explicit) if set(own).intersection(plan.sampled))
    return without([node for own in linked for node in own], plan.sampled)
