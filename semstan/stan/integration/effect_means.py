"""Cluster effects measured from their means.

With a quadratic in calendar years a random intercept lies a million SDs from 0, and integrating it out would subtract
numbers that agree in all their digits. Its mean is moved into the rows' regression instead, which changes no integral.
"""

from collections.abc import Collection

from semstan.ir.equations import Term
from semstan.ir.table import BETWEEN, Node
from semstan.stan.algebra import scalar
from semstan.stan.integration.whitening import Whitening
from semstan.stan.literals import indices
from semstan.stan.part import render


def move_means(within: Whitening, between: Whitening, given: Collection[Node]) -> None:
    """For the effects that are integrated out and that multiply nothing but observed columns of the rows."""
    rows, cells = within.regression, within.cells
    terms = [(node, term) for node, own in rows.products.items() for term in own]
    multiplied = {f for _, term in terms if _column(within, term) is None for f in term.factors}
    multiplied |= {f for own in between.regression.products.values() for term in own for f in term.factors}
    multiplied |= {Node(factor.name, BETWEEN) for factor in multiplied} | {*between.regression.cluster_effects, *given}
    effects = [node for node in between.latents if node not in multiplied]
    if not effects:
        return
    mean = {node: scalar(f"effect_means[{place}]") for place, node in enumerate(effects, 1)}
    intercepts = [(place, mean[node]) for place, node in enumerate(rows.cluster_effects, 1) if node in mean]
    slopes = [
        (
            _column(within, term),
            len(rows.cluster_effects) + list(rows.products).index(node) + 1,
            cells.coefficient(term) * mean[f],
        )
        for node, term in terms
        for f in term.factors
        if f in mean
    ]
    places = indices([len(between.outcomes) + between.latents.index(node) for node in effects])
    between.adjustment = render("effect_means", count=len(effects), places=places)
    within.adjustment = render("effect_means_within", intercepts=intercepts, slopes=slopes)


def _column(within: Whitening, term: Term) -> int | None:
    """Which of the known predictors a term's one effect multiplies, counting from 1."""
    upper = [factor for factor in term.factors if factor.level == BETWEEN]
    own = tuple(sorted(factor for factor in term.factors if factor.level != BETWEEN))
    plain = len(upper) == 1 and own in within.regression.known and within.regression.structure.unknown(term) == upper
    return within.regression.known.index(own) + 1 if plain else None
