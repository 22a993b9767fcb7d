"""An outcome's conditional mean on the scale of its linear predictor, as a polynomial in its predictors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equations
from semstan.ir.table import Node, Spec

type Point = Mapping[Node, Floats | float]
type Monomial = tuple[Floats, tuple[Node, ...]]


@dataclass(frozen=True)
class ConditionalMean:
    """A sum of coefficients times products of variables. Coefficients are chain × draw."""

    terms: tuple[Monomial, ...]

    @classmethod
    def of(cls, spec: Spec, system: Equations, values: Floats, outcome: Node, keep: str | None = None) -> Self:
        """A split outcome includes its between part, and a random coefficient gives way to its own equation.

        That is how a between-level variable comes to moderate a within-level slope. `keep` names a random
        coefficient that is to stay a variable.
        """
        parts = outcome, *spec.parts_above(outcome)
        return cls(tuple(term for part in parts for term in _terms(system, values, part, keep)))

    @property
    def variables(self) -> list[Node]:
        return list(dict.fromkeys(factor for _, factors in self.terms for factor in factors))

    def slope(self, variable: Node) -> Self:
        """The partial derivative."""
        return type(self)(
            tuple(
                (coefficient, factors[:place] + factors[place + 1 :])
                for coefficient, factors in self.terms
                for place, factor in enumerate(factors)
                if factor == variable
            )
        )

    def at(self, point: Point) -> Floats:
        """The value at a point, each coordinate a number, chain × draw, or with further axes in front."""
        total: Floats = np.zeros((1, 1))
        for term, factors in self.terms:
            for factor in factors:
                term = term * point[factor]
            total = total + term
        return total


def _terms(system: Equations, values: Floats, node: Node, keep: str | None) -> Iterator[Monomial]:
    equation = system[node]
    if equation.intercept is not None:
        yield values[..., equation.intercept], ()
    for term in equation.terms:
        *predictors, last = term.factors
        if term.row is not None:
            yield values[..., term.row], term.factors
        elif last.name == keep:
            yield np.ones(values.shape[:-1]), term.factors
        else:
            for coefficient, factors in _terms(system, values, last, keep):
                yield coefficient, (*predictors, *factors)
