"""Discrete outcomes as normal pseudo-observations, after which the latents behind them are integrated exactly."""

from collections.abc import Collection, Iterator, Sequence
from math import prod

from semstan.ir.table import Node
from semstan.planning.plan import Plan, Site, listed, without
from semstan.planning.searches import fewest_given
from semstan.planning.structure import Structure

# An order counts the nodes of a site's grid, and at a higher one fewer rows share a cavity. With each go the nodes for
# one, and in each dimension for two, latents that products condition on.
CONDITIONED_NODES = {
    11: (3, 3), 13: (3, 3), 15: (3, 3), 17: (4, 4), 21: (5, 4), 27: (7, 5), 33: (9, 7), 41: (11, 10), 51: (19, 15),
    65: (29, 15), 81: (45, 21), 101: (69, 21),
}  # fmt: skip
SITE_ORDERS = tuple(CONDITIONED_NODES)
POOLING_ORDERS = (6, 9, 17)  # where no site has a grid, and an order says only how many cavities there are
FIRST_CROSSED = 21  # nodes; the cavity of an item among many is narrow, and a coarser grid would misplace the mode
FEW_ANSWERS = 100  # possible patterns in a site; with fewer, its skewness is worth the cost of its terms
MOST_SKEWED = 12  # sites, each pair of which has such a term
MOST_CONDITIONED = 2  # latents of products, which are integrated by quadrature


def sites(structure: Structure) -> Iterator[Plan]:
    """One level, with discrete outcomes whose predictors are linear in the latents."""
    pairs = item_pairs(structure)
    # No grid follows a censored indicator that is almost free of error, so those come again with a site each.
    for found in dict.fromkeys(sites_of(structure, pairs, together) for together in (True, False)):
        yield from _plan(structure, found, pairs)


def _plan(structure: Structure, found: tuple[Site, ...], pairs: tuple[tuple[Node, Node], ...]) -> Iterator[Plan]:
    if not found or structure.spec.categorical or structure.spec.varying:
        return
    responses = [site.items[0] for site in found if site.is_response]
    terms = structure.nonlinear([*structure.normal(), *responses])
    products = [structure.unknown(term) for term in terms if len(term.factors) > 1 or term.factors[0] not in responses]
    given = fewest_given(products)
    in_products = [node for nodes in products for node in nodes]
    explicit = tuple(dict.fromkeys([*given, *in_products, *(node for site in found for node in site.latents)]))
    if len(given) > MOST_CONDITIONED or not all(map(structure.spec.is_latent, in_products)):
        return
    if not structure.is_regular([*structure.normal_outcomes(), *explicit]):
        return
    families = [structure.families[item] for site in found for item in site.items]
    kinds = dict.fromkeys("censored values" if family.limits else "discrete outcomes" for family in families)
    description = (
        f"For each person, the {' and '.join(kinds)} are replaced by normal pseudo-observations, by one step of "
        "expectation propagation. "
    )
    if given:
        description += f"Given {listed(given)} (integrated on quadrature nodes placed for each person), all other"
    else:
        description += "Then all"
    orders, least = SITE_ORDERS, 6 * max(len(site.items) for site in found) ** 0.5
    crossed = are_crossed(found)
    if crossed and not given and all(has_closed_form(structure, site) for site in found):
        orders = POOLING_ORDERS
    elif crossed:
        least = max(least, FIRST_CROSSED)
    may_be_skewed = (
        not products and len(found) > 1 and (crossed or sum(not site.uncensored for site in found) <= MOST_SKEWED)
    )
    yield Plan(
        "sites",
        f"{description} latent variables are integrated out exactly.",
        exact=without(structure.latents, given),
        quadrature=given,
        orders=orders,
        first_order=next((order for order in orders if order >= least), orders[-1]),
        explicit=explicit,
        sites=found,
        skewed=may_be_skewed and any(_is_skewed(structure, site) for site in found),
        pairs=pairs,
    )


def are_crossed(found: Sequence[Site]) -> bool:
    """Whether most are one item's, with several latents or with a residual that covaries.

    Their cavities move with the loadings and covariances, which more terms make up for.
    """
    several, responses = sum(len(site.latents) > 1 for site in found), sum(site.is_response for site in found)
    return 2 * (several + responses * (responses > 2)) > len(found)


def has_closed_form(structure: Structure, site: Site) -> bool:
    """Whether the site is one probit item or one censored outcome, whose step needs no grid."""
    family = structure.families[site.items[0]]
    return len(site.items) == 1 and (family.latent_response or family.limits is not None)


def _is_skewed(structure: Structure, site: Site) -> bool:
    """Whether many persons' likelihoods are one-sided: those of counts, censored values and extreme answers to few."""
    if not all(structure.families[item].ordinal for item in site.items):
        return True
    return prod(len(structure.spec.categories[item.name]) for item in site.items) < FEW_ANSWERS


def sites_of(
    structure: Structure, pairs: Collection[tuple[Node, Node]] = (), together: bool = True
) -> tuple[Site, ...]:
    """A site for the items that depend on each latent alone, and one for each other non-normal outcome of unknowns.

    There are none if any such outcome can't be in one. Of the items that covary, only `pairs` join their latent's.
    Censored items do if they go `together`.
    """
    paired = {item for pair in pairs for item in pair}
    alone: dict[Node, list[Node]] = {}
    censored: dict[Node, list[Node]] = {}
    others: list[tuple[Sequence[Node], tuple[Node, ...]]] = []
    for item in structure.nonnormal:
        unknown = [structure.unknown(term) for term in structure.system[item].terms]
        latents = tuple(dict.fromkeys(node for nodes in unknown for node in nodes))
        if structure.has_latent_response(item) and item not in paired:
            others.append(([item], (item,)))
        elif not latents:
            continue
        elif item not in structure.with_density or structure.system[item].logits:
            return ()  # several predictors are not one variable
        elif not (structure.families[item].discrete or structure.families[item].limits) or max(map(len, unknown)) > 1:
            return ()  # heavy tails would give a negative precision, and a product is no normal variable
        elif not all(structure.spec.is_latent(node) or structure.has_latent_response(node) for node in latents):
            return ()
        elif len(latents) == 1 and not structure.families[item].limits:
            alone.setdefault(latents[0], []).append(item)
        elif (
            set(latents) == set(structure.system[item].parents)
            and len(latents) == 1
            and item not in structure.predictors
        ):
            censored.setdefault(latents[0], []).append(item)
        else:
            others.append(([item], latents))
    # A floor that several indicators reach together is far from normal, and one table has it exactly.
    uncensored = [
        Site(tuple(own), (latent,), uncensored=True) for latent, own in censored.items() if together and own[1:]
    ]
    for latent, own in censored.items():
        if together and own[1:]:
            alone.setdefault(latent, []).extend(own)
        else:
            others += [([item], (latent,)) for item in own]

    def site(items: Sequence[Node], latents: tuple[Node, ...]) -> Site:
        """Where a lone probit item would need a table row for each person, its closed form is faster."""
        if len(items) == 1 and structure.families[items[0]].limits:
            return Site(tuple(items), latents)
        by_person = items[0] in latents or any(map(structure.is_known, structure.system[items[0]].parents))
        closed_form = len(items) == 1 and structure.families[items[0]].latent_response and by_person
        return Site(tuple(items), latents, tabulated=not closed_form)

    tables = (site(items, (latent,)) for latent, items in alone.items())
    return *tables, *(site(*other) for other in others), *uncensored


def item_pairs(structure: Structure) -> tuple[tuple[Node, Node], ...]:
    """The probit items that covary with each other alone, predict nothing, and depend on the same one latent."""

    def factor(item: Node) -> Node | None:
        terms = structure.system[item].terms
        simple = len(terms) == 1 and len(terms[0].factors) == 1 and structure.spec.is_latent(terms[0].factors[0])
        eligible = structure.has_latent_response(item) and item not in structure.predictors
        return terms[0].factors[0] if simple and eligible else None

    blocks = (block for block in structure.residual_blocks if len(block) == 2)
    return tuple((a, b) for a, b in blocks if factor(a) is not None and factor(a) == factor(b))
