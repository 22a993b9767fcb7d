"""An outcome's conditional mean on the scale of its linear predictor, as a polynomial in its predictors."""

from collections.abc import Iterator, Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equations, equations
from semstan.ir.polynomials import Monomial, Polynomial
from semstan.ir.table import Node, Spec
from semstan.numerics.equations import lookup
from semstan.results.fitted import Fitted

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


def bends(system: Equations, values: Floats, outcome: Node, predictor: Node, x: Floats) -> Floats | float:
    """What a smooth of the predictor adds to that polynomial: chain × draw × value of x."""
    row, terms = lookup(values), system[outcome].terms
    return sum(row(t.row or 0) * t.smooth.at(x, row) for t in terms if t.smooth and t.factors[0] == predictor)


def expected_along(fit: Fitted, group: int, outcome: Node, predictor: Node, x: Floats) -> Floats:
    """Chain × draw × value of x, with the other predictors at their means and their smooths' bends at 0.

    `x` is a vector, or has that shape too.
    """
    system, values = equations(fit.spec, group), fit.posterior.values
    mean = conditional_mean(fit.spec, system, values, outcome)
    column = np.moveaxis(x, -1, 0) if x.ndim > 1 else x[:, None, None]
    held = {node: np.nan_to_num(fit.scales.mean[group][node]) for node in mean.variables if node != predictor}
    straight = mean.at({**held, predictor: column}).constant + np.zeros((len(column), *values.shape[:-1]))
    return np.moveaxis(straight, 0, -1) + bends(system, values, outcome, predictor, x)
