"""Polynomials in a model's variables or parameters, whose coefficients are numbers, or arrays that broadcast.

A coefficient keeps the smallest shape that it can have, so that what is the same for all rows, or for all quadrature
nodes, is computed once. Coefficients of 0 stay, so that which terms there are never depends on values.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

type Variable = Any  # a node or a parameter's number; those of one polynomial can be sorted
type Monomial = tuple[Variable, ...]


class Polynomial:
    __array_ufunc__ = None  # an array times a polynomial is a polynomial, not an array of them

    def __init__(self, terms: Iterable[tuple[Monomial, Any]] = ()) -> None:
        self.terms: dict[Monomial, Any] = {}
        for monomial, coefficient in terms:
            self.terms[monomial] = self.terms[monomial] + coefficient if monomial in self.terms else coefficient

    @classmethod
    def symbol(cls, node: Variable) -> "Polynomial":
        return cls([((node,), 1.0)])

    @classmethod
    def of(cls, value: Any) -> "Polynomial":
        return value if isinstance(value, cls) else cls([((), value)])

    @property
    def constant(self) -> Any:
        return self.terms.get((), 0.0)

    @property
    def variables(self) -> list[Variable]:
        return list(dict.fromkeys(variable for monomial in self.terms for variable in monomial))

    def __add__(self, other: Any) -> "Polynomial":
        return Polynomial([*self.terms.items(), *self.of(other).terms.items()])

    def __mul__(self, other: Any) -> "Polynomial":
        theirs = self.of(other).terms.items()
        return Polynomial((tuple(sorted(a + b)), times(x, y)) for a, x in self.terms.items() for b, y in theirs)

    __radd__, __rmul__ = __add__, __mul__

    def square(self, weight: Any) -> "Polynomial":
        """`weight * self * self`, in half the operations."""
        terms, found = list(self.terms.items()), []
        for place, (a, x) in enumerate(terms):
            once = times(weight, x)
            twice = 2 * once if place else None
            found += [(tuple(sorted(a + b)), times(twice, y)) for b, y in terms[:place]]
            found.append((tuple(sorted(a + a)), times(once, x)))
        return Polynomial(found)

    def mapped(self, function: Callable[[Any], Any]) -> "Polynomial":
        return Polynomial((monomial, function(coefficient)) for monomial, coefficient in self.terms.items())

    def derivative(self, node: Variable) -> "Polynomial":
        return Polynomial(
            (monomial[:place] + monomial[place + 1 :], coefficient)
            for monomial, coefficient in self.terms.items()
            for place, other in enumerate(monomial)
            if other == node
        )

    def at(self, values: Mapping[Variable, Any]) -> "Polynomial":
        """With numbers or polynomials in place of some symbols, all at once. Horner's rule keeps it cheap."""
        rest: dict[Variable, list[tuple[Monomial, Any]]] = {}
        untouched = []
        for monomial, coefficient in self.terms.items():
            place = next((place for place, node in enumerate(monomial) if node in values), None)
            if place is None:
                untouched.append((monomial, coefficient))
            else:
                rest.setdefault(monomial[place], []).append((monomial[:place] + monomial[place + 1 :], coefficient))
        return sum((Polynomial(terms).at(values) * values[node] for node, terms in rest.items()), Polynomial(untouched))

    def complete_square(self, node: Variable) -> tuple["Polynomial", "Polynomial", Any]:
        """Write a quadratic as `rest - precision * (node - mean)**2 / 2`; returns rest, mean and precision."""
        precision = -2 * self.terms[node, node]
        variance = 1 / precision
        rest = [(monomial, value) for monomial, value in self.terms.items() if node not in monomial]
        mean = Polynomial(
            (tuple(other for other in monomial if other != node), value * variance)
            for monomial, value in self.terms.items()
            if monomial.count(node) == 1
        )
        return Polynomial([*rest, *mean.square(-self.terms[node, node]).terms.items()]), mean, precision


def times(one: Any, other: Any) -> Any:
    """A product that doesn't copy an array for the sake of a factor of 1."""
    if isinstance(one, float) and one == 1:
        return other
    return one if isinstance(other, float) and other == 1 else one * other


def product(factors: Iterable[Any]) -> Any:
    return reduce(times, factors, 1.0)


def total(terms: Iterable[Any]) -> Any:
    """A sum of numbers, arrays or polynomials that doesn't begin by adding to 0."""
    rest = iter(terms)
    return sum(rest, next(rest, 0.0))
