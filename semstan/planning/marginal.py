"""Stan's marginal plans. Each public function gives the plans of one method, or none if it doesn't suit the model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from semstan.ir.equations import Term
from semstan.ir.table import BETWEEN, WITHIN, Node
from semstan.planning.plan import Plan, listed, without
from semstan.planning.searches import fewest_given, general_factors
from semstan.planning.sites import item_pairs
from semstan.planning.structure import Structure

GRID_ORDERS = (17, 21, 27, 33, 41, 51, 65, 81, 101, 129, 161, 201, 257, 321)
HIGHEST_BIFACTOR_ORDER = 65  # a bifactor item is evaluated on every pair of nodes
HIGHEST_PAIR_ORDER = 161  # and so are two items whose residuals covary, though not for each row
FEW_PATTERNS = 1024  # possible patterns of answers; a grid has a row for each, and pseudo-observations for each person
PERSON_ORDERS = {1: (3, 5, 7, 11, 19, 29, 45, 69, 105, 159, 239, 359), 2: (3, 4, 5, 7, 10, 15, 21, 29)}  # by dimensions
# Ordinal items are costly at every node, and their latents easy to sample, so sampling takes over early.
MOST_ITEMS = {1: 4, 2: 1}  # by dimensions
HIGHEST_ORDER_WITH_ITEMS = 69
# So it does for two factors of more counts than this, which need about 50 nodes. Counts with a larger mean tie their
# factors so tightly that those mix slowly, and with more rows quadrature gains from its subsample.
MOST_COUNTS, LARGEST_SAMPLED_COUNT, MOST_SAMPLED_ROWS = 4, 10, 4000
CLUSTER_ORDERS = (3, 5, 7, 11, 19, 29, 45, 69, 105)


def moments(structure: Structure) -> Iterator[Plan]:
    """Linear models, in which any non-normal outcome has known predictors alone."""
    if _has_latent_responses(structure) or structure.nonlinear(structure.normal()) or _link_predictors(structure):
        return
    description = "The likelihood is exact. "
    if outcomes := structure.normal_outcomes():
        description += "Latent variables are integrated out, and the rows enter through their means and covariances"
        incomplete = any(node.name in structure.incomplete for node in outcomes)
        description += ", pattern by pattern of missing values." if incomplete else "."
    yield Plan("moments", description, exact=tuple(structure.latents))


def small_grid(structure: Structure) -> Iterator[Plan]:
    """A grid that is as fast as pseudo-observations, and so comes first, being exact."""
    return (plan for plan in _grid(structure) if _is_small(structure, plan))


def large_grid(structure: Structure) -> Iterator[Plan]:
    return (plan for plan in _grid(structure) if not _is_small(structure, plan))


def _is_small(structure: Structure, grid: Plan) -> bool:
    """Whether it has one factor, or else few rows however many persons there are."""
    spec, ordinal = structure.spec, all(family.ordinal for family in structure.families.values())
    by_person = structure.normal_outcomes() or any(map(structure.is_known, structure.predictors))
    if grid.dimensions == 1 or grid.bifactor or by_person or not ordinal:
        return grid.dimensions == 1
    return prod(len(spec.categories[item.name]) for item in structure.nonnormal) <= FEW_PATTERNS


def _grid(structure: Structure) -> Iterator[Plan]:
    """Discrete outcomes of factors alone, where the factors are independent given one of them."""
    pairs = item_pairs(structure)
    if not _suits_a_grid(structure, pairs):
        return
    measured, outcomes = _link_predictors(structure), structure.normal_outcomes()
    loadings = {frozenset(structure.system[node].parents) for node in structure.nonnormal}
    candidates = [*measured, *without(structure.latents, measured)] if len(measured) > 2 else measured
    arrangements = [
        (general, *without(measured, [general]))
        for (general,) in general_factors(structure, loadings, outcomes, candidates, size=1)
    ]

    def bifactor(factors: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(node for node in factors[1:] if {factors[0], node} in loadings)

    paired = {structure.system[item].parents[0] for item, _ in pairs}
    arrangements = [factors for factors in arrangements if paired.isdisjoint(bifactor(factors))]
    regular = (factors for factors in arrangements if structure.is_regular([*outcomes, *factors]))
    if factors := min(regular, key=lambda factors: len(bifactor(factors)), default=()):
        orders = tuple(n for n in GRID_ORDERS if n <= HIGHEST_BIFACTOR_ORDER or not bifactor(factors))
        orders = tuple(n for n in orders if n <= HIGHEST_PAIR_ORDER or not pairs)
        specific = ", ".join(node.name for node in factors[1:])
        yield Plan(
            "grid",
            f"{factors[0].name} is integrated out on a grid"
            + (f", and given it so are {specific}." if specific else "."),
            exact=without(structure.latents, factors),
            quadrature=factors,
            orders=orders,
            # The more items, the narrower each person's likelihood.
            first_order=next((n for n in orders if n >= 6 * len(structure.with_density) ** 0.5), orders[-1]),
            explicit=factors,
            general=factors[:1],
            bifactor=bifactor(factors),
            pairs=pairs,
        )


def pair(structure: Structure) -> Iterator[Plan]:
    """Two probit items of latents with a singular covariance matrix, as in a twin model of one ordinal trait.

    No grid serves such latents, and two answers say too little about them to sample them well. But the two latent
    responses are bivariate normal.
    """
    terms = [term for equation in structure.system.values() for term in equation.terms]
    linear = all(len(term.factors) == 1 or not structure.unknown(term) for term in terms)
    if (
        structure.is_singular_pair
        and len(structure.latent_responses) == 2
        and linear
        and not structure.spec.categorical
    ):
        description = "Latent variables are integrated out, which leaves a bivariate normal probability for each row."
        yield Plan("pair", description, exact=tuple(structure.latents))


def persons(structure: Structure) -> Iterator[Plan]:
    """Products and non-normal outcomes of latents: adaptive quadrature over a few latents, or else sampling."""
    if _has_latent_responses(structure):
        return
    products = [structure.unknown(term) for term in structure.nonlinear(structure.normal())]
    given = fewest_given(products, _link_predictors(structure))
    explicit = tuple(dict.fromkeys([*given, *(node for nodes in products for node in nodes)]))
    if not explicit or not all(map(structure.spec.is_latent, explicit)):
        return
    if not structure.is_regular([*structure.normal_outcomes(), *explicit]):
        return
    description = "The likelihood is exact: given the observed factors of its products, the model is linear and normal."
    plan = Plan("persons", description, exact=without(structure.latents, given), explicit=explicit)
    items, dimensions = sum(family.ordinal for family in structure.families.values()), len(given)
    orders = PERSON_ORDERS.get(dimensions, ()) if items <= MOST_ITEMS.get(dimensions, 0) else ()
    if dimensions > 1 and _has_many_small_counts(structure):
        orders = ()
    orders = tuple(n for n in orders if n <= HIGHEST_ORDER_WITH_ITEMS or not items)
    yield from _conditioned(plan, given, orders, "Given {}, all other latent variables are integrated out exactly.")


def _has_many_small_counts(structure: Structure) -> bool:
    """Weights and classes need each row's own likelihood, so they keep the quadrature."""
    counts = [node for node in structure.with_density if structure.families[node].counts]
    return (
        sum(any(map(structure.unknown, structure.system[node].terms)) for node in counts) > MOST_COUNTS
        and structure.largest_count <= LARGEST_SAMPLED_COUNT
        and structure.unit_counts.get(WITHIN, 0) <= MOST_SAMPLED_ROWS
        and not (structure.weighted or structure.full.classes > 1)
    )


def _has_latent_responses(structure: Structure) -> bool:
    return any(map(structure.has_latent_response, structure.nonnormal))


def _link_predictors(structure: Structure) -> list[Node]:
    """The unknown predictors of the non-normal outcomes."""
    terms = (term for node in structure.nonnormal for term in structure.system[node].terms)
    return list(dict.fromkeys(node for term in terms for node in structure.unknown(term)))


def _suits_a_grid(structure: Structure, pairs: Sequence[tuple[Node, Node]]) -> bool:
    spec, outcomes, measured = structure.spec, structure.normal_outcomes(), _link_predictors(structure)
    terms = [term for node in structure.nonnormal for term in structure.system[node].terms]
    effects = [term for node in outcomes for term in structure.system[node].terms if term.factors[0] in measured]
    return (
        bool(terms)
        and all(len(term.factors) == 1 and spec.is_latent(term.factors[0]) for term in terms)
        and structure.is_discrete
        and sum(map(structure.has_latent_response, structure.nonnormal)) == 2 * len(pairs)
        and not (structure.nonlinear(structure.normal()) or spec.categorical)
        and not any(node.name in structure.incomplete for node in outcomes)
        # A precise continuous indicator makes a factor narrower than any shared grid; nodes for each person follow it.
        and (len(measured) > 2 or not any(spec.rows[term.row or 0].op == "=~" for term in effects))
    )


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
    given = fewest_given(products, required)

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
    description = opening + " Given {}, all other latents and cluster effects are integrated out exactly."
    yield from _conditioned(plan, given, CLUSTER_ORDERS if len(given) == 1 else (), description)


def _conditioned(plan: Plan, given: tuple[Node, ...], orders: tuple[int, ...], description: str) -> Iterator[Plan]:
    """The plan with the `given` latents integrated by adaptive quadrature, if it has `orders`, and then sampled."""
    unit = "person" if plan.unit_level == WITHIN else "cluster"
    if orders:
        text = description.format(f"{listed(given)} (integrated on quadrature nodes placed for each {unit})")
        first = orders[2 if len(given) == 1 else 1]
        yield replace(plan, description=text, quadrature=given, orders=orders, first_order=first)
    text = description.format(f"{listed(given)} (sampled for each {unit})")
    yield replace(plan, description=text, sampled=given) if given else plan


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
    """The between-level variables without a residual, which are substituted into the rows' equations."""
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
