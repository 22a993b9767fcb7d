"""The formulas of constraints and definitions as Stan expressions.

What `:=` defines is a generated quantity, for those who read or run the program. Results never come from those.
"""

from collections.abc import Callable, Collection, Iterable
from functools import reduce

from semstan.ir.expressions import FUNCTIONS, Call, names
from semstan.ir.expressions import Expression as Formula
from semstan.stan.algebra import ONE
from semstan.stan.code import Code
from semstan.stan.expressions import PRECEDENCE, Expression, Name, Number, Piece, call, chained, infix, negated
from semstan.stan.literals import by_halves
from semstan.stan.parameters.cells import Cells
from semstan.stan.templates import macros, render

UNARY = {"plogis": "inv_logit", "qlogis": "logit", "qnorm": "inv_Phi"}  # those that Stan calls otherwise
WRITABLE = {*FUNCTIONS, *"+-*/^"} - {"qnorm"}
MOST_OPERATORS = 200  # Stan nests two levels for each, and stanli stops at 512


class Real(Number):
    """Never printed as an integer, which Stan would divide as one."""

    def pieces(self) -> Iterable[Piece]:
        return (repr(float(self.value)),)


def stan_formula(formula: Formula, name: Callable[[str], Expression]) -> Expression:
    if not isinstance(formula, Call):
        return name(formula) if isinstance(formula, str) else Real(formula)
    function, operands = formula.function, [stan_formula(argument, name) for argument in formula.arguments]
    if function in PRECEDENCE:
        return negated(operands[0]) if function == "-" and len(operands) == 1 else chained(function, operands)
    if function == "^":
        return reduce(lambda a, b: call("pow", a, b), operands)
    if function in ("min", "max"):
        return by_halves(f"f{function}", operands)
    if written_out := getattr(macros("parameters/formulas"), function, None):
        return written_out(*operands)
    return call(UNARY.get(function, function), *operands)


def definitions(cells: Cells, row: Callable[[int], Expression | None]) -> Code:
    """Outside its block stands a note, for the opening comment, on those that the program can't compute.

    `row` gives a row of the full table on the table's scale, if the program holds it.
    """
    spec, written, left_out = cells.parameters.spec, [], []
    labelled = {row.label: place for place, row in reversed(list(enumerate(spec.rows))) if row.label}
    short = {one.name: one for one in spec.definitions if sum(map(one.text.count, "+-*/^(")) <= MOST_OPERATORS}
    used = {name for one in short.values() for name in names(one.expression)}
    known = {label: value for label in used & labelled.keys() if (value := row(labelled[label])) is not None}
    for definition in spec.definitions:
        formula = definition.expression
        if definition.name not in short or not known.keys() >= {*names(formula)} or not _is_safe(formula, labelled):
            left_out.append(definition.name)
            continue
        name = Name(definition.name, ":=")
        written.append((definition, name, stan_formula(formula, known.__getitem__)))
        known[definition.name] = name
    return render("parameters/definitions", written=written, left_out=left_out)


def _is_safe(formula: Formula, labels: Collection[str]) -> bool:
    """inv_Phi throws outside its domain, which would lose the draw; fmin and fmax pass over a NaN."""
    if not isinstance(formula, Call):
        return True
    if formula.function in ("min", "max"):
        return all(isinstance(one, float) or one in labels for one in formula.arguments)
    return formula.function in WRITABLE and all(_is_safe(one, labels) for one in formula.arguments)


def tuned_row(cells: Cells, place: int) -> Expression | None:
    row = cells.parameters.spec.rows[place]
    if row.parameter is None:
        return Real(row.value or 0.0)
    index = next(index for index, places in enumerate(cells.shared.places) if place in places)
    orthogonalized = row.op == "~~" and row.prior and row.prior.on
    if orthogonalized or index in cells.parameters.in_matrices or row.parameter not in cells.positions:
        return None
    value = cells.value(row.parameter)
    if not row.is_covariance or index in cells.parameters.direct or cells.variance_product(row) == ONE:
        return value
    return infix(value, "*", call("sqrt", cells.variance_product(row)))
