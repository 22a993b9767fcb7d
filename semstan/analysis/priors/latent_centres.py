"""Centring the latent variables in a product."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import combinations
from operator import mul

from semstan.analysis.priors.centring import Shifts
from semstan.analysis.scales import Typical
from semstan.ir.equations import Term
from semstan.ir.polynomials import Polynomial
from semstan.ir.prior import Place, Products
from semstan.ir.shared import Shared
from semstan.ir.table import Node, Row


class LatentCentres(Shifts[Polynomial]):
    """The shifts of one group as polynomials in the parameters, for centring the latent variables in a product.

    With `f ~ year; y ~ f + x + f:x`, the mean of f is 2000 times a slope. The coefficient of x, which refers to f = 0,
    then follows that slope along a curved ridge. The coefficient of x at the mean of f does not.
    """

    def __init__(self, shared: Shared, means: Mapping[Place, tuple[float, ...]], typical: Typical, group: int) -> None:
        super().__init__(shared)
        self.means, self.typical, self.group = means, typical, group

    def products(self, row: Row) -> Products:
        """What a coefficient gains when the latents of its equation's longer products move to their means.

        They move there from their typical means, at which the design was orthogonalized.
        """
        full, own = self.shared.full, sorted(self.spec.node(name, row.level) for name in row.predictors)
        longer = (
            term
            for term in self.system[row.outcome].polynomial_terms
            if term.row is not None and len(term.factors) > len(own)
        )
        found = sum((each for term in longer for each in self._contributions(term, own, row.outcome)), self.number(0))
        late = full.constrained.intersection(found.variables)  # what a constraint sets is computed too late to be added
        return tuple((key, float(weight)) for key, weight in found.terms.items() if late.isdisjoint(key))

    def _contributions(self, term: Term, own: list[Node], outcome: Node) -> Iterator[Polynomial]:
        """One for each way to leave factors out of a product so that `own` remain."""
        places = range(len(term.factors))
        for kept in combinations(places, len(own)):
            if sorted(term.factors[place] for place in kept) == own:
                others = (self._offset(term.factors[place], outcome) for place in places if place not in kept)
                yield reduce(mul, others, self.value(term.row or 0))

    def _offset(self, node: Node, outcome: Node) -> Polynomial:
        """From a typical mean to the true one. A free mean needs none, since the data hold it near its start."""
        full, centre = self.shared.full, self.centre(node, outcome)
        rows = [row for parameter in centre.variables for row in full.rows_of(parameter)]
        if not rows or not all(row.is_coefficient for row in rows):
            return self.number(0)
        return centre + -self.typical.centre(node)

    def number(self, value: float) -> Polynomial:
        return Polynomial.of(value) if value else Polynomial()

    def value(self, index: int) -> Polynomial:
        row = self.shared.row(index, self.group)
        if row is None:
            return self.number(0)
        return self.number(row.value or 0) if row.parameter is None else Polynomial.symbol(row.parameter)

    def mean(self, node: Node) -> Polynomial:
        return Polynomial.of(self.means[node][self.group])

    def in_first_group(self, node: Node, shift: Polynomial) -> Polynomial:
        return LatentCentres(self.shared, self.means, self.typical, 0).of_node(node) if self.group else shift
