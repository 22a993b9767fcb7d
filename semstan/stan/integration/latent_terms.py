"""The latent terms of a `Whitening`, as linear combinations of the latents that are integrated out exactly."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping

from semstan.ir.table import Node
from semstan.stan.algebra import ONE, Sum, product
from semstan.stan.code import Code
from semstan.stan.expressions import Name
from semstan.stan.integration.quadratic import Linear, named
from semstan.stan.integration.whitening import Whitening
from semstan.stan.templates import macros


def latent_terms(
    whitening: Whitening, conditioned: Mapping[Node, Sum], known: Callable[[Node], Sum], lines: list[Code]
) -> list[Linear]:
    """For units that are rows of the whitening's own table, given the values of the `conditioned` latents."""
    regression = whitening.regression
    found: list[Linear] = [{None: conditioned[n]} if n in conditioned else {n: ONE} for n in whitening.latents]
    for node, terms in regression.products.items():
        combination: dict[Hashable, Sum] = defaultdict(Sum)
        for term in terms:
            latent = next((f for f in regression.structure.unknown(term) if f not in conditioned), None)
            factors = product(conditioned.get(factor) or known(factor) for factor in term.factors if factor != latent)
            combination[latent] += regression.cells.coefficient(term) * factors
        found.append(named_coefficients(node, combination, whitening.size, lines))
    return found


def named_coefficients(outcome: Node, combination: Linear, size: str, lines: list[Code]) -> Linear:
    """An equation's products, with each coefficient that has several terms computed once."""
    macro, found = macros("integration/quadratic").coefficient, dict(combination)
    for variable, value in combination.items():
        if len(value.terms) > 1:
            latent = Name(variable.name, variable) if isinstance(variable, Node) else None
            found[variable] = named(value, lines, macro, Name(outcome.name, (outcome, variable)), latent, size)
    return found
