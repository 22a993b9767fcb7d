"""An outcome's conditional mean on the scale of its linear predictor, as a polynomial in its predictors."""

from collections.abc import Iterator, Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equations
from semstan.ir.polynomials import Monomial, Polynomial
from semstan.ir.table import Node, Spec

type Point = Mapping[Node, Floats | float]


def conditional_mean(spec: Spec, system: Equations, values: Floats, outcome: Node, keep: str = "") -> Polynomial:
    """Coefficients are chain × draw. A split outcome includes its between part. Smooths' bends are left out.

    A random coefficient is replaced by its equation, which is how a between-level variable comes to moderate a
    within-level slope. `keep` names one that is to stay a variable.
    """

    def terms(node: Node) -> Iterator[tuple[Monomial, Floats]]:
        equation = system[node]
        if equation.intercept is not None:
            yield (), values[..., equation.intercept]
        for term in equation.polynomial_terms:
            *predictors, last = term.factors
            if term.row is not None:
                yield term.factors, values[..., term.row]
            elif last.name == keep:
                yield term.factors, np.ones(values.shape[:-1])
            else:
                yield from (((*predictors, *factors), coefficient) for factors, coefficient in terms(last))

    return Polynomial(term for part in (outcome, *spec.parts_above(outcome)) for term in terms(part))
