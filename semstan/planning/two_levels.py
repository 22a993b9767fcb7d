"""The marginal plans for two levels. Each function gives the plans of one method, or none if it doesn't suit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from semstan.ir.equations import Term
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.planning.plan import Plan, listed, without
from semstan.planning.searches import fewest_given
from semstan.planning.structure import Structure

CLUSTER_ORDERS = (3, 5, 7, 11, 19, 29, 45, 69, 105)


def intercepts(structure: Structure) -> Iterator[Plan]:
    """Linear models of complete, normal data, in which only intercepts are random."""
    complete = not structure.incomplete and not structure.spec.categorical
    if complete and _is_normal(structure) and not structure.nonlinear(structure.system):
        description = (
            "The likelihood is exact. Latent variables and cluster effects are integrated out: the rows enter through "
            "one pooled cross-product, and the cluster means through one for each distinct cluster size."
        )
        yield Plan("intercepts", description, BETWEEN, exact=tuple(structure.latents))


def clusters(structure: Structure) -> Iterator[Plan]:
    """Random coefficients, products between or across levels, and missing values.

    Given a few between-level latents, a cluster's rows and its other effects are jointly normal. One such latent is
    integrated on nodes for each cluster, and several are sampled.
    """
    terms = [term for term in structure.nonlinear(structure.normal(WITHIN)) if len(term.factors) > 1]
    of_unknown = [term for term in terms if structure.unknown(term, WITHIN)]
    if not _is_normal(structure) or not _rows_can_be_summed(structure, of_unknown):
        return
    products = [structure.unknown(term) for term in structure.nonlinear(structure.normal(BETWEEN))]
    products += [structure.unknown(term, BETWEEN) for term in terms]
    required = [node for term in of_unknown for node in structure.unknown(term, BETWEEN)]
    given = tuple(fewest_given([[(node,) for node in nodes] for nodes in products], required))

    unknown = list(dict.fromkeys(node for term in of_unknown for node in structure.unknown(term, WITHIN)))
    latents, absorbed = list(filter(structure.spec.is_latent, unknown)), _absorbed(structure)
    effects = _additive_effects(structure, latents, absorbed)
    effects += [part for node in unknown for part in structure.spec.parts_above(node)]
    effects = list(dict.fromkeys([*effects, *(node for nodes in products for node in nodes)]))
    if not effects or not structure.is_regular([*structure.normal_outcomes(BETWEEN), *effects]):
        return
    if not structure.is_regular([*structure.normal_outcomes(WITHIN), *latents]):
        return

    opening = "The rows enter through each cluster's sums of products."
    description = f"{opening} The likelihood is exact: all latent variables and cluster effects are integrated out."
    exact = without(structure.latents, given)
    plan = Plan("clusters", description, BETWEEN, exact, explicit=(*latents, *effects), absorbed=absorbed)

    def described(how: str) -> str:
        rest = "all other latents and cluster effects are integrated out exactly"
        return f"{opening} Given {listed(given)} ({how}), {rest}."

    if len(given) == 1:
        description = described("integrated on quadrature nodes placed for each cluster")
        yield replace(plan, description=description, quadrature=given, orders=CLUSTER_ORDERS, first_order=7)
    yield replace(plan, description=described("sampled for each cluster"), sampled=given) if given else plan


def _is_normal(structure: Structure) -> bool:
    return not structure.nonnormal and bool(structure.normal_outcomes(WITHIN))


def _rows_can_be_summed(structure: Structure, products: Sequence[Term]) -> bool:
    """Whether a cluster's rows can enter by their sums of products, with these products of unknown row variables."""
    unknown = [node for term in products for node in structure.unknown(term, WITHIN)]
    return (
        all(sum(factor.level == WITHIN for factor in term.factors) == 1 for term in products)
        and not any(node.name in structure.incomplete and not structure.spec.is_latent(node) for node in unknown)
        # Sums of products can't hold a sum over missing categories.
        and not structure.row_categorical
        and all(node.level == BETWEEN for node in structure.changed_by([BETWEEN]))
    )


def _absorbed(structure: Structure) -> tuple[Node, ...]:
    """The between-level variables without a residual, which are just another step on the way to the rows."""
    waiting = [part for node in structure.normal_outcomes(WITHIN) for part in structure.spec.parts_above(node)]
    waiting += [term.factors[0] for term in structure.nonlinear(structure.normal(WITHIN)) if len(term.factors) == 1]
    found: list[Node] = []
    for node in waiting:
        plain = not structure.nonlinear([node]) and not structure.is_outcome(node)
        if node not in found and structure.system[node].variance is None and plain:
            found.append(node)
            waiting += [parent for parent in structure.system[node].parents if not structure.is_known(parent)]
    return tuple(found)


def _additive_effects(structure: Structure, latents: Sequence[Node], absorbed: Sequence[Node]) -> list[Node]:
    """The unknown between-level variables that add to the rows' outcomes, or to these latents of theirs."""
    outcomes, nodes = structure.normal_outcomes(WITHIN), [*structure.normal(WITHIN), *absorbed]
    parts = [part for node in outcomes for part in structure.spec.parts_above(node)]
    covarying = [node for node in nodes if structure.system[node].covariances]
    relevant = structure.upstream([*outcomes, *parts, *latents, *covarying])
    terms = [term for node in nodes if node in relevant for term in structure.system[node].terms]
    added = [term.factors[0] for term in terms if len(term.factors) == 1 and structure.unknown(term)]
    return list(without([*parts, *added], nodes))
