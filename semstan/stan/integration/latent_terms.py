"""The unknowns of a `Whitening` as linear combinations of the latent variables that are integrated out exactly."""

from collections.abc import Callable, Hashable, Mapping

from semstan.ir.table import Node
from semstan.stan.algebra import ONE, ZERO, Sum, product
from semstan.stan.integration.quadratic import Linear, named
from semstan.stan.integration.whitening import Whitening
from semstan.stan.part import Line


def unknowns_of(
    whitening: Whitening, given: Mapping[Node, Sum], known: Callable[[Node], Sum], lines: list[Line]
) -> list[Linear]:
    """For units that are rows of the whitening's own table. A latent that is not `given` is its own variable."""
    regression, cells = whitening.regression, whitening.cells
    found: list[Linear] = [{None: given[node]} if node in given else {node: ONE} for node in whitening.latents]
    for node, terms in regression.products.items():
        combination: dict[Hashable, Sum] = {}
        for term in terms:
            left = next((f for f in regression.structure.unknown(term) if f not in given), None)
            factors = product(given.get(factor) or known(factor) for factor in term.factors if factor != left)
            combination[left] = combination.get(left, ZERO) + cells.coefficient(term) * factors
        found.append(name_coefficients(whitening, node, combination, lines))
    return found


def name_coefficients(whitening: Whitening, node: Node, combination: Linear, lines: list[Line]) -> Linear:
    """Compute each coefficient of several terms once, under a name that says whose it is."""
    cells, found = whitening.cells, {}
    for variable, value in combination.items():
        suffix = f"_on_{variable.name}" if isinstance(variable, Node) else "_products"
        name = cells.names(node.name + suffix, key=(node, variable))
        found[variable] = named(value, name, whitening.size, lines) if len(value.terms) > 1 else value
    return found
