"""The marginal plans for one level. Each function gives the plans of one method, or none if it doesn't suit."""

from collections.abc import Iterator
from dataclasses import replace

from semstan.ir.table import Node
from semstan.planning.plan import Plan, listed, without
from semstan.planning.searches import fewest_given, general_factors
from semstan.planning.structure import Structure

GRID_ORDERS = (17, 21, 27, 33, 41, 51, 65, 81, 101, 129, 161, 201, 257, 321)
HIGHEST_BIFACTOR_ORDER = 65  # a bifactor item is evaluated on every pair of nodes
PERSON_ORDERS = {1: (3, 5, 7, 11, 19, 29, 45, 69, 105, 159, 239, 359), 2: (3, 4, 5, 7, 10, 15, 21, 29)}  # by dimensions
# Ordinal items are dear at every node, and their latents easy to sample, so sampling takes over early.
MOST_ITEMS = {1: 4, 2: 1}  # by dimensions
HIGHEST_ORDER_WITH_ITEMS = 69


def moments(structure: Structure) -> Iterator[Plan]:
    """Linear models, in which any non-normal outcome has known predictors alone."""
    if _has_latent_responses(structure) or structure.nonlinear(structure.normal()) or _behind_links(structure):
        return
    description = "The likelihood is exact. "
    if outcomes := structure.normal_outcomes():
        description += "Latent variables are integrated out, and the rows enter through their means and covariances"
        incomplete = any(node.name in structure.incomplete for node in outcomes)
        description += ", pattern by pattern of missing values." if incomplete else "."
    yield Plan("moments", description, exact=tuple(structure.latents))


def grid(structure: Structure) -> Iterator[Plan]:
    """Discrete outcomes of factors alone, where the factors are independent given one of them."""
    if not _suits_a_grid(structure):
        return
    measured, outcomes = _behind_links(structure), structure.normal_outcomes()
    loadings = {frozenset(structure.system[node].parents) for node in structure.nonnormal}
    candidates = [*measured, *without(structure.latents, measured)] if len(measured) > 2 else measured
    arrangements = [
        (general, *without(measured, [general]))
        for (general,) in general_factors(structure, loadings, outcomes, candidates, size=1)
    ]

    def bifactor(factors: tuple[Node, ...]) -> tuple[Node, ...]:
        return tuple(node for node in factors[1:] if {factors[0], node} in loadings)

    regular = (factors for factors in arrangements if structure.is_regular([*outcomes, *factors]))
    if factors := min(regular, key=lambda factors: len(bifactor(factors)), default=()):
        orders = tuple(n for n in GRID_ORDERS if n <= HIGHEST_BIFACTOR_ORDER or not bifactor(factors))
        specific = ", ".join(node.name for node in factors[1:])
        yield Plan(
            "grid",
            f"{factors[0].name} is integrated out on a grid"
            + (f", and given it so are {specific}." if specific else "."),
            exact=without(structure.latents, factors),
            quadrature=factors,
            orders=orders,
            # The more items, the narrower each person's likelihood.
            first_order=next((n for n in orders if n >= 6 * len(structure.nonnormal) ** 0.5), orders[-1]),
            explicit=factors,
            general=factors[:1],
            bifactor=bifactor(factors),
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
    """Products of latents, and non-normal outcomes of latents: on nodes for each person if few, and else sampled."""
    if _has_latent_responses(structure):
        return
    products = [structure.unknown(term) for term in structure.nonlinear(structure.normal())]
    given = tuple(fewest_given([[(node,) for node in nodes] for nodes in products], _behind_links(structure)))
    explicit = tuple(dict.fromkeys([*given, *(node for nodes in products for node in nodes)]))
    if not explicit or not all(map(structure.spec.is_latent, explicit)):
        return
    if not structure.is_regular([*structure.normal_outcomes(), *explicit]):
        return
    description = "The likelihood is exact: given the observed factors of its products, the model is linear and normal."
    plan = Plan("persons", description, exact=without(structure.latents, given), explicit=explicit)

    def described(how: str) -> str:
        return f"Given {listed(given)} ({how}), all other latent variables are integrated out exactly."

    if orders := _person_orders(structure, len(given)):
        description = described("integrated on quadrature nodes placed for each person")
        first = orders[2 if len(given) == 1 else 1]
        yield replace(plan, description=description, quadrature=given, orders=orders, first_order=first)
    yield replace(plan, description=described("sampled for each person"), sampled=given) if given else plan


def _person_orders(structure: Structure, dimensions: int) -> tuple[int, ...]:
    items = sum(family.ordinal for family in structure.families.values())
    if items > MOST_ITEMS.get(dimensions, 0):
        return ()
    return tuple(n for n in PERSON_ORDERS.get(dimensions, ()) if n <= HIGHEST_ORDER_WITH_ITEMS or not items)


def _has_latent_responses(structure: Structure) -> bool:
    return any(map(structure.has_latent_response, structure.nonnormal))


def _behind_links(structure: Structure) -> list[Node]:
    """The unknown predictors of the non-normal outcomes."""
    terms = (term for node in structure.nonnormal for term in structure.system[node].terms)
    return list(dict.fromkeys(node for term in terms for node in structure.unknown(term)))


def _suits_a_grid(structure: Structure) -> bool:
    spec, outcomes, measured = structure.spec, structure.normal_outcomes(), _behind_links(structure)
    terms = [term for node in structure.nonnormal for term in structure.system[node].terms]
    effects = [term for node in outcomes for term in structure.system[node].terms if term.factors[0] in measured]
    return (
        bool(terms)
        and all(len(term.factors) == 1 and spec.is_latent(term.factors[0]) for term in terms)
        and all(family.discrete for family in structure.families.values())
        and not (_has_latent_responses(structure) or structure.nonlinear(structure.normal()) or spec.categorical)
        and not any(node.name in structure.incomplete for node in outcomes)
        # A precise continuous indicator makes a factor narrower than any shared grid; nodes for each person follow it.
        and (len(measured) > 2 or not any(spec.rows[term.row or 0].op == "=~" for term in effects))
    )
