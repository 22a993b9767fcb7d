"""The formulas of definitions and constraints as Stan expressions."""

from collections.abc import Callable, Iterable
from functools import reduce

from semstan.ir.expressions import Call
from semstan.ir.expressions import Expression as Formula
from semstan.stan.expressions import PRECEDENCE, Expression, Number, Piece, call, chained, negated
from semstan.stan.templates import macros

UNARY = {"plogis": "inv_logit", "qlogis": "logit", "qnorm": "inv_Phi"}  # those that Stan calls otherwise
BINARY = {"^": "pow", "min": "fmin", "max": "fmax"}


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
    if function in BINARY:
        return reduce(lambda a, b: call(BINARY[function], a, b), operands)
    if written_out := getattr(macros("parameters/formulas"), function, None):
        return written_out(*operands)
    return call(UNARY.get(function, function), *operands)
