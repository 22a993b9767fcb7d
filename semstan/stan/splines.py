"""A term's value in Stan, where it may be a smooth, and the data that hold the smooths' knots."""

from collections.abc import Callable, Collection

from semstan.ir.equations import Term
from semstan.ir.splines import Spline
from semstan.ir.table import Node
from semstan.stan.algebra import Sum, product, vector
from semstan.stan.expressions import Name, call
from semstan.stan.parameters.cells import Cells
from semstan.stan.parameters.step import Step
from semstan.stan.templates import render


def term_value(cells: Cells, term: Term, value: Callable[[Node], Sum]) -> Sum:
    """With its coefficient, given a vector for each factor."""
    if term.smooth is None:
        return cells.coefficient(term) * product(map(value, term.factors))
    weights, spline = cells.vector([cells[index] for index in term.smooth.weights]), term.smooth.spline
    return cells.coefficient(term) * vector(call("spline", value(spline.node), weights, _knots_name(spline)))


def knots(cells: Cells, used: Collection[Name]) -> Step:
    """Those of the splines that a likelihood evaluates, by the names that it has `used`. Others are columns."""
    terms = (term for equation in cells.system.values() for term in equation.terms)
    splines = {_knots_name(term.smooth.spline): term.smooth.spline for term in terms if term.smooth}
    data = {name: [list(knot) for knot in spline.knots] for name, spline in splines.items() if name in used}
    sizes = [(name, len(own)) for name, own in data.items()]
    return Step(render("splines", splines=sizes, as_columns=bool(used) and len(data) < len(splines)), data)


def _knots_name(spline: Spline) -> Name:
    return Name(f"{spline.node.name}_knots", (spline.node, len(spline.knots)))
