"""An outcome's conditional mean on the scale of its linear predictor, as a polynomial in its predictors."""

from collections.abc import Mapping

import numpy as np

from semstan.arrays import Floats
from semstan.ir.equations import Equation, Equations, equations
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

    def mean(node: Node) -> Polynomial:
        random = [term.factors[-1] for term in system[node].terms if term.row is None]
        return own_mean(system[node], values).at({one: mean(one) for one in random if one.name != keep})

    return sum(map(mean, (outcome, *spec.parts_above(outcome))), Polynomial())


def own_mean(equation: Equation, values: Floats) -> Polynomial:
    """An equation without its residual and its smooths' bends. A random coefficient is one of the variables."""
    terms: list[tuple[Monomial, Floats]] = [] if equation.intercept is None else [((), values[..., equation.intercept])]
    for term in equation.polynomial_terms:
        terms.append((term.factors, np.ones(values.shape[:-1]) if term.row is None else values[..., term.row]))
    return Polynomial(terms)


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
