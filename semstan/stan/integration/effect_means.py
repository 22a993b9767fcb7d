"""Cluster effects measured from their means.

With a quadratic in calendar years a random intercept lies a million SDs from 0, and integrating it out would subtract
numbers that agree in all their digits. Its mean is moved into the rows' regression instead, which changes no integral.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from semstan.ir.equations import Term
from semstan.ir.table import BETWEEN, Node
from semstan.stan.algebra import Sum, scalar
from semstan.stan.expressions import at
from semstan.stan.integration.whitening import Whitening
from semstan.stan.integration.within import row_factors
from semstan.stan.linear.regression import Regression


class EffectMeans(NamedTuple):
    places: Sequence[int] = ()  # of the effects among the between-level targets, from 0
    intercepts: Sequence[tuple[int, int]] = ()  # the rows' input that each is, and its number; both from 1
    slopes: Sequence[tuple[int | None, int, Sum]] = ()  # the predictor, the input that holds its product, and the mean


def effect_means(rows: Regression, between: Whitening, conditioned: Collection[Node]) -> EffectMeans:
    """For the effects that are integrated exactly and that multiply nothing but observed columns of the rows."""
    first = len(rows.cluster_effects) + 1
    terms = [(place, term) for place, own in enumerate(rows.products.values(), first) for term in own]
    multiplied = {f for _, term in terms if _predictor(rows, term) is None for f in term.factors}
    multiplied |= {f for own in between.regression.products.values() for term in own for f in term.factors}
    fixed = {Node(f.name, BETWEEN) for f in multiplied} | {*between.regression.cluster_effects, *conditioned}
    effects = {node: place for place, node in enumerate((n for n in between.latents if n not in fixed), 1)}
    return EffectMeans(
        [len(between.outcomes) + between.latents.index(node) for node in effects],
        [(place, effects[node]) for place, node in enumerate(rows.cluster_effects, 1) if node in effects],
        [
            (_predictor(rows, term), place, rows.cells.coefficient(term) * scalar(at("effect_means", effects[f])))
            for place, term in terms
            for f in term.factors
            if f in effects
        ],
    )


def _predictor(rows: Regression, term: Term) -> int | None:
    """Which of the known predictors a term's one effect multiplies, counting from 1."""
    upper, own = [factor for factor in term.factors if not factor.is_row_level], row_factors(term)
    plain = len(upper) == 1 and own in rows.known and rows.structure.unknown(term) == upper
    return rows.known.index(own) + 1 if plain else None
